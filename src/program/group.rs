//! Turns a group of elementwise calls into launches: one, or one for each chunk of a tensor past the binding size.

use std::ops::Range;

use smallvec::SmallVec;

use super::launch::{Reach, THREAD_ENTRY};
use super::{BYTE_WORK, Backing, Grid, Launch, Map, Operand, Slot, Target};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::Span;
use crate::wgsl::{Access, Divisor, Load, MapCall, MapShader, Params, Shader};

/// The most buffers in a group, however many the adapter allows: more only slows compiling.
const MAX_BUFFERS: usize = 24;
/// About how many instructions each unit of a call's weight runs.
const WEIGHT_WORK: u64 = 8;

pub(super) struct FusionGroup<'a> {
    maps: SmallVec<[&'a Map; 4]>,
    /// The distinct operands that come from outside.
    inputs: SmallVec<[&'a Operand; 4]>,
    /// The maps whose results are used outside.
    outputs: SmallVec<[usize; 4]>,
    /// `(input, output)` slots that are one buffer.
    in_place: &'a [(usize, usize)],
    /// The slot that a kernel stores through this group, or loads through it, and how.
    inside: Option<(usize, Access)>,
    /// Whether that slot is written all the same, for other readers.
    keeps_given: bool,
    count: usize,
    slots: &'a [Slot],
    target: &'a Target,
}

impl<'a> FusionGroup<'a> {
    /// `is_stored(slot, reads)` says whether a result that the group itself reads so often is used outside too.
    pub fn new(
        maps: impl Iterator<Item = &'a Map>,
        is_stored: impl Fn(usize, usize) -> bool,
        slots: &'a [Slot],
        target: &'a Target,
    ) -> Self {
        let maps: SmallVec<[_; 4]> = maps.collect();
        let mut inputs = SmallVec::<[&Operand; 4]>::new();
        let mut read_inside = SmallVec::<[usize; 4]>::from_elem(0, maps.len());
        for input in maps.iter().flat_map(|map| &map.inputs) {
            match maps.iter().position(|map| input.slot() == Some(map.output)) {
                Some(made) => read_inside[made] += 1,
                // Constants stay apart, so that the shader does not depend on which of them happen to be equal.
                None if input.slot().is_some() && inputs.contains(&input) => {}
                None => inputs.push(input),
            }
        }
        let outputs = (0..maps.len()).filter(|&made| is_stored(maps[made].output, read_inside[made])).collect();
        Self {
            count: maps[0].count,
            maps,
            inputs,
            outputs,
            in_place: &[],
            inside: None,
            keeps_given: false,
            slots,
            target,
        }
    }

    pub fn read(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| input.slot())
    }

    pub fn written(&self) -> impl Iterator<Item = usize> {
        self.outputs.iter().map(|&made| self.maps[made].output)
    }

    /// The `(input, output)` slots that could be one buffer, because each invocation reads only what it then stores.
    pub fn overwrites(&self) -> impl Iterator<Item = (usize, usize)> {
        let outputs = self.outputs.iter().map(|&made| self.maps[made]).filter(|_| self.target.in_place);
        outputs.flat_map(move |map| {
            let is_alike = move |&slot: &usize| {
                self.slots[slot].size() == self.slots[map.output].size()
                    && self.inputs.iter().all(|input| input.slot() != Some(slot) || map.lies_like(input))
            };
            self.read().filter(is_alike).map(|slot| (slot, map.output))
        })
    }

    /// Makes some of the [`overwrites`](Self::overwrites).
    pub fn in_place(self, in_place: &'a [(usize, usize)]) -> Self {
        Self { in_place, ..self }
    }

    /// This group as the epilogue or prologue of a kernel that has `access` to `slot`. Only the launch's shader, ranges
    /// and parameters count.
    pub fn inside_kernel(self, slot: usize, access: Access, keeps_given: bool) -> Option<Launch> {
        let group = Self { inside: Some((slot, access)), keeps_given, ..self };
        (group.chunk_len() == group.count).then(|| group.bind(0..group.count))
    }

    pub fn fits(&self) -> bool {
        self.bind(0..self.chunk_len()).bindings() <= self.target.bindings.min(MAX_BUFFERS)
    }

    pub fn launches(&self) -> Result<SmallVec<[Launch; 1]>> {
        let chunk_len = self.chunk_len();
        let launch = |start: usize| {
            let launch = self.bind(start..self.count.min(start + chunk_len));
            ensure!(launch.bindings() <= self.target.bindings, Limit, "{}", launch.too_many_bindings(self.target));
            Ok(launch)
        };
        (0..self.count).step_by(chunk_len).map(launch).collect()
    }

    /// How many elements one launch computes.
    fn chunk_len(&self) -> usize {
        let dtypes = self.inputs.iter().map(|input| input.dtype).chain(self.maps.iter().map(|map| map.dtype));
        let widest = dtypes.map(DType::size).max().unwrap_or(1) as u64;
        // Half a page leaves room to round the chunk's start down to where a binding may begin.
        let most = (self.target.page_bytes() / 2 / widest) as usize;
        let is_whole = self.count as u64 * widest <= self.target.binding_bytes
            && self
                .inputs
                .iter()
                .filter_map(|input| input.slot())
                .all(|slot| self.slots[slot].bytes() <= self.target.binding_bytes);
        if is_whole { self.count } else { most.min(self.count) }
    }

    fn bind(&self, chunk: Range<usize>) -> Launch {
        let mut binder = Binder {
            group: self,
            shader: Box::new(MapShader { entry: self.target.entry(THREAD_ENTRY), quads: 1, ..Default::default() }),
            shared: SmallVec::new(),
            ranges: SmallVec::new(),
            params: Params::new(),
            bytes: 0,
        };
        binder.params.push([chunk.start as u32, self.count as u32 - 1, 0, 0]);
        for input in &self.inputs {
            let load = binder.load(input, &chunk);
            binder.shader.loads.push(load);
        }
        binder.shader.calls = self.maps.iter().map(|map| self.call(map)).collect();
        let given = self.inputs.iter().zip(0..).filter_map(|(input, value)| Some((value, input.slot()?, input.dtype)));
        let given = { given }.find(|&(_, slot, _)| self.keeps_given && self.is_inside(slot));
        let made = |&made: &usize| (self.inputs.len() + made, self.maps[made].output, self.maps[made].dtype);
        for (value, slot, dtype) in self.outputs.iter().map(made).chain(given) {
            match self.inside.map_or(Access::WriteQuads, |(_, access)| access) {
                access if access.writes() => {
                    let buffer = binder.buffer(slot, dtype, chunk.clone(), chunk.start, access);
                    binder.shader.stores.push((value, buffer));
                }
                _ => binder.shader.returned = Some(value),
            }
        }
        let weight: usize = self.maps.iter().map(|map| map.snippet.weight()).sum();
        let is_light = weight <= 2 && binder.shader.loads.iter().all(|load| !matches!(load, Load::Strided { .. }));
        if is_light {
            binder.shader.quads = self.target.tiles.tuning().light_map_quads;
        }
        let threads = chunk.len().div_ceil(4 * binder.shader.quads as usize) as u32;
        Launch {
            grid: Grid::Linear { groups: threads.div_ceil(THREAD_ENTRY.lanes), threads },
            shader: Shader::Map(binder.shader),
            ranges: binder.ranges,
            params: binder.params.finish(),
            work: BYTE_WORK * binder.bytes + WEIGHT_WORK * weight as u64 * chunk.len() as u64,
            bytes: binder.bytes,
            op_indices: self.maps.iter().map(|map| map.op_index).collect(),
            fusible: None,
        }
    }

    fn is_inside(&self, slot: usize) -> bool {
        self.inside.is_some_and(|inside| inside.0 == slot)
    }

    fn call(&self, map: &Map) -> MapCall {
        let value = |input: &Operand| {
            let is_same =
                |other: &&Operand| if input.slot().is_some() { *other == input } else { std::ptr::eq(*other, input) };
            let made = || self.maps.iter().position(|map| input.slot() == Some(map.output));
            self.inputs.iter().position(is_same).or_else(|| Some(self.inputs.len() + made()?))
        };
        MapCall {
            snippet: map.snippet.clone(),
            arguments: map.inputs.iter().filter_map(value).collect(),
            dtype: map.dtype,
        }
    }
}

/// One launch in the making. Parameters are pushed in the order that [`MapShader`] declares them.
struct Binder<'a, 'g> {
    group: &'a FusionGroup<'g>,
    shader: Box<MapShader>,
    /// `(slot, dtype, buffer, first element shown)` of what is bound whole or written, so that several views of it take
    /// one binding.
    shared: SmallVec<[(usize, DType, usize, usize); 4]>,
    ranges: SmallVec<[super::BufferRange; 4]>,
    params: Params,
    bytes: u64,
}

impl Binder<'_, '_> {
    fn load(&mut self, input: &Operand, chunk: &Range<usize>) -> Load {
        let slot = match input.backing {
            Backing::Slot(slot) if self.group.is_inside(slot) => return Load::Given(input.dtype),
            Backing::Slot(slot) => slot,
            Backing::Position => return Load::Position,
            Backing::Constant(bits) => {
                self.params.push(bits as u32);
                if input.dtype.size() == 8 {
                    self.params.push((bits >> 32) as u32);
                }
                return Load::Constant(input.dtype.wide());
            }
        };
        let (axes, offset) = (input.layout.collapsed(), input.layout.offset);
        // wgpu refuses a buffer that is both read-only and writable in a dispatch, so the store's binding serves.
        let overwriter = self.group.in_place.iter().find(|(input, _)| *input == slot);
        let (slot, access) = overwriter.map_or((slot, Access::ReadQuads), |&(_, output)| (output, Access::WriteQuads));
        let mut bind = |elements, first| self.buffer(slot, input.dtype, elements, first, access);
        match axes[..] {
            [] | [(_, 1)] if offset.is_multiple_of(4) => {
                Load::Dense { buffer: bind(offset + chunk.start..offset + chunk.end, offset + chunk.start) }
            }
            [] | [(_, 0)] => Load::Single { buffer: bind(offset..offset + 1, offset) },
            _ => {
                let buffer = bind(reached(input, &axes, chunk), offset);
                for &(size, stride) in &axes {
                    self.params.push(Divisor(size).with_stride(stride));
                }
                Load::Strided { buffer, rank: axes.len() }
            }
        }
    }

    /// Binds `elements` of a slot, and pushes the position of the element `first` in that binding.
    fn buffer(&mut self, slot: usize, dtype: DType, elements: Range<usize>, first: usize, access: Access) -> usize {
        let target = self.group.target;
        self.bytes += elements.len().min(self.group.count) as u64 * dtype.size() as u64;
        if let Some(&(.., buffer, shown)) = self.shared.iter().find(|shared| (shared.0, shared.1) == (slot, dtype)) {
            self.params.push(first - shown);
            return buffer;
        }
        let reach = Reach { slot, slot_bytes: self.group.slots[slot].bytes(), dtype, elements };
        let (binding, shown) = reach.bind(access, target, &mut self.ranges);
        // A view's first element may lie before the chunk, which wrapping arithmetic allows.
        self.params.push((first as u32).wrapping_sub(shown as u32));
        let buffer = self.shader.buffers.len();
        self.shader.buffers.push(binding);
        if reach.is_whole(target) || access.writes() {
            self.shared.push((slot, dtype, buffer, shown));
        }
        buffer
    }
}

/// The storage that a chunk of a view's elements lies in: that of the outermost rows it touches.
fn reached(input: &Operand, axes: &[(usize, isize)], chunk: &Range<usize>) -> Range<usize> {
    let mut layout = input.layout.clone();
    (layout.shape, layout.strides) = axes.iter().copied().unzip();
    let row = input.count() / axes[0].0;
    let (start, end) = (chunk.start / row, chunk.end.div_ceil(row));
    layout.slice(0, Span::run(start, end - start)).extent()
}
