//! Which initializers are weights. ONNX does not say, and exporters store settings and literals in the same way.

use rustc_hash::{FxHashMap, FxHashSet};

use super::data::TensorData;
use super::marks::Mark;
use crate::dtype::DType;
use crate::error::Result;
use crate::nn::State;
use crate::onnx::graph::{OnnxGraph, OnnxNode, ValueId};
use crate::onnx::interpret::Held;
use crate::onnx::operators;
use crate::onnx::proto::TensorProto;
use crate::onnx::value::OnnxValue;
use crate::tensor::Parameter;

/// No weight is as low as this, and an additive mask is.
const MASKING: f64 = -1e4;

pub(super) struct Declared<'a> {
    pub id: ValueId,
    pub name: &'a str,
    pub proto: &'a TensorProto,
    pub mark: Mark,
    /// A run may give it another value.
    pub is_input: bool,
}

impl Declared<'_> {
    pub fn may_be_literal(&self) -> bool {
        !self.is_input && self.mark != Mark::Parameter
    }

    /// What an exporter made of numbers in the source. A scalar that is learned has its author's name, not a generated one.
    fn is_literal(&self) -> bool {
        let name = self.name.to_lowercase();
        let is_generated = ["/", ":", "__", "const_", "constant_"].iter().any(|part| name.contains(part))
            || ["val_", "scalar_tensor"].iter().any(|start| name.starts_with(start))
            || name.chars().all(|letter| letter.is_ascii_digit());
        self.mark == Mark::Constant || self.proto.dims.is_empty() && is_generated
    }
}

type Roles = (FxHashMap<ValueId, Held>, Vec<(String, ValueId)>);

/// Loads each initializer that the graph reads, as a parameter, state or a constant. Also gives their names.
pub(super) fn assign(
    graph: &OnnxGraph,
    initializers: &[Declared],
    constants: FxHashMap<ValueId, OnnxValue>,
    data: &TensorData,
) -> Result<Roles> {
    let (nodes, read) = (graph.all_nodes(), FxHashSet::from_iter(graph.reads()));
    let settings = settings(&nodes, initializers.iter().map(|own| own.id).chain(constants.keys().copied()).collect());
    let norms = nodes.iter().filter(|node| node.operator == "BatchNormalization");
    let statistics: FxHashSet<_> = norms.flat_map(|node| [node.input(3), node.input(4)]).flatten().collect();

    let constants = constants.into_iter().filter(|(id, _)| read.contains(id));
    let mut held: FxHashMap<_, _> = constants.map(|(id, value)| (id, Held::Constant(value))).collect();
    let (mut names, mut counts) = (Vec::new(), FxHashMap::<_, usize>::default());
    let used = || initializers.iter().filter(|initializer| read.contains(&initializer.id));
    used().try_for_each(|initializer| data.type_of(initializer.proto).map(drop))?;
    for initializer @ &Declared { id, name, proto, mark, .. } in used() {
        let is_float = matches!(data.type_of(proto)?.dtype, DType::F32 | DType::F16 | DType::BF16);
        let role = if !is_float || mark != Mark::Parameter && (settings.contains(&id) || initializer.is_literal()) {
            Held::Constant(data.constant(proto)?)
        } else {
            let (tensor, opening) = data.tensor_and_opening(proto)?;
            let is_mask = mark != Mark::Parameter && opening.iter().any(|&number| number <= MASKING);
            if mark == Mark::Buffer || is_mask || statistics.contains(&id) {
                Held::State(State::new(tensor)?)
            } else {
                // `with_dtype` must not cast it, since the graph fixes the dtypes around it.
                Held::Parameter(Parameter::holding(&tensor)?)
            }
        };
        held.insert(id, role);
        // Two subgraphs may use one name.
        let count = *counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
        names.push((if count == 1 { name.into() } else { format!("{name}#{count}") }, id));
    }
    Ok((held, names))
}

/// The values that steer some node. The search goes back through arithmetic on constants and shapes, but not through
/// what depends on an input: a network that predicts a length still trains.
fn settings(nodes: &[&OnnxNode], mut fixed: FxHashSet<ValueId>) -> FxHashSet<ValueId> {
    let reads_only_shapes = |node: &OnnxNode| matches!(node.operator, "Shape" | "Size");
    for node in nodes {
        if reads_only_shapes(node) || node.reads().iter().all(|id| fixed.contains(id)) {
            fixed.extend(node.results());
        }
    }
    let mut settings = FxHashSet::default();
    for node in nodes.iter().rev() {
        if !reads_only_shapes(node) && node.results().any(|id| settings.contains(&id) && fixed.contains(&id)) {
            // The second input of `CastLike` gives only its dtype.
            settings.extend(node.reads().into_iter().take(if node.operator == "CastLike" { 1 } else { usize::MAX }));
        }
        let positions = operators::find(node.operator).map_or(&[][..], |operator| operator.settings);
        settings.extend(positions.iter().filter_map(|&position| node.input(position)));
    }
    settings
}
