//! The f16 product on cooperative matrices, for devices that were opened with them.

use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Span, TensorType};
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Divisor, Snippet, source};

/// The blocks along a side of one subgroup's sums. Sixteen blocks of f32 take half of a GPU's registers.
const BLOCKS: usize = 4;
/// Below this size, padding would be most of the work.
const SMALLEST: usize = 48;

/// `a` times `b`, or `None` if the ordinary kernels should do it.
pub(super) fn multiply(program: &mut Program, a: &Operand, b: &Operand, ty: &TensorType) -> Result<Option<Operand>> {
    let (Some(side), Some([_, subgroup]), [DType::F16, DType::F16]) =
        (program.target.cooperative, program.target.subgroup_sizes, [a.dtype, b.dtype])
    else {
        return Ok(None);
    };
    let batch = &ty.shape[..ty.rank() - 2];
    let [rows, columns, depth] = [ty.shape[batch.len()], ty.shape[batch.len() + 1], b.shape()[b.shape().len() - 2]];
    let tile = 2 * BLOCKS * side;
    let [m, n, k] = [rows.next_multiple_of(tile), columns.next_multiple_of(tile), depth.next_multiple_of(side)];
    let typed = |dtype, sides: [usize; 2]| TensorType::new(dtype, [batch, &sides].concat());
    let types = [typed(DType::F16, [m, k]), typed(DType::F16, [k, n]), typed(DType::F32, [m, n])];
    let fits = |ty: &TensorType| ty.check_limits().is_ok() && ty.bytes() <= program.target.binding_bytes;
    if rows.min(columns).min(depth) < SMALLEST || !types.iter().all(fits) {
        return Ok(None);
    }

    let (left, right) = (padded(program, a, &types[0])?, padded(program, b, &types[1])?);
    let sums = program.allocate(&types[2])?;
    let kernel = Kernel::groups(
        source!("linalg/cooperative.wgsl"),
        "product_cooperative",
        sums.count() / (tile * tile),
        4 * subgroup,
    )
    .in_subgroups()
    .function("BLOCK", &[if side == 16 { "coop_mat16x16" } else { "coop_mat8x8" }])
    .constant("SIDE", side)
    .unrolled("BLOCKS", BLOCKS)
    .param("row_tiles", Divisor(m / tile))
    .param("column_tiles", Divisor(n / tile))
    .param("depth", k)
    .work(sums.count() as u64 * k as u64);
    program.launch(kernel.array("left", &left, false).array("right", &right, false).array("out", &sums, true))?;
    program.map(Snippet::of("copy", DType::F32), &[corner(&sums, [rows, columns])], ty).map(Some)
}

/// `x` in the corner of dense zeros of `ty`, from the start of a buffer.
fn padded(program: &mut Program, x: &Operand, ty: &TensorType) -> Result<Operand> {
    if x.slot().is_some() && x.layout == Layout::dense(&ty.shape) {
        return Ok(x.clone());
    }
    let sides = [2, 1].map(|from_end| x.shape()[x.shape().len() - from_end]);
    if ty.shape.ends_with(&sides) {
        return program.copy(&x.broadcast_to(&ty.shape));
    }
    let zeros = program.copy(&Operand::zeros(ty))?;
    program.write(&corner(&zeros, sides), x).map(|()| zeros)
}

/// The first rows and columns of each matrix.
fn corner(x: &Operand, sides: [usize; 2]) -> Operand {
    let axes = (x.shape().len() - 2..).zip(sides);
    axes.fold(x.clone(), |x, (axis, count)| x.slice(axis, Span::run(0, count)))
}
