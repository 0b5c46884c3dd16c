//! Matrix products.

mod cooperative;
mod matmul;
mod matrices;
mod product;
mod split_k;
mod tiling;

pub(super) use product::Product;
pub(super) use split_k::SplitK;
