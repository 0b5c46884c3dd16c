//! Eager updates that run as one program. An op cannot know that its input is about to be replaced, so run singly each
//! would write a new tensor beside the old.

use super::lower::{LoweredGraph, Terms};
use super::passes::Graph;
use super::plan::Plan;
use crate::device::{Device, Engine};
use crate::error::Result;
use crate::tensor::{Autocast, Tensor, journal};
use crate::tree::{Leaves, Tree};

/// Runs `update`, which must not let a tensor escape but as its result. Its ops are fused, and
/// the parameters that it assigns are updated in place, all or none.
///
/// They run singly on the host, under any transform but `jit`, where ops are verified or on several devices, and if
/// `update` reads a tensor on the host. So it should assign last. `autocast` does not apply to it.
pub(crate) fn in_place<R: Tree>(device: &Device, update: impl Fn() -> Result<R>) -> Result<R> {
    if device.gpu().is_some() { rows_in_place(device, update) } else { Autocast::during(None, update) }
}

/// As [`in_place`], for an update of some rows of a cache or a table. The CPU device does that in place too.
pub(crate) fn rows_in_place<R: Tree>(device: &Device, update: impl Fn() -> Result<R>) -> Result<R> {
    let update = || Autocast::during(None, &update);
    if matches!(device.engine(), Engine::References) || device.verifies() || !journal::can_defer() {
        return update();
    }
    let run = || {
        let (value, mut trace) = journal::deferring(update);
        let leaves = value.map(|value| Leaves::of(&value));
        let outputs = leaves.iter().flat_map(|leaves| &leaves.tensors).map(|result| trace.value(result)).collect();
        if trace.obstacle.is_some() {
            journal::on_trace(|outer| outer.obstacle.clone_from(&trace.obstacle));
            return update();
        }
        let Leaves { tensors, structure, .. } = leaves?;
        let results = run_once(&Graph::new(trace, outputs), device)?;
        structure.fill(tensors.iter().zip(&results).map(|(known, made)| Tensor::with_elements(known, made)).collect())
    };
    // A compiled function around this has noted assignments that did not happen.
    run().inspect_err(|error| _ = journal::on_trace(|outer| outer.obstacle = Some(format!("it went on after {error}"))))
}

fn run_once(graph: &Graph, device: &Device) -> Result<Vec<Tensor>> {
    let Some(gpu) = device.gpu() else { return journal::unseen(|| graph.interpret_and_assign(&[])) };
    Plan::new(LoweredGraph::new(graph, &gpu.target, &Terms::default())?, gpu)?.run(&[], (gpu, device), |_| Ok(()))
}
