//! Saved graphs, verification and the profiler.

use std::fs;

use wspore::nn::{Cell, Linear, Module};
use wspore::{DType, Device, DeviceOptions, ErrorKind, Generator, Parameter, Result, Tensor, jit};

use crate::{device, floats, has_adapter, vector};

#[test]
fn saved_graphs_show_types_names_groups_and_shaders() -> Result<()> {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let net = [Linear::new(3, 2, &Generator::new(0, &device)?)?];
    net.parameters();
    let f = jit(|x: Tensor| x.exp().and_then(|_| net[0].construct(&x)?.tanh())).name("net").save_graphs(folder.path());
    for rows in [4, 4, 5] {
        f.call(Tensor::full([rows, 3], 1f32, &device)?)?;
    }
    let saved = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    let (before, after) = (saved("net-0.txt"), saved("net-0-fused.txt"));
    assert!(
        before.contains("exp(%0) : f32[4, 3]") && before.contains("parameter \"0.weight\" : f32[2, 3]"),
        "{before}"
    );
    assert!(!after.contains("exp(") && after.contains("kernel 1: add+tanh"), "{after}");
    assert!(
        saved("net-0-fused.dot").contains("subgraph cluster1") && saved("net-0-shader1.wgsl").contains("fn tanh_f32")
    );
    assert!(saved("net-1.txt").contains("f32[5, 3]") && !folder.path().join("net-2.txt").exists());
    Ok(())
}

#[test]
fn names_stay_plain_text_in_files_and_file_names() -> Result<()> {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let (name, inside) = ("../a\"]; b [label=\"\\N &lt;\n", folder.path().join("graphs"));
    let weight = Parameter::new(vector([1.0], &device))?;
    weight.set_name(name);
    jit(|()| weight.value() * 2.0).name(name).save_graphs(&inside).call(())?;
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    let stem = inside.join("___a____b__label___N__lt__-0");
    assert_eq!(fs::read_to_string(stem.with_extension("txt")).unwrap().lines().count(), 5);
    let dot = fs::read_to_string(stem.with_extension("dot")).unwrap();
    assert!(dot.contains(r#"[label="parameter \"../a\\\"]; b [label=\\\"\\\\N &amp;lt;\\n\"\nf32[1]""#), "{dot}");

    let error = jit(|()| Ok(weight.value())).save_graphs(stem.with_extension("dot")).call(()).unwrap_err();
    assert_eq!((error.kind(), error.op()), (ErrorKind::Io, "save_graphs"));
    Ok(())
}

#[test]
fn a_training_step_passes_verification() -> Result<()> {
    let device = Device::new(DeviceOptions::default().verify(true))?;
    let random = Generator::new(0, &device)?;
    let net = Linear::new(5, 3, &random)?;
    let f = jit(|x: Tensor| net.value_and_grad(|net| net.construct(&x)?.gelu()?.softmax(-1)?.square()?.sum(..)));
    for _ in 0..2 {
        f.call(random.normal([4, 5], 0.0, 1.0, DType::F32)?)?;
    }
    assert_eq!(device.counters().replays, 1);
    Ok(())
}

#[test]
fn the_profiler_lists_each_kernel_and_exports_a_trace() -> Result<()> {
    let device = device();
    let x = Tensor::full([1 << 16], 1f32, &device)?;
    let profiled = device.profile(|| (0..300).try_fold(x.exp()?, |sum, _| sum.maximum(&x)));
    if !has_adapter(&device) || !device.wgpu().unwrap().0.features().contains(wspore::wgpu::Features::TIMESTAMP_QUERY) {
        assert_eq!(profiled.unwrap_err().kind(), ErrorKind::Device);
        return Ok(());
    }
    let (result, profile) = profiled?;
    assert!((floats(&result)[0] - std::f32::consts::E).abs() < 1e-5);
    let kernels = profile.kernels();
    assert_eq!((kernels.len(), kernels[0].name.as_str(), kernels[300].bytes), (301, "exp", 3 * (4 << 16)));
    assert!(kernels.is_sorted_by_key(|kernel| kernel.start) && !kernels[300].start.is_zero());
    assert!(profile.to_string().lines().any(|line| line.contains(" 300 ") && line.ends_with("maximum")), "{profile}");

    let file = tempfile::NamedTempFile::new().unwrap();
    profile.save_trace(file.path())?;
    let trace: serde_json::Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    assert_eq!(
        (&trace["traceEvents"][300]["name"], &trace["traceEvents"][300]["ph"]),
        (&"maximum".into(), &"X".into())
    );
    Ok(())
}
