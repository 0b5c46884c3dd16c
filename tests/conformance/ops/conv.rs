use wspore::{Align, Conv3dOptions, ConvOptions, Pool3dOptions, PoolOptions, ResizeOptions, Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let single = |key| attrs.get::<[usize; 1]>(key)[0];
    let pair = |key| attrs.get::<[usize; 2]>(key);
    let triple = |key| attrs.get::<[usize; 3]>(key);
    let float = |key| attrs.float(key) as f32;
    let sliding = || ConvOptions::default().stride(pair("stride")).dilation(pair("dilation"));
    let conv = || sliding().groups(attrs.get("groups"));
    let conv3d =
        || Conv3dOptions::default().stride(triple("stride")).dilation(triple("dilation")).groups(attrs.get("groups"));
    let pool =
        || PoolOptions::default().stride(pair("stride")).padding(pair("padding")).ceil_mode(attrs.get("ceil_mode"));
    let pool3d = || {
        Pool3dOptions::default().stride(triple("stride")).padding(triple("padding")).ceil_mode(attrs.get("ceil_mode"))
    };
    let flag = |key, usual: bool| attrs.optional(key).map_or(usual, |value| value == true);
    let align = |half_pixel| match (flag("align_corners", false), flag("half_pixel", half_pixel)) {
        (true, _) => Align::Corners,
        (false, true) => Align::Edges,
        (false, false) => Align::Origins,
    };
    let antialiased = |options: ResizeOptions| x[0].resize(pair("size"), options.align(align(true)).antialias(true));
    one(match op {
        "matmul" => x[0].matmul(&x[1]),
        "conv2d" => x[0].conv2d(&x[1], conv().padding(attrs.get::<[[usize; 2]; 2]>("padding"))),
        "conv3d" => x[0].conv3d(&x[1], conv3d().padding(attrs.get::<[[usize; 2]; 3]>("padding"))),
        "conv_transpose1d" => {
            let options = ConvOptions::default().stride(single("stride")).dilation(single("dilation"));
            let options = options.padding(single("padding")).output_padding(single("output_padding"));
            x[0].conv_transpose1d(&x[1], options.groups(attrs.get("groups")))
        }
        "conv_transpose2d" => {
            x[0].conv_transpose2d(&x[1], conv().padding(pair("padding")).output_padding(pair("output_padding")))
        }
        "conv_transpose3d" => {
            x[0].conv_transpose3d(&x[1], conv3d().padding(triple("padding")).output_padding(triple("output_padding")))
        }
        "unfold" => x[0].unfold(pair("kernel"), sliding().padding(pair("padding"))),
        "fold" => x[0].fold(pair("size"), pair("kernel"), sliding().padding(pair("padding"))),
        "max_pool2d" => x[0].max_pool2d(pair("kernel"), pool().dilation(pair("dilation"))),
        "max_pool2d_with_indices" => {
            let both = x[0].max_pool2d_with_indices(pair("kernel"), pool().dilation(pair("dilation")));
            return Some(both.map(|(values, indices)| vec![values, indices]));
        }
        "max_pool3d" => x[0].max_pool3d(triple("kernel"), pool3d().dilation(triple("dilation"))),
        "avg_pool2d" => x[0].avg_pool2d(pair("kernel"), pool().count_padding(attrs.get("count_padding"))),
        "avg_pool3d" => x[0].avg_pool3d(triple("kernel"), pool3d().count_padding(attrs.get("count_padding"))),
        "adaptive_avg_pool2d" => x[0].adaptive_avg_pool2d(pair("size")),
        "adaptive_avg_pool3d" => x[0].adaptive_avg_pool3d(triple("size")),
        "adaptive_max_pool2d" => x[0].adaptive_max_pool2d(pair("size")),
        "adaptive_max_pool3d" => x[0].adaptive_max_pool3d(triple("size")),
        "resize_nearest" => match align(false) {
            Align::Origins => x[0].resize_nearest(pair("size")),
            align => x[0].resize(pair("size"), ResizeOptions::nearest().align(align)),
        },
        "resize_bilinear" if flag("antialias", false) => antialiased(ResizeOptions::linear()),
        "resize_bilinear" => x[0].resize_bilinear(pair("size"), align(true)),
        "resize_bicubic" if flag("antialias", false) => antialiased(ResizeOptions::cubic()),
        "resize_bicubic" => x[0].resize_bicubic(pair("size"), align(true)),
        "resize_trilinear" => x[0].resize_trilinear(triple("size"), align(true)),
        "local_response_norm" => x[0].local_response_norm(attrs.get("size"), float("alpha"), float("beta"), float("k")),
        _ => return None,
    })
}
