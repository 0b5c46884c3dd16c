//! The transforms beyond `grad` and `jit`. All nest, since most open a [level](crate::tensor::Level) or are made of others.

mod attach;
mod autocast;
mod custom_vjp;
mod derivatives;
mod nested;
mod recompute;
mod vmap;

pub use autocast::autocast;
pub use custom_vjp::custom_vjp;
pub use derivatives::{hessian, jacobian, jvp};
pub use nested::{Nested, nest_in_order};
pub use recompute::recompute;
pub use vmap::{vmap, vmap_along};
