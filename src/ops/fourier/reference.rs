//! The transform on the host, in `f64`: Cooley and Tukey's recursion over the length's prime factors, or Bluestein's
//! convolution if one of them is large. It is also the fallback where there is no adapter, so it takes n log n too.

use std::f64::consts::FRAC_PI_2;

use super::transform::{FourierTransform, SignalKind};
use crate::error::Result;
use crate::host::{HostArray, try_collect, try_repeat};
use crate::layout::TensorType;

/// The primes that the recursion takes out. Each costs its own size for every number.
const PRIMES: [usize; 6] = [2, 3, 5, 7, 11, 13];
const ZERO: [f64; 2] = [0.0; 2];

pub(super) fn transform(op: FourierTransform, x: &HostArray, ty: &TensorType) -> Result<HostArray> {
    let mut y = HostArray::zeros(ty)?;
    if ty.count() == 0 {
        return Ok(y);
    }
    let ([outer, inner], length) = (op.outer_and_inner(x.shape()), op.length);
    let [from, to] = [x.shape()[op.axis], ty.shape[op.axis]];
    let [parts_in, parts_out] = op.are_complex().map(|is_complex| 1 + usize::from(is_complex));
    // The inverse is the conjugate of the conjugate's transform.
    let signs = [1.0, if op.is_inverse { -1.0 } else { 1.0 }];
    let weigh = |bin: usize, z: [f64; 2]| match op.signal {
        SignalKind::Real { .. } if bin == 0 || 2 * bin == length => [z[0], 0.0],
        SignalKind::Real { doubles: true } => z.map(|part| 2.0 * part),
        _ => z,
    };
    let (dft, scale) = (HostDft::new(length)?, op.scale());
    for (before, after) in (0..outer * inner).map(|line| (line / inner, line % inner)) {
        let mut line = try_repeat(ZERO, length as u64)?;
        for (k, z) in line[..from].iter_mut().enumerate() {
            let at = ((before * from + k) * inner + after) * parts_in;
            (0..parts_in).for_each(|part| z[part] = signs[part] * x.get(at + part).float());
            *z = if op.is_inverse { weigh(k, *z) } else { *z };
        }
        for (k, &z) in dft.run(&line)?[..to].iter().enumerate() {
            let at = ((before * to + k) * inner + after) * parts_out;
            let z = if op.is_inverse { z } else { weigh(k, z) };
            (0..parts_out).try_for_each(|part| y.set(at + part, signs[part] * scale * z[part]))?;
        }
    }
    Ok(y)
}

fn times([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    [a * c - b * d, a * d + b * c]
}

/// `exp(-2πi phase / order)`, which is exact at quarter turns.
fn root(phase: u64, order: u64) -> [f64; 2] {
    let (sine, cosine) = (FRAC_PI_2 * (4 * phase % order) as f64 / order as f64).sin_cos();
    [[cosine, -sine], [-sine, -cosine], [-cosine, sine], [sine, cosine]][(4 * phase / order) as usize]
}

/// The forward transform of one length.
enum HostDft {
    Factored { roots: Vec<[f64; 2]> },
    Convolved { chirp: Vec<[f64; 2]>, response: Vec<[f64; 2]>, padded: Box<HostDft> },
}

impl HostDft {
    fn new(length: usize) -> Result<Self> {
        let (n, mut rest) = (length as u64, length);
        while let Some(prime) = PRIMES.iter().find(|&&prime| rest.is_multiple_of(prime)) {
            rest /= prime;
        }
        if rest == 1 {
            return Ok(Self::Factored { roots: try_collect((0..n).map(|phase| root(phase, n)))? });
        }
        let size =
            [1, 3, 5, 9, 15].map(|odd| odd * (2 * n).div_ceil(odd).next_power_of_two()).into_iter().fold(!0, u64::min);
        let mut filter = try_repeat(ZERO, size)?;
        let size = filter.len();
        let chirp = try_collect((0..n).map(|k| root(k * k % (2 * n), 2 * n)))?;
        for (k, [real, imaginary]) in chirp.iter().enumerate() {
            filter[k] = [real / size as f64, -imaginary / size as f64];
            filter[(size - k) % size] = filter[k];
        }
        let padded = Box::new(Self::new(size)?);
        Ok(Self::Convolved { chirp, response: padded.run(&filter)?, padded })
    }

    fn run(&self, x: &[[f64; 2]]) -> Result<Vec<[f64; 2]>> {
        match self {
            Self::Factored { roots } => {
                let mut y = try_repeat(ZERO, x.len() as u64)?;
                decimate(x, 1, roots, &mut y);
                Ok(y)
            }
            Self::Convolved { chirp, response, padded } => {
                let size = response.len();
                let spread = try_collect((0..size).map(|k| x.get(k).map_or(ZERO, |&z| times(z, chirp[k]))))?;
                let mut spectrum = padded.run(&spread)?;
                spectrum.iter_mut().zip(response).for_each(|(z, &factor)| *z = times(*z, factor));
                // A second forward transform is the inverse, read backwards.
                let convolved = padded.run(&spectrum)?;
                try_collect((0..x.len()).map(|k| times(convolved[(size - k) % size], chirp[k])))
            }
        }
    }
}

/// Decimation in time: fills `y` with the transform of every `stride`th of `x`.
fn decimate(x: &[[f64; 2]], stride: usize, roots: &[[f64; 2]], y: &mut [[f64; 2]]) {
    let Some(&prime) = PRIMES.iter().find(|&&prime| y.len().is_multiple_of(prime)) else { return y[0] = x[0] };
    let (length, turn) = (y.len() / prime, roots.len() / prime);
    for (part, y) in y.chunks_exact_mut(length).enumerate() {
        decimate(&x[part * stride..], stride * prime, roots, y);
    }
    let mut terms = [ZERO; PRIMES[PRIMES.len() - 1]];
    for k in 0..length {
        terms[0] = y[k];
        (1..prime).for_each(|part| terms[part] = times(y[part * length + k], roots[part * k * stride]));
        for block in 0..prime {
            let turned = (1..prime).map(|part| times(terms[part], roots[part * block % prime * turn]));
            y[block * length + k] = turned.fold(terms[0], |sum, term| [sum[0] + term[0], sum[1] + term[1]]);
        }
    }
}
