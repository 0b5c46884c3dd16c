//! What a Fourier transform computes, for the shaders and the reference alike.

/// Which of a transform and its inverse divides by the length `n`, as NumPy's `norm` says. Give both the same one.
///
/// ```
/// # use wspore::{Device, FftNorm, Tensor};
/// let x = Tensor::full([4], 1f32, &Device::auto()?)?;
/// let first_bin = |norm| x.rfft(0, norm)?.to_vec::<f32>().map(|bins| bins[0]);
/// assert_eq!(first_bin(FftNorm::Backward)?, 4.0);
/// assert_eq!(first_bin(FftNorm::Ortho)?, 2.0);
/// assert_eq!(first_bin(FftNorm::Forward)?, 1.0);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FftNorm {
    /// The inverse does. This is the usual definition.
    #[default]
    Backward,
    /// Each divides by `sqrt(n)`, which preserves energy.
    Ortho,
    /// The forward transform does.
    Forward,
}

/// What is on the side of the samples. The side of the bins is always complex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum SignalKind {
    Complex,
    /// It has `length / 2 + 1` bins. With `doubles`, those that stand for their mirror images too count twice, as they
    /// do in `irfft`.
    Real {
        doubles: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FourierTransform {
    pub name: &'static str,
    pub signal: SignalKind,
    pub is_inverse: bool,
    pub axis: usize,
    /// The number of samples.
    pub length: usize,
    pub norm: FftNorm,
}

impl FourierTransform {
    pub fn scale(self) -> f64 {
        match (self.norm, self.is_inverse) {
            (FftNorm::Ortho, _) => (self.length as f64).sqrt().recip(),
            (FftNorm::Backward, true) | (FftNorm::Forward, false) => (self.length as f64).recip(),
            _ => 1.0,
        }
    }

    pub fn bins(self) -> usize {
        if self.signal == SignalKind::Complex { self.length } else { self.length / 2 + 1 }
    }

    /// Whether the input and the result end in an axis of real and imaginary parts.
    pub fn are_complex(self) -> [bool; 2] {
        [self.is_inverse, !self.is_inverse].map(|has_bins| has_bins || self.signal == SignalKind::Complex)
    }

    /// The transpose: the other direction, with the same scale and weights.
    pub fn adjoint(self) -> Self {
        let norm = match self.norm {
            FftNorm::Backward => FftNorm::Forward,
            FftNorm::Ortho => FftNorm::Ortho,
            FftNorm::Forward => FftNorm::Backward,
        };
        Self { is_inverse: !self.is_inverse, norm, ..self }
    }

    /// How many lines start before the axis and after it, in an input of `shape`.
    pub fn outer_and_inner(self, shape: &[usize]) -> [usize; 2] {
        let rank = shape.len() - usize::from(self.are_complex()[0]);
        [&shape[..self.axis], &shape[self.axis + 1..rank]].map(|sizes| sizes.iter().product())
    }
}
