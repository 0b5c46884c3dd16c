//! The shapes of a convolution's three tensors.

use super::ConvOptions;
use super::image::image_shape;
use super::window::Window;
use crate::error::{Result, ensure, error};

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

/// Shapes that have been checked against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Geometry {
    pub input: [usize; 4],
    pub weight: [usize; 4],
    pub output: [usize; 4],
    pub windows: [Window; 2],
    pub groups: usize,
}

impl Geometry {
    /// Checks what does not depend on the direction. `x` stands for both images until the caller replaces one.
    fn around(x: &[usize], weight: &[usize], options: ConvOptions) -> Result<Self> {
        let ConvOptions { stride, padding, dilation, groups, .. } = options;
        let x = image_shape(x)?;
        let weight: [usize; 4] = weight.try_into().map_err(|_| error!(Shape, "weight {weight:?} needs rank 4"))?;
        ensure!(groups > 0, Argument, "needs at least one group");
        ensure!(
            weight[0].is_multiple_of(groups),
            Shape,
            "the first axis of weight {weight:?} does not split into {groups} groups"
        );
        ensure!(weight[2] > 0 && weight[3] > 0, Shape, "the kernel of weight {weight:?} is empty");
        let windows = [0, 1].map(|axis| Window {
            size: weight[2 + axis],
            stride: stride[axis],
            dilation: dilation[axis],
            padding: padding[axis],
        });
        Ok(Self { input: x, weight, output: x, windows, groups })
    }

    pub fn forward(x: &[usize], weight: &[usize], options: ConvOptions) -> Result<Self> {
        let geometry @ Self { windows, groups, .. } = Self::around(x, weight, options)?;
        ensure!(options.output_padding == [0; 2], Argument, "only a transposed convolution takes output_padding");
        let channels = weight[1].saturating_mul(groups);
        ensure!(
            x[1] == channels,
            Shape,
            "input {x:?} needs {channels} channels for weight {weight:?}, groups = {groups}"
        );
        Ok(Self {
            output: [x[0], weight[0], windows[0].count(x[2], false)?, windows[1].count(x[3], false)?],
            ..geometry
        })
    }

    pub fn transposed(x: &[usize], weight: &[usize], options: ConvOptions) -> Result<Self> {
        let geometry @ Self { windows, groups, .. } = Self::around(x, weight, options)?;
        ensure!(x[1] == weight[0], Shape, "input {x:?} needs {} channels for weight {weight:?}", weight[0]);
        let size = |axis: usize| {
            let (window, extra) = (windows[axis], options.output_padding[axis]);
            window.check(0)?;
            let most = window.stride.max(window.dilation);
            ensure!(extra < most, Argument, "output_padding {extra} must be less than the stride or dilation, {most}");
            ensure!(x[2 + axis] > 0, Shape, "the images of shape {x:?} are empty");
            let whole = (x[2 + axis] - 1).saturating_mul(window.stride).saturating_add(window.span() + extra);
            let cropped = window.padding[0] + window.padding[1];
            ensure!(cropped < whole, Shape, "padding {:?} crops all of a result of size {whole}", window.padding);
            window.check(whole - cropped).map(|()| whole - cropped)
        };
        Ok(Self { input: [x[0], weight[1].saturating_mul(groups), size(0)?, size(1)?], ..geometry })
    }

    pub fn shape(&self, role: Role) -> [usize; 4] {
        [self.input, self.weight, self.output][role as usize]
    }

    /// Calls `visit(input, weight, output, count)` for each row of `count` terms that share a weight, with where
    /// they start. Along a row the output moves by one, and the input by the stride.
    pub fn for_each_row(&self, mut visit: impl FnMut(usize, usize, usize, usize)) {
        let Self { input: [batch, channels, height, width], weight, output, windows: [down, across], groups } = *self;
        let [_, filters, out_height, out_width] = output;
        let taps = down.size * across.size;
        for tap in 0..taps {
            let (y, x) = (tap / across.size, tap % across.size);
            let (rows, columns) = (down.outputs(y, height, out_height), across.outputs(x, width, out_width));
            for out_plane in (0..batch * filters).filter(|_| !columns.is_empty()) {
                let (item, filter) = (out_plane / filters, out_plane % filters);
                for channel in 0..weight[1] {
                    let plane = item * channels + filter / (filters / groups) * weight[1] + channel;
                    let at = (filter * weight[1] + channel) * taps + tap;
                    for row in rows.clone() {
                        let start = (plane * height + down.input(row, y)) * width + across.input(columns.start, x);
                        visit(start, at, (out_plane * out_height + row) * out_width + columns.start, columns.len());
                    }
                }
            }
        }
    }
}
