//! What other drivers do, brought about on this one: loose arithmetic, low limits, lost work and refused shaders.

use wspore::wgpu;
use wspore::{
    Align, AttentionOptions, ConvOptions, DType, Device, DeviceKind, DeviceOptions, ElementwiseOp, ErrorKind,
    Generator, Result, Tensor, Tiles, grad, jit,
};

use crate::{device, floats, has_adapter, vector};

fn loose(tiles: Tiles) -> Result<Device> {
    Device::new(DeviceOptions::default().loose(true).tiles(tiles))
}

fn whole_numbers(last: usize, device: &Device) -> Result<Tensor> {
    Tensor::new([last], (1..=last).map(|n| n as f32).collect::<Vec<_>>(), device)
}

#[test]
fn the_loose_mode_divides_flushes_and_regroups_as_a_gpu_may() -> Result<()> {
    let device = loose(Tiles::Software)?;
    // A GPU is loose in ways of its own.
    if device.kind() != DeviceKind::Software {
        return Ok(());
    }
    let plain = |body: &str, a: &Tensor, b: &Tensor| {
        let wgsl = format!("fn forward(a: f32, b: f32) -> f32 {{ return {body}; }}");
        ElementwiseOp::new("plain", &wgsl)?.call(&[a, b])?.to_vec::<f32>()
    };
    let (n, one) = (whole_numbers(1000, &device)?, |x| vector([x], &device));
    let want: Vec<_> = floats(&n).iter().map(|n| n * (1.0 / n)).collect();
    assert!(want.iter().any(|&quotient| quotient < 1.0));
    assert_eq!(plain("a / b", &n, &whole_numbers(1000, &device)?)?, want);
    assert_eq!(plain("a / b", &one(3e38), &one(3e38))?, [0.0]);
    assert_eq!(plain("a * b", &vector([1e-40, 1e-20], &device), &vector([1e30, 1e-20], &device))?, [0.0, 0.0]);
    assert_eq!(plain("(a - b) - 1.0", &one(1e9), &one(1e9))?, [0.0]);
    Ok(())
}

#[test]
fn division_is_correctly_rounded_however_the_driver_divides() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let edges =
        [0.0, 1e-45, 1e-40, f32::MIN_POSITIVE, 1.0, 3.0, 1f32.next_down(), 3e38, f32::MAX, f32::INFINITY, f32::NAN];
    let mut pairs: Vec<_> = edges.iter().flat_map(|&a| edges.map(|b| (a, b))).collect();
    pairs.extend(pairs.clone().iter().map(|&(a, b)| (-a, b)));
    pairs.extend((0..200_000).map(|_| (f32::from_bits(rng.u32(..)), f32::from_bits(rng.u32(..)))));
    pairs.extend((1..=500).flat_map(|b| (1..=200).map(move |quotient| ((quotient * b) as f32, b as f32))));
    let (a, b): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    // With software tiles, lavapipe's own division is used, which may flush subnormals.
    for device in [Device::new(DeviceOptions::default().tiles(Tiles::Hardware))?, loose(Tiles::Software)?] {
        let got = floats(&(Tensor::new([a.len()], &a, &device)? / Tensor::new([b.len()], &b, &device)?)?);
        for (&(a, b), got) in pairs.iter().zip(got) {
            assert!(
                got.to_bits() == (a / b).to_bits() || (got.is_nan() && (a / b).is_nan()),
                "{a:e} / {b:e} is {got:e}"
            );
        }
    }
    Ok(())
}

#[test]
fn results_that_are_counted_on_stay_exact_with_loose_arithmetic() -> Result<()> {
    for device in [device(), loose(Tiles::Software)?, loose(Tiles::Hardware)?] {
        let (a, b) = (whole_numbers(1000, &device)?.unsqueeze(1)?, whole_numbers(100, &device)?);
        let of_pairs = |f: fn(i32, i32) -> i32| -> Vec<f32> {
            (1..=1000).flat_map(|a| (1..=100).map(move |b| f(a, b) as f32)).collect()
        };
        assert!(floats(&a.floor_div(&b)?) == of_pairs(|a, b| a / b) && floats(&a.rem(&b)?) == of_pairs(|a, b| a % b));
        assert!(floats(&(&a / &b)?.floor()?) == of_pairs(|a, b| a / b));
        assert!(floats(&a.square()?.sqrt()?) == floats(&a));
        assert!((floats(&vector([3e38], &device).atan2(2e38)?)[0] - 1.5f32.atan()).abs() < 1e-6);

        for count in [3, 41, 47, 55, 61, 1037] {
            let ones = Tensor::full([count], 1f32, &device)?;
            assert_eq!(floats(&ones.mean(..)?), [1.0], "the mean of {count}");
            assert_eq!(floats(&(&ones * 0.7)?.var(.., 0)?), [0.0], "the variance of {count}");
            let shares = grad(|x: Tensor| x.max(..)? * count as f32)(ones)?;
            assert!(floats(&shares).iter().all(|&share| share == 1.0), "the gradient of {count} ties");

            let row = whole_numbers(count, &device)?.reshape([1, 1, 1, count])?;
            let thrice: Vec<_> = floats(&row).iter().flat_map(|&x| [x; 3]).collect();
            assert!(floats(&row.resize_nearest([1, 3 * count])?) == thrice, "the nearest of {count}");
            assert!(floats(&row.resize_bilinear([1, count], Align::Edges)?) == floats(&row), "resizing {count}");
        }
    }
    Ok(())
}

#[test]
fn a_huge_peak_does_not_swallow_the_logarithm_when_sums_are_regrouped() -> Result<()> {
    use wspore::nn::loss::{Reduction, cross_entropy};
    let device = loose(Tiles::Hardware)?;
    let logits = Tensor::full([1, 5], -1e9f32, &device)?;
    let loss = cross_entropy(&logits, &Tensor::full([1], 2, &device)?, Reduction::Mean)?;
    for got in [floats(&logits.log_softmax(1)?), floats(&loss.neg()?)].concat() {
        assert!((got + 5f32.ln()).abs() < 1e-6, "{got}");
    }
    Ok(())
}

#[test]
fn a_confident_prediction_keeps_its_small_loss() -> Result<()> {
    use wspore::nn::loss::{Reduction, cross_entropy};
    for (device, classes) in
        [(device(), 3), (device(), 300), (loose(Tiles::Hardware)?, 3), (loose(Tiles::Hardware)?, 300)]
    {
        let logits = Tensor::full([1, classes], -25f32, &device)?.slice_assign([0..1, 2..3], 0)?;
        let loss = cross_entropy(&logits, &Tensor::full([1], 2, &device)?, Reduction::Sum)?;
        let want = (classes - 1) as f32 * (-25f32).exp();
        for got in [floats(&loss)[0], -floats(&logits.log_softmax(1)?)[2]] {
            assert!((got / want - 1.0).abs() < 1e-4, "{got} is not {want}");
        }
    }
    Ok(())
}

#[test]
fn products_and_attention_run_within_the_downlevel_limits() -> Result<()> {
    for tiles in [Tiles::Software, Tiles::Hardware] {
        let Some((raw, queue)) = Device::new(DeviceOptions::default().downlevel(true))?.wgpu() else { return Ok(()) };
        let (limits, least) = (raw.limits(), wgpu::Limits::downlevel_defaults());
        assert!(limits.check_limits(&least) && limits.max_storage_buffers_per_shader_stage == 4);
        // Verification compares each op with the host.
        let device = Device::from_wgpu(&raw, &queue, DeviceOptions::default().tiles(tiles).verify(true).poison(true))?;
        let random = Generator::new(0, &device)?;
        let draw = |shape: &[usize]| random.uniform(shape, -1.0..1.0, DType::F32);
        for [a, b] in [[[32, 129, 9], [32, 9, 131]], [[1, 70, 36], [1, 36, 72]], [[1, 4, 300], [1, 300, 64]]] {
            draw(&a)?.matmul(&draw(&b)?)?;
        }
        let convolve = |(x, weight): (Tensor, Tensor)| x.conv2d(&weight, ConvOptions::default().padding(1));
        grad(convolve)((draw(&[2, 5, 9, 9])?, draw(&[20, 5, 3, 3])?))?;
        let options = AttentionOptions::default().causal(true).mask(&draw(&[9, 9])?.gt(-0.5)?);
        let attend = |x: Vec<Tensor>| x[0].attention(&x[1], &x[2], options.clone());
        grad(attend)(vec![draw(&[2, 9, 8])?, draw(&[2, 9, 8])?, draw(&[2, 9, 8])?])?;
    }
    Ok(())
}

#[test]
fn a_pass_that_never_ran_fails_the_read_instead_of_giving_what_the_buffer_held() -> Result<()> {
    for is_read_with_it in [true, false] {
        let device = Device::new(DeviceOptions::default().skip_pass(2))?;
        let x = vector([1.0, 2.0], &device);
        assert_eq!(floats(&(&x * 3.0)?), [3.0, 6.0]);
        let stale = (&x * 5.0)?;
        if !is_read_with_it {
            device.flush()?;
        }
        let read = (stale + 0.0)?.to_vec::<f32>().map_err(|error| error.kind());
        assert_eq!(read, if has_adapter(&device) { Err(ErrorKind::DeviceLost) } else { Ok(vec![5.0, 10.0]) });
        assert_eq!(device.synchronize().is_err(), has_adapter(&device));
    }
    Ok(())
}

#[test]
fn a_refused_shader_names_the_op_and_the_driver_and_the_device_works_afterwards() -> Result<()> {
    // naga refuses the first. It takes the second, which is refused only when its pipeline is made.
    let vast = "var<workgroup> vast: array<f32, 1000000>; fn floor_f32(x: f32) -> f32 { vast[0] = x;";
    for (from, to) in [("return floor(", "return nothing("), ("fn floor_f32(x: f32) -> f32 {", vast)] {
        let device = Device::new(DeviceOptions::default().spoil(from, to))?;
        let x = vector([1.5], &device);
        if has_adapter(&device) {
            for error in [x.floor().unwrap_err(), jit(|x: Tensor| x.floor()).call(x.clone()).unwrap_err()] {
                assert!(error.op() == "floor" && error.message().contains(device.name()), "{error}");
            }
        }
        assert_eq!(floats(&x.ceil()?), [2.0]);
    }
    Ok(())
}

#[test]
fn shaders_are_saved_under_plain_names_and_a_bad_folder_is_an_error() -> Result<()> {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new");
    let negate = |device: &Device| vector([1.0], device).neg();
    let device = Device::new(DeviceOptions::default().save_shaders(&folder))?;
    negate(&device)?;
    if has_adapter(&device) {
        let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        let file = files.iter().find(|file| file.file_name().unwrap().to_str().unwrap().starts_with("neg-")).unwrap();
        assert!(std::fs::read_to_string(file).unwrap().contains("fn neg_f32"));
        let blocked = Device::new(DeviceOptions::default().save_shaders(file)).and_then(|device| negate(&device));
        assert_eq!(blocked.unwrap_err().kind(), ErrorKind::Io);
    }
    Ok(())
}

#[test]
fn threads_that_want_the_same_new_shaders_compile_each_once() -> Result<()> {
    let sort = |device: &Device| whole_numbers(3000, device)?.sort(0, wspore::Order::Descending)?.0.at(0, 0)?.item();
    let (alone, shared) = (device(), device());
    assert_eq!(sort(&alone), Ok(3000f32));
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(sort(&shared), Ok(3000.0)))));
    assert_eq!(shared.counters().pipelines, alone.counters().pipelines);
    Ok(())
}

#[test]
fn the_pool_holds_little_more_than_the_peak_and_lets_go_of_what_stays_idle() -> Result<()> {
    let device = device();
    if !has_adapter(&device) {
        return Ok(());
    }
    let one = Tensor::full([1], 1u8, &device)?;
    // No two of these share a size class.
    for mebibytes in [128, 160, 192] {
        let blocks = (0..768 / mebibytes).map(|_| Tensor::zeros([mebibytes << 17], DType::U64, &device));
        drop(blocks.collect::<Result<Vec<_>>>()?);
    }
    let counters = device.counters();
    assert!(counters.reserved_bytes <= counters.peak_bytes + (512 << 20), "{counters:?}");
    assert!(counters.reserved_bytes >= 768 << 20, "{counters:?}");
    for _ in 0..2100 {
        (&one + 1)?;
        device.flush()?;
    }
    assert!(device.counters().reserved_bytes <= 256 << 20, "{:?}", device.counters());
    Ok(())
}

#[test]
fn a_profile_of_several_batches_has_a_fresh_time_for_each_dispatch() -> Result<()> {
    let device = Device::new(DeviceOptions::default().poison(true))?;
    if device.profile(|| Ok(())).is_ok() {
        let (_, profile) = device.profile(|| (0..300).try_fold(vector([0.0], &device), |x, _| x + 1.0))?;
        assert_eq!(profile.kernels().len(), 300);
        assert!(profile.kernels().is_sorted_by(|a, b| a.start < b.start));
    }
    Ok(())
}
