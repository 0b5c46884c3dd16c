use wspore::DType::{self, *};
use wspore::{Tensor, Triangle};

use super::{Case, Row, row};
use crate::common::Values;
use crate::draw::{Draw, Size};

/// Every factorisation casts to `f32` first, in the same way.
const SINGLE: &[DType] = &[F32];

pub fn rows() -> Vec<Row> {
    vec![
        row("solve", &[F32, BF16], |draw| {
            let (batch, [side, columns]) = sizes(draw);
            let own = draw.broadcastable(&batch);
            let a = shuffled(draw, &own, [side; 2]);
            Case::new([a, draw.tensor(&[&batch[..], &[side, columns]].concat())], |x| x[0].solve(&x[1]))
        }),
        row("solve_triangular", SINGLE, |draw| {
            let (batch, [side, columns]) = sizes(draw);
            let all = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];
            let (a, triangle) = (dominant(draw, &batch, [side; 2]), all[draw.rng.usize(..4)]);
            Case::new([a, draw.tensor(&[side, columns])], move |x| x[0].solve_triangular(&x[1], triangle))
        }),
        row("inv", SINGLE, |draw| Case::new([square(draw, shuffled)], |x| x[0].inv())),
        row("det", SINGLE, |draw| Case::new([square(draw, shuffled)], |x| (&x[0] * 0.25)?.det())),
        row("slogdet", SINGLE, |draw| Case::many([square(draw, shuffled)], |x, _| two(x[0].slogdet()))),
        row("cholesky", SINGLE, |draw| Case::new([square(draw, dominant)], |x| x[0].cholesky())),
        row("lu", SINGLE, |draw| Case::many([oblong(draw, shuffled)], |x, _| three(x[0].lu()))),
        row("qr", &[F32, F16], |draw| Case::many([oblong(draw, dominant)], |x, _| two(x[0].qr()))),
        row("eigh", SINGLE, |draw| Case::many([square(draw, dominant)], |x, _| two(x[0].eigh()))),
        row("svd", SINGLE, |draw| Case::many([oblong(draw, dominant)], |x, _| three(x[0].svd()))),
    ]
}

fn two(results: wspore::Result<(Tensor, Tensor)>) -> wspore::Result<Vec<Tensor>> {
    Ok(<[_; 2]>::from(results?).into())
}

fn three(results: wspore::Result<(Tensor, Tensor, Tensor)>) -> wspore::Result<Vec<Tensor>> {
    Ok(<[_; 3]>::from(results?).into())
}

/// The batch axes and two sides. The large ones are past a panel and past a team of one.
fn sizes(draw: &mut Draw) -> (Vec<usize>, [usize; 2]) {
    let mut all = match draw.size {
        Size::Large => vec![1, draw.rng.usize(33..=35), draw.rng.usize(33..=35)],
        _ => (0..draw.rng.usize(2..=4)).map(|axis| draw.rng.usize(1..=if axis < 2 { 5 } else { 2 })).rev().collect(),
    };
    if draw.size == Size::Empty {
        let axis = draw.rng.usize(..all.len());
        all[axis] = 0;
    }
    let sides = all.split_off(all.len() - 2);
    (all, [sides[0], sides[1]])
}

type Maker = fn(&mut Draw, &[usize], [usize; 2]) -> Tensor;

fn square(draw: &mut Draw, make: Maker) -> Tensor {
    let (batch, [side, _]) = sizes(draw);
    make(draw, &batch, [side; 2])
}

fn oblong(draw: &mut Draw, make: Maker) -> Tensor {
    let (batch, sides) = sizes(draw);
    make(draw, &batch, sides)
}

/// A positive diagonal whose elements stand apart and outweigh the rest, so that pivots, spectra and signs are clear.
fn dominant(draw: &mut Draw, batch: &[usize], [rows, columns]: [usize; 2]) -> Tensor {
    let (shape, side) = ([batch, &[rows, columns]].concat(), rows.max(columns) as f64);
    let element = |at: usize| {
        let (row, column) = (at / columns % rows, at % columns);
        if row == column { 1.0 + 6.0 * row as f64 / side } else { (draw.rng.f64() - 0.5) / side }
    };
    let values = (0..shape.iter().product()).map(element).collect();
    draw.upload(&Values::Floats(values), &shape, draw.dtype)
}

fn shuffled(draw: &mut Draw, batch: &[usize], sides: [usize; 2]) -> Tensor {
    let mut order: Vec<_> = (0..sides[0] as i32).collect();
    draw.rng.shuffle(&mut order);
    let order = Tensor::new([sides[0]], order, &draw.host).expect("an order uploads");
    dominant(draw, batch, sides).gather(&order, -2).expect("the rows exist")
}
