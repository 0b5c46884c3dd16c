//! Where a view's elements lie in its storage.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Shape, Span};

/// The element at coordinates `c` is at `offset + Σ c[k] * strides[k]`, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub strides: SmallVec<[isize; 4]>,
    pub offset: usize,
}

impl Layout {
    /// Row-major, from the start of the storage.
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = SmallVec::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { shape: Shape::from_slice(shape), strides, offset: 0 }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// `(size, stride)` of the fewest axes that visit the same elements in the same order.
    pub fn collapsed(&self) -> SmallVec<[(usize, isize); 4]> {
        let mut axes = SmallVec::<[(usize, isize); 4]>::new();
        for (&size, &stride) in self.shape.iter().zip(&self.strides).filter(|(size, _)| **size != 1) {
            match axes.last_mut() {
                Some(outer) if Some(outer.1) == stride.checked_mul(size as isize) => *outer = (outer.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        axes
    }

    /// Whether the elements are adjacent and in order, wherever they start.
    pub fn is_dense(&self) -> bool {
        self.count() == 0 || matches!(self.collapsed()[..], [] | [(_, 1)])
    }

    /// The stretch of storage that holds every element.
    pub fn extent(&self) -> Range<usize> {
        if self.count() == 0 {
            return 0..0;
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(&size, &stride)| (size as isize - 1) * stride);
        let (back, forth) = reaches.fold((0, 0), |(back, forth), reach| (back + reach.min(0), forth + reach.max(0)));
        self.offset.wrapping_add_signed(back)..self.offset.wrapping_add_signed(forth) + 1
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// The caller has checked that the shapes broadcast.
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        let mut strides = SmallVec::from_elem(0, shape.len());
        for (stride, (&size, &own)) in strides.iter_mut().rev().zip(self.shape.iter().zip(&self.strides).rev()) {
            *stride = if size == 1 { 0 } else { own };
        }
        Self { shape: Shape::from_slice(shape), strides, offset: self.offset }
    }

    pub fn slice(&self, axis: usize, span: Span) -> Self {
        let mut view = self.clone();
        view.offset = self.offset.wrapping_add_signed(span.start as isize * self.strides[axis]);
        view.shape[axis] = span.count;
        view.strides[axis] *= span.step;
        if view.count() == 0 { Self::dense(&view.shape) } else { view }
    }

    /// The same elements under another shape, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut view = Self { offset: self.offset, ..Self::dense(shape) };
        if self.is_dense() {
            return Some(view);
        }
        // Each new axis must split off the inner end of one collapsed axis.
        let mut axes = self.collapsed();
        for (stride, &size) in view.strides.iter_mut().zip(shape).rev().filter(|(_, size)| **size != 1) {
            let (left, step) = axes.pop().filter(|(left, _)| left % size == 0)?;
            *stride = step;
            if left > size {
                axes.push((left / size, step * size as isize));
            }
        }
        Some(view)
    }
}
