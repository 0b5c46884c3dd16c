//! Finds out whether an adapter's own conversion to `f16` rounds as IEEE 754 does. No graphics API promises that: a
//! driver may truncate, flush subnormals, or clamp what overflows.

use half::f16;

use super::readback::{Staging, block_on};
use super::scope::Raw;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, TensorType};
use crate::program::{Fusion, Grid, Launch, Operand, Program, Target};
use crate::wgsl::{ParamsHeader, Shader, Snippet};

/// Casts [`samples`] with the pipelines that `build` makes: into a buffer, and there and back within a shader. It uses
/// buffers and submits of its own, so the pool, the queued work and any profile see nothing of it.
pub(super) fn rounds_to_nearest(
    raw: &Raw,
    target: &Target,
    build: impl Fn(&Shader) -> Result<wgpu::ComputePipeline>,
) -> Result<bool> {
    let samples = samples();
    let cast = |dtypes: &[DType]| {
        let (ty, mut program) = (TensorType::new(DType::F32, [samples.len()]), Program::new(target));
        let mut x = Operand { backing: program.input(ty.bytes()), dtype: ty.dtype, layout: Layout::dense(&ty.shape) };
        for &dtype in dtypes {
            x = program.map(Snippet::of("copy", DType::F32), &[x], &ty.with_dtype(dtype))?;
        }
        let lowered = program.finish(&[x], Fusion::WithinOps)?;
        let launch = Vec::from_iter(lowered.launches()).remove(0);
        run(raw, launch, &build(&launch.shader)?, bytemuck::cast_slice(&samples))
    };
    let (stored, returned) = (cast(&[DType::F16])?, cast(&[DType::F16, DType::F32])?);
    let stored = stored.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32());
    let returned = returned.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    // A NaN need only stay one: its payload is the driver's choice, as in arithmetic.
    let is_right =
        |(&x, got): (&f32, f32)| got.to_bits() == f16::from_f32(x).to_f32().to_bits() || (x.is_nan() && got.is_nan());
    Ok(samples.iter().zip(stored).chain(samples.iter().zip(returned)).all(is_right))
}

/// At both ends of each binade, subnormals too: an `f16`, the tie above it, and that tie's neighbours. Then what is
/// far out of range. There are few enough for the smallest binding.
fn samples() -> Vec<f32> {
    let lows = (0..31u16).flat_map(|exponent| [0, 1, 0x3ff].map(|fraction| (exponent << 10) | fraction));
    let around_tie = |bits: u16| {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32().min(65536.0));
        let tie = low.midpoint(high);
        [low, tie.next_down(), tie, tie.next_up()]
    };
    let far = [1e-40, f32::MIN_POSITIVE, 65536.0, 1e6, f32::MAX, f32::INFINITY, f32::NAN, f32::from_bits(0x7f80_0001)];
    lows.flat_map(around_tie).chain(far).flat_map(|x| [x, -x]).collect()
}

/// The buffer that a map from one buffer to another fills, given the first. Both have the same size.
fn run(raw: &Raw, launch: &Launch, pipeline: &wgpu::ComputePipeline, input: &[u8]) -> Result<Vec<u8>> {
    use wgpu::BufferUsages as Usages;
    let (groups, threads) = if let Grid::Linear { groups, threads } = launch.grid { (groups, threads) } else { (0, 0) };
    let mut params = launch.params.clone();
    ParamsHeader { first_group: 0, end_group: groups, grid_width: groups, threads }.write(&mut params);
    let (params, bytes): (&[u8], _) = (bytemuck::cast_slice(&params), input.len() as u64);
    let uniform = raw.buffer(params.len() as u64, Usages::UNIFORM | Usages::COPY_DST)?;
    let x = raw.buffer(bytes, Usages::STORAGE | Usages::COPY_DST)?;
    let y = raw.buffer(bytes, Usages::STORAGE | Usages::COPY_SRC)?;
    let staging = Staging::default();
    let transfer = staging.transfer(raw, &y, 0, bytes)?;
    raw.scoped(|| {
        raw.queue.write_buffer(&uniform, 0, params);
        raw.queue.write_buffer(&x, 0, input);
        let bound =
            std::iter::once(&uniform).chain(launch.ranges.iter().map(|range| if range.writes { &y } else { &x }));
        let entry =
            |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::Buffer::as_entire_binding(buffer) };
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &Vec::from_iter((0..).zip(bound).map(entry)));
        let group = raw.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        let mut encoder = raw.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &group, &[0]);
        pass.dispatch_workgroups(groups, 1, 1);
        drop(pass);
        transfer.encode(&mut encoder);
        raw.queue.submit([encoder.finish()]);
        staging.map(raw, &transfer);
    })?;
    raw.poll(None)?;
    block_on(async { transfer.download.wait().await.clone() })
}
