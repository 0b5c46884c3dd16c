//! Softmax, the norms, cross-entropy and attention.
