//! Quotients and remainders.

use super::IntoOperand;
use super::backward::Backward;
use super::function::Function;
use super::methods::methods;

static DIV: Function = Function::numbers("div", &|x| x[0] / x[1], |x| x[0].checked_div(x[1]).unwrap_or(0)).rule(
    &[&[1], &[0, 1]],
    |call, input| if input == 0 { call.grad()? / &call.inputs[1] } else { DIV_BACKWARD.pull(call) },
);

static DIV_BACKWARD: Backward =
    Backward::of_inputs("div_backward", &|grad, x| -grad * x[0] / x[1] / x[1]).curvature(|x, by| {
        let numerator = if by == 0 { -1.0 / &x[1] } else { 2.0 * &x[0] / &x[1] / &x[1] };
        numerator / &x[1]
    });

static FLOOR_DIV: Function =
    Function::numbers("floor_div", &|x| divide_floats(x[0], x[1]).0, |x| divide_integers(x[0], x[1]).0).flat();

static REM: Function = Function::numbers("rem", &|x| divide_floats(x[0], x[1]).1, |x| divide_integers(x[0], x[1]).1)
    .rule(&[&[], &[0, 1]], |call, input| if input == 0 { call.grad().cloned() } else { REM_BACKWARD.pull(call) });

static REM_BACKWARD: Backward =
    Backward::of_inputs("rem_backward", &|grad, x| -grad * divide_floats(x[0], x[1]).0).flat();

static FMOD: Function = Function::numbers("fmod", &|x| x[0] % x[1], |x| x[0].checked_rem(x[1]).unwrap_or(0))
    .rule(&[&[], &[0, 1]], |call, input| if input == 0 { call.grad().cloned() } else { FMOD_BACKWARD.pull(call) });

static FMOD_BACKWARD: Backward =
    Backward::of_inputs("fmod_backward", &|grad, x| -grad * ((x[0] - x[0] % x[1]) / x[1]).round()).flat();

/// Python's `divmod`, and IEEE's quotient where that raises.
fn divide_floats(a: f64, b: f64) -> (f64, f64) {
    let (quotient, remainder) = (if b == 0.0 { a / b } else { ((a - a % b) / b).round() }, a % b);
    let was_rounded_up = remainder * b.signum() < 0.0;
    if was_rounded_up { (quotient - 1.0, remainder + b) } else { (quotient.copysign(a / b), remainder.copysign(b)) }
}

/// Python's `divmod`, and zeros where that raises.
fn divide_integers(a: i128, b: i128) -> (i128, i128) {
    (a * b.signum()).checked_div_euclid(b.abs()).map_or((0, 0), |quotient| (quotient, a - quotient * b))
}

methods! { Numbers:
    /// `self / other`. Integers truncate, and an integer divided by zero is zero.
    fn div(other: impl IntoOperand) = DIV;
    [-7, 6, 7], (2) == i32[-3, 3, 3]

    /// The quotient rounded down, as Python's `//`. An integer divided by zero is zero. The gradient is zero.
    fn floor_div(other: impl IntoOperand) = FLOOR_DIV;
    [-7, 6, 7], (2) == i32[-4, 3, 3]

    /// `self % other`, which has the sign of `other` as in Python, not that of `self` as on Rust's numbers. By zero it
    /// is zero for integers and NaN for floats.
    fn rem(other: impl IntoOperand) = REM;
    [-7, 6, 7], (3) == i32[2, 0, 1]

    /// The remainder that has the sign of `self`, as C's `fmod` and Rust's `%` on numbers. By zero it is zero for
    /// integers and NaN for floats.
    fn fmod(other: impl IntoOperand) = FMOD;
    [-7, 6, 7], (3) == i32[-1, 0, 1]
}
