//! One kernel with its buffers and parameters, and how a stretch of a slot is bound.

use std::ops::Range;

use smallvec::SmallVec;

use super::Target;
use crate::dtype::DType;
use crate::wgsl::{Access, Binding, EntryPoint, Shader};

#[derive(Clone)]
pub(crate) struct Launch {
    pub shader: Shader,
    /// One for each storage binding, in order.
    pub ranges: SmallVec<[BufferRange; 4]>,
    pub params: SmallVec<[u32; 24]>,
    pub grid: Grid,
    /// In the unit of [`Target::submit_work`].
    pub work: u64,
    /// The size of its operands.
    pub bytes: u64,
    /// The ops that it came from.
    pub op_indices: SmallVec<[usize; 2]>,
    pub(super) fusible: Option<Fusible>,
}

/// The operand that maps may stand in for: its position among the shader's buffers, and among the ranges.
#[derive(Clone, Copy)]
pub(super) struct Fusible {
    pub buffer: usize,
    pub range: usize,
}

/// For kernels whose invocations do not cooperate.
pub(super) const THREAD_ENTRY: EntryPoint =
    EntryPoint { by_groups: false, lanes: 256, by_subgroups: false, divides_exactly: false };

/// WebGPU's limit on each dimension of a grid.
pub(crate) const MAX_GRID: u32 = 65_535;

#[derive(Clone, Copy)]
pub(crate) enum Grid {
    /// Workgroups numbered from zero, which the device wraps into rows and splits as it must.
    Linear { groups: u32, threads: u32 },
    /// The grid of a user's shader, which is dispatched as it is.
    Given([u32; 3]),
}

/// The bytes of a slot that one binding shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BufferRange {
    pub slot: usize,
    pub start: u64,
    /// `None` for as much of the buffer as can be bound, which lets tensors of many sizes share a bind group.
    pub bytes: Option<u64>,
    pub writes: bool,
}

impl Launch {
    pub(super) fn bindings(&self) -> usize {
        self.ranges.len() + usize::from(self.shader.checks_indices())
    }

    pub(super) fn too_many_bindings(&self, target: &Target) -> String {
        let Target { bindings, binding_bytes, .. } = target;
        format!(
            "needs {} bindings of up to {binding_bytes} bytes, past the adapter's limit of {bindings}",
            self.bindings()
        )
    }

    pub(super) fn written(&self) -> impl Iterator<Item = usize> {
        self.ranges.iter().filter(|range| range.writes).map(|range| range.slot)
    }
}

/// The largest unit that a shader loads: four 64-bit elements. Buffers are padded to it.
pub(super) const ITEM: u64 = 32;

/// Elements of a slot that a shader must reach.
pub(super) struct Reach {
    pub slot: usize,
    pub slot_bytes: u64,
    pub dtype: DType,
    pub elements: Range<usize>,
}

impl Reach {
    pub fn is_whole(&self, target: &Target) -> bool {
        self.slot_bytes <= target.binding_bytes
    }

    fn bytes(&self, target: &Target) -> Range<u64> {
        let size = self.dtype.size() as u64;
        let (start, end) = (self.elements.start as u64 * size, self.elements.end as u64 * size);
        let start = start - start % target.binding_alignment.max(ITEM);
        start..end.next_multiple_of(ITEM).max(start + ITEM)
    }

    pub fn pages(&self, target: &Target) -> usize {
        let bytes = self.bytes(target);
        let length = bytes.end - bytes.start;
        if self.is_whole(target) || length <= target.binding_bytes {
            1
        } else {
            length.div_ceil(target.page_bytes()) as usize
        }
    }

    /// Appends the buffer ranges that show the elements. Returns the binding, and the first element that it shows.
    pub fn bind(&self, access: Access, target: &Target, ranges: &mut SmallVec<[BufferRange; 4]>) -> (Binding, usize) {
        let (pages, page_bytes) = (self.pages(target), target.page_bytes());
        let binding =
            Binding { dtype: self.dtype, access, pages, page_bytes, long_words: target.long_words, is_constant: false };
        let whole = BufferRange { slot: self.slot, start: 0, bytes: None, writes: access.writes() };
        if self.is_whole(target) {
            ranges.push(whole);
            return (binding, 0);
        }
        let bytes = self.bytes(target);
        for page in 0..pages {
            let start = bytes.start + page as u64 * page_bytes;
            let length = if page + 1 == pages { bytes.end - start } else { page_bytes };
            ranges.push(BufferRange { start, bytes: Some(length), ..whole });
        }
        (binding, (bytes.start / self.dtype.size() as u64) as usize)
    }
}
