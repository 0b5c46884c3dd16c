//! Other bases than `e`, and sums and products of logarithms.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::IntoOperand;
use super::activation::{sigmoid, sigmoid_derivatives};
use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use super::operand::Give;
use crate::error::Result;
use crate::tensor::Tensor;

static EXP2: Function =
    Function::floats("exp2", &|x| x[0].exp2())
        .backward(&[Backward::of_result("exp2_backward", &|grad, y| grad * LN_2 * y[0])
            .curvature(|y, _| Tensor::constant(LN_2, y[0].dtype(), y[0].device()))]);

static LOG2: Function =
    Function::floats("log2", &|x| x[0].log2())
        .backward(&[Backward::of_inputs("log2_backward", &|grad, x| grad * LOG2_E / x[0])
            .curvature(|x, _| -(LOG2_E as f32) / x[0].square()?)]);

static LOG10: Function =
    Function::floats("log10", &|x| x[0].log10())
        .backward(&[Backward::of_inputs("log10_backward", &|grad, x| grad * LOG10_E / x[0])
            .curvature(|x, _| -(LOG10_E as f32) / x[0].square()?)]);

static LOGADDEXP: Function = Function::floats("logaddexp", &|x| x[0].max(x[1]) + (-gap(x).abs()).exp().ln_1p())
    .rule(&[&[0, 1], &[0, 1]], |call, input| {
        LOGADDEXP_BACKWARD.call(call.grad()?, &[&call.inputs[input], &call.inputs[1 - input]])
    });

static LOGADDEXP_BACKWARD: Backward = Backward::of_inputs("logaddexp_backward", &|grad, x| grad * sigmoid(gap(x)))
    .curvature(|x, by| {
        let slope = sigmoid_derivatives(&x[0].gap(&x[1])?)?.0;
        if by == 0 { Ok(slope) } else { slope.neg() }
    });

/// The difference of two operands, which is zero for equal infinities too.
fn gap(x: &[f64]) -> f64 {
    if x[0] == x[1] { 0.0 } else { x[0] - x[1] }
}

static XLOGY: Function = Function::floats("xlogy", &|x| xlogy(x[0], x[1])).backward(&[
    Backward::of_inputs("xlogy_x_backward", &|grad, x| {
        if x[0] == 0.0 && x[1] <= 0.0 { 0.0 } else { xlogy(grad, x[1]) }
    })
    .curvature(|x, by| if by == 0 { x[0].zeros_like() } else { xlogy_reciprocal(x) }),
    Backward::of_inputs("xlogy_y_backward", &|grad, x| if x[..2] == [0.0; 2] { 0.0 } else { grad * x[0] / x[1] })
        .curvature(|x, by| {
            let reciprocal = xlogy_reciprocal(x)?;
            if by == 0 { Ok(reciprocal) } else { x[0].neg()? * &reciprocal * &reciprocal }
        }),
]);

fn xlogy(x: f64, y: f64) -> f64 {
    if x == 0.0 && !y.is_nan() { 0.0 } else { x * y.ln() }
}

/// `1 / y`, and zero at the origin.
fn xlogy_reciprocal(x: &[Tensor]) -> Result<Tensor> {
    (x[0].eq(0.0)? & x[1].eq(0.0))?.select(f32::INFINITY, &x[1])?.reciprocal()
}

/// PyTorch's least value of `p (1 - p)` in the gradient, which keeps that finite at 0 and 1.
const LEAST_VARIANCE: f64 = 1e-12;

static BINARY_CROSS_ENTROPY: Function = Function::floats("binary_cross_entropy", &|x| {
    let [hit, miss] = floored_logs(x[0]);
    -x[1] * hit - (1.0 - x[1]) * miss
})
.backward(&[
    Backward::of_inputs("binary_cross_entropy_backward", &|grad, x| {
        grad * (x[0] - x[1]) / (x[0] * (1.0 - x[0])).max(LEAST_VARIANCE)
    })
    .curvature(|x, by| {
        let variance = floored_variance(&x[0])?;
        if by == 1 {
            return -1.0 / variance;
        }
        let rise = variance.gt(LEAST_VARIANCE)?.select(1.0 - (2.0 * &x[0])?, 0.0)?;
        (1.0 - ((&x[0] - &x[1])? / &variance * rise)?)? / variance
    }),
    Backward::of_inputs("binary_cross_entropy_label_backward", &|grad, x| {
        let [hit, miss] = floored_logs(x[0]);
        grad * (miss - hit)
    })
    .curvature(|x, by| if by == 0 { -1.0 / floored_variance(&x[0])? } else { x[1].zeros_like() }),
]);

fn floored_logs(p: f64) -> [f64; 2] {
    [p.ln(), (-p).ln_1p()].map(|log| log.clamp(-100.0, f64::INFINITY))
}

fn floored_variance(p: &Tensor) -> Result<Tensor> {
    (p * (1.0 - p))?.maximum(LEAST_VARIANCE)
}

impl Tensor {
    /// The loss of each of these probabilities. Composed of other ops, its gradient would be NaN at 0 and 1.
    pub(crate) fn binary_cross_entropy(&self, target: &Tensor) -> Result<Tensor> {
        BINARY_CROSS_ENTROPY.call(self, [target.give()?])
    }
}

methods! { Floats:
    /// 2 raised to each element, exactly for whole numbers.
    fn exp2() = EXP2;
    [-1f32, 0.0, 10.0], () == f32[0.5, 1.0, 1024.0]

    /// The logarithm to base 2, which is exact for powers of two.
    fn log2() = LOG2;
    [0.5f32, 1.0, 1024.0], () == f32[-1.0, 0.0, 10.0]

    /// The logarithm to base 10.
    fn log10() = LOG10;
    [0.5f32, 1.0, 1000.0], () ~ f32[-0.301, 0.0, 3.0]

    /// `log(exp(self) + exp(other))`, without overflow.
    fn logaddexp(other: impl IntoOperand) = LOGADDEXP;
    [-1000f32, 0.0, 1000.0], (0.0) ~ f32[0.0, 0.693, 1000.0]

    /// `self * log(other)`, and zero where `self` is zero unless `other` is NaN. At the origin the gradients are zero.
    fn xlogy(other: impl IntoOperand) = XLOGY;
    [0f32, 0.5, 2.0], (&x) ~ f32[0.0, -0.347, 1.386]
}
