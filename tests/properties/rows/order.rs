use wspore::DType::{self, *};
use wspore::Tensor;

use super::{Case, NUMBERS, Row, row};
use crate::draw::{Draw, Size};

const SORTED: &[DType] = &[F32, F16, BF16, I8, U16, I32, I64, U64, Bool];

pub fn rows() -> Vec<Row> {
    vec![
        row("cumsum", NUMBERS, |draw| {
            let shape = draw.shape(1..=8);
            let axis = draw.axis(shape.len());
            Case::new([draw.tensor(&shape)], move |x| x[0].cumsum(axis)).order(2)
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
            let (axis, descending) = (draw.axis(shape.len()), draw.rng.bool());
            Case::many([draw.distinct(&shape)], move |x, _| Ok(<[_; 2]>::from(x[0].sort(axis, descending)?).into()))
                .order(2)
                .exact()
        }),
        row("sort_of_long_rows", &[I16, I64], |draw| {
            let (length, descending) = (long(draw, 2100..2300), draw.rng.bool());
            let rows = if draw.dtype == I16 { 2 } else { 1 };
            Case::new([draw.tensor(&[rows, length])], move |x| Ok(x[0].sort(1, descending)?.1))
        }),
        row("top_k", &[F32, U8], |draw| {
            let shape = draw.shape(1..=4);
            let (axis, largest) = (draw.rng.usize(..shape.len()), draw.rng.bool());
            let k = draw.rng.usize(shape[axis].min(1)..=shape[axis]);
            let run = move |x: &[Tensor], _: &_| Ok(<[_; 2]>::from(x[0].top_k(k, axis as isize, largest)?).into());
            Case::many([draw.distinct(&shape)], run).order(2).exact()
        }),
    ]
}

/// A length that takes several passes, unless the size under test is the empty one.
pub fn long(draw: &mut Draw, lengths: std::ops::Range<usize>) -> usize {
    if draw.size == Size::Empty { 0 } else { draw.rng.usize(lengths) }
}
