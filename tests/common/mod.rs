//! What the test binaries share: elements of any dtype as numbers, and the rule for comparing them.

use wspore::{DType, Device, Result, Tensor, bf16, f16};

/// A tensor's elements, held exactly.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Floats(Vec<f64>),
    /// Integers, and `bool` as 0 or 1.
    Ints(Vec<i128>),
}

impl Values {
    /// Converts on the host, so that no shader is involved but those under test.
    pub fn read(tensor: &Tensor) -> Result<Self> {
        Ok(Self::decode(tensor.dtype(), &tensor.to_bytes()?))
    }

    pub fn decode(dtype: DType, bytes: &[u8]) -> Self {
        let words =
            bytes.chunks(dtype.size()).map(|bytes| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        let unused = 64 - 8 * dtype.size();
        match dtype {
            DType::F16 => Self::Floats(words.map(|word| f16::from_bits(word as u16).into()).collect()),
            DType::BF16 => Self::Floats(words.map(|word| bf16::from_bits(word as u16).into()).collect()),
            DType::F32 => Self::Floats(words.map(|word| f32::from_bits(word as u32).into()).collect()),
            DType::F64 => Self::Floats(words.map(f64::from_bits).collect()),
            _ if dtype.name().starts_with('i') => {
                Self::Ints(words.map(|word| ((word << unused) as i64 >> unused).into()).collect())
            }
            _ => Self::Ints(words.map(i128::from).collect()),
        }
    }

    pub fn to_tensor(&self, shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
        let words: Vec<u64> = match (self, dtype) {
            (Self::Floats(values), DType::F16) => {
                values.iter().map(|&x| f16::from_f32(x as f32).to_bits().into()).collect()
            }
            (Self::Floats(values), DType::BF16) => {
                values.iter().map(|&x| bf16::from_f32(x as f32).to_bits().into()).collect()
            }
            (Self::Floats(values), DType::F32) => values.iter().map(|&x| (x as f32).to_bits().into()).collect(),
            (Self::Floats(values), _) => values.iter().map(|x| x.to_bits()).collect(),
            (Self::Ints(values), _) => values.iter().map(|&x| x as u64).collect(),
        };
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(dtype.size())).collect();
        Tensor::from_bytes(shape, dtype, &bytes, device)
    }

    /// Describes the first element that breaks `|got - want| <= atol + rtol * |want|`. NaN matches only NaN, an
    /// infinity only itself, and integers are exact.
    pub fn difference(&self, want: &Self, rtol: f64, atol: f64) -> Option<String> {
        fn first<T: Copy + std::fmt::Debug>(got: &[T], want: &[T], agree: impl Fn(T, T) -> bool) -> Option<String> {
            let at = (0..got.len().max(want.len()))
                .find(|&at| !got.get(at).zip(want.get(at)).is_some_and(|(&a, &b)| agree(a, b)))?;
            Some(format!("element {at} is {:?}, and should be {:?}", got.get(at), want.get(at)))
        }
        match (self, want) {
            (Self::Floats(got), Self::Floats(want)) => first(got, want, |got, want| {
                got == want
                    || (got.is_nan() && want.is_nan())
                    || (want.is_finite() && (got - want).abs() <= atol + rtol * want.abs())
            }),
            (Self::Ints(got), Self::Ints(want)) => first(got, want, |got, want| got == want),
            _ => Some("one is a float, and the other is not".into()),
        }
    }
}
