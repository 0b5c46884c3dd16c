//! What identifies a pipeline, and its WGSL.

use std::sync::Arc;

use smallvec::SmallVec;

use super::access::{quad_type, value_type};
use super::link::link;
use super::params::{self, Field};
use super::{Binding, MapShader, Name, Source, UserShader};
use crate::dtype::DType;

/// Everything that a pipeline's text depends on, and so its key. It holds no tensor's size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shader {
    File(Box<FileShader>),
    Map(Box<MapShader>),
    User(Arc<UserShader>),
}

/// A kernel written in a file, under a generated header.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileShader {
    pub sources: SmallVec<[Source; 2]>,
    pub function: &'static str,
    pub entry: Entry,
    pub defines: SmallVec<[(&'static str, Define); 4]>,
    pub fields: SmallVec<[(&'static str, Field); 8]>,
    pub buffers: SmallVec<[(&'static str, Binding); 4]>,
    pub checks_indices: bool,
}

/// How the generated `main` calls a kernel's function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    /// Whether that is `function(group, lane)`, or else `function(thread)`.
    pub by_groups: bool,
    /// The size of a workgroup.
    pub lanes: u32,
    /// Whether lanes are numbered subgroup by subgroup.
    pub by_subgroups: bool,
}

/// What a name in a kernel's file stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Define {
    /// A type `T` with its quad `T4`, which also turns `add_T` into `add_f32`.
    Class(DType),
    Function(Name),
    Constant(u32),
    /// A constant whose loops are written out.
    Unrolled(u32),
    Flag(bool),
}

impl Shader {
    pub fn name(&self) -> String {
        match self {
            Self::File(file) => file.function.into(),
            Self::Map(map) => map.name(),
            Self::User(user) => user.name.clone(),
        }
    }

    pub fn checks_indices(&self) -> bool {
        matches!(self, Self::File(file) if file.checks_indices)
    }

    /// Whether each storage binding is written. They follow the parameters, and the fault records come last.
    pub fn writes(&self) -> Vec<bool> {
        let pages = |binding: &Binding| std::iter::repeat_n(binding.access.writes(), binding.pages);
        match self {
            Self::File(file) => file
                .buffers
                .iter()
                .flat_map(|(_, binding)| pages(binding))
                .chain(file.checks_indices.then_some(true))
                .collect(),
            Self::Map(map) => map.buffers.iter().flat_map(pages).collect(),
            Self::User(user) => user.buffers.iter().map(|&(writes, _)| writes).collect(),
        }
    }

    pub fn assemble(&self) -> String {
        match self {
            Self::File(file) => file.assemble(),
            Self::Map(map) => map.assemble(),
            Self::User(user) => user.wgsl.clone(),
        }
    }
}

impl FileShader {
    fn assemble(&self) -> String {
        let fields = self.fields.iter().map(|&(name, field)| (name.to_owned(), field));
        let offsets = self.buffers.iter().map(|(name, _)| (format!("{name}_offset"), Field::U32));
        let mut header = params::declare(fields.chain(offsets));
        let mut number = 1;
        for (name, binding) in &self.buffers {
            header += &binding.declare(name, number, &format!("params.{name}_offset + "));
            number += binding.pages;
        }
        if self.checks_indices {
            header += &format!("@group(0) @binding({number}) var<storage, read_write> faults: array<atomic<u32>>;\n");
        }
        link_entry(self.entry, self.function, header, &self.sources, &self.defines)
    }
}

/// Links `function`, from `header` or `sources`, under the entry point of `shaders/lib/entry.wgsl` that calls it.
pub(super) fn link_entry(
    entry: Entry,
    function: &'static str,
    mut header: String,
    sources: &[Source],
    defines: &[(&'static str, Define)],
) -> String {
    let Entry { by_groups, lanes, by_subgroups } = entry;
    let root = if by_subgroups { "main_by_subgroups" } else { "main_by_position" };
    let functions = [("START", if by_groups { "start_group" } else { "start_thread" }), ("KERNEL", function)];
    let mut defines = defines.to_vec();
    defines.extend(functions.map(|(name, function)| (name, Define::Function(Name::from_slice(&[function])))));
    defines.push(("LANES", Define::Constant(lanes)));
    for (name, define) in &defines {
        header += &match define {
            Define::Class(dtype) => {
                format!("alias {name} = {};\nalias {name}4 = {};\n", value_type(*dtype), quad_type(*dtype))
            }
            Define::Constant(value) | Define::Unrolled(value) => format!("const {name} = {value}u;\n"),
            Define::Flag(value) => format!("const {name} = {value};\n"),
            Define::Function(_) => continue,
        };
    }
    let texts: Vec<_> = std::iter::once(header.as_str()).chain(sources.iter().map(|source| source.text)).collect();
    link(root, &texts, &defines)
}
