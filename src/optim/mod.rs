//! Optimizers and schedules, with PyTorch's arithmetic where it has them. All their state is on the device, so they run inside a
//! compiled step.
//!
//! ```
//! use wspore::nn::loss::{self, Reduction};
//! use wspore::nn::{Cell, Linear, Module};
//! use wspore::optim::{Adam, Optimizer};
//! use wspore::{Device, Generator, Tensor, jit};
//!
//! let device = Device::auto()?;
//! let net = Linear::new(1, 1, &Generator::new(0, &device)?)?;
//! let optimizer = Optimizer::new(&net, Adam::new(0.1))?;
//! let step = jit(|(x, y): (Tensor, Tensor)| {
//!     let (loss, gradients) = net.value_and_grad(|net| loss::mse(&net.construct(&x)?, &y, Reduction::Mean))?;
//!     optimizer.step(&gradients)?;
//!     Ok(loss)
//! });
//! let batch = (Tensor::full([1], 1f32, &device)?, Tensor::full([1], 5f32, &device)?);
//! assert!(step.call(batch.clone())?.item::<f32>()? > step.call(batch)?.item::<f32>()?);
//! # Ok::<(), wspore::Error>(())
//! ```

mod accumulator;
mod average;
mod optimizer;
mod pending;
mod plateau;
mod rule;
mod rules;
mod scaler;
mod schedule;
mod sparse;
mod trained;

pub use accumulator::Accumulator;
pub use average::WeightAverage;
pub use optimizer::Optimizer;
pub use plateau::Plateau;
pub use rule::{CustomRule, Rule, Update};
pub use rules::*;
pub use scaler::LossScaler;
pub use schedule::Schedule;
pub use sparse::RowGradient;
