//! The arithmetic of each optimizer.

mod adagrad;
mod adam;
mod momentum;
mod rms;

pub use adagrad::{Adagrad, Ftrl, ProximalAdagrad};
pub use adam::{Adam, AdamW, Adamax, Lamb};
pub use momentum::{Lion, Sgd};
pub use rms::{Adadelta, RmsProp};
