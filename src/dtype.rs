//! Element types, and single values of them.

use std::fmt;

use half::{bf16, f16};

use crate::error::{Result, ensure};

/// The type of a tensor's elements. Every one works on every adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`, one byte each.
    Bool,
    /// `i8`.
    I8,
    /// `u8`.
    U8,
    /// `i16`.
    I16,
    /// `u16`.
    U16,
    /// `i32`, the dtype of the indices and counts that ops return.
    I32,
    /// `u32`.
    U32,
    /// `i64`.
    I64,
    /// `u64`.
    U64,
    /// [`f16`](struct@f16): computed in `f32` and rounded once per op.
    F16,
    /// [`bf16`]: computed in `f32` and rounded once per op.
    BF16,
    /// `f32`.
    F32,
    /// `f64`: stored, moved and cast, with no arithmetic.
    F64,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[DType] = {
        use DType::*;
        &[Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64]
    };

    /// The Rust name, such as `"f32"`.
    pub const fn name(self) -> &'static str {
        ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"][self as usize]
    }

    /// Bytes per element, on the host and on the device alike.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is `f16`, `bf16`, `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a signed or unsigned integer.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// The dtype that shaders compute this one in. Its name is the suffix of WGSL functions: `add_f32`.
    pub(crate) const fn wide(self) -> Self {
        match self {
            Self::Bool | Self::U8 | Self::U16 => Self::U32,
            Self::I8 | Self::I16 => Self::I32,
            Self::F16 | Self::BF16 => Self::F32,
            _ => self,
        }
    }

    /// The unsigned dtype of the same size, for kernels that only move elements.
    pub(crate) const fn bits(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// Refuses a dtype outside `domain`.
    pub(crate) fn require(self, domain: Domain) -> Result<()> {
        let (accepted, wanted) = match domain {
            Domain::Floats => (self.is_float(), "f32, f16 or bf16"),
            Domain::Numbers => (self != Self::Bool, "a float or integer dtype"),
            Domain::Ordered => (true, ""),
            Domain::Integers => (self.is_integer(), "an integer dtype"),
            Domain::Bits => (!self.is_float(), "an integer dtype or bool"),
            Domain::Bool => (self == Self::Bool, "bool"),
        };
        ensure!(accepted, DType, "takes {wanted}, not {self}; cast first");
        ensure!(
            self != Self::F64,
            DType,
            "f64 is only stored, moved and cast; cast to f32 first, or write `1f32` where a literal set the dtype"
        );
        Ok(())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The dtypes that an op computes on. None has `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Floats,
    /// Floats and integers.
    Numbers,
    /// Floats, integers and `bool`.
    Ordered,
    Integers,
    /// Integers and `bool`.
    Bits,
    Bool,
}

/// A Rust type that tensors hold: `bool`, the 8- to 64-bit integers, `f16`, `bf16`, `f32` and `f64`. The
/// trait is sealed.
pub trait Element: sealed::Stored + Into<Scalar> + Send + Sync {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    pub trait Stored: bytemuck::NoUninit {
        /// Decodes `bytes` onto the end of `elements`, which has room for them.
        fn append(elements: &mut Vec<Self>, bytes: &[u8]);
    }
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident, $number:ident;)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Stored for $rust {
            fn append(elements: &mut Vec<Self>, bytes: &[u8]) {
                elements.extend(bytes.as_chunks().0.iter().map(|&element| Self::from_le_bytes(element)));
            }
        }

        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Self { dtype: DType::$dtype, number: Number::$number(value.into()) }
            }
        }
    )*};
}

elements! {
    i8 => I8, Int; u8 => U8, Int; i16 => I16, Int; u16 => U16, Int;
    i32 => I32, Int; u32 => U32, Int; i64 => I64, Int; u64 => U64, Int;
    f16 => F16, Float; bf16 => BF16, Float; f32 => F32, Float; f64 => F64, Float;
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Stored for bool {
    fn append(elements: &mut Vec<Self>, bytes: &[u8]) {
        elements.extend(bytes.iter().map(|&byte| byte != 0));
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self { dtype: DType::Bool, number: Number::Int(value.into()) }
    }
}

/// One value whose dtype is known at run time. Every [`Element`] converts into it.
///
/// ```
/// # use wspore::{DType, Device, Scalar, Tensor};
/// let halves = Tensor::full([3], Scalar::from(0.5).cast(DType::F16), &Device::auto()?)?;
/// assert_eq!(halves.dtype(), DType::F16);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    pub(crate) dtype: DType,
    pub(crate) number: Number,
}

impl Scalar {
    /// The value's dtype.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Converts as Rust's `as` does.
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        Self { dtype, number: self.number.cast(dtype) }
    }
}

/// A value of any dtype, held exactly. `bool` is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Number {
    Float(f64),
    Int(i128),
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<i128> for Number {
    fn from(value: i128) -> Self {
        Self::Int(value)
    }
}

impl From<i32> for Number {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

impl Number {
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
        }
    }

    #[inline]
    pub fn int(self) -> i128 {
        match self {
            Self::Float(value) => value as i128,
            Self::Int(value) => value,
        }
    }

    /// Reads the low bytes of `bits` as an element of `dtype`.
    #[inline]
    pub fn from_bits(bits: u64, dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Int((bits as u8 != 0).into()),
            DType::I8 => Self::Int((bits as i8).into()),
            DType::U8 => Self::Int((bits as u8).into()),
            DType::I16 => Self::Int((bits as i16).into()),
            DType::U16 => Self::Int((bits as u16).into()),
            DType::I32 => Self::Int((bits as i32).into()),
            DType::U32 => Self::Int((bits as u32).into()),
            DType::I64 => Self::Int((bits as i64).into()),
            DType::U64 => Self::Int(bits.into()),
            DType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).into()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
        }
    }

    /// The element of `dtype` that `as` gives, in the low bytes. 16-bit floats round through `f32`.
    #[inline]
    pub fn to_bits(self, dtype: DType) -> u64 {
        let single = || match self {
            Self::Float(value) => value as f32,
            Self::Int(value) => value as f32,
        };
        match (dtype, self) {
            (DType::Bool, _) => (self.float() != 0.0).into(),
            (DType::F16, _) => f16::from_f32(single()).to_bits().into(),
            (DType::BF16, _) => bf16::from_f32(single()).to_bits().into(),
            (DType::F32, _) => single().to_bits().into(),
            (DType::F64, _) => self.float().to_bits(),
            (_, Self::Int(value)) => value as u64,
            (DType::I8, Self::Float(value)) => value as i8 as u64,
            (DType::U8, Self::Float(value)) => (value as u8).into(),
            (DType::I16, Self::Float(value)) => value as i16 as u64,
            (DType::U16, Self::Float(value)) => (value as u16).into(),
            (DType::I32, Self::Float(value)) => value as i32 as u64,
            (DType::U32, Self::Float(value)) => (value as u32).into(),
            (DType::I64, Self::Float(value)) => value as i64 as u64,
            (DType::U64, Self::Float(value)) => value as u64,
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        Self::from_bits(self.to_bits(dtype), dtype)
    }

    /// This number as an operand beside a tensor of `dtype`. It keeps `f32` precision beside a 16-bit float, and
    /// must be exact beside an integer, where `x * 0.5` would otherwise give zeros without a word.
    pub fn beside(self, dtype: DType) -> Result<Self> {
        if dtype.is_float() {
            return Ok(self.cast(dtype.wide()));
        }
        let cast = self.cast(dtype);
        let exact = cast.int() == self.int() && cast.float() == self.float();
        ensure!(exact, DType, "the scalar {self} is not a value of {dtype}; cast the tensor first");
        Ok(cast)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Int(value) => write!(f, "{value}"),
        }
    }
}
