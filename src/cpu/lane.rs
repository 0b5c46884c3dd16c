//! The types that elements are computed in, and the conversions of every dtype to and from them.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{CpuArray, Strided, ViewWalk, vectorized};
use crate::dtype::{DType, Number};

/// Memory, and the dtype of what it holds.
#[derive(Clone, Copy)]
pub(crate) struct Elements<'a> {
    bytes: &'a [u8],
    dtype: DType,
}

impl<'a> From<&'a CpuArray> for Elements<'a> {
    fn from(array: &'a CpuArray) -> Self {
        Self { bytes: array.memory(), dtype: array.dtype }
    }
}

impl<'a> From<&'a [f32]> for Elements<'a> {
    fn from(floats: &'a [f32]) -> Self {
        Self { bytes: cast_slice(floats), dtype: DType::F32 }
    }
}

impl<'a> Elements<'a> {
    /// As many elements of `run` as fill `room`, which is written only if they cannot be borrowed.
    #[inline]
    pub fn line<L: Lane>(self, run: Strided, room: &'a mut [L]) -> &'a [L] {
        if run.stride == 1 && L::DTYPE == Some(self.dtype) {
            return &cast_slice(self.bytes)[run.start..][..room.len()];
        }
        L::read(self, run, room);
        room
    }
}

/// Evaluates `$body` once for each dtype, with `$DTYPE` as a constant and `$T` as the unsigned type of its size.
macro_rules! by_dtype {
    ($dtype:expr, $DTYPE:ident, $T:ident => $body:expr) => {
        by_dtype!($dtype, $DTYPE, $T => $body; Bool u8, I8 u8, U8 u8, I16 u16, U16 u16, I32 u32, U32 u32, I64 u64,
            U64 u64, F16 u16, BF16 u16, F32 u32, F64 u64)
    };
    ($dtype:expr, $DTYPE:ident, $T:ident => $body:expr; $($name:ident $type:ty),*) => {
        match $dtype {
            $(DType::$name => {
                const $DTYPE: DType = DType::$name;
                type $T = $type;
                $body
            })*
        }
    };
}

/// `f32` for floats, and `i128` for integers and `bool`.
pub(crate) trait Lane: Pod + Send + Sync {
    /// The dtype that needs no conversion.
    const DTYPE: Option<DType>;

    fn read(from: Elements, run: Strided, out: &mut [Self]);

    /// Rounds, saturates or wraps as the references do.
    fn write(values: &[Self], dtype: DType, out: &mut [u8]);
}

#[inline(always)]
fn read_numbers<L: Copy>(Elements { bytes, dtype }: Elements, run: Strided, out: &mut [L], lane: impl Fn(Number) -> L) {
    by_dtype!(dtype, DTYPE, T => run.read(cast_slice(bytes), out, |x: T| lane(Number::from_bits(x as _, DTYPE))));
}

#[inline(always)]
fn write_numbers<L: Copy>(values: &[L], dtype: DType, out: &mut [u8], number: impl Fn(L) -> Number) {
    by_dtype!(dtype, DTYPE, T => {
        cast_slice_mut(out).iter_mut().zip(values).for_each(|(out, &x)| *out = number(x).to_bits(DTYPE) as T)
    });
}

/// An `f16` as `f32`, with no branch, so that it vectorises inline. `half` makes a call for every eight.
#[inline(always)]
fn widen(bits: u16) -> f32 {
    let (sign, size) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let normal = (size << 13) + (if size >= 0x7c00 { 255 - 31 } else { 127 - 15 } << 23);
    f32::from_bits(sign | if size < 0x400 { (size as i32 as f32 / 16_777_216.0).to_bits() } else { normal })
}

impl Lane for f32 {
    const DTYPE: Option<DType> = Some(DType::F32);

    fn read(from: Elements, run: Strided, out: &mut [Self]) {
        match from.dtype {
            DType::F32 => run.read(cast_slice(from.bytes), out, |x: f32| x),
            DType::F16 => vectorized!(run.read(cast_slice(from.bytes), out, widen)),
            DType::BF16 => {
                vectorized!(run.read(cast_slice(from.bytes), out, |x: u16| f32::from_bits(u32::from(x) << 16)))
            }
            _ => read_numbers(from, run, out, |x| f32::from_bits(x.to_bits(DType::F32) as u32)),
        }
    }

    fn write(values: &[Self], dtype: DType, out: &mut [u8]) {
        match dtype {
            DType::F16 => cast_slice_mut::<_, f16>(out).convert_from_f32_slice(values),
            DType::BF16 => cast_slice_mut::<_, bf16>(out).convert_from_f32_slice(values),
            _ => write_numbers(values, dtype, out, |x| Number::Float(x.into())),
        }
    }
}

impl Lane for i128 {
    const DTYPE: Option<DType> = None;

    fn read(from: Elements, run: Strided, out: &mut [Self]) {
        read_numbers(from, run, out, Number::int);
    }

    fn write(values: &[Self], dtype: DType, out: &mut [u8]) {
        write_numbers(values, dtype, out, Number::Int);
    }
}

/// Reads any stretch of a view, in row-major order.
pub(crate) struct Reader<'a> {
    elements: Elements<'a>,
    walk: ViewWalk,
}

impl<'a> Reader<'a> {
    /// Of `array`, broadcast to `shape`.
    pub fn new(array: &'a CpuArray, shape: &[usize]) -> Self {
        Self { elements: array.into(), walk: ViewWalk::new(&array.layout.broadcast_to(shape)) }
    }

    /// As many elements from `first` on as fill `room`, which is written only if they cannot be borrowed.
    pub fn read<'r, L: Lane>(&'r self, first: usize, room: &'r mut [L]) -> &'r [L] {
        if let Some(adjacent) = self.walk.adjacent(first, room.len()) {
            return self.elements.line(Strided { start: adjacent.start, stride: 1 }, room);
        }
        self.walk.for_each_run(first, room.len(), |run, place| L::read(self.elements, run, &mut room[place]));
        room
    }

    /// The integer at `index`.
    pub fn integer(&self, index: usize) -> i128 {
        self.read(index, &mut [0])[0]
    }
}
