//! Two timings that show whether a device is about as fast as its maker says.

use std::fmt;
use std::time::{Duration, Instant};

use crate::device::{Device, DeviceKind};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Generator;
use crate::tensor::Tensor;

/// The calls that share one wait for the device, which would otherwise be a good part of a GPU's time.
const CALLS: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Speed {
    copied_bytes: usize,
    copy: Duration,
    side: usize,
    matmul: Duration,
}

impl Speed {
    pub fn measure(device: &Device) -> Result<Self> {
        let (copied_bytes, side) = if device.kind() == DeviceKind::Gpu { (128 << 20, 2048) } else { (8 << 20, 256) };
        let random = Generator::new(0, device)?;
        let halves = random.uniform([2, copied_bytes / 8], -1.0..1.0, DType::F32)?.flip(0)?;
        let copy = median_time(device, || halves.contiguous())?;
        drop(halves);
        let square = random.uniform([side, side], -1.0..1.0, DType::F32)?;
        Ok(Self { copied_bytes, copy, side, matmul: median_time(device, || square.matmul(&square))? })
    }
}

/// One sample of the time of a call.
pub(super) fn time_of(device: &Device, work: impl Fn() -> Result<Tensor>) -> Result<Duration> {
    let start = Instant::now();
    (0..CALLS).try_for_each(|_| work().map(drop))?;
    device.synchronize().map(|()| start.elapsed() / CALLS)
}

/// Of five samples, after a call that compiles.
fn median_time(device: &Device, work: impl Fn() -> Result<Tensor>) -> Result<Duration> {
    work().and_then(|_| device.synchronize())?;
    let mut times = (0..5).map(|_| time_of(device, &work)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[2])
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { copied_bytes, copy, side, matmul } = *self;
        let rate = |amount: f64, time: Duration| amount / time.as_secs_f64() / 1e9;
        let (moved, operations) = (rate(2.0 * copied_bytes as f64, copy), rate(2.0 * (side as f64).powi(3), matmul));
        writeln!(f, "{:9} {} MiB in {copy:.2?}: {moved:.1} GB/s, read and written", "copy", copied_bytes >> 20)?;
        write!(f, "{:9} f32[{side}, {side}] in {matmul:.2?}: {operations:.1} GFLOP/s", "matmul")
    }
}
