use wspore::DType::{self, *};
use wspore::{KeepAxes, Order, SearchSide, Tensor};

use super::{Case, NUMBERS, Row, row};
use crate::draw::{Draw, Size};

const SORTED: &[DType] = &[F32, F16, BF16, I8, U16, I32, I64, U64, Bool];

pub fn rows() -> Vec<Row> {
    vec![
        row("cumsum", NUMBERS, |draw| {
            let shape = draw.shape(1..=8);
            let axis = draw.axis(shape.len());
            Case::new([draw.tensor(&shape)], move |x| x[0].cumsum(axis))
        }),
        // Lines of several runs and tiles, whose integers show any slip exactly.
        row("cumsum_of_long_lines", &[I8], |draw| {
            let length = long(draw, 8200..9000);
            Case::new([draw.tensor(&[2, length])], |x| x[0].cumsum(1))
        }),
        row("cumsum_of_long_columns", &[F32], |draw| {
            let length = long(draw, 300..600);
            Case::new([draw.tensor(&[2, length, 3])], |x| x[0].cumsum(1))
        }),
        row("cumprod", &[F32, I64], |draw| {
            let shape = draw.shape(1..=3);
            let axis = draw.axis(shape.len());
            let is_long = draw.size == Size::Large && draw.dtype.is_float();
            let x = if is_long { draw.floats(&shape, 0.9..1.11) } else { draw.tensor(&shape) };
            Case::new([x], move |x| x[0].cumprod(axis)).order(1)
        }),
        row("logcumsumexp", &[F32], |draw| {
            let shape = draw.shape(1..=3);
            let axis = draw.axis(shape.len());
            Case::new([draw.tensor(&shape)], move |x| x[0].logcumsumexp(axis)).order(1)
        }),
        row("cummax_and_cummin", &[F32, I8], |draw| {
            let shape = draw.shape(1..=3);
            let (axis, scan) = (draw.axis(shape.len()), if draw.rng.bool() { Tensor::cummax } else { Tensor::cummin });
            Case::many([draw.distinct(&shape)], move |x, _| Ok(<[_; 2]>::from(scan(&x[0], axis)?).into()))
                .order(1)
                .exact()
        }),
        row("cummax_of_long_columns", &[I8], |draw| {
            let length = long(draw, 300..600);
            Case::new([draw.tensor(&[length, 2])], |x| Ok(x[0].cummax(0)?.1))
        }),
        row("median", &[F32, U8], |draw| {
            let shape = draw.shape(1..=3);
            let axes =
                Vec::from_iter((0..shape.len() as isize).filter(|&at| shape[at as usize] > 0 && draw.rng.bool()));
            let run = move |x: &[Tensor], _: &_| Ok(<[_; 2]>::from(x[0].median(KeepAxes(&axes[..]))?).into());
            Case::many([draw.distinct(&shape)], run).order(1).exact()
        }),
        row("searchsorted", &[F32, I64], |draw| {
            let shape = draw.shape(1..=3);
            let leading = if draw.rng.bool() { &shape[..shape.len() - 1] } else { &[] };
            let (side, length) =
                (if draw.rng.bool() { SearchSide::Left } else { SearchSide::Right }, draw.rng.usize(..3));
            let rows = [leading, &[if leading.is_empty() { 50 * length } else { length }]].concat();
            let sorted = draw.tensor(&rows).sort(-1, Order::Ascending).expect("it has an axis").0;
            Case::new([sorted, draw.tensor(&shape)], move |x| x[0].searchsorted(&x[1], side)).not_differentiable()
        }),
        row("sort", SORTED, |draw| {
            let shape = draw.shape(1..=8);
            let (axis, order) = (draw.axis(shape.len()), order(draw));
            Case::many([draw.distinct(&shape)], move |x, _| Ok(<[_; 2]>::from(x[0].sort(axis, order)?).into())).exact()
        }),
        row("sort_of_long_rows", &[I16, I64], |draw| {
            let (length, order) = (long(draw, 2100..2300), order(draw));
            let rows = if draw.dtype == I16 { 2 } else { 1 };
            Case::new([draw.tensor(&[rows, length])], move |x| Ok(x[0].sort(1, order)?.1))
        }),
        row("top_k", &[F32, U8], |draw| {
            let shape = draw.shape(1..=4);
            let (axis, pick) =
                (draw.rng.usize(..shape.len()), if draw.rng.bool() { Tensor::top_k } else { Tensor::bottom_k });
            let k = draw.rng.usize(shape[axis].min(1)..=shape[axis]);
            let run = move |x: &[Tensor], _: &_| Ok(<[_; 2]>::from(pick(&x[0], k, axis as isize)?).into());
            Case::many([draw.distinct(&shape)], run).exact()
        }),
        // Bytes tie all the time, and their greatest has the key that pads the last block.
        row("top_k_of_long_rows", &[F32, U8], |draw| {
            let (rows, length) = (draw.rng.usize(1..4), long(draw, 1100..9000));
            let k = [1, 7, 50, 200][draw.rng.usize(..4)].min(length);
            Case::many([draw.tensor(&[rows, length])], move |x, _| {
                Ok(vec![x[0].top_k(k, 1)?.1, x[0].bottom_k(k, 1)?.1])
            })
            .order(0)
        }),
    ]
}

/// A length that takes several passes, unless the size under test is the empty one.
pub fn long(draw: &mut Draw, lengths: std::ops::Range<usize>) -> usize {
    if draw.size == Size::Empty { 0 } else { draw.rng.usize(lengths) }
}

fn order(draw: &mut Draw) -> Order {
    if draw.rng.bool() { Order::Descending } else { Order::Ascending }
}
