//! One tile of a product, on one thread. As in Goto's GEMM, a block of the right factor is packed into panels that stay
//! in the second-level cache, and a few rows of the left sweep them, with their sums in registers.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x16};

use super::math::{dot, vectorized};
use super::{Cpu, Factor};
use crate::error::Result;

/// The sums of one panel are twelve AVX vectors.
pub(super) const HEIGHT: usize = 6;
pub(super) const PANEL: usize = 16;
/// The sides of the packed block.
const DEPTH: usize = 256;
pub(super) const WIDTH: usize = 256;
/// The rows of the left factor that are packed at a time.
const BAND: usize = 8 * HEIGHT;
/// Up to so many rows cannot repay packing, and read the right factor line by line, in pieces of `LINE`.
pub(super) const FEW_ROWS: usize = 4;
const LINE: usize = 4096;

pub(crate) struct Tile<'a> {
    pub left: &'a dyn Factor,
    pub right: &'a dyn Factor,
    /// The first outer position of each factor.
    pub corner: [usize; 2],
    pub depth: usize,
    /// Whether the product is added to what the rows hold.
    pub adds: bool,
}

impl Tile<'_> {
    /// Fills `rows`, which are equally long and are all of their product's.
    pub fn multiply(&self, cpu: &Cpu, rows: &mut [&mut [f32]]) -> Result<()> {
        self.fill(rows.len(), rows, &mut cpu.scratch(Self::room([rows.len(), rows[0].len()], self.depth))?);
        Ok(())
    }

    /// The scratch that a tile needs, of at most this size and in a product of this height.
    pub(super) fn room([height, width]: [usize; 2], depth: usize) -> usize {
        if height <= FEW_ROWS {
            height * LINE.min(depth) + LINE.min(depth).max((height + 1) * LINE.min(width))
        } else {
            (BAND + 4) * DEPTH + DEPTH.min(depth) * WIDTH.min(width).next_multiple_of(PANEL)
        }
    }

    /// Fills some of the `height` rows of a product.
    pub(super) fn fill(&self, height: usize, rows: &mut [&mut [f32]], room: &mut [f32]) {
        if height <= FEW_ROWS { self.by_lines(rows, room) } else { self.by_panels(rows, room) }
    }

    fn by_panels(&self, rows: &mut [&mut [f32]], room: &mut [f32]) {
        let width = rows[0].len();
        let (band, room) = room.split_at_mut(BAND * DEPTH);
        let (lines, block) = room.split_at_mut(4 * DEPTH);
        for columns in pieces(0..width, WIDTH) {
            for inner in pieces(0..self.depth, DEPTH) {
                let block = &mut block[..inner.len() * columns.len().next_multiple_of(PANEL)];
                self.pack_right(self.corner[1] + columns.start..self.corner[1] + columns.end, &inner, block, lines);
                for (rows, top) in rows.chunks_mut(BAND).zip((self.corner[0]..).step_by(BAND)) {
                    self.pack_left(top..top + rows.len(), &inner, band, lines);
                    let sweep =
                        Sweep { block, depth: inner.len(), columns: &columns, adds: self.adds || inner.start > 0 };
                    for (rows, left) in rows.chunks_mut(HEIGHT).zip(band.as_chunks().0.chunks(HEIGHT)) {
                        match rows.len() {
                            ..=2 => sweep.run::<2>(left, rows),
                            3..=4 => sweep.run::<4>(left, rows),
                            _ => sweep.run::<HEIGHT>(left, rows),
                        }
                    }
                }
            }
        }
    }

    /// Into rows of `DEPTH`, with one of zeros after an odd number.
    fn pack_left(&self, outer: Range<usize>, inner: &Range<usize>, band: &mut [f32], lines: &mut [f32]) {
        if outer.len() % 2 == 1 {
            band[outer.len() * DEPTH..][..inner.len()].fill(0.0);
        }
        if !self.left.lines_are_inner() {
            return transpose(self.left, inner.clone(), outer, band, DEPTH, lines);
        }
        for (row, index) in band.chunks_mut(DEPTH).zip(outer) {
            row[..inner.len()].copy_from_slice(self.left.line(index, inner.start, &mut lines[..inner.len()]));
        }
    }

    /// Into `[panels, depth, PANEL]`, with zeros past the last column.
    fn pack_right(&self, outer: Range<usize>, inner: &Range<usize>, block: &mut [f32], lines: &mut [f32]) {
        let (depth, whole) = (inner.len(), outer.len() / PANEL);
        block[whole * PANEL * depth..].fill(0.0);
        if self.right.lines_are_inner() {
            for (panel, own) in block.chunks_mut(PANEL * depth).zip(pieces(outer, PANEL)) {
                transpose(self.right, own, inner.clone(), panel, PANEL, lines);
            }
            return;
        }
        let block = block.as_chunks_mut::<PANEL>().0;
        for (k, index) in inner.clone().enumerate() {
            let (line, rest) = self.right.line(index, outer.start, &mut lines[..outer.len()]).as_chunks();
            line.iter().enumerate().for_each(|(panel, &piece)| block[panel * depth + k] = piece);
            if !rest.is_empty() {
                block[whole * depth + k][..rest.len()].copy_from_slice(rest);
            }
        }
    }

    fn by_lines(&self, rows: &mut [&mut [f32]], room: &mut [f32]) {
        let ([top, first], width, step) = (self.corner, rows[0].len(), LINE.min(self.depth));
        let (left, room) = room.split_at_mut(rows.len() * step);
        if !self.adds {
            rows.iter_mut().for_each(|row| row.fill(0.0));
        }
        for inner in pieces(0..self.depth, step) {
            for (left, index) in left.chunks_mut(step).zip(top..) {
                if self.left.lines_are_inner() {
                    left[..inner.len()].copy_from_slice(self.left.line(index, inner.start, &mut room[..inner.len()]));
                } else {
                    left.iter_mut().zip(inner.clone()).for_each(|(x, k)| *x = self.left.line(k, index, &mut [0.0])[0]);
                }
            }
            if let ([row], true) = (&mut *rows, self.right.lines_are_inner()) {
                self.right.add_dots([first, inner.start], &left[..inner.len()], &mut room[..inner.len()], row);
                continue;
            }
            if self.right.lines_are_inner() {
                vectorized!(simd => for column in 0..width {
                    let line = self.right.line(first + column, inner.start, &mut room[..inner.len()]);
                    for (at, row) in rows.iter_mut().enumerate() {
                        row[column] += dot(simd, &left[at * step..][..line.len()], line);
                    }
                });
                continue;
            }
            self.add_lines(&inner, left, rows, room);
        }
    }

    /// Adds multiples of the right factor's `inner` lines. Sums start again after `DEPTH` terms, since one long sum in
    /// `f32` would round its later terms away.
    fn add_lines(&self, inner: &Range<usize>, left: &[f32], rows: &mut [&mut [f32]], room: &mut [f32]) {
        let step = left.len() / rows.len();
        for columns in pieces(0..rows[0].len(), LINE) {
            let (room, sums) = room[..(rows.len() + 1) * columns.len()].split_at_mut(columns.len());
            vectorized!(for terms in pieces(0..inner.len(), DEPTH) {
                sums.fill(0.0);
                for k in terms {
                    let line = self.right.line(inner.start + k, self.corner[1] + columns.start, room);
                    for at in 0..rows.len() {
                        let (sums, left) = (&mut sums[at * line.len()..], left[at * step + k]);
                        sums.iter_mut().zip(line).for_each(|(sum, right)| *sum += left * right);
                    }
                }
                for (at, row) in rows.iter_mut().enumerate() {
                    row[columns.clone()].iter_mut().zip(&sums[at * room.len()..]).for_each(|(y, sum)| *y += sum);
                }
            });
        }
    }
}

fn pieces(all: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(size).map(move |start| start..all.end.min(start + size))
}

/// Writes `positions` of each of `lines` down a column of `out`, in squares of four.
fn transpose(
    from: &dyn Factor,
    lines: Range<usize>,
    positions: Range<usize>,
    out: &mut [f32],
    stride: usize,
    room: &mut [f32],
) {
    for four in pieces(lines.clone(), 4) {
        let (column, mut rooms) = (four.start - lines.start, room.chunks_mut(positions.len()).zip(four.clone()));
        let read: [&[f32]; 4] = std::array::from_fn(|_| {
            rooms.next().map_or(&[][..], |(room, index)| from.line(index, positions.start, room))
        });
        let [a, b, c, d] = read.map(|line| line.as_chunks::<4>().0);
        vectorized!(simd => for (square, (((a, b), c), d)) in a.iter().zip(b).zip(c).zip(d).enumerate() {
            let ac = f32x4::from_slice(simd, a).interleave(f32x4::from_slice(simd, c));
            let bd = f32x4::from_slice(simd, b).interleave(f32x4::from_slice(simd, d));
            let (top, bottom) = (ac.0.interleave(bd.0), ac.1.interleave(bd.1));
            let out = &mut out[4 * square * stride + column..][..3 * stride + 4];
            for (at, row) in [top.0, top.1, bottom.0, bottom.1].into_iter().enumerate() {
                row.store_slice(&mut out[at * stride..][..4]);
            }
        });
        for (line, column) in read.iter().zip(column..) {
            (4 * d.len()..line.len()).for_each(|at| out[at * stride + column] = line[at]);
        }
    }
}

/// A packed block, and where its sums go.
struct Sweep<'a> {
    block: &'a [f32],
    depth: usize,
    columns: &'a Range<usize>,
    adds: bool,
}

impl Sweep<'_> {
    #[inline(never)]
    fn run<const ROWS: usize>(&self, left: &[[f32; DEPTH]], rows: &mut [&mut [f32]]) {
        vectorized!(simd => self.run_on::<_, ROWS>(simd, left, rows));
    }

    /// AVX-512 has the registers for four panels at once, and needs them to keep its multipliers busy.
    #[inline(always)]
    fn run_on<S: Simd, const ROWS: usize>(&self, simd: S, left: &[[f32; DEPTH]], rows: &mut [&mut [f32]]) {
        let (panels, mut done) = (self.columns.len().div_ceil(PANEL), 0);
        while done < panels {
            done += match panels - done {
                4.. if S::f32s::LEN == PANEL => self.sum::<S, ROWS, 4>(simd, done, left, rows),
                2.. if S::f32s::LEN == PANEL => self.sum::<S, ROWS, 2>(simd, done, left, rows),
                _ => self.sum::<S, ROWS, 1>(simd, done, left, rows),
            };
        }
    }

    /// The microkernel, for so many panels from `first` on. It returns their number.
    #[inline(always)]
    fn sum<S: Simd, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        first: usize,
        left: &[[f32; DEPTH]],
        rows: &mut [&mut [f32]],
    ) -> usize {
        let (left, block, depth) = (&left[..ROWS], self.block.as_chunks::<PANEL>().0, self.depth.min(DEPTH));
        let mut panels = [block; PANELS];
        for (at, panel) in panels.iter_mut().enumerate() {
            *panel = &block[(first + at) * depth..][..depth];
        }
        let mut sums = [[f32x16::splat(simd, 0.0); PANELS]; ROWS];
        for k in 0..depth {
            for panel in 0..PANELS {
                let right = f32x16::from_slice(simd, &panels[panel][k]);
                for row in 0..ROWS {
                    sums[row][panel] = right.mul_add(left[row][k], sums[row][panel]);
                }
            }
        }
        // Constant indices keep the sums in registers.
        let start = self.columns.start + first * PANEL;
        for (at, sums) in sums.into_iter().enumerate() {
            let Some(row) = rows.get_mut(at).map(|row| &mut row[start..self.columns.end]) else { break };
            let Some(row) = row.get_mut(..PANELS * PANEL) else {
                store_edge(sums.map(|sums| sums.to_array()).as_flattened(), row, self.adds);
                continue;
            };
            for (panel, sums) in sums.into_iter().enumerate() {
                let row = &mut row[panel * PANEL..][..PANEL];
                if self.adds { f32x16::from_slice(simd, row) + sums } else { sums }.store_slice(row);
            }
        }
        PANELS
    }
}

#[inline(never)]
fn store_edge(sums: &[f32], row: &mut [f32], adds: bool) {
    row.iter_mut().zip(sums).for_each(|(y, &sum)| *y = if adds { *y + sum } else { sum });
}
