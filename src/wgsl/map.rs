//! Generates the shader of a group of elementwise calls: loads, calls of hand-written functions, and stores.
//! Each invocation owns quads of four adjacent elements, and so whole words of every output. As the epilogue or prologue
//! of a kernel, the group instead stands in for the accessors of one of its operands.

use smallvec::SmallVec;

use super::access::{four, quad_type, value_type};
use super::entry::link_entry;
use super::params::{self, Field};
use super::{Access, Binding, Define, EntryPoint, Snippet};
use crate::dtype::DType;

/// Past the end, an invocation does its last quad again, which is cheaper than a branch.
const REPEATING: &str = "map_quad(4u * min(thread * QUADS + k, last));";
/// In place, a quad done twice would be wrong.
const GUARDED: &str = "if k == 0u || thread * QUADS + k <= last { map_quad(4u * (thread * QUADS + k)); }";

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
    /// What the kernel stores, in an epilogue.
    Given(DType),
}

/// One call. Values are numbered: the loads, then the calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MapCall {
    pub snippet: Snippet,
    pub arguments: SmallVec<[usize; 4]>,
    pub dtype: DType,
}

/// A group. Its parameters are a vector of the chunk's first position and the last position of all, then those of each
/// load, and an offset for each store.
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
    /// The value that the kernel loads, in a prologue.
    pub returned: Option<usize>,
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
        let mut text = params::declare(self.fields()) + &self.declarations(1) + &self.body(true);
        let is_overwritten =
            |load: &Load| matches!(*load, Load::Dense { buffer } if self.buffers[buffer].access.writes());
        let body = if self.loads.iter().any(is_overwritten) { GUARDED } else { REPEATING };
        text += &format!(
            "fn map_quads(thread: u32) {{
    let last = (params.chunk.y - params.chunk.x) / 4u;
    for (var k = 0u; k < QUADS; k++) {{
        {body}
    }}
}}
"
        );
        let sources: Vec<_> = self.calls.iter().filter_map(|call| call.snippet.source).collect();
        link_entry(self.entry, "map_quads", text, &sources, &[("QUADS", Define::Unrolled(self.quads))])
    }

    /// The accessors of a kernel's operand `name`, with this group behind them. Its bindings count from `first`.
    pub(super) fn stand_in(&self, name: &str, binding: &Binding, first: usize) -> String {
        let accessor = |is_quad: bool| {
            let (suffix, body) = if is_quad { ("4", "map_quad") } else { ("", "map_single") };
            let (ty, at) = (item_type(binding.dtype, is_quad), format!("params.{name}_offset + i"));
            self.body(is_quad)
                + &match self.returned {
                    Some(_) => format!("fn load{suffix}_{name}(i: u32) -> {ty} {{\n    return {body}({at});\n}}\n"),
                    None => format!("fn store{suffix}_{name}(i: u32, given: {ty}) {{\n    {body}({at}, given);\n}}\n"),
                }
        };
        self.declarations(first)
            + &match binding.access {
                Access::Write => accessor(false),
                Access::WriteQuads => accessor(true),
                _ => accessor(false) + &accessor(true),
            }
    }

    /// The buffers, the loads of views, and `map_element`.
    fn declarations(&self, first_binding: usize) -> String {
        let (mut text, mut number) = (String::new(), first_binding);
        for (buffer, binding) in self.buffers.iter().enumerate() {
            text += &binding.declare(&format!("b{buffer}"), number, "");
            number += binding.pages;
        }
        for (value, load) in self.loads.iter().enumerate() {
            if let Load::Strided { buffer, rank } = *load {
                text += &strided_load(value, buffer, rank, self.buffers[buffer].dtype);
            }
        }
        text + &self.element()
    }

    pub(super) fn fields(&self) -> Vec<(String, Field)> {
        let mut fields = vec![("chunk".into(), Field::Vec4)];
        for (value, load) in self.loads.iter().enumerate() {
            if !matches!(load, Load::Position | Load::Given(_)) {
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

    fn dtype(&self, value: usize) -> DType {
        match self.loads.get(value) {
            Some(&(Load::Constant(dtype) | Load::Given(dtype))) => dtype,
            Some(Load::Position) => DType::U32,
            Some(&(Load::Dense { buffer } | Load::Single { buffer } | Load::Strided { buffer, .. })) => {
                self.buffers[buffer].dtype
            }
            None => self.calls[value - self.loads.len()].dtype,
        }
    }

    /// The function from one element of each input to one of each output.
    fn element(&self) -> String {
        let typed = |value| format!("v{value}: {}", value_type(self.dtype(value)));
        let results = self.stores.iter().map(|store| store.0).chain(self.returned);
        let (fields, inputs) = (list(results.clone().map(typed)), list((0..self.loads.len()).map(typed)));
        let mut text = format!("struct Results {{ {fields} }}\nfn map_element({inputs}) -> Results {{\n");
        for (MapCall { snippet, arguments, dtype }, value) in self.calls.iter().zip(self.loads.len()..) {
            let mut call =
                format!("{}({})", snippet.function.join("_"), list(arguments.iter().map(|value| format!("v{value}"))));
            if self.returned == Some(value) || self.calls.iter().any(|later| later.arguments.contains(&value)) {
                call = as_if_stored(call, *dtype);
            }
            text += &format!("    let v{value} = {call};\n");
        }
        text + &format!("    return Results({});\n}}\n", list(results.map(|value| format!("v{value}"))))
    }

    /// `map_quad` or `map_single`, which computes the elements from position `first` of the chunk.
    fn body(&self, is_quad: bool) -> String {
        let (name, suffix) = if is_quad { ("map_quad", "4") } else { ("map_single", "") };
        let given = self.loads.iter().find_map(|load| if let Load::Given(dtype) = *load { Some(dtype) } else { None });
        let given = given.map_or(String::new(), |dtype| format!(", given: {}", item_type(dtype, is_quad)));
        let returns =
            self.returned.map_or(String::new(), |value| format!(" -> {}", item_type(self.dtype(value), is_quad)));
        let mut text = format!("fn {name}(first: u32{given}){returns} {{\n");
        for (value, load) in self.loads.iter().enumerate() {
            let loaded = match *load {
                Load::Constant(dtype) if dtype.size() == 8 => format!("vec2(params.v{value}, params.v{value}_high)"),
                Load::Constant(dtype) => format!("bitcast<{}>(params.v{value})", value_type(dtype)),
                Load::Position if is_quad => "params.chunk.x + first + vec4(0u, 1u, 2u, 3u)".into(),
                Load::Position => "params.chunk.x + first".into(),
                Load::Dense { buffer } => format!("load{suffix}_b{buffer}(params.v{value} + first)"),
                Load::Single { buffer } => format!("load_b{buffer}(params.v{value})"),
                Load::Strided { .. } if is_quad => format!("load4_v{value}(params.chunk.x + first)"),
                Load::Strided { buffer, .. } => format!("load_b{buffer}(locate_v{value}(params.chunk.x + first))"),
                Load::Given(_) => "given".into(),
            };
            text += &format!("    let v{value} = {loaded};\n");
        }
        for lane in 0..if is_quad { 4 } else { 1 } {
            let of_lane = if is_quad { format!("[{lane}]") } else { String::new() };
            let arguments = self.loads.iter().enumerate().map(|(value, load)| match *load {
                Load::Constant(_) | Load::Single { .. } => format!("v{value}"),
                Load::Given(dtype) => as_if_stored(format!("v{value}{of_lane}"), dtype),
                _ => format!("v{value}{of_lane}"),
            });
            text += &format!("    let r{lane} = map_element({});\n", list(arguments));
        }
        let result = |value| match is_quad {
            true => format!("{}({})", quad_type(self.dtype(value)), four(|lane| format!("r{lane}.v{value}"))),
            false => format!("r0.v{value}"),
        };
        for &(value, buffer) in &self.stores {
            text += &format!("    store{suffix}_b{buffer}(params.v{value} + first, {});\n", result(value));
        }
        text.extend(self.returned.map(|value| format!("    return {};\n", result(value))));
        text + "}\n"
    }
}

fn item_type(dtype: DType, is_quad: bool) -> String {
    if is_quad { quad_type(dtype) } else { value_type(dtype).into() }
}

/// Rounds or wraps `value`, as a buffer between two dispatches would. Without the barrier, a driver would regroup a chain
/// of sums, and so undo a compensated one.
fn as_if_stored(value: String, dtype: DType) -> String {
    match dtype {
        DType::F32 => format!("opaque({value})"),
        _ if dtype.size() < 4 => format!("decode_{dtype}(encode_{dtype}({value}))"),
        _ => value,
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
    let others = list((1..4).map(|lane| format!("locate_v{value}(min(index + {lane}u, params.chunk.y))")));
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
