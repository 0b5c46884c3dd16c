//! Rounding to `f16`, by the adapter's own conversion and in integers.

use wspore::wgpu::Features;
use wspore::{AttentionOptions, DType, Device, DeviceOptions, Result, Tensor, Tiles, f16, grad, jit};

use crate::{device, floats, vector};

/// The form that the probe chooses, and the one in integers.
fn both_forms() -> Result<[Device; 2]> {
    Ok([device(), Device::new(DeviceOptions::default().native_f16(false))?])
}

fn uses_native_form(device: &Device) -> bool {
    device.shaders().iter().any(|shader| shader.wgsl.contains("enable f16;"))
}

/// Every finite `f16`, the tie above it and that tie's neighbours, and what is out of range.
fn boundaries() -> Vec<f32> {
    let around_tie = |bits: u16| {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32().min(65536.0));
        let tie = low.midpoint(high);
        [low, tie.next_down(), tie, tie.next_up()]
    };
    let nans = [0x7f80_0001, 0x7fc0_0000, 0x7fff_ffff].map(f32::from_bits);
    let far = [1e-45, 1e-40, f32::MIN_POSITIVE, 65536.0, 1e6, f32::MAX, f32::INFINITY].into_iter().chain(nans);
    (0..0x7c00).flat_map(around_tie).chain(far).flat_map(|x| [x, -x]).collect()
}

/// In a buffer, and between two fused maps.
fn check_rounding(device: &Device) -> Result<()> {
    let values = boundaries();
    let x = Tensor::new([values.len()], &values, device)?;
    let there_and_back = jit(|x: Tensor| x.cast(DType::F16)?.cast(DType::F32));
    there_and_back.call(x.clone())?;
    let stored = x.cast(DType::F16)?.to_vec::<f16>()?.into_iter().map(f16::to_f32).collect();
    for rounded in [stored, floats(&there_and_back.call(x)?)] {
        for (&x, got) in values.iter().zip(rounded) {
            let want = f16::from_f32(x).to_f32();
            assert!(got.to_bits() == want.to_bits() || (got.is_nan() && x.is_nan()), "{x:e} became {got:e}");
        }
    }
    Ok(())
}

#[test]
fn every_boundary_rounds_to_nearest_even_in_both_forms() -> Result<()> {
    let [probed, in_integers] = both_forms()?;
    check_rounding(&probed)?;
    check_rounding(&in_integers)?;
    assert!(!uses_native_form(&in_integers));
    // Other drivers may fail the probe.
    if probed.name().starts_with("llvmpipe") {
        let has_feature = probed.wgpu().is_some_and(|(raw, _)| raw.features().contains(Features::SHADER_F16));
        assert_eq!(uses_native_form(&probed), has_feature);
    }
    Ok(())
}

#[test]
fn a_product_is_rounded_to_f32_before_it_is_rounded_to_f16() -> Result<()> {
    // The exact product is just above a tie of `f16`, and rounds to that tie as an `f32`.
    let (a, b) = (1.0 + 2f32.powi(-23), 1.0 + 2f32.powi(-11) - 2f32.powi(-23));
    assert!(a * b == 1.0 + 2f32.powi(-11) && f64::from(a) * f64::from(b) > f64::from(a * b));
    for device in both_forms()? {
        let product = jit(|(a, b): (Tensor, Tensor)| (a * b)?.cast(DType::F16));
        for _ in 0..2 {
            assert_eq!(product.call((vector([a], &device), vector([b], &device)))?.to_vec::<f16>()?, [f16::ONE]);
        }
    }
    Ok(())
}

#[test]
fn a_conversion_that_fails_the_probe_is_not_used() -> Result<()> {
    let faults = [
        ("f16(opaque(low))", "f16(bitcast<f32>(bitcast<u32>(low) & 0xffffe000u))"),
        ("f16(opaque(high))", "f16(select(high, 0.0, abs(high) < 6e-5))"),
        ("f16(opaque(value))", "f16(clamp(value, -65504.0, 65504.0))"),
        ("f16(opaque(value))", "f16(no_such_value)"),
    ];
    for (from, to) in faults {
        let device = Device::new(DeviceOptions::default().spoil(from, to))?;
        check_rounding(&device)?;
        assert!(!uses_native_form(&device), "{to}");
    }
    Ok(())
}

#[test]
fn the_probe_waits_for_the_first_f16_and_runs_once_apart_from_other_work() -> Result<()> {
    let costs = |device: &Device| -> Result<Vec<_>> {
        let x = vector([1.0, 2.0], device);
        let calls: [&dyn Fn() -> Result<Tensor>; 3] =
            [&|| x.neg(), &|| x.cast(DType::F16), &|| x.cast(DType::F16)?.exp()];
        calls.iter().map(|call| call().map(|_| device.counters())).collect()
    };
    let [probed, unprobed] = both_forms()?.map(|device| costs(&device));
    let mut extra_pipelines = Vec::new();
    for (probed, unprobed) in probed?.iter().zip(unprobed?) {
        assert_eq!((probed.dispatches, probed.peak_bytes), (unprobed.dispatches, unprobed.peak_bytes));
        extra_pipelines.push(probed.pipelines - unprobed.pipelines);
    }
    assert_eq!((extra_pipelines[0], extra_pipelines[1]), (0, extra_pipelines[2]));
    Ok(())
}

#[test]
fn aligned_attention_norms_and_softmax_store_whole_words_without_atomics() -> Result<()> {
    // Verification compares each op with the host.
    let device = Device::new(DeviceOptions::default().tiles(Tiles::Hardware).verify(true).poison(true))?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut dense = |shape: &[usize]| {
        let values = std::iter::repeat_with(|| f16::from_f32(rng.f32() - 0.5)).take(shape.iter().product());
        Tensor::new(shape, Vec::from_iter(values), &device)
    };
    let attend = |x: &[Tensor]| x[0].attention(&x[1], &x[1], AttentionOptions::default());
    // Rows this wide are staged in several steps. The last two calls cut their keys into parts.
    grad(|x: Vec<Tensor>| attend(&x))(vec![dense(&[1, 35, 36])?, dense(&[1, 35, 36])?])?;
    attend(&[dense(&[1, 8, 36])?, dense(&[1, 256, 36])?])?;
    attend(&[dense(&[1, 1, 36])?, dense(&[1, 256, 36])?])?;
    let norms = |x: Vec<Tensor>| {
        x[0].softmax(-1)?.layer_norm(&x[1], &x[1], 1e-5)?.batch_norm(&x[1], &x[1], 1e-5).map(|all| all.0)
    };
    grad(norms)(vec![dense(&[4, 16, 16])?, dense(&[16])?])?;
    for shader in device.shaders() {
        assert!(!shader.wgsl.contains("atomic"), "{}", shader.name);
    }
    Ok(())
}
