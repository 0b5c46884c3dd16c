//! The transforms beyond `grad` and `jit`. Each opens a [level](crate::tensor::Level) or is made of others, so all nest.

mod attach;
mod custom_vjp;
mod derivatives;
mod nested;
mod recompute;
mod vmap;

pub use custom_vjp::custom_vjp;
pub use derivatives::{hessian, jacobian, jvp};
pub use nested::{Nested, nest_in_order};
pub use recompute::recompute;
pub use vmap::{vmap, vmap_along};
