//! Matrix products.

#[cfg(feature = "cpu")]
mod cpu;
mod decoder;
mod matmul;
mod matrices;
mod product;
mod split_k;
mod square;
mod tiling;

pub(super) use decoder::Decoder;
pub(super) use matmul::multiply;
pub(super) use matrices::multiply_decoded;
pub(super) use product::Product;
pub(super) use split_k::{SplitK, add_parts, parts_of};
