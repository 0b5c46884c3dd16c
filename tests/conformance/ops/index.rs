use wspore::{BagMode, BagOptions, Combine, Result, Tensor, Unique};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "gather" => x[0].gather(&x[1], attrs.get("axis")),
        "gather_nd" => x[0].gather_nd_batched(&x[1], attrs.get("batch_dims")),
        "gather_elements" => x[0].gather_elements(&x[1], attrs.get("axis")),
        "scatter_nd" => x[0].scatter_nd(&x[1], &x[2], combine(attrs)),
        "scatter_elements" => x[0].scatter_elements(&x[1], &x[2], attrs.get("axis"), combine(attrs)),
        "segment_sum" => x[0].segment_sum(&x[1], attrs.get("segments")),
        "segment_max" => x[0].segment_max(&x[1], attrs.get("segments")),
        "segment_min" => x[0].segment_min(&x[1], attrs.get("segments")),
        "bincount" => x[0].bincount(attrs.get("bins")),
        "histogram" => x[0].histogram(attrs.get("bins"), attrs.float("min") as f32..=attrs.float("max") as f32),
        "embedding_bag" => {
            x[0].embedding_bag(&x[1], &x[2], x[3..].iter().fold(bag_mode(attrs).into(), BagOptions::weights))
        }
        "reverse_sequence" => x[0].reverse_sequence(&x[1], attrs.get("axis"), attrs.get("batch_axis")),
        "dynamic_stitch" => Tensor::dynamic_stitch(&x[..x.len() / 2], &x[x.len() / 2..]),
        "dynamic_partition" => return Some(x[0].dynamic_partition(&x[1], attrs.get("parts"))),
        "nonzero" => x[0].nonzero(),
        "masked_select" => x[0].masked_select(&x[1]),
        "unique" => return Some(x[0].unique().map(parts)),
        _ => return None,
    })
}

fn combine(attrs: &Attrs) -> Combine {
    match attrs.get::<String>("reduce").as_str() {
        "replace" => Combine::Replace,
        "add" => Combine::Add,
        "mul" => Combine::Mul,
        "max" => Combine::Max,
        "min" => Combine::Min,
        other => panic!("unknown reduction {other}"),
    }
}

fn bag_mode(attrs: &Attrs) -> BagMode {
    match attrs.get::<String>("mode").as_str() {
        "sum" => BagMode::Sum,
        "mean" => BagMode::Mean,
        "max" => BagMode::Max,
        other => panic!("unknown mode {other}"),
    }
}

pub fn parts(unique: Unique) -> Vec<Tensor> {
    vec![unique.values, unique.inverse, unique.counts]
}
