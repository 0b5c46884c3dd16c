//! Inside an application that has its own wgpu device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use wspore::wgpu::{self, BufferUsages as Usage};
use wspore::{DType, Device, DeviceOptions, ErrorKind, Result, Tensor};

use crate::{device, floats, vector};

fn buffer(device: &wgpu::Device, size: u64, usage: Usage) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

const SHARED: Usage = Usage::STORAGE.union(Usage::COPY_SRC).union(Usage::COPY_DST);

/// Runs `test` with an application's device and queue, and a device of ours on them. The host has no buffers to share.
fn in_application(test: impl FnOnce(&wgpu::Device, &wgpu::Queue, &Device) -> Result<()>) -> Result<()> {
    let opened = device();
    let Some((raw, queue)) = opened.wgpu() else {
        assert_eq!(vector([1.0], &opened).to_buffer().unwrap_err().kind(), ErrorKind::Device);
        return Ok(());
    };
    test(&raw, &queue, &Device::from_wgpu(&raw, &queue, DeviceOptions::default())?)
}

#[test]
fn buffers_pass_both_ways_with_no_copy_and_in_order() -> Result<()> {
    in_application(|raw, queue, device| {
        let theirs = buffer(raw, 16, SHARED);
        queue.write_buffer(&theirs, 0, bytemuck::cast_slice(&[1f32, 2.0, 3.0, 4.0]));
        let x = Tensor::from_buffer([3], DType::F32, &theirs, device)?;
        assert!(x.to_buffer()? == theirs && device.counters().allocations == 0);

        let ours = (&x * 2.0)?.to_buffer()?;
        queue.write_buffer(&theirs, 0, &[0; 16]);
        // The pool would hand out the same buffer here, had it not been given away.
        assert_eq!(floats(&(x + 7.0)?), [7.0; 3]);
        assert_eq!(floats(&Tensor::from_buffer([3], DType::F32, &ours, device)?), [2.0, 4.0, 6.0]);
        Ok(())
    })
}

#[test]
fn a_bad_buffer_is_our_error_and_theirs_stay_theirs() -> Result<()> {
    in_application(|raw, _, device| {
        let heard = Arc::new(AtomicUsize::new(0));
        let counter = heard.clone();
        raw.on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Ordering::Relaxed)));
        let destroyed = buffer(raw, 16, SHARED);
        destroyed.destroy();
        for (bad, kind) in [
            (buffer(raw, 12, SHARED), ErrorKind::Argument),
            (buffer(raw, 16, Usage::STORAGE), ErrorKind::Argument),
            (destroyed, ErrorKind::Device),
        ] {
            assert_eq!(Tensor::from_buffer([3], DType::F32, &bad, device).unwrap_err().kind(), kind);
        }
        assert_eq!(heard.load(Ordering::Relaxed), 0);
        buffer(raw, 16, Usage::empty());
        assert_eq!((heard.load(Ordering::Relaxed), floats(&(vector([1.0], device) + 1.0)?)), (1, vec![2.0]));
        Ok(())
    })
}

#[test]
fn losing_the_application_s_device_gives_errors_and_never_zeros() -> Result<()> {
    in_application(|raw, _, device| {
        let x = (vector([1.0], device) + 1.0)?;
        raw.destroy();
        assert_eq!(x.to_vec::<f32>().unwrap_err().kind(), ErrorKind::DeviceLost);
        assert_eq!((x + 1.0).unwrap_err().kind(), ErrorKind::DeviceLost);
        Ok(())
    })
}

#[test]
fn each_listed_adapter_opens() -> Result<()> {
    let adapters = Device::adapters()?;
    for (position, adapter) in adapters.iter().enumerate() {
        let device = Device::new(DeviceOptions::default().adapter(position))?;
        assert!(device.name().starts_with(&adapter.name));
        assert_eq!(floats(&(vector([1.0], &device) * 3.0)?), [3.0]);
    }
    assert_eq!(Device::new(DeviceOptions::default().adapter(adapters.len())).unwrap_err().kind(), ErrorKind::Device);
    Ok(())
}
