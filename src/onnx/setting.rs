//! An operator's settings as Rust values. Over the opsets, many have moved from an attribute to an input.

use super::graph::Attribute;
use super::proto::dtype_of;
use crate::dtype::{DType, Number};

/// What an attribute, or an input that is read on the host, converts to.
pub(super) trait Setting: Sized {
    /// For the error, after "must be".
    const EXPECTED: &str;

    fn list(attribute: &Attribute) -> Option<Vec<Self>>;
}

/// One [`Setting`], or a `Vec` of them.
pub(super) trait Settings: Sized {
    fn convert(attribute: &Attribute) -> Option<Self>;

    fn expected() -> String;
}

impl<T: Setting> Settings for T {
    fn convert(attribute: &Attribute) -> Option<Self> {
        T::list(attribute).filter(|list| list.len() == 1)?.pop()
    }

    fn expected() -> String {
        T::EXPECTED.into()
    }
}

impl<T: Setting> Settings for Vec<T> {
    fn convert(attribute: &Attribute) -> Option<Self> {
        T::list(attribute)
    }

    fn expected() -> String {
        format!("a list, each {}", T::EXPECTED)
    }
}

macro_rules! integers {
    ($($type:ty, $expected:literal, $convert:expr;)*) => {$(
        impl Setting for $type {
            const EXPECTED: &str = $expected;

            fn list(attribute: &Attribute) -> Option<Vec<Self>> {
                match attribute {
                    Attribute::Ints(ints) => ints.iter().copied().map($convert).collect(),
                    Attribute::Floats(floats) if floats.is_empty() => Some(Vec::new()),
                    _ => None,
                }
            }
        }
    )*};
}

integers! {
    i64, "an integer", Some;
    isize, "an integer", |int| Some(int.clamp(isize::MIN as i64, isize::MAX as i64) as isize);
    // The bound is a tensor's, and keeps a sum of two sizes from overflowing.
    usize, "a size from 0 to 2^31 - 1", |int| usize::try_from(i32::try_from(int).ok()?).ok();
    bool, "0 or 1", |int| Some(int != 0);
    DType, "an element type", |int| dtype_of(int).ok();
}

impl Setting for f64 {
    const EXPECTED: &str = "a number";

    fn list(attribute: &Attribute) -> Option<Vec<Self>> {
        match attribute {
            Attribute::Floats(floats) => Some(floats.clone()),
            Attribute::Ints(ints) => Some(ints.iter().map(|&int| int as f64).collect()),
            _ => None,
        }
    }
}

impl Setting for f32 {
    const EXPECTED: &str = f64::EXPECTED;

    fn list(attribute: &Attribute) -> Option<Vec<Self>> {
        Some(f64::list(attribute)?.into_iter().map(|float| float as f32).collect())
    }
}

impl Setting for String {
    const EXPECTED: &str = "a string";

    fn list(attribute: &Attribute) -> Option<Vec<Self>> {
        match attribute {
            Attribute::Texts(texts) => Some(texts.clone()),
            _ => None,
        }
    }
}

impl Attribute {
    pub fn from_numbers(numbers: &[Number]) -> Self {
        match numbers.first() {
            Some(Number::Float(_)) => Self::Floats(numbers.iter().map(|number| number.float()).collect()),
            _ => Self::Ints(numbers.iter().map(|number| number.int().min(i64::MAX.into()) as i64).collect()),
        }
    }

    /// Its first few numbers or strings, for an error.
    pub fn excerpt(&self) -> String {
        fn first<T: std::fmt::Debug>(list: &[T]) -> String {
            format!("{:?}{}", &list[..list.len().min(16)], if list.len() > 16 { " and more" } else { "" })
        }
        match self {
            Self::Ints(ints) => first(ints),
            Self::Floats(floats) => first(floats),
            Self::Texts(texts) => first(texts),
            Self::Tensor(_) => "a tensor".into(),
            Self::Graph(_) => "a graph".into(),
        }
    }
}
