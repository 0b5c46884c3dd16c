//! Links a kernel under the entry point that calls it.

use super::access::{quad_type, value_type};
use super::link::{Define, Name, Source, link};

/// How the generated `main` calls a kernel's function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct EntryPoint {
    /// Whether that is `function(group, lane)`, or else `function(thread)`.
    pub by_groups: bool,
    /// The size of a workgroup.
    pub lanes: u32,
    /// Whether lanes are numbered subgroup by subgroup.
    pub by_subgroups: bool,
    /// Whether the driver's own division may stand for the correctly rounded one.
    pub divides_exactly: bool,
}

/// Links `function`, from `header` or `sources`, under the entry point of `shaders/lib/entry.wgsl` that calls it.
pub(super) fn link_entry(
    entry: EntryPoint,
    function: &'static str,
    mut header: String,
    sources: &[Source],
    defines: &[(&'static str, Define)],
) -> String {
    let EntryPoint { by_groups, lanes, by_subgroups, divides_exactly } = entry;
    let root = if by_subgroups { "main_by_subgroups" } else { "main_by_position" };
    let functions = [("START", if by_groups { "start_group" } else { "start_thread" }), ("KERNEL", function)];
    let mut defines = defines.to_vec();
    defines.extend(functions.map(|(name, function)| (name, Define::Function(Name::from_slice(&[function])))));
    defines.extend([("LANES", Define::Constant(lanes)), ("DIVIDES_EXACTLY", Define::Flag(divides_exactly))]);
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
