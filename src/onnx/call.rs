//! What an operator is, and what it is given to run one node.

use super::graph::{Attribute, OnnxGraph, OnnxNode, ValueId};
use super::setting::Settings;
use super::value::{MOST_KNOWN, OnnxValue};
use crate::device::Device;
use crate::dtype::{DType, Number};
use crate::error::{Result, ensure, error};
use crate::layout::{TensorType, resolve_axis};
use crate::ops::Generator;
use crate::tensor::{Parameter, Tensor};

#[derive(Clone, Copy)]
pub(super) enum Evaluate {
    One(fn(&NodeCall) -> Result<Tensor>),
    Several(fn(&NodeCall) -> Result<Vec<Tensor>>),
    Values(fn(&NodeCall) -> Result<Vec<OnnxValue>>),
}

#[derive(Clone, Copy)]
pub(super) struct Operator {
    pub name: &'static str,
    pub evaluate: Evaluate,
    /// Constant folding: where every input is known, it runs on the host, and its results are known too.
    pub folds: bool,
    /// It is made of several ops, so 16-bit floats go through it as `f32`, and round once.
    pub widens: bool,
    /// The positions of the inputs that are settings, which training must leave alone.
    pub settings: &'static [usize],
}

pub(super) const fn one(name: &'static str, evaluate: fn(&NodeCall) -> Result<Tensor>) -> Operator {
    Operator { name, evaluate: Evaluate::One(evaluate), folds: false, widens: false, settings: &[] }
}

pub(super) const fn several(name: &'static str, evaluate: fn(&NodeCall) -> Result<Vec<Tensor>>) -> Operator {
    Operator { name, evaluate: Evaluate::Several(evaluate), folds: false, widens: false, settings: &[] }
}

pub(super) const fn values(name: &'static str, evaluate: fn(&NodeCall) -> Result<Vec<OnnxValue>>) -> Operator {
    Operator { name, evaluate: Evaluate::Values(evaluate), folds: false, widens: false, settings: &[] }
}

impl Operator {
    pub const fn folding(self) -> Self {
        Self { folds: true, ..self }
    }

    pub const fn widening(self) -> Self {
        Self { widens: true, ..self }
    }

    pub const fn settings(self, settings: &'static [usize]) -> Self {
        Self { settings, ..self }
    }
}

/// What a node may ask of the run that it is part of.
pub(super) trait ModelRun {
    fn subgraph(&self, graph: &OnnxGraph, inputs: Vec<OnnxValue>) -> Result<Vec<OnnxValue>>;

    /// The running statistic that `id` is read from.
    fn state(&self, id: ValueId) -> Option<&Parameter>;

    fn generator(&self, is_seeded: bool) -> Result<&Generator>;

    fn is_training(&self) -> bool;
}

#[derive(Clone, Copy)]
pub(super) struct NodeCall<'a> {
    pub node: &'a OnnxNode,
    pub inputs: &'a [Option<OnnxValue>],
    /// The host while folding.
    pub device: &'a Device,
    pub is_folding: bool,
    pub widens: bool,
    pub run: &'a dyn ModelRun,
}

impl NodeCall<'_> {
    pub fn given(&self, position: usize) -> Option<&OnnxValue> {
        self.inputs.get(position)?.as_ref()
    }

    pub fn value(&self, position: usize) -> Result<&OnnxValue> {
        self.given(position).ok_or_else(|| error!(Argument, "input {position} is missing"))
    }

    pub fn tensor(&self, position: usize) -> Result<Tensor> {
        self.to_tensor(self.value(position)?)
    }

    pub fn to_tensor(self, value: &OnnxValue) -> Result<Tensor> {
        let tensor = value.tensor(self.device, self.is_folding)?;
        if self.widens { widened(&tensor) } else { Ok(tensor) }
    }

    pub fn optional(&self, position: usize) -> Result<Option<Tensor>> {
        self.given(position).map(|value| self.to_tensor(value)).transpose()
    }

    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        (0..self.inputs.len().max(1)).map(|position| self.tensor(position)).collect()
    }

    /// An input, with its `N` sizes.
    pub fn ranked<const N: usize>(&self, position: usize) -> Result<(Tensor, [usize; N])> {
        let tensor = self.tensor(position)?;
        let sizes = tensor.shape().try_into();
        let sizes = sizes.map_err(|_| error!(Shape, "input {position} must have {N} axes, and is {}", tensor.ty()))?;
        Ok((tensor, sizes))
    }

    pub fn known_number(&self, position: usize) -> Option<Number> {
        self.given(position)?.known_number()
    }

    pub fn attribute<T: Settings>(&self, name: &str) -> Result<Option<T>> {
        self.node.attribute(name).map(|attribute| convert(attribute, &name)).transpose()
    }

    pub fn or<T: Settings>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.attribute(name)?.unwrap_or(default))
    }

    pub fn required<T: Settings>(&self, name: &str) -> Result<T> {
        self.attribute(name)?.ok_or_else(|| error!(Argument, "the attribute {name} is missing"))
    }

    /// What a string attribute chooses. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.attribute::<String>(name)? else { return Ok(choices[0].1) };
        choose(name, &text, choices)
    }

    pub fn graph(&self, name: &str) -> Result<&OnnxGraph> {
        match self.node.attribute(name) {
            Some(Attribute::Graph(graph)) => Ok(graph),
            _ => Err(error!(Argument, "the graph {name} is missing")),
        }
    }

    /// An input's elements, on the host.
    pub fn read<T: Settings>(&self, position: usize) -> Result<T> {
        convert(&Attribute::from_numbers(&self.value(position)?.numbers()?), &format_args!("input {position}"))
    }

    pub fn read_optional<T: Settings>(&self, position: usize) -> Result<Option<T>> {
        self.given(position).map(|_| self.read(position)).transpose()
    }

    /// What is an attribute in older opsets, and an input in newer ones.
    pub fn setting<T: Settings>(&self, name: &str, position: usize) -> Result<Option<T>> {
        self.attribute(name)?.map_or_else(|| self.read_optional(position), |setting| Ok(Some(setting)))
    }

    pub fn required_setting<T: Settings>(&self, name: &str, position: usize) -> Result<T> {
        self.attribute(name)?.map_or_else(|| self.read(position), Ok)
    }

    /// The attribute `axis`, counted from the front of `x`.
    pub fn axis(&self, default: isize, x: &Tensor) -> Result<usize> {
        resolve_axis(self.or("axis", default)?, x.rank())
    }

    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(Option::is_some)
    }

    /// Refuses to fold a result that is large, so that the node runs on the device instead.
    pub fn check_room(&self, shape: &[usize]) -> Result<()> {
        TensorType::new(DType::Bool, shape).check_limits()?;
        ensure!(!self.is_folding || shape.iter().product::<usize>() <= MOST_KNOWN, Limit, "too large to fold");
        Ok(())
    }

    /// `0..count` as `i64`.
    pub fn ramp(&self, count: usize) -> Result<Tensor> {
        Tensor::arange(0, count as i64, 1, self.device)
    }

    pub fn generator(&self) -> Result<&Generator> {
        self.run.generator(self.node.attribute("seed").is_some())
    }
}

pub(super) fn choose<T: Copy>(name: &str, text: &str, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, choice)| choice);
    let words = || Vec::from_iter(choices.iter().map(|(word, _)| *word)).join(", ");
    chosen.ok_or_else(|| error!(Argument, "{name} is {text:?}, and must be one of {}", words()))
}

/// 16-bit floats as `f32`.
pub(super) fn widened(x: &Tensor) -> Result<Tensor> {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.cast(DType::F32) } else { Ok(x.clone()) }
}

fn convert<T: Settings>(attribute: &Attribute, name: &dyn std::fmt::Display) -> Result<T> {
    T::convert(attribute)
        .ok_or_else(|| error!(Argument, "{name} must be {}, and is {}", T::expected(), attribute.excerpt()))
}
