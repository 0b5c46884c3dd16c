use wspore::DType::{self, *};
use wspore::{Result, Tensor, Triangle};

use super::{Case, Row, row};
use crate::draw::{Draw, Size};

/// Every factorisation casts to `f32` first, in the same way.
const SINGLE: &[DType] = &[F32];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Square,
    Oblong,
}

pub fn rows() -> Vec<Row> {
    use Kind::{Oblong, Square};
    vec![
        row("solve", &[F32, BF16], |draw| {
            let (batch, [side, columns]) = sizes(draw);
            let own = draw.broadcastable(&batch);
            let a = draw.tensor(&[&own[..], &[side; 2]].concat());
            let b = draw.tensor(&[&batch[..], &[side, columns]].concat());
            Case::new([a, b], |x| shuffled(&x[0])?.solve(&x[1]))
        }),
        row("solve_triangular", SINGLE, |draw| {
            let (batch, [side, columns]) = sizes(draw);
            let all = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];
            let (a, triangle) = (draw.tensor(&[&batch[..], &[side; 2]].concat()), all[draw.rng.usize(..4)]);
            let solve = move |x: &[Tensor]| dominant(&x[0])?.transpose(-2, -1)?.solve_triangular(&x[1], triangle);
            Case::new([a, draw.tensor(&[side, columns])], solve)
        }),
        of_one("inv", SINGLE, Square, |x| Ok(vec![shuffled(x)?.inv()?])),
        of_one("det", SINGLE, Square, |x| Ok(vec![(shuffled(x)? * 0.25)?.det()?])),
        of_one("slogdet", SINGLE, Square, |x| Ok(<[_; 2]>::from(shuffled(x)?.slogdet()?).into())),
        of_one("cholesky", SINGLE, Square, |x| Ok(vec![dominant(x)?.cholesky()?])),
        of_one("lu", SINGLE, Oblong, |x| Ok(<[_; 3]>::from(shuffled(x)?.lu()?).into())),
        of_one("qr", SINGLE, Oblong, |x| Ok(<[_; 2]>::from(shuffled(x)?.qr()?).into())),
        of_one("eigh", SINGLE, Square, |x| Ok(<[_; 2]>::from(dominant(x)?.eigh()?).into())),
        of_one("svd", SINGLE, Oblong, |x| Ok(<[_; 3]>::from(shuffled(x)?.svd()?).into())),
    ]
}

fn of_one(name: &'static str, dtypes: &'static [DType], kind: Kind, run: fn(&Tensor) -> Result<Vec<Tensor>>) -> Row {
    row(name, dtypes, move |draw| {
        let (batch, [rows, columns]) = sizes(draw);
        let sides = [rows, if kind == Kind::Square { rows } else { columns }];
        Case::many([draw.tensor(&[&batch[..], &sides].concat())], move |x, _| run(&x[0]))
    })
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

/// A little of `x` beside a positive diagonal whose elements stand apart, so that pivots, spectra and signs are clear.
fn dominant(x: &Tensor) -> Result<Tensor> {
    let &[.., rows, columns] = x.shape() else { unreachable!("these are matrices") };
    let side = rows.max(columns).max(1) as f32;
    let element = |at: usize| if at / columns == at % columns { 1.0 + 6.0 * (at % columns) as f32 / side } else { 0.0 };
    let diagonal = Tensor::new([rows, columns], Vec::from_iter((0..rows * columns).map(element)), x.device())?;
    (x * (0.25 / side))? + diagonal.cast(x.dtype())?
}

/// The same, in need of pivoting.
fn shuffled(x: &Tensor) -> Result<Tensor> {
    dominant(x)?.roll(2, -2)
}
