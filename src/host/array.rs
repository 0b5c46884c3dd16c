//! A dense array of any dtype.

use std::sync::Arc;

use super::{try_repeat, try_to_vec};
use crate::dtype::{DType, Number};
use crate::error::Result;
use crate::layout::{Shape, TensorType, coordinates, flat_index};

/// Zeros for a reference to add to in `f64`, one for each element of `ty`.
pub(crate) fn sums_for(ty: &TensorType) -> Result<Vec<f64>> {
    try_repeat(0.0, ty.count() as u64)
}

/// Row-major elements, with the same bytes as on a device.
#[derive(Clone, Debug)]
pub(crate) struct HostArray {
    pub ty: TensorType,
    bytes: Arc<Vec<u8>>,
}

impl HostArray {
    pub fn new(ty: TensorType, bytes: Vec<u8>) -> Self {
        Self { ty, bytes: Arc::new(bytes) }
    }

    pub fn zeros(ty: &TensorType) -> Result<Self> {
        Ok(Self::new(ty.clone(), try_repeat(0, ty.bytes())?))
    }

    /// Element `i` has the low bytes of `bits(i)`.
    pub fn from_bits(ty: &TensorType, bits: impl FnMut(usize) -> u64) -> Result<Self> {
        fn fill<const N: usize>(bytes: &mut [u8], mut bits: impl FnMut(usize) -> u64) {
            for (index, element) in bytes.chunks_exact_mut(N).enumerate() {
                element.copy_from_slice(&bits(index).to_le_bytes()[..N]);
            }
        }
        let mut bytes = try_repeat(0, ty.bytes())?;
        match ty.dtype.size() {
            1 => fill::<1>(&mut bytes, bits),
            2 => fill::<2>(&mut bytes, bits),
            4 => fill::<4>(&mut bytes, bits),
            _ => fill::<8>(&mut bytes, bits),
        }
        Ok(Self::new(ty.clone(), bytes))
    }

    /// Element `i` is `value(i)`, rounded or wrapped to the dtype.
    pub fn from_fn<N: Into<Number>>(ty: &TensorType, mut value: impl FnMut(usize) -> N) -> Result<Self> {
        Self::from_bits(ty, |index| value(index).into().to_bits(ty.dtype))
    }

    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    pub fn count(&self) -> usize {
        self.ty.count()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        Arc::try_unwrap(self.bytes).or_else(|shared| try_to_vec(&shared))
    }

    #[inline]
    pub fn bits(&self, index: usize) -> u64 {
        fn read<const N: usize>(bytes: &[u8], index: usize) -> u64 {
            let mut word = [0; 8];
            word[..N].copy_from_slice(&bytes[index * N..][..N]);
            u64::from_le_bytes(word)
        }
        match self.ty.dtype.size() {
            1 => read::<1>(&self.bytes, index),
            2 => read::<2>(&self.bytes, index),
            4 => read::<4>(&self.bytes, index),
            _ => read::<8>(&self.bytes, index),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Number {
        Number::from_bits(self.bits(index), self.ty.dtype)
    }

    /// Replaces element `index` with the low bytes of `bits`. Shared bytes are copied first (copy-on-write).
    pub fn set_bits(&mut self, index: usize, bits: u64) -> Result<()> {
        if Arc::strong_count(&self.bytes) > 1 {
            self.bytes = Arc::new(try_to_vec(&self.bytes)?);
        }
        let size = self.ty.dtype.size();
        Arc::make_mut(&mut self.bytes)[index * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        Ok(())
    }

    /// Replaces element `index` with `value`, rounded or wrapped to the dtype.
    pub fn set(&mut self, index: usize, value: impl Into<Number>) -> Result<()> {
        self.set_bits(index, value.into().to_bits(self.ty.dtype))
    }

    /// The elements as values of `dtype`, which a scalar operand's may be more precise than.
    pub fn rounded(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            Ok(self.clone())
        } else {
            Self::from_fn(&self.ty.with_dtype(dtype), |at| self.get(at))
        }
    }

    pub fn reshape(&self, shape: &[usize]) -> Self {
        Self { ty: self.ty.with_shape(shape), bytes: self.bytes.clone() }
    }

    /// An array of `shape` whose element at coordinates `c` is this one's at `source(c)`, bit for bit.
    pub fn rearrange(&self, shape: &[usize], source: impl Fn(&[usize]) -> Shape) -> Result<Self> {
        let position = |index| flat_index(&source(&coordinates(index, shape)), self.shape());
        Self::from_bits(&self.ty.with_shape(shape), |index| self.bits(position(index)))
    }

    /// The position of the element that broadcasting to `shape` puts at `index`.
    #[inline]
    pub fn broadcast_index(&self, mut index: usize, shape: &[usize]) -> usize {
        if self.shape() == shape {
            return index;
        }
        let (mut position, mut stride) = (0, 1);
        for (&own, &size) in self.shape().iter().rev().zip(shape.iter().rev()) {
            position += if own == 1 { 0 } else { index % size * stride };
            stride *= own;
            index /= size;
        }
        position
    }
}
