//! A tensor whose axes have labels, and the views and products that contract two of them.

use std::cmp::Reverse;

use super::equation::{AxisLabel, LABELS, set_of};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{MAX_RANK, Shape};
use crate::tensor::Tensor;

/// The most axes that a term is split into, which leaves one for `vmap`.
const MOST_AXES: usize = MAX_RANK - 1;

/// A product with this many rows or columns fills its tiles, so its other axes may be a batch instead of being copied
/// beside them.
const FULL_SIDE: usize = 64;

#[derive(Clone)]
pub(super) struct EinsumTerm<'a> {
    /// Its elements are in the row-major order of the labels. One axis may hold several, so a term may have more labels
    /// than a tensor has axes.
    tensor: Tensor,
    /// Each once, and none of size 1.
    labels: Vec<AxisLabel>,
    sizes: &'a [usize; LABELS],
}

impl<'a> EinsumTerm<'a> {
    /// Drops the axes of size 1, which is all that broadcasting needs, and takes the diagonal of repeated labels.
    pub fn new(x: &Tensor, labels: &[AxisLabel], sizes: &'a [usize; LABELS]) -> Result<Self> {
        let (mut labels, shape): (Vec<_>, Vec<_>) =
            labels.iter().zip(x.shape()).filter(|(_, size)| **size != 1).map(|(&label, &size)| (label, size)).unzip();
        let mut tensor = x.in_shape(&shape)?;
        let earlier = |labels: &[AxisLabel], at: usize| labels[..at].iter().position(|&label| label == labels[at]);
        while let Some([first, second]) = (0..labels.len()).find_map(|at| Some([earlier(&labels, at)?, at])) {
            tensor = tensor.diagonal(0, [first as isize, second as isize])?;
            labels.remove(second);
            labels[first..].rotate_left(1);
        }
        // In the order of memory, so that a transposed operand's axes merge without a copy too.
        let order = axes_by_stride(&tensor);
        Ok(Self { tensor: permuted(&tensor, &order)?, labels: order.iter().map(|&axis| labels[axis]).collect(), sizes })
    }

    pub fn set(&self) -> u64 {
        set_of(&self.labels)
    }

    /// Sums a new term over the labels that are not `kept`.
    pub fn sum_unless(mut self, kept: u64) -> Result<Self> {
        let summed = (0..self.labels.len()).filter(|&axis| kept & 1 << self.labels[axis] == 0);
        let summed: Vec<_> = summed.map(|axis| axis as isize).collect();
        if !summed.is_empty() {
            self.tensor = self.tensor.sum(summed)?;
            self.labels = self.among(kept);
        }
        Ok(self)
    }

    pub fn widened(self) -> Result<Self> {
        Ok(Self { tensor: self.tensor.cast(DType::F32)?, ..self })
    }

    fn among(&self, set: u64) -> Vec<AxisLabel> {
        self.labels.iter().copied().filter(|label| set & 1 << label != 0).collect()
    }

    fn volume(&self, labels: &[AxisLabel]) -> usize {
        labels.iter().fold(1, |volume, &label| volume.saturating_mul(self.sizes[label]))
    }

    /// A tensor with an axis for each group, made of those of its labels that this term has.
    pub fn arranged(&self, groups: &[Vec<AxisLabel>]) -> Result<Tensor> {
        let set = self.set();
        let own = |group: &Vec<AxisLabel>| Vec::from_iter(group.iter().copied().filter(|label| set & 1 << label != 0));
        let groups: Vec<_> = groups.iter().map(own).collect();
        let shape: Shape = groups.iter().map(|group| self.volume(group)).collect();
        self.reordered(&groups.concat())?.in_shape(&shape)
    }

    /// The elements in the row-major order of `wanted`, in some shape.
    fn reordered(&self, wanted: &[AxisLabel]) -> Result<Tensor> {
        let (mut term, most) = (self.clone(), MOST_AXES.max(self.tensor.rank()));
        while term.labels != wanted {
            let place = |label: AxisLabel| wanted.iter().position(|&other| other == label).unwrap_or(0);
            // Merging axes may copy them, so labels that stay neighbours share an axis only where there are too many.
            let merges = |&a: &AxisLabel, &b: &AxisLabel| term.labels.len() > most && place(a) + 1 == place(b);
            let mut runs: Vec<_> = term.labels.chunk_by(merges).collect();
            let order: Vec<_> = if runs.len() <= most {
                let mut order: Vec<_> = (0..runs.len()).collect();
                order.sort_by_key(|&axis| place(runs[axis][0]));
                order
            } else {
                // Still too many: move the first run that is out of place, and go round again.
                let settled = term.labels.iter().zip(wanted).take_while(|(a, b)| a == b).count();
                let start = term.labels.iter().position(|&label| label == wanted[settled]).unwrap_or(settled);
                let length = term.labels[start..].iter().zip(&wanted[settled..]).take_while(|(a, b)| a == b).count();
                let cuts = [0, settled, start, start + length, wanted.len()];
                runs = cuts.windows(2).map(|cut| &term.labels[cut[0]..cut[1]]).collect();
                vec![0, 2, 1, 3]
            };
            let shape: Shape = runs.iter().map(|run| self.volume(run)).collect();
            let labels = order.iter().flat_map(|&axis| runs[axis]).copied().collect();
            term = Self { tensor: permuted(&term.tensor.in_shape(&shape)?, &order)?, labels, ..term };
        }
        Ok(term.tensor)
    }

    /// The labels of `free` as some for the batch, and those of one side of the matrices.
    fn side(&self, free: u64) -> (Vec<AxisLabel>, Vec<AxisLabel>) {
        let is_free = |label: &AxisLabel| free & 1 << label != 0;
        let runs = self.labels.split(|label| !is_free(label));
        match runs.max_by_key(|run| self.volume(run)).filter(|run| self.volume(run) >= FULL_SIDE) {
            Some(run) => (self.among(free & !set_of(run)), run.to_vec()),
            None => (Vec::new(), self.among(free)),
        }
    }

    /// The product of two terms, summed over the labels that they share and that are not `kept`.
    pub fn contract(&self, other: &Self, kept: u64) -> Result<Self> {
        let shared = self.set() & other.set();
        // The larger one's order, so that if one must be copied it is the smaller.
        let larger = if self.tensor.len() >= other.tensor.len() { self } else { other };
        let (mut batch, depth) = (larger.among(shared & kept), larger.among(shared & !kept));
        let [(above, mut rows), (beside, mut columns)] = [self, other].map(|term| term.side(term.set() & !shared));
        if batch.len() + above.len() + beside.len() + 2 <= MOST_AXES {
            batch.extend(above.into_iter().chain(beside));
        } else {
            [rows, columns] = [self, other].map(|term| term.among(!shared));
        }
        // A product walks each batch axis by its own strides.
        let per_axis = if batch.len() + 2 <= MOST_AXES { 1 } else { batch.len() };
        let groups = |matrix: [&Vec<AxisLabel>; 2]| {
            Vec::from_iter(batch.chunks(per_axis).map(<[_]>::to_vec).chain(matrix.into_iter().cloned()))
        };
        let (a, b) = (self.arranged(&groups([&rows, &depth]))?, other.arranged(&groups([&depth, &columns]))?);
        // A matrix product would spend a tile on each dot product. But 16-bit terms must not be rounded before the sum.
        let are_dots = rows.is_empty() && columns.is_empty() && !batch.is_empty() && a.dtype().size() > 2;
        let tensor = if depth.is_empty() {
            a.mul(&b)?
        } else if are_dots {
            a.mul(&b.transpose(-2, -1)?)?.sum(-1)?
        } else {
            a.matmul(&b)?
        };
        Ok(Self { tensor, labels: [batch, rows, columns].concat(), sizes: self.sizes })
    }
}

fn permuted(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    if order.is_sorted() { Ok(x.clone()) } else { x.permute(Vec::from_iter(order.iter().map(|&axis| axis as isize))) }
}

/// The axes from the outermost in memory to the innermost.
fn axes_by_stride(x: &Tensor) -> Vec<usize> {
    let mut axes: Vec<_> = (0..x.rank()).collect();
    if let Some(layout) = x.physical().storage().layout() {
        let strides = &layout.strides[layout.strides.len() - x.rank()..];
        // A broadcast axis goes outermost, where it parts no others.
        axes.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs().wrapping_sub(1)));
    }
    axes
}
