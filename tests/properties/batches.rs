//! A case under `vmap`, against a loop over its samples.

use wspore::{Device, ErrorKind, Tensor, vmap_along};

use crate::compare::{Outcome, compare_all};
use crate::draw::{Draw, Size};
use crate::rows::{Case, FALL_BACK};

/// The rows that may loop. Every other must take a batch at once, and so must its gradients.
const LOOPS: &[&str] = &["attention_over_a_cache", "rotary_of_learned_angles"];
/// How the names start of those that `vmap` may refuse, beside the ones that read a size. They draw, or assign what
/// differs between samples.
const REFUSED: &[&str] = &["attention_over_a_ring", "random_"];

/// Batches all inputs on `device`, and then each alone, and all but each, on the host. One of those runs on `device` too.
pub fn compare_with_a_loop(case: &Case, draw: &mut Draw, device: &Device, row: &str) -> Outcome {
    const MOST_VARIED: usize = 6;
    let count = case.inputs.len();
    let size = draw.rng.usize(if draw.size == Size::Empty { 0..3 } else { 2..4 });
    let mut choices = vec![vec![true; count]];
    for chosen in (0..count.min(MOST_VARIED)).filter(|_| count > 1) {
        choices.extend([true, false].map(|is_alone| Vec::from_iter((0..count).map(|at| (at == chosen) == is_alone))));
    }
    let (host, on_device) = (draw.host.clone(), [0, draw.rng.usize(..choices.len())]);
    for (choice, is_batched) in choices.iter().enumerate() {
        let is_on_device = on_device.contains(&choice);
        if is_on_device || draw.size != Size::Large {
            compare(case, is_batched, size, draw, (if is_on_device { device } else { &host }, row)).map_err(|why| {
                format!("{why}, with {size} samples in {is_batched:?}, on the device: {is_on_device}")
            })?;
        }
    }
    Ok(())
}

fn compare(case: &Case, is_batched: &[bool], size: usize, draw: &mut Draw, (device, row): (&Device, &str)) -> Outcome {
    let samples = (0..size.max(1)).map(|_| sample(case, is_batched, draw)).collect::<Outcome<Vec<_>>>()?;
    let (inputs, results): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    let stack = |samples: &[Vec<Tensor>], at: usize| {
        Tensor::stack(&Vec::from_iter(samples.iter().map(|sample| &sample[at])), 0)?.narrow(..size, 0)
    };
    if inputs[0].iter().chain(&results[0]).any(|x| x.rank() == 8) {
        return Ok(());
    }
    let batch = |at: usize| if is_batched[at] { stack(&inputs, at) } else { Ok(case.inputs[at].clone()) };
    let batches = (0..is_batched.len()).map(|at| batch(at)?.to_device(device)).collect::<Result<Vec<_>, _>>()?;
    // The last argument gives the size to a case that has no input.
    let axes = Vec::from_iter(is_batched.iter().map(|is_batched| is_batched.then_some(0)).chain([Some(0)]));
    let mapped = vmap_along(|(inputs, _): (Vec<Tensor>, Tensor)| (case.run)(&inputs, device), axes);
    let may_be_refused = FALL_BACK.contains(&row) || REFUSED.iter().any(|start| row.starts_with(start));
    let loops = draw.host.counters().vmap_loops;
    let got = match mapped((batches, Tensor::full([size], 0, device)?)) {
        Err(error) if error.kind() == ErrorKind::Transform && may_be_refused => {
            return Ok(());
        }
        got => got?,
    };
    if draw.host.counters().vmap_loops > loops && !LOOPS.contains(&row) {
        return Err("an op ran in a loop".into());
    }
    let want = (0..results[0].len()).map(|at| stack(&results, at)).collect::<Result<Vec<_>, _>>()?;
    compare_all(&got, &want, case.is_exact)
}

/// Other inputs, and their results. Shuffling keeps each in its domain, but can spoil indices or a size that is read.
fn sample(case: &Case, is_batched: &[bool], draw: &mut Draw) -> Outcome<(Vec<Tensor>, Vec<Tensor>)> {
    let usual = (case.run)(&case.inputs, &draw.host)?;
    for shuffles_integers in [true, false] {
        let vary = |(x, &is_batched): (&Tensor, &bool)| {
            if is_batched && (shuffles_integers || x.dtype().is_float()) { shuffled(x, draw) } else { Ok(x.clone()) }
        };
        let inputs = case.inputs.iter().zip(is_batched).map(vary).collect::<Result<Vec<_>, _>>()?;
        let is_usual = |(got, usual): (&Tensor, &Tensor)| got.shape() == usual.shape() && got.to_bytes().is_ok();
        if let Ok(results) = (case.run)(&inputs, &draw.host)
            && results.iter().zip(&usual).all(is_usual)
        {
            return Ok((inputs, results));
        }
    }
    Ok((case.inputs.clone(), usual))
}

/// The same elements, in another order along the first axis, and along the others if they are floats.
fn shuffled(x: &Tensor, draw: &mut Draw) -> wspore::Result<Tensor> {
    let axes = if x.dtype().is_float() { x.rank() } else { x.rank().min(1) };
    (0..axes as isize).try_fold(x.clone(), |x, axis| x.roll(draw.rng.isize(0..60), axis))
}
