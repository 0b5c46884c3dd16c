//! Reading, writing and combining the rows of a table on the CPU device.

use std::ops::Range;

use super::table::Table;
use crate::cpu::math::total;
use crate::cpu::{Computed, CpuArray, CpuCall, Reader, ViewWalk, by_size, computed};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{try_repeat, try_with_capacity};

/// The columns whose `f64` totals are held at a time.
const LANES: usize = 64;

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
    let (row_ids, inner, ty) = (cpu.dense::<i32>(&inputs[0])?, table.inner, outputs[0].with_dtype(inputs[1].dtype));
    // A view is made dense only if enough of it is read to repay that.
    let walk =
        (!inputs[1].layout.is_dense() && 8 * ty.count() < inputs[1].count()).then(|| ViewWalk::new(&inputs[1].layout));
    by_size!(ty.dtype, T => {
        let dense = walk.is_none().then(|| cpu.dense::<T>(&inputs[1])).transpose()?;
        let x = dense.as_deref().unwrap_or(inputs[1].memory());
        computed([cpu.fill(&ty, inner, |first, y| {
            for (y, row) in y.chunks_mut(inner).zip(table.picked_rows(&row_ids, first / inner)) {
                match (row, &walk) {
                    (Some(row), None) => copy_row(&x[row * inner..], y),
                    (Some(row), Some(walk)) => walk.copy(x, row * inner, y),
                    (None, _) => y.fill(0),
                }
            }
        })?])
    })
}

/// The elements of the rows that `row_ids` name.
pub(super) fn named_elements(table: Table, row_ids: &[i32]) -> Result<Vec<Range<usize>>> {
    let mut places = try_with_capacity((table.outer * table.entries(row_ids.len())) as u64)?;
    places.extend(table.picked_rows(row_ids, 0).flatten().map(|row| row * table.inner..(row + 1) * table.inner));
    Ok(places)
}

/// Writes the rows of the inputs after the second over that one if it `has_base`, and otherwise over zeros.
pub(super) fn put(table: Table, has_base: bool, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (row_ids, ty, inner) = (cpu.dense::<i32>(&inputs[0])?, &outputs[0], table.inner);
    let mut made;
    let (ground, parts) = inputs[1..].split_at_mut(1);
    let ground = if has_base && ground[0].ty() == *ty {
        &mut ground[0]
    } else {
        made = if has_base { cpu.cast(&ground[0], ty.dtype)? } else { cpu.constant(0.into(), ty)? }
            .broadcast_to(&ty.shape);
        &mut made
    };
    by_size!(ty.dtype, T => {
        let parts = parts.iter().map(|part| cpu.dense::<T>(&cpu.cast(part, ty.dtype)?)).collect::<Result<Vec<_>>>()?;
        computed([cpu.written(ground, |y| {
            let (y, mut rows) = (bytemuck::cast_slice_mut::<_, T>(y), table.picked_rows(&row_ids, 0));
            for updates in &parts {
                let named = updates.chunks(inner).zip(&mut rows).filter_map(|(update, row)| Some((update, row?)));
                named.for_each(|(update, row)| copy_row(update, &mut y[row * inner..][..inner]));
            }
        })?])
    })
}

/// For each row of each list, a linked list of the entries that name it.
struct Chains {
    heads: Vec<u32>,
    next: Vec<u32>,
}

impl Chains {
    fn new(row_ids: &[i32], lists: usize, rows: usize) -> Result<Self> {
        let (mut heads, mut next) =
            (try_repeat(u32::MAX, (lists * rows) as u64)?, try_repeat(0, row_ids.len() as u64)?);
        for (at, &row) in row_ids.iter().enumerate().rev().filter(|(_, row)| **row >= 0) {
            next[at] = std::mem::replace(&mut heads[at / (row_ids.len() / lists) * rows + row as usize], at as u32);
        }
        Ok(Self { heads, next })
    }

    fn entries(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let link = |at: u32| (at != u32::MAX).then_some(at as usize);
        std::iter::successors(link(self.heads[row]), move |&at| link(self.next[at]))
    }
}

/// Folds the updates of each row in their order, in `f64`. The base joins in unless it `is_segmented`.
pub(super) fn scatter_reduce(
    table: Table,
    is_segmented: bool,
    call: CpuCall,
    combine: impl Fn(f64, f64) -> f64 + Sync,
) -> Computed {
    let (CpuCall { cpu, inputs, outputs }, Table { rows, inner, .. }) = (call, table);
    let (row_ids, updates) = (cpu.dense::<i32>(&inputs[0])?, cpu.floats(&inputs[2])?);
    let (chains, entries) = (Chains::new(&row_ids, table.lists, rows)?, table.entries(row_ids.len()));
    let base = cpu.floats(&inputs[1].broadcast_to(if inputs[1].count() == 1 {
        inputs[1].shape()
    } else {
        &outputs[0].shape
    }))?;
    let base = &*base;
    let y =
        cpu.each_row::<f32>([table.outer * rows, inner], inner + updates.len() / (table.outer * rows), &|row, y| {
            let (outer, list) = (row / rows, table.list_of(row / rows));
            let chain = chains.entries(list * rows + row % rows);
            let mut sources = chain.map(|at| &updates[((outer - list) * entries + at) * inner..][..inner]).peekable();
            match (sources.next_if(|_| is_segmented), base) {
                (Some(first), _) => y.copy_from_slice(first),
                (None, &[value]) => y.fill(value),
                (None, _) => y.copy_from_slice(&base[row * inner..][..inner]),
            }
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

/// The weighted sums, or the maxima, of the rows of the third input that the first two link to each row of the result.
pub(super) fn pool_rows(is_max: bool, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let ([rows, width], b) = ([0, 1].map(|axis| outputs[0].shape[axis]), Reader::new(&inputs[2], inputs[2].shape()));
    let (chains, b_ids) = (Chains::new(&cpu.dense::<i32>(&inputs[0])?, 1, rows)?, cpu.dense::<i32>(&inputs[1])?);
    let weights = inputs.get(3).map(|weights| cpu.floats(weights)).transpose()?;
    let y = cpu.each_row::<f32>([rows, width], width.saturating_mul(1 + b_ids.len() / rows), &|row, y| {
        for (y, left) in y.chunks_mut(LANES).zip((0..).step_by(LANES)) {
            let (totals, room) = (&mut [0.0; LANES][..y.len()], &mut [0.0; LANES][..y.len()]);
            for (turn, entry) in chains.entries(row).filter(|&entry| b_ids[entry] >= 0).enumerate() {
                let weight = weights.as_ref().map_or(1.0, |weights| f64::from(weights[entry]));
                for (total, &x) in totals.iter_mut().zip(b.read::<f32>(b_ids[entry] as usize * width + left, room)) {
                    let x = weight * f64::from(x);
                    if !is_max {
                        *total += x;
                    } else if turn == 0 || x > *total || x.is_nan() {
                        *total = x;
                    }
                }
            }
            y.iter_mut().zip(totals).for_each(|(y, total)| *y = *total as f32);
        }
    })?;
    computed([CpuArray::of_floats(y, &outputs[0].shape)])
}

/// The dot products of the rows of the last two inputs that the first two link.
pub(super) fn row_dots(CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (a_ids, b_ids, width) = (cpu.dense::<i32>(&inputs[0])?, cpu.dense::<i32>(&inputs[1])?, inputs[2].shape()[1]);
    let [a, b] = [&inputs[2], &inputs[3]].map(|x| Reader::new(x, x.shape()));
    let y = cpu.each_row([a_ids.len(), 1], 2 * width, &|entry, y| {
        let (Ok(i), Ok(j)) = (usize::try_from(a_ids[entry]), usize::try_from(b_ids[entry])) else { return y.fill(0.0) };
        let part = |left: usize| {
            let (count, [a_room, b_room]) = (LANES.min(width - left), &mut [[0.0; LANES]; 2]);
            let lines =
                [a.read(i * width + left, &mut a_room[..count]), b.read(j * width + left, &mut b_room[..count])];
            total(lines, |[a, b]| f64::from(a) * f64::from(b))
        };
        y[0] = (0..width).step_by(LANES).map(part).sum::<f64>() as f32;
    })?;
    computed([CpuArray::of_floats(y, &outputs[0].shape)])
}
