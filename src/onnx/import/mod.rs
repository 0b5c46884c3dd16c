//! From a file to a graph that is ready to run.

mod data;
mod fuse;
mod marks;
mod pattern;
mod roles;
mod translate;

use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::graph::{OnnxGraph, ValueId};
use super::interpret::Held;
use super::proto::{ModelProto, TensorProto};
use super::signature::ValueInfo;
use super::value::MOST_KNOWN;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::io::file::{Input, at_path, guess};
use crate::tensor::Tensor;
use data::{External, TensorData};
use translate::Translation;

/// Protobuf's own limit. A larger model keeps its weights as external data.
const MOST_BYTES: u64 = i32::MAX as u64;

pub(super) struct Imported {
    pub graph: OnnxGraph,
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    /// The inputs that have an initializer as their default.
    pub defaulted: Vec<(ValueId, ValueInfo)>,
    pub held: FxHashMap<ValueId, Held>,
    /// The initializers, in the file's order.
    pub names: Vec<(String, ValueId)>,
    pub metadata: FxHashMap<String, String>,
}

impl Imported {
    pub fn from_file(path: &Path, device: &Device) -> Result<Self> {
        at_path("onnx", path, || Self::new(read(path)?, TensorData::new(External::beside(path)?, device)))
    }

    pub fn from_bytes(bytes: &[u8], files: &[(&str, &[u8])], device: &Device) -> Result<Self> {
        check_length(bytes.len() as u64)?;
        Self::new(Bytes::copy_from_slice(bytes), TensorData::new(External::Given(files), device))
    }

    fn new(bytes: Bytes, data: TensorData) -> Result<Self> {
        let hint = match bytes.get(4..8) {
            Some(b"ORTM") => ", but one in ONNX Runtime's own format; load the .onnx file that it was made from",
            _ => guess(&bytes),
        };
        let invalid = |cause: &str| match hint {
            "" => error!(Format, "this is not an ONNX model, or it is cut short or nested too deeply: {cause}"),
            _ => error!(Format, "this is not an ONNX model{hint}"),
        };
        // prost's message has a step for each level of nesting, and then the cause.
        let proto =
            ModelProto::decode(bytes).map_err(|error| invalid(error.to_string().rsplit(": ").next().unwrap_or("")))?;
        let main = proto.graph.as_ref().ok_or_else(|| invalid("it has no graph"))?;
        let Translation { mut graph, inputs, outputs, defaulted, initializers, constants } =
            Translation::new(&proto, main, &data)?;
        ensure!(!outputs.is_empty(), Format, "the graph has no output");

        let mut literals = constants.clone();
        for initializer in initializers.iter().filter(|initializer| initializer.may_be_literal()) {
            if data.type_of(initializer.proto)?.count() <= MOST_KNOWN {
                literals.insert(initializer.id, data.constant(initializer.proto)?);
            }
        }
        let mut sources = FxHashMap::default();
        graph.rewrite(&mut |graph| {
            graph.sort()?;
            graph.remove_identities(&mut sources);
            fuse::fuse(graph, &literals);
            Ok(())
        })?;
        graph.prune();

        let (held, names) = roles::assign(&graph, &initializers, constants, &data)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let metadata = proto.metadata_props.iter().map(|entry| (entry.key.clone(), text(&entry.value))).collect();
        Ok(Self { graph, inputs, outputs, defaulted, held, names, metadata })
    }
}

/// Reads a `.pb` file of one `TensorProto`, as ONNX's test data are stored.
///
/// # Errors
/// As [`Model::load`](super::Model::load).
pub fn load_tensor(path: impl AsRef<Path>, device: &Device) -> Result<Tensor> {
    let path = path.as_ref();
    at_path("load_tensor", path, || {
        let bytes = read(path)?;
        let hint = guess(&bytes);
        let proto = TensorProto::decode(bytes).map_err(|_| error!(Format, "this is not an ONNX tensor{hint}"))?;
        TensorData::new(External::beside(path)?, device).tensor(&proto)
    })
}

fn read(path: &Path) -> Result<Bytes> {
    let input = Input::open(path)?;
    check_length(input.length)?;
    Ok(input.read(0, input.length, "the message")?.into())
}

fn check_length(length: u64) -> Result<()> {
    ensure!(
        length <= MOST_BYTES,
        Limit,
        "{length} bytes are past protobuf's limit of 2 GiB; save it with external data"
    );
    Ok(())
}
