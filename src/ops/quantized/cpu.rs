//! Quantised weights on the CPU device. They are decoded a strip at a time, in loops that the compiler vectorises.

use std::array::from_fn;
use std::sync::LazyLock;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use half::f16;

use super::Quantization;
use super::planes::STRIP;
use crate::cpu::{Contiguous, Cpu, CpuArray, Factor, vectorized};
use crate::error::Result;

/// Every `f16`, widened. A load is cheaper than a conversion that cannot assume an instruction for it.
static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()).collect());

/// The dense planes of a format that has headers.
pub(super) struct Blocks {
    format: Quantization,
    planes: [Contiguous<u8>; 2],
}

impl Blocks {
    pub fn new(cpu: &Cpu, format: Quantization, planes: &[CpuArray]) -> Result<Self> {
        Ok(Self { format, planes: [cpu.dense(&planes[0])?, cpu.dense(&planes[1])?] })
    }

    /// Fills `weights` with whole strips, from the weight at `start` on.
    pub fn decode(&self, start: usize, weights: &mut [f32]) {
        let (strips, weights) = (self.strips(), weights.as_chunks_mut().0);
        vectorized!(strips.zip(
            start / STRIP,
            weights.iter_mut(),
            #[inline(always)]
            |strip, out| *out = strip
        ));
    }

    /// The rows of `columns` weights as a factor, whose product sums along them, or else across them.
    pub fn factor(&self, columns: usize, lines_are_inner: bool) -> impl Factor {
        BlockRows { strips: self.strips(), blocks: self, columns, lines_are_inner }
    }

    fn strips(&self) -> Strips<'_> {
        Strips { format: self.format, codes: &self.planes[0], headers: &self.planes[1], halves: &HALVES }
    }
}

#[derive(Clone, Copy)]
struct Strips<'a> {
    format: Quantization,
    codes: &'a [u8],
    headers: &'a [u8],
    halves: &'a [f32],
}

impl Strips<'_> {
    /// Visits each of `others` with the weights of a strip, from strip `first` on.
    #[inline(always)]
    fn zip<T>(self, first: usize, others: impl Iterator<Item = T>, mut visit: impl FnMut([f32; STRIP], T)) {
        let halves = &self.halves[..1 << 16];
        let half = |header: &[u8], at: usize| halves[usize::from(u16::from_le_bytes([header[at], header[at + 1]]))];
        // Its arguments are the bytes of a block's codes and header, and how many strips it has.
        macro_rules! each_strip {
            ($codes:literal, $header:literal, $strips:literal, $decode:expr) => {{
                let (codes, headers) = (self.codes.as_chunks::<$codes>().0, self.headers.as_chunks::<$header>().0);
                for (other, strip) in others.zip(first..) {
                    let block = strip / $strips;
                    visit(
                        call(
                            &codes[block],
                            &headers[block],
                            strip - block * $strips,
                            #[inline(always)]
                            $decode,
                        ),
                        other,
                    );
                }
            }};
        }
        match self.format {
            Quantization::Q8_0 => each_strip!(32, 2, 1, |codes, header, _| {
                let scale = half(header, 0);
                weights(|i| scale * f32::from(codes[i] as i8))
            }),
            Quantization::Q4_0 => {
                each_strip!(16, 2, 1, |codes, header, _| centered(nibbles(codes, 0), half(header, 0), 8))
            }
            Quantization::Q4_1 => {
                each_strip!(16, 4, 1, |codes, header, _| shifted(nibbles(codes, 0), half(header, 0), half(header, 2)))
            }
            Quantization::Q5_0 => {
                each_strip!(16, 6, 1, |codes, header, _| centered(nibbles(codes, word(header, 2)), half(header, 0), 16))
            }
            Quantization::Q5_1 => each_strip!(16, 8, 1, |codes, header, _| {
                shifted(nibbles(codes, word(header, 4)), half(header, 0), half(header, 2))
            }),
            Quantization::Q4K => each_strip!(128, 16, 8, |codes, header, strip| {
                let [scale, minimum] = sub_block_factors(header, strip);
                shifted(fields(codes, strip / 2, 4, strip % 2), half(header, 0) * scale, -half(header, 2) * minimum)
            }),
            Quantization::Q5K => each_strip!(160, 16, 8, |codes, header, strip| {
                let [scale, minimum] = sub_block_factors(header, strip);
                let codes = joined(fields(codes, 1 + strip / 2, 4, strip % 2), fields(codes, 0, 1, strip));
                shifted(codes, half(header, 0) * scale, -half(header, 2) * minimum)
            }),
            Quantization::Q6K => each_strip!(192, 18, 8, |codes, header, strip| {
                let low = fields(codes, strip / 4 * 2 + strip % 2, 4, strip / 2 % 2);
                let codes = joined(low, fields(codes, 4 + strip / 4, 2, strip % 4));
                let scales = [0, 1].map(|at| half(header, 16) * f32::from(header[2 * strip + at] as i8));
                weights(|i| scales[i / 16] * (codes[i] - 32) as f32)
            }),
            // They have no headers, and are read as the floats that they are.
            Quantization::F16 | Quantization::BF16 => {}
        }
    }
}

#[inline(always)]
fn call<C, H, R>(codes: &C, header: &H, strip: usize, decode: impl Fn(&C, &H, usize) -> R) -> R {
    decode(codes, header, strip)
}

/// `from_fn`, which is sure to be inlined.
#[inline(always)]
fn weights<T: Copy + Default>(weight: impl Fn(usize) -> T) -> [T; STRIP] {
    let mut weights = [T::default(); STRIP];
    for (i, out) in weights.iter_mut().enumerate() {
        *out = weight(i);
    }
    weights
}

#[inline(always)]
fn word(header: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(from_fn(|byte| header[at + byte]))
}

/// The low nibbles and then the high ones, under their fifth bits.
#[inline(always)]
fn nibbles(codes: &[u8; 16], fifth_bits: u32) -> [i32; STRIP] {
    let (mut all, fifth) = ([0; STRIP], |i: usize| if fifth_bits & 1 << i == 0 { 0 } else { 16 });
    for (i, &code) in codes.iter().enumerate() {
        (all[i], all[i + 16]) = (i32::from(code) & 15 | fifth(i), i32::from(code) >> 4 | fifth(i + 16));
    }
    all
}

/// Field number `index`, of `width` bits, from each byte of a run of 32.
#[inline(always)]
fn fields(codes: &[u8], run: usize, width: usize, index: usize) -> [i32; STRIP] {
    let bytes = &codes.as_chunks::<STRIP>().0[run];
    weights(|i| i32::from(bytes[i]) >> (width * index) & ((1 << width) - 1))
}

#[inline(always)]
fn joined(low: [i32; STRIP], high: [i32; STRIP]) -> [i32; STRIP] {
    weights(|i| low[i] | high[i] << 4)
}

#[inline(always)]
fn centered(codes: [i32; STRIP], scale: f32, center: i32) -> [f32; STRIP] {
    weights(|i| scale * (codes[i] - center) as f32)
}

#[inline(always)]
fn shifted(codes: [i32; STRIP], scale: f32, bias: f32) -> [f32; STRIP] {
    weights(|i| scale * codes[i] as f32 + bias)
}

/// The 6-bit scale and minimum of a strip of Q4_K or Q5_K.
#[inline(always)]
fn sub_block_factors(header: &[u8; 16], strip: usize) -> [f32; 2] {
    let (scales, minima, rest) = (word(header, 4), word(header, 8), word(header, 12));
    let six_bits = |own: u32, low: u32| match strip {
        ..4 => own >> (8 * strip) & 63,
        _ => (low & 0x0f0f_0f0f | own >> 2 & 0x3030_3030) >> (8 * (strip - 4)) & 63,
    };
    [six_bits(scales, rest) as f32, six_bits(minima, rest >> 4) as f32]
}

struct BlockRows<'a> {
    blocks: &'a Blocks,
    strips: Strips<'a>,
    columns: usize,
    lines_are_inner: bool,
}

impl Factor for BlockRows<'_> {
    fn lines_are_inner(&self) -> bool {
        self.lines_are_inner
    }

    fn line<'a>(&'a self, index: usize, start: usize, room: &'a mut [f32]) -> &'a [f32] {
        self.blocks.decode(index * self.columns + start, room);
        room
    }

    /// The weights go from their codes to the sums without leaving the registers.
    fn add_dots(&self, [first, start]: [usize; 2], x: &[f32], _: &mut [f32], sums: &mut [f32]) {
        let x = x.as_chunks::<STRIP>().0;
        vectorized!(simd => for (sum, index) in sums.iter_mut().zip(first..) {
            let mut parts = [f32x16::splat(simd, 0.0); 2];
            self.strips.zip((index * self.columns + start) / STRIP, x.iter(), #[inline(always)] |weights, x| {
                parts[0] = f32x16::from_slice(simd, &weights[..16]).mul_add(f32x16::from_slice(simd, &x[..16]), parts[0]);
                parts[1] = f32x16::from_slice(simd, &weights[16..]).mul_add(f32x16::from_slice(simd, &x[16..]), parts[1]);
            });
            *sum += (parts[0] + parts[1]).reduce_sum();
        });
    }
}
