//! The ops, by family. Each adds its methods to [`Tensor`](crate::Tensor), and its shaders are in the folder of the
//! same name under `shaders/`.

mod attention;
mod batch;
mod check;
mod conv;
mod ctc;
mod custom;
mod einsum;
mod elementwise;
mod factor;
mod fake_quant;
mod fourier;
mod index;
mod layout;
mod linalg;
mod loss;
mod norm;
mod order;
mod quantized;
mod random;
mod reduce;
mod vision;

pub use attention::*;
pub use conv::*;
pub use ctc::*;
pub use custom::*;
pub use elementwise::*;
pub use factor::*;
pub use fake_quant::*;
pub use fourier::*;
pub use index::*;
pub use layout::*;
pub use loss::*;
pub use order::*;
pub use quantized::*;
pub use random::*;
pub use vision::*;
