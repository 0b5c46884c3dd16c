//! The cache of bind groups.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Tally;
use super::executable::Dispatch;
use super::pool::Allocation;
use super::scope::Raw;
use crate::error::Result;

/// Some drivers map memory for each bind group, and a process may have only 65,530 mappings.
const MAX_BIND_GROUPS: usize = 4096;

/// A layout, the size of the parameters, and `(allocation, start, size)` for each binding.
#[derive(PartialEq, Eq, Hash)]
struct Key(u64, usize, SmallVec<[(u64, u64, u64); 6]>);

pub(super) struct BindGroups {
    /// The parameters and fault records of every dispatch. One of each is enough, because submissions run in order.
    pub params: wgpu::Buffer,
    pub records: wgpu::Buffer,
    binding_bytes: u64,
    cached: FxHashMap<Key, Arc<wgpu::BindGroup>>,
}

impl BindGroups {
    pub fn new(params: wgpu::Buffer, records: wgpu::Buffer, binding_bytes: u64) -> Self {
        Self { params, records, binding_bytes, cached: FxHashMap::default() }
    }

    pub fn get(
        &mut self,
        dispatch: &Dispatch,
        allocations: &[&Allocation],
        raw: &Raw,
        tally: &Tally,
    ) -> Result<Arc<wgpu::BindGroup>> {
        let ranges = dispatch.ranges.iter().zip(allocations).map(|(range, allocation)| {
            (allocation.id, range.start, range.bytes.unwrap_or(self.binding_bytes).min(allocation.size - range.start))
        });
        let layout = &dispatch.pipeline.layout;
        let key = Key(layout.id, dispatch.params.len(), ranges.collect());
        if let Some(group) = self.cached.get(&key) {
            return Ok(group.clone());
        }
        let bind = |buffer, offset, size| wgpu::BufferBinding { buffer, offset, size: wgpu::BufferSize::new(size) };
        let storage = allocations.iter().zip(&key.2).map(|(allocation, key)| bind(&allocation.raw, key.1, key.2));
        let buffers = std::iter::once(bind(&self.params, 0, 4 * dispatch.params.len() as u64))
            .chain(storage)
            .chain(dispatch.checked_op.as_ref().map(|_| self.records.as_entire_buffer_binding()));
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &layout.raw, entries: &entries };
        let group = Arc::new(raw.scoped(|| raw.device.create_bind_group(&descriptor))?);
        tally.bind_groups.add(1);
        if self.cached.len() >= MAX_BIND_GROUPS {
            self.cached.clear();
        }
        // A run may still use an allocation that the pool has dropped, which the cache must not keep alive.
        if !allocations.iter().any(|allocation| allocation.is_dropped.load(Ordering::Relaxed)) {
            self.cached.insert(key, group.clone());
        }
        Ok(group)
    }

    /// Drops the bind groups that keep these allocations alive.
    pub fn forget(&mut self, allocations: &[u64]) {
        if !allocations.is_empty() {
            self.cached.retain(|key, _| !key.2.iter().any(|(allocation, ..)| allocations.contains(allocation)));
        }
    }
}
