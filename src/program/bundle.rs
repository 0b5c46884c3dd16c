//! Many operands in one dispatch. Each is bound as a page of one imaginary buffer, whose accessors pick the page.

use smallvec::SmallVec;

use super::{BufferRange, Operand, Program, Target};
use crate::wgsl::{Access, Binding};

/// The elements of a page. With so many, 32 bits number those of all parts.
const PAGE: usize = 1 << 27;
const MOST_PARTS: usize = 32;

/// Views of one dtype, whose elements are counted end to end.
pub(crate) struct Bundle {
    pub(super) views: Vec<Operand>,
    /// As `shaders/lib/bundle.wgsl` reads it. It is padded to a power of two, so that few pipelines serve all.
    pub(super) table: Vec<[u32; 4]>,
}

impl Bundle {
    /// Whether `x` is stored, and its buffer fits one binding and one page.
    pub fn can_hold(program: &Program, x: &Operand) -> bool {
        let most = program.target.binding_bytes.min((PAGE * x.dtype.size()) as u64);
        x.slot().is_some_and(|slot| program.slots[slot].bytes() <= most)
    }

    /// How many a kernel can bind, `beside` so many other operands.
    pub fn most(target: &Target, beside: usize) -> usize {
        target.bindings.saturating_sub(beside).clamp(1, MOST_PARTS)
    }

    /// There must be at least one, and at most [`Self::most`].
    pub fn new(views: Vec<Operand>, target: &Target, beside: usize) -> Self {
        let mut table = vec![[u32::MAX; 4]; views.len().next_power_of_two().min(Self::most(target, beside))];
        let mut before = 0;
        for (page, (entry, view)) in table.iter_mut().zip(&views).enumerate() {
            *entry = [before as u32, (page * PAGE + view.layout.offset) as u32, 0, 0];
            before += view.count();
        }
        Self { views, table }
    }

    /// Appends a range for each page. Those that pad the table repeat earlier ones.
    pub(super) fn bind(&self, access: Access, target: &Target, ranges: &mut SmallVec<[BufferRange; 4]>) -> Binding {
        let (dtype, pages) = (self.views[0].dtype, self.table.len());
        let slots = self.views.iter().filter_map(Operand::slot).cycle().take(pages);
        ranges.extend(slots.map(|slot| BufferRange { slot, start: 0, bytes: None, writes: false }));
        Binding {
            dtype,
            access,
            pages,
            page_bytes: (PAGE * dtype.size()) as u64,
            long_words: target.long_words,
            is_constant: false,
        }
    }
}
