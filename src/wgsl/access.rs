//! Generates the bindings of a buffer and the functions that read and write its elements. These hide packing and
//! the binding size limit from every shader.

use crate::dtype::DType;

/// How a shader uses a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// `load_x(i)`, and `load4_x(i)` at any position.
    Read,
    /// `load_x(i)`, and `load4_x(i)` as one vector, where the position is a multiple of four.
    ReadQuads,
    /// For a 16-bit dtype, `load4_of8_x(i, second)`: one quad of the 16 bytes at a position that is a multiple of eight.
    ReadOctets,
    /// `load_x(i)` and `store_x(i, value)`.
    Write,
    /// `load4_x(i)` and `store4_x(i, quad)` as one vector, where the position is a multiple of four.
    WriteQuads,
    /// `load_x`, `store_x`, `atomic_add_x`, `atomic_min_x` and `atomic_max_x`, on `u32` elements.
    Atomic,
    /// No accessors: `x` is an array of the dtype.
    Array { writes: bool },
}

impl Access {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::ReadQuads | Self::ReadOctets | Self::Array { writes: false })
    }

    pub fn by_quads(self) -> bool {
        matches!(self, Self::ReadQuads | Self::WriteQuads)
    }
}

/// A buffer as a shader sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub dtype: DType,
    pub access: Access,
    /// A buffer past the binding size is bound as several pages, and each access picks its page. One that lies
    /// in [`Binding::PACKED`] has none.
    pub pages: usize,
    pub page_bytes: u64,
    /// Whether quads move as 64-bit words.
    pub long_words: bool,
    /// Whether there is no buffer, and the bits of every `f32` element take the place of the offset.
    pub is_constant: bool,
}

/// The WGSL type that values of `dtype` are computed in.
pub(super) fn value_type(dtype: DType) -> &'static str {
    if dtype.size() == 8 { "vec2<u32>" } else { dtype.wide().name() }
}

/// The WGSL type of four such values.
pub(super) fn quad_type(dtype: DType) -> String {
    if dtype.size() == 8 { "WideQuad".into() } else { format!("vec4<{}>", value_type(dtype)) }
}

/// `part(0), part(1), part(2), part(3)`.
pub(super) fn four(part: impl Fn(usize) -> String) -> String {
    (0..4).map(part).collect::<Vec<_>>().join(", ")
}

impl Binding {
    /// The name of the array of words that holds several operands, where there are too few bindings for each to have
    /// one.
    pub const PACKED: &str = "packed_words";

    pub fn packed(dtype: DType, access: Access) -> Self {
        Self { dtype, access, pages: 0, page_bytes: 0, long_words: false, is_constant: false }
    }

    /// Declares the buffer `name` from binding number `first` on. `offset` is added to every position.
    pub(super) fn declare(&self, name: &str, first: usize, offset: &str) -> String {
        if self.is_constant {
            return format!(
                "fn load_{name}(i: u32) -> f32 {{\n    return bitcast<f32>({offset}0u);\n}}
fn load4_{name}(i: u32) -> vec4<f32> {{\n    return vec4(load_{name}(i));\n}}\n"
            );
        }
        let accessors = Accessors { binding: self, name, offset };
        let mode = if self.access.writes() { "read_write" } else { "read" };
        if let Access::Array { .. } = self.access {
            return format!("@group(0) @binding({first}) var<storage, {mode}> {name}: array<{}>;\n", self.dtype);
        }
        let item = accessors.item_type();
        let mut text = String::new();
        for page in 0..self.pages {
            let number = first + page;
            text += &format!("@group(0) @binding({number}) var<storage, {mode}> {name}_page{page}: array<{item}>;\n");
        }
        text + &match self.access {
            Access::ReadOctets => accessors.octets(),
            access if access.by_quads() => accessors.quads(),
            _ => accessors.elements(),
        }
    }
}

/// A binding is an array of items: a word, a 64-bit element, or four elements.
struct Accessors<'a> {
    binding: &'a Binding,
    name: &'a str,
    offset: &'a str,
}

impl Accessors<'_> {
    fn item_bytes(&self) -> usize {
        let size = self.binding.dtype.size();
        match self.binding.access {
            Access::ReadOctets => 8 * size,
            access if access.by_quads() => 4 * size,
            _ => size.max(4),
        }
    }

    /// Invocations that store neighbouring narrow elements share a word.
    fn is_atomic(&self) -> bool {
        self.binding.access == Access::Atomic || (self.binding.access == Access::Write && self.binding.dtype.size() < 4)
    }

    fn by_long_words(&self) -> bool {
        self.binding.long_words && self.binding.access.by_quads() && self.binding.dtype.size() == 4
    }

    fn item_type(&self) -> &'static str {
        match self.item_bytes() {
            4 if self.is_atomic() => "atomic<u32>",
            4 => "u32",
            8 => "vec2<u32>",
            16 if self.by_long_words() => "vec2<u64>",
            16 => "vec4<u32>",
            _ => "WideQuad",
        }
    }

    /// A function of the position `i` whose body is `statement(item)`, with `at` the position in the buffer.
    fn function(&self, verb: &str, rest: &str, statement: impl Fn(&str) -> String) -> String {
        let Self { name, offset, binding } = self;
        let per_item = self.item_bytes() / binding.dtype.size();
        let mut text = format!("fn {verb}_{name}(i: u32{rest} {{\n    let at = {offset}i;\n");
        let item = format!("(at >> {}u)", per_item.ilog2());
        if binding.pages <= 1 {
            let item = if binding.pages == 0 { self.packed_item(&item) } else { format!("{name}_page0[{item}]") };
            return text + &format!("    {}\n}}\n", statement(&item));
        }
        let per_page = binding.page_bytes / self.item_bytes() as u64;
        text += &format!("    switch {item} >> {}u {{\n", per_page.ilog2());
        for page in 0..binding.pages {
            let label = if page + 1 == binding.pages { "default".into() } else { format!("case {page}u") };
            let body = statement(&format!("{name}_page{page}[{item} & {}u]", per_page - 1));
            text += &format!("        {label}: {{ {body} }}\n");
        }
        text + "    }\n}\n"
    }

    /// The item of this number, put together from its words.
    fn packed_item(&self, item: &str) -> String {
        let words = self.item_bytes() / 4;
        let word = |at: usize| format!("{}[{item} * {words}u + {at}u]", Binding::PACKED);
        let parts = match words {
            8 => four(|lane| format!("vec2({}, {})", word(2 * lane), word(2 * lane + 1))),
            _ => (0..words).map(word).collect::<Vec<_>>().join(", "),
        };
        format!("{}({parts})", self.item_type())
    }

    /// How far up its word the element at `at` lies.
    fn shift(&self) -> String {
        let size = self.binding.dtype.size();
        format!("((at & {}u) * {}u)", 4 / size - 1, 8 * size)
    }

    fn load(&self, word: impl Fn(&str) -> String) -> String {
        let dtype = self.binding.dtype;
        let shift = if dtype.size() < 4 { format!(" >> {}", self.shift()) } else { String::new() };
        let signature = format!(") -> {}", value_type(dtype));
        self.function("load", &signature, |item| format!("return decode_{dtype}({}{shift});", word(item)))
    }

    fn elements(&self) -> String {
        let (name, dtype) = (self.name, self.binding.dtype);
        let (value, quad) = (value_type(dtype), quad_type(dtype));
        let mut text = self.load(|item| if self.is_atomic() { format!("atomicLoad(&{item})") } else { item.into() });
        let loads = four(|lane| format!("load_{name}(i + {lane}u)"));
        text += &format!("fn load4_{name}(i: u32) -> {quad} {{\n    return {quad}({loads});\n}}\n");
        text += &self.function("store", &format!(", value: {value})"), |item| match dtype.size() {
            // No other invocation changes these bits, so flipping those that differ is safe and exact.
            size @ (1 | 2) => format!(
                "atomicXor(&{item}, (((atomicLoad(&{item}) >> {shift}) & {mask}u) ^ encode_{dtype}(value)) << {shift});",
                shift = self.shift(),
                mask = (1 << (8 * size)) - 1,
            ),
            _ if self.is_atomic() => format!("atomicStore(&{item}, encode_{dtype}(value));"),
            _ => format!("{item} = encode_{dtype}(value);"),
        });
        if self.binding.access == Access::Atomic {
            for (verb, builtin) in
                [("atomic_add", "atomicAdd"), ("atomic_min", "atomicMin"), ("atomic_max", "atomicMax")]
            {
                text +=
                    &self.function(verb, ", value: u32) -> u32", |item| format!("return {builtin}(&{item}, value);"));
            }
        }
        text
    }

    fn octets(&self) -> String {
        let (dtype, quad) = (self.binding.dtype, quad_type(self.binding.dtype));
        let decoded = four(|lane| format!("decode_{dtype}(pair[{}] >> {}u)", lane / 2, 16 * (lane % 2)));
        self.function("load4_of8", &format!(", second: u32) -> {quad}"), |item| {
            format!("let item = {item}; let pair = select(item.xy, item.zw, second == 1u); return {quad}({decoded});")
        })
    }

    fn quads(&self) -> String {
        let dtype = self.binding.dtype;
        let (size, quad, item_type) = (dtype.size(), quad_type(dtype), self.item_type());
        let load = self.load(|item| match size {
            1 => item.into(),
            2 => format!("{item}[(at >> 1u) & 1u]"),
            _ if self.by_long_words() => format!("split_words({item}[(at >> 1u) & 1u])[at & 1u]"),
            _ => format!("{item}[at & 3u]"),
        });
        let decoded = four(|lane| match size {
            1 => format!("decode_{dtype}(item >> {}u)", 8 * lane),
            2 => format!("decode_{dtype}(item[{}] >> {}u)", lane / 2, 16 * (lane % 2)),
            _ => format!("decode_{dtype}(item[{lane}])"),
        });
        let load4 = self.function("load4", &format!(") -> {quad}"), |item| {
            let words = if self.by_long_words() { format!("split_quad({item})") } else { item.into() };
            format!("let item = {words}; return {quad}({decoded});")
        });
        let lane = |lane: usize| format!("encode_{dtype}(quad[{lane}])");
        let encoded = match size {
            1 => format!("{} | ({} << 8u) | ({} << 16u) | ({} << 24u)", lane(0), lane(1), lane(2), lane(3)),
            2 if dtype == DType::F16 => "encode_f16_pair(quad.x, quad.y), encode_f16_pair(quad.z, quad.w)".into(),
            2 => format!("{} | ({} << 16u), {} | ({} << 16u)", lane(0), lane(1), lane(2), lane(3)),
            _ => four(lane),
        };
        let pack = if self.by_long_words() { "join_quad" } else { item_type };
        let store4 =
            self.function("store4", &format!(", quad: {quad})"), |item| format!("{item} = {pack}({encoded});"));
        load + &load4 + &store4
    }
}
