//! Ops steered by index tensors.
