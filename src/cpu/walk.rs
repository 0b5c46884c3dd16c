//! A view's elements in row-major order, as runs of evenly spaced ones.

use std::ops::Range;

use smallvec::SmallVec;

use crate::layout::Layout;

/// Elements `stride` apart, from `start` on.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub start: usize,
    pub stride: isize,
}

impl Strided {
    #[inline(always)]
    pub fn at(self, index: usize) -> usize {
        self.start.wrapping_add_signed(index as isize * self.stride)
    }

    /// Fills `out` with this run of `elements`.
    #[inline(always)]
    pub fn read<T: Copy, L: Copy>(self, elements: &[T], out: &mut [L], convert: impl Fn(T) -> L) {
        match self.stride {
            0 => out.fill(convert(elements[self.start])),
            1 => out.iter_mut().zip(&elements[self.start..]).for_each(|(out, &x)| *out = convert(x)),
            2 if (elements.len() - self.start) / 2 >= out.len() => out
                .iter_mut()
                .zip(elements[self.start..].as_chunks::<2>().0)
                .for_each(|(out, pair)| *out = convert(pair[0])),
            _ => out.iter_mut().enumerate().for_each(|(index, out)| *out = convert(elements[self.at(index)])),
        }
    }

    /// Writes `values` to this run of `elements`.
    pub fn write<T: Copy>(self, values: &[T], elements: &mut [T]) {
        match self.stride {
            1 => elements[self.start..][..values.len()].copy_from_slice(values),
            _ => values.iter().enumerate().for_each(|(index, &value)| elements[self.at(index)] = value),
        }
    }
}

pub(crate) struct ViewWalk {
    offset: usize,
    /// The sizes and strides of the axes before the last.
    pub(super) outer: SmallVec<[(usize, isize); 4]>,
    pub(super) length: usize,
    pub(super) stride: isize,
}

impl ViewWalk {
    pub fn new(layout: &Layout) -> Self {
        let mut outer = layout.collapsed();
        let (length, stride) = outer.pop().unwrap_or((1, 1));
        Self { offset: layout.offset, outer, length, stride }
    }

    /// Where element `index` lies.
    pub fn position(&self, index: usize) -> usize {
        self.row(index / self.length).at(index % self.length)
    }

    fn row(&self, mut row: usize) -> Strided {
        let mut start = self.offset;
        for &(size, stride) in self.outer.iter().rev() {
            start = Strided { start, stride }.at(row % size);
            row /= size;
        }
        Strided { start, stride: self.stride }
    }

    /// Where the `count` elements from `first` on lie, if they are adjacent.
    pub fn adjacent(&self, first: usize, count: usize) -> Option<Range<usize>> {
        let start = (self.stride == 1 && first % self.length + count <= self.length).then(|| self.position(first))?;
        Some(start..start + count)
    }

    /// Visits the `count` elements from `first` on, run by run, each with its place among them.
    #[inline(always)]
    pub fn for_each_run(&self, first: usize, count: usize, mut visit: impl FnMut(Strided, Range<usize>)) {
        if count == 0 {
            return;
        }
        let (rows, step) = self.outer.last().copied().unwrap_or((1, 0));
        let (mut row, mut column, mut done) = (first / self.length, first % self.length, 0);
        while done < count {
            // Rows of one matrix follow each other with no division.
            let mut run = self.row(row);
            for _ in row % rows..rows {
                let end = count.min(done + self.length - column);
                visit(Strided { start: run.at(column), ..run }, done..end);
                if end == count {
                    return;
                }
                (run.start, row, column, done) = (run.start.wrapping_add_signed(step), row + 1, 0, end);
            }
        }
    }
}
