//! Attention and its backward as ops.

use super::arguments::{Attention, CacheLayout, Inputs, Sizes, with_last};
use super::decomposed::ScoreGradient;
use super::lower::Lowering;
use super::reference::OnHost;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, broadcast_shapes, same_dtype};
use crate::program::{LOOP_BUDGET, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Tensor, apply, apply_all};

/// One tile takes a loop iteration or so for each quad of two rows.
const MOST_WIDTH: usize = LOOP_BUDGET;

impl Op for Attention {
    fn name(&self) -> &str {
        "attention"
    }

    fn precision(&self) -> Precision {
        Precision::Narrow { inputs: 3 + usize::from(self.has_mask) }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let dtype = same_dtype(&inputs[..3])?;
        dtype.require(Domain::Floats)?;
        ensure!(self.scale.is_finite(), Argument, "the scale {} is not finite", self.scale);
        ensure!(self.window > 0, Argument, "a window must hold at least one key");
        let Inputs { q, k, v, mask, offset } = self.name_inputs(inputs);
        let (rank, q, k, v) = (q.rank(), &q.shape, &k.shape, &v.shape);
        let misfit = |why: &str| format!("{why}: queries {q:?}, keys {k:?}, values {v:?}");
        ensure!(rank >= 2 && k.len() == rank && v.len() == rank, Shape, "{}", misfit("needs one rank, of 2 or more"));
        ensure!(q[rank - 1] == k[rank - 1], Shape, "{}", misfit("queries and keys differ in width"));
        ensure!(k[..rank - 1] == v[..rank - 1], Shape, "{}", misfit("keys and values may differ only in width"));
        let batch_rank = rank.saturating_sub(3);
        ensure!(q[..batch_rank] == k[..batch_rank], Shape, "{}", misfit("the axes before the heads differ"));
        let sizes = Sizes::new(q, v);
        let is_shared = sizes.heads.is_multiple_of(sizes.key_heads);
        ensure!(is_shared, Shape, "{}", misfit("the heads are not a multiple of the key heads"));
        let width = sizes.width.max(sizes.value_width);
        ensure!(width <= MOST_WIDTH, Limit, "a head of width {width} is past the limit of {MOST_WIDTH}");
        if let Some(mask) = mask {
            ensure!([DType::Bool, dtype].contains(&mask.dtype), DType, "the mask must be bool or {dtype}, not {mask}");
            let scores = with_last(q, sizes.keys);
            let fits = broadcast_shapes(&mask.shape, &scores).is_ok_and(|shape| shape == scores);
            ensure!(fits, Shape, "the mask {:?} does not broadcast to the scores {scores:?}", mask.shape);
        }
        if let Some(offset) = offset.filter(|_| !self.cache.is_ragged) {
            ensure!(offset.dtype == DType::I32, DType, "the causal offset must be i32, not {offset}");
            ensure!(offset.rank() == 0, Shape, "the causal offset must have rank 0, not shape {:?}", offset.shape);
        }
        Ok(vec![
            TensorType::new(dtype, with_last(q, sizes.value_width)),
            TensorType::new(DType::F32, [sizes.rows(), 2]),
        ])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Lowering::new(*self, program, inputs)?.forward(program, outputs)
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        OnHost::new(*self, call.inputs).forward(call.outputs)
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::forward(*self, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        ensure!(
            self.cache == CacheLayout::default(),
            Gradient,
            "a cache with a window, or with a length for each sequence, has no gradient; train without the cache"
        );
        let inputs: Vec<_> = call.inputs.iter().chain(call.outputs).chain([call.grad()?]).collect();
        let wants_rows = call.wanted[..3].contains(&true);
        let grads = if wants_rows { apply_all(AttentionBackward(*self), &inputs)? } else { Vec::new() };
        call.each(|input| match input {
            ..3 => Ok(Some(grads[input].clone())),
            // Adding the same to all of a query's scores changes none of its weights.
            _ if inputs[input].shape().last().is_none_or(|&keys| keys == 1) => Ok(None),
            _ => apply(MaskBackward(*self), &inputs).map(Some),
        })
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        batch_attention(*self, call, true)
    }
}

/// The samples are one more leading axis, unless they differ in how many keys they see.
fn batch_attention(op: Attention, call: &BatchCall, may_share_mask: bool) -> Result<Vec<Tensor>> {
    let positions: Vec<_> = (0..call.inputs.len()).collect();
    let Inputs { mask, offset, .. } = op.name_inputs(&positions);
    if op.cache.is_ragged || offset.is_some_and(|&offset| call.is_batched[offset]) {
        return call.in_a_loop();
    }
    let rank = call.shape(0).len();
    call.again(|input| match Some(&input) {
        own if own == mask && !may_share_mask => {
            let shape = [&vec![1; rank - call.shape(input).len()], call.shape(input)].concat();
            call.aligned(input, rank)?.broadcast_to(call.batched(&shape))
        }
        own if own == mask || own == offset => call.aligned(input, rank),
        _ => call.whole(input),
    })
}

/// From the inputs and results of [`Attention`], and the gradient of its first result, to those of `q`, `k` and `v`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct AttentionBackward(Attention);

fn last_three<T>(inputs: &[T]) -> [&T; 3] {
    std::array::from_fn(|index| &inputs[inputs.len() - 3 + index])
}

impl Op for AttentionBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs[..3].to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Lowering::new(self.0, program, inputs)?.backward(program, last_three(inputs), outputs)
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let [y, _, grad] = last_three(call.inputs);
        OnHost::new(self.0, call.inputs).backward(y, grad, call.outputs)
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::backward(self.0, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.through(|inputs| ScoreGradient::new(self.0, inputs)?.of_rows(self.0, inputs))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        batch_attention(self.0, call, true)
    }
}

/// From the inputs of [`AttentionBackward`] to the gradient of a float mask that has an element for each key.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MaskBackward(Attention);

impl Op for MaskBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs[3..4].to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let lowering = Lowering::new(self.0, program, inputs)?;
        let scores = with_last(inputs[0].shape(), lowering.sizes.keys);
        Ok(vec![lowering.mask_backward(program, last_three(inputs), &scores, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let [y, _, grad] = last_three(call.inputs);
        OnHost::new(self.0, call.inputs).mask_backward(y, grad, &call.inputs[3])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::mask_backward(self.0, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.through(|inputs| Ok(vec![ScoreGradient::new(self.0, inputs)?.of_mask(&inputs[0], &inputs[3])?]))
    }

    // Each sample has a gradient of its own, even for a mask that they share.
    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        batch_attention(self.0, call, false)
    }
}
