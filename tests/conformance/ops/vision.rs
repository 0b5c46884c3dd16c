use wspore::{Result, Tensor};

use super::Attrs;

pub fn run(_op: &str, _x: &[Tensor], _attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    None
}
