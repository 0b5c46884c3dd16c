//! Which pixels of one axis a pool or resize connects, in exact integers.

use crate::error::{Result, ensure};

/// Which pixels of an axis touch: `own` reads each `other` that has `own * scale - other * unit` in `low..=high`.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub scale: i64,
    pub unit: i64,
    pub low: i64,
    pub high: i64,
}

impl Band {
    /// The windows of an adaptive pool: each of `output` equal spans reads the pixels of `input` that it overlaps.
    pub fn adaptive(input: usize, output: usize) -> Self {
        let [scale, unit] = in_lowest_terms(input, output);
        Self { scale, unit, low: 1 - scale, high: unit - 1 }
    }

    /// The same pairs, seen from the other side.
    pub fn reversed(self) -> Self {
        Self { scale: self.unit, unit: self.scale, low: -self.high, high: -self.low }
    }

    /// The most pixels that one reads from an axis of `size`.
    pub fn longest(self, size: usize) -> usize {
        ((self.high - self.low) / self.unit + 1).min(size as i64) as usize
    }

    /// `scale / unit`, as `scaled` of `shaders/conv/pixels.wgsl` takes it.
    pub fn ratio(self) -> [u32; 4] {
        let (whole, rest) = (self.scale / self.unit, self.scale % self.unit);
        [whole as u32, rest as u32, ((i128::from(rest) << 32) / i128::from(self.unit)) as u32, self.unit as u32]
    }

    /// What `band_at` there takes, for `own` pixels that read from `size`.
    pub fn words(self, own: usize, size: usize) -> Result<[[u32; 4]; 2]> {
        let Self { scale, unit, low, high } = self;
        let farthest = (own.saturating_sub(1) as i128 * i128::from(scale) + i128::from(unit - low)) / i128::from(unit);
        let limit = i32::MAX.into();
        let fits = farthest <= i128::from(limit) && [scale, unit, low, high].iter().all(|n| n.abs() <= limit);
        ensure!(fits, Limit, "positions between sizes {own} and {size} are past the limit of {limit}");
        let [first, end] = [unit - 1 - high, unit - low];
        let offsets = [first.div_euclid(unit), end.div_euclid(unit), first.rem_euclid(unit), end.rem_euclid(unit)];
        Ok([self.ratio(), offsets.map(|n| n as u32)])
    }
}

pub(super) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub(super) fn in_lowest_terms(a: usize, b: usize) -> [i64; 2] {
    [a, b].map(|n| (n / gcd(a, b)) as i64)
}
