//! Einstein summation, as views, sums and matrix products. It has no op of its own.

mod contract;
mod equation;
mod methods;
mod order;
mod term;
