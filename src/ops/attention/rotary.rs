//! Rotary position embeddings (RoPE).

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuArray, CpuCall, computed};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall, try_collect};
use crate::layout::{Layout, Span, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Snippet, source};

/// The options of [`Tensor::rotary`]. By default the base is 10,000, and element `i` pairs with `i + width / 2`.
///
/// ```
/// # use wspore::{Device, RotaryOptions, Tensor};
/// let device = Device::auto()?;
/// let half_turn = Tensor::new([1], [std::f32::consts::PI], &device)?;
/// let options = RotaryOptions::default().frequencies(&half_turn);
/// let y = Tensor::new([1, 2], [1f32, 2.0], &device)?.rotary(&Tensor::new([1], [1], &device)?, options)?;
/// assert!(y.all_close(Tensor::new([2], [-1f32, -2.0], &device)?, 0.0, 1e-5)?);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RotaryOptions {
    frequencies: Frequencies,
    interleaved: bool,
}

#[derive(Clone, Debug)]
enum Frequencies {
    OfBase(f32),
    Given(Tensor),
}

impl Default for RotaryOptions {
    fn default() -> Self {
        Self { frequencies: Frequencies::OfBase(10_000.0), interleaved: false }
    }
}

impl RotaryOptions {
    /// Gives pair `i` the frequency `base^(-2i / width)`.
    pub fn base(self, base: f32) -> Self {
        Self { frequencies: Frequencies::OfBase(base), ..self }
    }

    /// Gives each pair its frequency, in radians for each position, from `f32` of `[width / 2]`. This replaces the
    /// base, for scaled frequencies such as Llama 3's.
    pub fn frequencies(self, frequencies: &Tensor) -> Self {
        Self { frequencies: Frequencies::Given(frequencies.clone()), ..self }
    }

    /// Whether neighbours make a pair, as in GPT-J and in Llama's GGUF files.
    pub fn interleaved(self, interleaved: bool) -> Self {
        Self { interleaved, ..self }
    }
}

/// From `x`, its `i32` or `f32` positions and the frequencies to `x` rotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Rotary {
    interleaved: bool,
    /// Rotates back, which is the adjoint.
    inverse: bool,
}

impl Rotary {
    /// `shape` as `[batch, heads, tokens, ..]` with its last axis cut in two, and which of those runs within a pair.
    fn paired(self, shape: &[usize]) -> ([usize; 5], usize) {
        let (leading, matrix) = shape.split_at(shape.len() - 2);
        let (&batch, heads) = leading.split_first().unwrap_or((&1, &[]));
        let (heads, tokens, pairs) = (heads.iter().product(), matrix[0], matrix[1] / 2);
        if self.interleaved { ([batch, heads, tokens, pairs, 2], 4) } else { ([batch, heads, tokens, 2, pairs], 3) }
    }
}

/// Positions as `[batch or 1, 1, tokens, 1]`.
fn by_token(positions: &[usize]) -> [usize; 4] {
    [if let [batch, _] = positions { *batch } else { 1 }, 1, positions[positions.len() - 1], 1]
}

impl Op for Rotary {
    fn name(&self) -> &str {
        "rotary"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, positions, frequencies) = (&inputs[0].shape, &inputs[1].shape, &inputs[2]);
        inputs[0].dtype.require(Domain::Floats)?;
        let fits = match (&x[..], &positions[..]) {
            ([.., tokens, width], [count]) => width % 2 == 0 && count == tokens,
            ([batch, .., tokens, width], [rows, count]) => {
                width % 2 == 0 && count == tokens && [batch, &1].contains(&rows)
            }
            _ => false,
        };
        ensure!(
            fits,
            Shape,
            "takes [..., tokens, even width], and [tokens] or [batch, tokens], not {x:?} and {positions:?}"
        );
        let pairs = x[x.len() - 1] / 2;
        ensure!(frequencies.dtype == DType::F32, DType, "the frequencies must be f32, not {frequencies}");
        ensure!(frequencies.shape[..] == [pairs], Shape, "shape {x:?} needs {pairs} frequencies, not {frequencies}");
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let ((shape, within), positions) = (self.paired(inputs[0].shape()), &inputs[1]);
        if outputs[0].count() == 0 {
            return Ok(vec![Operand::zeros(&outputs[0])]);
        }
        let own = program.reshape(&inputs[0], &shape)?;
        let mut by_pair = [shape[3], shape[4]];
        by_pair[within - 3] = 1;
        let operands = [
            Operand::position(),
            own.clone(),
            own.slice(within, Span { start: 1, count: 2, step: -1 }),
            program.reshape(positions, &[&by_token(positions.shape())[..], &[1]].concat())?,
            program.reshape(&inputs[2], &by_pair)?,
            Operand::constant(by_pair[1] as i128, DType::U32),
            Operand::constant(i32::from(self.inverse), DType::U32),
        ];
        let snippet =
            Snippet { source: Some(source!("attention/rotary.wgsl")), ..Snippet::of("rotary", positions.dtype) };
        let y = program.map(snippet, &operands, &outputs[0].with_shape(shape))?;
        Ok(vec![y.with_layout(Layout::dense(&outputs[0].shape))])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, positions, frequencies) = (&call.inputs[0], &call.inputs[1], &call.inputs[2]);
        let (([_, heads, tokens, ..], _), pairs) = (self.paired(x.shape()), frequencies.count());
        let rotated = |at: usize| {
            let (row, column) = (at / (2 * pairs), at % (2 * pairs));
            let (pair, is_second, distance) = if self.interleaved {
                (column / 2, column % 2 == 1, 1)
            } else {
                (column % pairs, column >= pairs, pairs)
            };
            let position = positions.get((row / tokens / heads * tokens + row % tokens) % positions.count());
            // Models are trained with the angle rounded to `f32`.
            let angle = f64::from(position.float() as f32 * frequencies.get(pair).float() as f32);
            let partner = x.get(if is_second { at - distance } else { at + distance }).float();
            x.get(at).float() * angle.cos()
                + partner * if is_second == self.inverse { -angle.sin() } else { angle.sin() }
        };
        Ok(vec![HostArray::from_fn(&x.ty, rotated)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let (x, positions, frequencies) = (cpu.floats(&inputs[0])?, cpu.floats(&inputs[1])?, cpu.floats(&inputs[2])?);
        let (([_, heads, tokens, ..], _), pairs) = (self.paired(&outputs[0].shape), frequencies.len());
        let turns = cpu.each_row::<[f32; 2]>([positions.len(), pairs], 32 * pairs, &|token, turns| {
            for (turn, frequency) in turns.iter_mut().zip(&*frequencies) {
                let (sin, cos) = (positions[token] * frequency).sin_cos();
                *turn = [if self.inverse { -sin } else { sin }, cos];
            }
        })?;
        let (step, distance) = if self.interleaved { (2, 1) } else { (1, pairs) };
        let y = cpu.each_row([x.len() / (2 * pairs), 2 * pairs], 4 * pairs, &|row, y| {
            let (x, token) = (&x[row * y.len()..], (row / tokens / heads * tokens + row % tokens) % positions.len());
            for (&[sin, cos], at) in turns[token * pairs..][..pairs].iter().zip((0..).step_by(step)) {
                let (a, b) = (x[at], x[at + distance]);
                (y[at], y[at + distance]) = (a * cos - b * sin, b * cos + a * sin);
            }
        })?;
        computed([CpuArray::of_floats(y, &outputs[0].shape)])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (grad, positions, frequencies) = (call.grad()?, &call.inputs[1], &call.inputs[2]);
        // The slope of a rotated pair (a, b) by its angle is (-b, a).
        let of_angles = || {
            let (shape, within) = self.paired(grad.shape());
            let part = |x: &Tensor, index| x.cast(DType::F32)?.reshape(shape)?.at(index, within as isize);
            let y = &call.outputs[0];
            let slopes = ((part(grad, 1)? * part(y, 0))? - part(grad, 0)? * part(y, 1))?;
            if self.inverse { -slopes } else { Ok(slopes) }
        };
        let by_token = by_token(positions.shape());
        call.each(|input| match input {
            0 => apply(Self { inverse: !self.inverse, ..*self }, &[grad, positions, frequencies]),
            1 => (of_angles()? * frequencies)?.sum_to(&by_token)?.reshape(positions.shape()),
            _ => (of_angles()? * positions.cast(DType::F32)?.reshape(by_token))?.sum_to(frequencies.shape()),
        })
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        match value {
            Saved::Input(input) => input > 0,
            Saved::Output(_) => wanted[1] || wanted[2],
        }
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        if call.is_batched[2] {
            return call.in_a_loop();
        }
        let (shape, by_token) = (call.shape(0), by_token(call.shape(1)));
        let ([batch, heads, tokens, ..], _) = self.paired(shape);
        let rows = call.size.saturating_mul(batch);
        call.again(|input| match input {
            0 => call.whole(0)?.reshape([rows, heads, tokens, shape[shape.len() - 1]]),
            1 if call.is_batched[1] || by_token[0] != 1 => {
                call.aligned(1, 2)?.broadcast_to([call.size, batch, tokens])?.reshape([rows, tokens])
            }
            _ => Ok(call.inputs[input].clone()),
        })
    }
}

impl Tensor {
    /// Rotary positions (RoPE): rotates each pair of elements on the last axis by its token's position times the pair's
    /// frequency. This tensor is `[.., tokens, width]`. `positions` is `[tokens]`, or `[batch, tokens]` with the batch
    /// on this tensor's first axis. Angles are `f32` whatever the dtype.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the width is odd, or the positions or frequencies do not fit,
    /// [`DType`](crate::ErrorKind::DType) unless this tensor is `f32`, `f16` or `bf16` and the frequencies are `f32`,
    /// and [`Argument`](crate::ErrorKind::Argument) unless the base is positive.
    ///
    /// ```
    /// # use wspore::{Device, RotaryOptions, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([2, 2], [1f32, 0.0, 1.0, 0.0], &device)?;
    /// let y = x.rotary(&Tensor::arange(0, 2, 1, &device)?, RotaryOptions::default())?;
    /// assert!(y.all_close(Tensor::new([2, 2], [1.0, 0.0, 1f32.cos(), 1f32.sin()], &device)?, 0.0, 1e-6)?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "rope")]
    pub fn rotary(&self, positions: &Tensor, options: RotaryOptions) -> Result<Tensor> {
        named("rotary", || {
            let frequencies = match options.frequencies {
                Frequencies::Given(frequencies) => frequencies,
                Frequencies::OfBase(base) => {
                    ensure!(base > 0.0, Argument, "the base must be positive, and is {base}");
                    let pairs = self.shape().last().map_or(0, |width| width / 2);
                    let frequency = |pair| f64::from(base).powf(-(pair as f64) / pairs as f64) as f32;
                    Tensor::new([pairs], try_collect((0..pairs).map(frequency))?, self.device())?
                }
            };
            let positions = if positions.dtype() == DType::I32 { positions } else { &positions.cast(DType::F32)? };
            apply(Rotary { interleaved: options.interleaved, inverse: false }, &[self, positions, &frequencies])
        })
    }
}
