//! Convolution, pooling and resizing.
