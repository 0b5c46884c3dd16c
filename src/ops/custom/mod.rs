//! Ops from WGSL that users wrote.

mod elementwise;
mod shader;

pub use elementwise::ElementwiseOp;
pub use shader::ShaderOp;

use crate::error::{Error, error};

fn no_reference() -> Error {
    error!(Device, "this op was given no reference, so it cannot run on the host")
}
