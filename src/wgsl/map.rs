//! Generates the shader of a group of elementwise calls: loads, calls of hand-written functions, and stores.
//! Each invocation owns quads of four adjacent elements, and so whole words of every output.

use smallvec::SmallVec;

use super::access::{four, quad_type, value_type};
use super::entry::link_entry;
use super::params::{self, Field};
use super::{Binding, Define, EntryPoint, Snippet};
use crate::dtype::DType;

/// Past the end, an invocation does its last quad again, which is cheaper than a branch.
const REPEATING: &str = "map_quad(min(thread * QUADS + k, last));";
/// In place, a quad done twice would be wrong.
const GUARDED: &str = "if k == 0u || thread * QUADS + k <= last { map_quad(thread * QUADS + k); }";

/// Where one of a group's inputs comes from. Each takes its parameters in the order given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Load {
    /// The low word, and the high word of a 64-bit value.
    Constant(DType),
    /// The element's row-major position, as a `u32`.
    Position,
    /// An offset, which is a multiple of four.
    Dense { buffer: usize },
    /// The offset of the one element that all share.
    Single { buffer: usize },
    /// An offset, then a divisor and stride for each axis, outermost first.
    Strided { buffer: usize, rank: usize },
}

/// One call. Values are numbered: the loads, then the calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MapCall {
    pub snippet: Snippet,
    pub arguments: SmallVec<[usize; 4]>,
    pub dtype: DType,
}

/// A group. Its parameters are the chunk's first position, the last position of all, those of each load, and an
/// offset for each store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct MapShader {
    pub entry: EntryPoint,
    /// How many quads an invocation takes in a row.
    pub quads: u32,
    pub buffers: SmallVec<[Binding; 4]>,
    pub loads: SmallVec<[Load; 4]>,
    pub calls: SmallVec<[MapCall; 1]>,
    /// `(value, buffer)`.
    pub stores: SmallVec<[(usize, usize); 2]>,
}

impl MapShader {
    pub(super) fn name(&self) -> String {
        let mut names = Vec::new();
        for call in &self.calls {
            if !names.contains(&call.snippet.function[0]) {
                names.push(call.snippet.function[0]);
            }
        }
        names.join("+")
    }

    pub(super) fn assemble(&self) -> String {
        let mut text = params::declare(self.fields());
        let mut number = 1;
        for (buffer, binding) in self.buffers.iter().enumerate() {
            text += &binding.declare(&format!("b{buffer}"), number, "");
            number += binding.pages;
        }
        for (value, load) in self.loads.iter().enumerate() {
            if let Load::Strided { buffer, rank } = *load {
                text += &strided_load(value, buffer, rank, self.buffers[buffer].dtype);
            }
        }
        let is_overwritten =
            |load: &Load| matches!(*load, Load::Dense { buffer } if self.buffers[buffer].access.writes());
        let body = if self.loads.iter().any(is_overwritten) { GUARDED } else { REPEATING };
        text += &(self.element() + &self.quad());
        text += &format!(
            "fn map_quads(thread: u32) {{
    let last = (params.last - params.start) / 4u;
    for (var k = 0u; k < QUADS; k++) {{
        {body}
    }}
}}
"
        );
        let sources: Vec<_> = self.calls.iter().filter_map(|call| call.snippet.source).collect();
        link_entry(self.entry, "map_quads", text, &sources, &[("QUADS", Define::Unrolled(self.quads))])
    }

    fn fields(&self) -> Vec<(String, Field)> {
        let mut fields = vec![("start".into(), Field::U32), ("last".into(), Field::U32)];
        for (value, load) in self.loads.iter().enumerate() {
            if *load != Load::Position {
                fields.push((format!("v{value}"), Field::U32));
            }
            match *load {
                Load::Constant(dtype) if dtype.size() == 8 => fields.push((format!("v{value}_high"), Field::U32)),
                Load::Strided { rank, .. } => {
                    fields.extend((0..rank).map(|axis| (format!("v{value}_axis{axis}"), Field::Vec4)))
                }
                _ => {}
            }
        }
        fields.extend(self.stores.iter().map(|(value, _)| (format!("v{value}"), Field::U32)));
        fields
    }

    fn dtype(&self, load: Load) -> DType {
        match load {
            Load::Constant(dtype) => dtype,
            Load::Position => DType::U32,
            Load::Dense { buffer } | Load::Single { buffer } | Load::Strided { buffer, .. } => {
                self.buffers[buffer].dtype
            }
        }
    }

    /// The function from one element of each input to one of each output.
    fn element(&self) -> String {
        let inputs =
            self.loads.iter().enumerate().map(|(value, &load)| format!("v{value}: {}", value_type(self.dtype(load))));
        let fields =
            self.stores.iter().map(|&(value, buffer)| format!("v{value}: {}", value_type(self.buffers[buffer].dtype)));
        let mut text =
            format!("struct Results {{ {} }}\nfn map_element({}) -> Results {{\n", list(fields), list(inputs));
        for (MapCall { snippet, arguments, dtype }, value) in self.calls.iter().zip(self.loads.len()..) {
            let mut call =
                format!("{}({})", snippet.function.join("_"), list(arguments.iter().map(|value| format!("v{value}"))));
            // A value rounds or wraps here, as it would in a buffer between two dispatches. Without the barrier, a
            // driver would regroup a chain of sums, and so undo a compensated one.
            if self.calls.iter().any(|later| later.arguments.contains(&value)) {
                call = match dtype {
                    DType::F32 => format!("opaque({call})"),
                    _ if dtype.size() < 4 => format!("decode_{dtype}(encode_{dtype}({call}))"),
                    _ => call,
                };
            }
            text += &format!("    let v{value} = {call};\n");
        }
        text + &format!("    return Results({});\n}}\n", list(self.stores.iter().map(|(value, _)| format!("v{value}"))))
    }

    fn quad(&self) -> String {
        let mut text = String::from("fn map_quad(thread: u32) {\n    let first = thread * 4u;\n");
        for (value, load) in self.loads.iter().enumerate() {
            let loaded = match *load {
                Load::Constant(dtype) if dtype.size() == 8 => format!("vec2(params.v{value}, params.v{value}_high)"),
                Load::Constant(dtype) => format!("bitcast<{}>(params.v{value})", value_type(dtype)),
                Load::Position => "params.start + first + vec4(0u, 1u, 2u, 3u)".into(),
                Load::Dense { buffer } => format!("load4_b{buffer}(params.v{value} + first)"),
                Load::Single { buffer } => format!("load_b{buffer}(params.v{value})"),
                Load::Strided { .. } => format!("load4_v{value}(params.start + first)"),
            };
            text += &format!("    let v{value} = {loaded};\n");
        }
        for lane in 0..4 {
            let arguments = self.loads.iter().enumerate().map(|(value, load)| match load {
                Load::Constant(_) | Load::Single { .. } => format!("v{value}"),
                _ => format!("v{value}[{lane}]"),
            });
            text += &format!("    let r{lane} = map_element({});\n", list(arguments));
        }
        for &(value, buffer) in &self.stores {
            let (quad, lanes) = (quad_type(self.buffers[buffer].dtype), four(|lane| format!("r{lane}.v{value}")));
            text += &format!("    store4_b{buffer}(params.v{value} + first, {quad}({lanes}));\n");
        }
        text + "}\n"
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// Loads four elements of a view. Whether they share a row, or lie in one vector, is asked at run time, so that
/// sizes and offsets make no variants of the pipeline.
fn strided_load(value: usize, buffer: usize, rank: usize, dtype: DType) -> String {
    let mut text = format!("fn locate_v{value}(index: u32) -> u32 {{\n    var walk = vec2(index, params.v{value});\n");
    for axis in (1..rank).rev() {
        text += &format!("    walk = walk_axis(walk, params.v{value}_axis{axis});\n");
    }
    let quad = quad_type(dtype);
    let others = list((1..4).map(|lane| format!("locate_v{value}(min(index + {lane}u, params.last))")));
    let loads = four(|lane| format!("load_b{buffer}(at[{lane}])"));
    text + &format!(
        "    return walk.y + walk.x * params.v{value}_axis0.w;
}}
fn load4_v{value}(index: u32) -> {quad} {{
    let row = params.v{value}_axis{inner};
    var at = locate_v{value}(index) + row.w * vec4(0u, 1u, 2u, 3u);
    if divide(index, row).y + 3u >= row.x {{
        at = vec4(at.x, {others});
    }} else if row.w == 1u && (at.x & 3u) == 0u {{
        return load4_b{buffer}(at.x);
    }}
    return {quad}({loads});
}}
",
        inner = rank - 1
    )
}
