use wspore::{Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let sorted = match op {
        "cumsum" => return one(x[0].cumsum(attrs.get("axis"))),
        "sort" => x[0].sort(attrs.get("axis"), attrs.get("descending")),
        "top_k" => x[0].top_k(attrs.get("k"), attrs.get("axis"), attrs.get("largest")),
        _ => return None,
    };
    Some(sorted.map(|(values, positions)| vec![values, positions]))
}
