//! What fusion, the memory plan and the plan cache achieve, by the counters.

use fastrand::Rng;
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Linear, Module, Sequential};
use wspore::optim::{Adam, Optimizer};
use wspore::{Combine, DType, Device, DeviceOptions, Generator, KeepAxes, Parameter, Result, Slice, Tensor};
use wspore::{jit, value_and_grad};

use crate::common::Values;
use crate::{can_profile, device, floats, has_adapter, vector};

/// The dispatches of a replay of `f`. None run on the host, which gives `None`.
fn dispatches(inputs: &[Tensor], f: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>) -> Option<u64> {
    let (device, compiled) = (inputs[0].device(), jit(|inputs: Vec<Tensor>| f(&inputs)));
    let want = compiled.call(inputs.to_vec()).unwrap();
    let before = device.counters().dispatches;
    let got = compiled.call(inputs.to_vec()).unwrap();
    let count = device.counters().dispatches - before;
    assert_close(&got, &want, "a replay");
    has_adapter(device).then_some(count)
}

#[track_caller]
fn assert_close(got: &[Tensor], want: &[Tensor], what: &str) {
    assert_eq!(got.len(), want.len());
    let read = |tensor: &Tensor| floats(&tensor.cast(DType::F32).unwrap());
    for (got, want) in got.iter().zip(want) {
        assert_eq!(got.shape(), want.shape(), "{what}");
        for (got, want) in read(got).into_iter().zip(read(want)) {
            assert!((got - want).abs() <= 1e-4 + 1e-3 * want.abs(), "{what} gives {got}, not {want}");
        }
    }
}

#[test]
fn a_group_has_several_outputs_and_broadcast_or_strided_inputs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let inputs = [[5, 7], [7, 5], [1, 7]].map(|shape| random.normal(shape, 0.0, 1.0, DType::F32).unwrap());
    let count = dispatches(&inputs, |x| {
        let sum = (&x[0] * x[1].transpose(0, 1) + &x[2])?;
        Ok(vec![(sum.tanh()? * &x[0])?.reshape([35])?.exp()?, sum])
    });
    assert!(count.is_none_or(|count| count == 1), "{count:?}");
    Ok(())
}

#[test]
fn dead_and_repeated_work_is_dropped() {
    let count = dispatches(&[vector([1.0, 2.0], &device())], |x| {
        x[0].softmax(0)?;
        Ok(vec![((&x[0] * 2.0)?.cumsum(0)? + (&x[0] * 2.0)?.cumsum(0))?])
    });
    let once = dispatches(&[vector([1.0, 2.0], &device())], |x| Ok(vec![((&x[0] * 2.0)?.cumsum(0)? * 2.0)?]));
    assert_eq!(count, once);
}

#[test]
fn a_group_stops_at_the_binding_limit_counting_distinct_buffers() -> Result<()> {
    let device = Device::new(DeviceOptions::default().baseline(true))?;
    let inputs: Vec<_> = (0..20u8).map(|value| vector([value.into(); 20], &device)).collect();
    let many = dispatches(&inputs, |x| Ok(vec![Tensor::add_n(x)?]));
    let views = dispatches(&inputs[1..2], |x| Ok(vec![Tensor::add_n(&x[0].chunk(20, 0)?)?]));
    assert!(many.is_none() || (many, views) == (Some(4), Some(1)), "{many:?} and {views:?}");
    Ok(())
}

#[test]
fn a_thousand_dependent_adds_take_few_dispatches() {
    let count = dispatches(&[vector([1.0; 16], &device())], |x| {
        Ok(vec![(0..1000).try_fold(x[0].clone(), |sum, _| sum + &x[0])?])
    });
    assert!(count.is_none_or(|count| count <= 20), "{count:?}");
}

#[test]
fn narrow_types_round_and_wrap_between_fused_steps() -> Result<()> {
    let device = device();
    let f = jit(|(half, byte): (Tensor, Tensor)| Ok((((half + 1.0)? + 1.0)?.cast(DType::F32)?, ((byte + 100)? / 2)?)));
    for _ in 0..2 {
        let (half, byte) = f.call((vector([2048.0], &device).cast(DType::F16)?, Tensor::full([1], 200u8, &device)?))?;
        assert_eq!((floats(&half), byte.to_vec::<u8>()?), (vec![2048.0], vec![22]));
    }
    Ok(())
}

#[test]
fn intermediates_share_buffers_by_lifetime() -> Result<()> {
    let device = device();
    let f = jit(|x: Tensor| (0..40).try_fold(x, |x, _| x.flip([0])? + 1.0));
    let x = Tensor::full([1 << 16], 0f32, &device)?;
    f.call(x.clone())?;
    assert_eq!(floats(&f.call(x)?)[0], 40.0);
    assert!(device.counters().peak_bytes <= 4 * (4 << 16), "{:?}", device.counters());
    Ok(())
}

#[test]
fn a_training_step_settles_into_no_new_buffers_pipelines_or_bind_groups() -> Result<()> {
    let device = device();
    let random = Generator::new(0, &device)?;
    let net =
        Sequential::new().then(Linear::new(12, 16, &random)?).map(Tensor::relu).then(Linear::new(16, 3, &random)?);
    let optimizer = Optimizer::new(&net, Adam::new(1e-2))?;
    let step = jit(|(x, labels): (Tensor, Tensor)| {
        let (loss, gradients) =
            net.value_and_grad(|net| loss::cross_entropy(&net.construct(&x)?, &labels, Reduction::Mean))?;
        optimizer.step(&gradients).map(|()| loss)
    });
    let batch =
        |size| Ok((random.normal([size, 12], 0.0, 1.0, DType::F32)?, random.integers([size], 0..3, DType::I32)?));
    let batches = [batch(20)?, batch(29)?];
    let run = |steps| (0..steps).try_for_each(|taken| step.call(batches[taken % 2].clone()).map(drop));

    run(1)?;
    let pipelines = device.counters().pipelines;
    run(10)?;
    let early = device.counters();
    run(990)?;
    let late = device.counters();
    assert_eq!(late.pipelines, pipelines, "a new batch size built a pipeline");
    assert_eq!((late.reserved_bytes, late.allocations, late.recordings), (early.reserved_bytes, early.allocations, 2));
    assert!(late.dispatches - early.dispatches <= 25 * 990);
    assert!(
        late.bind_groups - early.bind_groups <= (late.dispatches - early.dispatches) / 20,
        "{early:?} then {late:?}"
    );
    assert!(step.call(batches[0].clone())?.item::<f32>()? < 0.1);
    Ok(())
}

#[test]
fn the_cache_drops_the_least_recently_used_plan() -> Result<()> {
    let (device, f) = (device(), jit(|x: Tensor| x + 1.0).capacity(2));
    for (size, recordings) in [(1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)] {
        f.call(Tensor::full([size], 0f32, &device)?)?;
        assert_eq!(device.counters().recordings, recordings);
    }
    Ok(())
}

const NARROW: [DType; 6] = [DType::F16, DType::I8, DType::BF16, DType::U8, DType::I16, DType::U16];

/// The arguments of a random program: values that broadcast to a square, and a square of indices with repeats.
type Arguments = (Vec<Tensor>, Tensor);

/// A chain of math, views, reductions, scatters and assignments, which is the same for the same seed.
fn random_program(seed: u64, (mut values, indices): Arguments, state: &[Parameter]) -> Result<Vec<Tensor>> {
    let (mut rng, dtype, square) = (Rng::with_seed(seed), values[0].dtype(), indices.shape());
    // Where floats round after each step, the order of a scatter's sum would show.
    let combines: &[_] = match dtype {
        DType::F32 => &[Combine::Replace, Combine::Add],
        DType::F16 | DType::BF16 => &[Combine::Replace, Combine::Max, Combine::Min],
        _ => &[Combine::Replace, Combine::Add, Combine::Max, Combine::Min],
    };
    for _ in 0..rng.usize(5..40) {
        let (x, y) = (&values[values.len() - 1 - rng.usize(..3)], &values[rng.usize(..values.len())]);
        let (whole, parameter) = (|x: &Tensor| x.broadcast_to(square), &state[rng.usize(..state.len())]);
        let value = match rng.u8(..22) {
            0 | 1 => x + y,
            2 => x.transpose(0, 1),
            3 => x.slice(Slice::new(None, None, -1)),
            4 => Tensor::concat(&[x, &(x * 2)?], 0)?.narrow(1..=x.shape()[0], 0),
            5 => {
                let (axis, combine) = (rng.isize(0..2), combines[rng.usize(..combines.len())]);
                whole(x)?.scatter_elements(&indices, &whole(y)?, axis, combine)
            }
            6 => whole(x)?.gather_elements(&indices, rng.isize(0..2)),
            7 => whole(x)?.slice_assign(Slice::new(1, None, 1), whole(y)?.narrow(..square[0] - 1, 0)?),
            // The old value stays in use after the assignment, which must not overwrite it.
            8 => {
                let old = parameter.value();
                parameter.assign(&whole(x)?).map(|()| old)
            }
            9 => x - parameter.value(),
            // Nothing keeps the old value here, so the update may run in place.
            10..=12 => {
                let (old, combine) = (parameter.value(), combines[rng.usize(..combines.len())]);
                let new = match rng.u8(..5) {
                    0 => old - x,
                    1 => old.transpose(0, 1)? - &old,
                    2 => old.scatter_elements(&indices, &whole(x)?, rng.isize(0..2), combine),
                    // A column, whose elements share words with their neighbours in a narrow type.
                    3 => old.slice_assign([Slice::new(None, None, 1), Slice::new(1, 2, 1)], whole(x)?.narrow(..1, 1)?),
                    _ => old.slice_assign(Slice::new(1, None, 1), old.narrow(..square[0] - 1, 0)?),
                }?;
                parameter.assign(&new).and_then(|()| x + y)
            }
            _ if dtype == DType::F32 => smooth_step(&mut rng, x, y, square),
            _ => exact_step(&mut rng, x, y),
        }?;
        // Values die as they do in a real program, so that an eager call's peak is a tight bound.
        values.remove(rng.usize(..values.len() - 2));
        values.push(value);
    }
    Ok(vec![values[rng.usize(..values.len())].clone(), values[values.len() - 1].clone()])
}

/// A step with no kink, so that rounding cannot tip its gradient.
fn smooth_step(rng: &mut Rng, x: &Tensor, y: &Tensor, square: &[usize]) -> Result<Tensor> {
    match rng.u8(..9) {
        0 => x.tanh(),
        1 => x.sin(),
        2 => x.sigmoid(),
        3 => x - y * 0.5,
        4 | 5 => x.tanh()? * y,
        6 => x.mean(KeepAxes(rng.isize(0..2))),
        7 => x.flatten(0)?.cos()?.reshape(x.shape()),
        _ => x.broadcast_to(square)?.softmax(-1)?.matmul(&y.broadcast_to(square)?),
    }
}

/// A step that has one right answer in a narrow type, so that a rounding or a wrap that fusion leaves out shows.
fn exact_step(rng: &mut Rng, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    match rng.u8(..7) {
        0 | 1 => (x * y)? + 1,
        2 => x - y,
        3 => x.lt(y)?.select(x * 3, y),
        4 => x.max(KeepAxes(rng.isize(0..2))),
        5 => x.flatten(0)?.flip([0])?.reshape(x.shape()),
        _ => (x.cast(NARROW[rng.usize(..NARROW.len())])? + 1)?.cast(x.dtype()),
    }
}

/// Random elements. Those of `i32` are indices into a square of this side.
fn draw(rng: &mut Rng, shape: [usize; 2], dtype: DType, side: usize, device: &Device) -> Result<Tensor> {
    let count = 0..shape[0] * shape[1];
    let values = match dtype {
        DType::I32 => Values::Ints(count.map(|_| rng.i128(-(side as i128)..side as i128)).collect()),
        _ if dtype.is_float() => Values::Floats(count.map(|_| 2.0 * rng.f64() - 1.0).collect()),
        _ => Values::Ints(count.map(|_| rng.i128(..)).collect()),
    };
    values.to_tensor(&shape, dtype, device)
}

/// The results of a random program and, if asked for, its gradients.
fn run_random_program(
    seed: u64,
    (values, indices): Arguments,
    state: &[Parameter],
    with_gradients: bool,
) -> Result<Vec<Tensor>> {
    let run = |values| random_program(seed, (values, indices.clone()), state);
    if with_gradients { value_and_grad(run)(values).map(|both| <[_; 2]>::from(both).concat()) } else { run(values) }
}

/// Records the program of `seed` on `device` and replays it twice, fused and unfused, against eager mode on the host.
fn check_random_program(seed: u64, dtype: DType, device: &Device) -> Result<()> {
    let (host, side, mut rng) = (Device::host(), 2 + seed as usize % 7, Rng::with_seed(!seed));
    let mut draw = |shape, dtype| draw(&mut rng, shape, dtype, side, &host);
    let initial = [draw([side; 2], dtype)?, draw([side; 2], dtype)?];
    let program = |device: &Device| -> Result<_> {
        let state = initial.iter().map(|x| Parameter::new(x.to_device(device)?)).collect::<Result<Vec<_>>>()?;
        Ok(move |arguments: Arguments| {
            // A gradient sums over broadcasts in any order, which a narrow float would show.
            let results = run_random_program(seed, arguments, &state, dtype == DType::F32)?;
            Ok([results, state.iter().map(Parameter::value).collect()].concat())
        })
    };
    let (eager, replays) = (program(&host)?, device.counters().replays);
    let compiled = [("fused", jit(program(device)?)), ("unfused", jit(program(device)?).fuse(false))];

    let mut results = Vec::new();
    for call in 0..3 {
        let shapes = [[side, side], [1, side], [side, 1], [side, side]].repeat(3);
        let values = shapes.into_iter().map(|shape| draw(shape, dtype)).collect::<Result<Vec<_>>>()?;
        let indices = draw([side; 2], DType::I32)?;
        let moved = values.iter().map(|value| value.to_device(device)).collect::<Result<Vec<_>>>()?;
        let moved = (moved, indices.to_device(device)?);
        let want = eager((values, indices))?;
        for (form, f) in &compiled {
            results.push((f.call(moved.clone())?, want.clone(), format!("{dtype} seed {seed}, {form}, call {call},")));
        }
    }
    assert_eq!(device.counters().replays, replays + 4, "{dtype} seed {seed}");
    // Read last, so that a replay that overwrites an earlier result shows.
    for (got, want, what) in results {
        if dtype == DType::F32 {
            assert_close(&got, &want, &what);
            continue;
        }
        assert_eq!(got.len(), want.len());
        for (got, want) in got.iter().zip(&want) {
            assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{what}");
            assert_eq!(Values::read(got)?.difference(&Values::read(want)?, 0.0, 0.0), None, "{what}");
        }
    }
    Ok(())
}

/// `count`, unless `WSPORE_FUZZ_SEEDS` gives another.
fn seeds(count: u64) -> u64 {
    std::env::var("WSPORE_FUZZ_SEEDS").map_or(count, |count| count.parse().unwrap())
}

/// Checks `count` programs on the adapter with its own and with baseline limits.
fn check_random_programs(count: u64, dtypes: &[DType]) -> Result<()> {
    let count = seeds(count);
    let devices = [DeviceOptions::default(), DeviceOptions::default().baseline(true)]
        .map(|options| Device::new(options.poison(true)).unwrap());
    let host = Device::host();
    // The host compiles no shaders, so it can take the graph passes through many more programs.
    (0..20 * count).try_for_each(|seed| {
        let (turn, position) = (seed as usize / dtypes.len(), seed as usize % dtypes.len());
        let device = if seed < count { &devices[(turn + position) % 2] } else { &host };
        check_random_program(seed, dtypes[position], device)
    })
}

#[test]
fn random_programs_and_their_gradients_agree_fused_unfused_and_on_the_host() -> Result<()> {
    check_random_programs(12, &[DType::F32])
}

#[test]
fn random_programs_of_narrow_types_agree_exactly() -> Result<()> {
    check_random_programs(8, &NARROW)
}

/// What five calls of a random program give.
struct Calls {
    /// Each call's results and then its parameters.
    bytes: Vec<Vec<Vec<u8>>>,
    /// The peak of each call that began with no earlier result in memory, where the device can tell.
    peaks: Vec<u64>,
}

/// Compiles the program of `seed` for squares whose rows, wholes and doubles fall in different size classes.
fn call_large_program(seed: u64, dtype: DType, device: &Device) -> Result<Calls> {
    let (side, mut rng) = ([64, 75, 100][seed as usize % 3], Rng::with_seed(!seed));
    let mut draw = |shape, dtype| draw(&mut rng, shape, dtype, side, device);
    let state = [Parameter::new(draw([side; 2], dtype)?)?, Parameter::new(draw([side; 2], dtype)?)?];
    let with_gradients = dtype == DType::F32 && seed.is_multiple_of(2);
    let f = jit(|arguments| run_random_program(seed, arguments, &state, with_gradients)).strict(true);
    let read = |tensors: &[Tensor]| tensors.iter().map(Tensor::to_bytes).collect::<Result<Vec<_>>>();

    let (mut calls, mut kept) = (Calls { bytes: Vec::new(), peaks: Vec::new() }, Vec::new());
    for call in 0..5 {
        let values = vec![
            draw([1, side], dtype)?.broadcast_to([side; 2])?,
            draw([side, 3], dtype)?.narrow(1..2, 1)?,
            draw([side; 2], dtype)?.transpose(0, 1)?,
            draw([side; 2], dtype)?,
        ];
        let arguments = (values, draw([side; 2], DType::I32)?);
        let before = read(&arguments.0)?;
        let results = if call < 3 && can_profile(device) {
            let (results, profile) = device.profile(|| f.call(arguments.clone()))?;
            calls.peaks.push(profile.peak_bytes());
            results
        } else {
            f.call(arguments.clone())?
        };
        assert!(read(&arguments.0)? == before, "{dtype} seed {seed}: call {call} changed an argument");
        let values = state.each_ref().map(Parameter::value);
        calls.bytes.push([read(&results)?, read(&values)?].concat());
        // The last two calls find some or all of their parameters' buffers shared.
        if call >= 2 {
            kept.push((call, [&results, &values[..(call - 1).min(2)]].concat()));
        }
    }
    for (call, tensors) in kept {
        assert!(calls.bytes[call].starts_with(&read(&tensors)?), "{dtype} seed {seed}: call {call} was overwritten");
    }
    Ok(calls)
}

fn check_reuse(count: u64, dtypes: &[DType]) -> Result<()> {
    let open = |in_place| Device::new(DeviceOptions::default().poison(true).in_place(in_place));
    let (reusing, copying, mut excesses) = (open(true)?, open(false)?, Vec::new());
    for (seed, &dtype) in (0..seeds(count)).zip(dtypes.iter().cycle()) {
        let (got, want) = (call_large_program(seed, dtype, &reusing)?, call_large_program(seed, dtype, &copying)?);
        for (call, (got, want)) in got.bytes.iter().zip(&want.bytes).enumerate() {
            let differing = got.iter().zip(want).position(|(got, want)| got != want);
            assert_eq!(differing, None, "{dtype} seed {seed}: a tensor of call {call} depends on reuse");
        }
        if got.peaks.iter().any(|&peak| peak > got.peaks[0]) {
            excesses.push(format!("{dtype} seed {seed}: {:?}", got.peaks));
        }
    }
    assert!(excesses.is_empty(), "replays peak above their first calls: {excesses:#?}");
    assert_eq!((reusing.counters().donations > 0, copying.counters().donations), (has_adapter(&reusing), 0));
    Ok(())
}

#[test]
fn random_programs_replay_within_their_first_call_s_peak_and_reuse_changes_no_bit() -> Result<()> {
    check_reuse(10, &[DType::F32])
}

#[test]
fn random_programs_of_narrow_types_replay_within_their_first_call_s_peak_and_reuse_changes_no_bit() -> Result<()> {
    check_reuse(12, &NARROW)
}

#[test]
fn small_values_that_live_long_pin_no_large_buffers() -> Result<()> {
    let device = device();
    let f = jit(|x: Tensor| Tensor::stack(&(0..32).map(|k| (&x + k)?.sum(..)).collect::<Result<Vec<_>>>()?, 0));
    let x = Tensor::full([1 << 16], 0f32, &device)?;
    f.call(x.clone())?;
    assert_eq!(floats(&f.call(x)?)[31], (31 << 16) as f32);
    assert!(device.counters().peak_bytes <= 4 * (4 << 16), "{:?}", device.counters());
    Ok(())
}

#[test]
fn an_argument_too_large_to_make_dense_works_on_every_call() -> Result<()> {
    let device = Device::new(DeviceOptions::default().baseline(true))?;
    let (f, folder) = (|x: Tensor| x.narrow(..1, 0)? + 1.0, tempfile::tempdir().unwrap());
    let f = jit(f).save_graphs(folder.path());
    for value in [1.0, 2.0] {
        assert_eq!(floats(&f.call(vector([value], &device).broadcast_to([(1 << 26) + 1])?)?), [value + 1.0]);
    }
    Ok(())
}
