//! Reductions over any axes, and the frame that they share with the norms.

mod backward;
mod fold;
mod lines;
mod methods;
mod sweep;

pub(crate) use backward::no_second_derivative;
pub(crate) use lines::{Exponentials, Lines, mean_and_squares};
pub(crate) use sweep::{STATISTICS, Sweep, innermost_first};
