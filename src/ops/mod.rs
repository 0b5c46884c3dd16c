//! The ops, by family. Each adds its methods to [`Tensor`](crate::Tensor), and its shaders are in the folder of the
//! same name under `shaders/`.

mod conv;
mod custom;
mod elementwise;
mod index;
mod layout;
mod linalg;
mod norm;
mod order;
mod random;
mod reduce;

pub use conv::*;
pub use custom::*;
pub use elementwise::*;
pub use index::*;
pub use layout::*;
pub use norm::*;
pub use order::*;
pub use random::*;
