//! Cells, layers, initializers and losses.
//!
//! A [`Module`] holds parameters, and a [`Cell`] is a module that computes. Layers keep PyTorch's parameter names and
//! layouts, so its weights load as they are.
//!
//! ```
//! use wspore::nn::Linear;
//! use wspore::prelude::*;
//!
//! struct Net {
//!     hidden: Linear,
//!     output: Linear,
//! }
//!
//! wspore::module!(Net { hidden, output });
//!
//! impl Cell for Net {
//!     type Output = Tensor;
//!
//!     fn construct(&self, x: &Tensor) -> Result<Tensor> {
//!         self.output.construct(&self.hidden.construct(x)?.relu()?)
//!     }
//! }
//!
//! let random = Generator::new(0, &Device::auto()?)?;
//! let net = Net { hidden: Linear::new(4, 8, &random)?, output: Linear::new(8, 1, &random)? };
//! assert_eq!(net.named_parameters()[0].0, "hidden.weight");
//! # Ok::<(), wspore::Error>(())
//! ```

mod build;
mod cell;
mod context;
mod grad_operation;
mod gradients;
mod initializer;
mod layers;
pub(crate) mod load;
pub(crate) mod load_options;
pub mod loss;
mod module;
mod path;
mod sampler;
mod sequential;
mod state;
pub(crate) mod stored;

pub use build::{uninitialized, with_dtype};
pub use cell::Cell;
pub use context::Context;
pub use grad_operation::{GradOperation, wrt};
pub use gradients::Gradients;
pub(crate) use gradients::Usage;
pub use initializer::Initializer;
pub use layers::*;
pub use load::copy_state;
pub(crate) use module::{Form, NamedParameters, float_parameters};
pub use module::{Module, Visitor};
use path::LayerPath;
pub use sampler::{Sampler, SamplingOptions};
pub use sequential::Sequential;
pub use state::{State, Training};
