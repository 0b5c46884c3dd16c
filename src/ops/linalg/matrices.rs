//! Lowers a product of strided matrices: merges its batch axes, transposes it to suit the kernels, and cuts it into
//! chunks.

use smallvec::SmallVec;

use super::{Decoder, Product, SplitK};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, TensorType};
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Divisor, source};

const LEFT: usize = 0;
const RIGHT: usize = 1;
const OUT: usize = 2;

/// The positions of the axes in [`Matrices::axes`]. The batch's follow, innermost first.
const DEPTH: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;
const BATCH: usize = 3;
const MAX_BATCH_RANK: usize = 6;

/// The size of a strip of plain floats.
const STRIP_BYTES: usize = 16;

#[derive(Clone, Copy)]
struct ProductAxis {
    size: usize,
    /// In `left`, `right` and `out`: zero in one that lacks the axis.
    strides: [isize; 3],
}

impl ProductAxis {
    /// One axis that walks this one and then `outer`.
    fn join(self, outer: Self) -> Option<Self> {
        if self.size == 1 {
            return Some(outer);
        }
        let continues = self.strides.map(|stride| stride.checked_mul(self.size as isize)) == outer.strides.map(Some);
        continues.then_some(Self { size: self.size * outer.size, ..self })
    }

    fn reach(self, operand: usize) -> usize {
        (self.size - 1) * self.strides[operand].unsigned_abs()
    }

    fn words(self) -> [u32; 4] {
        let [left, right, out] = self.strides.map(|stride| stride as u32);
        [left, right, out, 0]
    }
}

#[derive(Clone)]
struct Matrices<'a> {
    /// `left` and `right`, of which only the backing and dtype count.
    factors: [Operand; 2],
    /// What gives the elements of `right`, if it has no backing of its own.
    decoder: Option<&'a dyn Decoder>,
    dtype: DType,
    offsets: [usize; 3],
    axes: SmallVec<[ProductAxis; 5]>,
}

/// `a` times `b`, which have rank 2 or more and are not empty.
pub(super) fn multiply(program: &mut Program, a: &Operand, b: &Operand, ty: &TensorType) -> Result<Operand> {
    let mut stored = |x: &Operand| program.stored(&if x.dtype.is_float() { x.clone() } else { x.bits() });
    let mut matrices = Matrices::new(stored(a)?, stored(b)?, &ty.shape);
    let narrow = program.target.tiles.tuning().narrow_product;
    if matrices.axes[COLUMNS].size <= narrow && matrices.axes[COLUMNS].size < matrices.axes[ROWS].size {
        matrices.transpose();
    }
    matrices.lower(program, ty)
}

/// `a` times the matrix that has `layout` among the elements of `decoder`. Neither is empty.
pub(crate) fn multiply_decoded(
    program: &mut Program,
    a: &Operand,
    (decoder, layout): (&dyn Decoder, Layout),
    ty: &TensorType,
) -> Result<Operand> {
    let b = Operand::constant(0, DType::F32).with_layout(layout);
    Matrices { decoder: Some(decoder), ..Matrices::new(program.aligned(a)?, b, &ty.shape) }.lower(program, ty)
}

impl Matrices<'_> {
    fn new(a: Operand, b: Operand, shape: &[usize]) -> Self {
        let rank = shape.len() - 2;
        let spread = |x: &Operand| x.layout.broadcast_to(&[&shape[..rank], &x.shape()[x.shape().len() - 2..]].concat());
        let (left, right, out) = (spread(&a), spread(&b), Layout::dense(shape));
        let [l, r, o] = [&left, &right, &out].map(|layout| &layout.strides);
        let mut axes = SmallVec::from_slice(&[
            ProductAxis { size: right.shape[rank], strides: [l[rank + 1], r[rank], 0] },
            ProductAxis { size: shape[rank], strides: [l[rank], 0, o[rank]] },
            ProductAxis { size: shape[rank + 1], strides: [0, r[rank + 1], 1] },
        ]);
        for axis in (0..rank).rev().filter(|&axis| shape[axis] != 1) {
            let outer = ProductAxis { size: shape[axis], strides: [l[axis], r[axis], o[axis]] };
            // Matrices that share the other factor are more rows, or more columns, of one product.
            let fits = |inner: usize| match inner {
                ROWS => outer.strides[RIGHT] == 0,
                COLUMNS => outer.strides[LEFT] == 0,
                _ => true,
            };
            match (ROWS..axes.len())
                .filter(|&at| fits(at))
                .find_map(|at| Some((at, ProductAxis::join(axes[at], outer)?)))
            {
                Some((at, joined)) => axes[at] = joined,
                None => axes.push(outer),
            }
        }
        Self { offsets: [left.offset, right.offset, 0], dtype: a.dtype, factors: [a, b], decoder: None, axes }
    }

    fn lower(&self, program: &mut Program, ty: &TensorType) -> Result<Operand> {
        let mut product = self.product();
        if self.axis_to_cut(ty.dtype.wide(), program.target.binding_bytes).is_some() {
            // A chunk may start within a quad.
            product.vectors = [1; 3];
        }
        let split = SplitK::new(program, &product, &ty.shape);
        let sums = program.allocate(&split.sums())?;
        self.launch(program, &split, &sums)?;
        Ok(Operand { dtype: ty.dtype, ..split.finish(program, sums)? })
    }

    /// Computes the same elements as `(rightᵀ leftᵀ)ᵀ`.
    fn transpose(&mut self) {
        self.factors.swap(LEFT, RIGHT);
        self.offsets.swap(LEFT, RIGHT);
        self.axes.swap(ROWS, COLUMNS);
        self.axes.iter_mut().for_each(|axis| axis.strides.swap(LEFT, RIGHT));
    }

    fn product(&self) -> Product {
        let (depth, rows, columns) = (self.axes[DEPTH], self.axes[ROWS], self.axes[COLUMNS]);
        let along_depth = |across: ProductAxis, factor: usize| {
            across.size == 1 || depth.strides[factor].unsigned_abs() < across.strides[factor].unsigned_abs()
        };
        let vector = |across: usize, factor: usize| {
            let along = if along_depth(self.axes[across], factor) { DEPTH } else { across };
            let widths: &[usize] = if self.factors[factor].dtype.size() == 2 { &[8, 4] } else { &[4] };
            widths.iter().copied().find(|&width| self.lies_in_vectors(factor, along, width)).unwrap_or(1)
        };
        let strip = self.decoder.map_or(STRIP_BYTES / self.factors[RIGHT].dtype.size(), Decoder::strip);
        let has_strips =
            self.dtype.is_float() && self.lies_in_vectors(LEFT, DEPTH, 4) && self.lies_in_vectors(RIGHT, DEPTH, strip);
        Product {
            dtype: self.dtype,
            batches: self.axes[BATCH..].iter().map(|axis| axis.size).product(),
            rows: rows.size,
            columns: columns.size,
            depth: depth.size,
            left_row: rows.strides[LEFT],
            out_row: rows.strides[OUT].unsigned_abs(),
            left_along_depth: along_depth(rows, LEFT),
            right_along_depth: along_depth(columns, RIGHT),
            vectors: [
                vector(ROWS, LEFT),
                vector(COLUMNS, RIGHT),
                if self.lies_in_vectors(OUT, COLUMNS, 4) { 4 } else { 1 },
            ],
            is_strided: self.decoder.is_none(),
            is_half: self.factors.iter().all(|factor| factor.dtype == DType::F16),
            strip: has_strips.then_some(strip),
        }
    }

    /// Whether `factor` is whole, aligned vectors of `width` elements along an axis.
    fn lies_in_vectors(&self, factor: usize, along: usize, width: usize) -> bool {
        let fits = |(at, axis): (usize, &ProductAxis)| match at == along {
            true => axis.strides[factor] == 1 && axis.size.is_multiple_of(width),
            false => axis.strides[factor].unsigned_abs().is_multiple_of(width),
        };
        self.offsets[factor].is_multiple_of(width) && self.axes.iter().enumerate().all(fits)
    }

    fn layout(&self, operand: usize) -> Layout {
        let axes = self.axes.iter().filter(|axis| axis.strides[operand] != 0);
        Layout {
            shape: axes.clone().map(|axis| axis.size).collect(),
            strides: axes.map(|axis| axis.strides[operand]).collect(),
            offset: self.offsets[operand],
        }
    }

    fn launch(&self, program: &mut Program, split: &SplitK, sums: &Operand) -> Result<()> {
        if let Some(axis) = self.axis_to_cut(sums.dtype, program.target.binding_bytes) {
            return self.halves(axis).iter().try_for_each(|half| half.launch(program, split, sums));
        }
        let [left, right] = [LEFT, RIGHT].map(|factor| self.factors[factor].with_layout(self.layout(factor)));
        let mut out = sums.with_layout(self.layout(OUT));
        out.layout.shape.push(sums.shape()[0]);
        out.layout.strides.push(sums.layout.strides[0]);

        let mut batch_axes = [[0; 4]; 2 * MAX_BATCH_RANK];
        for (entries, axis) in batch_axes.chunks_exact_mut(2).zip(&self.axes[BATCH..]) {
            entries.copy_from_slice(&[Divisor(axis.size).with_stride(0), axis.words()]);
        }
        let kernel = split
            .kernel(&self.product())
            .include(source!("linalg/matrices.wgsl"))
            .param("step_strides", self.axes[DEPTH].words())
            .param("column_strides", self.axes[COLUMNS].words())
            .param("batch_axes", &batch_axes[..])
            .param("batch_rank", self.axes.len() - BATCH);
        let [of_left, of_right, of_out] = split.accesses();
        let kernel = kernel.accessed("left", &left, of_left);
        let kernel = match self.decoder {
            Some(decoder) => decoder.bind(kernel, right.layout.extent(), split.reads_strips()),
            None if split.reads_strips() => bind_strips(kernel, &right),
            None => kernel.accessed("right", &right, of_right),
        };
        program.launch(kernel.accessed("out", &out, of_out))
    }

    /// The outermost axis of an operand that is past the binding size. Pages would serve too, but they cost a branch
    /// in every load and there are only so many. They remain for an operand whose outermost axis is k.
    fn axis_to_cut(&self, sums: DType, binding_bytes: u64) -> Option<usize> {
        [self.factors[LEFT].dtype, self.factors[RIGHT].dtype, sums].iter().enumerate().find_map(|(at, dtype)| {
            let count = self.layout(at).extent().len();
            let decoder = self.decoder.filter(|_| at == RIGHT);
            let bytes = decoder.map_or(count as u64 * dtype.size() as u64, |decoder| decoder.bytes(count));
            let outermost = (0..self.axes.len()).max_by_key(|&axis| self.axes[axis].reach(at))?;
            (bytes > binding_bytes && outermost != DEPTH).then_some(outermost)
        })
    }

    fn halves(&self, axis: usize) -> [Self; 2] {
        let ProductAxis { size, strides } = self.axes[axis];
        let [mut first, mut second] = [self.clone(), self.clone()];
        first.axes[axis].size = size / 2;
        second.axes[axis].size = size - size / 2;
        for (offset, stride) in second.offsets.iter_mut().zip(strides) {
            *offset = offset.wrapping_add_signed((size / 2) as isize * stride);
        }
        [first, second]
    }
}

/// Gives `shaders/linalg/strips.wgsl` the floats of `right`, which it loads as words whatever their dtype.
fn bind_strips(kernel: Kernel, right: &Operand) -> Kernel {
    let per_word = 4 / right.dtype.size();
    let mut layout = right.layout.clone();
    layout.shape[DEPTH] /= per_word;
    layout.strides[DEPTH + 1..].iter_mut().for_each(|stride| *stride /= per_word as isize);
    layout.offset /= per_word;
    kernel
        .include(source!("linalg/floats.wgsl"))
        .function("FLOAT", &[right.dtype.name()])
        .view_quads("words", &Operand { backing: right.backing, dtype: DType::U32, layout })
}
