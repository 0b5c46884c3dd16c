//! Reductions over any axes.

mod fold;
