//! Reductions over any axes, and the frame that they share with the norms.

mod backward;
#[cfg(feature = "cpu")]
mod cpu;
mod kind;
mod line_kernel;
mod lines;
mod methods;
mod op;

pub(crate) use line_kernel::{LineKernel, STATISTICS, innermost_first};
pub(crate) use lines::{Exponentials, Lines, mean_and_squares};
pub(crate) use op::sum_over;
