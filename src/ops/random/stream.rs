//! The generator's arithmetic on the host.

use std::f64::consts::SQRT_2;

use crate::ops::erfinv;

/// Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". The first word
/// of each pair is the low one.
#[inline(always)]
pub(crate) fn threefry(key: u64, counter: u64) -> u64 {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let words = |pair: u64| (pair as u32, (pair >> 32) as u32);
    let ((low, high), (mut a, mut b)) = (words(key), words(counter));
    let keys = [low, high, low ^ high ^ 0x1bd1_1bda];
    (a, b) = (a.wrapping_add(low), b.wrapping_add(high));
    // Short loops are unrolled, which lets a loop over counters vectorise.
    for injection in 1..6 {
        for rotation in ROTATIONS[(injection - 1) % 2] {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[injection % 3]);
        b = b.wrapping_add(keys[(injection + 1) % 3]).wrapping_add(injection as u32);
    }
    u64::from(b) << 32 | u64::from(a)
}

/// How many values of 64 bits are left over once each of `span` results has equally many.
pub(super) fn surplus(span: u128) -> u64 {
    ((1 << 64) % span) as u64
}

/// An integer below `span`, which is at most 2^64. Each attempt fails less than half the time.
pub(super) fn below(mut bits: u64, span: u128) -> u64 {
    const ATTEMPTS: u64 = 48;
    for attempt in 0..ATTEMPTS {
        if (u128::from(bits) * span) as u64 >= surplus(span) {
            break;
        }
        bits = threefry(bits, attempt);
    }
    ((u128::from(bits) * span) >> 64) as u64
}

/// The Fisher-Yates shuffle, by one of the streams of `seed`. Checkpoints rely on this very order.
pub(crate) fn shuffle<T>(items: &mut [T], seed: u64, stream: u64) {
    let key = threefry(seed, stream);
    for last in (1..items.len()).rev() {
        items.swap(last, below(threefry(key, last as u64), last as u128 + 1) as usize);
    }
}

/// The probability that a normal draw is within `bound` deviations of its mean.
pub(super) fn central_mass(bound: f64) -> f64 {
    libm::erf(bound / SQRT_2)
}

/// The inverse of [`central_mass`].
pub(super) fn bound_of_mass(mass: f64) -> f64 {
    SQRT_2 * erfinv(mass)
}
