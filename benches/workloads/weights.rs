//! The products of a language model's layers, with packed weights: for one token, and for a prompt.

use wspore::{Device, Quantization, Quantized, Tensor, jit};

use crate::common::Outcome;
use crate::common::options::Options;
use crate::common::suite::Size;
use crate::common::timing::warm_ms;

const FORMATS: [Quantization; 3] = [Quantization::F16, Quantization::Q8_0, Quantization::Q4_0];
const TOKENS: [usize; 2] = [1, 64];
/// The rows of a weight repeat after this many, so that the host can afford to check every result.
const PERIOD: usize = 3;

/// One compiled call that multiplies by every weight.
pub struct Products {
    pub format: Quantization,
    pub tokens: usize,
    pub warm_ms: f64,
    /// The size of the weights.
    pub bytes: u64,
    pub flops: u64,
}

/// The fused attention inputs, its output, the fused gate and up projections, and the down projection: of SmolLM2-135M
/// or Llama 3 8B, in enough layers to overflow the caches.
fn shapes(size: Size) -> Vec<[usize; 2]> {
    match size {
        Size::Small => [[960, 576], [576, 576], [3072, 576], [576, 1536]].repeat(30),
        Size::Large => [[6144, 4096], [4096, 4096], [28672, 4096], [4096, 14336]].repeat(2),
    }
}

pub fn measure(options: &Options) -> Outcome<Vec<Products>> {
    let (shapes, host, mut rows) = (shapes(options.size), Device::host(), Vec::new());
    for format in FORMATS {
        let device = Device::auto()?;
        let weights = shapes.iter().map(|&shape| weight(format, shape, &device)).collect::<Result<Vec<_>, _>>()?;
        let step = jit(|inputs: Vec<Tensor>| {
            inputs.iter().zip(&weights).map(|(x, weight)| x.matmul_quantized(weight)).collect::<Result<Vec<_>, _>>()
        });
        for tokens in TOKENS {
            let inputs =
                shapes.iter().map(|shape| input([tokens, shape[1]], &device)).collect::<Result<Vec<_>, _>>()?;
            step.call(inputs.clone())?;
            for (got, &[outputs, width]) in step.call(inputs.clone())?.iter().zip(&shapes[..4]) {
                let want = input([tokens, width], &host)?.matmul_quantized(&weight(format, [PERIOD, width], &host)?)?;
                check(&got.to_vec()?, &want.to_vec()?, outputs)?;
            }
            let warm_ms = warm_ms(options, |calls| {
                (0..calls).try_for_each(|_| step.call(inputs.clone()).map(drop))?;
                Ok(device.synchronize()?)
            })?;
            let flops = shapes.iter().map(|[outputs, width]| (2 * tokens * outputs * width) as u64).sum();
            rows.push(Products { format, tokens, warm_ms, bytes: weights.iter().map(Quantized::bytes).sum(), flops });
        }
    }
    Ok(rows)
}

fn weight(format: Quantization, shape @ [rows, columns]: [usize; 2], device: &Device) -> wspore::Result<Quantized> {
    let (row_bytes, mut rng) = (columns / format.block_size() * format.block_bytes(), fastrand::Rng::with_seed(0));
    let mut period = vec![0; PERIOD * row_bytes];
    rng.fill(&mut period);
    // In these formats a block starts with its only float, which is kept near 2^-7.
    period.chunks_exact_mut(format.block_bytes()).for_each(|block| block[1] = (block[1] & 0x83) | 0x20);
    Quantized::from_bytes(shape, format, &period.repeat(rows.div_ceil(PERIOD))[..rows * row_bytes], device)
}

fn input(shape: [usize; 2], device: &Device) -> wspore::Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(1);
    Tensor::new(shape, (0..shape[0] * shape[1]).map(|_| rng.f32() - 0.5).collect::<Vec<_>>(), device)
}

/// Compares rows of `outputs` results with rows of one period.
fn check(got: &[f32], want: &[f32], outputs: usize) -> Outcome<()> {
    let largest = want.iter().fold(0f32, |largest, x| largest.max(x.abs()));
    let agrees = |(got, want): (&[f32], &[f32])| {
        got.iter().zip(want.iter().cycle()).all(|(got, want)| (got - want).abs() <= 1e-4 * largest)
    };
    if got.chunks(outputs).zip(want.chunks(PERIOD)).all(agrees) {
        Ok(())
    } else {
        Err("a product differs from the host's".into())
    }
}
