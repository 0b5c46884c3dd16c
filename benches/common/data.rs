//! Inputs whose every element is a function of its position, so that each library can make the same numbers.

use serde_json::{Value, json};

/// One operand of a workload.
#[derive(Clone)]
pub struct Input {
    pub shape: Vec<usize>,
    fill: Fill,
    /// The elements repeat after this many.
    period: usize,
}

#[derive(Clone, Copy)]
enum Fill {
    /// Floats within this distance of zero, but never zero.
    Uniform(f32),
    /// The same in square matrices of this side, plus [`PIVOT`] on the diagonal from top right to bottom left.
    Pivoted { scale: f32, side: usize },
    /// Indices below this bound, some repeated.
    Below(usize),
    /// A run of a permutation, whose length is a power of two.
    Shuffled { length: usize, start: usize },
}

/// Well above the norm of the rest of its matrix.
const PIVOT: f32 = 3.0;

/// The elements of an [`Input`].
pub enum Elements {
    Floats(Vec<f32>),
    Indices(Vec<i32>),
}

impl Input {
    fn new(shape: &[usize], fill: Fill) -> Self {
        Self { shape: shape.to_vec(), fill, period: shape.iter().product() }
    }

    pub fn floats(shape: &[usize]) -> Self {
        Self::new(shape, Fill::Uniform(1.0))
    }

    /// A linear layer's `[outputs, inputs]` weight and its bias.
    pub fn linear(inputs: usize, outputs: usize) -> [Self; 2] {
        let fill = Fill::Uniform((inputs as f32).sqrt().recip());
        [Self::new(&[outputs, inputs], fill), Self::new(&[outputs], fill)]
    }

    /// A 3×3 convolution's `[outputs, inputs, 3, 3]` filters and its bias.
    pub fn conv(inputs: usize, outputs: usize) -> [Self; 2] {
        let [filters, bias] = Self::linear(9 * inputs, outputs);
        [Self { shape: vec![outputs, inputs, 3, 3], ..filters }, bias]
    }

    /// Well-conditioned matrices that need their rows exchanged, with no doubt about which.
    pub fn pivoted(shape: &[usize]) -> Self {
        let side = shape[shape.len() - 1];
        Self::new(shape, Fill::Pivoted { scale: (side as f32).sqrt().recip(), side })
    }

    pub fn indices(shape: &[usize], bound: usize) -> Self {
        Self::new(shape, Fill::Below(bound))
    }

    /// One of `parts` equal runs of a permutation.
    pub fn shuffled(count: usize, part: usize, parts: usize) -> Self {
        Self::new(&[count], Fill::Shuffled { length: count * parts, start: count * part })
    }

    /// Makes the first axis this many copies of its beginning.
    pub fn repeated(self, copies: usize) -> Self {
        Self { period: self.period / copies, ..self }
    }

    /// The elements of the operand at this position among a workload's.
    pub fn elements(&self, position: usize) -> Elements {
        let copies = self.shape.iter().product::<usize>() / self.period;
        let counters = 0..self.period as u32;
        let bits = counters.clone().map(|i| hash(i.wrapping_add(hash(position as u32 + 1))));
        let centred = |bits: u32| ((bits >> 9) as f32 + 0.5) / (1 << 22) as f32 - 1.0;
        match self.fill {
            Fill::Uniform(scale) => Elements::Floats(repeat(bits.map(|bits| centred(bits) * scale), copies)),
            Fill::Pivoted { scale, side } => {
                let pivot = |at: usize| if at / side % side + at % side == side - 1 { PIVOT } else { 0.0 };
                Elements::Floats(repeat(bits.enumerate().map(|(at, bits)| centred(bits) * scale + pivot(at)), copies))
            }
            Fill::Below(bound) => Elements::Indices(repeat(bits.map(|bits| (bits % bound as u32) as i32), copies)),
            Fill::Shuffled { length, start } => {
                Elements::Indices(repeat(counters.map(|i| shuffle(i + start as u32, length as u32) as i32), copies))
            }
        }
    }

    /// What a peer in another language needs to make the same elements.
    pub fn to_json(&self) -> Value {
        let fill = match self.fill {
            Fill::Uniform(scale) => json!({"scale": scale}),
            Fill::Pivoted { scale, .. } => json!({"scale": scale, "pivot": PIVOT}),
            Fill::Below(bound) => json!({"bound": bound}),
            Fill::Shuffled { length, start } => json!({"length": length, "start": start}),
        };
        json!({"shape": self.shape, "period": self.period, "fill": fill})
    }
}

fn repeat<T: Copy>(elements: impl Iterator<Item = T>, copies: usize) -> Vec<T> {
    let elements: Vec<_> = elements.collect();
    if copies == 1 { elements } else { elements.repeat(copies) }
}

/// The multiplier is below 2^31, so that the peer in Python can form each product in a signed 64-bit integer.
const MULTIPLIER: u32 = 0x045d_9f3b;

pub fn hash(x: u32) -> u32 {
    let x = (x ^ (x >> 16)).wrapping_mul(MULTIPLIER);
    let x = (x ^ (x >> 16)).wrapping_mul(MULTIPLIER);
    x ^ (x >> 16)
}

/// An odd multiplier and a shifted xor are each one-to-one modulo a power of two.
fn shuffle(x: u32, length: u32) -> u32 {
    let x = x.wrapping_mul(MULTIPLIER) % length;
    (x ^ (x >> 7)).wrapping_mul(MULTIPLIER) % length
}
