use wspore::DType::*;
use wspore::{Align, Conv3dOptions, ConvOptions, Pool3dOptions, PoolOptions, ResizeOptions, Tensor};

use super::{Case, FLOATS, NUMBERS, Row, row};
use crate::draw::{Draw, Size};

pub fn rows() -> Vec<Row> {
    [products_and_images, volumes_and_patches, resizes].iter().flat_map(|rows| rows()).collect()
}

fn products_and_images() -> Vec<Row> {
    vec![
        row("matmul", NUMBERS, |draw| {
            let shape = draw.shape(3..=6);
            let (batch, &[m, k, n]) = shape.split_last_chunk().expect("the rank is 3 or more");
            let [a, b] = [[m, k], [k, n]].map(|matrix| [draw.broadcastable(batch), matrix.to_vec()].concat());
            matmul(draw, &a, &b)
        }),
        row("matmul_vector", &[F32], |draw| {
            let shape = draw.shape(1..=3);
            if draw.rng.bool() {
                matmul(draw, &shape, &shape[shape.len() - 1..])
            } else {
                matmul(draw, &[shape[shape.len().saturating_sub(2)]], &shape)
            }
        }),
        row("matmul_tiles", &[F32, I16], |draw| {
            let [m, k, n] = [17..70, 1..30, 30..80].map(|sizes| draw.rng.usize(sizes));
            matmul(draw, &[2, m, k], &[2, k, n])
        }),
        // Each factor lies along k or across it, in whole quads that way and in any size the other.
        row("matmul_of_quads", &[F32, F16, U8], |draw| {
            let turned = [draw.rng.bool(), draw.rng.bool()];
            let mut size = |is_whole| draw.rng.usize(17..40).next_multiple_of(if is_whole { 4 } else { 1 });
            let [m, k, n] = [size(turned[0]), size(!turned[0] || turned[1]), size(!turned[1])];
            let shapes = [if turned[0] { [2, k, m] } else { [2, m, k] }, if turned[1] { [1, n, k] } else { [1, k, n] }];
            Case::new(shapes.map(|shape| draw.tensor(&shape)), move |x| {
                let factor = |at: usize| x[at].transpose(1, if turned[at] { 2 } else { 1 });
                factor(0)?.matmul(&factor(1)?)
            })
        }),
        row("matmul_cooperative", &[F16], |draw| {
            let [m, k, n] = [(); 3].map(|()| if draw.rng.bool() { 64 } else { draw.rng.usize(48..80) });
            let batch = if draw.size == Size::Small { vec![] } else { vec![2] };
            matmul(draw, &[batch, vec![m, k]].concat(), &[k, n]).order(0)
        }),
        row("matmul_few_rows", &[F32], |draw| {
            let (m, long) = ([1, 1, 3, 7][draw.rng.usize(..4)], draw.rng.usize(128..200));
            let (k, n) = if draw.rng.bool() { (long, 17) } else { (17, long) };
            matmul(draw, &[m, k], &[k, n])
        }),
        row("matmul_long", &[F32, F16], |draw| {
            let k = draw.rng.usize(2048..2200);
            matmul(draw, &[1, k], &[k, 2]).order(0)
        }),
        row("matmul_long_of_quads", &[F16], |draw| {
            let k = draw.rng.usize(2048..2200);
            matmul(draw, &[2, k], &[k, 4]).order(0)
        }),
        // Enough tiles for the shape whose lanes load 16 bytes of each factor.
        row("matmul_of_octets", &[F16], |draw| matmul(draw, &[48, 24, 8], &[48, 8, 24]).order(0)),
        row("conv2d", FLOATS, |draw| {
            let conv = Conv::draw(draw);
            let x = small_images(draw, conv.weight[1] * conv.groups);
            Case::new([x, draw.tensor(&conv.weight)], move |x| x[0].conv2d(&x[1], conv.options))
        }),
        row("conv_transpose2d", &[F32], |draw| {
            let conv = Conv::draw(draw);
            let x = small_images(draw, conv.weight[0]);
            let options = conv.options.output_padding(conv.stride.map(|stride| draw.rng.usize(..stride)));
            Case::new([x, draw.tensor(&conv.weight)], move |x| x[0].conv_transpose2d(&x[1], options))
        }),
        row("conv2d_tiles", &[F32], |draw| {
            let options = ConvOptions::default().stride(draw.rng.usize(1..=2)).padding(1);
            Case::new([draw.tensor(&[1, 17, 7, 8]), draw.tensor(&[18, 17, 3, 2])], move |x| x[0].conv2d(&x[1], options))
        }),
        row("conv1d", &[F32], |draw| {
            let (shape, size) = (draw.shape(3..=3), draw.rng.usize(1..=2));
            let options = ConvOptions::default().stride(draw.rng.usize(1..=2)).padding(1);
            Case::new([draw.tensor(&shape), draw.tensor(&[1, shape[1], size])], move |x| x[0].conv1d(&x[1], options))
        }),
        row("max_pool2d", FLOATS, |draw| {
            let (shape, kernel, options) = pool(draw);
            let options = options.dilation(pair(draw, 1, 2));
            Case::new([draw.distinct(&shape)], move |x| x[0].max_pool2d(kernel, options)).exact()
        }),
        row("avg_pool2d", FLOATS, |draw| {
            let (shape, kernel, options) = pool(draw);
            let options = options.count_padding(draw.rng.bool());
            Case::new([draw.tensor(&shape)], move |x| x[0].avg_pool2d(kernel, options))
        }),
        row("pool_in_two_passes", &[F32], |draw| {
            let options = PoolOptions::default().stride(pair(draw, 1, 3)).padding(pair(draw, 0, 2));
            Case::many([draw.distinct(&[1, 1, 36, 38])], move |x, _| {
                Ok(vec![x[0].avg_pool2d([33, 35], options)?, x[0].max_pool2d([33, 35], options)?])
            })
        }),
        row("resize_nearest", &[F32, F16, U8, I64, Bool], |draw| {
            let (shape, size) = (images(draw, 1), pair(draw, 1, 12));
            Case::new([draw.tensor(&shape)], move |x| x[0].resize_nearest(size)).exact()
        }),
        row("resize_bilinear", FLOATS, |draw| {
            let (shape, size, align) = (images(draw, 1), pair(draw, 1, 12), align(draw));
            Case::new([draw.tensor(&shape)], move |x| x[0].resize_bilinear(size, align))
        }),
        row("resize_in_two_passes", &[F32], |draw| {
            let (size, align) = (pair(draw, 35, 45), align(draw));
            Case::many([draw.tensor(&[1, 1, 1, 2]), draw.tensor(&[1, 1, 1, 1])], move |x, _| {
                Ok(vec![x[0].resize_bilinear(size, align)?, x[1].resize_nearest(size)?])
            })
        }),
    ]
}

fn volumes_and_patches() -> Vec<Row> {
    vec![
        row("conv3d", &[F32], |draw| {
            let (weight, options) = conv3d(draw, 1);
            let x = volumes(draw, weight[1] * 2, 3);
            Case::new([draw.tensor(&x), draw.tensor(&weight)], move |x| x[0].conv3d(&x[1], options))
        }),
        row("conv_transpose3d", &[F32], |draw| {
            let (weight, options) = conv3d(draw, 0);
            let x = volumes(draw, weight[0], 1).map(|size| size.min(3));
            Case::new([draw.tensor(&x), draw.tensor(&weight)], move |x| x[0].conv_transpose3d(&x[1], options))
        }),
        row("conv_transpose1d", &[F32], |draw| {
            let ([batch, channels, _, length], stride) = (images(draw, 3), draw.rng.usize(1..=3));
            let options = ConvOptions::default().stride(stride).padding(1).output_padding(stride - 1);
            let inputs = [draw.tensor(&[batch, channels, length]), draw.tensor(&[channels, 1, 2])];
            Case::new(inputs, move |x| x[0].conv_transpose1d(&x[1], options))
        }),
        row("unfold", &[F32, U8, I64], |draw| {
            let (shape, kernel, options) = patches(draw);
            Case::new([draw.tensor(&shape)], move |x| x[0].unfold(kernel, options)).exact()
        }),
        row("fold", &[F32], |draw| {
            let (shape, kernel, options) = patches(draw);
            let unfolded = draw.tensor(&shape).unfold(kernel, options).expect("the kernel fits");
            Case::new([draw.tensor(unfolded.shape())], move |x| x[0].fold([shape[2], shape[3]], kernel, options))
        }),
        row("max_pool2d_with_indices", &[F32], |draw| {
            let (shape, kernel, options) = pool(draw);
            Case::many([draw.distinct(&shape)], move |x, _| {
                x[0].max_pool2d_with_indices(kernel, options).map(|(values, indices)| vec![values, indices])
            })
            .exact()
        }),
        row("max_pool3d", &[F32], |draw| {
            let (shape, kernel, options) = pool3d(draw);
            let options = options.dilation([draw.rng.usize(1..=2), 1, 1]);
            Case::new([draw.distinct(&shape)], move |x| x[0].max_pool3d(kernel, options)).exact()
        }),
        row("avg_pool3d", &[F32], |draw| {
            let (shape, kernel, options) = pool3d(draw);
            let options = options.count_padding(draw.rng.bool());
            Case::new([draw.tensor(&shape)], move |x| x[0].avg_pool3d(kernel, options))
        }),
        row("adaptive_avg_pool2d", &[F32], |draw| {
            let (shape, size) = (images(draw, 1), pair(draw, 1, 7));
            Case::new([draw.tensor(&shape)], move |x| x[0].adaptive_avg_pool2d(size))
        }),
        row("adaptive_avg_pool3d", &[F32], |draw| {
            let (shape, size) = (volumes(draw, 2, 1), triple(draw, 1, 4));
            Case::new([draw.tensor(&shape)], move |x| x[0].adaptive_avg_pool3d(size))
        }),
        row("adaptive_max_pool2d", &[F32], |draw| {
            let (shape, size) = (images(draw, 1), pair(draw, 1, 7));
            Case::new([draw.distinct(&shape)], move |x| x[0].adaptive_max_pool2d(size)).exact()
        }),
        row("adaptive_max_pool3d", &[F32], |draw| {
            let (shape, size) = (volumes(draw, 2, 1), triple(draw, 1, 4));
            Case::new([draw.distinct(&shape)], move |x| x[0].adaptive_max_pool3d(size)).exact()
        }),
        row("pool_in_parts", &[F32], |draw| {
            let length = draw.rng.usize(1100..1200);
            Case::many([draw.distinct(&[1, 1, 1, length])], move |x, _| {
                Ok(vec![x[0].adaptive_avg_pool2d(1)?, x[0].adaptive_max_pool2d(1)?])
            })
            .order(0)
        }),
        row("max_pool_of_distant_taps", &[F32], |draw| {
            let options = PoolOptions::default().stride([1, draw.rng.usize(1..=2)]).dilation([1, 29]).padding([0, 3]);
            Case::new([draw.distinct(&[1, 2, 2, 60])], move |x| x[0].max_pool2d([1, 2], options)).exact()
        }),
        row("local_response_norm", &[F32], |draw| {
            let (shape, size) = (draw.shape(3..=4), draw.rng.usize(1..=5));
            Case::new([draw.tensor(&shape)], move |x| x[0].local_response_norm(size, 0.5, 0.75, 2.0)).order(0)
        }),
    ]
}

fn resizes() -> Vec<Row> {
    let antialiased = |options: ResizeOptions| {
        move |draw: &mut Draw| {
            let (shape, size) = (images(draw, 3), pair(draw, 1, 6));
            Case::new([draw.tensor(&shape)], move |x| x[0].resize(size, options.antialias(true))).order(0)
        }
    };
    vec![
        row("resize_nearest_volumes", &[F32], |draw| {
            let (shape, size, align) = (volumes(draw, 2, 1), triple(draw, 1, 6), any_align(draw));
            Case::new([draw.tensor(&shape)], move |x| x[0].resize(size, ResizeOptions::nearest().align(align))).exact()
        }),
        row("resize_trilinear", &[F32], |draw| {
            let (shape, size, align) = (volumes(draw, 2, 1), triple(draw, 1, 6), any_align(draw));
            Case::new([draw.tensor(&shape)], move |x| x[0].resize_trilinear(size, align))
        }),
        row("resize_bicubic", &[F32], |draw| {
            let (shape, size, align) = (images(draw, 1), pair(draw, 1, 12), any_align(draw));
            Case::new([draw.tensor(&shape)], move |x| x[0].resize_bicubic(size, align))
        }),
        row("resize_antialiased_linear", &[F32], antialiased(ResizeOptions::linear())),
        row("resize_antialiased_cubic", &[F32], antialiased(ResizeOptions::cubic())),
    ]
}

fn matmul(draw: &mut Draw, a: &[usize], b: &[usize]) -> Case {
    Case::new([draw.tensor(a), draw.tensor(b)], |x| x[0].matmul(&x[1]))
}

fn pair(draw: &mut Draw, least: usize, most: usize) -> [usize; 2] {
    [(); 2].map(|()| draw.rng.usize(least..=most))
}

/// A shape of images whose sides are at least `least`.
fn images(draw: &mut Draw, least: usize) -> [usize; 4] {
    let [height, width] = if draw.size == Size::Large { pair(draw, 13, 19) } else { pair(draw, least, least + 4) };
    [if draw.size == Size::Empty { 0 } else { 2 }, draw.rng.usize(1..=3), height, width]
}

fn pool(draw: &mut Draw) -> ([usize; 4], [usize; 2], PoolOptions) {
    let kernel = pair(draw, 1, 3);
    let padding = kernel.map(|size| draw.rng.usize(..=size / 2));
    let options = PoolOptions::default().stride(pair(draw, 1, 3)).padding(padding).ceil_mode(draw.rng.bool());
    (images(draw, 5), kernel, options)
}

#[derive(Clone, Copy)]
struct Conv {
    weight: [usize; 4],
    stride: [usize; 2],
    groups: usize,
    options: ConvOptions,
}

impl Conv {
    fn draw(draw: &mut Draw) -> Self {
        let ([filters, channels], [height, width]) = (pair(draw, 1, 2), pair(draw, 1, 3));
        let (stride, groups) = (pair(draw, 1, 3), draw.rng.usize(1..=2));
        let options = ConvOptions::default().stride(stride).dilation(pair(draw, 1, 2)).groups(groups);
        let options = options.padding([pair(draw, 0, 2), pair(draw, 0, 2)]);
        Self { weight: [filters * groups, channels, height, width], stride, groups, options }
    }
}

/// Small enough that a transposed convolution's result fits the device with small bindings.
fn small_images(draw: &mut Draw, channels: usize) -> Tensor {
    let batch = match draw.size {
        Size::Empty => 0,
        Size::Small => 1,
        Size::Large => 2,
    };
    let [height, width] = pair(draw, 5, 7);
    draw.tensor(&[batch, channels, height, width])
}

fn align(draw: &mut Draw) -> Align {
    if draw.rng.bool() { Align::Corners } else { Align::Edges }
}

fn any_align(draw: &mut Draw) -> Align {
    [Align::Edges, Align::Corners, Align::Origins][draw.rng.usize(..3)]
}

fn triple(draw: &mut Draw, least: usize, most: usize) -> [usize; 3] {
    [(); 3].map(|()| draw.rng.usize(least..=most))
}

/// A shape of volumes whose sides are at least `least`.
fn volumes(draw: &mut Draw, channels: usize, least: usize) -> [usize; 5] {
    let is_large = draw.size == Size::Large;
    let [depth, height, width] = if is_large { triple(draw, 5, 7) } else { triple(draw, least, least + 2) };
    [if draw.size == Size::Empty { 0 } else { 1 + usize::from(is_large) }, channels, depth, height, width]
}

/// The shape of a weight of two groups, and options that pad by up to `padding`.
fn conv3d(draw: &mut Draw, padding: usize) -> ([usize; 5], Conv3dOptions) {
    let [depth, height, width] = triple(draw, 1, 2);
    let options = Conv3dOptions::default().stride(triple(draw, 1, 3)).dilation(triple(draw, 1, 2)).groups(2);
    ([2, 1, depth, height, width], options.padding([(); 3].map(|()| pair(draw, 0, padding))))
}

fn pool3d(draw: &mut Draw) -> ([usize; 5], [usize; 3], Pool3dOptions) {
    let kernel = [draw.rng.usize(1..=2), draw.rng.usize(1..=3), draw.rng.usize(1..=3)];
    let padding = kernel.map(|size| draw.rng.usize(..=size / 2));
    let options = Pool3dOptions::default().stride(triple(draw, 1, 3)).padding(padding).ceil_mode(draw.rng.bool());
    (volumes(draw, 2, 3), kernel, options)
}

fn patches(draw: &mut Draw) -> ([usize; 4], [usize; 2], ConvOptions) {
    let [height, width] = pair(draw, 5, 7);
    let options = ConvOptions::default().stride(pair(draw, 1, 3)).dilation(pair(draw, 1, 2));
    let options = options.padding([pair(draw, 0, 1), pair(draw, 0, 1)]);
    ([images(draw, 1)[0], draw.rng.usize(1..=2), height, width], pair(draw, 1, 3), options)
}
