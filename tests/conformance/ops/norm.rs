use wspore::{CrossEntropyOptions, Reduction, Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "softmax" => x[0].softmax(attrs.get("axis")),
        "log_softmax" => x[0].log_softmax(attrs.get("axis")),
        "cross_entropy" => {
            let options = CrossEntropyOptions::default().ignore_index(attrs.get("ignore_index"));
            x[0].cross_entropy(&x[1], options.reduction(reduction(attrs)))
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
