//! What bare wgpu reaches on the same adapter.

use wspore::{DType, Device, Tensor};

use crate::common::Outcome;
use crate::common::data::{Elements, Input};
use crate::common::options::Options;
use crate::common::suite::elements;
use crate::common::timing::warm_ms;

/// The elements that one row of the add's grid covers: 1,024 groups of 256 `vec4`s.
const GRID_ROW: usize = 1 << 20;

/// Rates in GB/s, counting bytes read and written.
pub struct Ceilings {
    pub add: f64,
    pub copy: f64,
}

impl Ceilings {
    /// `None` on the host.
    pub fn measure(device: &Device, options: &Options) -> Outcome<Option<Self>> {
        let Some((gpu, queue)) = device.wgpu() else { return Ok(None) };
        let fitting = gpu.limits().max_storage_buffer_binding_size as usize / 4 / GRID_ROW * GRID_ROW;
        let count = elements(options.size).min(fitting);
        let Elements::Floats(x) = Input::floats(&[count]).elements(0) else { return Err("expected floats".into()) };
        let buffer = || Tensor::new([count], &x, device)?.to_buffer();
        let buffers = [buffer()?, buffer()?, buffer()?];
        let bytes = 4 * count as u64;

        // Gives the rate of `encode`, which moves this many buffers and leaves `factor` times `x` in the last.
        let rate = |moved: u64, factor: f32, encode: &dyn Fn(&mut wgpu::CommandEncoder)| -> Outcome<f64> {
            let ms = warm_ms(options, |calls| {
                let mut encoder = gpu.create_command_encoder(&Default::default());
                (0..calls).for_each(|_| encode(&mut encoder));
                queue.submit([encoder.finish()]);
                gpu.poll(wgpu::PollType::wait_indefinitely())?;
                Ok(())
            })?;
            let result = Tensor::from_buffer([count], DType::F32, &buffers[2], device)?.to_vec::<f32>()?;
            if result.iter().zip(&x).any(|(result, x)| *result != factor * x) {
                return Err("bare wgpu gave a wrong result".into());
            }
            Ok((moved * bytes) as f64 / ms / 1e6)
        };

        let (pipeline, bind_group) = add_pipeline(&gpu, &buffers);
        let add = rate(3, 2.0, &|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bind_group, &[]);
            pass.dispatch_workgroups(1024, (count / GRID_ROW) as u32, 1);
        })?;
        let copy = rate(2, 1.0, &|encoder| encoder.copy_buffer_to_buffer(&buffers[0], 0, &buffers[2], 0, bytes))?;
        Ok(Some(Self { add, copy }))
    }
}

fn add_pipeline(gpu: &wgpu::Device, buffers: &[wgpu::Buffer]) -> (wgpu::ComputePipeline, wgpu::BindGroup) {
    let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &gpu.create_shader_module(wgpu::include_wgsl!("add.wgsl")),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let entries: Vec<_> = (0..)
        .zip(buffers)
        .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
        .collect();
    let layout = &pipeline.get_bind_group_layout(0);
    let bind_group = gpu.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
    (pipeline, bind_group)
}
