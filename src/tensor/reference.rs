//! Runs one op's reference.

use std::cell::Cell;
use std::sync::Arc;

use super::{Op, Storage};
use crate::device::Fault;
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;

/// The elements of an op's results, and the faults that it found.
pub(super) type Results = (Vec<Storage>, Vec<Arc<Fault>>);

pub(super) fn on_host(
    op: &dyn Op,
    inputs: &[HostArray],
    outputs: &[TensorType],
    store: impl Fn(HostArray) -> Result<Storage>,
) -> Result<Results> {
    let call = HostCall { inputs, outputs, bad_index: Cell::new(None) };
    let arrays = op.reference(&call)?;
    ensure!(arrays.iter().map(|array| &array.ty).eq(outputs), Verification, "the reference did not give {outputs:?}");
    let found = call.bad_index.get().map(|bad| Fault::found(op.name(), bad));
    Ok((arrays.into_iter().map(store).collect::<Result<_>>()?, found.into_iter().collect()))
}
