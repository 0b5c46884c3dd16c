//! What is checked of each row of the table.

use std::cell::Cell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::{PoisonError, RwLock};

use wspore::{DType, Device, Tensor, jit, vjp};

use crate::common::Values;
use crate::draw::{Draw, Size};
use crate::rows::{Case, Row};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// `(size, whether the inputs are views)`.
const FLAVOURS: [(Size, bool); 4] =
    [(Size::Small, false), (Size::Large, true), (Size::Large, false), (Size::Small, true)];

/// The rows that read their result's size, and so run eagerly under `jit`. Every other row must replay.
const FALL_BACK: &[&str] = &["dynamic_partition", "dynamic_stitch", "masked_select", "nonzero", "unique"];

/// The rows share their devices. A case runs under the read lock, so nothing else moves `live_bytes` under the write lock.
static COUNTERS: RwLock<()> = RwLock::new(());

/// The results of one call on a device, with its inputs, of which they may be views.
struct Kept {
    call: String,
    results: Vec<Tensor>,
    _inputs: Vec<Tensor>,
}

/// How one case is run on the device.
#[derive(Clone, Copy)]
struct Way {
    is_view: bool,
    is_compiled: bool,
    must_replay: bool,
}

pub fn row(row: &Row, devices: &[(&str, Device)], seed: u64) -> Result<(), String> {
    let mut kept = Vec::new();
    let compared = cases(row, devices, seed, &mut kept);
    let _alone = COUNTERS.write().unwrap_or_else(PoisonError::into_inner);
    compared.and(kept.into_iter().try_for_each(pins_little))
}

/// A small result holds a small buffer: dropping it frees little more than its elements. The largest go first, so a
/// buffer that several share is put down to the smallest.
fn pins_little(mut kept: Kept) -> Result<(), String> {
    let bytes = |result: &Tensor| (result.len() * result.dtype().size()) as u64;
    kept.results.sort_by_key(|result| Reverse(bytes(result)));
    kept.results.into_iter().try_for_each(|result| {
        let (name, own, device) = (format!("{result:?}"), bytes(&result), result.device().clone());
        let before = device.counters().live_bytes;
        drop(result);
        let pinned = before - device.counters().live_bytes;
        // A view of half a buffer is allowed, and the pool rounds up by a quarter or to 256 bytes.
        let is_small = pinned <= own * 5 / 2 + 512;
        if is_small { Ok(()) } else { Err(format!("{name} pins {pinned} bytes, as a result of {}", kept.call)) }
    })
}

fn cases(row: &Row, devices: &[(&str, Device)], seed: u64, kept: &mut Vec<Kept>) -> Result<(), String> {
    let mut rng = row.rng(seed);
    // Fused groups are new shaders, so by default the adapter compiles only a row's first case.
    let (mut is_first, compiles_all) = (true, std::env::var_os("WSPORE_JIT_ALL").is_some_and(|value| value == "1"));
    for (position, &dtype) in row.dtypes.iter().enumerate() {
        // Compiling takes most of the time, so only a row's first dtype meets every flavour on every device.
        let (first, rounds) = if position == 0 { (0, FLAVOURS.len() * devices.len()) } else { (rng.usize(..12), 2) };
        let flavours =
            (first..first + rounds).map(|round| (FLAVOURS[round % FLAVOURS.len()], &devices[round % devices.len()]));
        for ((size, is_view), (label, device)) in flavours.chain([((Size::Empty, rng.bool()), &devices[0])]) {
            let _shared = COUNTERS.read().unwrap_or_else(PoisonError::into_inner);
            let mut draw = Draw { rng: rng.fork(), dtype, size, host: Device::host() };
            let case = (row.build)(&mut draw);
            let inputs = format!("{:?}", case.inputs);
            let is_compiled = std::mem::take(&mut is_first) || compiles_all;
            let way = Way { is_view, is_compiled, must_replay: !FALL_BACK.contains(&row.name) };
            check(&case, &mut draw, device, way, kept)
                .map_err(|why| format!("{why}\non {inputs}, as views: {is_view}, with the device of {label}"))?;
        }
    }
    Ok(())
}

fn check(case: &Case, draw: &mut Draw, device: &Device, way: Way, kept: &mut Vec<Kept>) -> Outcome {
    let want = (case.run)(&case.inputs, &draw.host)?;
    let moved =
        case.inputs.iter().map(|input| if way.is_view { draw.view(input, device) } else { input.to_device(device) });
    let moved = moved.collect::<Result<Vec<_>, _>>()?;
    let results = (case.run)(&moved, device)?;
    compare_all(&results, &want, case.is_exact)?;
    let call = format!("the call with {} more derivatives on {moved:?}", case.order);
    kept.push(Kept { call, results, _inputs: moved.clone() });
    replay(case, &case.inputs, &draw.host, &want, way).map_err(|why| format!("under jit on the host: {why}"))?;
    if way.is_compiled {
        replay(case, &moved, device, &want, way).map_err(|why| format!("under jit: {why}"))?;
    }
    if case.order == 0 || !draw.dtype.is_float() || draw.dtype == DType::F64 {
        return Ok(());
    }

    let seeds: Vec<_> = want.iter().map(|result| random_like(result, draw)).collect();
    let gradient = gradient_case(case, seeds.clone());
    if draw.dtype == DType::F32 && draw.size == Size::Small {
        let grads = (gradient.run)(&case.inputs, &draw.host)?;
        finite_differences(case, &seeds, &grads, draw)?;
        each_subset(case, &case.inputs, &seeds, &grads, &draw.host).map_err(|why| format!("on the host: {why}"))?;
        // Only a device has views, and some pullbacks follow their layout.
        if way.is_view {
            each_subset(case, &moved, &seeds, &grads, device)?;
        }
    }
    check(&gradient, draw, device, way, kept).map_err(|why| format!("gradient: {why}").into())
}

/// Records the case on zeros, so that a value frozen into the plan shows, and then replays it on `inputs`.
fn replay(case: &Case, inputs: &[Tensor], device: &Device, want: &[Tensor], way: Way) -> Outcome {
    // The rows share their devices, so the counters cannot tell whether this call was a replay.
    let has_run = Cell::new(false);
    let compiled = jit(|inputs: Vec<Tensor>| {
        has_run.set(true);
        (case.run)(&inputs, device)
    });
    let zeros = |x: &Tensor| Tensor::from_bytes(x.shape(), x.dtype(), &vec![0; x.len() * x.dtype().size()], device);
    if compiled.call(inputs.iter().map(zeros).collect::<Result<_, _>>()?).is_err() {
        compiled.call(inputs.to_vec())?;
    }
    has_run.set(false);
    compare_all(&compiled.call(inputs.to_vec())?, want, case.is_exact)?;
    if way.must_replay && has_run.get() {
        return Err("the call after the recording was not a replay".into());
    }
    Ok(())
}

/// The case that computes the gradients of `case`, with one order of derivative less to check.
fn gradient_case(case: &Case, seeds: Vec<Tensor>) -> Case {
    let run = case.run.clone();
    let gradient = move |inputs: &[Tensor], device: &Device| {
        let seeds = seeds.iter().map(|seed| seed.to_device(device)).collect::<Result<_, _>>()?;
        vjp(|inputs: Vec<Tensor>| run(&inputs, device), inputs.to_vec())?.1.call(&seeds)
    };
    Case { inputs: case.inputs.clone(), run: Rc::new(gradient), order: case.order - 1, is_exact: false }
}

/// A tape keeps only what the wanted gradients read, and reading anything else is an error. So the gradients by each
/// subset of the inputs must be those by all. Of a long list of inputs, only the first few are left out.
fn each_subset(case: &Case, inputs: &[Tensor], seeds: &[Tensor], grads: &[Tensor], device: &Device) -> Outcome {
    const MOST_VARIED: usize = 5;
    let floats: Vec<_> = (0..inputs.len()).filter(|&at| inputs[at].dtype().is_float()).take(MOST_VARIED).collect();
    let seeds = seeds.iter().map(|seed| seed.to_device(device)).collect::<Result<_, _>>()?;
    for subset in 1..(1 << floats.len()) - 1 {
        let frozen: Vec<_> = (0..floats.len()).filter(|bit| subset >> bit & 1 == 1).map(|bit| floats[bit]).collect();
        let run = |mut varied: Vec<Tensor>| {
            frozen.iter().for_each(|&at| varied[at] = inputs[at].clone());
            (case.run)(&varied, device)
        };
        let blame = |why: &dyn std::fmt::Display| format!("gradient with inputs {frozen:?} frozen: {why}");
        let got = vjp(run, inputs.to_vec())?.1.call(&seeds).map_err(|why| blame(&why))?;
        for at in (0..inputs.len()).filter(|at| !frozen.contains(at)) {
            compare(&got[at], &grads[at], false).map_err(|why| blame(&why))?;
        }
    }
    Ok(())
}

fn random_like(tensor: &Tensor, draw: &mut Draw) -> Tensor {
    let dtype = std::mem::replace(&mut draw.dtype, tensor.dtype());
    let random = draw.tensor(tensor.shape());
    draw.dtype = dtype;
    random
}

/// Compares the gradients with a central difference, along a random direction for each input.
fn finite_differences(case: &Case, seeds: &[Tensor], grads: &[Tensor], draw: &mut Draw) -> Outcome {
    const STEP: f64 = 1.0 / 1024.0;
    let floats = |tensor: &Tensor| match Values::read(tensor).expect("a host tensor reads") {
        Values::Floats(values) => values,
        Values::Ints(_) => Vec::new(),
    };
    let products = |a: &[Tensor], b: &[Tensor]| -> Vec<f64> {
        a.iter().zip(b).flat_map(|(a, b)| floats(a).into_iter().zip(floats(b)).map(|(a, b)| a * b)).collect()
    };
    for (position, input) in case.inputs.iter().enumerate().filter(|(_, input)| input.dtype() == DType::F32) {
        let direction = random_like(input, draw);
        let terms = |step: f64| -> Outcome<Vec<f64>> {
            let moved = floats(input).into_iter().zip(floats(&direction)).map(|(x, along)| x + step * along).collect();
            let mut inputs = case.inputs.clone();
            inputs[position] = draw.upload(&Values::Floats(moved), input.shape(), DType::F32);
            Ok(products(&(case.run)(&inputs, &draw.host)?, seeds))
        };
        let (ahead, behind) = (terms(STEP)?, terms(-STEP)?);
        let measured = ahead.iter().zip(&behind).map(|(ahead, behind)| ahead - behind).sum::<f64>() / (2.0 * STEP);
        let claimed = products(&grads[position..=position], &[direction]);
        let norm = |terms: &[f64]| terms.iter().map(|term| term * term).sum::<f64>().sqrt();
        // The difference itself is off by its curvature, and by the rounding of the f32 results over the step.
        let slack = 1e-2 * norm(&claimed) + 4.0 * f64::from(f32::EPSILON) * (norm(&ahead) + 1.0) / STEP;
        let claimed = claimed.iter().sum::<f64>();
        if (claimed - measured).abs() > slack || (claimed - measured).is_nan() {
            return Err(format!(
                "input {position}: the gradient gives a slope of {claimed}, and differences {measured}"
            )
            .into());
        }
    }
    Ok(())
}

fn compare_all(got: &[Tensor], want: &[Tensor], is_exact: bool) -> Outcome {
    assert_eq!(got.len(), want.len(), "the number of results");
    for (position, (got, want)) in got.iter().zip(want).enumerate() {
        compare(got, want, is_exact).map_err(|why| format!("result {position}: {why}"))?;
    }
    Ok(())
}

fn compare(got: &Tensor, want: &Tensor, is_exact: bool) -> Outcome {
    if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return Err(format!("is {got:?}, and should be {want:?}").into());
    }
    let (rtol, atol) = match want.dtype() {
        DType::F32 if !is_exact => (1e-4, 1e-5),
        DType::F16 if !is_exact => (2e-3, 1e-3),
        DType::BF16 if !is_exact => (1.6e-2, 1e-2),
        _ => (0.0, 0.0),
    };
    let want = Values::read(want)?;
    // An element of a long sum may nearly cancel, and is then as uncertain as its neighbours are large.
    let largest = match &want {
        Values::Floats(values) => values.iter().filter(|x| x.is_finite()).fold(1.0, |most: f64, x| most.max(x.abs())),
        Values::Ints(_) => 1.0,
    };
    Values::read(got)?.difference(&want, rtol, atol * largest).map_or(Ok(()), |why| Err(why.into()))
}
