//! The ops, by family. Each adds its methods to [`Tensor`](crate::Tensor), and its shaders are in the folder of the
//! same name under `shaders/`.

mod attention;
mod batch;
mod conv;
mod custom;
mod elementwise;
mod index;
mod layout;
mod linalg;
mod loss;
mod norm;
mod order;
mod quantized;
mod random;
mod reduce;

pub use attention::*;
pub use conv::*;
pub use custom::*;
pub use elementwise::*;
pub use index::*;
pub use layout::*;
pub use loss::*;
pub use order::*;
pub use quantized::*;
pub use random::*;
