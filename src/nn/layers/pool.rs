//! Pooling layers, for a [`Sequential`](crate::nn::Sequential) or a struct's field.

use super::layer;
use crate::nn::LayerPath;
use crate::ops::{Pair, Pool3dOptions, PoolOptions, Triple};

macro_rules! pooling {
    ($(#[$doc:meta])* $type:ident, $op:ident, $kernel:ident, $options:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $type {
            kernel: $kernel,
            options: $options,
            path: LayerPath,
        }

        impl $type {
            /// A layer with windows of size `kernel`.
            pub fn new(kernel: impl Into<$kernel>, options: $options) -> Self {
                Self { kernel: kernel.into(), options, path: LayerPath::default() }
            }
        }

        crate::module!($type { kernel: _, options: _, path: "" });
        layer!($type, |layer, x| x.$op(layer.kernel, layer.options));
    };
}

pooling! {
    /// [`Tensor::max_pool2d`](crate::Tensor::max_pool2d) as a layer.
    MaxPool2d, max_pool2d, Pair, PoolOptions
}

pooling! {
    /// [`Tensor::avg_pool2d`](crate::Tensor::avg_pool2d) as a layer.
    AvgPool2d, avg_pool2d, Pair, PoolOptions
}

pooling! {
    /// [`Tensor::max_pool3d`](crate::Tensor::max_pool3d) as a layer.
    MaxPool3d, max_pool3d, Triple, Pool3dOptions
}

pooling! {
    /// [`Tensor::avg_pool3d`](crate::Tensor::avg_pool3d) as a layer.
    AvgPool3d, avg_pool3d, Triple, Pool3dOptions
}

macro_rules! adaptive_pooling {
    ($(#[$doc:meta])* $type:ident, $op:ident, $size:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $type {
            size: $size,
            path: LayerPath,
        }

        impl $type {
            /// A layer whose results have this `size`.
            pub fn new(size: impl Into<$size>) -> Self {
                Self { size: size.into(), path: LayerPath::default() }
            }
        }

        crate::module!($type { size: _, path: "" });
        layer!($type, |layer, x| x.$op(layer.size));
    };
}

adaptive_pooling! {
    /// [`Tensor::adaptive_avg_pool2d`](crate::Tensor::adaptive_avg_pool2d) as a layer.
    AdaptiveAvgPool2d, adaptive_avg_pool2d, Pair
}

adaptive_pooling! {
    /// [`Tensor::adaptive_avg_pool3d`](crate::Tensor::adaptive_avg_pool3d) as a layer.
    AdaptiveAvgPool3d, adaptive_avg_pool3d, Triple
}

adaptive_pooling! {
    /// [`Tensor::adaptive_max_pool2d`](crate::Tensor::adaptive_max_pool2d) as a layer.
    AdaptiveMaxPool2d, adaptive_max_pool2d, Pair
}

adaptive_pooling! {
    /// [`Tensor::adaptive_max_pool3d`](crate::Tensor::adaptive_max_pool3d) as a layer.
    AdaptiveMaxPool3d, adaptive_max_pool3d, Triple
}
