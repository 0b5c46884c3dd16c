//! The values of GGUF metadata.

/// A value in a [`GgufFile`](super::GgufFile)'s metadata. Writers differ in the widths that they choose, so prefer the
/// `as_` methods to matching.
///
/// ```
/// # use wspore::io::GgufValue;
/// assert_eq!(GgufValue::I32(30).as_u64(), Some(30));
/// assert_eq!(GgufValue::I32(-1).as_u64(), None);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "a number's variant is named for its type")]
pub enum GgufValue {
    Bool(bool),
    U8(u8),
    I8(i8),
    U16(u16),
    I16(i16),
    U32(u32),
    I32(i32),
    U64(u64),
    I64(i64),
    F32(f32),
    F64(f64),
    /// Text.
    String(String),
    /// A string that is not UTF-8, as some vocabularies have for a part of a character.
    Bytes(Vec<u8>),
    /// Values of one type, which may be arrays.
    Array(Vec<GgufValue>),
}

impl GgufValue {
    /// The truth of a `Bool`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = *self { Some(truth) } else { None }
    }

    /// An integer of any width, if it is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    /// An integer of any width, if it fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.integer()?.try_into().ok()
    }

    /// A float, or the nearest to an integer.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => self.integer().map(|number| number as f64),
        }
    }

    /// The text of a `String`.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The items of an `Array`.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    fn integer(&self) -> Option<i128> {
        Some(match *self {
            Self::U8(number) => number.into(),
            Self::I8(number) => number.into(),
            Self::U16(number) => number.into(),
            Self::I16(number) => number.into(),
            Self::U32(number) => number.into(),
            Self::I32(number) => number.into(),
            Self::U64(number) => number.into(),
            Self::I64(number) => number.into(),
            _ => return None,
        })
    }
}
