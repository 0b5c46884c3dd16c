//! A right factor whose elements are not stored as they are.

use std::ops::Range;

use crate::program::Kernel;

/// Floats that a product's kernel decodes as it reads them.
pub(crate) trait Decoder {
    /// How many elements a strip has.
    fn strip(&self) -> usize;

    /// The size of the largest binding that shows `count` consecutive elements.
    fn bytes(&self, count: usize) -> u64;

    /// Gives `kernel` these elements, numbered from zero: as `shaders/linalg/strips.wgsl` asks for them, or else through
    /// `load_right` and `load4_right`.
    fn bind(&self, kernel: Kernel, elements: Range<usize>, by_strips: bool) -> Kernel;
}
