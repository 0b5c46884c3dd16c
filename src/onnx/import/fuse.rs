//! Finds the norms, GELUs and attention that an exporter spelt out, and replaces the last node of each with one that
//! runs the fused kernel. The other nodes go with the dead code, unless something else reads them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use rustc_hash::FxHashMap;

use super::pattern::Pattern::{Any, Either, Near};
use super::pattern::{Match, Matcher, Pattern};
use crate::dtype::DType;
use crate::onnx::graph::{Attribute, OnnxGraph, OnnxNode, ValueId};
use crate::onnx::operators::SPELT_ATTENTION;
use crate::onnx::proto::dtype_of;
use crate::onnx::value::OnnxValue;

/// The most nodes between attention's two products.
const MOST_STEPS: usize = 12;

pub(super) fn fuse(graph: &mut OnnxGraph, literals: &FxHashMap<ValueId, OnnxValue>) {
    let (producers, norms, gelus) = (graph.producers(), norms(), gelus());
    // Backwards, so that the longest pattern is seen before any part of it is replaced.
    for at in (0..graph.nodes.len()).rev() {
        let (matcher, last) = (Matcher { nodes: &graph.nodes, producers: &producers, literals }, &graph.nodes[at]);
        let &[Some(id)] = &last.outputs[..] else { continue };
        let matches = |pattern| matcher.matches(pattern, id, &Match::default()).into_iter();
        let fused = (norms
            .iter()
            .find_map(|(operator, pattern)| matches(pattern).find_map(|found| norm(operator, &found, matcher))))
        .or_else(|| gelus.iter().find_map(|(approximate, pattern)| Some(gelu(approximate, &matches(pattern).next()?))))
        .or_else(|| attention(last, matcher))
        .or_else(|| narrow_is_inf(last, matcher));
        if let Some(fused) = fused {
            graph.nodes[at] = OnnxNode { name: last.name.clone(), outputs: vec![Some(id)], ..fused };
        }
    }
}

fn unary(operator: &'static str, x: &Pattern) -> Pattern {
    Pattern::Node(operator, vec![x.clone()])
}

fn binary(operator: &'static str, a: &Pattern, b: &Pattern) -> Pattern {
    Pattern::Node(operator, vec![a.clone(), b.clone()])
}

fn norms() -> [(&'static str, Pattern); 2] {
    let over_root_mean_square = |x: &Pattern| {
        let widened = Either(vec![x.clone(), unary("Cast", x)]);
        let square = Either(vec![binary("Pow", &widened, &Near(2.0)), binary("Mul", x, x)]);
        let root = unary("Sqrt", &binary("Add", &unary("ReduceMean", &square), &Any("eps")));
        let inverse = Either(vec![unary("Reciprocal", &root), binary("Div", &Near(1.0), &root)]);
        Either(vec![binary("Div", x, &root), binary("Mul", x, &inverse)])
    };
    let (x, weighted) = (Any("x"), |x: &Pattern| binary("Mul", x, &Any("weight")));
    let (centred, rms) = (binary("Sub", &x, &unary("ReduceMean", &x)), over_root_mean_square(&x));
    // PyTorch's older exporter takes the variance of 16-bit floats in f64, and casts the quotient back.
    let narrowed = unary("Cast", &over_root_mean_square(&unary("Cast", &centred)));
    let layer = Either(vec![over_root_mean_square(&centred), narrowed]);
    [
        ("LayerNormalization", Either(vec![binary("Add", &weighted(&layer), &Any("bias")), weighted(&layer), layer])),
        ("RMSNormalization", Either(vec![weighted(&rms), rms])),
    ]
}

fn norm(operator: &'static str, found: &Match, matcher: Matcher) -> Option<OnnxNode> {
    let mut means = found.nodes.iter().filter(|node| node.operator == "ReduceMean");
    let axes = matcher.ints(means.clone().next()?, "axes", 1).filter(|axes| !axes.is_empty())?;
    let eps = matcher.scalar(found.get("eps")?).filter(|eps| (0.0..f32::MAX.into()).contains(eps))?;
    let is_alike =
        |mean: &&OnnxNode| mean.int("keepdims") != Some(0) && matcher.ints(mean, "axes", 1).as_ref() == Some(&axes);
    // The nodes come outermost first, so a cast before the first mean is that of the quotient.
    let first = found.nodes.iter().position(|node| matches!(node.operator, "Cast" | "Sub" | "Sqrt"))?;
    let is_narrowed = found.nodes[first].operator == "Cast";
    let widens =
        found.nodes[first + 1..].iter().all(|node| node.operator != "Cast" || is_cast(node, &[DType::F32, DType::F64]));
    let narrows = !is_narrowed || is_cast(found.nodes[first], &[DType::F16, DType::BF16, DType::F32]);
    let to = found.nodes[first].int("to").map(|to| ("to".into(), Attribute::Ints(vec![to])));
    let attributes = [("axes".into(), Attribute::Ints(axes.clone())), ("epsilon".into(), Attribute::Floats(vec![eps]))];
    (means.all(is_alike) && widens && narrows).then(|| OnnxNode {
        operator,
        inputs: ["x", "weight", "bias"].map(|name| found.get(name)).into(),
        attributes: attributes.into_iter().chain(to).collect(),
        ..OnnxNode::default()
    })
}

fn is_cast(node: &OnnxNode, dtypes: &[DType]) -> bool {
    node.operator == "Cast" && node.int("to").is_some_and(|to| dtype_of(to).is_ok_and(|to| dtypes.contains(&to)))
}

/// PyTorch's older exporter widens to f64 for `IsInf`, which changes no answer.
fn narrow_is_inf(last: &OnnxNode, matcher: Matcher) -> Option<OnnxNode> {
    let cast =
        matcher.producer(last.input(0)?).filter(|cast| last.operator == "IsInf" && is_cast(cast, &[DType::F64]))?;
    let kept = |name: &str| Some((name.into(), Attribute::Ints(vec![last.int(name)?])));
    let attributes = ["detect_negative", "detect_positive"].into_iter().filter_map(kept).collect();
    Some(OnnxNode { operator: "IsInf", inputs: vec![cast.input(0)], attributes, ..OnnxNode::default() })
}

fn gelus() -> [(&'static str, Pattern); 2] {
    let (x, half, times) = (Any("x"), Near(0.5), |a: &Pattern, b: &Pattern| binary("Mul", a, b));
    let gelu = |sigmoid: Pattern| {
        let gate = binary("Add", &sigmoid, &Near(1.0));
        Either(vec![times(&times(&x, &gate), &half), times(&times(&x, &half), &gate), times(&x, &times(&gate, &half))])
    };
    let scaled = Either(vec![binary("Div", &x, &Near(SQRT_2)), times(&x, &Near(FRAC_1_SQRT_2))]);
    let cube = Either(vec![binary("Pow", &x, &Near(3.0)), times(&x, &times(&x, &x))]);
    let cubic = times(&binary("Add", &x, &times(&cube, &Near(0.044715))), &Near(FRAC_2_PI.sqrt()));
    [("none", gelu(unary("Erf", &scaled))), ("tanh", gelu(unary("Tanh", &cubic)))]
}

fn gelu(approximate: &str, found: &Match) -> OnnxNode {
    let attributes = vec![("approximate".into(), Attribute::Texts(vec![approximate.into()]))];
    OnnxNode { operator: "Gelu", inputs: vec![found.get("x")], attributes, ..OnnxNode::default() }
}

/// One node on the way from attention's first product to its second: see [`SPELT_ATTENTION`].
struct ScoreStep {
    name: &'static str,
    operands: [Option<ValueId>; 2],
    argument: i64,
    /// What it acts on.
    scores: ValueId,
}

/// The ways in which `node` may be such a step.
fn steps(node: &OnnxNode, matcher: Matcher) -> Vec<ScoreStep> {
    let step = |name, scores: usize, operands: &[usize], argument| {
        let operands = [0, 1].map(|at| operands.get(at).and_then(|&position| node.input(position)));
        Some(ScoreStep { name, operands, argument, scores: node.input(scores)? })
    };
    let int = |name| node.int(name);
    let is_guard = || {
        let check = node.input(0).and_then(|id| matcher.producer(id));
        check.is_some_and(|check| check.operator == "IsNaN" && check.input(0) == node.input(2))
    };
    let steps = match node.operator {
        name @ ("Add" | "Mul") => [step(name, 0, &[1], 0), step(name, 1, &[0], 0)],
        "Div" => [step("Div", 0, &[1], 0), None],
        "Where" if is_guard() => [step("ReplaceNan", 2, &[1], 0), None],
        "Reshape" => [step("Reshape", 0, &[1], int("allowzero").unwrap_or(0)), None],
        "Where" => [step("Keep", 1, &[0, 2], 0), step("Hide", 2, &[0, 1], 0)],
        "Cast" => [int("to").and_then(|to| step("Cast", 0, &[], to)), None],
        "Softmax" if node.version < 13 => [step("FlatSoftmax", 0, &[], int("axis").unwrap_or(1)), None],
        "Softmax" => [step("Softmax", 0, &[], int("axis").unwrap_or(-1)), None],
        _ => [None, None],
    };
    steps.into_iter().flatten().collect()
}

/// Depth-first search from `id` back to a product, through one softmax. Gives the steps in the order of running.
fn scores<'a>(
    id: ValueId,
    needs_softmax: bool,
    room: usize,
    matcher: Matcher<'a>,
) -> Option<(&'a OnnxNode, Vec<ScoreStep>)> {
    let node = matcher.producer(id)?;
    if node.operator == "MatMul" && !needs_softmax {
        return Some((node, Vec::new()));
    }
    steps(node, matcher).into_iter().find_map(|step| {
        let is_softmax = step.name.ends_with("Softmax");
        let fits =
            matches!(step.name, "Cast" | "Reshape") || needs_softmax == (is_softmax || step.name == "ReplaceNan");
        let room = room.checked_sub(1).filter(|_| fits)?;
        let (product, mut before) = scores(step.scores, needs_softmax && !is_softmax, room, matcher)?;
        before.push(step);
        Some((product, before))
    })
}

fn attention(last: &OnnxNode, matcher: Matcher) -> Option<OnnxNode> {
    let probabilities = last.input(0).filter(|_| last.operator == "MatMul")?;
    let (product, steps) = scores(probabilities, true, MOST_STEPS, matcher)?;
    let factors = |position| match product.input(position).and_then(|id| matcher.producer(id)) {
        Some(scaling) if scaling.operator == "Mul" => [scaling.input(0), scaling.input(1)],
        _ => [product.input(position), None],
    };
    let operands = steps.iter().flat_map(|step| step.operands);
    Some(OnnxNode {
        operator: SPELT_ATTENTION,
        inputs: factors(0).into_iter().chain(factors(1)).chain([last.input(1)]).chain(operands).collect(),
        attributes: vec![
            ("steps".into(), Attribute::Texts(steps.iter().map(|step| step.name.into()).collect())),
            ("arguments".into(), Attribute::Ints(steps.iter().map(|step| step.argument).collect())),
        ],
        ..OnnxNode::default()
    })
}
