use wspore::{Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], _attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "matmul" => x[0].matmul(&x[1]),
        _ => return None,
    })
}
