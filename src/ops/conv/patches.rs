//! Implicit GEMM: lowers a convolution and its gradients to matrix products, with no matrix of patches (im2col).

use super::band::gcd;
use super::geometry::{Geometry, Role};
use super::image::{Extent, VOLUME, each_axis, extent, pixels_in};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;
use crate::ops::linalg::{Product, SplitK};
use crate::program::{Operand, Program};
use crate::wgsl::{Divisor, source};

/// `[outer, z, y, x]`: how far each coordinate of an index moves in an operand.
type Moves = [isize; 4];

const UNUSED: Moves = [0; 4];

/// How the indices of a product walk one operand.
struct Walks {
    image: Extent,
    /// The `[z, y, x]` at which they start.
    origin: [isize; 3],
    row: isize,
    batch: Moves,
    step: Moves,
    column: Moves,
}

impl Walks {
    fn image_words(&self) -> [u32; 4] {
        behind(0, self.image.map(|size| size as u32))
    }

    fn origin_words(&self) -> [u32; 4] {
        let ([_, _, height, width], [z, y, x]) = (self.image_words(), self.origin.map(|at| at as u32));
        [z.wrapping_mul(height).wrapping_add(y).wrapping_mul(width).wrapping_add(x), z, y, x]
    }
}

/// A product in the terms of `shaders/conv/patches.wgsl`.
struct Patches {
    rows: usize,
    batches: [usize; 4],
    steps: [usize; 4],
    columns: [usize; 4],
    left: Walks,
    right: Walks,
    out: Walks,
    /// Whether some elements of the result belong to no column, and so are zero.
    has_gaps: bool,
}

fn behind<N: Copy>(outer: N, [z, y, x]: [N; 3]) -> [N; 4] {
    [outer, z, y, x]
}

/// The strides of a dense stack of images: from one item of its first axis to the next, and between channels.
fn strides(shape: [usize; 5]) -> (isize, isize) {
    let plane = pixels_in(extent(&shape));
    ((shape[1] * plane) as isize, plane as isize)
}

impl Patches {
    /// For each group, `[filters, channel and tap]` times `[channel and tap, output pixel]`.
    fn for_output(geometry: &Geometry) -> Self {
        let &Geometry { input, weight, output, windows, groups, .. } = geometry;
        let (filters, channels) = (weight[0] / groups, weight[1]);
        let ((x_item, x_plane), (w_item, w_plane), (y_item, y_plane)) =
            (strides(input), strides(weight), strides(output));
        let per_filter = |shape: [usize; 5], row: isize, step, column| Walks {
            image: extent(&shape),
            origin: [0; 3],
            row,
            batch: [filters as isize * row, 0, 0, 0],
            step,
            column,
        };
        Self {
            rows: filters,
            batches: [groups, 1, 1, 1],
            steps: behind(channels, extent(&weight)),
            columns: behind(output[0], extent(&output)),
            left: per_filter(weight, w_item, [w_plane, 1, 1, 1], UNUSED),
            right: Walks {
                image: extent(&input),
                origin: windows.map(|window| -(window.padding[0] as isize)),
                row: 0,
                batch: [channels as isize * x_plane, 0, 0, 0],
                step: behind(x_plane, windows.map(|window| window.dilation as isize)),
                column: behind(x_item, windows.map(|window| window.stride as isize)),
            },
            out: per_filter(output, y_plane, UNUSED, [y_item, 1, 1, 1]),
            has_gaps: false,
        }
    }

    /// The same patches, transposed: the sum now runs over output pixels.
    fn for_weight(geometry: &Geometry) -> Self {
        let transposed = |walks: Walks| Walks { step: walks.column, column: walks.step, ..walks };
        let forward = Self::for_output(geometry);
        Self {
            steps: forward.columns,
            columns: forward.steps,
            left: transposed(forward.out),
            right: transposed(forward.right),
            out: transposed(forward.left),
            ..forward
        }
    }

    /// With a stride, an input pixel meets only every `period`-th tap. So the taps fall into phases, each of which is
    /// a product of its own that fills a lattice of pixels: column `q` of phase `t` is `q * stride + t * dilation`.
    fn for_input(geometry: &Geometry) -> Self {
        let &Geometry { input, weight, output, windows, groups, .. } = geometry;
        let Self { left: w, right: x, out: y, rows: filters, .. } = Self::for_output(geometry);
        let common = windows.map(|window| gcd(window.stride, window.dilation));
        let periods = each_axis(|axis| windows[axis].stride / common[axis]);
        let phases = each_axis(|axis| periods[axis].min(windows[axis].size));
        let first = each_axis(|axis| {
            let last_phase = ((phases[axis] - 1) * windows[axis].dilation) as isize;
            -(last_phase + x.origin[axis]).div_euclid(windows[axis].stride as isize)
        });
        let counts = each_axis(|axis| {
            let last = (x.image[axis] - 1 + windows[axis].padding[0]) / windows[axis].stride;
            (last as isize + 1 - first[axis]) as usize
        });
        let back = each_axis(|axis| -((windows[axis].dilation / common[axis]) as isize));
        Self {
            rows: weight[1],
            batches: behind(groups, phases),
            steps: behind(filters, each_axis(|axis| windows[axis].size.div_ceil(periods[axis]))),
            columns: behind(input[0], counts),
            left: Walks {
                row: strides(weight).1,
                batch: [w.batch[0], 1, 1, 1],
                step: behind(w.row, periods.map(|period| period as isize)),
                ..w
            },
            right: Walks { origin: first, step: behind(strides(output).1, back), ..y },
            out: Walks {
                origin: each_axis(|axis| x.origin[axis] + first[axis] * windows[axis].stride as isize),
                row: strides(input).1,
                batch: [x.batch[0], x.step[1], x.step[2], x.step[3]],
                ..x
            },
            has_gaps: (0..3).any(|axis| phases[axis] < windows[axis].stride),
        }
    }
}

/// As [`Product::vectors`]. A filter is one run of taps, and so is a plane of the output. The patches are runs only of a
/// pointwise convolution, where they are the planes of the input.
fn vectors(geometry: &Geometry, role: Role, factors: &[Operand; 2]) -> [usize; 3] {
    let &Geometry { input, weight, output, windows, .. } = geometry;
    let (filter, plane) = (strides(weight).0 as usize, strides(output).1 as usize);
    let is_pointwise = extent(&input) == extent(&output)
        && windows.iter().all(|window| (window.size, window.stride, window.padding) == (1, 1, [0, 0]));
    let patches = if is_pointwise { plane } else { 1 };
    let runs = match role {
        Role::Output => [filter, patches, plane],
        Role::Weight => [plane, patches, filter],
        Role::Input => [1, patches, patches],
    };
    std::array::from_fn(|operand| {
        let factor = factors.get(operand);
        let widths: &[usize] = if factor.is_some_and(|factor| factor.dtype.size() == 2) { &[8, 4] } else { &[4] };
        let fits =
            |&width: &usize| (runs[operand] | factor.map_or(0, |factor| factor.layout.offset)).is_multiple_of(width);
        widths.iter().copied().find(fits).unwrap_or(1)
    })
}

/// Computes the tensor of `role` from the two others, in the order that [`Role::sources`] gives.
pub(super) fn convolve(
    program: &mut Program,
    geometry: &Geometry,
    role: Role,
    inputs: &[Operand],
    ty: &TensorType,
) -> Result<Operand> {
    if ty.count() == 0 || inputs.iter().any(|input| input.count() == 0) {
        return Ok(Operand::zeros(ty));
    }
    let Patches { rows, batches, steps, columns, left, right, out, has_gaps } = match role {
        Role::Output => Patches::for_output(geometry),
        Role::Weight => Patches::for_weight(geometry),
        Role::Input => Patches::for_input(geometry),
    };
    if columns.contains(&0) {
        return Ok(Operand::zeros(ty));
    }
    ty.with_shape(columns).check_limits()?;
    let factors = [program.dense(&inputs[0])?, program.dense(&inputs[1])?];
    let product = Product {
        dtype: ty.dtype,
        batches: batches.iter().product(),
        rows,
        columns: columns.iter().product(),
        depth: steps.iter().product(),
        left_row: left.row,
        out_row: out.row.unsigned_abs(),
        left_along_depth: true,
        right_along_depth: role == Role::Weight,
        vectors: vectors(geometry, role, &factors),
        is_strided: false,
        is_half: ty.dtype == DType::F16,
        strip: None,
    };
    let split = SplitK::new(program, &product, &ty.shape);
    let sums =
        if has_gaps { program.copy(&Operand::zeros(&split.sums()))? } else { program.allocate(&split.sums())? };
    let divisors = |[_, z, y, x]: [usize; 4]| [z, y, x].map(|size| Divisor(size).with_stride(0));
    let words = |moves: Moves| moves.map(|by| by as u32);
    let kernel = split
        .kernel(&product)
        .include(source!("conv/patches.wgsl"))
        .function("SPACE", &[if geometry.rank == VOLUME { "volume" } else { "image" }])
        .param("batch_sizes", &divisors(batches)[..])
        .param("step_sizes", &divisors(steps)[..])
        .param("column_sizes", &divisors(columns)[..])
        .param("left_image", left.image_words())
        .param("left_batch", words(left.batch))
        .param("left_step", words(left.step))
        .param("right_image", right.image_words())
        .param("right_origin", right.origin_words())
        .param("right_batch", words(right.batch))
        .param("right_step", words(right.step))
        .param("right_column", words(right.column))
        .param("out_image", out.image_words())
        .param("out_origin", out.origin_words())
        .param("out_batch", words(out.batch))
        .param("out_column", words(out.column));
    let [of_left, of_right, of_out] = split.accesses();
    let kernel = kernel.accessed("left", &factors[0], of_left).accessed("right", &factors[1], of_right);
    program.launch(kernel.accessed("out", &sums, of_out))?;
    split.finish(program, sums)
}
