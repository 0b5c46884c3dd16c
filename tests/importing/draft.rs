//! Writes ONNX's messages field by field, with no code in common with the importer.

use wspore::onnx::Model;
use wspore::{Device, Result};

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;
pub const BOOL: i64 = 9;

#[derive(Clone, Debug)]
pub enum Field {
    Int(i64),
    Float(f32),
    Bytes(Vec<u8>),
    Message(Draft),
}

/// A protobuf message, as numbered fields.
#[derive(Clone, Debug, Default)]
pub struct Draft(pub Vec<(u64, Field)>);

fn varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

impl Draft {
    pub fn with(mut self, number: u64, field: Field) -> Self {
        self.0.push((number, field));
        self
    }

    pub fn int(self, number: u64, int: i64) -> Self {
        self.with(number, Field::Int(int))
    }

    pub fn ints(self, number: u64, ints: &[i64]) -> Self {
        ints.iter().fold(self, |draft, &int| draft.int(number, int))
    }

    pub fn text(self, number: u64, text: impl AsRef<[u8]>) -> Self {
        self.with(number, Field::Bytes(text.as_ref().into()))
    }

    pub fn parts(self, number: u64, parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(self, |draft, part| draft.with(number, Field::Message(part)))
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (number, field) in &self.0 {
            let (wire, length, payload) = match field {
                Field::Int(int) => (0, Some(*int as u64), Vec::new()),
                Field::Float(float) => (5, None, float.to_le_bytes().into()),
                Field::Bytes(bytes) => (2, Some(bytes.len() as u64), bytes.clone()),
                Field::Message(message) => {
                    let bytes = message.bytes();
                    (2, Some(bytes.len() as u64), bytes)
                }
            };
            [number << 3 | wire].into_iter().chain(length).for_each(|number| varint(&mut bytes, number));
            bytes.extend(payload);
        }
        bytes
    }

    /// Adds an attribute to a node. `kind` is its `AttributeType`.
    pub fn attribute(self, name: &str, kind: i64, value: Self) -> Self {
        self.parts(5, [value.text(1, name).int(20, kind)])
    }

    pub fn set_int(self, name: &str, int: i64) -> Self {
        self.attribute(name, 2, Self::default().int(3, int))
    }

    pub fn set_ints(self, name: &str, ints: &[i64]) -> Self {
        self.attribute(name, 7, Self::default().ints(8, ints))
    }

    pub fn set_float(self, name: &str, float: f32) -> Self {
        self.attribute(name, 1, Self::default().with(2, Field::Float(float)))
    }

    pub fn set_text(self, name: &str, text: &str) -> Self {
        self.attribute(name, 3, Self::default().text(4, text))
    }

    pub fn set_graph(self, name: &str, graph: Self) -> Self {
        self.attribute(name, 5, Self::default().parts(6, [graph]))
    }

    /// A model of this graph.
    pub fn model(self, opset: i64) -> Self {
        Self::default().int(1, 10).parts(7, [self]).parts(8, [Self::default().int(2, opset)])
    }

    pub fn load(&self, device: &Device) -> Result<Model> {
        Model::from_bytes(&self.bytes(), device)
    }
}

/// From `outputs = [domain.]Operator inputs`, with `_` for one that is left out.
pub fn node(text: &str) -> Draft {
    let (outputs, call) = text.split_once(" = ").expect("a node has outputs");
    let (operator, inputs) = call.split_once(' ').unwrap_or((call, ""));
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    let named = |draft, number, names: &str| {
        names
            .split_whitespace()
            .fold(draft, |draft: Draft, name| draft.text(number, if name == "_" { "" } else { name }))
    };
    named(named(Draft::default(), 1, inputs), 2, outputs).text(4, operator).text(7, domain)
}

/// Nodes with no attributes, between semicolons.
pub fn nodes(text: &str) -> Vec<Draft> {
    text.split(';').map(|one| node(one.trim())).collect()
}

pub fn header(name: &str, dtype: i64, shape: &[i64]) -> Draft {
    Draft::default().ints(1, shape).int(2, dtype).text(8, name)
}

pub fn floats(name: &str, shape: &[i64], values: &[f32]) -> Draft {
    header(name, FLOAT, shape).text(9, Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())))
}

pub fn scalar(name: &str, value: f32) -> Draft {
    floats(name, &[], &[value])
}

pub fn ints(name: &str, shape: &[i64], values: &[i64]) -> Draft {
    header(name, INT64, shape).ints(7, values)
}

/// An input or output, whose sizes are numbers or names.
pub fn typed(name: &str, dtype: i64, shape: &str) -> Draft {
    let size = |size: &str| size.parse().map_or(Draft::default().text(2, size), |size| Draft::default().int(1, size));
    let tensor =
        Draft::default().int(1, dtype).parts(2, [Draft::default().parts(1, shape.split_whitespace().map(size))]);
    Draft::default().text(1, name).parts(2, [Draft::default().parts(1, [tensor])])
}

/// The inputs and outputs that are named here have no type.
pub fn graph(inputs: &str, nodes: Vec<Draft>, initializers: Vec<Draft>, outputs: &str) -> Draft {
    let untyped = |names: &str| Vec::from_iter(names.split_whitespace().map(|name| Draft::default().text(1, name)));
    Draft::default().parts(1, nodes).parts(5, initializers).parts(11, untyped(inputs)).parts(12, untyped(outputs))
}

/// A function of the domain `local`, from `x` to `y`.
pub fn function(name: &str, nodes: Vec<Draft>) -> Draft {
    Draft::default().text(1, name).text(4, "x").text(5, "y").parts(7, nodes).text(10, "local")
}
