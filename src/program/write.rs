//! Copies from one view into another, which an elementwise map cannot do: into a part of a tensor, or by tiles.

use smallvec::SmallVec;

use super::{Bundle, Kernel, Operand, Program, Tiles};
use crate::error::Result;
use crate::layout::{Layout, Span};
use crate::wgsl::{Divisor, Source, source};

const WRITE: Source = source!("layout/write.wgsl");
const TRANSPOSE: Source = source!("layout/transpose.wgsl");

/// A smaller transposed view stays in cache, and gains more from fusing than from tiles.
const LEAST_TILED: usize = 1 << 16;
/// A matrix with a shorter side would leave most of each tile idle.
const LEAST_SIDE: usize = 16;
/// One cache line of `f32` on a GPU.
const SQUARE_TILE: usize = 32;
/// The columns and rows of a software adapter's tile, which reads one cache line of each column.
const NARROW_TILE: (usize, usize) = (4, 16);

/// An axis, with its stride in the source and in the destination.
#[derive(Clone, Copy)]
struct PairedAxis {
    size: usize,
    from: isize,
    to: isize,
}

impl PairedAxis {
    /// The axis whose steps are `length` of this one's.
    fn by(self, length: usize) -> Self {
        Self { size: self.size.div_ceil(length), from: self.from * length as isize, to: self.to * length as isize }
    }
}

/// The fewest axes that pair the elements of two layouts, innermost first.
type PairedAxes = SmallVec<[PairedAxis; 4]>;

fn paired_axes(from: &Layout, to: &Layout) -> PairedAxes {
    let mut axes = PairedAxes::new();
    for (axis, &size) in from.shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
        let (from, to) = (from.strides[axis], to.strides[axis]);
        match axes.last_mut() {
            Some(inner) if (from, to) == (inner.by(inner.size).from, inner.by(inner.size).to) => inner.size *= size,
            _ => axes.push(PairedAxis { size, from, to }),
        }
    }
    axes
}

/// Whether a layout's elements make whole, aligned vectors along `axis`.
fn has_quads(axes: &[PairedAxis], axis: usize, layout: &Layout, stride: fn(&PairedAxis) -> isize) -> bool {
    let fits = |(at, other): (usize, &PairedAxis)| match at == axis {
        true => stride(other) == 1 && other.size.is_multiple_of(4),
        false => stride(other) % 4 == 0,
    };
    axis < axes.len() && layout.offset.is_multiple_of(4) && axes.iter().enumerate().all(fits)
}

/// Gives a kernel the parameters of `locate_both`. Ranks are rounded up, so that few pipelines serve all.
fn walking(kernel: Kernel, axes: &[PairedAxis]) -> Kernel {
    let rank = axes.len().next_power_of_two().max(2);
    let (mut sizes, mut strides) = (vec![Divisor(1).with_stride(0); rank], vec![[0; 4]; rank]);
    for (at, axis) in axes.iter().enumerate() {
        sizes[at] = Divisor(axis.size).with_stride(0);
        strides[at] = [axis.from as u32, axis.to as u32, 0, 0];
    }
    kernel.unrolled("INNER_AXES", rank - 1).param("axes", &sizes[..]).param("strides", &strides[..])
}

fn count(axes: &[PairedAxis]) -> usize {
    axes.iter().map(|axis| axis.size).product()
}

impl Program<'_> {
    /// Copies `source`, which broadcasts, into `destination`: a view of memory that the op allocated.
    pub fn write(&mut self, destination: &Operand, source: &Operand) -> Result<()> {
        if destination.count() == 0 {
            return Ok(());
        }
        // A constant needs only one element of memory.
        let source = if source.slot().is_some() { source.clone() } else { source.with_layout(Layout::dense(&[])) };
        let source = self.stored(&source)?.broadcast_to(destination.shape());
        self.write_in_chunks(&destination.bits(), &source.bits())
    }

    /// Copies each of `sources` into its view of `y`, as many in a dispatch as can be bound.
    pub fn write_all(&mut self, y: &Operand, sources: impl Iterator<Item = (Layout, Operand)>) -> Result<()> {
        let mut joined = Vec::new();
        for (to, x) in sources.filter(|(_, x)| x.count() > 0) {
            let mut axes = paired_axes(&x.layout, &to);
            let is_simple = axes.len() <= 2 && self.tiled_axis(&axes, &x.layout, &to).is_none();
            if is_simple && Bundle::can_hold(self, &x) && Bundle::can_hold(self, y) {
                let is_whole =
                    has_quads(&axes, 0, &x.layout, |axis| axis.from) && has_quads(&axes, 0, &to, |axis| axis.to);
                axes.resize(2, PairedAxis { size: 1, from: 0, to: 0 });
                joined.push((x.bits(), to, axes, is_whole));
            } else {
                self.write(&y.with_layout(to), &x)?;
            }
        }
        for run in joined.chunks(Bundle::most(self.target, 1)) {
            let by_quads = run.iter().all(|(.., is_whole)| *is_whole);
            let parts = Bundle::new(run.iter().map(|(x, ..)| x.clone()).collect(), self.target, 1);
            let mut walks = vec![[0; 4]; 2 * parts.table.len()];
            for (walk, (_, to, axes, _)) in walks.chunks_exact_mut(2).zip(run) {
                let strides = [axes[0].from, axes[0].to, axes[1].from, axes[1].to].map(|stride| stride as u32);
                walk.copy_from_slice(&[Divisor(axes[0].size).with_stride(to.offset as isize), strides]);
            }
            let (count, y) = (run.iter().map(|(x, ..)| x.count()).sum::<usize>(), &y.bits());
            let kernel = match by_quads {
                true => Kernel::threads(WRITE, "join_quad_of_parts", count / 4).output_quads("y", y),
                false => Kernel::threads(WRITE, "join_element_of_parts", count).output("y", y),
            };
            self.launch(kernel.param("walks", &walks[..]).parts("x", parts, by_quads))?;
        }
        Ok(())
    }

    /// Whether a dense copy of `source` should not be a map: because tiles are faster, or because a map, whose chunks
    /// follow only the outermost axis, might need more bindings than there are.
    pub(super) fn is_better_written(&self, source: &Operand) -> bool {
        let layout = &source.layout;
        if source.slot().is_none() || layout.is_dense() {
            return false;
        }
        let pages = (layout.extent().len() as u64 * source.dtype.size() as u64).div_ceil(self.target.page_bytes());
        let is_tiled = || {
            let dense = Layout::dense(source.shape());
            self.tiled_axis(&paired_axes(layout, &dense), layout, &dense).is_some()
        };
        pages + 2 > self.target.bindings as u64 || (source.count() >= LEAST_TILED && is_tiled())
    }

    /// Halves the axis that reaches furthest until each view fits one binding.
    fn write_in_chunks(&mut self, y: &Operand, x: &Operand) -> Result<()> {
        let widest = if x.layout.extent().len() > y.layout.extent().len() { &x.layout } else { &y.layout };
        let fits = widest.extent().len() as u64 * x.dtype.size() as u64 <= self.target.binding_bytes;
        let reach = |&axis: &usize| (widest.shape[axis] - 1) * widest.strides[axis].unsigned_abs();
        let Some(axis) = (0..widest.shape.len()).max_by_key(reach).filter(|_| !fits) else {
            return self.launch(self.write_kernel(y, x));
        };
        let size = widest.shape[axis];
        // Halves that start on a whole vector keep the fast kernels.
        let half = if size > 8 { (size / 2).next_multiple_of(4) } else { size / 2 };
        for span in [Span::run(0, half), Span::run(half, size - half)] {
            self.write_in_chunks(&y.slice(axis, span), &x.slice(axis, span))?;
        }
        Ok(())
    }

    fn write_kernel(&self, y: &Operand, x: &Operand) -> Kernel {
        let mut axes = paired_axes(&x.layout, &y.layout);
        if let Some(rows) = self.tiled_axis(&axes, &x.layout, &y.layout) {
            axes.swap(1, rows);
            return self.transpose_kernel(y, x, axes);
        }
        let kernel =
            if has_quads(&axes, 0, &x.layout, |axis| axis.from) && has_quads(&axes, 0, &y.layout, |axis| axis.to) {
                axes[0] = axes[0].by(4);
                Kernel::threads(WRITE, "write_quad", count(&axes)).view_quads("x", x).output_quads("y", y)
            } else {
                Kernel::threads(WRITE, "write_element", count(&axes)).view("x", x).output("y", y)
            };
        walking(kernel, &axes)
    }

    /// The axis along which the source is adjacent, if that is not the destination's and tiles pay.
    fn tiled_axis(&self, axes: &[PairedAxis], x: &Layout, y: &Layout) -> Option<usize> {
        let rows = axes.iter().position(|axis| axis.from == 1 && axis.size >= LEAST_SIDE)?;
        let is_crossed = axes[0].to == 1 && axes[0].from.unsigned_abs() > 1 && axes[0].size >= LEAST_SIDE;
        let has_kernel = self.target.tiles == Tiles::Hardware
            || (has_quads(axes, rows, x, |axis| axis.from) && has_quads(axes, 0, y, |axis| axis.to));
        (is_crossed && has_kernel && count(axes) >= LEAST_TILED).then_some(rows)
    }

    /// The first two axes are the matrix's columns and rows.
    fn transpose_kernel(&self, y: &Operand, x: &Operand, mut axes: PairedAxes) -> Kernel {
        let (columns, rows) = (axes[0], axes[1]);
        let stores_quads = has_quads(&axes, 0, &y.layout, |axis| axis.to);
        let is_shared = !(stores_quads && has_quads(&axes, 1, &x.layout, |axis| axis.from));
        let (width, height) =
            if self.target.tiles == Tiles::Hardware { (SQUARE_TILE, SQUARE_TILE) } else { NARROW_TILE };
        (axes[0], axes[1]) = (columns.by(width), rows.by(height));
        let (tiles, lanes) = (count(&axes), width * height / if is_shared { 4 } else { 16 });
        let kernel = match (is_shared, stores_quads) {
            (false, _) => Kernel::threads(TRANSPOSE, "transpose_in_registers", tiles * lanes).view_quads("x", x),
            (true, false) => Kernel::groups(TRANSPOSE, "transpose_tile", tiles, lanes).view("x", x),
            (true, true) => Kernel::groups(TRANSPOSE, "transpose_tile_by_quads", tiles, lanes).view("x", x),
        };
        let kernel = if stores_quads { kernel.output_quads("y", y) } else { kernel.output("y", y) };
        let kernel = kernel
            .include(WRITE)
            .class("T", x.dtype)
            .constant("WIDTH", width)
            .constant("TILE", height)
            .unrolled("FOUR", 4);
        walking(kernel, &axes)
            .param("columns", columns.size)
            .param("rows", rows.size)
            .param("column_stride", columns.from as u32)
            .param("row_stride", rows.to as u32)
    }
}
