//! The distributions that candidates are drawn from, on the host.

use std::ops::Range;

/// A distribution over `0..classes`, in which no class is likelier than one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Prior {
    pub classes: usize,
    pub is_log_uniform: bool,
}

impl Prior {
    /// The probability of a class below `class`.
    pub fn mass_below(self, class: usize) -> f64 {
        let (class, classes) = (class.min(self.classes) as f64, self.classes as f64);
        if self.is_log_uniform { class.ln_1p() / classes.ln_1p() } else { class / classes }
    }

    /// Runs of classes whose probabilities are within a part in 500 of their mean. There are at most 4,600.
    pub fn runs(self) -> Vec<Range<usize>> {
        let run = |start: usize| {
            let length = if self.is_log_uniform { (start >> 8).max(1) } else { self.classes };
            (start < self.classes).then(|| start..self.classes.min(start + length))
        };
        std::iter::successors(run(0), |last| run(last.end)).collect()
    }

    /// So many draws that fewer than `distinct` classes are among them less than once in 10^21, by Chernoff's bound.
    /// It is infinite if that is all of them.
    pub fn ample_draws(self, distinct: usize) -> f64 {
        let wanted = distinct as f64;
        ((wanted + 10.0 * wanted.sqrt() + 100.0) / (1.0 - self.mass_below(distinct))).ceil()
    }

    /// The number of draws that is expected to hold `distinct` classes. That expectation is concave, so Newton's method
    /// rises to it from below.
    pub fn usual_draws(self, distinct: usize) -> f64 {
        let length_and_rate = |run: Range<usize>| {
            let length = run.len() as f64;
            (length, -((self.mass_below(run.start) - self.mass_below(run.end)) / length).ln_1p())
        };
        let runs = Vec::from_iter(self.runs().into_iter().map(length_and_rate));
        let mut draws = distinct as f64;
        for _ in 0..100 {
            let (mut held, mut slope) = (0.0, 0.0);
            for &(length, rate) in &runs {
                let missed = (-rate * draws).exp_m1();
                held -= length * missed;
                slope += length * rate * (1.0 + missed);
            }
            if held >= distinct as f64 * (1.0 - 1e-9) {
                break;
            }
            draws += (distinct as f64 - held) / slope;
        }
        draws
    }
}
