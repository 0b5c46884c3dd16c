use wspore::{Result, Tensor, Triangle};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let two = |(a, b)| vec![a, b];
    let three = |(a, b, c)| vec![a, b, c];
    match op {
        "solve" => one(x[0].solve(&x[1])),
        "solve_triangular" => {
            let triangle = match (attrs.get("upper"), attrs.get("unit_diagonal")) {
                (false, false) => Triangle::Lower,
                (true, false) => Triangle::Upper,
                (false, true) => Triangle::UnitLower,
                (true, true) => Triangle::UnitUpper,
            };
            one(x[0].solve_triangular(&x[1], triangle))
        }
        "inv" => one(x[0].inv()),
        "det" => one(x[0].det()),
        "cholesky" => one(x[0].cholesky()),
        "slogdet" => Some(x[0].slogdet().map(two)),
        "qr" => Some(x[0].qr().map(two)),
        "eigh" => Some(x[0].eigh().map(two)),
        "lu" => Some(x[0].lu().map(three)),
        "svd" => Some(x[0].svd().map(three)),
        _ => None,
    }
}
