//! What identifies a pipeline, and its WGSL.

use std::sync::Arc;

use smallvec::SmallVec;

use super::entry::link_entry;
use super::params::{self, Field};
use super::{Binding, Define, EntryPoint, MapShader, Source, UserShader};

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
    pub entry: EntryPoint,
    pub defines: SmallVec<[(&'static str, Define); 4]>,
    pub fields: SmallVec<[(&'static str, Field); 8]>,
    pub buffers: SmallVec<[(&'static str, Binding); 4]>,
    pub checks_indices: bool,
    /// An epilogue or prologue, and which of `buffers` it stands in for. That has no pages.
    pub fused: Option<(usize, Box<MapShader>)>,
}

impl Shader {
    pub fn name(&self) -> String {
        match self {
            Self::File(file) => match &file.fused {
                Some((_, map)) if map.returned.is_some() => format!("{}+{}", map.name(), file.function),
                Some((_, map)) => format!("{}+{}", file.function, map.name()),
                None => file.function.into(),
            },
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
                .map(|(_, binding)| binding)
                .chain(file.fused.iter().flat_map(|(_, map)| &map.buffers))
                .flat_map(pages)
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
        let of_maps = self.fused.iter().flat_map(|(_, map)| map.fields());
        let mut header = params::declare(fields.chain(offsets).chain(of_maps));
        let mut number = 1;
        for (at, (name, binding)) in self.buffers.iter().enumerate() {
            if self.fused.as_ref().is_none_or(|fused| fused.0 != at) {
                header += &binding.declare(name, number, &format!("params.{name}_offset + "));
                number += binding.pages;
            }
        }
        if let Some((at, map)) = &self.fused {
            let (name, binding) = &self.buffers[*at];
            header += &map.stand_in(name, binding, number);
            number += map.buffers.iter().map(|buffer| buffer.pages).sum::<usize>();
        }
        if self.checks_indices {
            header += &format!("@group(0) @binding({number}) var<storage, read_write> faults: array<atomic<u32>>;\n");
        }
        link_entry(self.entry, self.function, header, &self.sources, &self.defines)
    }
}
