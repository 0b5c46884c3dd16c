//! The options of convolution, pooling and resizing.

/// A value for the height and one for the width: `2` for both, or `[2, 1]`.
///
/// ```
/// # use wspore::Pair;
/// assert_eq!(Pair::from(2), Pair::from([2, 2]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair(pub(crate) [usize; 2]);

impl From<usize> for Pair {
    fn from(both: usize) -> Self {
        Self([both; 2])
    }
}

impl From<[usize; 2]> for Pair {
    fn from(each: [usize; 2]) -> Self {
        Self(each)
    }
}

/// The padding around an image: `1` on every side, `[vertical, horizontal]`, or `[[top, bottom], [left, right]]`.
///
/// ```
/// # use wspore::Margins;
/// assert_eq!(Margins::from([1, 2]), Margins::from([[1, 1], [2, 2]]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Margins([[usize; 2]; 2]);

impl From<usize> for Margins {
    fn from(all: usize) -> Self {
        [all; 2].into()
    }
}

impl From<[usize; 2]> for Margins {
    fn from(axes: [usize; 2]) -> Self {
        Self(axes.map(|both| [both; 2]))
    }
}

impl From<[[usize; 2]; 2]> for Margins {
    fn from(sides: [[usize; 2]; 2]) -> Self {
        Self(sides)
    }
}

/// The options of [`conv2d`](crate::Tensor::conv2d), [`conv1d`](crate::Tensor::conv1d) and
/// [`conv_transpose2d`](crate::Tensor::conv_transpose2d).
///
/// ```
/// # use wspore::{ConvOptions, Device, Tensor};
/// let device = Device::auto()?;
/// let (x, weight) = (Tensor::full([1, 4, 8, 8], 1f32, &device)?, Tensor::full([6, 2, 3, 3], 1f32, &device)?);
/// let options = ConvOptions::default().stride([2, 1]).padding(1).groups(2);
/// assert_eq!(x.conv2d(&weight, options)?.shape(), [1, 6, 4, 8]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ConvOptions {
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [[usize; 2]; 2],
    pub(crate) dilation: [usize; 2],
    pub(crate) output_padding: [usize; 2],
    pub(crate) groups: usize,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self { stride: [1; 2], padding: [[0; 2]; 2], dilation: [1; 2], output_padding: [0; 2], groups: 1 }
    }
}

impl ConvOptions {
    /// How far the kernel moves between outputs. The default is 1.
    pub fn stride(self, stride: impl Into<Pair>) -> Self {
        Self { stride: stride.into().0, ..self }
    }

    /// Zeros around the input, or what a transposed convolution crops from its result. The default is none.
    pub fn padding(self, padding: impl Into<Margins>) -> Self {
        Self { padding: padding.into().0, ..self }
    }

    /// The distance between the kernel's taps. The default is 1.
    pub fn dilation(self, dilation: impl Into<Pair>) -> Self {
        Self { dilation: dilation.into().0, ..self }
    }

    /// Rows and columns added at the end of a transposed convolution's result. The default is none.
    pub fn output_padding(self, output_padding: impl Into<Pair>) -> Self {
        Self { output_padding: output_padding.into().0, ..self }
    }

    /// Splits the channels into this many independent groups. The default is 1.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

/// The options of [`max_pool2d`](crate::Tensor::max_pool2d) and [`avg_pool2d`](crate::Tensor::avg_pool2d).
///
/// ```
/// # use wspore::{Device, PoolOptions, Tensor};
/// let x = Tensor::full([1, 1, 8, 8], 1f32, &Device::auto()?)?;
/// assert_eq!(x.max_pool2d(3, PoolOptions::default().stride(2).padding(1))?.shape(), [1, 1, 4, 4]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct PoolOptions {
    pub(super) stride: Option<[usize; 2]>,
    pub(super) padding: [usize; 2],
    pub(super) dilation: [usize; 2],
    pub(super) ceil_mode: bool,
    pub(super) count_padding: bool,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { stride: None, padding: [0; 2], dilation: [1; 2], ceil_mode: false, count_padding: true }
    }
}

impl PoolOptions {
    /// How far the window moves between outputs. The default is the kernel's size.
    pub fn stride(self, stride: impl Into<Pair>) -> Self {
        Self { stride: Some(stride.into().0), ..self }
    }

    /// Padding on both sides of each axis, of at most half the window. The default is none.
    pub fn padding(self, padding: impl Into<Pair>) -> Self {
        Self { padding: padding.into().0, ..self }
    }

    /// The distance between the taps of a max pool. The default is 1.
    pub fn dilation(self, dilation: impl Into<Pair>) -> Self {
        Self { dilation: dilation.into().0, ..self }
    }

    /// Whether a last window that runs past the padding is kept, if it starts in the image. The default is `false`.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Whether an average counts the padding as zeros, or leaves it out. The default is `true`.
    pub fn count_padding(self, count_padding: bool) -> Self {
        Self { count_padding, ..self }
    }
}

/// What [`resize_bilinear`](crate::Tensor::resize_bilinear) makes coincide in the two images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Align {
    /// Their outer edges, as most image libraries do.
    Edges,
    /// The centres of their corner pixels: PyTorch's `align_corners=True`.
    Corners,
}
