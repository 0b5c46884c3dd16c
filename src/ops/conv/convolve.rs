//! The convolutions, as users call them.

use super::convolution::Convolution;
use super::geometry::{Geometry, Role};
use super::image::{IMAGE, Names, VOLUME, names};
use super::{Conv3dOptions, ConvOptions};
use crate::error::{Result, ensure, error, named};
use crate::tensor::{Tensor, apply};

/// A public convolution, and which tensor it gives.
#[derive(Clone, Copy)]
struct Variety(Names, Role);

impl Variety {
    fn run(self, x: &Tensor, weight: &Tensor, options: Conv3dOptions, rank: usize) -> Result<Tensor> {
        let Self([name, backward], result) = self;
        let check = if result == Role::Output { Geometry::forward } else { Geometry::transposed };
        let geometry = named(name, || check(x.shape(), weight.shape(), options, rank))?;
        apply(Convolution { name, geometry, result, backward }, &[weight, x])
    }

    /// Signals are images of one row.
    fn run_on_signals(self, x: &Tensor, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        fn along_width<V: Copy + PartialEq + std::fmt::Debug>(what: &str, [y, x]: [V; 2], unset: V) -> Result<[V; 2]> {
            ensure!(y == unset || y == x, Argument, "the {what} {:?} is for two axes", [y, x]);
            Ok([unset, x])
        }
        let one_row = |x: &Tensor| match *x.shape() {
            [outer, channels, length] => x.reshape([outer, channels, 1, length]),
            _ => Err(error!(Shape, "needs an input and a weight of rank 3, not of shape {:?}", x.shape())),
        };
        named(self.0[0], || {
            let options = ConvOptions {
                stride: along_width("stride", options.stride, 1)?,
                padding: along_width("padding", options.padding, [0; 2])?,
                dilation: along_width("dilation", options.dilation, 1)?,
                output_padding: along_width("output_padding", options.output_padding, 0)?,
                ..options
            };
            let y = self.run(&one_row(x)?, &one_row(weight)?, options.deepened(), IMAGE)?;
            y.reshape([0, 1, 3].map(|axis| y.shape()[axis]))
        })
    }
}

impl Tensor {
    /// Cross-correlates images `[n, channels, h, w]` with `weight`, of shape `[filters, channels / groups, kh, kw]`.
    /// The result is `[n, filters, h', w']`, where `h' = (h + top + bottom - dilation * (kh - 1) - 1) / stride + 1`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if a rank is not 4, the channels do not match the weight and groups, or the
    /// kernel is larger than the padded image. [`Argument`](crate::ErrorKind::Argument) for a stride, dilation or
    /// group count of 0, and [`DType`](crate::ErrorKind::DType) unless both are `f32`, both `f16` or both `bf16`.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 2, 3], [1f32, 2.0, 3.0, 4.0, 5.0, 6.0], &device)?;
    /// let weight = Tensor::full([1, 1, 2, 2], 1f32, &device)?;
    /// assert_eq!(x.conv2d(&weight, ConvOptions::default())?.to_vec::<f32>()?, [12.0, 16.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv2d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        Variety(names!("conv2d"), Role::Output).run(self, weight, options.deepened(), IMAGE)
    }

    /// As [`conv2d`](Self::conv2d) on images of one row: `[n, channels, length]` with a `weight` of shape
    /// `[filters, channels / groups, k]`. The options are those of the width, so padding on the left alone is
    /// `[[0, 0], [left, 0]]`.
    ///
    /// # Errors
    /// Those of `conv2d`, with a rank of 3. [`Argument`](crate::ErrorKind::Argument) also for an option whose value
    /// for the height is neither the default nor that for the width.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 3], [1f32, 4.0, 9.0], &device)?;
    /// let difference = Tensor::new([1, 1, 2], [-1f32, 1.0], &device)?;
    /// let y = x.conv1d(&difference, ConvOptions::default().padding(1))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 3.0, 5.0, -9.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv1d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        Variety(names!("conv1d"), Role::Output).run_on_signals(self, weight, options)
    }

    /// As [`conv2d`](Self::conv2d) on volumes `[n, channels, d, h, w]`, with a `weight` of shape
    /// `[filters, channels / groups, kd, kh, kw]`.
    ///
    /// # Errors
    /// Those of `conv2d`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Conv3dOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let frames = Tensor::new([1, 1, 3, 1, 2], [1f32, 2.0, 4.0, 8.0, 9.0, 9.0], &device)?;
    /// let motion = Tensor::new([1, 1, 2, 1, 1], [-1f32, 1.0], &device)?;
    /// assert_eq!(frames.conv3d(&motion, Conv3dOptions::default())?.to_vec::<f32>()?, [3.0, 6.0, 5.0, 1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv3d(&self, weight: &Tensor, options: Conv3dOptions) -> Result<Tensor> {
        Variety(names!("conv3d"), Role::Output).run(self, weight, options, VOLUME)
    }

    /// The transpose of [`conv2d`](Self::conv2d), which spreads each pixel over a patch. It takes images
    /// `[n, channels, h, w]` and a `weight` of shape `[channels, filters / groups, kh, kw]`, and gives
    /// `[n, filters, h', w']`, where `h' = (h - 1) * stride + dilation * (kh - 1) + 1 + output_padding - top - bottom`.
    ///
    /// # Errors
    /// Those of `conv2d`. [`Shape`](crate::ErrorKind::Shape) also if the padding crops the whole result, and
    /// [`Argument`](crate::ErrorKind::Argument) unless the output padding is less than the stride or the dilation.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 1, 2], [1f32, 2.0], &device)?;
    /// let weight = Tensor::new([1, 1, 1, 2], [1f32, 10.0], &device)?;
    /// let y = x.conv_transpose2d(&weight, ConvOptions::default().stride(2))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 10.0, 2.0, 20.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv_transpose2d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        Variety(names!("conv_transpose2d"), Role::Input).run(self, weight, options.deepened(), IMAGE)
    }

    /// The transpose of [`conv1d`](Self::conv1d): as [`conv_transpose2d`](Self::conv_transpose2d) on
    /// `[n, channels, length]`, with a `weight` of shape `[channels, filters / groups, k]`.
    ///
    /// # Errors
    /// Those of `conv1d` and `conv_transpose2d`.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 2], [1f32, 2.0], &device)?;
    /// let weight = Tensor::new([1, 1, 3], [1f32, 10.0, 100.0], &device)?;
    /// let y = x.conv_transpose1d(&weight, ConvOptions::default().stride(2))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 10.0, 102.0, 20.0, 200.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv_transpose1d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        Variety(names!("conv_transpose1d"), Role::Input).run_on_signals(self, weight, options)
    }

    /// The transpose of [`conv3d`](Self::conv3d): as [`conv_transpose2d`](Self::conv_transpose2d) on volumes
    /// `[n, channels, d, h, w]`, with a `weight` of shape `[channels, filters / groups, kd, kh, kw]`.
    ///
    /// # Errors
    /// Those of `conv_transpose2d`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Conv3dOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 2, 1, 1], [1f32, 2.0], &device)?;
    /// let weight = Tensor::new([1, 1, 2, 1, 1], [1f32, 10.0], &device)?;
    /// let y = x.conv_transpose3d(&weight, Conv3dOptions::default().stride(2))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 10.0, 2.0, 20.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv_transpose3d(&self, weight: &Tensor, options: Conv3dOptions) -> Result<Tensor> {
        Variety(names!("conv_transpose3d"), Role::Input).run(self, weight, options, VOLUME)
    }
}
