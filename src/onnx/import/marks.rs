//! What PyTorch's newer exporter records of where each initializer came from.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::onnx::proto::{GraphProto, ValueInfoProto, entry};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    /// A parameter, or what the exporter folded of one.
    Parameter,
    Buffer,
    Constant,
    Unknown,
}

pub(super) fn marks(graph: &GraphProto) -> FxHashMap<&str, Mark> {
    let signature = entry(&graph.metadata_props, "pkg.torch.export.ExportedProgram.graph_signature");
    let lines = signature.and_then(|text| str::from_utf8(text).ok()).into_iter().flat_map(str::lines);
    let parameters: FxHashSet<_> =
        lines.filter_map(|line| line.split_once(": PARAMETER target='")?.1.split('\'').next()).collect();
    let mark =
        |info: &ValueInfoProto| match entry(&info.metadata_props, "pkg.torch.export.graph_signature.InputSpec.kind") {
            Some(b"PARAMETER") => Some(Mark::Parameter),
            Some(b"BUFFER") => Some(Mark::Buffer),
            Some(_) => Some(Mark::Constant),
            None => {
                // Python's list of the names that it was folded from.
                let sources = signature.and(entry(&info.metadata_props, "pkg.onnxscript.optimizer.folded_from"))?;
                let is_learned = str::from_utf8(sources).ok()?.split('\'').any(|name| parameters.contains(name));
                Some(if is_learned { Mark::Parameter } else { Mark::Constant })
            }
        };
    graph.value_info.iter().chain(&graph.input).filter_map(|info| Some((info.name.as_str(), mark(info)?))).collect()
}
