use wspore::{Order, Result, SearchSide, Tensor};

use super::reduce::kept;
use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let sorted = match op {
        "cumsum" => return one(x[0].cumsum(attrs.get("axis"))),
        "cumprod" => return one(x[0].cumprod(attrs.get("axis"))),
        "logcumsumexp" => return one(x[0].logcumsumexp(attrs.get("axis"))),
        "cummax" => x[0].cummax(attrs.get("axis")),
        "cummin" => x[0].cummin(attrs.get("axis")),
        "median" => x[0].median(kept(vec![attrs.get("axis")], attrs)),
        "searchsorted" => {
            return one(x[0].searchsorted(&x[1], if attrs.get("right") { SearchSide::Right } else { SearchSide::Left }));
        }
        "sort" => {
            x[0].sort(attrs.get("axis"), if attrs.get("descending") { Order::Descending } else { Order::Ascending })
        }
        "top_k" if attrs.get("largest") => x[0].top_k(attrs.get("k"), attrs.get("axis")),
        "top_k" => x[0].bottom_k(attrs.get("k"), attrs.get("axis")),
        _ => return None,
    };
    Some(sorted.map(|(values, positions)| vec![values, positions]))
}
