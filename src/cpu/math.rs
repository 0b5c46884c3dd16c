//! Functions of `f32` without branches or calls, and folds with many lanes, which the compiler can vectorise. As on a
//! GPU, an exponential that would be subnormal is zero.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

/// Compiles an expression for each instruction set, and runs the best that this processor has. Only what is inlined
/// into it gains.
macro_rules! vectorized {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
    ($body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), _ => $body)
    };
}

pub(crate) use vectorized;

/// ln 2 in two parts, of which the first times any exponent is exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

/// Horner's rule, from the constant term up.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum * x + coefficients[power];
    }
    sum
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) << 23) as u32)
}

/// Cody and Waite's reduction: `exp(x)` is `(1 + fraction) * 2^exponent`.
#[inline(always)]
fn exp_parts(x: f32) -> (f32, i32) {
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = x * LOG2_E + ROUNDER;
    let whole = shifted - ROUNDER;
    let rest = x - whole * LN_2[0] - whole * LN_2[1];
    let tail = polynomial(rest, [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
    (rest + rest * rest * tail, shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32)
}

#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    const LEAST: f32 = -87.33;
    let (fraction, exponent) = exp_parts(x.clamp(LEAST, 89.0));
    // Two factors, since 2^128 is no f32.
    let y = (1.0 + fraction) * power_of_two(exponent >> 1) * power_of_two(exponent.wrapping_sub(exponent >> 1));
    if x < LEAST { 0.0 } else { y }
}

/// `2 atanh((m - 1) / (m + 1))` for the mantissa `m`, which is taken between √½ and √2.
#[inline(always)]
pub(crate) fn log(x: f32) -> f32 {
    let (normal, scaled_by) = if x < f32::MIN_POSITIVE { (x * power_of_two(24), 24) } else { (x, 0) };
    let exponent = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let mantissa = f32::from_bits(normal.to_bits().wrapping_sub((exponent << 23) as u32));
    let (ratio, whole) = ((mantissa - 1.0) / (mantissa + 1.0), (exponent - scaled_by) as f32);
    let series = ratio * polynomial(ratio * ratio, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    // The square root keeps infinity, and is NaN below zero.
    let other = if x == 0.0 { f32::NEG_INFINITY } else { x.sqrt() };
    if x > 0.0 && x < f32::INFINITY { whole * LN_2[0] + (series + whole * LN_2[1]) } else { other }
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// From `expm1`, which keeps its digits near zero.
#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    let (fraction, exponent) = exp_parts((2.0 * x.abs()).clamp(0.0, 40.0));
    let growth = fraction * power_of_two(exponent) + (power_of_two(exponent) - 1.0);
    (growth / (growth + 2.0)).copysign(x)
}

/// `erfc(x) * exp(x²)` from 0 to 10, within 3e-7: a least-squares fit of its relative error at Chebyshev nodes.
#[inline(always)]
fn scaled_erfc(x: f32) -> f32 {
    const FIT: [f32; 9] = [
        0.225_637_76,
        0.226_379_13,
        0.202_369_65,
        0.191_415_13,
        0.084_602_7,
        0.080_683_574,
        0.090_559_445,
        -0.143_589_12,
        0.041_941_803,
    ];
    let t = 1.0 / (1.0 + 0.4 * x);
    t * polynomial(t, FIT)
}

#[inline(always)]
pub(crate) fn erf(x: f32) -> f32 {
    let series =
        polynomial(x * x, [1.0, -1.0 / 3.0, 1.0 / 10.0, -1.0 / 42.0, 1.0 / 216.0, -1.0 / 1320.0, 1.0 / 9360.0]);
    let far = (1.0 - exp(-x * x) * scaled_erfc(x.abs())).copysign(x);
    if x.abs() < 0.5 { FRAC_2_SQRT_PI * x * series } else { far }
}

/// The standard normal distribution's cumulative probability, and its density.
#[inline(always)]
pub(crate) fn normal(x: f32) -> (f32, f32) {
    let bell = exp(-0.5 * x * x);
    let tail = 0.5 * bell * scaled_erfc(x.abs() * FRAC_1_SQRT_2);
    (if x < 0.0 { tail } else { 1.0 - tail }, 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * bell)
}

/// The inverse of [`erf`] between -1 and 1, by the polynomials of Giles, "Approximating the erfinv function".
#[inline(always)]
pub(crate) fn erfinv(x: f32) -> f32 {
    const CENTRAL: [f32; 9] = [
        1.501_409_4,
        0.246_640_73,
        -4.177_681_6e-3,
        -1.253_725e-3,
        2.185_808_7e-4,
        -4.391_506_5e-6,
        -3.523_387_7e-6,
        3.432_739_4e-7,
        2.810_226_4e-8,
    ];
    const TAIL: [f32; 9] = [
        2.832_976_8,
        1.001_674,
        9.438_870_5e-3,
        -7.622_461e-3,
        5.739_507_7e-3,
        -3.673_428_4e-3,
        1.349_343_2e-3,
        1.009_505_6e-4,
        -2.002_142_6e-4,
    ];
    let w = -log((1.0 - x) * (1.0 + x));
    x * if w < 5.0 { polynomial(w - 2.5, CENTRAL) } else { polynomial(w.sqrt() - 3.0, TAIL) }
}

/// Folds the terms of equally long slices in independent lanes, and then the lanes.
#[inline(always)]
pub(crate) fn fold<T: Copy, const N: usize>(
    x: [&[f32]; N],
    identity: T,
    term: impl Fn([f32; N]) -> T,
    merge: impl Fn(T, T) -> T,
) -> T {
    const LANES: usize = 16;
    let (mut lanes, count) = ([identity; LANES], x[0].len());
    let rest = (count - count % LANES..count).fold(identity, |rest, at| merge(rest, term(x.map(|x| x[at]))));
    if count < LANES {
        return rest;
    }
    let chunks: [_; N] = std::array::from_fn(|operand| &x[operand].as_chunks::<LANES>().0[..count / LANES]);
    for chunk in (0..count / LANES).map(|at| std::array::from_fn::<_, N, _>(|operand| &chunks[operand][at])) {
        for lane in 0..LANES {
            lanes[lane] = merge(lanes[lane], term(std::array::from_fn(|operand| chunk[operand][lane])));
        }
    }
    // Through memory, or the compiler shapes the loop above after this one.
    let mut lanes = std::hint::black_box(lanes);
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = merge(lanes[lane], lanes[lane + half]);
        }
    }
    merge(lanes[0], rest)
}

/// The sum of terms, in `f64` as the references have it.
#[inline(always)]
pub(crate) fn total<const N: usize>(x: [&[f32]; N], term: impl Fn([f32; N]) -> f64) -> f64 {
    fold(x, 0.0, term, |a, b| a + b)
}

pub(crate) fn sum(x: &[f32]) -> f64 {
    vectorized!(total([x], |[x]| x.into()))
}

pub(crate) fn squares_about(x: &[f32], center: f64) -> f64 {
    vectorized!(total([x], |[x]| (f64::from(x) - center) * (f64::from(x) - center)))
}

/// The greatest of `sign * x`, which is NaN if any is.
pub(crate) fn peak(x: &[f32], sign: f32) -> f32 {
    vectorized!(fold([x], f32::NEG_INFINITY, |[x]| sign * x, |a, b| if b > a || b.is_nan() { b } else { a }))
}

/// Replaces each `x` with `exp(x - peak)`, and gives their sum.
pub(crate) fn exponentiate(x: &mut [f32], peak: f32) -> f64 {
    vectorized!(for x in x.iter_mut() {
        *x = exp(*x - peak);
    });
    sum(x)
}

pub(crate) fn scale(x: &mut [f32], factor: f32) {
    vectorized!(for x in x {
        *x *= factor;
    });
}

pub(crate) fn add_to(sums: &mut [f64], x: &[f32]) {
    vectorized!(for (sum, &x) in sums.iter_mut().zip(x) {
        *sum += f64::from(x);
    });
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let (mut low, mut high) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
    for (a, b) in a.iter().zip(b) {
        low = f32x16::from_slice(simd, &a[..16]).mul_add(f32x16::from_slice(simd, &b[..16]), low);
        high = f32x16::from_slice(simd, &a[16..]).mul_add(f32x16::from_slice(simd, &b[16..]), high);
    }
    a_rest.iter().zip(b_rest).fold((low + high).reduce_sum(), |sum, (a, b)| sum + a * b)
}

/// Fills `y` with the softmax of `x`, and gives the peak and the sum of exponentials.
pub(crate) fn softmax(x: &[f32], y: &mut [f32]) -> (f32, f64) {
    let peak = peak(x, 1.0);
    y.copy_from_slice(x);
    let total = exponentiate(y, peak);
    scale(y, total.recip() as f32);
    (peak, total)
}

/// The sum of `exp(x - peak)`.
pub(crate) fn exponentials(x: &[f32], peak: f32) -> f64 {
    let mut room = [0.0; 256];
    x.chunks(room.len()).fold(0.0, |total, x| {
        room[..x.len()].copy_from_slice(x);
        total + exponentiate(&mut room[..x.len()], peak)
    })
}
