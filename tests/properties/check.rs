//! What is checked of each row of the table.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::{PoisonError, RwLock};

use wspore::{Device, Tensor, jit};

use crate::compare::{Outcome, compare_all};
use crate::draw::{Draw, Size};
use crate::rows::{Case, FALL_BACK, Row};
use crate::{batches, derivatives};

/// `(size, whether the inputs are views)`.
const FLAVOURS: [(Size, bool); 4] =
    [(Size::Small, false), (Size::Large, true), (Size::Large, false), (Size::Small, true)];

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
    is_mapped: bool,
    /// How many orders of derivative may run there.
    most_order: usize,
    row: &'static str,
}

/// Whether to run every round, rather than each flavour of a row's first dtype and one of each other dtype.
pub fn is_thorough() -> bool {
    std::env::var_os("WSPORE_THOROUGH").is_some_and(|value| value == "1")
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
    let compiles_all = std::env::var_os("WSPORE_JIT_ALL").is_some_and(|value| value == "1");
    for (position, &dtype) in row.dtypes.iter().enumerate() {
        // Compiling takes most of the time, so only a row's first dtype meets every flavour on every device.
        let (first, rounds) = if position == 0 { (0, FLAVOURS.len() * devices.len()) } else { (rng.usize(..12), 2) };
        let flavours =
            (first..first + rounds).map(|round| (FLAVOURS[round % FLAVOURS.len()], &devices[round % devices.len()]));
        let flavours = flavours.chain([((Size::Empty, rng.bool()), &devices[0])]);
        for (round, ((size, is_view), (label, device))) in flavours.enumerate() {
            let _shared = COUNTERS.read().unwrap_or_else(PoisonError::into_inner);
            let mut draw = Draw { rng: rng.fork(), dtype, size, host: Device::host() };
            let usual_rounds = if position == 0 { FLAVOURS.len() } else { 1 };
            if round >= usual_rounds && (size != Size::Empty || position > 0) && !is_thorough() {
                continue;
            }
            let case = (row.build)(&mut draw);
            let inputs = format!("{:?}", case.inputs);
            let (is_first, is_early) = (position == 0 && round == 0, position == 0 && round < 2);
            let is_small = size != Size::Large && case.inputs.iter().all(|x| x.len() < 1000);
            let way = Way {
                is_view,
                // Fused groups are new shaders, so by default the adapter compiles only a row's first case.
                is_compiled: is_first || compiles_all,
                // A large batch would not fit the small bindings, which the third device has.
                is_mapped: is_early || (is_thorough() && is_small),
                most_order: if is_first || is_thorough() { 2 } else { 1 },
                row: row.name,
            };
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
    if way.is_mapped {
        batches::compare_with_a_loop(case, draw, device, way.row).map_err(|why| format!("under vmap: {why}"))?;
    }
    let Some(gradient) = derivatives::check(case, draw)? else { return Ok(()) };
    if case.order == 0 || way.most_order == 0 {
        return derivatives::check_the_rest(gradient, draw);
    }
    // Only a device has views, and some pullbacks follow their layout.
    if way.is_view && draw.is_measurable() {
        derivatives::each_subset(case, &moved, &gradient, device)?;
    }
    check(&gradient, draw, device, Way { most_order: way.most_order - 1, ..way }, kept)
        .map_err(|why| format!("gradient: {why}").into())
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
    if !FALL_BACK.contains(&way.row) && has_run.get() {
        return Err("the call after the recording was not a replay".into());
    }
    Ok(())
}
