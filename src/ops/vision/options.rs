//! The options of warps and crops.

use crate::ops::Align;

/// How an image is read between its pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SampleMode {
    /// The nearest pixel. The place gets a gradient of zero.
    Nearest,
    /// Linearly along each axis, which in a volume is trilinear.
    #[default]
    Linear,
    /// By Keys' cubic kernel with a = -0.75, from four pixels along each axis.
    Cubic,
}

/// What [`grid_sample`](crate::Tensor::grid_sample) finds outside an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SamplePadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest pixel: PyTorch's `border`.
    Edge,
    /// The image, mirrored at the places -1 and 1 as often as it takes.
    Reflect,
}

/// The options of [`grid_sample`](crate::Tensor::grid_sample).
///
/// ```
/// # use wspore::{Device, GridSampleOptions, SampleMode, SamplePadding, Tensor};
/// let device = Device::auto()?;
/// let (x, far) = (Tensor::new([1, 1, 1, 2], [3f32, 7.0], &device)?, Tensor::full([1, 1, 1, 2], 9f32, &device)?);
/// let options = GridSampleOptions::default().mode(SampleMode::Nearest).padding(SamplePadding::Edge);
/// assert_eq!(x.grid_sample(&far, options)?.to_vec::<f32>()?, [7.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct GridSampleOptions {
    pub(super) mode: SampleMode,
    pub(super) padding: SamplePadding,
    pub(super) align: Align,
}

impl Default for GridSampleOptions {
    fn default() -> Self {
        Self { mode: SampleMode::Linear, padding: SamplePadding::Zeros, align: Align::Edges }
    }
}

impl GridSampleOptions {
    /// The interpolation. The default is bilinear.
    pub fn mode(self, mode: SampleMode) -> Self {
        Self { mode, ..self }
    }

    /// What lies outside the image. The default is zeros.
    pub fn padding(self, padding: SamplePadding) -> Self {
        Self { padding, ..self }
    }

    /// What lies at -1 and 1: the image's edges, which is the default, or the centres of its corner pixels.
    pub fn align(self, align: Align) -> Self {
        Self { align, ..self }
    }
}

/// The options of [`roi_align`](crate::Tensor::roi_align). The defaults are torchvision's.
///
/// ```
/// # use wspore::RoiAlignOptions;
/// // For features at a sixteenth of the picture's resolution.
/// let options = RoiAlignOptions::default().scale(1.0 / 16.0).samples(2).aligned(true);
/// assert_ne!(options, RoiAlignOptions::default());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RoiAlignOptions {
    pub(super) scale: f32,
    pub(super) samples: usize,
    pub(super) aligned: bool,
}

impl Default for RoiAlignOptions {
    fn default() -> Self {
        Self { scale: 1.0, samples: 0, aligned: false }
    }
}

impl RoiAlignOptions {
    /// What takes a box's coordinates to the image's pixels. The default is 1.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// How many points a bin averages along each side, up to 65,536. The default, 0, means the side's length in pixels,
    /// rounded up.
    pub fn samples(self, samples: usize) -> Self {
        Self { samples, ..self }
    }

    /// Whether a scaled box moves by -0.5, so that whole coordinates lie between pixels. Otherwise, which is the
    /// default, its sides are at least 1.
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }
}

/// The options of [`crop_and_resize`](crate::Tensor::crop_and_resize).
///
/// ```
/// # use wspore::{CropOptions, SampleMode};
/// let options = CropOptions::default().mode(SampleMode::Nearest).extrapolation(255.0);
/// assert_ne!(options, CropOptions::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct CropOptions {
    pub(super) mode: SampleMode,
    pub(super) extrapolation: f32,
}

impl CropOptions {
    /// The interpolation. The default is bilinear.
    pub fn mode(self, mode: SampleMode) -> Self {
        Self { mode, ..self }
    }

    /// The value of points outside the image. The default is 0.
    pub fn extrapolation(self, extrapolation: f32) -> Self {
        Self { extrapolation, ..self }
    }
}
