//! The closures of the elementwise tables. Each gives a reference, and a loop for the CPU device that is compiled for it.

/// A function of one element of each operand. A backward function takes the gradient apart from the rest.
pub(super) trait OnFloats<const IS_BACKWARD: bool = false>: Sync {
    fn evaluate(&self, x: &[f64]) -> f64;

    /// The compiler vectorises this, and narrows to `f32` wherever that rounds alike.
    #[cfg(feature = "cpu")]
    fn evaluate_all(&self, x: &[&[f32]], y: &mut [f32]) {
        crate::cpu::each(x, y, |x| self.evaluate(&[x[0].into(), x[1].into(), x[2].into(), x[3].into()]) as f32);
    }
}

impl<F: Fn(&[f64]) -> f64 + Sync> OnFloats for F {
    #[inline]
    fn evaluate(&self, x: &[f64]) -> f64 {
        self(x)
    }
}

impl<F: Fn(f64, &[f64]) -> f64 + Sync> OnFloats<true> for F {
    #[inline]
    fn evaluate(&self, x: &[f64]) -> f64 {
        self(x[0], &x[1..])
    }
}
