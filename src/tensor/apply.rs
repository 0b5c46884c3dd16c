//! The one way that ops run: down through the levels open on this thread, and then on a device.

use std::sync::Arc;

use super::execute::{defer, execute};
use super::{Autocast, Op, Tensor, journal, verify};
use crate::error::{Result, Within};

/// Runs an op that has one result.
pub(crate) fn apply(op: impl Op + 'static, inputs: &[&Tensor]) -> Result<Tensor> {
    Ok(apply_all(op, inputs)?.swap_remove(0))
}

/// Runs an op on the device of its inputs. One that makes a tensor from nothing takes a [`Tensor::constant`].
pub(crate) fn apply_all(op: impl Op + 'static, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let op: Arc<dyn Op> = Arc::new(op);
    let Some(mode) = Autocast::current() else { return apply_shared(&op, inputs) };
    // Whatever a level makes of the call, such as a batch of it, has its dtypes already.
    Autocast::during(None, || apply_shared(&op, &Vec::from_iter(&mode.inputs(&*op, inputs).within(op.name())?)))
}

pub(crate) fn apply_shared(op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    if let Some(outputs) = journal::enter(op, inputs) {
        return outputs;
    }
    let scope = journal::scope_of(inputs).within(op.name())?;
    let run = if journal::is_deferring() { defer } else { execute };
    let mut outputs = run(&**op, inputs).within(op.name())?;
    if inputs[0].device().verifies() && op.has_reference() {
        verify::check_op(&**op, inputs, &outputs).within(op.name())?;
    }
    if scope.is_some() {
        outputs.iter_mut().for_each(|output| Arc::make_mut(&mut output.0).scope.clone_from(&scope));
    }
    journal::on_deferred(|trace| trace.note_call(op, inputs, &outputs));
    Ok(outputs)
}
