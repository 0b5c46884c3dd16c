//! How much memory a job holds, and what the library says about it.

use wspore::nn::{Cell, Linear, Module, MultiheadAttention};
use wspore::optim::{Adam, AdamW, Optimizer, Rule};
use wspore::{DType, Device, DeviceOptions, ErrorKind, Generator, Mode, Parameter, Result, Tensor, jit};

use crate::{can_profile, device, floats, has_adapter};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// An upload, which needs no scratch, so that the device's peak is the job's own.
fn wave(shape: &[usize], device: &Device) -> Result<Tensor> {
    let values: Vec<_> = (0..shape.iter().product()).map(|at: usize| ((at * 37 % 101) as f32 - 50.0) / 512.0).collect();
    Tensor::new(shape, values, device)
}

#[test]
fn a_replay_fits_the_budget_that_its_first_call_did() -> Result<()> {
    for is_joined in [false, true] {
        let device = Device::new(DeviceOptions::default().memory_budget(40 * MIB))?;
        let (x, weight) = (wave(&[16384, 8], &device)?, wave(&[8, 1024], &device)?);
        // The products take 64 MiB in all, and their signs 16.
        let signs = jit(|x: Tensor| {
            let signs = x.chunk(64, 0)?.iter().map(|rows| rows.matmul(&weight)?.gt(0)).collect::<Result<Vec<_>>>()?;
            Ok(if is_joined { vec![Tensor::concat(&signs, 0)?] } else { signs })
        });
        let call = || signs.call(x.clone())?.iter().map(Tensor::to_bytes).collect::<Result<Vec<_>>>();
        let (want, first) = (call()?, device.counters().peak_bytes);
        assert!(call()? == want && call()? == want);
        assert_eq!((device.counters().peak_bytes, device.counters().replays), (first, 2));
    }
    Ok(())
}

/// Decodes a few tokens, and checks that the cache is held once and that a warm call creates no buffer.
fn decode(capacity: usize, mode: Mode) -> Result<Vec<f32>> {
    const WIDTH: usize = 256;
    let device = device();
    let attention = MultiheadAttention::new(WIDTH, 4, &Generator::new(0, &device)?)?;
    let (tokens, weights) = (wave(&[1, 6, WIDTH], &device)?, device.counters());
    let cache = attention.cache(1, capacity)?;
    let step = jit(|x: Tensor| attention.decode(&x, &cache)).mode(mode).strict(true);
    let (mut decoded, mut allocations) = (Vec::new(), Vec::new());
    for token in tokens.chunk(6, 1)? {
        decoded.extend(floats(&step.call(token)?));
        allocations.push(device.counters().allocations);
    }
    // A copy of the keys or of the values would need a third buffer of their size.
    let (peak, keys) = (device.counters().peak_bytes, (4 * capacity * WIDTH) as u64);
    let allowed = weights.peak_bytes.max(weights.live_bytes + 2 * keys + MIB);
    assert!(peak <= allowed, "{mode:?} mode holds {peak} bytes for keys and values of {keys} each");
    assert_eq!(allocations[3], allocations[5], "{mode:?} mode");
    Ok(decoded)
}

fn check_decoding(mode: Mode) -> Result<()> {
    let (short, long) = (decode(128, mode)?, decode(32768, mode)?);
    assert!(short.iter().zip(long).all(|(short, long)| (short - long).abs() <= 1e-5));
    Ok(())
}

#[test]
fn compiled_decoding_neither_copies_nor_duplicates_the_cache() -> Result<()> {
    check_decoding(Mode::Graph)
}

#[test]
fn eager_decoding_neither_copies_nor_duplicates_the_cache() -> Result<()> {
    check_decoding(Mode::Eager)
}

/// Trains square layers on a batch so small that only what has a parameter's size counts.
fn check_four_sets(layers: usize, rule: impl Rule + 'static, mode: Mode) -> Result<()> {
    const WIDTH: usize = 512;
    let device = device();
    let layer = |_| Ok(Linear::from_parameters(Parameter::new(wave(&[WIDTH, WIDTH], &device)?)?, None));
    let net = (0..layers).map(layer).collect::<Result<Vec<_>>>()?;
    let optimizer = Optimizer::new(&net, rule)?;
    let step = jit(|x: Tensor| {
        let (loss, gradients) = net.value_and_grad(|net| {
            net.iter().try_fold(x.clone(), |x, layer| layer.construct(&x)?.tanh())?.square()?.mean(..)
        })?;
        optimizer.step(&gradients).map(|()| loss)
    });
    let (step, x) = (step.mode(mode).strict(true), wave(&[4, WIDTH], &device)?);
    let (set, mut losses) = ((4 * layers * WIDTH * WIDTH) as u64, Vec::new());
    for call in 0..4 {
        losses.push(step.call(x.clone())?.item::<f32>()?);
        let peak = device.counters().peak_bytes;
        // The allowance is a quarter of one weight.
        assert!(
            peak <= 4 * set + 256 * KIB,
            "call {call} of {layers} layers holds {:.2} sets",
            peak as f64 / set as f64
        );
    }
    assert!(losses[3] < losses[0], "{losses:?}");
    Ok(())
}

#[test]
fn a_compiled_adam_step_holds_four_sets_of_the_parameters_size() -> Result<()> {
    check_four_sets(4, Adam::new(1e-5), Mode::Graph)?;
    check_four_sets(1, AdamW::new(1e-5), Mode::Graph)
}

#[test]
fn an_eager_adam_step_holds_four_sets_of_the_parameters_size() -> Result<()> {
    check_four_sets(4, Adam::new(1e-5), Mode::Eager)?;
    check_four_sets(1, AdamW::new(1e-5), Mode::Eager)
}

#[test]
fn a_step_takes_over_only_the_buffers_that_nobody_else_holds() -> Result<()> {
    for in_place in [true, false] {
        let device = Device::new(DeviceOptions::default().in_place(in_place))?;
        let net = [Parameter::new(wave(&[64, 64], &device)?)?, Parameter::new(wave(&[64, 64], &device)?)?];
        let step = jit(|()| net.iter().try_for_each(|weight| weight.assign(&(weight.value() * 2.0)?)));
        step.call(())?;
        for kept in [0, 1, 2, 0] {
            let _kept: Vec<_> = net[..kept].iter().map(Parameter::value).collect();
            let before = device.counters().donations;
            step.call(())?;
            let want = if in_place && has_adapter(&device) { 2 - kept as u64 } else { 0 };
            assert_eq!(device.counters().donations - before, want, "with {kept} values kept");
        }
        assert_eq!(device.counters().recordings, 1);
    }
    Ok(())
}

type View = fn(&Tensor) -> Result<Tensor>;

const SMALL_VIEWS: [(&str, View); 5] = [
    ("a dense prefix", |x| x.narrow(..2, 0)),
    ("a reshaped prefix", |x| x.flatten(0)?.narrow(..64, 0)?.reshape([8, 8])),
    ("the first element", |x| x.at(0, 0)?.at(0, 0)),
    ("rows from the middle", |x| x.narrow(100..102, 0)),
    ("a column", |x| x.at(3, 1)),
];

/// Checks that what `keep` makes of a large tensor and a view is right, and is all that stays in memory.
fn check_frees_the_large_buffer(keep: impl Fn(Tensor, View) -> Result<Tensor>) -> Result<()> {
    let (device, shape) = (device(), [512, 512]);
    for (name, view) in SMALL_VIEWS {
        let want = floats(&keep(wave(&shape, &Device::host())?, view)?);
        for mode in [Mode::Eager, Mode::Graph] {
            let f = jit(|x: Tensor| keep(x, view)).mode(mode);
            for call in 0..3 {
                let small = f.call(wave(&shape, &device)?)?;
                let live = device.counters().live_bytes;
                assert!(live <= 16 * KIB, "{name} holds {live} bytes after call {call} in {mode:?} mode");
                assert_eq!(floats(&small), want, "{name}");
            }
        }
    }
    Ok(())
}

#[test]
fn contiguous_frees_the_large_argument_behind_a_small_view() -> Result<()> {
    check_frees_the_large_buffer(|x, view| view(&x)?.contiguous())
}

#[test]
fn contiguous_frees_the_large_intermediate_behind_a_small_view() -> Result<()> {
    check_frees_the_large_buffer(|x, view| view(&x.cumsum(0)?)?.contiguous())?;
    check_frees_the_large_buffer(|x, view| view(&(x * 2.0)?)?.contiguous())
}

#[test]
fn a_parameter_made_of_a_small_view_holds_a_small_buffer() -> Result<()> {
    check_frees_the_large_buffer(|x, view| Ok(Parameter::new(view(&(x * 2.0)?)?)?.value()))
}

#[test]
fn a_profile_names_what_was_live_at_its_peak() -> Result<()> {
    let device = device();
    if !can_profile(&device) {
        return Ok(());
    }
    // An earlier and higher peak is not the profile's.
    drop(Tensor::full([4 << 20], 0f32, &device)?);
    let (weight, x) = (Parameter::new(wave(&[64, 512], &device)?)?, wave(&[1024, 64], &device)?);
    weight.set_name("projection");
    for mode in [Mode::Eager, Mode::Graph] {
        let f = jit(|x: Tensor| x.matmul(&weight.value())?.sum(..)).mode(mode);
        for call in 0..2 {
            let (_, profile) = device.profile(|| f.call(x.clone()))?;
            let (live, what) = (profile.live_at_peak(), format!("call {call} in {mode:?} mode:\n{profile}"));
            let find = |shape: [usize; 2]| live.iter().find(|tensor| tensor.shape == shape).expect(&what);
            let (product, held, argument) = (&live[0], find([64, 512]), find([1024, 64]));
            assert_eq!((&*product.op, product.dtype, &product.shape[..]), ("matmul", DType::F32, &[1024, 512][..]));
            assert_eq!((product.bytes, held.bytes, argument.bytes), (2 * MIB, 128 * KIB, 256 * KIB), "{what}");
            let names = [product, held, argument].map(|tensor| tensor.parameter.as_deref());
            assert_eq!(names, [None, Some("projection"), None], "{what}");
            assert!(live.is_sorted_by_key(|tensor| std::cmp::Reverse(tensor.bytes)), "{what}");

            let (listed, peak) = (live.iter().map(|tensor| tensor.bytes).sum::<u64>(), profile.peak_bytes());
            assert!(listed <= peak && peak <= listed + 16 * KIB && peak < 4 * MIB, "{listed} are listed, of {what}");
            let printed = profile.to_string();
            let (kernels, memory) = printed.split_at(printed.find("peak").expect(&what));
            assert!(kernels.contains("GB/s") && memory.contains(&peak.to_string()), "{what}");
        }
    }
    Ok(())
}

#[test]
fn a_profile_s_peak_counts_what_was_live_before_it_began() -> Result<()> {
    let device = device();
    if !can_profile(&device) {
        return Ok(());
    }
    let held = wave(&[512, 512], &device)?;
    let ((), profile) = device.profile(|| {
        drop(held);
        Ok(())
    })?;
    assert_eq!((profile.peak_bytes(), &profile.live_at_peak()[0].shape[..]), (MIB, &[512, 512][..]));
    Ok(())
}

#[test]
fn an_out_of_memory_error_says_what_was_asked_for_what_is_live_and_the_budget() -> Result<()> {
    for mode in [Mode::Eager, Mode::Graph] {
        let device = Device::new(DeviceOptions::default().memory_budget(7 * MIB))?;
        let table = Parameter::new(wave(&[1024, 512], &device)?)?;
        table.set_name("table");
        let (x, f) = (wave(&[768, 1], &device)?, jit(|x: Tensor| x.matmul(&x.transpose(0, 1)?)).mode(mode));
        f.call(x.clone())?;
        let _ballast = Tensor::full([3, 1 << 18], 1i32, &device)?;
        let (live, outcome) = (device.counters().live_bytes, f.call(x));
        assert_eq!(outcome.is_err(), has_adapter(&device));
        let Err(error) = outcome else { continue };
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        let (message, live, budget) = (format!("{error:?}"), live.to_string(), (7 * MIB).to_string());
        for part in ["f32[768, 768]", &live, &budget, "i32[3, 262144]", "f32[1024, 512]", "table"] {
            assert!(message.contains(part), "in {mode:?} mode, {part} is missing from: {message}");
        }
        assert!(message.find("i32[3, 262144]") < message.find("f32[1024, 512]"), "not largest first: {message}");
    }
    Ok(())
}
