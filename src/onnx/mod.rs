//! ONNX models, loaded at run time. They run eagerly or under [`jit`](crate::jit), and train as any
//! [`Module`](crate::nn::Module) does. It needs the Cargo feature `onnx`.
//!
//! ```no_run
//! use wspore::prelude::*;
//! use wspore::onnx;
//!
//! let device = Device::auto()?;
//! let model = onnx::Model::load("model.onnx", &device)?;
//! let ids = tensor!([[101i64, 7592, 102]], &device)?;
//! let outputs = model.run(&[("input_ids", ids)])?;
//! println!("{}: {}", model.outputs()[0].name(), outputs[0]);
//! # Ok::<(), wspore::Error>(())
//! ```

mod call;
mod doubles;
mod graph;
mod import;
mod interpret;
mod model;
mod operators;
mod proto;
mod setting;
mod signature;
mod value;

pub use import::load_tensor;
pub use model::Model;
pub use signature::{Dimension, ValueInfo};
