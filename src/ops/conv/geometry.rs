//! The shapes of a convolution's three tensors.

use super::Conv3dOptions;
use super::image::{Extent, check_rank, each_axis, extent, pixel_at, pixels_in, shape_of};
use super::window::Window;
use crate::error::{Result, ensure};
use crate::layout::Shape;

/// One of the three tensors of a convolution. A transposed convolution goes from `Output` to `Input`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Input,
    Weight,
    Output,
}

impl Role {
    /// The tensors that this one is computed from, as the left and right factors of a product.
    pub fn sources(self) -> [Self; 2] {
        match self {
            Self::Output => [Self::Weight, Self::Input],
            Self::Input => [Self::Weight, Self::Output],
            Self::Weight => [Self::Output, Self::Input],
        }
    }
}

/// Shapes that have been checked against each other, as volumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Geometry {
    pub input: [usize; 5],
    pub weight: [usize; 5],
    pub output: [usize; 5],
    pub windows: [Window; 3],
    pub groups: usize,
    /// That of the tensors themselves.
    pub rank: usize,
}

fn volumes(items: usize, channels: usize, [depth, height, width]: Extent) -> [usize; 5] {
    [items, channels, depth, height, width]
}

impl Geometry {
    /// Checks what does not depend on the direction. `x` stands for both images until the caller replaces one.
    fn around(x: &[usize], weight: &[usize], options: Conv3dOptions, rank: usize) -> Result<Self> {
        let groups = options.groups;
        check_rank(x, rank)?;
        ensure!(weight.len() == rank, Shape, "weight {weight:?} needs rank {rank}");
        ensure!(groups > 0, Argument, "needs at least one group");
        ensure!(
            weight[0].is_multiple_of(groups),
            Shape,
            "the first axis of weight {weight:?} does not split into {groups} groups"
        );
        ensure!(!weight[2..].contains(&0), Shape, "the kernel of weight {weight:?} is empty");
        let windows = Window::of_kernel(extent(weight), options);
        let [x, weight] = [x, weight].map(|shape| volumes(shape[0], shape[1], extent(shape)));
        Ok(Self { input: x, weight, output: x, windows, groups, rank })
    }

    pub fn forward(x: &[usize], weight: &[usize], options: Conv3dOptions, rank: usize) -> Result<Self> {
        let geometry @ Self { input, windows, groups, .. } = Self::around(x, weight, options, rank)?;
        ensure!(options.output_padding == [0; 3], Argument, "only a transposed convolution takes output_padding");
        let channels = weight[1].saturating_mul(groups);
        ensure!(
            x[1] == channels,
            Shape,
            "input {x:?} needs {channels} channels for weight {weight:?}, groups = {groups}"
        );
        let size = |axis: usize| windows[axis].count(input[2 + axis], false);
        Ok(Self { output: [x[0], weight[0], size(0)?, size(1)?, size(2)?], ..geometry })
    }

    pub fn transposed(x: &[usize], weight: &[usize], options: Conv3dOptions, rank: usize) -> Result<Self> {
        let geometry @ Self { output, windows, groups, .. } = Self::around(x, weight, options, rank)?;
        ensure!(x[1] == weight[0], Shape, "input {x:?} needs {} channels for weight {weight:?}", weight[0]);
        let size = |axis: usize| {
            let (window, extra) = (windows[axis], options.output_padding[axis]);
            window.check(0)?;
            let most = window.stride.max(window.dilation);
            ensure!(extra < most, Argument, "output_padding {extra} must be less than the stride or dilation, {most}");
            ensure!(output[2 + axis] > 0, Shape, "the images of shape {x:?} are empty");
            let whole = (output[2 + axis] - 1).saturating_mul(window.stride).saturating_add(window.span() + extra);
            let cropped = window.padding[0] + window.padding[1];
            ensure!(cropped < whole, Shape, "padding {:?} crops all of a result of size {whole}", window.padding);
            window.check(whole - cropped).map(|()| whole - cropped)
        };
        Ok(Self { input: [x[0], weight[1].saturating_mul(groups), size(0)?, size(1)?, size(2)?], ..geometry })
    }

    pub fn shape(&self, role: Role) -> Shape {
        let volumes = [self.input, self.weight, self.output][role as usize];
        shape_of(&volumes, extent(&volumes), self.rank)
    }

    /// Calls `visit(input, weight, output, count)` for each row of `count` terms that share a weight, with where
    /// they start. Along a row the output moves by one, and the input by the stride.
    pub fn for_each_row(&self, mut visit: impl FnMut(usize, usize, usize, usize)) {
        let Self { input, weight, output, windows, groups, .. } = *self;
        let ([batch, channels, depth, height, width], [_, filters, out_depth, out_height, out_width]) = (input, output);
        let taps = pixels_in(extent(&weight));
        for tap in 0..taps {
            let [_, at @ ..] = pixel_at(tap, extent(&weight));
            let [slices, rows, columns] =
                each_axis(|axis| windows[axis].outputs(at[axis], input[2 + axis], output[2 + axis]));
            let read = |axis: usize, output| windows[axis].input(output, at[axis]);
            for out_plane in (0..batch * filters).filter(|_| !columns.is_empty()) {
                let (item, filter) = (out_plane / filters, out_plane % filters);
                for channel in 0..weight[1] {
                    let plane = item * channels + filter / (filters / groups) * weight[1] + channel;
                    let factor = (filter * weight[1] + channel) * taps + tap;
                    for z in slices.clone() {
                        for y in rows.clone() {
                            let from = ((plane * depth + read(0, z)) * height + read(1, y)) * width;
                            let to = ((out_plane * out_depth + z) * out_height + y) * out_width;
                            visit(from + read(2, columns.start), factor, to + columns.start, columns.len());
                        }
                    }
                }
            }
        }
    }
}
