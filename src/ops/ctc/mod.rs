//! Pending.

pub mod public {}
