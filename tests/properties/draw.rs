//! Random shapes and tensors, on the host.

use std::ops::Range;

use fastrand::Rng;
use wspore::{DType, Device, Tensor};

use crate::common::Values;

/// The binding size of the device that tests chunks and pages: 4 KiB, or the least at which the adapter can bind the
/// rows' largest launch. That is a sort's, of four operands of up to 18,400 bytes and one small one.
pub fn small_binding(device: &Device) -> u64 {
    let allowed = device.wgpu().map_or(u32::MAX, |(raw, _)| raw.limits().max_storage_buffers_per_shader_stage);
    let pages = u64::from(allowed.saturating_sub(1) / 4).max(1);
    18_400u64.div_ceil(pages).next_power_of_two().max(4096)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    /// Sizes of 1 to 5.
    Small,
    /// One to two thousand elements.
    Large,
    /// One size is zero.
    Empty,
}

pub struct Draw {
    pub rng: Rng,
    /// The dtype under test.
    pub dtype: DType,
    pub size: Size,
    pub host: Device,
}

impl Draw {
    /// Whether finite differences are accurate and cheap.
    pub fn is_measurable(&self) -> bool {
        self.dtype == DType::F32 && self.size == Size::Small
    }

    /// A shape whose rank is in `ranks`, of the size under test.
    pub fn shape(&mut self, ranks: std::ops::RangeInclusive<usize>) -> Vec<usize> {
        let least = if self.size == Size::Small { *ranks.start() } else { 1.clamp(*ranks.start(), *ranks.end()) };
        let rank = self.rng.usize(least..=*ranks.end());
        let most = if rank > 4 { 2 } else { 5 };
        let mut shape: Vec<_> = (0..rank).map(|_| self.rng.usize(1..=most)).collect();
        if rank > 0 && self.size != Size::Small {
            let (axis, count) = (self.rng.usize(..rank), shape.iter().product::<usize>());
            shape[axis] = if self.size == Size::Empty { 0 } else { self.rng.usize(1100..2000) * shape[axis] / count };
        }
        shape
    }

    /// A shape that broadcasts to `shape`.
    pub fn broadcastable(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = self.rng.usize(..=shape.len()) / 2;
        shape[dropped..].iter().map(|&size| if self.rng.u8(..3) == 0 { 1 } else { size }).collect()
    }

    /// An axis of a tensor of `rank`, counted from either end.
    pub fn axis(&mut self, rank: usize) -> isize {
        self.rng.isize(-(rank as isize)..rank as isize)
    }

    /// A tensor of the dtype under test: floats between -2 and 2, or integers from their whole range.
    pub fn tensor(&mut self, shape: &[usize]) -> Tensor {
        match self.dtype {
            DType::Bool => self.integers(shape, 0..2, DType::Bool),
            dtype if dtype.is_float() => self.floats(shape, -2.0..2.0),
            dtype => self.integers(shape, 0..1 << 64, dtype),
        }
    }

    /// Floats of the dtype under test. They are odd multiples of 1/128, so finite differences never cross a kink at a
    /// round number.
    pub fn floats(&mut self, shape: &[usize], range: Range<f64>) -> Tensor {
        let steps = (range.start * 64.0).ceil() as i64..(range.end * 64.0).floor() as i64;
        let values = (0..shape.iter().product()).map(|_| (self.rng.i64(steps.clone()) as f64 + 0.5) / 64.0).collect();
        self.upload(&Values::Floats(values), shape, self.dtype)
    }

    /// Integers or `bool`s of any dtype, such as indices. They wrap to it.
    pub fn integers(&mut self, shape: &[usize], range: Range<i128>, dtype: DType) -> Tensor {
        let values = (0..shape.iter().product()).map(|_| self.rng.i128(range.clone())).collect();
        self.upload(&Values::Ints(values), shape, dtype)
    }

    /// As [`Self::tensor`], but f32 has no ties, for ops whose gradient follows an ordering.
    pub fn distinct(&mut self, shape: &[usize]) -> Tensor {
        if self.dtype != DType::F32 {
            return self.tensor(shape);
        }
        let count = shape.iter().product::<usize>();
        let mut values: Vec<_> = (0..count).map(|index| (index as f64 - (count / 2) as f64 + 0.5) / 32.0).collect();
        self.rng.shuffle(&mut values);
        self.upload(&Values::Floats(values), shape, self.dtype)
    }

    /// The same values on `device`, reversed along one axis, transposed, and cut from a larger tensor at an odd offset.
    pub fn view(&mut self, input: &Tensor, device: &Device) -> wspore::Result<Tensor> {
        let mut axes: Vec<_> = (0..input.rank() as isize).collect();
        self.rng.shuffle(&mut axes);
        let mut inverse = axes.clone();
        axes.iter().enumerate().for_each(|(to, &from)| inverse[from as usize] = to as isize);
        let flip = Vec::from_iter((input.rank() > 0 && self.rng.bool()).then_some(0));
        let stored = input.permute(&axes)?.flip(&flip[..])?;
        let skipped = self.rng.usize(..4);
        let bytes = [vec![1; skipped * input.dtype().size()], stored.to_bytes()?].concat();
        let padded = Tensor::from_bytes([skipped + input.len()], input.dtype(), &bytes, device)?;
        padded.slice(skipped..)?.reshape(stored.shape())?.flip(flip)?.permute(inverse)
    }

    pub fn upload(&self, values: &Values, shape: &[usize], dtype: DType) -> Tensor {
        values.to_tensor(shape, dtype, &self.host).expect("the values fill the shape")
    }
}
