use wspore::nn::loss::{self, CrossEntropyOptions, Reduction};
use wspore::{AttentionOptions, Result, RotaryOptions, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let eps = || attrs.float("eps") as f32;
    one(match op {
        "softmax" => x[0].softmax(attrs.get("axis")),
        "log_softmax" => x[0].log_softmax(attrs.get("axis")),
        "layer_norm" => x[0].layer_norm(&x[1], &x[2], eps()),
        "rms_norm" => x[0].rms_norm(&x[1], eps()),
        "group_norm" => x[0].group_norm(&x[1], &x[2], attrs.get("groups"), eps()),
        "batch_norm" if x.len() == 3 => x[0].batch_norm(&x[1], &x[2], eps()).map(|(y, ..)| y),
        "batch_norm" => x[0].batch_norm_with(&x[1], &x[2], &x[3], &x[4], eps()),
        "attention" => {
            let options = AttentionOptions::default().causal(attrs.get("causal"));
            x[0].attention(&x[1], &x[2], x[3..].iter().fold(options, AttentionOptions::mask))
        }
        "rotary" => {
            let options = RotaryOptions::default().base(attrs.float("base") as f32);
            x[0].rotary(&x[1], options.interleaved(attrs.get("interleaved")))
        }
        "cross_entropy" => {
            let options = CrossEntropyOptions::default().ignore_index(attrs.get("ignore_index"));
            loss::cross_entropy(&x[0], &x[1], options.reduction(reduction(attrs)))
        }
        "binary_cross_entropy" => loss::binary_cross_entropy(&x[0], &x[1], reduction(attrs)),
        "binary_cross_entropy_with_logits" => {
            loss::weighted_binary_cross_entropy_with_logits(&x[0], &x[1], &x[2], reduction(attrs))
        }
        _ => return None,
    })
}

fn reduction(attrs: &Attrs) -> Reduction {
    match attrs.get::<String>("reduction").as_str() {
        "mean" => Reduction::Mean,
        "sum" => Reduction::Sum,
        "none" => Reduction::None,
        other => panic!("unknown reduction {other}"),
    }
}
