//! The inverse hyperbolic functions.

use super::backward::Backward;
use super::function::Function;
use super::methods::methods;

static ASINH: Function =
    Function::floats("asinh", &|x| libm::asinh(x[0])).backward(&[Backward::of_inputs("asinh_backward", &|grad, x| {
        grad / x[0].hypot(1.0)
    })
    .curvature(|x, _| {
        let root = x[0].hypot(1.0)?;
        x[0].neg()? / &root / &root / &root
    })]);

static ACOSH: Function = Function::floats("acosh", &|x| if x[0] < 1.0 { f64::NAN } else { libm::acosh(x[0]) })
    .backward(&[Backward::of_inputs("acosh_backward", &|grad, x| grad / (x[0] - 1.0).sqrt() / (x[0] + 1.0).sqrt())
        .curvature(|x, _| {
            let root = ((&x[0] - 1.0)?.sqrt()? * (&x[0] + 1.0)?.sqrt())?;
            x[0].neg()? / &root / &root / &root
        })]);

static ATANH: Function =
    Function::floats("atanh", &|x| libm::atanh(x[0]))
        .backward(&[Backward::of_inputs("atanh_backward", &|grad, x| grad / (1.0 - x[0] * x[0]))
            .curvature(|x, _| 2.0 * &x[0] / ((1.0 - &x[0])? * (1.0 + &x[0]))?.square()?)]);

methods! { Floats:
    /// The inverse of [`sinh`](Self::sinh).
    fn asinh() = ASINH;
    [-1f32, 0.0, 1e30], () ~ f32[-0.881, 0.0, 69.771]

    /// The inverse of [`cosh`](Self::cosh), from zero up. It is NaN below 1.
    fn acosh() = ACOSH;
    [1f32, 2.0, 1e30], () ~ f32[0.0, 1.317, 69.771]

    /// The inverse of [`tanh`](Self::tanh). It is infinite at -1 and 1, and NaN beyond.
    fn atanh() = ATANH;
    [-0.5f32, 0.0, 0.9], () ~ f32[-0.549, 0.0, 1.472]
}
