//! Quantised weights, and the products that read their right factor by strips.

use std::cell::Cell;

use wspore::DType::*;
use wspore::Quantization::{self, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
use wspore::{Device, Quantized, Result, Tensor};

use super::{Case, FLOATS, Row, row};
use crate::draw::{Draw, Size};

const FORMATS: [Quantization; 10] =
    [Q4_0, Q4K, Q8_0, Q6K, Q5_0, Q5K, Q4_1, Q5_1, Quantization::F16, Quantization::BF16];

pub fn rows() -> Vec<Row> {
    vec![
        weight_row("dequantize", &[F32, F16], |draw, weight| {
            let dtype = draw.dtype;
            Case::many([], move |_, device| Ok(vec![weight.on(device)?.dequantize(dtype)?])).order(0).exact()
        }),
        weight_row("gather_quantized", &[F32], |draw, weight| {
            let (rows, shape) = (weight.shape[0] as i128, [draw.rng.usize(1..4), 2]);
            let indices = draw.integers(if rows == 0 { &[0] } else { &shape }, -rows..rows, I64);
            Case::many([indices], move |x, device| Ok(vec![weight.on(device)?.gather(&x[0], F32)?])).order(0).exact()
        }),
        weight_row("matmul_quantized_few_rows", &[F32, BF16], |draw, weight| {
            let batch: &[usize] = [&[][..], &[1, 1], &[3], &[2, 3]][draw.rng.usize(..4)];
            product(draw, batch, weight).order(0)
        }),
        weight_row("matmul_quantized", &[F32], |draw, weight| {
            let batch = [draw.rng.usize(1..3), draw.rng.usize(17..20)];
            product(draw, &batch, weight)
        }),
        row("matmul_by_strips", FLOATS, |draw| {
            let (m, k, n) = ([1, 3, 6][draw.rng.usize(..3)], 8 * draw.rng.usize(16..40), draw.rng.usize(16..40));
            let flipped = Vec::from_iter(draw.rng.bool().then_some(1));
            Case::new([draw.tensor(&[2, m, k]), draw.tensor(&[2, n, k])], move |x| {
                x[0].contiguous()?.matmul(&x[1].contiguous()?.flip(&flipped[..])?.transpose(1, 2)?)
            })
            .order(0)
        }),
    ]
}

fn product(draw: &mut Draw, batch: &[usize], weight: Blocks) -> Case {
    let x: Tensor = draw.tensor(&[batch, &weight.shape[1..]].concat());
    Case::many([x], move |x, device| Ok(vec![x[0].matmul_quantized(&weight.on(device)?)?]))
}

/// A row whose cases take the formats in turn.
fn weight_row(
    name: &'static str,
    dtypes: &'static [wspore::DType],
    build: impl Fn(&mut Draw, Blocks) -> Case + Send + 'static,
) -> Row {
    let turn = Cell::new(0);
    row(name, dtypes, move |draw| {
        let weight = Blocks::draw(draw, FORMATS[turn.replace(turn.get() + 1) % FORMATS.len()]);
        build(draw, weight)
    })
}

struct Blocks {
    bytes: Vec<u8>,
    format: Quantization,
    shape: [usize; 2],
}

impl Blocks {
    fn draw(draw: &mut Draw, format: Quantization) -> Self {
        let (rows, columns) = match draw.size {
            Size::Small => (draw.rng.usize(1..6), draw.rng.usize(1..100)),
            Size::Large => (draw.rng.usize(17..40), draw.rng.usize(128..300)),
            Size::Empty => [(0, 1), (3, 0)][draw.rng.usize(..2)],
        };
        let shape = [rows, columns.next_multiple_of(format.block_size())];
        let mut bytes = vec![0; shape[0] * shape[1] / format.block_size() * format.block_bytes()];
        draw.rng.fill(&mut bytes);
        // The high bytes of a block's floats, which are kept small and normal.
        let floats: &[usize] = match format {
            Q6K => &[209],
            Q4_1 | Q5_1 | Q4K | Q5K => &[1, 3],
            _ => &[1],
        };
        let exponent = if format.block_size() == 1 { 0x3c } else { 0x14 };
        for block in bytes.chunks_exact_mut(format.block_bytes()) {
            floats.iter().for_each(|&at| block[at] = (block[at] & 0x83) | exponent);
        }
        Self { bytes, format, shape }
    }

    fn on(&self, device: &Device) -> Result<Quantized> {
        Quantized::from_bytes(self.shape, self.format, &self.bytes, device)
    }
}
