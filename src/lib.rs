//! Tensors and automatic differentiation on any GPU, through wgpu.

mod error;
mod sync;

mod dtype;
mod layout;

mod host;
mod kernel;
mod program;

mod device;

mod tensor;

mod ops;
mod tree;

mod autodiff;
mod graph;

pub mod nn;

#[cfg(feature = "mpi")]
pub mod distributed;
pub mod io;
pub mod optim;

pub use autodiff::{Pullback, grad, value_and_grad, vjp};
pub use device::{Counters, Device, DeviceKind, DeviceOptions, KernelTime, Profile, ShaderSource};
pub use dtype::{DType, Element, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use graph::{Jit, Mode, jit};
pub use half::{bf16, f16};
pub use layout::{Axes, KeepDims, Sequence, Slice};
pub use ops::*;
pub use program::Tiles;
pub use tensor::{Parameter, Switch, Tensor};
pub use tree::{Leaves, Tree};
pub use wgpu;
