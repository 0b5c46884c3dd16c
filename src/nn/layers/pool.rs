//! Pooling layers, for a [`Sequential`](crate::nn::Sequential) or a struct's field.

use super::layer;
use crate::nn::LayerPath;
use crate::ops::{Pair, PoolOptions};

macro_rules! pooling {
    ($(#[$doc:meta])* $type:ident, $op:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $type {
            kernel: Pair,
            options: PoolOptions,
            path: LayerPath,
        }

        impl $type {
            /// A layer with windows of size `kernel`.
            pub fn new(kernel: impl Into<Pair>, options: PoolOptions) -> Self {
                Self { kernel: kernel.into(), options, path: LayerPath::default() }
            }
        }

        crate::module!($type { kernel: _, options: _, path: "" });
        layer!($type, |layer, x| x.$op(layer.kernel, layer.options));
    };
}

pooling! {
    /// [`Tensor::max_pool2d`](crate::Tensor::max_pool2d) as a layer.
    MaxPool2d, max_pool2d
}

pooling! {
    /// [`Tensor::avg_pool2d`](crate::Tensor::avg_pool2d) as a layer.
    AvgPool2d, avg_pool2d
}
