//! Tensors and automatic differentiation on any GPU, through wgpu.
//!
//! ```
//! use wspore::prelude::*;
//!
//! let device = Device::auto()?;
//! let x = tensor!([1f32, 2.0, 3.0], &device)?;
//! let slope = grad(|x: Tensor| x.square()?.sum(..))(x)?;
//! assert_eq!(slope.to_vec::<f32>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), wspore::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Import the usual names | [`prelude`] |
//! | Choose where to run | [`Device`], [`DeviceOptions`] |
//! | Compute | [`Tensor`], whose methods are the ops; [`tensor!`] for literals; [`Generator`] for random draws |
//! | Differentiate | [`grad`], [`value_and_grad`], [`vjp`]; [`tree!`] for a struct as the argument |
//! | Go further | [`jvp`], [`jacobian`], [`hessian`], [`vmap`], [`custom_vjp`], [`recompute`] |
//! | Compile | [`jit`] |
//! | Build a model | [`nn`] |
//! | Train it | [`train`], [`data`], [`optim`]; [`autocast`] for mixed precision |
//! | Load and save | [`io`] |
//! | Check a driver | [`doctor`] |
//! | Add an op | [`ElementwiseOp`], [`ShaderOp`] |
//!
//! Everything that can fail returns a [`Result`], operators too: see [`IntoOperand`] for how they chain.
//!
//! The Cargo feature `onnx` adds the `onnx` module, which runs and trains exported models, and `mpi` adds `distributed`.
//! Both are off by default. `cpu`, which is on, adds the CPU device.

mod error;
mod sync;

mod dtype;
mod layout;

mod host;
mod wgsl;

#[cfg(feature = "cpu")]
mod cpu;
mod program;

mod device;

mod tensor;

mod ops;
mod tree;

mod autodiff;
mod graph;

mod transform;

pub mod nn;

pub mod data;
#[cfg(feature = "mpi")]
pub mod distributed;
pub mod doctor;
pub mod io;
#[cfg(feature = "onnx")]
pub mod onnx;
pub mod optim;
pub mod train;

pub mod prelude;

pub use autodiff::{Pullback, grad, value_and_grad, vjp};
pub use device::{Counters, Device, DeviceKind, DeviceOptions, KernelTime, LiveTensor, Profile, ShaderSource};
pub use dtype::{DType, Element, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use graph::{BoxedJit, Jit, Mode, jit};
#[doc(no_inline)]
pub use half::{bf16, f16};
pub use layout::{Axes, KeepAxes, Sequence, Slice, Slices};
pub use ops::{
    Align, AttentionOptions, BagMode, BagOptions, BatchNormFold, Block, BoxCoding, CandidateOptions, Candidates,
    CausalOffset, Combine, Conv3dOptions, ConvOptions, CropOptions, ElementwiseOp, FakeQuantOptions, FftNorm,
    Generator, GridSampleOptions, INFER, IntoOperand, Margins, Margins3d, Order, PadMode, Pair, Pool3dOptions,
    PoolOptions, Quantization, Quantized, RepeatCounts, Replacement, ResizeOptions, RoiAlignOptions, RotaryOptions,
    SampleMode, SamplePadding, SearchSide, ShaderOp, StftOptions, Subscript, Subscripts, Triangle, Triple, Unique,
    WindowSpan,
};
pub use program::Tiles;
#[doc(hidden)]
pub use tensor::from_nested as __from_nested;
pub use tensor::{Parameter, Switch, Tensor};
#[doc(hidden)]
pub use transform::nest_in_order as __nest_in_order;
pub use transform::{Nested, autocast, custom_vjp, hessian, jacobian, jvp, recompute, vmap, vmap_along};
pub use tree::{Leaves, Tree};
#[doc(no_inline)]
pub use wgpu;

/// The code of the README and the manual compiles and runs as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/extending.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/fine-tuning.md")]
#[doc = include_str!("../docs/graph-mode.md")]
#[doc = include_str!("../docs/language-models.md")]
#[doc = include_str!("../docs/linear-algebra.md")]
#[doc = include_str!("../docs/memory.md")]
#[doc = include_str!("../docs/mixed-precision.md")]
#[doc = include_str!("../docs/optimizers.md")]
#[doc = include_str!("../docs/platforms.md")]
#[doc = include_str!("../docs/quantized.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/training-loop.md")]
#[doc = include_str!("../docs/transforms.md")]
struct Manual;

#[cfg(all(doctest, feature = "onnx"))]
#[doc = include_str!("../docs/importing.md")]
struct Importing;
