//! Matrix products.

mod cooperative;
mod matmul;
mod matrices;
mod product;
mod tiling;

pub(super) use product::{Plan, Product};
