//! Writes a graph as text and Graphviz DOT, before and after fusion.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::passes::Graph;
use crate::device::Gpu;
use crate::error::{Error, ErrorKind, Result};
use crate::program::Launch;
use crate::tensor::{Origin, Parameter, Storage};

/// The files of one recording, which share a stem.
pub(super) struct Dump {
    name: String,
    folder: PathBuf,
    stem: String,
}

impl Dump {
    /// Writes `NAME-N.txt` and `NAME-N.dot`, with the first `N` that is free, so that nothing is overwritten.
    pub fn before(folder: &Path, name: &str, graph: &Graph) -> Result<Self> {
        let is_plain = |c: char| c.is_alphanumeric() || c == '_';
        let plain: String = name.chars().take(50).map(|c| if is_plain(c) { c } else { '_' }).collect();
        fs::create_dir_all(folder).map_err(|error| failure(folder, &error))?;
        let mut number = 0;
        loop {
            let dump = Self { name: name.into(), folder: folder.into(), stem: format!("{plain}-{number}") };
            let (path, page) = (dump.path(".txt"), Page { name, graph, launches: &[], files: &[] });
            match fs::File::create_new(&path).and_then(|mut file| file.write_all(page.text().as_bytes())) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(failure(&path, &error)),
                Ok(()) => return dump.write(".dot", &page.dot()).map(|()| dump),
            }
        }
    }

    /// Writes `NAME-N-fused.txt`, `NAME-N-fused.dot`, and `NAME-N-shaderK.wgsl` for each distinct shader.
    pub fn after(&self, graph: &Graph, launches: &[&Launch], gpu: Option<&Gpu>) -> Result<()> {
        let (mut shaders, mut files) = (Vec::new(), Vec::new());
        for launch in launches {
            let known = shaders.iter().position(|shader| *shader == &launch.shader);
            let ending = format!("-shader{}.wgsl", known.unwrap_or(shaders.len()));
            if known.is_none() {
                self.write(&ending, &gpu.map_or_else(|| launch.shader.assemble(), |gpu| gpu.assemble(&launch.shader)))?;
                shaders.push(&launch.shader);
            }
            files.push(format!("{}{ending}", self.stem));
        }
        let page = Page { name: &self.name, graph, launches, files: &files };
        self.write("-fused.txt", &page.text())?;
        self.write("-fused.dot", &page.dot())
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}{ending}", self.stem))
    }

    fn write(&self, ending: &str, text: &str) -> Result<()> {
        let path = self.path(ending);
        fs::write(&path, text).map_err(|error| failure(&path, &error))
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Io, "save_graphs", format!("{}: {error}", path.display()))
}

struct Page<'a> {
    name: &'a str,
    graph: &'a Graph,
    launches: &'a [&'a Launch],
    /// The shader file of each launch.
    files: &'a [String],
}

impl Page<'_> {
    fn text(&self) -> String {
        let Graph { trace, outputs, .. } = self.graph;
        let values = |values: &[usize]| values.iter().map(|value| format!("%{value}")).collect::<Vec<_>>().join(", ");
        let mut text = format!("graph {:?}\n", self.name);
        for (value, origin) in &trace.inputs {
            text += &format!("  %{value} = {} : {}\n", describe(origin), trace.types[*value]);
        }
        for node in &trace.nodes {
            let (op, types) = (&node.op, self.graph.describe(&node.outputs));
            let attributes =
                Some(format!("{op:?}")).filter(|all| all.contains(['{', '('])).map(|all| format!("  # {all}"));
            let call = format!("{}({})", op.name().escape_debug(), values(&node.inputs));
            text += &format!("  {} = {call} : {types}{}\n", values(&node.outputs), attributes.unwrap_or_default());
        }
        for (position, value) in outputs.iter().enumerate() {
            text += &format!("  {} = %{value}\n", self.output(position));
        }
        for (number, (launch, file)) in self.launches.iter().zip(self.files).enumerate() {
            let mut made: Vec<_> =
                launch.op_indices.iter().filter_map(|&node| trace.nodes.get(node)?.outputs.first().copied()).collect();
            made.dedup();
            text += &format!("kernel {number}: {} for {} in {file}\n", launch.shader.name(), values(&made));
        }
        text
    }

    fn dot(&self) -> String {
        let Graph { trace, outputs, .. } = self.graph;
        let mut text = format!("digraph {{\n  label={}; labelloc=t;\n", quote(&format!("{:?}", self.name)));
        text +=
            "  fontname=Helvetica; node [fontname=Helvetica, shape=box, style=\"rounded,filled\", fillcolor=white];\n";
        let mut makers = vec![String::new(); trace.types.len()];
        for (value, origin) in &trace.inputs {
            let colour = if matches!(origin, Origin::Parameter(_)) { "khaki" } else { "lightblue" };
            let label = quote(&format!("{}\n{}", describe(origin), trace.types[*value]));
            text += &format!("  in{value} [label={label}, fillcolor={colour}];\n");
            makers[*value] = format!("in{value}");
        }
        for (number, node) in trace.nodes.iter().enumerate() {
            let label = quote(&format!("{}\n{}", node.op.name().escape_debug(), self.graph.describe(&node.outputs)));
            text += &format!("  op{number} [label={label}];\n");
            node.inputs.iter().for_each(|&input| text += &format!("  {} -> op{number};\n", makers[input]));
            node.outputs.iter().for_each(|&output| makers[output] = format!("op{number}"));
        }
        for (position, &value) in outputs.iter().enumerate() {
            let label = quote(&self.output(position));
            text += &format!(
                "  out{position} [label={label}, fillcolor=palegreen];\n  {} -> out{position};\n",
                makers[value]
            );
        }
        // An op of several kernels is drawn in its last.
        let mut is_drawn = vec![false; trace.nodes.len()];
        for (number, launch) in self.launches.iter().enumerate().rev() {
            let is_new = |node: &&usize| is_drawn.get_mut(**node).is_some_and(|drawn| !std::mem::replace(drawn, true));
            let members: String = launch.op_indices.iter().filter(is_new).map(|node| format!(" op{node};")).collect();
            text += &format!("  subgraph cluster{number} {{ label=\"kernel {number}\"; bgcolor=gray92;{members} }}\n");
        }
        text + "}\n"
    }

    fn output(&self, position: usize) -> String {
        let Graph { outputs, assigned, .. } = self.graph;
        let assignment = (position + assigned.len()).checked_sub(outputs.len());
        assignment.map_or_else(|| format!("result {position}"), |at| format!("assign {}", parameter(&assigned[at])))
    }
}

fn describe(origin: &Origin) -> String {
    match origin {
        Origin::Argument(position) => format!("argument {position}"),
        Origin::Parameter(read) => parameter(read),
        Origin::Captured(tensor) => match tensor.storage() {
            Storage::Constant(value) => format!("constant {value}"),
            _ => "captured".into(),
        },
    }
}

/// Rust's escapes keep any name on one line.
fn parameter(parameter: &Parameter) -> String {
    parameter.name().map_or_else(|| "parameter".into(), |name| format!("parameter {name:?}"))
}

/// A DOT string that shows `text` as it is: Graphviz gives a meaning to backslashes and to HTML entities.
fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n"))
}
