//! One call of an op on the CPU device.

use smallvec::SmallVec;

use super::{Cpu, CpuArray};
use crate::error::Result;
use crate::layout::TensorType;

/// What `Op::compute` is given. No input or output is empty.
pub(crate) struct CpuCall<'a> {
    pub cpu: &'a Cpu,
    /// They may have any strides. A scalar beside 16-bit floats may be `f32`.
    pub inputs: &'a mut [CpuArray],
    pub outputs: &'a [TensorType],
}

/// An op's results, which may be wider than their dtypes, and are then cast. `None` leaves the call to the reference, which is also what reports a bad index.
pub(crate) type Computed = Result<Option<SmallVec<[CpuArray; 1]>>>;

pub(crate) fn computed(results: impl IntoIterator<Item = CpuArray>) -> Computed {
    Ok(Some(results.into_iter().collect()))
}
