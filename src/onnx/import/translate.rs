//! From protobuf's messages to a graph: resolves names, inlines functions, and collects all that is unsupported.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::data::TensorData;
use super::marks::{Mark, marks};
use super::roles::Declared;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::TensorType;
use crate::onnx::graph::{Attribute, OnnxGraph, OnnxNode, ValueId};
use crate::onnx::operators;
use crate::onnx::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetProto, TensorProto, ValueInfoProto,
    dtype_of,
};
use crate::onnx::signature::ValueInfo;
use crate::onnx::value::OnnxValue;

const OPSETS: RangeInclusive<i64> = 7..=29;

/// How deeply subgraphs and calls of functions may nest. It also ends a function that calls itself.
const MOST_DEPTH: usize = 32;

/// Inlining can grow a graph exponentially, so it may add this many bytes, at about [`NODE_BYTES`] a node.
const MOST_INLINED_BYTES: usize = 64 << 20;
const NODE_BYTES: usize = 256;

const DTYPE_ATTRIBUTES: [&str; 4] = ["to", "dtype", "output_dtype", "output_datatype"];

#[derive(Default)]
pub(super) struct Translation<'a> {
    pub graph: OnnxGraph,
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    pub defaulted: Vec<(ValueId, ValueInfo)>,
    pub initializers: Vec<Declared<'a>>,
    /// What the `Constant` nodes gave.
    pub constants: FxHashMap<ValueId, OnnxValue>,
}

/// The names of one graph, or of one call of a function.
struct NameScope<'a, 's> {
    /// `None` is an input that the caller of the function left out.
    names: FxHashMap<&'a str, Option<ValueId>>,
    outer: Option<&'s Self>,
    version: i64,
    /// The call whose body this is in, with the scope of that call.
    caller: Option<(&'a NodeProto, &'a FunctionProto, &'s Self)>,
}

impl<'a, 's> NameScope<'a, 's> {
    fn resolve(&self, name: &str) -> Result<Option<ValueId>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&id), _) => Ok(id),
            (None, Some(outer)) => outer.resolve(name),
            (None, None) => Err(error!(Format, "the graph reads {name:?}, which nothing gives")),
        }
    }

    /// Follows a reference to an attribute of the call, and gives the scope where that was written.
    fn bind(&'s self, attribute: &'a AttributeProto) -> Option<(&'a AttributeProto, &'s Self)> {
        if attribute.ref_attr_name.is_empty() {
            return Some((attribute, self));
        }
        let (call, function, scope) = self.caller?;
        let find = |attributes: &'a [AttributeProto]| attributes.iter().find(|own| own.name == attribute.ref_attr_name);
        find(&call.attribute)
            .and_then(|given| scope.bind(given))
            .or_else(|| Some((find(&function.attribute_proto)?, self)))
    }
}

struct Translator<'a, 'd> {
    done: Translation<'a>,
    data: &'d TensorData<'d>,
    functions: FxHashMap<[&'a str; 3], &'a FunctionProto>,
    /// Each unsupported thing, with where it is first met and how often.
    unsupported: BTreeMap<String, (String, usize)>,
    next_id: ValueId,
    depth: usize,
    inlined_bytes: usize,
}

impl<'a> Translation<'a> {
    pub fn new(model: &'a ModelProto, graph: &'a GraphProto, data: &TensorData) -> Result<Self> {
        let key =
            |function: &'a FunctionProto| [&function.domain, &function.name, &function.overload].map(String::as_str);
        let functions = model.functions.iter().map(|function| (key(function), function)).collect();
        let (done, unsupported) = Default::default();
        let mut translator = Translator { done, data, functions, unsupported, next_id: 0, depth: 0, inlined_bytes: 0 };
        let root = NameScope {
            names: FxHashMap::default(),
            outer: None,
            version: opset(&model.opset_import, 0),
            caller: None,
        };
        translator.done.graph = translator.graph(graph, &root)?;
        translator.describe(graph, model.ir_version);

        let line = |(what, (first, count)): (&String, &(String, usize))| match count {
            1 => format!("\n  {}, in {first}", what.escape_debug()),
            _ => format!("\n  {}, in {first} and {} more", what.escape_debug(), count - 1),
        };
        let lines: String = translator.unsupported.iter().map(line).collect();
        ensure!(lines.is_empty(), Format, "the model needs what is not supported:{lines}");
        Ok(translator.done)
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn opset(imports: &[OperatorSetProto], default: i64) -> i64 {
    imports.iter().find(|import| is_standard(&import.domain)).map_or(default, |import| import.version)
}

fn name_of(node: &NodeProto) -> &str {
    [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty()).map_or("", String::as_str)
}

impl<'a> Translator<'a, '_> {
    fn lack(&mut self, what: &str, kind: &str, name: &str) {
        self.unsupported.entry(what.into()).or_insert_with(|| (format!("{kind} {name:?}"), 0)).1 += 1;
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.inlined_bytes = self.inlined_bytes.saturating_add(bytes);
        let most = MOST_INLINED_BYTES;
        ensure!(self.inlined_bytes <= most, Limit, "its functions come to more than {} MiB when inlined", most >> 20);
        Ok(())
    }

    fn define(&mut self, scope: &mut NameScope<'a, '_>, name: &'a str) -> Result<ValueId> {
        self.next_id += 1;
        let is_new = scope.names.insert(name, Some(self.next_id)).is_none();
        ensure!(is_new || name.is_empty(), Format, "the graph gives {name:?} twice");
        Ok(self.next_id)
    }

    /// The main graph's inputs and outputs. Until IR version 4, every initializer had to be listed as an input.
    fn describe(&mut self, graph: &'a GraphProto, ir_version: i64) {
        let own = self.done.initializers.iter().take(graph.initializer.len()).enumerate();
        let positions: FxHashMap<_, _> = own.map(|(at, initializer)| (initializer.name, at)).collect();
        for (kind, protos) in [("input", &graph.input), ("output", &graph.output)] {
            for proto in protos {
                match (ValueInfo::new(proto), positions.get(proto.name.as_str())) {
                    (Err(what), _) => self.lack(what.message(), kind, &proto.name),
                    (Ok(info), _) if kind == "output" => self.done.outputs.push(info),
                    (Ok(info), None) => self.done.inputs.push(info),
                    (Ok(_), Some(_)) if ir_version < 4 => {}
                    (Ok(info), Some(&at)) => {
                        self.done.initializers[at].is_input = true;
                        self.done.defaulted.push((self.done.initializers[at].id, info));
                    }
                }
            }
        }
    }

    fn graph<'s>(&mut self, proto: &'a GraphProto, outer: &'s NameScope<'a, 's>) -> Result<OnnxGraph> {
        let mut scope = NameScope { names: FxHashMap::default(), outer: Some(outer), ..*outer };
        let marks = marks(proto);
        let mut tensors = FxHashMap::default();
        for tensor in &proto.initializer {
            let (id, name) = (self.define(&mut scope, &tensor.name)?, tensor.name.as_str());
            self.check_dtype(tensor.data_type.into(), "initializer", name);
            let mark = marks.get(name).copied().unwrap_or(Mark::Unknown);
            self.done.initializers.push(Declared { id, name, proto: tensor, mark, is_input: false });
            tensors.insert(name, tensor);
        }
        if !proto.sparse_initializer.is_empty() {
            return Err(error!(Format, "sparse initializers are not supported"));
        }
        let arguments = proto.input.iter().filter(|input| !tensors.contains_key(input.name.as_str()));
        let inputs = arguments.map(|input| self.define(&mut scope, &input.name)).collect::<Result<_>>()?;
        let mut nodes = Vec::new();
        self.body(&proto.node, &mut scope, &mut nodes)?;
        self.untie(proto, &tensors, &scope, &mut nodes)?;
        let output =
            |info: &ValueInfoProto| scope.resolve(&info.name)?.ok_or_else(|| error!(Format, "an output has no value"));
        let output_types = proto.output.iter().map(|info| ValueInfo::new(info).ok()?.smallest_type()).collect();
        Ok(OnnxGraph { inputs, outputs: proto.output.iter().map(output).collect::<Result<_>>()?, output_types, nodes })
    }

    /// PyTorch's older exporter stores equal vectors once, such as the ones and zeros of new norms, and names the rest
    /// by `Identity` nodes. Each gets a value of its own again, or they would train as one.
    fn untie(
        &mut self,
        graph: &'a GraphProto,
        tensors: &FxHashMap<&str, &'a TensorProto>,
        scope: &NameScope,
        nodes: &mut Vec<OnnxNode>,
    ) -> Result<()> {
        let mut untied = FxHashSet::default();
        for node in graph.node.iter().filter(|node| node.op_type == "Identity" && is_standard(&node.domain)) {
            if let ([input], [name]) = (&node.input[..], &node.output[..])
                && let Some(&proto) = tensors.get(input.as_str())
                && let (&[length @ 1..=0x10000], Some(id)) = (&proto.dims[..], scope.resolve(name)?)
                && dtype_of(proto.data_type.into()).is_ok_and(DType::is_float)
                && let (bytes, size @ 1..) = (&proto.raw_data, proto.raw_data.len() / length as usize)
                && bytes[size..] == bytes[..bytes.len() - size]
            {
                self.spend(bytes.len())?;
                self.done.initializers.push(Declared { id, name, proto, mark: Mark::Unknown, is_input: false });
                untied.insert(id);
            }
        }
        nodes.retain(|node| !node.results().any(|id| untied.contains(&id)));
        Ok(())
    }

    fn body(
        &mut self,
        protos: &'a [NodeProto],
        scope: &mut NameScope<'a, '_>,
        nodes: &mut Vec<OnnxNode>,
    ) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth <= MOST_DEPTH, Limit, "its subgraphs and functions nest more than {MOST_DEPTH} deep");
        protos.iter().flat_map(|node| &node.output).try_for_each(|name| self.define(scope, name).map(drop))?;
        protos.iter().try_for_each(|proto| self.node(proto, scope, nodes))?;
        self.depth -= 1;
        Ok(())
    }

    fn node<'s>(
        &mut self,
        proto: &'a NodeProto,
        scope: &'s NameScope<'a, 's>,
        nodes: &mut Vec<OnnxNode>,
    ) -> Result<()> {
        let ids = |names: &[String]| names.iter().map(|name| scope.resolve(name)).collect::<Result<Vec<_>>>();
        let (inputs, outputs, name) = (ids(&proto.input)?, ids(&proto.output)?, name_of(proto));
        if scope.caller.is_some() {
            self.spend(NODE_BYTES + proto.encoded_len())?;
        }
        let mut node = OnnxNode { version: scope.version, name: name.into(), inputs, outputs, ..OnnxNode::default() };
        let operator = operators::find(&proto.op_type).filter(|_| is_standard(&proto.domain));
        let key = [&proto.domain, &proto.op_type, &proto.overload].map(String::as_str);
        if let (None, Some(&function)) = (operator, self.functions.get(&key)) {
            return self.inline(function, proto, node, scope, nodes);
        }
        for reference in &proto.attribute {
            let Some((attribute, scope)) = scope.bind(reference) else { continue };
            if !reference.ref_attr_name.is_empty() {
                self.spend(attribute.encoded_len())?;
            }
            if operator.is_some() && DTYPE_ATTRIBUTES.contains(&reference.name.as_str()) && attribute.i != 0 {
                self.check_dtype(attribute.i, "node", name);
            }
            let value = self.attribute(attribute, scope, name)?;
            node.attributes.extend(value.map(|value| (reference.name.clone(), value)));
        }
        match (operator, proto.op_type.as_str()) {
            (_, operator) if !is_standard(&proto.domain) => {
                self.lack(&format!("{}.{operator}", proto.domain), "node", name)
            }
            _ if !OPSETS.contains(&scope.version) => {
                let (version, first, last) = (scope.version, OPSETS.start(), OPSETS.end());
                self.lack(&format!("opset {version}, which is not from {first} to {last}"), "node", name);
            }
            (_, "Constant") => self.constant(node)?,
            (None, operator) => self.lack(operator, "node", name),
            (Some(operator), _) => {
                node.operator = operator.name;
                operators::lacking(&node).into_iter().for_each(|what| self.lack(what, "node", name));
                nodes.push(node);
            }
        }
        Ok(())
    }

    fn inline<'s>(
        &mut self,
        function: &'a FunctionProto,
        proto: &'a NodeProto,
        call: OnnxNode,
        scope: &'s NameScope<'a, 's>,
        nodes: &mut Vec<OnnxNode>,
    ) -> Result<()> {
        let fits = call.inputs.len() <= function.input.len() && call.outputs.len() <= function.output.len();
        ensure!(fits, Format, "node {:?} has more inputs or outputs than its function", call.name);
        self.spend(NODE_BYTES + 16 * (function.input.len() + function.opset_import.len()))?;
        let names = function.input.iter().enumerate().map(|(at, name)| (name.as_str(), call.input(at))).collect();
        let version = opset(&function.opset_import, scope.version);
        let mut inner = NameScope { names, outer: None, version, caller: Some((proto, function, scope)) };
        self.body(&function.node, &mut inner, nodes)?;
        for (name, &output) in function.output.iter().zip(&call.outputs) {
            let (inputs, outputs, name) = (vec![inner.resolve(name)?], vec![output], call.name.clone());
            nodes.push(OnnxNode { operator: "Identity", version, name, inputs, outputs, ..OnnxNode::default() });
        }
        Ok(())
    }

    fn check_dtype(&mut self, code: i64, kind: &str, name: &str) -> bool {
        dtype_of(code).map_err(|what| self.lack(what.message(), kind, name)).is_ok()
    }

    /// `None` for a kind that no supported operator reads. The numbers are those of `AttributeProto.AttributeType`.
    fn attribute<'s>(
        &mut self,
        proto: &'a AttributeProto,
        scope: &'s NameScope<'a, 's>,
        node: &str,
    ) -> Result<Option<Attribute>> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Some(match (proto.kind, &proto.t, &proto.g) {
            (1, ..) => Attribute::Floats(vec![proto.f.into()]),
            (2, ..) => Attribute::Ints(vec![proto.i]),
            (3, ..) => Attribute::Texts(vec![text(&proto.s)]),
            (4, Some(tensor), _) if !self.check_dtype(tensor.data_type.into(), "node", node) => {
                Attribute::Tensor(OnnxValue::Nothing)
            }
            (4, Some(tensor), _) => Attribute::Tensor(self.data.constant(tensor)?),
            (5, _, Some(graph)) => Attribute::Graph(self.graph(graph, scope)?),
            (6, ..) => Attribute::Floats(proto.floats.iter().map(|&float| float.into()).collect()),
            (7, ..) => Attribute::Ints(proto.ints.clone()),
            (8, ..) => Attribute::Texts(proto.strings.iter().map(|bytes| text(bytes)).collect()),
            (9..=14, ..) => return Ok(None),
            _ => return Err(error!(Format, "the attribute {:?} of node {node:?} has no type or no value", proto.name)),
        }))
    }

    fn constant(&mut self, mut node: OnnxNode) -> Result<()> {
        let (attribute, device) = (node.attributes.pop(), self.data.device);
        let ty = |dtype, name: &str, count| {
            TensorType::new(dtype, &[count][..usize::from(name.ends_with('s') || count != 1)])
        };
        let value = match attribute {
            Some((_, Attribute::Tensor(value))) => value,
            Some((name, Attribute::Floats(floats))) => {
                OnnxValue::from_numbers(ty(DType::F32, &name, floats.len()), &floats, device)?
            }
            Some((name, Attribute::Ints(ints))) => {
                let numbers = Vec::from_iter(ints.into_iter().map(i128::from));
                OnnxValue::from_numbers(ty(DType::I64, &name, numbers.len()), &numbers, device)?
            }
            _ => {
                self.lack("a Constant that is sparse or holds strings", "node", &node.name);
                OnnxValue::Nothing
            }
        };
        self.done.constants.extend(node.results().map(|id| (id, value.clone())));
        Ok(())
    }
}
