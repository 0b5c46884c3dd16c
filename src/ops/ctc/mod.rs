//! Connectionist temporal classification.
//!
//! A sequence's *states* are its labels with a blank before, between and after them, and its *lattice* has a node for
//! each state at each step. `forward` finds the likelihood in log space, and keeps the *shares*: what part of a node's
//! probability came by each of the three moves into it. The gradient is then a linear recursion over the shares, in
//! `propagate`, which is its own kind of adjoint. So a derivative of any order takes a fixed number of ops.

mod forward;
mod lattice;
mod loss;
mod propagate;

pub use loss::{CtcOptions, ctc_loss};
