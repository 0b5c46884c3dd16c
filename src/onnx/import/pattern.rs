//! Tree pattern matching on a graph, from a value back to what computes it.

use rustc_hash::FxHashMap;

use crate::dtype::Number;
use crate::onnx::graph::{Attribute, OnnxNode, ValueId};
use crate::onnx::value::OnnxValue;

#[derive(Clone)]
pub(super) enum Pattern {
    /// Any value, and the same one wherever the name recurs.
    Any(&'static str),
    /// A constant scalar, to the digits that sources write.
    Near(f64),
    /// An operator whose first inputs match. Those of `Add` and `Mul` may come in either order.
    Node(&'static str, Vec<Self>),
    Either(Vec<Self>),
}

#[derive(Clone, Default)]
pub(super) struct Match<'a> {
    values: Vec<(&'static str, ValueId)>,
    pub nodes: Vec<&'a OnnxNode>,
}

impl Match<'_> {
    pub fn get(&self, name: &str) -> Option<ValueId> {
        self.values.iter().find(|(own, _)| *own == name).map(|&(_, id)| id)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Matcher<'a> {
    pub nodes: &'a [OnnxNode],
    pub producers: &'a FxHashMap<ValueId, usize>,
    pub literals: &'a FxHashMap<ValueId, OnnxValue>,
}

impl<'a> Matcher<'a> {
    /// The node whose first output is `id`.
    pub fn producer(self, id: ValueId) -> Option<&'a OnnxNode> {
        self.nodes.get(*self.producers.get(&id)?).filter(|node| node.outputs[0] == Some(id))
    }

    /// The value of a constant of rank 0.
    pub fn scalar(self, id: ValueId) -> Option<f64> {
        let value = self.literals.get(&id).filter(|value| value.ty().is_ok_and(|ty| ty.rank() == 0))?;
        Some(value.known_number()?.float())
    }

    /// The integers in an attribute of `node`, or else in a constant input.
    pub fn ints(self, node: &OnnxNode, name: &str, position: usize) -> Option<Vec<i64>> {
        if let Some(Attribute::Ints(ints)) = node.attribute(name) {
            return Some(ints.clone());
        }
        let numbers = self.literals.get(&node.input(position)?).filter(|value| value.is_known())?.numbers().ok()?;
        numbers.iter().map(|number| i64::try_from(number.int()).ok()).collect()
    }

    /// Every way in which `pattern` matches `id`, and agrees with what is `found` so far.
    pub fn matches(self, pattern: &Pattern, id: ValueId, found: &Match<'a>) -> Vec<Match<'a>> {
        match pattern {
            Pattern::Any(name) if found.get(name).is_none_or(|bound| bound == id) => {
                let mut found = found.clone();
                found.values.push((name, id));
                vec![found]
            }
            Pattern::Near(wanted) if self.is_near(id, *wanted) => vec![found.clone()],
            Pattern::Either(patterns) => patterns.iter().flat_map(|pattern| self.matches(pattern, id, found)).collect(),
            Pattern::Node(operator, patterns) => {
                let Some(node) = self.producer(id).filter(|node| node.operator == *operator) else { return Vec::new() };
                let mut found = found.clone();
                found.nodes.push(node);
                let in_order = |swap: usize| {
                    patterns.iter().enumerate().fold(vec![found.clone()], |all, (at, pattern)| {
                        let each = |found| node.input(at ^ swap).map(|input| self.matches(pattern, input, found));
                        all.iter().filter_map(each).flatten().collect()
                    })
                };
                (0..=usize::from(matches!(*operator, "Add" | "Mul"))).flat_map(in_order).collect()
            }
            _ => Vec::new(),
        }
    }

    fn is_near(self, id: ValueId, wanted: f64) -> bool {
        let Some((value, Ok(ty))) = self.scalar(id).map(|value| (value, self.literals[&id].ty())) else { return false };
        let rounded = if ty.dtype.is_float() { Number::Float(wanted).cast(ty.dtype).float() } else { wanted };
        (value - rounded).abs() <= 2e-5 * wanted.abs()
    }
}
