//! A tensor as lines along some of its axes, and the statistics of a line that references share.

use smallvec::SmallVec;

use crate::error::Result;
use crate::host::HostArray;
use crate::layout::{Layout, Shape, TensorType};

/// `(size, stride)` of some axes, outermost first.
pub(super) type Walk = SmallVec<[(usize, isize); 4]>;

/// A line is the elements that differ only along the folded axes. Lines and their elements are in row-major order.
pub(crate) struct Lines {
    pub(super) kept: Walk,
    pub(super) folded: Walk,
}

impl Lines {
    pub(super) fn of_view(layout: &Layout, axes: &[usize]) -> Self {
        let kept: Shape = (0..layout.shape.len()).filter(|axis| !axes.contains(axis)).collect();
        Self { kept: layout.permute(&kept).collapsed(), folded: layout.permute(axes).collapsed() }
    }

    /// The lines of a dense tensor.
    pub fn new(shape: &[usize], axes: &[usize]) -> Self {
        Self::of_view(&Layout::dense(shape), axes)
    }

    pub fn count(&self) -> usize {
        self.kept.iter().map(|axis| axis.0).product()
    }

    pub fn length(&self) -> usize {
        self.folded.iter().map(|axis| axis.0).product()
    }

    /// Whether each line is runs of whole quads, and all start a whole number of quads apart.
    pub(super) fn are_whole_quads(&self) -> bool {
        let [outer @ .., (length, 1)] = &self.folded[..] else { return false };
        length.is_multiple_of(4) && self.kept.iter().chain(outer).all(|&(_, stride)| stride % 4 == 0)
    }

    /// Each four neighbouring lines as one, if that is made of whole quads which hold an element of each.
    pub(super) fn abreast(&self) -> Option<Self> {
        let [outer @ .., (count, 1)] = &self.kept[..] else { return None };
        let kept = outer.iter().copied().chain([(count / 4, 4)]).collect();
        let lines = Self { kept, folded: self.folded.iter().copied().chain([(4, 1)]).collect() };
        (count.is_multiple_of(4) && lines.are_whole_quads()).then_some(lines)
    }

    /// Where the elements of `line` are.
    pub fn positions(&self, line: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let start = distance(&self.kept, line);
        (0..self.length()).map(move |index| start + distance(&self.folded, index))
    }

    /// The elements of `line` in `x`.
    pub fn floats(&self, x: &HostArray, line: usize) -> impl DoubleEndedIterator<Item = f64> + Clone {
        self.positions(line).map(|at| x.get(at).float())
    }

    /// An array of `ty` in which each line holds what `values` gives for it.
    pub fn spread<I: IntoIterator<Item = f64>>(
        &self,
        ty: &TensorType,
        mut values: impl FnMut(usize) -> I,
    ) -> Result<HostArray> {
        self.try_spread(ty, |line| Ok(values(line)))
    }

    pub(super) fn try_spread<I: IntoIterator<Item = f64>>(
        &self,
        ty: &TensorType,
        mut values: impl FnMut(usize) -> Result<I>,
    ) -> Result<HostArray> {
        let mut all = HostArray::zeros(ty)?;
        for line in 0..self.count().min(ty.count()) {
            self.positions(line).zip(values(line)?).try_for_each(|(at, value)| all.set(at, value))?;
        }
        Ok(all)
    }
}

fn distance(axes: &Walk, mut index: usize) -> usize {
    let mut distance = 0;
    for &(size, stride) in axes.iter().rev() {
        distance += index % size * stride as usize;
        index /= size;
    }
    distance
}

/// The mean, which is 0 if there are no values, and the sum of squared distances from it.
pub(crate) fn mean_and_squares(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let (count, sum) = values.clone().fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + x));
    let mean = sum / f64::max(count, 1.0);
    (mean, values.fold(0.0, |squares, x| squares + (x - mean).powi(2)))
}

/// The greatest of some values, and the sum of `exp(value - peak)`.
#[derive(Clone, Copy)]
pub(crate) struct Exponentials {
    pub peak: f64,
    pub total: f64,
}

impl Exponentials {
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let peak = values.clone().fold(f64::NEG_INFINITY, f64::max);
        Self { peak, total: values.fold(0.0, |total, x| total + (x - peak).exp()) }
    }

    pub fn log_probability(self, x: f64) -> f64 {
        (x - self.peak) - self.total.ln()
    }

    pub fn probability(self, x: f64) -> f64 {
        (x - self.peak).exp() / self.total
    }
}
