//! The options of convolution and pooling. Images and volumes each have a type, so a wrong number of axes does not
//! compile.

use super::sizes::{Margins, Margins3d, Pair, Triple, deepened};

macro_rules! conv_options {
    ($(#[$doc:meta])* $type:ident, $axes:literal, $values:ident, $margins:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[must_use]
        pub struct $type {
            pub(crate) stride: [usize; $axes],
            pub(crate) padding: [[usize; 2]; $axes],
            pub(crate) dilation: [usize; $axes],
            pub(crate) output_padding: [usize; $axes],
            pub(crate) groups: usize,
        }

        impl Default for $type {
            fn default() -> Self {
                let (ones, zeros) = ([1; $axes], [0; $axes]);
                Self { stride: ones, padding: [[0; 2]; $axes], dilation: ones, output_padding: zeros, groups: 1 }
            }
        }

        impl $type {
            /// How far the kernel moves between outputs. The default is 1.
            pub fn stride(self, stride: impl Into<$values>) -> Self {
                Self { stride: stride.into().0, ..self }
            }

            /// Zeros around the input, or what a transposed convolution crops from its result. The default is none.
            pub fn padding(self, padding: impl Into<$margins>) -> Self {
                Self { padding: padding.into().0, ..self }
            }

            /// The distance between the kernel's taps. The default is 1.
            pub fn dilation(self, dilation: impl Into<$values>) -> Self {
                Self { dilation: dilation.into().0, ..self }
            }

            /// What is added at the end of each axis of a transposed convolution's result. The default is none.
            pub fn output_padding(self, output_padding: impl Into<$values>) -> Self {
                Self { output_padding: output_padding.into().0, ..self }
            }

            /// Splits the channels into this many independent groups. The default is 1.
            pub fn groups(self, groups: usize) -> Self {
                Self { groups, ..self }
            }
        }
    };
}

conv_options! {
    /// The options of [`conv2d`](crate::Tensor::conv2d), [`conv1d`](crate::Tensor::conv1d), their transposes, and
    /// [`unfold`](crate::Tensor::unfold).
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let (x, weight) = (Tensor::full([1, 4, 8, 8], 1f32, &device)?, Tensor::full([6, 2, 3, 3], 1f32, &device)?);
    /// let options = ConvOptions::default().stride([2, 1]).padding(1).groups(2);
    /// assert_eq!(x.conv2d(&weight, options)?.shape(), [1, 6, 4, 8]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    ConvOptions, 2, Pair, Margins
}

conv_options! {
    /// The options of [`conv3d`](crate::Tensor::conv3d) and [`conv_transpose3d`](crate::Tensor::conv_transpose3d).
    ///
    /// ```
    /// # use wspore::{Conv3dOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::full([1, 1, 4, 8, 8], 1f32, &device)?;
    /// let weight = Tensor::full([2, 1, 3, 3, 3], 1f32, &device)?;
    /// let options = Conv3dOptions::default().stride([1, 2, 2]).padding(1);
    /// assert_eq!(x.conv3d(&weight, options)?.shape(), [1, 2, 4, 4, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    Conv3dOptions, 3, Triple, Margins3d
}

impl ConvOptions {
    pub(super) fn deepened(self) -> Conv3dOptions {
        Conv3dOptions {
            stride: deepened(1, self.stride),
            padding: deepened([0; 2], self.padding),
            dilation: deepened(1, self.dilation),
            output_padding: deepened(0, self.output_padding),
            groups: self.groups,
        }
    }
}

macro_rules! pool_options {
    ($(#[$doc:meta])* $type:ident, $axes:literal, $values:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[must_use]
        pub struct $type {
            pub(super) stride: Option<[usize; $axes]>,
            pub(super) padding: [usize; $axes],
            pub(super) dilation: [usize; $axes],
            pub(super) ceil_mode: bool,
            pub(super) count_padding: bool,
        }

        impl Default for $type {
            fn default() -> Self {
                Self { stride: None, padding: [0; $axes], dilation: [1; $axes], ceil_mode: false, count_padding: true }
            }
        }

        impl $type {
            /// How far the window moves between outputs. The default is the kernel's size.
            pub fn stride(self, stride: impl Into<$values>) -> Self {
                Self { stride: Some(stride.into().0), ..self }
            }

            /// Padding on both sides of each axis, of at most half the window. The default is none.
            pub fn padding(self, padding: impl Into<$values>) -> Self {
                Self { padding: padding.into().0, ..self }
            }

            /// The distance between the taps of a max pool. The default is 1.
            pub fn dilation(self, dilation: impl Into<$values>) -> Self {
                Self { dilation: dilation.into().0, ..self }
            }

            /// Whether a last window that runs past the padding is kept, if it starts in the input. The default is
            /// `false`.
            pub fn ceil_mode(self, ceil_mode: bool) -> Self {
                Self { ceil_mode, ..self }
            }

            /// Whether an average counts the padding as zeros, or leaves it out. The default is `true`.
            pub fn count_padding(self, count_padding: bool) -> Self {
                Self { count_padding, ..self }
            }
        }
    };
}

pool_options! {
    /// The options of [`max_pool2d`](crate::Tensor::max_pool2d) and [`avg_pool2d`](crate::Tensor::avg_pool2d).
    ///
    /// ```
    /// # use wspore::{Device, PoolOptions, Tensor};
    /// let x = Tensor::full([1, 1, 8, 8], 1f32, &Device::auto()?)?;
    /// assert_eq!(x.max_pool2d(3, PoolOptions::default().stride(2).padding(1))?.shape(), [1, 1, 4, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    PoolOptions, 2, Pair
}

pool_options! {
    /// The options of [`max_pool3d`](crate::Tensor::max_pool3d) and [`avg_pool3d`](crate::Tensor::avg_pool3d).
    ///
    /// ```
    /// # use wspore::{Device, Pool3dOptions, Tensor};
    /// let x = Tensor::full([1, 1, 4, 8, 8], 1f32, &Device::auto()?)?;
    /// let options = Pool3dOptions::default().stride([1, 2, 2]).padding(1);
    /// assert_eq!(x.max_pool3d(3, options)?.shape(), [1, 1, 4, 4, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    Pool3dOptions, 3, Triple
}

impl PoolOptions {
    pub(super) fn deepened(self) -> Pool3dOptions {
        Pool3dOptions {
            stride: self.stride.map(|stride| deepened(1, stride)),
            padding: deepened(0, self.padding),
            dilation: deepened(1, self.dilation),
            ceil_mode: self.ceil_mode,
            count_padding: self.count_padding,
        }
    }
}
