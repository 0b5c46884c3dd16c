use wspore::{Axes, KeepAxes, Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "sum" => x[0].sum(axes(attrs)),
        "mean" => x[0].mean(axes(attrs)),
        "prod" => x[0].prod(axes(attrs)),
        "max" => x[0].max(axes(attrs)),
        "min" => x[0].min(axes(attrs)),
        "any" => x[0].any(axes(attrs)),
        "all" => x[0].all(axes(attrs)),
        "logsumexp" => x[0].logsumexp(axes(attrs)),
        "var" => x[0].var(axes(attrs), attrs.get("correction")),
        "argmax" => x[0].argmax(kept(vec![attrs.get("axis")], attrs)),
        "argmin" => x[0].argmin(kept(vec![attrs.get("axis")], attrs)),
        _ => return None,
    })
}

fn axes(attrs: &Attrs) -> Axes {
    kept(attrs.get("axes"), attrs)
}

pub fn kept(axes: Vec<isize>, attrs: &Attrs) -> Axes {
    if attrs.get("keep_dims") { KeepAxes(axes).into() } else { axes.into() }
}
