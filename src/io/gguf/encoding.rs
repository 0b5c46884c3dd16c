//! ggml's tensor types, by the numbers that a file gives them.

use std::fmt;

use crate::dtype::DType;
use crate::ops::Quantization;

/// How a tensor's elements are stored.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Plain(DType),
    Blocks(Quantization),
    /// A name, and the elements and bytes of a block, by which a cut file is still found.
    Unsupported(&'static str, u64, u64),
    Unknown(u32),
}

impl Encoding {
    pub fn from_id(id: u32) -> Self {
        match id {
            0 => Self::Plain(DType::F32),
            1 => Self::Plain(DType::F16),
            2 => Self::Blocks(Quantization::Q4_0),
            3 => Self::Blocks(Quantization::Q4_1),
            6 => Self::Blocks(Quantization::Q5_0),
            7 => Self::Blocks(Quantization::Q5_1),
            8 => Self::Blocks(Quantization::Q8_0),
            9 => Self::Unsupported("Q8_1", 32, 36),
            10 => Self::Unsupported("Q2_K", 256, 84),
            11 => Self::Unsupported("Q3_K", 256, 110),
            12 => Self::Blocks(Quantization::Q4K),
            13 => Self::Blocks(Quantization::Q5K),
            14 => Self::Blocks(Quantization::Q6K),
            15 => Self::Unsupported("Q8_K", 256, 292),
            16 => Self::Unsupported("IQ2_XXS", 256, 66),
            17 => Self::Unsupported("IQ2_XS", 256, 74),
            18 => Self::Unsupported("IQ3_XXS", 256, 98),
            19 => Self::Unsupported("IQ1_S", 256, 50),
            20 => Self::Unsupported("IQ4_NL", 32, 18),
            21 => Self::Unsupported("IQ3_S", 256, 110),
            22 => Self::Unsupported("IQ2_S", 256, 82),
            23 => Self::Unsupported("IQ4_XS", 256, 136),
            24 => Self::Plain(DType::I8),
            25 => Self::Plain(DType::I16),
            26 => Self::Plain(DType::I32),
            27 => Self::Plain(DType::I64),
            28 => Self::Plain(DType::F64),
            29 => Self::Unsupported("IQ1_M", 256, 56),
            30 => Self::Plain(DType::BF16),
            31 => Self::Unsupported("Q4_0_4_4", 32, 18),
            32 => Self::Unsupported("Q4_0_4_8", 32, 18),
            33 => Self::Unsupported("Q4_0_8_8", 32, 18),
            34 => Self::Unsupported("TQ1_0", 256, 54),
            35 => Self::Unsupported("TQ2_0", 256, 66),
            39 => Self::Unsupported("MXFP4", 32, 17),
            40 => Self::Unsupported("NVFP4", 64, 36),
            41 => Self::Unsupported("Q1_0", 128, 18),
            _ => Self::Unknown(id),
        }
    }

    /// The elements and bytes of a block. An unknown type counts as taking no room.
    pub fn block(self) -> (u64, u64) {
        match self {
            Self::Plain(dtype) => (1, dtype.size() as u64),
            Self::Blocks(format) => (format.block_size() as u64, format.block_bytes() as u64),
            Self::Unsupported(_, elements, bytes) => (elements, bytes),
            Self::Unknown(_) => (1, 0),
        }
    }

    pub fn quantization(self) -> Option<Quantization> {
        match self {
            Self::Plain(DType::F16) => Some(Quantization::F16),
            Self::Plain(DType::BF16) => Some(Quantization::BF16),
            Self::Blocks(format) => Some(format),
            _ => None,
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(dtype) => dtype.fmt(f),
            Self::Blocks(format) => format.fmt(f),
            Self::Unsupported(name, ..) => name.fmt(f),
            Self::Unknown(id) => write!(f, "ggml type {id}"),
        }
    }
}
