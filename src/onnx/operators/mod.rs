//! ONNX's operators, each in terms of the crate's own ops, so that it has their shaders, gradients and batching.

mod attention;
mod control;
mod conv;
mod detection;
mod elementwise;
mod index;
mod layout;
mod linalg;
mod loss;
mod norm;
mod pad;
mod pool;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sequence;
mod signal;
mod spelt;
mod stateful;
mod window;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
pub(super) use spelt::SPELT_ATTENTION;

use super::call::Operator;
use super::graph::{Attribute, OnnxNode};

const FAMILIES: &[&[Operator]] = &[
    attention::OPERATORS,
    control::OPERATORS,
    conv::OPERATORS,
    detection::OPERATORS,
    elementwise::OPERATORS,
    index::OPERATORS,
    layout::OPERATORS,
    linalg::OPERATORS,
    loss::OPERATORS,
    norm::OPERATORS,
    pad::OPERATORS,
    pool::OPERATORS,
    quantize::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resize::OPERATORS,
    sequence::OPERATORS,
    signal::OPERATORS,
    spelt::OPERATORS,
    stateful::OPERATORS,
];

pub(super) fn find(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> =
        LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|operator| (operator.name, operator)).collect());
    BY_NAME.get(name).copied()
}

/// A form of a supported operator that is not supported, so that loading can list it.
pub(super) fn lacking(node: &OnnxNode) -> Option<&'static str> {
    let is_max = matches!(node.attribute("mode"), Some(Attribute::Texts(mode)) if mode == &["max"]);
    match node.operator {
        "RoiAlign" if is_max => Some("RoiAlign in max mode"),
        "Scan" if node.version < 9 && node.input(0).is_some() => Some("Scan of opset 8 with sequence lengths"),
        "Loop" if node.input(0).is_none() && node.input(1).is_none() => Some("a Loop that nothing ends"),
        _ => None,
    }
}
