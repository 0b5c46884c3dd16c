//! Binary search in sorted rows.

use super::sort::compare;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply};
use crate::wgsl::{Divisor, source};

/// Where [`Tensor::searchsorted`] places a value among the elements that equal it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SearchSide {
    /// Before the first.
    #[default]
    Left,
    /// After the last.
    Right,
}

/// Takes sorted rows, and values of which each row has an equal run.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Search(SearchSide);

/// The length of a sorted row, and how many of the `values` are sought in each.
fn row_sizes(sorted: &[usize], values: usize) -> (usize, usize) {
    let (leading, length) = sorted.split_at(sorted.len() - 1);
    (length[0], values / leading.iter().product::<usize>().max(1))
}

impl Op for Search {
    fn name(&self) -> &str {
        "searchsorted"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        same_dtype(inputs)?.require(Domain::Ordered)?;
        let (sorted, values) = (&inputs[0].shape, &inputs[1].shape);
        let leading = sorted.len().saturating_sub(1);
        let fits = sorted.len() == 1
            || (leading > 0 && sorted.len() == values.len() && values.starts_with(&sorted[..leading]));
        ensure!(fits, Shape, "the sorted shape {sorted:?} needs rank 1, or the leading axes of the values' {values:?}");
        Ok(vec![inputs[1].with_dtype(DType::I32)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (sorted, values) = (&inputs[0], &inputs[1]);
        if sorted.count() == 0 {
            return Ok(vec![Operand::zeros(&outputs[0])]);
        }
        let ((length, sought), y) = (row_sizes(sorted.shape(), values.count()), program.allocate(&outputs[0])?);
        let kernel = Kernel::threads(source!("order/search.wgsl"), "search_sorted", y.count())
            .class("T", sorted.dtype)
            .function("ORDER", &[if sorted.dtype.is_float() { "float" } else { "integer" }])
            .work(64 * y.count() as u64 * u64::from(length.ilog2()))
            .param("length", length)
            .param("sought", Divisor(sought))
            .param("is_right", u32::from(self.0 == SearchSide::Right));
        program.launch(kernel.input("sorted", sorted).input("values", values).output("y", &y))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (sorted, values) = (&call.inputs[0], &call.inputs[1]);
        let (length, sought) = row_sizes(sorted.shape(), values.count());
        let place = |index: usize| {
            let mut candidates = 0..length;
            while !candidates.is_empty() {
                let middle = candidates.start.midpoint(candidates.end);
                let order = compare(sorted.get(index / sought * length + middle), values.get(index));
                if order.is_lt() || (order.is_eq() && self.0 == SearchSide::Right) {
                    candidates.start = middle + 1;
                } else {
                    candidates.end = middle;
                }
            }
            candidates.start as u64
        };
        Ok(vec![HostArray::from_bits(&call.outputs[0], place)?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        match (call.shape(0).len(), call.is_batched[0]) {
            (1, false) => call.again(|input| Ok(call.inputs[input].clone())),
            (1, true) => {
                call.again(|input| call.whole(input)?.reshape([call.size, call.shape(input).iter().product()]))
            }
            _ => call.again(|input| call.whole(input)),
        }
    }
}

impl Tensor {
    /// Where each of `values` would go in this tensor to keep it sorted, as `i32` in the shape of `values`. This tensor
    /// ascends along its last axis, with NaN as the greatest value. It is one row for all values, or has a row for each
    /// of theirs.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless this tensor has rank 1, or differs from `values` only on the last axis,
    /// and [`DType`](crate::ErrorKind::DType) if their dtypes differ or are `f64`.
    ///
    /// ```
    /// # use wspore::{Device, SearchSide, Tensor};
    /// let device = Device::auto()?;
    /// let (sorted, values) = (Tensor::new([4], [1, 3, 3, 7], &device)?, Tensor::new([2], [3, 9], &device)?);
    /// assert_eq!(sorted.searchsorted(&values, SearchSide::Left)?.to_vec::<i32>()?, [1, 4]);
    /// assert_eq!(sorted.searchsorted(&values, SearchSide::Right)?.to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("bucketize", "digitize"))]
    pub fn searchsorted(&self, values: &Tensor, side: SearchSide) -> Result<Tensor> {
        apply(Search(side), &[self, values])
    }
}
