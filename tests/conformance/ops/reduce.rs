use wspore::{Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "sum" => x[0].sum(axes(attrs)),
        _ => return None,
    })
}

fn axes(attrs: &Attrs) -> wspore::Axes {
    let axes: Vec<isize> = attrs.get("axes");
    if attrs.get("keep_dims") { wspore::KeepDims(axes).into() } else { axes.into() }
}
