use wspore::DType::{self, *};
use wspore::{Axes, KeepAxes, Result, Tensor};

use super::{Case, FLOATS, NUMBERS, Row, row};
use crate::draw::Draw;

/// One dtype for each class that shaders compute in, and some packed ones.
const ORDERED: &[DType] = &[F32, BF16, I8, U32, I64, U64, Bool];
const TWO_FLOATS: &[DType] = &[F32, F16];

type Reduce = fn(&Tensor, Axes) -> Result<Tensor>;
type Values = fn(&mut Draw, &[usize]) -> Tensor;

pub fn rows() -> Vec<Row> {
    vec![
        reduction("sum", NUMBERS, 2, Draw::tensor, Tensor::sum),
        reduction("mean", FLOATS, 2, Draw::tensor, Tensor::mean),
        reduction("prod", &[F32, F16, I32, U64], 2, factors, Tensor::prod),
        reduction("any", &[Bool], 0, Draw::tensor, Tensor::any),
        reduction("all", &[Bool], 0, Draw::tensor, Tensor::all),
        reduction("logsumexp", TWO_FLOATS, 2, Draw::tensor, Tensor::logsumexp),
        reduction("var", TWO_FLOATS, 2, Draw::tensor, |x, axes| x.var(axes, 0)),
        reduction("std", TWO_FLOATS, 2, Draw::distinct, |x, axes| x.std(axes, 0)),
        reduction("norm", TWO_FLOATS, 2, Draw::tensor, Tensor::norm),
        choice("max", ORDERED, 2, Tensor::max),
        choice("min", &[F32, I16, U64], 2, Tensor::min),
        choice("argmax", ORDERED, 0, Tensor::argmax),
        choice("argmin", &[I8, F32, U64], 0, Tensor::argmin),
        row("reductions_of_whole_columns", &[F32, F16, I8, I64], |draw| {
            let shape = [draw.rng.usize(1..=2), draw.rng.usize(64..70), 16];
            Case::many([draw.distinct(&shape)], |x, _| Ok(vec![x[0].sum([0, 1])?, x[0].max(1)?])).order(0)
        }),
        // Teams of one subgroup or a few, and columns that take two passes, from broadcasts as below.
        row("means_of_many_lines_and_long_columns", &[F32], |draw| {
            let (copies, width) = (draw.rng.usize(200..700), 4 * draw.rng.usize(65..80));
            Case::many([draw.tensor(&[2, width])], move |x, _| {
                let columns = x[0].narrow(..8, 1)?.broadcast_to([10 * copies, 2, 8])?;
                Ok(vec![x[0].broadcast_to([copies, 2, width])?.mean(2)?, columns.mean(0)?])
            })
            .order(0)
        }),
        // A broadcast makes lines that take two passes, from an input that fits the small bindings.
        row("mean_of_long_lines", &[F32], |draw| {
            let lines = draw.rng.usize(1..=2);
            Case::new([draw.tensor(&[lines, 1, 7])], move |x| x[0].broadcast_to([lines, 40_000, 7])?.mean([1, 2]))
                .order(0)
        }),
    ]
}

fn reduction(name: &'static str, dtypes: &'static [DType], order: usize, values: Values, reduce: Reduce) -> Row {
    row(name, dtypes, move |draw| {
        let shape = draw.shape(0..=5);
        let axes = some_axes(draw, &shape, 0);
        Case::new([values(draw, &shape)], move |x| reduce(&x[0], axes.clone())).order(order)
    })
}

/// A reduction that picks an element, and so needs one.
fn choice(name: &'static str, dtypes: &'static [DType], order: usize, reduce: Reduce) -> Row {
    row(name, dtypes, move |draw| {
        let shape = draw.shape(0..=5);
        let axes = some_axes(draw, &shape, 1);
        Case::new([draw.distinct(&shape)], move |x| reduce(&x[0], axes.clone())).order(order).exact()
    })
}

fn some_axes(draw: &mut Draw, shape: &[usize], least_size: usize) -> Axes {
    let axes = (0..shape.len()).filter(|&axis| shape[axis] >= least_size && draw.rng.u8(..3) > 0);
    let axes: Vec<_> = axes.map(|axis| axis as isize).collect();
    if draw.rng.bool() { KeepAxes(axes).into() } else { axes.into() }
}

/// Floats near one, whose long products stay in range.
fn factors(draw: &mut Draw, shape: &[usize]) -> Tensor {
    if draw.dtype.is_float() { draw.floats(shape, 0.9..1.1) } else { draw.tensor(shape) }
}
