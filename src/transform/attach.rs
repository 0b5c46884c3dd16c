//! The op that gives a function's results a gradient other than that of the ops which computed them.

use std::fmt;
use std::sync::Arc;

use super::vmap::Batching;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::sync::next_id;
use crate::tensor::{BatchCall, Call, Gradient, Identity, Op, Saved, Tensor, apply, apply_all, identified_by};
use crate::tree::{Leaves, Structure, Tree};

type PullbackFn = dyn Fn(&Call) -> Result<Vec<Gradient>> + Send + Sync;
type ForwardFn = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

#[derive(Clone)]
pub(super) enum GradientRule {
    /// Reads the arguments and the results.
    Given(Arc<PullbackFn>),
    /// Computes the results again from the arguments, and differentiates that.
    Through(Arc<ForwardFn>),
}

impl GradientRule {
    /// `results`, whose gradient goes to `arguments` by this rule.
    pub fn attach(self, arguments: &[impl AsRef<Tensor>], results: &[Tensor]) -> Result<Vec<Tensor>> {
        if results.is_empty() {
            return Ok(Vec::new());
        }
        let inputs: Vec<_> = arguments.iter().map(AsRef::as_ref).chain(results).collect();
        apply_all(Attach { id: next_id(), arguments: arguments.len(), rule: self }, &inputs)
    }

    /// The rule for a batch of calls, given which arguments are batched. All results are.
    fn batched(self, level: Batching, is_batched: Vec<bool>) -> Self {
        let samples = move |tensors: &[Tensor], is_batched: &[bool]| -> Vec<Tensor> {
            let sample =
                |(x, &is_batched): (&Tensor, _)| if is_batched { level.sample_of(x.clone()) } else { x.clone() };
            tensors.iter().zip(is_batched).map(sample).collect()
        };
        match self {
            Self::Through(forward) => Self::Through(Arc::new(move |arguments| {
                let results = level.during(|| forward(&samples(arguments, &is_batched)))?;
                results.iter().map(|result| level.batch_of(result)).collect()
            })),
            Self::Given(pullback) => Self::Given(Arc::new(move |call| {
                let inputs = &samples(call.inputs, &is_batched);
                let outputs = &Vec::from_iter(call.outputs.iter().map(|y| level.sample_of(y.clone())));
                let grads =
                    &Vec::from_iter(call.grads.iter().map(|grad| grad.clone().map(|grad| level.sample_of(grad))));
                let pulled = level.during(|| pullback(&Call { inputs, outputs, grads, wanted: call.wanted }))?;
                call.each(|input| {
                    let Some(grad) = pulled[input].as_ref().map(|grad| level.batch_of(grad)) else { return Ok(None) };
                    if is_batched[input] { grad } else { grad?.sum(0) }.map(Some)
                })
            })),
        }
    }
}

/// From a function's arguments and results to the same results. As an op, it passes through every level, and a trace
/// that is interpreted again keeps the rule.
struct Attach {
    id: u64,
    arguments: usize,
    rule: GradientRule,
}

identified_by!(Attach, |attach| attach.id);

impl fmt::Debug for Attach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Op for Attach {
    fn name(&self) -> &str {
        match self.rule {
            GradientRule::Given(_) => "custom_vjp",
            GradientRule::Through(_) => "recompute",
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs[self.arguments..].to_vec())
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(inputs[self.arguments..].to_vec())
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(call.inputs[self.arguments..].to_vec())
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        computed(call.inputs[self.arguments..].iter().cloned())
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let call = Call { inputs: &call.inputs[..self.arguments], wanted: &call.wanted[..self.arguments], ..*call };
        match &self.rule {
            GradientRule::Given(pullback) => pullback(&call),
            GradientRule::Through(forward) => call.through(&**forward),
        }
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        match value {
            Saved::Input(input) => input < self.arguments,
            Saved::Output(_) => matches!(self.rule, GradientRule::Given(_)),
        }
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let results = (self.arguments..call.inputs.len()).map(|input| call.whole(input)).collect::<Result<Vec<_>>>()?;
        let rule = self.rule.clone().batched(Batching::of(call), call.is_batched[..self.arguments].to_vec());
        rule.attach(&call.inputs[..self.arguments], &results)
    }
}

/// The leaves of a result, each made by an op of the open level even if it came from outside.
pub(super) fn own_leaves(result: impl Tree) -> Result<(Structure, Vec<Tensor>)> {
    let Leaves { tensors, structure, .. } = Leaves::of(&result);
    Ok((structure, tensors.iter().map(|x| apply(Identity::Alias, &[x])).collect::<Result<_>>()?))
}
