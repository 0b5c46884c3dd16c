//! Gradient checkpointing: a function's ops are traced, and the trace runs again on the way back.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::attach::{GradientRule, own_leaves};
use crate::error::{Result, Within, error};
use crate::graph::Graph;
use crate::tensor::{Level, Op, Origin, Storage, Tape, Tensor, Trace, WeakTensor, apply_shared, journal};
use crate::tree::Tree;

/// `f(arguments)`, saving for its gradient only the tensors that come from outside. The way back computes the rest
/// again, which trades time for memory.
///
/// `f` itself runs once, and may capture tensors and parameters. Only its ops are repeated, on the same values, so
/// dropout keeps its mask and a batch norm updates its statistics once.
///
/// # Errors
/// Those of `f`, and [`Gradient`](crate::ErrorKind::Gradient) if a tensor that needs a gradient leaves `f` other than
/// in its result.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let block = nn::Linear::new(4, 4, &Generator::new(0, &device)?)?;
/// let x = Tensor::full([2, 4], 1f32, &device)?;
/// let (_loss, gradients) = block.value_and_grad(|block| recompute(|x| block.construct(&x)?.gelu(), x)?.sum(..))?;
/// assert_eq!(gradients.iter().len(), 2);
/// # Ok::<(), wspore::Error>(())
/// ```
#[doc(alias("checkpoint", "remat"))]
pub fn recompute<A: Tree, R: Tree>(f: impl FnOnce(A) -> Result<R>, arguments: A) -> Result<R> {
    if !journal::any_level(|level| (level as &dyn Any).is::<Tape>()) {
        return f(arguments);
    }
    let (leaves, level) = journal::with_level(Rematerialization::default(), || own_leaves(f(arguments)?));
    let ((structure, results), Rematerialization { mut trace, mut differentiated, .. }) = (leaves?, level);
    results.iter().for_each(|result| _ = differentiated.remove(&result.id()));
    if let Some(escaped) = differentiated.values().find_map(WeakTensor::upgrade) {
        let cure = "return it, pass it to the custom_vjp that captures it, or use stop_gradient on it";
        return Err(error!(
            Gradient,
            "a tensor of {} outlives the function, and would get no gradient; {cure}",
            escaped.ty()
        ))
        .within("recompute");
    }

    let outputs = results.iter().map(|result| trace.value(result)).collect();
    let (mut graph, mut saved) = (Graph::new(trace, outputs).simplified(false), Vec::new());
    for (_, origin) in &mut graph.trace.inputs {
        if let Origin::Captured(tensor) = origin
            && !is_number(tensor)
        {
            saved.push(tensor.clone());
            *origin = Origin::Argument(saved.len() - 1);
        }
    }
    structure.fill(GradientRule::Through(Arc::new(move |saved| graph.interpret(saved))).attach(&saved, &results)?)
}

fn is_number(tensor: &Tensor) -> bool {
    matches!(tensor.storage(), Storage::Constant(_))
}

/// The level that traces the function. To it, an argument and the value of a parameter are captured tensors too.
#[derive(Default)]
struct Rematerialization {
    trace: Trace,
    /// What the levels below get for each captured tensor. No tape follows that, and since the second run starts from
    /// the original, common subexpression elimination cannot merge the two runs.
    stopped: FxHashMap<u64, Tensor>,
    /// The tensors that a tape would have followed.
    differentiated: FxHashMap<u64, WeakTensor>,
}

impl Level for Rematerialization {
    fn call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        for captured in inputs.iter().filter(|x| !self.trace.knows(x) && !is_number(x)) {
            self.stopped.insert(captured.id(), captured.stop_gradient().within(op.name())?);
        }
        let results = apply_shared(op, &Vec::from_iter(inputs.iter().map(|x| self.stopped.get(&x.id()).unwrap_or(x))))?;
        self.trace.note_call(op, inputs, &results);
        if op.passes_gradient(&results)
            && inputs.iter().any(|x| self.differentiates(x) || journal::is_differentiated(x))
        {
            let floats = results.iter().filter(|result| result.dtype().is_float());
            self.differentiated.extend(floats.map(|result| (result.id(), result.downgrade())));
        }
        Ok(results)
    }

    fn differentiates(&self, tensor: &Tensor) -> bool {
        self.differentiated.contains_key(&tensor.id())
    }
}
