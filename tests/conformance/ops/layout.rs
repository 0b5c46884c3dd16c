use wspore::{Block, PadMode, RepeatCounts, Result, Scalar, Slice, Tensor};

use super::{Attrs, one};
use crate::case::{dtype, float, integer};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "full" => {
            let value = scalar(attrs, "value").cast(dtype(&attrs.raw("dtype")));
            Tensor::full(attrs.get::<Vec<usize>>("shape"), value, attrs.device)
        }
        "arange" => {
            let dtype = dtype(&attrs.raw("dtype"));
            let [start, stop, step] = ["start", "stop", "step"].map(|key| scalar(attrs, key).cast(dtype));
            Tensor::arange(start, stop, step, attrs.device)
        }
        "one_hot" => x[0].one_hot(attrs.get("depth"), dtype(&attrs.raw("dtype"))),
        "reshape" => {
            let sizes = attrs.get::<Vec<isize>>("shape").into_iter();
            x[0].reshape(sizes.map(|size| if size == -1 { wspore::INFER } else { size as usize }).collect::<Vec<_>>())
        }
        "permute" => x[0].permute(attrs.get::<Vec<isize>>("axes")),
        "broadcast_to" => x[0].broadcast_to(attrs.get::<Vec<usize>>("shape")),
        "slice" => {
            let ranges = attrs.get::<Vec<(Option<isize>, Option<isize>, isize)>>("ranges");
            x[0].slice(ranges.into_iter().map(|(start, stop, step)| Slice::new(start, stop, step)).collect::<Vec<_>>())
        }
        "concat" => Tensor::concat(x, attrs.get("axis")),
        "stack" => Tensor::stack(x, attrs.get("axis")),
        "split" => return Some(x[0].split(attrs.get::<Vec<usize>>("sizes"), attrs.get("axis"))),
        "tile" => x[0].tile(attrs.get::<Vec<usize>>("repeats")),
        "repeat_interleave" => x[0].repeat_interleave(repeat_counts(attrs), attrs.get("axis")),
        "flip" => x[0].flip(attrs.get::<Vec<isize>>("axes")),
        "roll" => x[0].roll(attrs.get("shift"), attrs.get("axis")),
        "tril" => x[0].tril(attrs.get("diagonal")),
        "triu" => x[0].triu(attrs.get("diagonal")),
        "diagonal" => x[0].diagonal(attrs.get("offset"), attrs.get("axes")),
        "diag_embed" => x[0].diag_embed(attrs.get("offset")),
        "pad" => x[0].pad(attrs.get::<Vec<[usize; 2]>>("widths"), pad_mode(attrs)),
        "depth_to_space" => x[0].depth_to_space(block(attrs)),
        "space_to_depth" => x[0].space_to_depth(block(attrs)),
        _ => return None,
    })
}

/// An attribute that is zero if it is left out.
fn scalar(attrs: &Attrs, key: &str) -> Scalar {
    match attrs.optional(key) {
        None => 0.into(),
        Some(value) if value.is_f64() || value.is_string() => float(&value).into(),
        Some(value) => value.as_u64().map_or_else(|| (integer(&value) as i64).into(), Scalar::from),
    }
}

fn repeat_counts(attrs: &Attrs) -> RepeatCounts {
    let repeats = attrs.raw("repeats");
    let count = |value| integer(value) as usize;
    repeats.as_array().map_or_else(|| count(&repeats).into(), |list| Vec::from_iter(list.iter().map(count)).into())
}

fn pad_mode(attrs: &Attrs) -> PadMode {
    match attrs.get::<String>("mode").as_str() {
        "constant" => PadMode::Constant(scalar(attrs, "value")),
        "edge" => PadMode::Edge,
        "reflect" => PadMode::Reflect,
        "symmetric" => PadMode::Symmetric,
        "wrap" => PadMode::Wrap,
        other => panic!("unknown mode {other}"),
    }
}

fn block(attrs: &Attrs) -> Block {
    match attrs.get::<String>("order").as_str() {
        "dcr" => Block::dcr(attrs.get("block")),
        "crd" => Block::crd(attrs.get("block")),
        other => panic!("unknown order {other}"),
    }
}
