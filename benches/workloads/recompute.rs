//! What `recompute` costs in time, and saves in memory, on a training step of a deep transformer.

use wspore::Mode;
use wspore::optim::AdamW;
use wspore::prelude::*;

use crate::common::Outcome;
use crate::common::options::Options;
use crate::common::suite::{LEARNING_RATE, Size};
use crate::common::timing::{median, timed, wants_more};
use crate::measure::profile;
use crate::training::transformer_block;

const BLOCKS: usize = 12;

pub struct Cost {
    pub warm_ms: f64,
    /// The peak, less what is live between steps. The parameters' gradients count.
    pub activation_bytes: Option<u64>,
}

/// Without `recompute`, and with it around each block.
pub fn measure(mode: Mode, options: &Options) -> Outcome<[Cost; 2]> {
    let device = Device::auto()?;
    let shape = if options.size == Size::Small { [8, 64, 64] } else { [16, 256, 512] };
    let steps = [step(mode, false, shape, &device)?, step(mode, true, shape, &device)?];
    let (mut rounds, mut times) = (Vec::new(), [Vec::new(), Vec::new()]);
    // The first call records. The two then take turns, so that other work on the machine slows both alike.
    steps.iter().try_for_each(|step| step().map(drop))?;
    while wants_more(&rounds, options) {
        let [(plain, plain_ms), (loss, ms)] = [timed(|| Ok(steps[0]()?))?, timed(|| Ok(steps[1]()?))?];
        if (loss - plain).abs() > 1e-3 * plain {
            return Err(format!("the loss is {loss} with recompute, and {plain} without").into());
        }
        times.iter_mut().zip([plain_ms, ms]).for_each(|(times, ms)| times.push(ms));
        rounds.push(plain_ms + ms);
    }
    let [plain, recomputed] = [0, 1].map(|i| -> Outcome<_> {
        let before = device.counters().live_bytes;
        let activation_bytes = profile(&device, &steps[i])?.map(|profile| profile.peak_bytes() - before);
        Ok(Cost { warm_ms: median(times[i].clone()), activation_bytes })
    });
    Ok([plain?, recomputed?])
}

/// A step that gives its loss.
fn step(mode: Mode, recomputes: bool, shape: [usize; 3], device: &Device) -> Result<impl Fn() -> Result<f32> + use<>> {
    let (random, width) = (Generator::new(0, device)?, shape[2]);
    let layers: [&[usize]; 6] =
        [&[width], &[3 * width, width], &[width, width], &[width], &[4 * width, width], &[width, 4 * width]];
    let draw = |shape: &[usize]| Parameter::new(random.normal(shape, 0.0, 0.05, DType::F32)?);
    let shapes = layers.into_iter().cycle().take(6 * BLOCKS).flat_map(|weight| [weight, &weight[..1]]);
    let net = shapes.map(draw).collect::<Result<Vec<_>>>()?;
    let (optimizer, x) =
        (Optimizer::new(&net, AdamW::new(LEARNING_RATE))?, random.normal(shape, 0.0, 1.0, DType::F32)?);
    let step = jit(move |x: Tensor| {
        let run = |x, block| {
            if recomputes { recompute(|x| transformer_block(block, x), x) } else { transformer_block(block, x) }
        };
        let (loss, gradients) = net.value_and_grad(|_| net.chunks(12).try_fold(x, run)?.square()?.mean(..))?;
        optimizer.step(&gradients)?;
        Ok(loss)
    });
    let step = step.mode(mode);
    Ok(move || step.call(x.clone()).and_then(|loss: Tensor| x.device().synchronize().and(loss.item())))
}
