//! Sending bytes to the device, through a staging belt of our own. `Queue::write_buffer` would lose the device if it
//! found no room for its staging buffer, whereas failing to create one here is an ordinary error.

use std::sync::{Arc, Mutex};

use super::scope::Raw;
use crate::error::Result;
use crate::sync::lock;

/// The writes of one submission, and the spare staging buffers, which keep a steady loop from creating any.
#[derive(Default)]
pub(super) struct Uploads {
    /// Mapped, each with how much of it is used.
    open: Vec<(wgpu::Buffer, u64)>,
    writes: Vec<Write>,
    spares: Arc<Mutex<Vec<wgpu::Buffer>>>,
}

struct Write {
    from: (wgpu::Buffer, u64),
    to: (wgpu::Buffer, u64),
    bytes: u64,
}

impl Uploads {
    /// The size of the buffers that small writes share, and that are used again.
    const SHARED: u64 = 512 << 10;
    const MOST_SPARES: usize = 8;

    /// The staging memory that the submission holds.
    pub fn bytes(&self) -> u64 {
        self.open.iter().map(|(buffer, _)| buffer.size()).sum()
    }

    /// Queues a write of `bytes`, padded with zeros to whole words, at `start` in `to`.
    pub fn write(&mut self, raw: &Raw, to: &wgpu::Buffer, start: u64, bytes: &[u8]) -> Result<()> {
        let size = bytes.len().next_multiple_of(4) as u64;
        if size == 0 {
            return Ok(());
        }
        if self.open.last().is_none_or(|(buffer, used)| used + size > buffer.size()) {
            let spare = (size <= Self::SHARED).then(|| lock(&self.spares).pop()).flatten();
            let usage = wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC;
            self.open.push((spare.map_or_else(|| raw.buffer(size.max(Self::SHARED), usage), Ok)?, 0));
        }
        let last = self.open.len() - 1;
        let (buffer, used) = &mut self.open[last];
        let mut view = buffer.get_mapped_range_mut(*used..*used + size).map_err(|error| raw.lose(error))?;
        view.slice(..bytes.len()).copy_from_slice(bytes);
        view.slice(bytes.len()..).fill(0);
        self.writes.push(Write { from: (buffer.clone(), *used), to: (to.clone(), start), bytes: size });
        *used += size.next_multiple_of(wgpu::MAP_ALIGNMENT);
        Ok(())
    }

    pub fn encode(&mut self, encoder: &mut wgpu::CommandEncoder) {
        self.open.iter().for_each(|(buffer, _)| buffer.unmap());
        for Write { from, to, bytes } in self.writes.drain(..) {
            encoder.copy_buffer_to_buffer(&from.0, from.1, &to.0, to.1, bytes);
        }
    }

    /// Once the latest submission has run, its shared buffers become spares.
    pub fn recall(&mut self) {
        let shared = self.open.drain(..).map(|(buffer, _)| buffer).filter(|buffer| buffer.size() == Self::SHARED);
        for buffer in shared {
            let spares = self.spares.clone();
            buffer.clone().map_async(wgpu::MapMode::Write, .., move |mapped| {
                let mut spares = lock(&spares);
                if mapped.is_ok() && spares.len() < Self::MOST_SPARES {
                    spares.push(buffer);
                }
            });
        }
    }
}
