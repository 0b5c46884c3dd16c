//! The CPU device: its memory, its threads, and the loops that ops share. Every loop cuts its sums at sizes that depend
//! on shapes alone, so results do not depend on the number of threads.

mod array;
mod call;
mod copy;
mod factor;
mod lane;
mod map;
pub(crate) mod math;
mod pool;
mod product;
mod rows;
mod threads;
mod tile;
mod undo;
mod walk;

use std::sync::Arc;

pub(crate) use array::{Contiguous, CpuArray, by_size};
pub(crate) use call::{Computed, CpuCall, computed};
pub(crate) use factor::{Factor, Matrix, MatrixStack, ViewRows};
pub(crate) use lane::{Elements, Lane, Reader};
pub(crate) use map::{Loop, each};
pub(crate) use math::vectorized;
use pool::MemoryPool;
pub(crate) use pool::{MemoryUse, Scratch};
pub(crate) use threads::TASK;
use threads::Threads;
pub(crate) use tile::Tile;
pub(crate) use undo::Overwritten;
pub(crate) use walk::{Strided, ViewWalk};

use crate::error::Result;

pub(crate) struct Cpu {
    pool: Arc<MemoryPool>,
    threads: Threads,
    pub verifies: bool,
}

impl Cpu {
    pub fn new(threads: usize, verifies: bool, poisons: bool) -> Self {
        Self { pool: Arc::new(MemoryPool::new(poisons)), threads: Threads::new(threads), verifies }
    }

    pub fn threads(&self) -> usize {
        self.threads.count
    }

    pub fn usage(&self) -> MemoryUse {
        self.pool.usage()
    }

    pub fn trim(&self) {
        self.pool.trim();
    }

    /// Room for `count` elements, which hold whatever was there before.
    pub fn scratch<T: bytemuck::Pod>(&self, count: usize) -> Result<Scratch<T>> {
        self.pool.take(count)
    }

    /// Runs every task, on several threads if their `cost`, in about a cycle each, is worth it.
    pub fn for_each<T>(
        &self,
        cost: usize,
        tasks: impl Iterator<Item = T> + Send,
        run: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        self.threads.for_each(cost, tasks, run)
    }
}
