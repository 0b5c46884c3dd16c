use wspore::DType::*;
use wspore::{Align, ConvOptions, PoolOptions, Tensor};

use super::{Case, FLOATS, NUMBERS, Row, row};
use crate::draw::{Draw, Size};

pub fn rows() -> Vec<Row> {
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
