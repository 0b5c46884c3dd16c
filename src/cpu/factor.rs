//! The factors of a product, as sources of lines of `f32`. Strided matrices of any float dtype, quantised weights and
//! an image's patches all multiply through this, with no converted copy.

use super::math::dot;
use super::{CpuArray, Elements, Reader, Strided, ViewWalk, vectorized};
use crate::layout::Layout;

/// A matrix with an inner axis, which the product sums over, and an outer one.
pub(crate) trait Factor: Sync {
    /// Whether a line has all inner positions of one outer one, rather than the reverse.
    fn lines_are_inner(&self) -> bool;

    /// As much of line `index` as fills `room`, from `start` on. It may be written there or borrowed.
    fn line<'a>(&'a self, index: usize, start: usize, room: &'a mut [f32]) -> &'a [f32];

    /// Adds to each of `sums` the product of `x` with a line, from line `first` on. `room` is as long as `x`.
    fn add_dots(&self, [first, start]: [usize; 2], x: &[f32], room: &mut [f32], sums: &mut [f32]) {
        vectorized!(simd => for (sum, index) in sums.iter_mut().zip(first..) {
            *sum += dot(simd, x, self.line(index, start, room));
        });
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    elements: Elements<'a>,
    start: usize,
    /// The strides of the outer and the inner axis.
    strides: [isize; 2],
}

impl<'a> Matrix<'a> {
    pub fn new(elements: impl Into<Elements<'a>>, start: usize, strides: [isize; 2]) -> Self {
        Self { elements: elements.into(), start, strides }
    }

    /// Dense rows of `width`, which run along the inner axis.
    pub fn rows(floats: &'a [f32], width: usize) -> Self {
        Self::new(floats, 0, [width as isize, 1])
    }

    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// As many inner positions of outer position `index` as fill `room`, where they may be written.
    pub fn row<'r>(self, index: usize, room: &'r mut [f32]) -> &'r [f32]
    where
        'a: 'r,
    {
        self.elements.line(Strided { start: self.skip(index).start, stride: self.strides[1] }, room)
    }

    /// Without the outer positions before `first`.
    pub fn skip(self, first: usize) -> Self {
        Self { start: Strided { start: self.start, stride: self.strides[0] }.at(first), ..self }
    }
}

impl Factor for Matrix<'_> {
    fn lines_are_inner(&self) -> bool {
        self.strides[1] == 1 || self.strides[0] != 1
    }

    fn line<'a>(&'a self, index: usize, start: usize, room: &'a mut [f32]) -> &'a [f32] {
        let Self { strides: [across, stride], .. } = if self.lines_are_inner() { *self } else { self.transposed() };
        let first = Strided { start: self.start, stride: across }.at(index);
        self.elements.line(Strided { start: Strided { start: first, stride }.at(start), stride }, room)
    }
}

/// The last two axes of an array, whose rows are the outer positions.
pub(crate) struct MatrixStack<'a> {
    array: &'a CpuArray,
    starts: ViewWalk,
}

impl<'a> MatrixStack<'a> {
    /// The other axes are broadcast to `batch`.
    pub fn new(array: &'a CpuArray, batch: &[usize]) -> Self {
        let (Layout { shape, strides, offset }, rank) = (&array.layout, array.shape().len() - 2);
        let starts = Layout { shape: shape[..rank].into(), strides: strides[..rank].into(), offset: *offset };
        Self { array, starts: ViewWalk::new(&starts.broadcast_to(batch)) }
    }

    pub fn start(&self, index: usize) -> usize {
        self.starts.position(index)
    }

    pub fn get(&self, index: usize) -> Matrix<'a> {
        let strides = &self.array.layout.strides;
        Matrix::new(self.array, self.start(index), [2, 1].map(|back| strides[strides.len() - back]))
    }
}

/// Stretches of any view, `step` elements apart from `first` on, which run along the inner axis.
pub(crate) struct ViewRows<'a> {
    pub reader: &'a Reader<'a>,
    pub first: usize,
    pub step: usize,
}

impl Factor for ViewRows<'_> {
    fn lines_are_inner(&self) -> bool {
        true
    }

    fn line<'a>(&'a self, index: usize, start: usize, room: &'a mut [f32]) -> &'a [f32] {
        self.reader.read(self.first + index * self.step + start, room)
    }
}
