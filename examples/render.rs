//! An application with its own wgpu device draws stars that tensors move, with no copy in either direction.
//!
//! `cargo run --example render -- [OUT.png]`

use std::error::Error;
use std::f32::consts::TAU;
use std::sync::{Arc, mpsc};

use image::RgbaImage;
use wspore::DeviceOptions;
use wspore::prelude::*;
use wspore::wgpu::{self, BufferUsages, util::DeviceExt};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The sides of the picture and of a star, in pixels.
const SIDE: u32 = 512;
const STAR: u32 = 6;
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;

const SHADER: &str = "
override side: f32;
override star: f32;

struct Corner { @builtin(position) at: vec4f, @location(0) colour: vec3f }

@vertex
fn corner(@builtin(vertex_index) index: u32, @location(0) centre: vec2f, @location(1) colour: vec3f) -> Corner {
    let pixel = round((centre + 1.0) * side / 2.0) + (vec2f(vec2(index % 2, index / 2)) - 0.5) * star;
    return Corner(vec4((2.0 * pixel / side - 1.0) * vec2(1.0, -1.0), 0.0, 1.0), colour);
}

@fragment
fn paint(@location(0) colour: vec3f) -> @location(0) vec4f {
    return vec4(colour, 1.0);
}";

fn main() -> Result<()> {
    let out = std::env::args_os().nth(1).unwrap_or("stars.png".into());

    // The application's own device, error handler and buffer.
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let (report, errors) = mpsc::channel();
    gpu.on_uncaptured_error(Arc::new(move |error: wgpu::Error| _ = report.send(error.to_string())));
    let rings = (0..13).map(|ring| 0.2 + 0.06 * ring as f32);
    let orbits: Vec<_> = rings.flat_map(|radius| (0..24).map(move |arm| [radius, TAU * arm as f32 / 24.0])).collect();
    let buffer = gpu.create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: Some("orbits"),
        contents: bytemuck::cast_slice(&orbits),
        usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC,
    });
    let renderer = Renderer::new(&gpu, &queue);

    let device = Device::from_wgpu(&gpu, &queue, DeviceOptions::default())?;
    println!("adapter: {device}");
    let shared = Tensor::from_buffer([orbits.len(), 2], DType::F32, &buffer, &device)?;
    let mut picture = RgbaImage::default();
    for time in [0.0, 0.5, 1.0, 1.5] {
        // `to_buffer` submits the ops, so the render pass that follows sees their result.
        renderer.draw(&stars(&shared, time)?.to_buffer()?, orbits.len() as u32);
        picture = renderer.read()?;
        errors.try_recv().map_or(Ok(()), Err)?;
        check(&picture, &orbits, time)?;
    }

    // The handler is still the application's: it hears of the application's mistakes.
    queue.write_buffer(&buffer, 0, &[0; 4]);
    errors.try_recv().map_err(|_| "the handler missed a write to a buffer without COPY_DST")?;

    picture.save(&out).map_err(|error| format!("{}: {error}", out.display()))?;
    println!("{} stars are in place in every frame; wrote {}", orbits.len(), out.display());
    Ok(())
}

/// From rows of `[radius, angle]` to rows of `[x, y, red, green, blue]`. Outer stars turn faster.
fn stars(orbits: &Tensor, time: f32) -> wspore::Result<Tensor> {
    let radius = orbits.i((.., 0))?;
    let angle = (orbits.i((.., 1))? + &radius * time)?;
    let (x, y) = ((&radius * angle.cos())?, (&radius * angle.sin())?);
    Tensor::stack(&[x, y, (1.0 - &radius)?, radius.full_like(0.6)?, radius], 1)
}

/// Each star is where plain Rust puts it, in its colour, and nothing else is drawn.
fn check(picture: &RgbaImage, orbits: &[[f32; 2]], time: f32) -> Result<()> {
    for &[radius, angle] in orbits {
        let (sin, cos) = (angle + radius * time).sin_cos();
        let [x, y] = [cos, sin].map(|unit| ((radius * unit + 1.0) * SIDE as f32 / 2.0) as u32);
        let (got, want) = (picture[(x, y)].0, [1.0 - radius, 0.6, radius].map(|part| (255.0 * part).round() as u8));
        if got.iter().zip(want).any(|(got, want)| got.abs_diff(want) > 1) {
            return Err(format!("at time {time}, pixel ({x}, {y}) is {got:?}, and should be {want:?}").into());
        }
    }
    let lit = picture.pixels().filter(|pixel| pixel.0 != [0, 0, 0, 255]).count();
    let want = orbits.len() * STAR.pow(2) as usize;
    if lit == want { Ok(()) } else { Err(format!("at time {time}, {lit} pixels are lit, and {want} should be").into()) }
}

/// Plain wgpu, which knows nothing of tensors.
struct Renderer<'a> {
    gpu: &'a wgpu::Device,
    queue: &'a wgpu::Queue,
    pipeline: wgpu::RenderPipeline,
    target: wgpu::Texture,
}

impl<'a> Renderer<'a> {
    fn new(gpu: &'a wgpu::Device, queue: &'a wgpu::Queue) -> Self {
        let source = wgpu::ShaderSource::Wgsl(SHADER.into());
        let module = &gpu.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let constants = &[("side", SIDE.into()), ("star", STAR.into())];
        let options = wgpu::PipelineCompilationOptions { constants, ..Default::default() };
        let star = wgpu::VertexBufferLayout {
            array_stride: size_of::<[f32; 5]>() as u64,
            step_mode: wgpu::VertexStepMode::Instance,
            attributes: &wgpu::vertex_attr_array![0 => Float32x2, 1 => Float32x3],
        };
        let pipeline = gpu.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: options.clone(),
                buffers: &[Some(star)],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: options,
                targets: &[Some(FORMAT.into())],
            }),
            primitive: wgpu::PrimitiveState { topology: wgpu::PrimitiveTopology::TriangleStrip, ..Default::default() },
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        let target = gpu.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width: SIDE, height: SIDE, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        Self { gpu, queue, pipeline, target }
    }

    fn draw(&self, stars: &wgpu::Buffer, count: u32) {
        let mut encoder = self.gpu.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(wgpu::RenderPassColorAttachment {
                view: &self.target.create_view(&Default::default()),
                depth_slice: None,
                resolve_target: None,
                ops: wgpu::Operations { load: wgpu::LoadOp::Clear(wgpu::Color::BLACK), store: wgpu::StoreOp::Store },
            })],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_vertex_buffer(0, stars.slice(..));
        pass.draw(0..4, 0..count);
        drop(pass);
        self.queue.submit([encoder.finish()]);
    }

    /// Stands in for presenting to a window.
    fn read(&self) -> Result<RgbaImage> {
        let buffer = &self.gpu.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: (4 * SIDE * SIDE).into(),
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * SIDE), ..Default::default() };
        let mut encoder = self.gpu.create_command_encoder(&Default::default());
        encoder.copy_texture_to_buffer(
            self.target.as_image_copy(),
            wgpu::TexelCopyBufferInfo { buffer, layout },
            self.target.size(),
        );
        self.queue.submit([encoder.finish()]);
        let (done, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |outcome| _ = done.send(outcome));
        self.gpu.poll(wgpu::PollType::wait_indefinitely())?;
        mapped.recv()??;
        Ok(RgbaImage::from_raw(SIDE, SIDE, buffer.get_mapped_range(..)?.to_vec()).ok_or("the picture is too short")?)
    }
}
