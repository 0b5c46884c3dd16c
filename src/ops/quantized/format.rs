//! The formats, and the sizes of their blocks.

use std::fmt;
use std::ops::Range;

use crate::dtype::DType;
use crate::layout::TensorType;

/// How a [`Quantized`](crate::Quantized) matrix is stored: one of the formats of ggml and GGUF files. It prints as ggml
/// names it, such as `Q4_K`.
///
/// ```
/// use wspore::Quantization;
/// assert_eq!((Quantization::Q4_0.block_size(), Quantization::Q4_0.block_bytes()), (32, 18));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quantization {
    /// Plain `f16`, which activations of any float dtype can then multiply.
    F16,
    /// Plain `bf16`, likewise.
    BF16,
    /// 4 bits a weight, with a scale for each 32.
    Q4_0,
    /// 4 bits, with a scale and a minimum for each 32.
    Q4_1,
    /// 5 bits, with a scale for each 32.
    Q5_0,
    /// 5 bits, with a scale and a minimum for each 32.
    Q5_1,
    /// 8 bits, with a scale for each 32.
    Q8_0,
    /// 4 bits in blocks of 256, with a 6-bit scale and minimum for each 32.
    #[doc(alias = "Q4_K")]
    Q4K,
    /// 5 bits in blocks of 256, with a 6-bit scale and minimum for each 32.
    #[doc(alias = "Q5_K")]
    Q5K,
    /// 6 bits in blocks of 256, with an 8-bit scale for each 16.
    #[doc(alias = "Q6_K")]
    Q6K,
}

/// The part of each block that one plane holds.
pub(super) struct Plane {
    pub bytes: Range<usize>,
    /// The widest that divides it.
    pub dtype: DType,
}

impl Plane {
    /// How many of its elements a block has.
    pub fn per_block(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub fn ty(&self, rows: usize, blocks: usize) -> TensorType {
        TensorType::new(self.dtype, [rows, blocks * self.per_block()])
    }
}

impl Quantization {
    /// The name, the name in shaders, a block's weights, and the bytes of its header and of its codes.
    const fn row(self) -> (&'static str, &'static str, usize, usize, usize) {
        match self {
            Self::F16 => ("F16", "f16", 1, 0, 2),
            Self::BF16 => ("BF16", "bf16", 1, 0, 2),
            Self::Q4_0 => ("Q4_0", "q4_0", 32, 2, 16),
            Self::Q4_1 => ("Q4_1", "q4_1", 32, 4, 16),
            Self::Q5_0 => ("Q5_0", "q5_0", 32, 6, 16),
            Self::Q5_1 => ("Q5_1", "q5_1", 32, 8, 16),
            Self::Q8_0 => ("Q8_0", "q8_0", 32, 2, 32),
            Self::Q4K => ("Q4_K", "q4_k", 256, 16, 128),
            Self::Q5K => ("Q5_K", "q5_k", 256, 16, 160),
            Self::Q6K => ("Q6_K", "q6_k", 256, 18, 192),
        }
    }

    /// How many weights a block has. A row is a whole number of blocks.
    pub const fn block_size(self) -> usize {
        self.row().2
    }

    /// How many bytes a block takes.
    pub const fn block_bytes(self) -> usize {
        self.row().3 + self.row().4
    }

    pub(crate) fn lowercase(self) -> &'static str {
        self.row().1
    }

    /// The dtype of a format that is plain floats.
    pub(crate) fn dtype(self) -> Option<DType> {
        match self {
            Self::F16 => Some(DType::F16),
            Self::BF16 => Some(DType::BF16),
            _ => None,
        }
    }

    /// The codes and then the headers. Plain floats are one plane.
    pub(super) fn planes(self) -> Vec<Plane> {
        let (.., header, codes) = self.row();
        let plane = |start: usize, count: usize| {
            let words = if count.is_multiple_of(4) { DType::U32 } else { DType::U16 };
            Plane { bytes: start..start + count, dtype: self.dtype().unwrap_or(words) }
        };
        match self {
            Self::F16 | Self::BF16 => vec![plane(0, codes)],
            Self::Q6K => vec![plane(0, codes), plane(codes, header)],
            _ => vec![plane(header, codes), plane(0, header)],
        }
    }

    /// The tensors that hold a matrix.
    pub(crate) fn plane_types(self, [rows, columns]: [usize; 2]) -> impl Iterator<Item = TensorType> {
        self.planes().into_iter().map(move |plane| plane.ty(rows, columns / self.block_size()))
    }

    /// How many weights a row has, given its type in the first plane.
    pub(super) fn columns(self, codes: &TensorType) -> usize {
        codes.shape[codes.rank() - 1] * codes.dtype.size() / self.row().4 * self.block_size()
    }
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().0)
    }
}
