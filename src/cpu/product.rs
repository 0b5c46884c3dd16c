//! Batches of matrix products, cut into tiles for the threads. A sum is the same in any tile.

use smallvec::SmallVec;

use super::tile::{FEW_ROWS, HEIGHT, PANEL, WIDTH};
use super::{Cpu, Factor, Scratch, TASK, Tile};
use crate::error::Result;

/// Enough to repay the packing of a block many times over.
const MOST_HEIGHT: usize = 128 * HEIGHT;
/// What a product costs however small it is.
const SETUP: usize = 256;

impl Cpu {
    /// `count` products of `[height, depth]` and `[depth, width]`, whose factors are `factors(product)`.
    pub fn multiply<L: Factor, R: Factor>(
        &self,
        [count, height, width]: [usize; 3],
        depth: usize,
        factors: impl Fn(usize) -> (L, R) + Sync,
    ) -> Result<Scratch<f32>> {
        self.multiply_each([count, height, width], depth, &|product, run| {
            let (left, right) = factors(product);
            // A column lies as a row does, and one row needs no packing.
            if width == 1 { run(&right, &left) } else { run(&left, &right) }
        })
    }

    /// The part of [`Self::multiply`] that is compiled once.
    fn multiply_each(
        &self,
        [count, height, width]: [usize; 3],
        depth: usize,
        with: WithFactors,
    ) -> Result<Scratch<f32>> {
        let (height, width) = if width == 1 { (1, height) } else { (height, width) };
        let mut y = self.scratch::<f32>(count * height * width)?;
        // Few rows wait for the right factor, and many do sixteen terms in a cycle.
        let cost = (count * width).saturating_mul(depth).saturating_mul(height.max(8)) / 16;
        let multiply = |product: usize, corner: [usize; 2], rows: &mut [&mut [f32]], room: &mut [f32]| {
            with(product, &mut |left, right| Tile { left, right, corner, depth, adds: false }.fill(height, rows, room))
        };
        // Small products share a task and its scratch.
        if let together @ 2.. = TASK / (cost / count + SETUP) {
            let tasks = y.chunks_mut(together * height * width).zip((0..).step_by(together));
            self.for_each(cost + count * SETUP, tasks, |(y, first)| {
                let mut room = self.scratch(Tile::room([height, width], depth))?;
                for (y, product) in y.chunks_mut(height * width).zip(first..) {
                    multiply(product, [0; 2], &mut SmallVec::<[_; 8]>::from_iter(y.chunks_mut(width)), &mut room);
                }
                Ok(())
            })?;
            return Ok(y);
        }
        let [tile_height, tile_width] = self.tile_size([count, height, width], cost);
        let tiles = y.chunks_mut(height * width).enumerate().flat_map(|(product, y)| {
            y.chunks_mut(tile_height * width).zip((0..).step_by(tile_height)).flat_map(move |(band, top)| {
                let mut rows: SmallVec<[_; 8]> = band.chunks_mut(width).map(|row| row.chunks_mut(tile_width)).collect();
                (0..width).step_by(tile_width).map(move |left| {
                    (product, [top, left], rows.iter_mut().flat_map(Iterator::next).collect::<SmallVec<[_; 8]>>())
                })
            })
        });
        self.for_each(cost, tiles, |(product, corner, mut rows)| {
            multiply(product, corner, &mut rows, &mut self.scratch(Tile::room([height, tile_width], depth))?);
            Ok(())
        })?;
        Ok(y)
    }

    /// The largest tiles that the threads can share evenly. Their widths are whole strips of quantised weights.
    fn tile_size(&self, [count, height, width]: [usize; 3], cost: usize) -> [usize; 2] {
        let threads = self.threads().min(cost / TASK).max(1);
        let (mut bands, mut strips) =
            (height.div_ceil(MOST_HEIGHT), if height <= FEW_ROWS { 1 } else { width.div_ceil(WIDTH) });
        loop {
            let size =
                [height.div_ceil(bands).next_multiple_of(HEIGHT), width.div_ceil(strips).next_multiple_of(2 * PANEL)];
            let tiles = count * height.div_ceil(size[0]) * width.div_ceil(size[1]);
            if tiles.is_multiple_of(threads) || tiles >= 8 * threads || size[0].max(size[1]) <= 2 * PANEL {
                return size;
            }
            *(if size[0] > size[1] { &mut bands } else { &mut strips }) += 1;
        }
    }
}

/// Calls back with the factors of a product.
type WithFactors<'a> = &'a (dyn Fn(usize, &mut dyn FnMut(&dyn Factor, &dyn Factor)) + Sync);
