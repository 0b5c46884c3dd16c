use wspore::DType::{self, *};
use wspore::{Block, Generator, PadMode, Result, Scalar, Slice, Tensor};

use super::{Case, FLOATS, Row, STORED, row};
use crate::draw::{Draw, Size};

/// One dtype of each size, for ops that only move bits.
const SIZES: &[DType] = &[F32, F16, U8, I64];
/// One dtype of each type that shaders compute in.
const INTEGERS: &[DType] = &[I32, U8, I64, U64];

pub fn rows() -> Vec<Row> {
    [creation, views, joins, pads, blocks, draws].iter().flat_map(|rows| rows()).collect()
}

/// A rearrangement of one tensor.
fn moved(x: Tensor, run: impl Fn(&Tensor) -> Result<Tensor> + 'static) -> Case {
    Case::new([x], move |x| run(&x[0])).exact()
}

fn slices(draw: &mut Draw, shape: &[usize]) -> Vec<Slice> {
    let mut slice = |&size: &usize| {
        let step = [1, 1, -1, 2, -3][draw.rng.usize(..5)];
        let start = draw.rng.bool().then(|| draw.rng.isize(-(size as isize)..=size as isize / 2));
        Slice::new(start, None, step)
    };
    shape.iter().map(&mut slice).collect()
}

fn creation() -> Vec<Row> {
    vec![
        row("full_like", STORED, |draw| {
            let shape = draw.shape(0..=4);
            let run = |x: &[Tensor], _: &_| Ok(vec![x[0].zeros_like()?, x[0].ones_like()?, x[0].full_like(true)?]);
            Case::many([draw.tensor(&shape)], run).order(0).exact()
        }),
        row("arange", &[F32, BF16, I8, U16, I64, U64], |draw| {
            let count = (draw.shape(1..=1)[0] as i32).min(if draw.dtype.size() == 1 { 40 } else { 2000 });
            let [start, stop, step] = [5, 5 + 3 * count, 3].map(|value| Scalar::from(value).cast(draw.dtype));
            Case::many([], move |_, device| Ok(vec![Tensor::arange(start, stop, step, device)?])).order(0).exact()
        }),
        row("linspace", FLOATS, |draw| {
            let (count, dtype, stop) = (draw.shape(1..=1)[0], draw.dtype, draw.rng.f32() * 8.0 - 4.0);
            Case::many([], move |_, device| Ok(vec![Tensor::linspace(-1.5, stop, count, dtype, device)?])).order(0)
        }),
        row("eye", SIZES, |draw| {
            let (shape, dtype) = (draw.shape(2..=2), draw.dtype);
            Case::many([], move |_, device| Ok(vec![Tensor::eye(shape[0], shape[1], dtype, device)?])).order(0).exact()
        }),
        row("one_hot", INTEGERS, |draw| {
            let (shape, depth, dtype) = (draw.shape(0..=3), draw.rng.usize(1..6), STORED[draw.rng.usize(..13)]);
            let least = if matches!(draw.dtype, I32 | I64) { -(depth as i128) } else { 0 };
            let ids = draw.integers(&shape, least..depth as i128, draw.dtype);
            Case::new([ids], move |x| x[0].one_hot(depth, dtype)).order(0).exact()
        }),
        row("tril_and_triu", &[F32, BF16, Bool, F64], |draw| {
            let (shape, diagonal) = (draw.shape(2..=4), draw.rng.isize(-3..=3));
            let run = move |x: &[Tensor], _: &_| Ok(vec![x[0].tril(diagonal)?, x[0].triu(diagonal + 1)?]);
            Case::many([draw.tensor(&shape)], run).exact()
        }),
    ]
}

fn views() -> Vec<Row> {
    // Large enough to be copied by tiles, with partial tiles at both edges.
    let tiled = |name, rows: usize, columns: usize| {
        row(name, SIZES, move |draw| {
            let shape = [if draw.size == Size::Empty { 0 } else { 2 }, rows, 3, columns];
            moved(draw.tensor(&shape), |x| x.transpose(1, 3)?.contiguous()).order(0)
        })
    };
    vec![
        tiled("transpose_by_quads", 100, 116),
        tiled("transpose_into_quads", 100, 113),
        tiled("transpose_by_elements", 99, 113),
        row("permute", STORED, |draw| {
            let shape = draw.shape(0..=8);
            let mut axes: Vec<_> = (0..shape.len() as isize).collect();
            draw.rng.shuffle(&mut axes);
            moved(draw.tensor(&shape), move |x| x.permute(&axes))
        }),
        row("reshape", SIZES, |draw| {
            let shape = draw.shape(1..=4);
            let axis = draw.axis(shape.len());
            moved(draw.tensor(&shape), move |x| x.unsqueeze(axis)?.squeeze(axis)?.flatten(axis))
        }),
        row("broadcast_to", SIZES, |draw| {
            let shape = draw.shape(0..=4);
            let from = draw.broadcastable(&shape);
            moved(draw.tensor(&from), move |x| x.broadcast_to(&shape))
        }),
        row("tile", SIZES, |draw| {
            let shape = draw.shape(0..=3);
            let repeats: Vec<_> = (0..draw.rng.usize(..=3)).map(|_| draw.rng.usize(1..=2)).collect();
            moved(draw.tensor(&shape), move |x| x.tile(&repeats))
        }),
        row("repeat_interleave", &[F32, U8], |draw| {
            let shape = draw.shape(1..=3);
            let axis = draw.rng.usize(..shape.len());
            let counts =
                Vec::from_iter((0..if draw.rng.bool() { 1 } else { shape[axis] }).map(|_| draw.rng.usize(..3)));
            moved(draw.tensor(&shape), move |x| x.repeat_interleave(&counts[..], axis as isize))
        }),
        row("diagonal", &[F32, U8], |draw| {
            let shape = draw.shape(2..=5);
            let mut axes = Vec::from_iter(0..shape.len() as isize);
            draw.rng.shuffle(&mut axes);
            let offset = draw.rng.isize(-2..=2);
            moved(draw.tensor(&shape), move |x| x.diagonal(offset, [axes[0], axes[1]]))
        }),
        row("diag_embed", &[F32, F16], |draw| {
            let (mut shape, offset) = (draw.shape(1..=3), draw.rng.isize(-1..=1));
            shape.iter_mut().for_each(|size| *size = (*size).min(9));
            moved(draw.tensor(&shape), move |x| x.diag_embed(offset))
        }),
        row("slice", SIZES, |draw| {
            let shape = draw.shape(0..=6);
            let slices = slices(draw, &shape);
            moved(draw.tensor(&shape), move |x| x.slice(slices.clone()))
        }),
        row("flip_and_narrow", SIZES, |draw| {
            let shape = draw.shape(1..=4);
            let (axis, start) = (draw.axis(shape.len()), shape[0] / 3);
            moved(draw.tensor(&shape), move |x| x.flip(axis)?.narrow(start.., 0))
        }),
        row("slice_assign", SIZES, |draw| {
            let shape = draw.shape(0..=4);
            let (x, slices) = (draw.tensor(&shape), slices(draw, &shape));
            let values = draw.broadcastable(x.slice(slices.clone()).expect("the slices fit").shape());
            Case::new([x, draw.tensor(&values)], move |x| x[0].slice_assign(slices.clone(), &x[1])).exact()
        }),
    ]
}

fn joins() -> Vec<Row> {
    let concat = |name, dtypes, unit: usize| {
        row(name, dtypes, move |draw| {
            let mut shape = draw.shape(1..=4);
            let axis = draw.rng.usize(..shape.len());
            *shape.last_mut().expect("it has an axis") *= unit;
            let sizes = [shape[axis], 0, unit, shape[axis] / unit / 2 * unit];
            let parts = sizes.map(|size| draw.tensor(&[&shape[..axis], &[size], &shape[axis + 1..]].concat()));
            Case::new(parts, move |x| Tensor::concat(x, axis as isize)).exact()
        })
    };
    vec![
        concat("concat", STORED, 1),
        concat("concat_by_quads", SIZES, 4),
        row("stack", SIZES, |draw| {
            let shape = draw.shape(0..=3);
            let axis = draw.axis(shape.len() + 1);
            Case::new([draw.tensor(&shape), draw.tensor(&shape)], move |x| Tensor::stack(x, axis)).exact()
        }),
        row("split", SIZES, |draw| {
            let shape = draw.shape(1..=4);
            let (axis, chunks) = (draw.axis(shape.len()), draw.rng.usize(1..=4));
            // The parts that are dropped have no gradient.
            let run = move |x: &[Tensor], _: &_| Ok(x[0].chunk(chunks, axis)?.into_iter().step_by(2).collect());
            Case::many([draw.tensor(&shape)], run).exact()
        }),
        row("roll", SIZES, |draw| {
            let shape = draw.shape(1..=4);
            let (axis, shift) = (draw.axis(shape.len()), draw.rng.isize(-9..9));
            moved(draw.tensor(&shape), move |x| x.roll(shift, axis))
        }),
    ]
}

fn pads() -> Vec<Row> {
    let pad = |name, mode: PadMode| {
        row(name, SIZES, move |draw| {
            let shape = draw.shape(0..=if draw.size == Size::Small { 5 } else { 2 });
            let most = |size| {
                if size == 0 {
                    0
                } else if draw.size == Size::Small && shape.len() < 4 {
                    9
                } else {
                    1
                }
            };
            let limits: Vec<_> = shape.iter().copied().map(most).collect();
            let widths: Vec<_> =
                limits.iter().map(|&most| [draw.rng.usize(..=most), draw.rng.usize(..=most)]).collect();
            moved(draw.tensor(&shape), move |x| x.pad(&widths, mode))
        })
    };
    vec![
        pad("pad_constant", 3.into()),
        pad("pad_edge", PadMode::Edge),
        pad("pad_reflect", PadMode::Reflect),
        pad("pad_wrap", PadMode::Wrap),
        pad("pad_symmetric", PadMode::Symmetric),
    ]
}

fn blocks() -> Vec<Row> {
    // Images whose sizes are multiples of `units(block size)`.
    let images = |draw: &mut Draw, units: fn(usize) -> [usize; 4]| {
        let size = draw.rng.usize(1..=if draw.size == Size::Large { 2 } else { 3 });
        let shape = draw.shape(4..=4).into_iter().zip(units(size));
        let shape: Vec<_> = shape.map(|(count, unit)| if count > 5 { count / 4 } else { count } * unit).collect();
        (draw.tensor(&shape), size, if draw.rng.bool() { Block::dcr(size) } else { Block::crd(size) })
    };
    vec![
        row("depth_to_space", STORED, move |draw| {
            let (x, _, block) = images(draw, |size| [1, size * size, 1, 1]);
            moved(x, move |x| x.depth_to_space(block))
        }),
        row("space_to_depth", SIZES, move |draw| {
            let (x, _, block) = images(draw, |size| [1, 1, size, size]);
            moved(x, move |x| x.space_to_depth(block))
        }),
        row("space_to_batch", &[F32, U8], move |draw| {
            let (x, size, _) = images(draw, |size| [1, 1, size, size]);
            moved(x, move |x| x.space_to_batch(size, [[1, size - 1], [0, 0]]))
        }),
        row("batch_to_space", &[F32, U8], move |draw| {
            let (x, size, _) = images(draw, |size| [size * size, 1, 1, 1]);
            moved(x, move |x| x.batch_to_space(size, [[0, 0], [x.shape()[3].min(1), 0]]))
        }),
    ]
}

fn draws() -> Vec<Row> {
    type Sample = fn(&Generator, &[usize], DType) -> Result<Tensor>;
    let drawn = |name, dtypes, sample: Sample| {
        row(name, dtypes, move |draw| {
            let (shape, dtype) = (draw.shape(0..=3), draw.dtype);
            // The counter carries into its high word during the first draw.
            let state = [draw.rng.u64(..), draw.rng.u64(..) | 0xffff_fffe];
            let run = move |_: &[Tensor], device: &_| {
                let generator = Generator::new(0, device)?;
                generator.state().assign(&Tensor::new([2], state, device)?)?;
                let first = sample(&generator, &shape, dtype)?;
                Ok(vec![first, sample(&generator, &shape, dtype)?, generator.state().value()])
            };
            Case::many([], run).order(0)
        })
    };
    vec![
        drawn("random_uniform", FLOATS, |generator, shape, dtype| generator.uniform(shape, -0.3..2.0, dtype)),
        drawn("random_normal", FLOATS, |generator, shape, dtype| generator.normal(shape, 1.0, 2.0, dtype)),
        drawn("random_truncated_normal", FLOATS, |generator, shape, dtype| {
            generator.truncated_normal(shape, -1.0, 0.5, dtype)
        }),
        drawn("random_permutation", &[I32], |generator, shape, _| generator.permutation(shape.iter().product())),
        drawn("random_bernoulli", &[Bool], |generator, shape, _| generator.bernoulli(shape, 0.3)),
        drawn("random_integers", INTEGERS, |generator, shape, dtype| {
            // Just over half of all values, so that nearly half of the 64-bit draws are made again.
            let (low, half) = (if matches!(dtype, I32 | I64) { -9 } else { 2 }, 1i128 << (8 * dtype.size() - 1));
            generator.integers(shape, low..low + half + 1, dtype)
        }),
    ]
}
