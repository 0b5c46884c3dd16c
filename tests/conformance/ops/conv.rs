use wspore::{Align, ConvOptions, PoolOptions, Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let pair = |key| attrs.get::<[usize; 2]>(key);
    let conv = || ConvOptions::default().stride(pair("stride")).dilation(pair("dilation")).groups(attrs.get("groups"));
    let pool =
        || PoolOptions::default().stride(pair("stride")).padding(pair("padding")).ceil_mode(attrs.get("ceil_mode"));
    one(match op {
        "matmul" => x[0].matmul(&x[1]),
        "conv2d" => x[0].conv2d(&x[1], conv().padding(attrs.get::<[[usize; 2]; 2]>("padding"))),
        "conv_transpose2d" => {
            x[0].conv_transpose2d(&x[1], conv().padding(pair("padding")).output_padding(pair("output_padding")))
        }
        "max_pool2d" => x[0].max_pool2d(pair("kernel"), pool().dilation(pair("dilation"))),
        "avg_pool2d" => x[0].avg_pool2d(pair("kernel"), pool().count_padding(attrs.get("count_padding"))),
        "resize_nearest" => x[0].resize_nearest(pair("size")),
        "resize_bilinear" => {
            x[0].resize_bilinear(pair("size"), if attrs.get("align_corners") { Align::Corners } else { Align::Edges })
        }
        _ => return None,
    })
}
