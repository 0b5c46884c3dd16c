//! Circular functions.

use super::IntoOperand;
use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use crate::error::Result;
use crate::tensor::Tensor;

static SIN: Function =
    Function::floats("sin", &|x| x[0].sin())
        .backward(&[
            Backward::of_inputs("sin_backward", &|grad, x| grad * x[0].cos()).curvature(|x, _| x[0].sin()?.neg())
        ]);

static COS: Function =
    Function::floats("cos", &|x| x[0].cos())
        .backward(&[
            Backward::of_inputs("cos_backward", &|grad, x| -grad * x[0].sin()).curvature(|x, _| x[0].cos()?.neg())
        ]);

static TAN: Function =
    Function::floats("tan", &|x| x[0].tan())
        .backward(&[
            Backward::of_result("tan_backward", &|grad, y| grad * (1.0 + y[0] * y[0])).curvature(|y, _| 2.0 * &y[0])
        ]);

static ASIN: Function =
    Function::floats("asin", &|x| x[0].asin())
        .backward(&[Backward::of_inputs("asin_backward", &|grad, x| grad / (1.0 - x[0] * x[0]).sqrt())
            .curvature(|x, _| asin_curvature(&x[0]))]);

static ACOS: Function =
    Function::floats("acos", &|x| x[0].acos())
        .backward(&[Backward::of_inputs("acos_backward", &|grad, x| -grad / (1.0 - x[0] * x[0]).sqrt())
            .curvature(|x, _| asin_curvature(&x[0])?.neg())]);

fn asin_curvature(x: &Tensor) -> Result<Tensor> {
    ((1.0 - x)? * (1.0 + x))?.pow(-1.5) * x
}

static ATAN: Function =
    Function::floats("atan", &|x| x[0].atan())
        .backward(&[Backward::of_inputs("atan_backward", &|grad, x| grad / (1.0 + x[0] * x[0]))
            .curvature(|x, _| -2.0 * &x[0] / (1.0 + x[0].square()?)?.square()?)]);

static ATAN2: Function =
    Function::floats("atan2", &|x| x[0].atan2(x[1])).rule(&[&[0, 1], &[0, 1]], |call, input| match input {
        0 => ATAN2_BACKWARD.pull(call),
        _ => ATAN2_BACKWARD.call(call.grad()?, &[&call.inputs[1], &call.inputs[0]])?.neg(),
    });

static ATAN2_BACKWARD: Backward = Backward::of_inputs("atan2_backward", &|grad, x| {
    let radius_squared = x[0] * x[0] + x[1] * x[1];
    if radius_squared == 0.0 { 0.0 } else { grad * x[1] / radius_squared }
})
.curvature(|x, by| {
    let one = Tensor::constant(1, x[0].dtype(), x[0].device())?;
    let (slope, mirrored) = (ATAN2_BACKWARD.call(&one, x)?, ATAN2_BACKWARD.call(&one, &[&x[1], &x[0]])?);
    if by == 0 { -2.0 * slope * mirrored } else { mirrored.square()? - slope.square() }
});

methods! { Floats:
    /// The sine of radians, accurate however large they are.
    fn sin() = SIN;
    [0f32, 1.0, 1e10], () ~ f32[0.0, 0.841, -0.488]

    /// The cosine of radians, accurate however large they are.
    fn cos() = COS;
    [0f32, 1.0, 1e10], () ~ f32[1.0, 0.540, 0.873]

    /// The tangent of radians, accurate however large they are.
    fn tan() = TAN;
    [0f32, 1.0, 2.0], () ~ f32[0.0, 1.557, -2.185]

    /// The arcsine, from -π/2 to π/2. It is NaN beyond -1 and 1.
    fn asin() = ASIN;
    [-1f32, 0.0, 0.5], () ~ f32[-1.571, 0.0, 0.524]

    /// The arccosine, from 0 to π. It is NaN beyond -1 and 1.
    fn acos() = ACOS;
    [-1f32, 0.0, 1.0], () ~ f32[3.142, 1.571, 0.0]

    /// The arctangent, from -π/2 to π/2.
    fn atan() = ATAN;
    [-1f32, 0.0, 1e10], () ~ f32[-0.785, 0.0, 1.571]

    /// The angle of the point (`other`, `self`), from -π to π. The gradient at the origin is zero.
    fn atan2(other: impl IntoOperand) = ATAN2;
    [-1f32, 0.0, 1.0], (-1.0) ~ f32[-2.356, 3.142, 2.356]
}
