use wspore::DType::{self, *};
use wspore::{BagMode, BagOptions, Combine, Tensor};

use super::order::long;
use super::{Case, NUMBERS, Row, STORED, row};
use crate::draw::{Draw, Size};

/// A dtype of each size, for ops that only move elements.
const MOVED: &[DType] = &[F32, F16, U8, I64];

pub fn rows() -> Vec<Row> {
    vec![
        row("gather", STORED, |draw| {
            let shape = table(draw);
            let axis = draw.rng.usize(..shape.len());
            let entries = entries(draw, shape[axis], 0..=2);
            let inputs = [draw.tensor(&shape), indices(draw, &entries, shape[axis], true)];
            Case::new(inputs, move |x| x[0].gather(&x[1], axis as isize)).exact()
        }),
        row("gather_by_every_index_dtype", &[I8, U8, I16, U16, I32, U32, I64, U64], |draw| {
            let (shape, low) = (draw.shape(1..=2), if draw.dtype.name().starts_with('i') { -9 } else { 0 });
            let inputs = [draw.integers(&[9], 0..100, I32), draw.integers(&shape, low..9, draw.dtype)];
            Case::new(inputs, |x| x[0].gather(&x[1], 0))
        }),
        row("gather_nd", MOVED, |draw| {
            let shape = table(draw);
            let batch = draw.rng.usize(..shape.len());
            let (indices, _) = tuples(draw, &shape, batch);
            Case::new([draw.tensor(&shape), indices], move |x| x[0].gather_nd_batched(&x[1], batch)).exact()
        }),
        row("gather_elements", &[F32, U8], |draw| {
            let shape = draw.shape(1..=8);
            let (indices, axis) = elements(draw, &shape);
            Case::new([draw.tensor(&shape), indices], move |x| x[0].gather_elements(&x[1], axis)).exact()
        }),
        scatter_nd("scatter_nd_replace", MOVED, Combine::Replace),
        scatter_nd("scatter_nd_add", NUMBERS, Combine::Add),
        scatter_nd("scatter_nd_max", &[F32, F16, I8, U64, Bool], Combine::Max),
        scatter_nd("scatter_nd_min", &[F32, I64], Combine::Min),
        row("scatter_nd_mul", &[F32], |draw| {
            let shape = draw.shape(1..=3);
            let (indices, picked) = tuples(draw, &shape, 0);
            let inputs = [draw.tensor(&shape), indices, draw.tensor(&picked)];
            Case::new(inputs, |x| x[0].scatter_nd(&x[1], &x[2], Combine::Mul)).order(1)
        }),
        row("scatter_elements", &[F32, I32], |draw| {
            let shape = draw.shape(1..=8);
            let (indices, axis) = elements(draw, &shape);
            let combine = if draw.rng.bool() { Combine::Add } else { Combine::Replace };
            let inputs = [draw.tensor(&shape), draw.tensor(indices.shape()), indices];
            Case::new(inputs, move |x| x[0].scatter_elements(&x[2], &x[1], axis, combine))
        }),
        row("segment_sum", &[F32, BF16], |draw| {
            let (shape, segments) = (table(draw), draw.rng.usize(1..6));
            let leading = draw.rng.usize(..=shape.len());
            let inputs = [draw.tensor(&shape), indices(draw, &shape[..leading], segments, false)];
            Case::new(inputs, move |x| x[0].segment_sum(&x[1], segments))
        }),
        // Enough rows in a segment to be summed in blocks, by quads and by elements.
        row("segment_sum_of_long_segments", &[I8, F16], |draw| {
            let shape = [long(draw, 1100..1300), if draw.rng.bool() { 4 } else { 3 }];
            let inputs = [draw.tensor(&shape), indices(draw, &shape[..1], 3, false)];
            Case::new(inputs, |x| x[0].segment_sum(&x[1], 4))
        }),
        row("segment_max_and_min", &[F32], |draw| {
            let (shape, segments) = (draw.shape(1..=3), draw.rng.usize(1..6));
            let extreme = if draw.rng.bool() { Tensor::segment_max } else { Tensor::segment_min };
            let inputs = [draw.distinct(&shape), indices(draw, &shape[..1], segments, false)];
            // The value of an empty segment would swamp the finite differences.
            Case::new(inputs, move |x| extreme(&x[0], &x[1], segments)?.gather(&x[1], 0)).order(1).exact()
        }),
        bags("embedding_bag_sum", BagMode::Sum),
        bags("embedding_bag_mean", BagMode::Mean),
        bags("embedding_bag_max", BagMode::Max),
        row("bincount", &[I32], |draw| {
            let (shape, bins) = (draw.shape(0..=3), if draw.rng.bool() { 5 } else { 3000 });
            Case::new([indices(draw, &shape, bins, false)], move |x| x[0].bincount(bins))
        }),
        row("histogram", &[F32], |draw| {
            let (shape, bins) = (draw.shape(0..=3), draw.rng.usize(1..400));
            Case::new([draw.tensor(&shape)], move |x| x[0].histogram(bins, -1.5..=1.0)).not_differentiable()
        }),
        row("reverse_sequence", &[F32], |draw| {
            let shape = draw.shape(2..=4);
            let mut axes = Vec::from_iter(0..shape.len());
            draw.rng.shuffle(&mut axes);
            let inputs = [draw.tensor(&shape), indices(draw, &[shape[axes[1]]], shape[axes[0]] + 1, false)];
            Case::new(inputs, move |x| x[0].reverse_sequence(&x[1], axes[0] as isize, axes[1] as isize))
                .order(1)
                .exact()
        }),
        row("dynamic_stitch", MOVED, |draw| {
            let (shape, parts) = (table(draw), draw.rng.usize(1..4));
            let (mut inputs, mut data) = (Vec::new(), Vec::new());
            for _ in 0..parts {
                let entries = entries(draw, shape[0], 0..=2);
                inputs.push(indices(draw, &entries, shape[0], false));
                data.push(draw.tensor(&[&entries, &shape[1..]].concat()));
            }
            inputs.extend(data);
            let is_sized = draw.rng.bool();
            let stitch = move |x: &[Tensor]| match x.split_at(parts) {
                (indices, data) if is_sized => Tensor::dynamic_stitch_sized(indices, data, shape[0]),
                (indices, data) => Tensor::dynamic_stitch(indices, data),
            };
            Case::new(inputs, stitch).exact()
        }),
        row("dynamic_partition", &[F32, U8], |draw| {
            let (shape, parts) = (table(draw), draw.rng.usize(1..4));
            let inputs = [draw.tensor(&shape), indices(draw, &shape[..1], parts, false)];
            let both = move |x: &[Tensor], _: &_| {
                let (padded, counts) = x[0].dynamic_partition_sized(&x[1], vec![shape[0]; parts])?;
                Ok([x[0].dynamic_partition(&x[1], parts)?, padded, vec![counts]].concat())
            };
            Case::many(inputs, both).exact()
        }),
        row("nonzero", &[Bool, F32, I64], |draw| {
            let shape = draw.shape(0..=8);
            let x = whole_numbers(draw, &shape, 0..2);
            let both = |x: &[Tensor], _: &_| {
                let (padded, count) = x[0].nonzero_sized(x[0].len())?;
                Ok(vec![x[0].nonzero()?, padded, count])
            };
            Case::many([x], both).order(0)
        }),
        row("masked_select", &[F32, U8], |draw| {
            let shape = draw.shape(0..=4);
            let masked = draw.broadcastable(&shape);
            let both = |x: &[Tensor], _: &_| {
                let (padded, count) = x[0].masked_select_sized(&x[1], x[0].len() + 1)?;
                Ok(vec![x[0].masked_select(&x[1])?, padded, count])
            };
            Case::many([draw.tensor(&shape), draw.integers(&masked, 0..2, Bool)], both).exact()
        }),
        row("unique", &[I32, F16], |draw| {
            let shape = draw.shape(0..=4);
            let x = whole_numbers(draw, &shape, -20..20);
            let both = |x: &[Tensor], _: &_| {
                let (exact, (padded, found)) = (x[0].unique()?, x[0].unique_sized(40)?);
                Ok(vec![exact.values, exact.inverse, exact.counts, padded.values, padded.inverse, padded.counts, found])
            };
            Case::many([x], both).exact()
        }),
    ]
}

fn scatter_nd(name: &'static str, dtypes: &'static [DType], combine: Combine) -> Row {
    row(name, dtypes, move |draw| {
        let shape = table(draw);
        let (indices, picked) = tuples(draw, &shape, 0);
        // The offset keeps the updates from tying with the base, where finite differences would not hold.
        let base = draw.distinct(&shape);
        let base = if draw.dtype == F32 { base.add(1.0 / 64.0).expect("floats add") } else { base };
        Case::new([base, indices, draw.distinct(&picked)], move |x| x[0].scatter_nd(&x[1], &x[2], combine))
    })
}

/// A sum has weights, and its large bags have rows of whole quads. Those are pooled in blocks.
fn bags(name: &'static str, mode: BagMode) -> Row {
    row(name, &[F32], move |draw| {
        let entries = if draw.size == Size::Small { draw.rng.usize(1..9) } else { long(draw, 1100..1300) };
        let (rows, width) =
            (draw.rng.usize(1..6), if mode == BagMode::Sum && draw.size == Size::Large { 4 } else { 3 });
        let mut starts = vec![0, draw.rng.i32(0..=entries as i32), draw.rng.i32(0..=entries as i32)];
        starts.sort_unstable();
        let offsets = Tensor::new([3], starts, &draw.host).expect("there are three");
        let mut inputs = vec![draw.distinct(&[rows, width]), indices(draw, &[entries], rows, false), offsets];
        inputs.extend((mode == BagMode::Sum).then(|| draw.tensor(&[entries])));
        let options = draw.rng.bool().then_some(0).into_iter().fold(mode.into(), BagOptions::padding_index);
        Case::new(inputs, move |x| {
            x[0].embedding_bag(&x[1], &x[2], x[3..].iter().fold(options.clone(), BagOptions::weights))
        })
        .order(1)
    })
}

/// A shape whose rows are whole quads half the time, and some of those whole cache lines.
/// It takes few bindings even when they are small.
fn table(draw: &mut Draw) -> Vec<usize> {
    let mut shape = draw.shape(1..=3);
    if draw.rng.bool() {
        let width = [4, 16, 64][draw.rng.usize(..if draw.size == Size::Large { 3 } else { 2 })];
        if draw.size == Size::Large {
            let longest = shape.iter_mut().max().expect("there is an axis");
            *longest = longest.div_ceil(width);
        }
        shape.push(width);
    }
    shape
}

/// A small shape for indices into `size` things.
fn entries(draw: &mut Draw, size: usize, ranks: std::ops::RangeInclusive<usize>) -> Vec<usize> {
    let most = if draw.size == Size::Large && size < 10 { 1 } else { 4 };
    let entries = (0..draw.rng.usize(ranks)).map(|_| draw.rng.usize(1..=most));
    entries.chain((size == 0).then_some(0)).collect()
}

fn indices(draw: &mut Draw, shape: &[usize], size: usize, wraps: bool) -> Tensor {
    let size = size as i128;
    draw.integers(shape, if wraps { -size } else { 0 }..size, I32)
}

/// Indices for `gather_nd` on `shape`, and the shape that they pick.
fn tuples(draw: &mut Draw, shape: &[usize], batch: usize) -> (Tensor, Vec<usize>) {
    let depth = draw.rng.usize(1..=shape.len() - batch);
    let least = shape[batch..batch + depth].iter().copied().min().unwrap_or(0);
    let entries = [&shape[..batch], &entries(draw, least, 0..=2)].concat();
    (indices(draw, &[&entries[..], &[depth]].concat(), least, true), [&entries, &shape[batch + depth..]].concat())
}

/// Indices for `gather_elements` on `shape`, and their axis.
fn elements(draw: &mut Draw, shape: &[usize]) -> (Tensor, isize) {
    let axis = draw.rng.usize(..shape.len());
    let mut picked: Vec<_> = shape.iter().map(|&size| size - draw.rng.usize(..=size / 3)).collect();
    picked[axis] += picked[axis].min(1);
    (indices(draw, &picked, shape[axis], true), axis as isize)
}

/// Values that repeat, in the dtype under test.
fn whole_numbers(draw: &mut Draw, shape: &[usize], range: std::ops::Range<i128>) -> Tensor {
    draw.integers(shape, range, I32).cast(draw.dtype).expect("integers cast")
}
