//! The pipeline cache, which compiles outside the device's lock.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::adapter::name_of;
use super::scope::Raw;
use super::{DeviceOptions, Tally, f16_probe};
use crate::error::{Error, ErrorKind, Result, error};
use crate::program::Target;
use crate::sync::{lock, next_id};
use crate::wgsl::{Shader, encodes_f16, loosen, validate, with_native_f16};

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

/// Empty until its shader has compiled, and locked meanwhile, so that other threads wait for that one compile.
type PipelineCell = Arc<Mutex<Option<Arc<Pipeline>>>>;

pub(super) struct Pipelines {
    raw: Raw,
    tally: Arc<Tally>,
    options: DeviceOptions,
    target: Target,
    /// Whether the adapter's own conversion to `f16` is used, once a shader has asked.
    native_f16: OnceLock<bool>,
    cells: Mutex<FxHashMap<Shader, PipelineCell>>,
    /// By whether each storage binding is written.
    layouts: Mutex<FxHashMap<Vec<bool>, Arc<BindLayout>>>,
}

impl Pipelines {
    pub fn new(raw: Raw, tally: Arc<Tally>, options: DeviceOptions, target: Target) -> Self {
        let (native_f16, cells, layouts) = Default::default();
        Self { raw, tally, options, target, native_f16, cells, layouts }
    }

    /// The text of `shader` for this adapter. The first that rounds to `f16` waits for the probe.
    pub fn assemble(&self, shader: &Shader) -> String {
        let wgsl = shader.assemble();
        let may_change = !matches!(shader, Shader::User(_)) && encodes_f16(&wgsl);
        if may_change && *self.native_f16.get_or_init(|| self.probe_f16()) { with_native_f16(&wgsl) } else { wgsl }
    }

    /// A browser cannot wait for the answer.
    fn probe_f16(&self) -> bool {
        let can_run = self.raw.device.features().contains(wgpu::Features::SHADER_F16) && !cfg!(target_family = "wasm");
        let build = |shader: &Shader| Ok(self.build(shader, with_native_f16(&shader.assemble()))?.raw);
        let passes = || f16_probe::rounds_to_nearest(&self.raw, &self.target, build).unwrap_or(false);
        can_run && self.options.native_f16.unwrap_or_else(passes)
    }

    /// The pipeline of each shader. Those that are new compile side by side, since FXC takes seconds over a large one.
    pub fn get<'a>(&self, shaders: impl Iterator<Item = &'a Shader>) -> SmallVec<[Result<Arc<Pipeline>>; 2]> {
        let mut missing = Vec::<(&Shader, PipelineCell)>::new();
        let mut cells = lock(&self.cells);
        let wanted: SmallVec<[_; 2]> = shaders
            .map(|shader| {
                let known = cells.get(shader).cloned();
                let cell = known.unwrap_or_else(|| {
                    let cell = cells.entry(shader.clone()).or_default();
                    missing.push((shader, cell.clone()));
                    cell.clone()
                });
                (shader, cell)
            })
            .collect();
        drop(cells);
        // GL has one context, and a browser one thread.
        if missing.len() > 1 && !self.raw.is_gl && !cfg!(target_family = "wasm") {
            self.build_side_by_side(&missing);
        }
        wanted.iter().map(|(shader, cell)| self.built(shader, cell)).collect()
    }

    /// A shader that fails here, or that no thread can be had for, is left to the caller to build.
    fn build_side_by_side(&self, missing: &[(&Shader, PipelineCell)]) {
        let queue = Mutex::new(missing.iter());
        let work =
            || std::iter::from_fn(|| lock(&queue).next()).for_each(|(shader, cell)| _ = self.built(shader, cell));
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(missing.len());
        std::thread::scope(|scope| {
            // Drivers' compilers recurse deeply, so each thread gets the stack of a main thread.
            (1..threads).for_each(|_| _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work));
            work();
        });
    }

    /// A failure is not kept, so the next call tries again.
    fn built(&self, shader: &Shader, cell: &PipelineCell) -> Result<Arc<Pipeline>> {
        let mut cell = lock(cell);
        match &*cell {
            Some(pipeline) => Ok(pipeline.clone()),
            None => Ok(cell.insert(Arc::new(self.build(shader, self.assemble(shader))?)).clone()),
        }
    }

    fn build(&self, shader: &Shader, wgsl: String) -> Result<Pipeline> {
        let source = ShaderSource { name: shader.name(), wgsl };
        let layout = self.layout(shader)?;
        let mut wgsl = source.wgsl.clone();
        if let Some((from, to)) = self.options.spoiled {
            wgsl = wgsl.replace(from, to);
        }
        if self.options.loose == Some(true) {
            wgsl = loosen(&wgsl)?;
        }
        if let Some(folder) = &self.options.shader_folder {
            save(folder, &source.name, &wgsl).map_err(|error| error!(Io, "{}: {error}", folder.display()))?;
        }
        let is_own = matches!(shader, Shader::File(_));
        let compiled = self.raw.scoped(|| compile(&self.raw.device, &source.name, &wgsl, &layout, is_own));
        // wgpu's error for a bad shader has no detail, so naga is asked for it.
        let raw = compiled.map_err(|error| self.refusal(&source.name, validate(&wgsl).err().unwrap_or(error)))?;
        self.tally.pipelines.add(1);
        Ok(Pipeline { id: next_id(), raw, layout, source })
    }

    fn refusal(&self, kernel: &str, cause: Error) -> Error {
        let driver = name_of(&self.raw.device.adapter_info());
        match cause.kind() {
            ErrorKind::DeviceLost => cause,
            kind => Error::new(kind, cause.op(), format!("{driver} refused the shader {kernel}: {}", cause.message())),
        }
    }

    pub fn sources(&self) -> Vec<ShaderSource> {
        let cells: Vec<_> = lock(&self.cells).values().cloned().collect();
        let mut built: Vec<_> = cells.iter().filter_map(|cell| lock(cell).clone()).collect();
        built.sort_by_key(|pipeline| pipeline.id);
        built.into_iter().map(|pipeline| pipeline.source.clone()).collect()
    }

    fn layout(&self, shader: &Shader) -> Result<Arc<BindLayout>> {
        let (writes, raw, mut layouts) = (shader.writes(), &self.raw, lock(&self.layouts));
        if let Some(layout) = layouts.get(&writes) {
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
        layouts.insert(writes, layout.clone());
        Ok(layout)
    }
}

/// The file is named by a hash of its text too, so that devices and runs that build one shader write one file.
fn save(folder: &Path, name: &str, wgsl: &str) -> std::io::Result<()> {
    let name: String = name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(wgsl);
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join(format!("{name}-{hash:016x}.wgsl")), wgsl)
}

/// `is_own` is for the kernels of `shaders/`, which hold no text from users. They do without two of wgpu's guards: a
/// counter in every loop, which takes a third of a reduction's time on lavapipe, and zeroed workgroup memory, which
/// they always write before they read, and which Mesa's GL takes twenty seconds to compile.
fn compile(device: &wgpu::Device, name: &str, wgsl: &str, layout: &BindLayout, is_own: bool) -> wgpu::ComputePipeline {
    let label = Some(name);
    let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(wgsl.into()) };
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
