//! The names that most programs need.
//!
//! ```
//! use wspore::prelude::*;
//!
//! let device = Device::auto()?;
//! let net = nn::Linear::new(2, 3, &Generator::new(0, &device)?)?;
//! let y = net.construct(&tensor!([[1f32, 2.0], [3.0, 4.0]], &device)?)?;
//! assert_eq!(y.i((0, 1..))?.dims()?, [2]);
//! # Ok::<(), wspore::Error>(())
//! ```
//!
//! Its traits are fixed, since one more could make a program's method calls ambiguous.

#[doc(no_inline)]
pub use crate::nn::loss::{self, Reduction};
#[doc(no_inline)]
pub use crate::nn::{self, Cell, Module};
// Only here, so that `use wspore::*` brings no method that could clash with a program's own.
pub use crate::ops::TensorExt;
#[doc(no_inline)]
pub use crate::optim::{self, Optimizer};
#[doc(no_inline)]
pub use crate::{
    BoxedJit, DType, Device, Error, ErrorKind, Generator, INFER, Jit, KeepAxes, Parameter, Result, Sequence, Slice,
    Tensor, Tree, autocast, custom_vjp, grad, hessian, jacobian, jit, jvp, module, recompute, tensor, tree,
    value_and_grad, vjp, vmap, vmap_along,
};
