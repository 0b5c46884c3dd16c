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
#[doc(hidden)]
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

        let compiled = raw.scoped(|| compile(&raw.device, &source, &layout, matches!(shader, Shader::File(_))));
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

/// `is_own` is for the kernels of `shaders/`, which hold no text from users. They do without two of wgpu's guards: a
/// counter in every loop, which takes a third of a reduction's time on lavapipe, and zeroed workgroup memory, which
/// they always write before they read, and which Mesa's GL takes twenty seconds to compile.
fn compile(device: &wgpu::Device, source: &ShaderSource, layout: &BindLayout, is_own: bool) -> wgpu::ComputePipeline {
    let label = Some(source.name.as_str());
    let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl((&source.wgsl).into()) };
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: !is_own, ..wgpu::ShaderRuntimeChecks::checked() };
    // SAFETY: bounds checks stay on, so all that this asks is that every loop ends. Each loop in `shaders/` moves a
    // counter towards a constant or a size from the host, whatever the tensors hold.
    #[expect(unsafe_code)]
    let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout.pipeline),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: !is_own,
            ..Default::default()
        },
        cache: None,
    })
}
