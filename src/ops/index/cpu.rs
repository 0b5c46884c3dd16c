//! Reading, writing and combining the rows of a table on the CPU device.

use super::table::Table;
use crate::cpu::{Computed, CpuArray, CpuCall, by_size, computed};
use crate::dtype::DType;
use crate::host::{try_collect, try_repeat};

impl Table {
    /// As [`Self::picked_row`] for each pick from `first` on, with no division for most.
    fn picked_rows(self, row_ids: &[i32], first: usize) -> impl Iterator<Item = Option<usize>> {
        let entries = self.entries(row_ids.len());
        (first / entries..self.outer).flat_map(move |outer| {
            let list = &row_ids[self.list_of(outer) * entries..][first.saturating_sub(outer * entries)..entries];
            list.iter().map(move |&row| usize::try_from(row).ok().map(|row| outer * self.rows + row))
        })
    }
}

#[inline(always)]
fn copy_row<T: Copy>(from: &[T], to: &mut [T]) {
    if let [to] = to { *to = from[0] } else { to.copy_from_slice(&from[..to.len()]) }
}

pub(super) fn gather(table: Table, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (row_ids, inner) = (cpu.dense::<i32>(&inputs[0])?, table.inner);
    by_size!(inputs[1].dtype, T => {
        let x = cpu.dense::<T>(&inputs[1])?;
        let (x, ty) = (&*x, outputs[0].with_dtype(inputs[1].dtype));
        computed([cpu.fill(&ty, inner, |first, y| {
            for (y, row) in y.chunks_mut(inner).zip(table.picked_rows(&row_ids, first / inner)) {
                if let Some(row) = row { copy_row(&x[row * inner..], y) } else { y.fill(0) }
            }
        })?])
    })
}

/// Writes the rows of the inputs after the second over `ground`.
pub(super) fn put(table: Table, ground: &CpuArray, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (row_ids, ty, inner) = (cpu.dense::<i32>(&inputs[0])?, &outputs[0], table.inner);
    let mut rows = table.picked_rows(&row_ids, 0);
    by_size!(ty.dtype, T => {
        let mut y = cpu.elements::<T>(&cpu.cast(ground, ty.dtype)?.broadcast_to(&ty.shape))?;
        for part in &inputs[2..] {
            let (updates, y) = (cpu.dense::<T>(&cpu.cast(part, ty.dtype)?)?, &mut *y);
            let named = updates.chunks(inner).zip(&mut rows).filter_map(|(update, row)| Some((update, row?)));
            named.for_each(|(update, row)| copy_row(update, &mut y[row * inner..][..inner]));
        }
        computed([CpuArray::new(y, ty)])
    })
}

/// Folds the updates of each row in their order, in `f64`. The base joins in unless it `is_segmented`.
pub(super) fn scatter_reduce(
    table: Table,
    is_segmented: bool,
    call: CpuCall,
    combine: impl Fn(f64, f64) -> f64 + Sync,
) -> Computed {
    const LANES: usize = 64;
    let (CpuCall { cpu, inputs, outputs }, Table { rows, inner, .. }) = (call, table);
    let (row_ids, updates) = (cpu.dense::<i32>(&inputs[0])?, cpu.floats(&inputs[2])?);
    let (base, entries) = (cpu.floats(&inputs[1].broadcast_to(&outputs[0].shape))?, table.entries(row_ids.len()));
    // For each row of each list, a chain of the entries that name it.
    let (mut heads, mut next) =
        (try_repeat(u32::MAX, (table.lists * rows) as u64)?, try_collect(row_ids.iter().map(|_| u32::MAX))?);
    for (at, &row) in row_ids.iter().enumerate().rev().filter(|(_, row)| **row >= 0) {
        next[at] = std::mem::replace(&mut heads[at / entries * rows + row as usize], at as u32);
    }
    let y =
        cpu.each_row::<f32>([table.outer * rows, inner], inner + updates.len() / (table.outer * rows), &|row, y| {
            let (outer, list) = (row / rows, table.list_of(row / rows));
            let link = |at: u32| (at != u32::MAX).then_some(at as usize);
            let chain = std::iter::successors(link(heads[list * rows + row % rows]), |&at| link(next[at]));
            let mut sources = chain.map(|at| &updates[((outer - list) * entries + at) * inner..][..inner]).peekable();
            let own = &base[row * inner..][..inner];
            y.copy_from_slice(sources.next_if(|_| is_segmented).unwrap_or(own));
            if sources.peek().is_none() {
                return;
            }
            for (y, left) in y.chunks_mut(LANES).zip((0..).step_by(LANES)) {
                let totals = &mut [0.0; LANES][..y.len()];
                totals.iter_mut().zip(&*y).for_each(|(total, &y)| *total = y.into());
                for source in sources.clone() {
                    totals.iter_mut().zip(&source[left..]).for_each(|(total, &x)| *total = combine(*total, x.into()));
                }
                y.iter_mut().zip(totals).for_each(|(y, total)| *y = *total as f32);
            }
        })?;
    computed([CpuArray::new(y, &outputs[0].with_dtype(DType::F32))])
}
