//! Warps, crops, boxes and CTC: at real sizes, against MindSpore's results, and on bad arguments.

mod boxes;
mod ctc;
mod warps;

use std::sync::LazyLock;

use fastrand::Rng;
use wspore::{Device, Result, Tensor, vjp};

use crate::{assert_close, device};

static HOST: LazyLock<Device> = LazyLock::new(Device::host);

/// Uniform in `low..high`, on the host.
fn uniform(shape: &[usize], [low, high]: [f32; 2], rng: &mut Rng) -> Tensor {
    let values = Vec::from_iter((0..shape.iter().product()).map(|_| low + (high - low) * rng.f32()));
    Tensor::new(shape, values, &HOST).expect("the values fill the shape")
}

/// Compares the result of `run` and the gradient of its first input with the host's.
#[track_caller]
fn assert_as_on_the_host(inputs: &[Tensor], what: &str, run: &dyn Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
    let both = |device: &Device| {
        let inputs = inputs.iter().map(|x| x.to_device(device)).collect::<Result<Vec<_>>>()?;
        let (y, pullback) = vjp(|x: Tensor| run(&[&[x], &inputs[1..]].concat()), inputs[0].clone())?;
        let seed = uniform(y.shape(), [0.5, 1.5], &mut Rng::with_seed(0)).to_device(device)?;
        Result::Ok([pullback.call(&seed)?, y])
    };
    let (got, want) = (both(&device())?, both(&HOST)?);
    assert_close(&got[1], &want[1], what);
    assert_close(&got[0], &want[0], &format!("the gradient of {what}"));
    Ok(())
}
