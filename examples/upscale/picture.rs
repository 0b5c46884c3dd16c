//! A picture on the host, which goes to the device a tile at a time, so that device memory does not grow with it.

use std::ops::Range;

use wspore::{DType, Device, Result, Tensor};

/// The halo: a tile travels with this many of its neighbours' pixels on each side, so that it leaves no seam.
pub const MARGIN: usize = 2;

pub struct Picture {
    pub height: usize,
    pub width: usize,
    /// 3 for RGB, or 4 for RGBA.
    pub channels: usize,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Tile {
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

/// Covers `rows` with tiles of `side` by `side`, and smaller ones at the far edges.
pub fn tiles(rows: Range<usize>, width: usize, side: usize) -> Vec<Tile> {
    let split = |span: Range<usize>| span.clone().step_by(side).map(move |first| (first, side.min(span.end - first)));
    let row = |(top, height)| split(0..width).map(move |(left, width)| Tile { top, left, height, width });
    split(rows).flat_map(row).collect()
}

impl Picture {
    /// Tiles of one size with their margins, one below the other, as `[rows, columns, channels]` from 0 to 1. They are
    /// measured in blocks of `block` by `block` pixels, and past the picture's edge the outermost blocks repeat.
    pub fn upload(&self, tiles: &[Tile], block: usize, device: &Device) -> Result<Tensor> {
        let sources = |first: usize, count: usize, size: usize| {
            let blocks =
                (first..first + count + 2 * MARGIN).map(move |at| at.saturating_sub(MARGIN).min(size / block - 1));
            blocks.flat_map(move |at| at * block..(at + 1) * block)
        };
        let mut bytes = Vec::new();
        for tile in tiles {
            for row in sources(tile.top, tile.height, self.height) {
                for column in sources(tile.left, tile.width, self.width) {
                    bytes.extend_from_slice(&self.bytes[self.offset(row, column)..][..self.channels]);
                }
            }
        }
        let [rows, columns] = [tiles[0].height, tiles[0].width].map(|size| block * (size + 2 * MARGIN));
        Tensor::new([tiles.len() * rows, columns, self.channels], bytes, device)?.cast(DType::F32)? / 255.0
    }

    /// Stores `pixels`, `[rows, columns, channels]` from 0 to 1, with their first at `top` and `left`.
    pub async fn download(&mut self, pixels: &Tensor, top: usize, left: usize) -> Result<()> {
        let bytes = (pixels * 255.0)?.round()?.cast(DType::U8)?.to_vec_async().await?;
        for (row, line) in bytes.chunks(pixels.shape()[1] * self.channels).enumerate() {
            let start = self.offset(top + row, left);
            self.bytes[start..][..line.len()].copy_from_slice(line);
        }
        Ok(())
    }

    fn offset(&self, row: usize, column: usize) -> usize {
        (row * self.width + column) * self.channels
    }
}
