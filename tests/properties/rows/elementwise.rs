use wspore::{Result, Tensor};

use super::{Case, NUMBERS, Row, row};

fn binary(name: &'static str, op: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Row {
    row(name, NUMBERS, move |draw| {
        let shape = draw.shape(0..=8);
        let other = draw.broadcastable(&shape);
        Case::new([draw.tensor(&shape), draw.tensor(&other)], move |x| op(&x[0], &x[1])).order(2)
    })
}

pub fn rows() -> Vec<Row> {
    vec![binary("add", |a, b| a + b), binary("sub", |a, b| a - b), binary("mul", |a, b| a * b)]
}
