//! The rarer relatives of `relu` and `sigmoid`.

use super::activation::{sigmoid, sigmoid_derivatives, softplus};
use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use super::operand::Give;
use crate::error::{Result, ensure, named};
use crate::tensor::Tensor;

static PRELU: Function = Function::floats("prelu", &|x| if x[0] > 0.0 { x[0] } else { x[1] * x[0] })
    .backward(&[
        Backward::of_inputs("prelu_backward", &|grad, x| if x[0] > 0.0 { grad } else { grad * x[1] })
            .curvature(|x, by| prelu_curvature(&x[0], by == 1)),
        Backward::of_inputs("prelu_slope_backward", &|grad, x| if x[0] > 0.0 { 0.0 } else { grad * x[0] })
            .curvature(|x, by| prelu_curvature(&x[0], by == 0)),
    ])
    .shader("leaky_relu");

/// Only the derivative by both operands is not zero.
fn prelu_curvature(x: &Tensor, is_mixed: bool) -> Result<Tensor> {
    x.gt(0.0)?.select(0f32, f32::from(is_mixed))
}

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
/// The scale times alpha.
const SELU_DEPTH: f64 = 1.758_099_340_847_376_6;

static SELU: Function =
    Function::floats("selu", &|x| if x[0] > 0.0 { SELU_SCALE * x[0] } else { SELU_DEPTH * x[0].exp_m1() }).backward(&[
        Backward::of_inputs("selu_backward", &|grad, x| {
            grad * if x[0] > 0.0 { SELU_SCALE } else { SELU_DEPTH * x[0].exp() }
        })
        .curvature(|x, _| x[0].gt(0.0)?.select(0.0, x[0].clamp(f32::NEG_INFINITY, 0.0)?.exp()? * SELU_DEPTH)),
    ]);

static LOG_SIGMOID: Function = Function::floats("log_sigmoid", &|x| -softplus(-x[0])).backward(&[Backward::of_inputs(
    "log_sigmoid_backward",
    &|grad, x| grad * sigmoid(-x[0]),
)
.curvature(|x, _| sigmoid_derivatives(&x[0])?.0.neg())]);

/// Beyond this `mish` is straight.
const MISH_REACH: f64 = 200.0;

static MISH: Function = Function::floats("mish", &|x| x[0] * softplus(x[0]).tanh()).backward(&[Backward::of_inputs(
    "mish_backward",
    &|grad, x| {
        let x = x[0].clamp(-MISH_REACH, MISH_REACH);
        grad * (softplus(x).tanh() + x * sigmoid(x) / softplus(x).cosh().powi(2))
    },
)
.curvature(|x, _| {
    let x = x[0].clamp(-MISH_REACH, MISH_REACH)?;
    let (gate, open) = (x.softplus()?.tanh()?, x.sigmoid()?);
    let bend = (1.0 - &open - (2.0 * &gate * &open)?)?.mul(&x)?.add(2.0)?;
    (1.0 - gate.square()?)? * open * bend
})]);

static SOFTSIGN: Function =
    Function::floats("softsign", &|x| if x[0].is_infinite() { x[0].signum() } else { x[0] / (1.0 + x[0].abs()) })
        .backward(&[Backward::of_inputs("softsign_backward", &|grad, x| grad / (1.0 + x[0].abs()).powi(2))
            .curvature(|x, _| -2.0 * x[0].sign()? * (1.0 + x[0].abs()?)?.pow(-3.0)?)]);

static HARD_SIGMOID: Function =
    Function::floats("hard_sigmoid", &|x| hard_sigmoid(x[0])).backward(&[Backward::of_inputs(
        "hard_sigmoid_backward",
        &|grad, x| if x[0].abs() >= 3.0 { 0.0 } else { grad / 6.0 },
    )
    .flat()]);

static HARD_SWISH: Function =
    Function::floats("hard_swish", &|x| if x[0] <= -3.0 { 0.0 } else { x[0] * hard_sigmoid(x[0]) }).backward(&[
        Backward::of_inputs("hard_swish_backward", &|grad, x| match x[0] {
            ..=-3.0 => 0.0,
            3.0.. => grad,
            x => grad * (x / 3.0 + 0.5),
        })
        .curvature(|x, _| x[0].abs()?.lt(3.0)?.select(1f32 / 3.0, 0.0)),
    ]);

fn hard_sigmoid(x: f64) -> f64 {
    (x / 6.0 + 0.5).clamp(0.0, 1.0)
}

methods! { Floats:
    /// [`elu`](Self::elu) with an alpha of 1.6733, times 1.0507: the constants that keep a variance of one.
    fn selu() = SELU;
    [-1f32, 0.0, 2.0], () ~ f32[-1.111, 0.0, 2.101]

    /// `log(sigmoid(x))`, without overflow.
    fn log_sigmoid() = LOG_SIGMOID;
    [-100f32, 0.0, 100.0], () ~ f32[-100.0, -0.693, 0.0]

    /// `x * tanh(softplus(x))`.
    fn mish() = MISH;
    [-1f32, 0.0, 2.0], () ~ f32[-0.303, 0.0, 1.944]

    /// `x / (1 + |x|)`.
    fn softsign() = SOFTSIGN;
    [-1f32, 0.0, 3.0], () ~ f32[-0.5, 0.0, 0.75]

    /// `x / 6 + 1 / 2`, clamped to `0..=1`. The gradient at -3 and 3 is zero.
    fn hard_sigmoid() = HARD_SIGMOID;
    [-4f32, 0.0, 1.5], () ~ f32[0.0, 0.5, 0.75]

    /// `x * hard_sigmoid(x)`. The gradient is 0 at -3, and 1 at 3.
    fn hard_swish() = HARD_SWISH;
    [-4f32, 1.5, 4.0], () ~ f32[0.0, 1.125, 4.0]
}

impl Tensor {
    /// [`leaky_relu`](Self::leaky_relu) with slopes that have a gradient: one, or one for each position of axis 1.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless both are `f32`, `f16` or `bf16` alike, and
    /// [`Shape`](crate::ErrorKind::Shape) unless `slopes` is a scalar, or a vector of one of those lengths.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let (x, slopes) = (Tensor::new([1, 3], [-4f32, -4.0, 4.0], &device)?, Tensor::new([3], [0.5f32, 2.0, 3.0], &device)?);
    /// assert_eq!(x.prelu(&slopes)?.to_vec::<f32>()?, [-2.0, -8.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn prelu(&self, slopes: &Tensor) -> Result<Tensor> {
        named("prelu", || {
            let (count, channels) = (slopes.len(), self.shape().get(1).copied().unwrap_or(1));
            ensure!(
                slopes.rank() <= 1 && (count == 1 || count == channels),
                Shape,
                "{} needs one slope, or a vector of one for each position of axis 1, and the slopes are {}",
                self.ty(),
                slopes.ty()
            );
            let shape = Vec::from_iter((1..self.rank()).map(|axis| if axis == 1 { count } else { 1 }));
            PRELU.call(self, [slopes.reshape(shape).give()?])
        })
    }
}
