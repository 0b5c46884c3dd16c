//! The way round an adapter with too few bindings: operands that are only read are copied into one buffer.

use super::launch::ITEM;
use super::{Operand, Program};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, TensorType};

impl Program<'_> {
    /// Moves as many of `views` as fit one binding into a new buffer, with their strides and their positions in a quad.
    /// Returns that buffer, as words.
    pub(super) fn pack<'v>(&mut self, views: impl Iterator<Item = &'v mut Operand>) -> Result<Operand> {
        let (mut chosen, mut total) = (Vec::new(), 0);
        for view in views.filter(|view| view.slot().is_some()) {
            let (extent, size) = (view.layout.extent(), view.dtype.size() as u64);
            let stretch = extent.start / 4 * 4..extent.end;
            let bytes = (stretch.len() as u64 * size).next_multiple_of(ITEM);
            if total + bytes <= self.target.binding_bytes {
                chosen.push((view, stretch, (total / size) as usize));
                total += bytes;
            }
        }
        let packed = self.allocate(&TensorType::new(DType::U32, [total as usize / 4]))?;
        for (view, stretch, start) in chosen {
            let flat = |offset| Layout { offset, ..Layout::dense(&[stretch.len()]) };
            let source = view.with_layout(flat(stretch.start));
            self.write(&Operand { backing: packed.backing, ..view.with_layout(flat(start)) }, &source)?;
            view.backing = packed.backing;
            view.layout.offset = view.layout.offset - stretch.start + start;
        }
        Ok(packed)
    }
}
