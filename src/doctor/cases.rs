//! What the self-check runs: an op of each family of kernels. Most sizes are odd, so that the last tile is ragged.

use crate::autodiff::vjp;
use crate::device::Device;
use crate::dtype::DType::{self, BF16, F16, F32, I32, I64, U8};
use crate::error::{Result, error};
use crate::graph::jit;
use crate::nn::loss::{Reduction, cross_entropy};
use crate::ops::{
    Align, AttentionOptions, Combine, ConvOptions, Generator, Order, PadMode, PoolOptions, RotaryOptions,
};
use crate::tensor::Tensor;

pub(super) struct Case {
    pub op: &'static str,
    pub inputs: &'static [RandomTensor],
    run: fn(&[Tensor]) -> Result<Tensor>,
    has_gradient: bool,
}

/// Random floats between -1 and 1, or integers below 100.
pub(super) struct RandomTensor {
    pub dtype: DType,
    pub shape: &'static [usize],
}

/// `forward "op" (F32[2, 3], ..) |x| result;`, or `both_ways` to check the gradients too.
macro_rules! cases {
    (@forward) => { false };
    (@both_ways) => { true };
    ($($way:ident $op:literal ($($dtype:ident $shape:tt),+) $run:expr;)*) => {
        &[$(Case {
            op: $op,
            inputs: &[$(RandomTensor { dtype: $dtype, shape: &$shape }),+],
            run: $run,
            has_gradient: cases!(@$way),
        }),*]
    };
}

pub(super) const ALL: &[Case] = cases! {
    forward "add" (F32[301, 1001], F32[1001]) |x| &x[0] + &x[1];
    forward "div" (F32[100_003], F32[100_003]) |x| (&x[0] * 3e38)? / ((x[1].abs()? + 1.0)? * 1e38);
    // Half of these are NaN, which fast math would lose.
    forward "log" (F32[100_003]) |x| x[0].log();
    both_ways "gelu" (F16[100_003]) |x| x[0].gelu();
    forward "cast" (F32[100_003]) |x| x[0].cast(BF16);
    forward "floor_div" (I64[10_001], I64[10_001]) |x| (&x[0] * 0x1234_5678_9abc_i64)?.floor_div(&x[1]);
    forward "uniform" (F32[100_003]) |x| Generator::new(1, x[0].device())?.uniform(x[0].shape(), 0.0..1.0, F32);
    forward "transpose" (F32[300, 500]) |x| x[0].transpose(0, 1)?.contiguous();
    forward "concat" (U8[301, 203], U8[301, 77]) |x| Tensor::concat(x, 1);
    forward "pad" (F32[3, 101, 103]) |x| x[0].pad([[0, 0], [2, 3], [4, 1]], PadMode::Reflect);
    forward "sum" (F32[1 << 20]) |x| x[0].sum(..);
    forward "sum" (I64[1001, 67]) |x| x[0].sum(0);
    forward "argmax" (F32[67, 3001]) |x| x[0].argmax(1);
    both_ways "softmax" (F32[67, 1024]) |x| (&x[0] * 10.0)?.softmax(1);
    both_ways "layer_norm" (F32[67, 768], F32[768], F32[768]) |x| x[0].layer_norm(&x[1], &x[2], 1e-5);
    both_ways "cross_entropy" (F32[301, 1000], I32[301]) |x| cross_entropy(&x[0], &x[1], Reduction::Sum);
    forward "cumsum" (I32[300_001]) |x| x[0].cumsum(0);
    forward "sort" (F32[3, 30_001]) |x| Ok(x[0].sort(1, Order::Ascending)?.1);
    forward "top_k" (F32[2, 50_001]) |x| Ok(x[0].top_k(40, 1)?.1);
    forward "rotary" (F32[3, 67, 64], I32[67]) |x| x[0].rotary(&x[1], RotaryOptions::default());
    both_ways "gather" (F32[100, 64], I32[3001]) |x| x[0].gather(&x[1], 0);
    forward "scatter_nd" (F32[100, 7], I64[301, 1], F32[301, 7]) |x| x[0].scatter_nd(&x[1], &x[2], Combine::Replace);
    forward "matmul" (F32[60, 132, 24], F32[60, 24, 136]) |x| x[0].matmul(&x[1]);
    // Compiled, the bias and the activation are its epilogue.
    forward "matmul" (F32[452, 40], F32[460, 40], F32[460]) |x| (x[0].matmul(&x[1].transpose(0, 1)?)? + &x[2])?.silu();
    forward "matmul" (F16[1, 1032], F16[516, 1032]) |x| x[0].matmul(&x[1].transpose(0, 1)?);
    forward "matmul" (F32[67, 1031], F32[1031, 71]) |x| x[0].matmul(&x[1]);
    forward "matmul" (F32[1, 1031], F32[1031, 515]) |x| x[0].matmul(&x[1]);
    forward "matmul" (F16[132, 72], F16[72, 136]) |x| x[0].matmul(&x[1]);
    both_ways "conv2d" (F32[1, 1, 128, 129], F32[65, 1, 3, 3]) |x| x[0].conv2d(&x[1], ConvOptions::default().padding(1));
    both_ways "max_pool2d" (F32[2, 3, 65, 67]) |x| x[0].max_pool2d(3, PoolOptions::default().stride(2));
    forward "resize_bilinear" (F32[2, 3, 41, 47]) |x| x[0].resize_bilinear([97, 61], Align::Edges);
    both_ways "attention" (F32[2, 131, 64], F32[2, 131, 64], F32[2, 131, 64])
        |x| x[0].attention(&x[1], &x[2], AttentionOptions::default().causal(true));
    forward "attention" (F32[4, 1, 16], F32[4, 515, 16], F32[4, 515, 16])
        |x| x[0].attention(&x[1], &x[2], AttentionOptions::default());
};

impl Case {
    /// Runs on `device` eagerly, and then as a replay, whose `kernels` it notes.
    pub fn compare(&self, device: &Device, kernels: &mut Vec<String>) -> Result<()> {
        let random = Generator::new(0, &Device::host())?;
        let draw = |&RandomTensor { dtype, shape }: &RandomTensor| match dtype.is_float() {
            true => random.uniform(shape, -1.0..1.0, dtype),
            false => random.integers(shape, 0..100, dtype),
        };
        let inputs = self.inputs.iter().map(draw).collect::<Result<Vec<_>>>()?;
        let moved = inputs.iter().map(|input| input.to_device(device)).collect::<Result<Vec<_>>>()?;
        let wanted = self.results(inputs)?;

        let compiled = jit(|inputs| self.results(inputs)).strict(true);
        for mode in ["eagerly", "compiled"] {
            let results = compiled.call(moved.clone())?;
            *kernels = compiled.kernels();
            for (position, (got, want)) in results.iter().zip(&wanted).enumerate() {
                if let Some(difference) = got.difference(want)? {
                    let what =
                        position.checked_sub(1).map_or("result".into(), |of| format!("gradient of operand {of}"));
                    return Err(error!(Verification, "run {mode}, the {what} differs from the host's: {difference}"));
                }
            }
        }
        Ok(())
    }

    /// The result, and then any gradients, with that result as their seed.
    fn results(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        if !self.has_gradient {
            return Ok(vec![(self.run)(&inputs)?]);
        }
        let (result, pullback) = vjp(|inputs: Vec<Tensor>| (self.run)(&inputs), inputs)?;
        let gradients = pullback.call(&result)?;
        Ok([vec![result], gradients].concat())
    }
}
