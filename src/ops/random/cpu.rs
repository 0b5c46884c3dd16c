//! Draws on the CPU device. Those of initialisers and dropout are vectorised from end to end.

use std::f32::consts::SQRT_2;

use bytemuck::Pod;

use super::distribution::{Distribution, FLOAT_STEPS, threshold};
use super::stream::{central_mass, threefry};
use crate::cpu::math::erfinv;
use crate::cpu::{Computed, Cpu, CpuArray, CpuCall, by_size, computed, vectorized};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;

/// An array of `ty`, with each element made from its 64 random bits.
fn sampled<T: Pod + Send>(
    cpu: &Cpu,
    ty: &TensorType,
    [seed, counter]: [u64; 2],
    sample: impl Fn(u64) -> T + Sync,
) -> Result<CpuArray> {
    const CHUNK: usize = 256;
    cpu.fill(ty, 1, |first, y| {
        for (y, first) in y.chunks_mut(CHUNK).zip((first as u64..).step_by(CHUNK)) {
            let (mut bits, first) = ([0; CHUNK], counter.wrapping_add(first));
            vectorized!(for (at, bits) in bits.iter_mut().enumerate() {
                *bits = threefry(seed, first.wrapping_add(at as u64));
            });
            vectorized!(for (y, &bits) in y.iter_mut().zip(&bits) {
                *y = sample(bits);
            });
        }
    })
}

pub(super) fn draw(distribution: &Distribution, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (state, ty) = (cpu.dense::<u64>(&inputs[0])?, &outputs[0]);
    let state = [state[0], state[1]];
    let values = match *distribution {
        Distribution::Normal { mean, std, bound } => {
            let (mass, bound) = (central_mass(bound) as f32, bound as f32);
            sampled(
                cpu,
                &ty.with_dtype(DType::F32),
                state,
                #[inline(always)]
                move |bits| {
                    let signed = (((bits >> 39) as i32 | 1) - FLOAT_STEPS as i32) as f32 / FLOAT_STEPS as f32;
                    mean + std * (SQRT_2 * erfinv(signed * mass)).min(bound).max(-bound)
                },
            )
        }
        Distribution::Bernoulli(p) => {
            let threshold = threshold(p) as u64;
            sampled(cpu, &ty.with_dtype(DType::Bool), state, move |bits| u8::from(bits >> 33 < threshold))
        }
        _ => {
            let sample = distribution.sampler(ty.dtype);
            by_size!(ty.dtype, T => sampled(cpu, ty, state, |bits| sample(bits).to_bits(ty.dtype) as T))
        }
    };
    let next = [state[0], state[1].wrapping_add(ty.count() as u64)];
    computed([values?, cpu.upload(&outputs[1], bytemuck::bytes_of(&next))?])
}
