//! How an op describes a launch of a function in its shader file.

use smallvec::{SmallVec, smallvec};

use super::launch::{Fusible, Reach, THREAD_ENTRY};
use super::{BYTE_WORK, Backing, Bundle, Grid, Launch, Operand, Program};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::wgsl::{Access, Binding, Define, EntryPoint, FileShader, Name, Param, Params, Shader, Source};

/// A launch being described. Parameters may differ from launch to launch; all else makes a pipeline.
#[must_use]
pub(crate) struct Kernel {
    shader: Box<FileShader>,
    params: Params,
    operands: SmallVec<[(&'static str, Operand, Use); 4]>,
    /// Operands that share one name.
    parts: Option<(&'static str, Bundle, Access)>,
    fusible: Option<&'static str>,
    /// Threads or groups, as the entry says.
    count: usize,
    work: u64,
}

#[derive(Clone, Copy)]
enum Use {
    /// Made dense first, if need be.
    Dense(Access),
    AsIs(Access),
}

impl Kernel {
    /// Calls `function(thread)` for each thread below `count`.
    pub fn threads(source: Source, function: &'static str, count: usize) -> Self {
        Self::new(source, function, THREAD_ENTRY, count)
    }

    /// Calls `function(group, lane)` for `count` workgroups of `lanes`, which the shader knows as `LANES`.
    pub fn groups(source: Source, function: &'static str, count: usize, lanes: usize) -> Self {
        Self::new(source, function, EntryPoint { by_groups: true, lanes: lanes as u32, ..THREAD_ENTRY }, count)
    }

    /// Numbers the lanes of a [`Self::groups`] kernel subgroup by subgroup, whose size it finds in `subgroup_lanes`.
    pub fn in_subgroups(mut self) -> Self {
        self.shader.entry.by_subgroups = true;
        self
    }

    fn new(source: Source, function: &'static str, entry: EntryPoint, count: usize) -> Self {
        let (defines, fields, buffers, checks_indices, fused) = Default::default();
        let sources = smallvec![source];
        let shader = Box::new(FileShader { sources, function, entry, defines, fields, buffers, checks_indices, fused });
        Self { shader, params: Params::new(), operands: SmallVec::new(), parts: None, fusible: None, count, work: 0 }
    }

    /// Lets the shader call the functions of another file.
    pub fn include(mut self, source: Source) -> Self {
        self.shader.sources.push(source);
        self
    }

    /// `load_NAME(i)` gives the element at row-major position `i`, and `load4_NAME(i)` four from there.
    pub fn input(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::Dense(Access::Read))
    }

    /// As [`Self::input`], but `load4_NAME(i)` is one vector load, and `i` must be a multiple of four.
    pub fn input_quads(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::Dense(Access::ReadQuads))
    }

    /// A [stored](Program::stored) view: `load_NAME(d)` gives the element `d` positions from its first, so the shader
    /// applies the strides. A negative distance wraps.
    pub fn view(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::AsIs(Access::Read))
    }

    /// As [`Self::view`], but `load4_NAME(d)` is one vector load, and the view's offset plus `d` must be a multiple
    /// of four.
    pub fn view_quads(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::AsIs(Access::ReadQuads))
    }

    /// `store_NAME(d, value)` and `load_NAME(d)`, on memory that the op allocated or a view of it.
    pub fn output(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::AsIs(Access::Write))
    }

    /// `store4_NAME(i, quad)`, where `i` is a multiple of four. The last quad may run past the last element.
    pub fn output_quads(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::AsIs(Access::WriteQuads))
    }

    /// `atomic_add_NAME(i, value)`, `atomic_min_NAME` and `atomic_max_NAME`, on `u32` elements.
    pub fn atomics(self, name: &'static str, operand: &Operand) -> Self {
        self.operand(name, operand, Use::AsIs(Access::Atomic))
    }

    /// A stored view, with the accessors of `access`.
    pub fn accessed(self, name: &'static str, operand: &Operand, access: Access) -> Self {
        self.operand(name, operand, Use::AsIs(access))
    }

    /// Several stored views under one `NAME`, as [`Bundle`] numbers their elements. `shaders/lib/bundle.wgsl` finds them.
    pub fn parts(mut self, name: &'static str, parts: Bundle, by_quads: bool) -> Self {
        self = self.unrolled("PARTS", parts.table.len()).param("parts", &parts.table[..]);
        Self { parts: Some((name, parts, if by_quads { Access::ReadQuads } else { Access::Read })), ..self }
    }

    /// Lets maps run inside this kernel, behind the accessors of `name`: an epilogue if that is an output, of which it
    /// must store each element once and load none, or a prologue if it is an input that it reads about once.
    pub fn fusible(self, name: &'static str) -> Self {
        Self { fusible: Some(name), ..self }
    }

    /// Drops the outputs given so far, for a pass that does not reach them.
    pub fn without_outputs(mut self) -> Self {
        self.operands.retain(|(.., usage)| !matches!(usage, Use::AsIs(access) if access.writes()));
        self
    }

    fn operand(mut self, name: &'static str, operand: &Operand, usage: Use) -> Self {
        self.operands.push((name, operand.clone(), usage));
        self
    }

    /// `params.NAME`.
    pub fn param(mut self, name: &'static str, value: impl Param) -> Self {
        self.shader.fields.push((name, self.params.push(value)));
        self
    }

    /// The type `NAME` that `dtype` is computed in, and `NAME4` for four. `add_NAME` then means `add_f32` or its like.
    pub fn class(self, name: &'static str, dtype: DType) -> Self {
        self.define(name, Define::Class(dtype.wide()))
    }

    /// `NAME`, alone or as a part of a name between underscores, stands for these parts.
    pub fn function(self, name: &'static str, parts: &[&'static str]) -> Self {
        self.define(name, Define::Function(Name::from_slice(parts)))
    }

    /// A `u32` constant, such as a tile size. Never a tensor's size.
    pub fn constant(self, name: &'static str, value: usize) -> Self {
        self.define(name, Define::Constant(value as u32))
    }

    /// A constant whose loops, `for (var i = 0u; i < NAME; i++)`, are written out. They cannot `break` or `continue`.
    pub fn unrolled(self, name: &'static str, value: usize) -> Self {
        self.define(name, Define::Unrolled(value as u32))
    }

    /// A `bool` constant.
    pub fn flag(self, name: &'static str, value: bool) -> Self {
        self.define(name, Define::Flag(value))
    }

    fn define(mut self, name: &'static str, define: Define) -> Self {
        self.shader.defines.push((name, define));
        self
    }

    /// Lets the shader call `check_index` and the rest of `shaders/lib/index.wgsl`. That takes one binding.
    pub fn checks_indices(mut self) -> Self {
        self.shader.checks_indices = true;
        self
    }

    /// About how many multiply-adds the launch takes, where that is far more than its operands have elements. Long work
    /// is split over submits by this.
    pub fn work(mut self, operations: u64) -> Self {
        self.work = operations;
        self
    }

    /// `None` if there is nothing to run.
    pub(super) fn bind(mut self, program: &mut Program) -> Result<Option<Launch>> {
        if self.count == 0 {
            return Ok(None);
        }
        let mut operands = SmallVec::<[_; 4]>::new();
        for (name, operand, usage) in self.operands {
            // A constant, such as the seed of a gradient, is a parameter, which saves the dispatch that would store it.
            if let (Backing::Constant(bits), Use::Dense(access), DType::F32) = (operand.backing, usage, operand.dtype) {
                self.shader.buffers.push((name, Binding { is_constant: true, ..Binding::packed(DType::F32, access) }));
                self.params.push(bits as u32);
                continue;
            }
            operands.push(match usage {
                Use::Dense(access) if access.by_quads() => (name, program.aligned(&operand)?, access),
                Use::Dense(access) => (name, program.dense(&operand)?, access),
                Use::AsIs(access) => (name, operand, access),
            });
        }
        let mut packed = None;
        let pages = |operand: &Operand| reach(program, operand).map_or(1, |reach| reach.pages(program.target));
        let bindings: usize = operands.iter().map(|(_, operand, _)| pages(operand)).sum();
        if bindings + usize::from(self.shader.checks_indices) > program.target.bindings {
            let read = operands.iter_mut().filter(|(.., access)| matches!(access, Access::Read | Access::ReadQuads));
            let words = program.pack(read.map(|(_, operand, _)| operand))?;
            packed = words.slot();
            operands.push((Binding::PACKED, words, Access::Array { writes: false }));
        }

        let (mut ranges, mut bytes, mut fusible) = (SmallVec::new(), 0, None);
        for (name, operand, access) in operands {
            let reach = reach(program, &operand).ok_or_else(|| error!(Shader, "the operand `{name}` is not stored"))?;
            bytes += operand.count().min(reach.elements.len()) as u64 * operand.dtype.size() as u64;
            let (binding, first) = match packed == Some(reach.slot) && name != Binding::PACKED {
                true => (Binding::packed(operand.dtype, access), 0),
                false => reach.bind(access, program.target, &mut ranges),
            };
            if self.fusible == Some(name) && packed.is_none() && reach.is_whole(program.target) {
                fusible = Some(Fusible { buffer: self.shader.buffers.len(), range: ranges.len() - 1 });
            }
            self.shader.buffers.push((name, binding));
            self.params.push(operand.layout.offset - first);
        }
        if let Some((name, parts, access)) = self.parts {
            self.shader.buffers.push((name, parts.bind(access, program.target, &mut ranges)));
            self.params.push(0u32);
            bytes += parts.views.iter().map(|view| view.ty().bytes()).sum::<u64>();
        }
        if let Some(value) = self.params.overflow {
            return Err(error!(Limit, "{value} is past the limit of 32 bits for a size, step or offset"));
        }
        ensure!(self.count <= 1 << 31, Limit, "{} invocations are past the limit of 2^31", self.count);
        let entry = program.target.entry(self.shader.entry);
        let groups = (self.count as u32).div_ceil(if entry.by_groups { 1 } else { entry.lanes });
        self.shader.entry = entry;
        Ok(Some(Launch {
            shader: Shader::File(self.shader),
            ranges,
            params: self.params.finish(),
            grid: Grid::Linear { groups, threads: self.count as u32 },
            work: self.work.max(BYTE_WORK * bytes),
            bytes,
            op_indices: smallvec![program.op_index],
            fusible,
        }))
    }
}

/// `None` if `operand` is not stored.
fn reach(program: &Program, operand: &Operand) -> Option<Reach> {
    let slot = operand.slot()?;
    Some(Reach {
        slot,
        slot_bytes: program.slots[slot].bytes(),
        dtype: operand.dtype,
        elements: operand.layout.extent(),
    })
}
