//! The pipeline cache.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Tally;
use super::scope::Raw;
use crate::error::Result;
use crate::kernel::{Shader, validate};
use crate::sync::next_id;

/// The WGSL of one pipeline, as the driver was given it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShaderSource {
    /// The kernel's function, or the elementwise functions of a fused group.
    pub name: String,
    /// A whole module with one entry point.
    pub wgsl: String,
}

pub(super) struct Pipeline {
    pub id: u64,
    pub raw: wgpu::ComputePipeline,
    pub layout: Arc<BindLayout>,
    pub source: ShaderSource,
}

/// Pipelines with the same kinds of bindings share one of these, and so share bind groups.
pub(super) struct BindLayout {
    pub id: u64,
    pub raw: wgpu::BindGroupLayout,
    pipeline: wgpu::PipelineLayout,
}

#[derive(Default)]
pub(super) struct Pipelines {
    built: FxHashMap<Shader, Arc<Pipeline>>,
    /// By whether each storage binding is written.
    layouts: FxHashMap<Vec<bool>, Arc<BindLayout>>,
}

impl Pipelines {
    pub fn get(&mut self, shader: &Shader, raw: &Raw, tally: &Tally) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = self.built.get(shader) {
            return Ok(pipeline.clone());
        }
        let source = ShaderSource { name: shader.name(), wgsl: shader.assemble() };
        let layout = self.layout(shader, raw)?;
        let label = Some(source.name.as_str());
        let compiled = raw.scoped(|| {
            let text = wgpu::ShaderSource::Wgsl(source.wgsl.as_str().into());
            raw.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&layout.pipeline),
                module: &raw.device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source: text }),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            })
        });
        // wgpu's error for a bad shader has no detail, so naga is asked for it.
        let compiled = compiled.map_err(|error| validate(&source.wgsl).err().unwrap_or(error))?;
        tally.pipelines.add(1);
        let pipeline = Arc::new(Pipeline { id: next_id(), raw: compiled, layout, source });
        self.built.insert(shader.clone(), pipeline.clone());
        Ok(pipeline)
    }

    pub fn sources(&self) -> Vec<ShaderSource> {
        let mut built: Vec<_> = self.built.values().collect();
        built.sort_by_key(|pipeline| pipeline.id);
        built.into_iter().map(|pipeline| pipeline.source.clone()).collect()
    }

    fn layout(&mut self, shader: &Shader, raw: &Raw) -> Result<Arc<BindLayout>> {
        let writes = shader.writes();
        if let Some(layout) = self.layouts.get(&writes) {
            return Ok(layout.clone());
        }
        let storage = writes.iter().map(|writes| wgpu::BufferBindingType::Storage { read_only: !writes });
        let entries: Vec<_> = (0..)
            .zip(std::iter::once(wgpu::BufferBindingType::Uniform).chain(storage))
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
                count: None,
            })
            .collect();
        let layout = raw.scoped(|| {
            let group = raw
                .device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
            let descriptor =
                wgpu::PipelineLayoutDescriptor { label: None, bind_group_layouts: &[Some(&group)], immediate_size: 0 };
            Arc::new(BindLayout { id: next_id(), pipeline: raw.device.create_pipeline_layout(&descriptor), raw: group })
        })?;
        self.layouts.insert(writes, layout.clone());
        Ok(layout)
    }
}
