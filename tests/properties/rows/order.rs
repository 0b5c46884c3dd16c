use wspore::DType::{self, *};
use wspore::{Order, Tensor};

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
