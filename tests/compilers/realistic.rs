//! Calls at the sizes of real models, which choose tiles and passes that the property tests never reach.

use wspore::DType::{self, *};
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Linear, Module, Sequential};
use wspore::optim::{AdamW, Optimizer};
use wspore::{
    AttentionOptions, Combine, Conv3dOptions, ConvOptions, Device, FftNorm, Generator, Order, PoolOptions,
    Quantization, Quantized, Result, Tensor, jit, vjp,
};

const FLOATS: [DType; 3] = [F32, F16, BF16];
/// One dtype of each width and kind.
const NUMBERS: [DType; 7] = [F32, F16, BF16, I8, U16, I32, I64];

type Function<'a> = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + 'a;

/// Calls `function`, and its derivatives up to `order`.
pub fn differentiate(function: &Function, inputs: &[Tensor], order: usize) -> Result<()> {
    let results = function(inputs)?;
    if order == 0 {
        return Ok(());
    }
    let seeds = results.iter().map(|y| y.full_like(1)?.contiguous()).collect::<Result<Vec<_>>>()?;
    differentiate(&|x| vjp(|x: Vec<Tensor>| function(&x), x.to_vec())?.1.call(&seeds), inputs, order - 1)
}

pub struct Calls<'a>(pub &'a Device);

impl Calls<'_> {
    pub fn all(&self) -> Result<()> {
        self.products()?;
        self.quantized()?;
        self.convolutions()?;
        self.volumes()?;
        self.matrices()?;
        self.attention()?;
        self.reductions()?;
        self.orderings()?;
        self.moves()?;
        self.training()
    }

    fn dense(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::ones(shape, dtype, self.0)?.contiguous()
    }

    /// Calls `op` on dense tensors of `shapes`, with its gradient if they are floats.
    fn call(&self, dtype: DType, shapes: &[&[usize]], op: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
        let inputs = shapes.iter().map(|shape| self.dense(shape, dtype)).collect::<Result<Vec<_>>>()?;
        differentiate(&|x| Ok(vec![op(x)?]), &inputs, dtype.is_float().into())
    }

    pub fn products(&self) -> Result<()> {
        let square = [[2048, 2048, 2048], [2047, 1023, 2049], [512, 512, 512], [64, 65536, 64]];
        let skinny = [[1, 2048, 2048], [8, 2048, 2048], [1, 64, 4096], [8, 64, 4096], [1, 4096, 64], [4096, 768, 10]];
        for dtype in NUMBERS {
            for [m, k, n] in square.into_iter().chain(skinny) {
                let factors = |rows, columns| -> Result<_> {
                    Ok([self.dense(&[rows, columns], dtype)?, self.dense(&[columns, rows], dtype)?.transpose(0, 1)?])
                };
                let (lefts, rights) = (factors(m, k)?, factors(k, n)?);
                for left in &lefts {
                    rights.iter().try_for_each(|right| left.matmul(right).map(drop))?;
                }
            }
        }
        Ok(())
    }

    /// Decoding, a few sequences at once, and a prompt.
    fn quantized(&self) -> Result<()> {
        use Quantization::{Q4_0, Q4_1, Q5_1, Q5K, Q6K};
        let calls = [(Q4_0, [16384, 256]), (Q6K, [64, 16384]), (Quantization::BF16, [8192, 512])];
        // The property rows, as they are called here, leave these formats out.
        let others = [Q4_1, Q5_1, Q5K].map(|format| (format, [256, 256]));
        for (format, shape @ [rows, columns]) in calls.into_iter().chain(others) {
            let bytes = vec![0; rows * columns / format.block_size() * format.block_bytes()];
            let weight = Quantized::from_bytes(shape, format, &bytes, self.0)?;
            for tokens in [1, 4, 512] {
                self.call(F32, &[&[tokens, columns]], |x| x[0].matmul_quantized(&weight))?;
            }
        }
        Ok(())
    }

    fn convolutions(&self) -> Result<()> {
        let padded = |padding: usize| ConvOptions::default().padding(padding);
        let layers: [(&[usize], &[usize], _); 6] = [
            (&[8, 3, 224, 224], &[64, 3, 7, 7], padded(3).stride(2)),
            (&[16, 64, 56, 56], &[64, 64, 3, 3], padded(1)),
            (&[32, 128, 28, 28], &[256, 128, 3, 3], padded(1)),
            (&[32, 256, 28, 28], &[128, 256, 1, 1], padded(0)),
            (&[8, 512, 7, 7], &[512, 512, 3, 3], padded(1)),
            (&[8, 96, 56, 56], &[96, 1, 3, 3], padded(1).groups(96)),
        ];
        for dtype in FLOATS {
            for (images, weight, options) in layers {
                self.call(dtype, &[images, weight], |x| x[0].conv2d(&x[1], options))?;
            }
            let images = &[16, 128, 32, 32];
            self.call(dtype, &[images, &[128, 128, 4, 4]], |x| x[0].conv_transpose2d(&x[1], padded(1).stride(2)))?;
            self.call(dtype, &[images], |x| x[0].max_pool2d(3, PoolOptions::default().stride(2)))?;
            self.call(dtype, &[images, &[128], &[128]], |x| Ok(x[0].batch_norm(&x[1], &x[2], 1e-5)?.0))?;
            self.call(dtype, &[images, &[128], &[128]], |x| x[0].group_norm(&x[1], &x[2], 32, 1e-5))?;
        }
        Ok(())
    }

    fn volumes(&self) -> Result<()> {
        let (volumes, padded) = (&[4, 32, 16, 56, 56], Conv3dOptions::default().padding(1));
        for dtype in [F32, F16] {
            self.call(dtype, &[volumes, &[64, 32, 3, 3, 3]], |x| x[0].conv3d(&x[1], padded))?;
        }
        self.call(F32, &[volumes, &[32, 32, 4, 4, 4]], |x| x[0].conv_transpose3d(&x[1], padded.stride(2)))?;
        self.call(F32, &[volumes], |x| x[0].adaptive_avg_pool3d(1)? + x[0].adaptive_max_pool3d(1)?)
    }

    /// Each size of team, and each radix.
    fn matrices(&self) -> Result<()> {
        for shape in [&[10_000, 4, 4][..], &[64, 20, 20], &[600, 600]] {
            self.call(F32, &[shape], |x| x[0].cholesky()?.inv()?.eigh()?.1.qr()?.0.svd().map(|(u, ..)| u))?;
        }
        for length in [400, 1024, 44_100, 100_003, 1 << 20] {
            self.call(F32, &[&[2, length]], |x| x[0].rfft(-1, FftNorm::Backward))?;
        }
        Ok(())
    }

    fn attention(&self) -> Result<()> {
        for dtype in FLOATS {
            for width in [32, 64, 80, 128] {
                // Training, and a step of decoding over a cache.
                for (queries, keys) in [(1024, 1024), (1, 4096)] {
                    let (q, k): (&[usize], &[usize]) = (&[2, 4, queries, width], &[2, 4, keys, width]);
                    let causal = AttentionOptions::default().causal(true);
                    self.call(dtype, &[q, k, k], |x| x[0].attention(&x[1], &x[2], causal.clone()))?;
                }
            }
            for kind in [Bool, dtype] {
                let masked = AttentionOptions::default().mask(&self.dense(&[512, 512], kind)?);
                self.call(dtype, &[[2, 4, 512, 64].as_slice(); 3], |x| x[0].attention(&x[1], &x[2], masked.clone()))?;
            }
        }
        Ok(())
    }

    fn reductions(&self) -> Result<()> {
        // Rows, one long line, a long line that is not whole quads, and columns.
        let lines: [(&[usize], isize); 4] =
            [(&[1024, 768], 1), (&[1, 1 << 22], 1), (&[3, 500_001], 1), (&[65536, 32], 0)];
        for (shape, axis) in lines {
            for dtype in NUMBERS {
                self.call(dtype, &[shape], |x| x[0].sum(axis))?;
                self.call(dtype, &[shape], |x| x[0].max(axis))?;
                self.dense(shape, dtype)?.argmax(axis)?;
            }
            for dtype in [F32, F16] {
                self.call(dtype, &[shape], |x| x[0].var(axis, 1))?;
                self.call(dtype, &[shape], |x| x[0].logsumexp(axis))?;
                self.call(dtype, &[shape], |x| x[0].softmax(axis))?;
                self.call(dtype, &[shape], |x| x[0].log_softmax(axis))?;
                self.call(dtype, &[shape, &shape[1..]], |x| x[0].layer_norm(&x[1], &x[1], 1e-5))?;
                self.call(dtype, &[shape, &shape[1..]], |x| x[0].rms_norm(&x[1], 1e-5))?;
                let labels = self.dense(&shape[..1], I32)?;
                self.call(dtype, &[shape], |x| loss::cross_entropy(&x[0], &labels, Reduction::Mean))?;
            }
        }
        Ok(())
    }

    fn orderings(&self) -> Result<()> {
        for dtype in NUMBERS {
            for shape in [[1, 1 << 20], [4096, 256], [16, 50257]] {
                self.call(dtype, &[&shape], |x| Ok(x[0].sort(1, Order::Ascending)?.0))?;
                self.call(dtype, &[&shape], |x| Ok(x[0].top_k(50, 1)?.0))?;
                (0..2).try_for_each(|axis| self.call(dtype, &[&shape], |x| x[0].cumsum(axis)))?;
            }
        }
        Ok(())
    }

    fn moves(&self) -> Result<()> {
        let ids = self.dense(&[4096], I32)?;
        let mask = self.dense(&[1024, 1024], Bool)?;
        for dtype in NUMBERS {
            self.call(dtype, &[&[1024, 1024]], |x| x[0].transpose(0, 1)?.contiguous())?;
            self.call(dtype, &[&[1024, 1024]], |x| Ok(x[0].masked_select_sized(&mask, 1 << 19)?.0))?;
            for width in [256, 75] {
                self.call(dtype, &[&[8192, width]], |x| x[0].gather(&ids, 0))?;
                self.call(dtype, &[&[4096, width]], |x| x[0].segment_sum(&ids, 100))?;
                self.call(dtype, &[&[8192, width], &[4096, width]], |x| {
                    x[0].scatter_nd(&ids.unsqueeze(1)?, &x[1], Combine::Replace)
                })?;
            }
        }
        Ok(())
    }

    /// A compiled step, whose maps are fused.
    fn training(&self) -> Result<()> {
        let random = Generator::new(0, self.0)?;
        let (hidden, output) = (Linear::new(784, 512, &random)?, Linear::new(512, 10, &random)?);
        let net = Sequential::new().then(hidden).map(Tensor::gelu).then(output);
        let optimizer = Optimizer::new(&net, AdamW::new(1e-3))?;
        let step = jit(|(x, labels): (Tensor, Tensor)| {
            let (loss, gradients) =
                net.value_and_grad(|net| loss::cross_entropy(&net.construct(&x)?, &labels, Reduction::Mean))?;
            optimizer.step(&gradients)?;
            Ok(loss)
        });
        let batch = (self.dense(&[256, 784], F32)?, self.dense(&[256], I32)?);
        // The first call records, and the second runs what was compiled.
        (0..2).try_for_each(|_| step.call(batch.clone()).map(drop))
    }
}
