//! A dispatch's run-time parameters: one uniform struct, so that a new size needs no new pipeline.

use smallvec::SmallVec;

/// The words that open every dispatch's parameters, in the order of [`ParamsHeader::FIELDS`].
pub(crate) struct ParamsHeader {
    pub first_group: u32,
    pub end_group: u32,
    pub grid_width: u32,
    pub threads: u32,
}

impl ParamsHeader {
    const FIELDS: &str = "first_group: u32, end_group: u32, grid_width: u32, threads: u32, fault: u32,
    zero: u32, magnitude_mask: u32, infinity: u32,";
    /// The last three are the constants that `shaders/lib/float.wgsl` hides from the driver's compiler.
    pub const WORDS: [u32; 8] = [0, 0, 0, 0, 0, 0, u32::MAX >> 1, f32::INFINITY.to_bits()];
    /// The word that the device fills in with the dispatch's position among the fault records.
    pub const FAULT: usize = 4;

    pub fn write(&self, words: &mut [u32]) {
        words[..4].copy_from_slice(&[self.first_group, self.end_group, self.grid_width, self.threads]);
    }
}

/// The WGSL type of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Field {
    U32,
    I32,
    F32,
    Vec4,
    /// This many `vec4<u32>`.
    List(usize),
}

impl Field {
    fn wgsl(self) -> String {
        match self {
            Self::U32 => "u32".into(),
            Self::I32 => "i32".into(),
            Self::F32 => "f32".into(),
            Self::Vec4 => "vec4<u32>".into(),
            Self::List(length) => format!("array<vec4<u32>, {length}>"),
        }
    }
}

/// Declares `params`, with these fields after the header's.
pub(super) fn declare(fields: impl IntoIterator<Item = (String, Field)>) -> String {
    let fields: String = fields.into_iter().map(|(name, field)| format!("    {name}: {},\n", field.wgsl())).collect();
    format!(
        "struct Params {{\n    {}\n{fields}}}\n@group(0) @binding(0) var<uniform> params: Params;\n",
        ParamsHeader::FIELDS
    )
}

/// The values of a dispatch's parameters, laid out as WGSL lays out their struct.
#[derive(Clone, Debug)]
pub(crate) struct Params {
    words: SmallVec<[u32; 24]>,
    /// Set by a value that 32 bits cannot hold, so that the launch fails instead of truncating it.
    pub overflow: Option<i128>,
}

impl Params {
    pub fn new() -> Self {
        Self { words: SmallVec::from_slice(&ParamsHeader::WORDS), overflow: None }
    }

    pub fn push(&mut self, value: impl Param) -> Field {
        value.write(self)
    }

    /// The words, padded to the struct's size.
    pub fn finish(mut self) -> SmallVec<[u32; 24]> {
        self.align();
        self.words
    }

    fn align(&mut self) {
        self.words.resize(self.words.len().next_multiple_of(4), 0);
    }

    fn word(&mut self, value: i128, fits: bool) {
        self.overflow = self.overflow.or((!fits).then_some(value));
        self.words.push(value as u32);
    }
}

/// A value that a shader reads from `params`.
pub(crate) trait Param {
    fn write(self, params: &mut Params) -> Field;
}

impl Param for u32 {
    fn write(self, params: &mut Params) -> Field {
        params.words.push(self);
        Field::U32
    }
}

impl Param for usize {
    fn write(self, params: &mut Params) -> Field {
        params.word(self as i128, u32::try_from(self).is_ok());
        Field::U32
    }
}

impl Param for isize {
    fn write(self, params: &mut Params) -> Field {
        params.word(self as i128, i32::try_from(self).is_ok());
        Field::I32
    }
}

impl Param for f32 {
    fn write(self, params: &mut Params) -> Field {
        params.words.push(self.to_bits());
        Field::F32
    }
}

impl Param for [u32; 4] {
    fn write(self, params: &mut Params) -> Field {
        params.align();
        params.words.extend(self);
        Field::Vec4
    }
}

/// The length is part of the pipeline, so pad a list whose length follows from sizes.
impl Param for &[[u32; 4]] {
    fn write(self, params: &mut Params) -> Field {
        params.align();
        params.words.extend_from_slice(if self.is_empty() { &[0; 4] } else { self.as_flattened() });
        Field::List(self.len().max(1))
    }
}

/// A size that the shader divides by, with `divide` of `shaders/lib/divide.wgsl`.
#[derive(Clone, Copy)]
pub(crate) struct Divisor(pub usize);

impl Divisor {
    /// The size, the multiplier and the shift, and then `stride` for shaders that walk an axis.
    pub fn with_stride(self, stride: isize) -> [u32; 4] {
        let size = self.0.clamp(1, 1 << 31) as u64;
        let shift = size.next_power_of_two().trailing_zeros();
        let multiplier = (((1 << shift) - size) << 32) / size + 1;
        [size as u32, multiplier as u32, shift, stride as u32]
    }
}

impl Param for Divisor {
    fn write(self, params: &mut Params) -> Field {
        self.with_stride(0).write(params)
    }
}
