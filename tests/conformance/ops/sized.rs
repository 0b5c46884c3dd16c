//! The ops that read the size of their result, in the two forms that a browser can use. Any other op runs as usual.

use serde_json::Value;
use wspore::{Device, Result, Tensor};

use super::Attrs;
use super::index::parts;

/// A function with one of these cannot replay, unless it is told the size.
pub const READ_THEIR_SIZE: &[&str] =
    &["dynamic_stitch", "dynamic_partition", "nonzero", "masked_select", "unique", "nms"];

pub async fn run_async(op: &str, x: &[Tensor], json: &Value, device: &Device) -> Result<Vec<Tensor>> {
    let (attrs, (indices, data)) = (Attrs::new(json, device), x.split_at(x.len() / 2));
    attrs.finish(match op {
        "dynamic_stitch" => Tensor::dynamic_stitch_async(indices, data).await.map(|merged| vec![merged]),
        "dynamic_partition" => x[0].dynamic_partition_async(&x[1], attrs.get("parts")).await,
        "nonzero" => x[0].nonzero_async().await.map(|found| vec![found]),
        "masked_select" => x[0].masked_select_async(&x[1]).await.map(|kept| vec![kept]),
        "unique" => x[0].unique_async().await.map(parts),
        "nms" => x[0].nms_async(&x[1], attrs.float("threshold") as f32).await.map(|kept| vec![kept]),
        _ => return super::run(op, x, json, device),
    })
}

/// `sizes` are the lengths of the async form's results. Where that failed there are none, and the op gets room for
/// all of its input, so that it does not fail for want of room instead.
pub fn run(op: &str, x: &[Tensor], json: &Value, sizes: Option<&Vec<usize>>, device: &Device) -> Result<Vec<Tensor>> {
    let (attrs, (indices, data)) = (Attrs::new(json, device), x.split_at(x.len() / 2));
    let size = |result: usize| sizes.map_or_else(|| x.iter().map(Tensor::len).sum(), |sizes| sizes[result]);
    attrs.finish(match op {
        "dynamic_stitch" => Tensor::dynamic_stitch_sized(indices, data, size(0)).map(|merged| vec![merged]),
        "dynamic_partition" => {
            let sizes: Vec<_> = (0..attrs.get("parts")).map(size).collect();
            x[0].dynamic_partition_sized(&x[1], sizes).map(|(parts, _)| parts)
        }
        "nonzero" => x[0].nonzero_sized(size(0)).map(|(found, _)| vec![found]),
        "masked_select" => x[0].masked_select_sized(&x[1], size(0)).map(|(kept, _)| vec![kept]),
        "unique" => x[0].unique_sized(size(0)).map(|(unique, _)| parts(unique)),
        "nms" => x[0].nms_sized(&x[1], attrs.float("threshold") as f32, size(0)).map(|(kept, _)| vec![kept]),
        _ => return super::run(op, x, json, device),
    })
}
