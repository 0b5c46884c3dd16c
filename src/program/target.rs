//! What lowering may know of an adapter.

use super::{Choices, Tiles};
use crate::error::{Result, ensure};
use crate::layout::TensorType;
use crate::wgsl::EntryPoint;

/// The most loop iterations that a kernel plans for one invocation. Mesa 22 silently ends an invocation's loops after
/// 65,535 iterations in all, counting each loop's entry and both sides of a divergent branch, so this leaves a margin.
pub(crate) const LOOP_BUDGET: usize = 16_384;

/// What moving a byte counts for in [`Target::submit_work`]. A GPU does at least this many multiply-adds in that time.
pub(crate) const BYTE_WORK: u64 = 4;

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub tiles: Tiles,
    pub choices: Choices,
    /// Storage bindings per shader.
    pub bindings: usize,
    pub binding_bytes: u64,
    /// A binding starts at a multiple of this.
    pub binding_alignment: u64,
    pub buffer_bytes: u64,
    /// The memory that a workgroup's lanes may share.
    pub workgroup_bytes: usize,
    /// How much work one submit may hold, which keeps it well under a driver's watchdog. The unit is a multiply-add of
    /// a tiled product.
    pub submit_work: u64,
    /// Whether the adapter moves a quad faster as two 64-bit words.
    pub long_words: bool,
    /// Whether its `/` is IEEE's, apart from subnormals.
    pub divides_exactly: bool,
    /// The least and the greatest size of a subgroup, where there are subgroups. The driver picks one for each shader.
    pub subgroup_sizes: Option<[usize; 2]>,
    /// The side of the adapter's cooperative matrices, of f16 summed in f32.
    pub cooperative: Option<usize>,
    /// Whether results may be stored over inputs that die. Only tests switch it off.
    pub in_place: bool,
}

impl Target {
    /// `entry`, with the way of numbering lanes and of dividing that costs this adapter least.
    pub fn entry(&self, entry: EntryPoint) -> EntryPoint {
        let is_cheaper =
            |[_, most]: [usize; 2]| self.tiles == Tiles::Software && entry.lanes.is_multiple_of(most as u32);
        let by_subgroups = entry.by_subgroups || self.subgroup_sizes.is_some_and(is_cheaper);
        EntryPoint { by_subgroups, divides_exactly: self.divides_exactly, ..entry }
    }

    /// The size of each binding of a buffer that needs several.
    pub fn page_bytes(&self) -> u64 {
        1 << self.binding_bytes.ilog2()
    }

    pub fn check_buffer(&self, ty: &TensorType) -> Result<()> {
        let (bytes, limit) = (ty.bytes(), self.buffer_bytes);
        ensure!(bytes <= limit, Limit, "{ty} takes {bytes} bytes, past the adapter's buffer size of {limit}");
        Ok(())
    }
}
