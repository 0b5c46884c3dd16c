//! Solvers and factorisations. The ops take `f32[batch, rows, columns]`, and `stacked` brings users' tensors to that.
//!
//! Each lowers to a sequence of launches that depends on sizes alone, so it replays with no host read. Eliminations and
//! reflections recurse on halves, which leaves most of the arithmetic to the tuned matrix product.

mod cholesky;
mod eigh;
mod eliminate;
mod householder;
mod lu;
mod qr;
mod reference;
mod solve;
mod stacked;
mod substitution;
mod svd;
mod team;
mod tridiagonal;
mod views;

pub use substitution::Triangle;
