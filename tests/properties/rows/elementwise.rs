use std::ops::Range;

use wspore::DType::{self, *};
use wspore::nn::loss::{self, Reduction};
use wspore::{Result, Tensor};

use super::{Case, FLOATS, NUMBERS, Row, STORED, row};
use crate::draw::Draw;

// One dtype for each class of WGSL function. The rows of `add` and `cast` load and store all the others.
const SINGLE: &[DType] = &[F32];
const CLASSES: &[DType] = &[F32, I8, U16, I64, U64];
const INTEGERS: &[DType] = &[I32, U8, I64, U64];
const ORDERED: &[DType] = &[F32, I16, U32, I64, U64, Bool];

const ANY: Range<f64> = -4.0..4.0;
const POSITIVE: Range<f64> = 0.25..4.0;
const UNIT: Range<f64> = -0.9..0.9;

type Unary = fn(&Tensor) -> Result<Tensor>;
type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;

/// Every rank of view takes a pipeline of its own, so only the rows of `add` and `mul` walk them all.
fn short_shape(draw: &mut Draw) -> Vec<usize> {
    draw.shape(1..=1)
}

/// Floats in `range`, and integers of every magnitude.
fn operand(draw: &mut Draw, shape: &[usize], range: &Range<f64>) -> Tensor {
    match draw.dtype {
        dtype if dtype.is_float() => draw.floats(shape, range.clone()),
        Bool => draw.tensor(shape),
        dtype => {
            let bound = 1 << draw.rng.u32(1..=64);
            draw.integers(shape, -bound..bound, dtype)
        }
    }
}

/// As [`operand`], but never equal to one in `f32`, so that finite differences cross no tie.
fn other_operand(draw: &mut Draw, shape: &[usize], range: &Range<f64>) -> Tensor {
    let tensor = operand(draw, shape, range);
    if draw.dtype == F32 { tensor.add(1.0 / 128.0).expect("a float adds") } else { tensor }
}

fn unary(name: &'static str, dtypes: &'static [DType], range: Range<f64>, op: Unary) -> Row {
    row(name, dtypes, move |draw| {
        let shape = short_shape(draw);
        Case::new([operand(draw, &shape, &range)], move |x| op(&x[0]))
    })
}

fn binary(name: &'static str, dtypes: &'static [DType], [left, right]: [Range<f64>; 2], op: Binary) -> Row {
    row(name, dtypes, move |draw| {
        let shape = short_shape(draw);
        let inputs = [operand(draw, &shape, &left), other_operand(draw, &shape, &right)];
        Case::new(inputs, move |x| op(&x[0], &x[1]))
    })
}

fn broadcasting(name: &'static str, dtypes: &'static [DType], op: Binary) -> Row {
    row(name, dtypes, move |draw| {
        let shape = draw.shape(0..=8);
        let other = draw.broadcastable(&shape);
        Case::new([draw.tensor(&shape), draw.tensor(&other)], move |x| op(&x[0], &x[1]))
    })
}

/// An op with no gradient, on operands that are often equal.
fn exact(name: &'static str, dtypes: &'static [DType], op: Binary) -> Row {
    row(name, dtypes, move |draw| {
        let shape = short_shape(draw);
        let (a, b) = (operand(draw, &shape, &ANY), operand(draw, &shape, &ANY));
        let b = draw.integers(&shape, 0..2, Bool).select(&a, b).expect("the dtypes are alike");
        Case::new([a, b], move |x| op(&x[0], &x[1])).order(0).exact()
    })
}

fn shift(name: &'static str, op: Binary) -> Row {
    row(name, INTEGERS, move |draw| {
        let (shape, width) = (short_shape(draw), 8 * draw.dtype.size() as i128);
        Case::new([draw.tensor(&shape), draw.integers(&shape, -2..width + 2, draw.dtype)], move |x| op(&x[0], &x[1]))
    })
}

fn smooth() -> Vec<Row> {
    vec![
        unary("square", CLASSES, ANY, Tensor::square),
        unary("sqrt", SINGLE, POSITIVE, Tensor::sqrt),
        unary("rsqrt", SINGLE, POSITIVE, Tensor::rsqrt),
        unary("reciprocal", SINGLE, POSITIVE, Tensor::reciprocal),
        unary("exp", SINGLE, ANY, Tensor::exp),
        unary("expm1", SINGLE, ANY, Tensor::expm1),
        unary("log", SINGLE, POSITIVE, Tensor::log),
        unary("log1p", SINGLE, UNIT, Tensor::log1p),
        unary("sinh", SINGLE, ANY, Tensor::sinh),
        unary("cosh", SINGLE, ANY, Tensor::cosh),
        unary("tanh", FLOATS, ANY, Tensor::tanh),
        unary("erf", SINGLE, ANY, Tensor::erf),
        unary("sin", SINGLE, ANY, Tensor::sin),
        unary("cos", SINGLE, ANY, Tensor::cos),
        unary("tan", SINGLE, UNIT, Tensor::tan),
        unary("asin", SINGLE, UNIT, Tensor::asin),
        unary("acos", SINGLE, UNIT, Tensor::acos),
        unary("atan", SINGLE, ANY, Tensor::atan),
        unary("sigmoid", SINGLE, ANY, Tensor::sigmoid),
        unary("silu", SINGLE, ANY, Tensor::silu),
        unary("softplus", SINGLE, ANY, Tensor::softplus),
        unary("gelu", FLOATS, ANY, Tensor::gelu),
        unary("gelu_tanh", SINGLE, ANY, Tensor::gelu_tanh),
        broadcasting("add", NUMBERS, |a, b| a + b),
        broadcasting("mul", CLASSES, |a, b| a * b),
        binary("sub", CLASSES, [ANY, ANY], |a, b| a - b),
        binary("div", CLASSES, [ANY, POSITIVE], |a, b| a / b),
        binary("pow", CLASSES, [POSITIVE, -2.0..2.0], |a, b| a.pow(b)),
        binary("atan2", SINGLE, [POSITIVE, ANY], |a, b| a.atan2(b)),
    ]
}

/// Their second derivatives are made of other rows' ops, so those are checked only on the host.
fn special() -> Vec<Row> {
    let rows = [
        unary("exp2", SINGLE, ANY, Tensor::exp2),
        unary("log2", SINGLE, POSITIVE, Tensor::log2),
        unary("log10", SINGLE, POSITIVE, Tensor::log10),
        unary("asinh", SINGLE, ANY, Tensor::asinh),
        unary("acosh", SINGLE, 1.25..4.0, Tensor::acosh),
        unary("atanh", SINGLE, UNIT, Tensor::atanh),
        unary("erfc", SINGLE, ANY, Tensor::erfc),
        unary("erfinv", SINGLE, UNIT, Tensor::erfinv),
        unary("lgamma", SINGLE, 0.25..8.0, Tensor::lgamma),
        unary("digamma", SINGLE, 0.25..8.0, Tensor::digamma),
        unary("selu", SINGLE, ANY, Tensor::selu),
        unary("log_sigmoid", SINGLE, ANY, Tensor::log_sigmoid),
        unary("mish", SINGLE, ANY, Tensor::mish),
        unary("softsign", SINGLE, ANY, Tensor::softsign),
        binary("logaddexp", SINGLE, [ANY, ANY], |a, b| a.logaddexp(b)),
        binary("xlogy", SINGLE, [ANY, POSITIVE], |a, b| a.xlogy(b)),
        binary("hypot", SINGLE, [ANY, POSITIVE], |a, b| a.hypot(b)),
        binary("binary_cross_entropy", SINGLE, [0.1..0.9, 0.0..1.0], |a, b| {
            loss::binary_cross_entropy(a, b, Reduction::None)
        }),
        binary("weighted_binary_cross_entropy_with_logits", SINGLE, [ANY, 0.0..1.0], |a, b| {
            loss::weighted_binary_cross_entropy_with_logits(a, b, b, Reduction::None)
        }),
    ];
    let once = |Row { name, dtypes, build }| row(name, dtypes, move |draw| build(draw).order(1));
    rows.map(once).into()
}

fn piecewise() -> Vec<Row> {
    vec![
        unary("neg", CLASSES, ANY, |x| -x),
        unary("abs", CLASSES, ANY, Tensor::abs),
        unary("sign", CLASSES, ANY, Tensor::sign),
        unary("floor", SINGLE, ANY, Tensor::floor),
        unary("ceil", SINGLE, ANY, Tensor::ceil),
        unary("round", SINGLE, ANY, Tensor::round),
        unary("trunc", SINGLE, ANY, Tensor::trunc),
        unary("relu", CLASSES, ANY, Tensor::relu),
        unary("leaky_relu", FLOATS, ANY, |x| x.leaky_relu(0.1)),
        unary("elu", SINGLE, ANY, |x| x.elu(1.5)),
        unary("hard_sigmoid", SINGLE, ANY, Tensor::hard_sigmoid),
        unary("hard_swish", SINGLE, ANY, Tensor::hard_swish),
        unary("nan_to_num", SINGLE, ANY, |x| x.lt(-2.0)?.select(f32::NAN, x)?.nan_to_num(0.5, 1.0, -1.0)),
        row("prelu", SINGLE, |draw| {
            let shape = draw.shape(2..=3);
            let slopes = if draw.rng.u8(..4) == 0 { 1 } else { shape[1] };
            Case::new([draw.tensor(&shape), draw.tensor(&[slopes])], |x| x[0].prelu(&x[1]))
        }),
        binary("fmod", CLASSES, [-2.0..2.0, 1.0..3.0], |a, b| a.fmod(b)),
        binary("floor_div", CLASSES, [-2.0..2.0, 1.0..3.0], |a, b| a.floor_div(b)),
        binary("rem", CLASSES, [-2.0..2.0, 1.0..3.0], |a, b| a % b),
        binary("maximum", ORDERED, [ANY, ANY], |a, b| a.maximum(b)),
        binary("minimum", ORDERED, [ANY, ANY], |a, b| a.minimum(b)),
        row("clamp", CLASSES, |draw| {
            let shape = short_shape(draw);
            let bounds = [-2.0..-0.5, 0.5..2.0].map(|range| other_operand(draw, &shape, &range));
            let [low, high] = bounds;
            Case::new([operand(draw, &shape, &ANY), low, high], |x| x[0].clamp(&x[1], &x[2])).exact()
        }),
    ]
}

fn discrete() -> Vec<Row> {
    vec![
        exact("eq", ORDERED, |a, b| a.eq(b)),
        exact("ne", CLASSES, |a, b| a.ne(b)),
        exact("lt", ORDERED, |a, b| a.lt(b)),
        exact("le", CLASSES, |a, b| a.le(b)),
        exact("gt", CLASSES, |a, b| a.gt(b)),
        exact("ge", CLASSES, |a, b| a.ge(b)),
        exact("is_nan", SINGLE, |a, _| a.sqrt()?.is_nan()),
        exact("is_inf", SINGLE, |a, b| (a / (a - b))?.is_inf()),
        exact("is_finite", SINGLE, |a, b| (a / (a - b))?.is_finite()),
        exact("is_close", SINGLE, |a, b| a.is_close(b, 0.25, 0.5)),
        exact("logical_and", &[Bool], |a, b| a.logical_and(b)),
        exact("logical_or", &[Bool], |a, b| a.logical_or(b)),
        exact("logical_xor", &[Bool], |a, b| a.logical_xor(b)),
        exact("logical_not", &[Bool], |a, _| a.logical_not()),
        exact("bitwise_and", INTEGERS, |a, b| a & b),
        exact("bitwise_or", INTEGERS, |a, b| a | b),
        exact("bitwise_xor", INTEGERS, |a, b| a ^ b),
        exact("bitwise_not", INTEGERS, |a, _| !a),
        shift("shift_left", |a, b| a << b),
        shift("shift_right", |a, b| a >> b),
    ]
}

fn others() -> Vec<Row> {
    vec![
        row("select", &[F32, F16, F64, I8, U32, I64, U64, Bool], |draw| {
            let shape = draw.shape(0..=2);
            let condition = draw.broadcastable(&shape);
            let inputs = [draw.integers(&condition, 0..2, Bool), draw.tensor(&shape), draw.tensor(&shape)];
            Case::new(inputs, |x| x[0].select(&x[1], &x[2])).exact()
        }),
        row("add_n", &[F32, F16, U8, I64], |draw| {
            let (shape, count) = (short_shape(draw), [1, 3, 12][draw.rng.usize(..3)]);
            Case::new((0..count).map(|_| draw.tensor(&shape)).collect::<Vec<_>>(), Tensor::add_n)
        }),
        row("cast_between_classes", &[F32, F64, I32, U32, I64, U64], |draw| {
            let shape = short_shape(draw);
            let casts =
                |x: &[Tensor], _: &_| [F32, F64, I32, U32, I64, U64, Bool].iter().map(|&to| x[0].cast(to)).collect();
            Case::many([operand(draw, &shape, &(-300.0..300.0))], casts).order(0).exact()
        }),
        row("cast", STORED, |draw| {
            let (shape, to) = (short_shape(draw), STORED[draw.rng.usize(..STORED.len())]);
            let case = Case::new([operand(draw, &shape, &(-300.0..300.0))], move |x| x[0].cast(to)).exact();
            // Rounding would drown a finite difference.
            if draw.dtype == F32 && to.size() == 2 { case.not_differentiable() } else { case }
        }),
    ]
}

pub fn rows() -> Vec<Row> {
    [smooth, special, piecewise, discrete, others].iter().flat_map(|rows| rows()).collect()
}
