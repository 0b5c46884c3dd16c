//! Counting ids, and values by bin.

use std::ops::RangeInclusive;

use super::locate::locate_ids;
use super::table::{Picks, Repeats, Table, filled, row_ids_type, write_row_ids};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply};
use crate::wgsl::{Divisor, Name, Snippet, Source, source};

const SOURCE: Source = source!("index/count.wgsl");

/// The row ids that one workgroup counts.
const RUN: usize = 8192;
/// The rows whose counts it keeps in its own memory.
const OWN_ROWS: usize = 2048;

/// How many row ids name each row. Each table has a list of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CountRows(Table);

impl Op for CountRows {
    fn name(&self) -> &str {
        self.0.name
    }

    fn infer(&self, _: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I32, [self.0.lists.saturating_mul(self.0.rows)])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (entries, counts) = (self.0.entries(inputs[0].count()), filled(program, 0, &outputs[0])?);
        let runs = if counts.count() == 0 { 0 } else { entries.div_ceil(RUN) };
        let kernel =
            Kernel::groups(SOURCE, "count_rows", self.0.lists * runs, program.target.tiles.tuning().line_lanes)
                .constant("RUN", RUN)
                .constant("OWN_ROWS", OWN_ROWS)
                .param("runs", Divisor(runs))
                .param("entries", entries)
                .param("rows", self.0.rows);
        program.launch(kernel.input("row_ids", &inputs[0].bits()).atomics("counts", &counts.bits()))?;
        Ok(vec![counts])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (row_ids, mut counts) = (&call.inputs[0], HostArray::zeros(&call.outputs[0])?);
        for row in (0..row_ids.count()).filter_map(|entry| self.0.picked_row(row_ids, entry)) {
            counts.set_bits(row, counts.bits(row) + 1)?;
        }
        Ok(vec![counts])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let Picks { table, row_ids } = self.0.batched(call)?;
        Ok(vec![apply(Self(table), &[&row_ids])?])
    }
}

/// The row id of each value's bin.
#[derive(Debug, PartialEq, Eq, Hash)]
struct FindBins {
    bins: usize,
    /// The bits of its `f32` ends.
    range: [u32; 2],
}

impl FindBins {
    fn ends(&self) -> [f64; 2] {
        self.range.map(|bits| f32::from_bits(bits).into())
    }
}

impl Op for FindBins {
    fn name(&self) -> &str {
        "histogram"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [low, high] = self.range.map(f32::from_bits);
        inputs[0].dtype.require(Domain::Floats)?;
        ensure!(self.bins > 0, Argument, "needs at least one bin");
        row_ids_type(self.bins).check_limits()?;
        let is_range = low < high && low.is_finite() && high.is_finite();
        ensure!(is_range, Argument, "the range {low}..={high} must be finite, and end above its start");
        Ok(vec![row_ids_type(inputs[0].count())])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let ([low, high], x) = (self.ends().map(|end| Operand::constant(end, DType::F32)), &inputs[0]);
        let snippet = Snippet { function: Name::from_slice(&["histogram_bin"]), source: Some(SOURCE) };
        let operands = [x.clone(), low, high, Operand::constant(self.bins as i128, DType::U32)];
        let bins = program.map(snippet, &operands, &x.ty().with_dtype(DType::U32))?;
        Ok(vec![Operand { dtype: DType::I32, ..program.reshape(&bins, &outputs[0].shape)? }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let ([low, high], x) = (self.ends(), &call.inputs[0]);
        let bin = |x: f64| (((x - low) * self.bins as f64 / (high - low)) as usize).min(self.bins - 1);
        let counted = |at| Some(x.get(at).float()).filter(|x| (low..=high).contains(x));
        Ok(vec![write_row_ids(x.count(), |at| counted(at).map(bin))?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { ..*self })
    }
}

/// How many of `row_ids` name each of so many `rows`, as `i32`.
pub(super) fn count_rows(name: &'static str, row_ids: &Tensor, rows: usize) -> Result<Tensor> {
    apply(CountRows(Table::new(name, rows, 1, Repeats::Allowed)), &[row_ids])
}

impl Tensor {
    /// How often each id of `0..bins` occurs in this tensor, as `i32`. For weighted counts, see [`Tensor::segment_sum`].
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless it holds integers, and [`Limit`](crate::ErrorKind::Limit) for too many
    /// bins. An id outside `0..bins` is an [`Index`](crate::ErrorKind::Index) error when the result is read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::new([3], [2, 0, 2], &Device::auto()?)?.bincount(4)?.to_vec::<i32>()?, [1, 0, 2, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn bincount(&self, bins: usize) -> Result<Tensor> {
        named("bincount", || {
            row_ids_type(bins).check_limits()?;
            count_rows("bincount", &locate_ids("bincount", &[self], bins)?, bins)
        })
    }

    /// How many elements fall in each of `bins` equal parts of `range`, as `i32`. A bin holds its lower edge, and the last
    /// its upper one too. NaN and values outside the range are not counted.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for no bins or a range that is not finite and wider than a point,
    /// [`Limit`](crate::ErrorKind::Limit) for too many bins, and [`DType`](crate::ErrorKind::DType) unless it is `f32`,
    /// `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([4], [0.1f32, 0.5, 1.0, 7.0], &Device::auto()?)?;
    /// assert_eq!(x.histogram(2, 0.0..=1.0)?.to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("histc"))]
    pub fn histogram(&self, bins: usize, range: RangeInclusive<f32>) -> Result<Tensor> {
        let find = FindBins { bins, range: [range.start().to_bits(), range.end().to_bits()] };
        count_rows("histogram", &apply(find, &[self])?, bins)
    }
}
