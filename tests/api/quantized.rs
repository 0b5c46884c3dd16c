//! Quantised weights.

use wspore::Quantization::{self, BF16, F16, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
use wspore::io::{LoadOptions, TensorFile, load_weights, save_weights};
use wspore::nn::{Cell, Module, QuantizedLinear};
use wspore::{DType, Device, DeviceOptions, ErrorKind, Parameter, Quantized, Result, Tensor, Tiles, f16, jit, vjp};

use crate::{device, floats, has_adapter};

const FORMATS: [Quantization; 10] = [F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K];

/// Blocks of shape `[2, 512]`, and what the `gguf` package decodes from them.
fn ggml(format: Quantization) -> Result<(Vec<u8>, Vec<f32>)> {
    let mut file = TensorFile::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/data/ggml.safetensors"))?;
    let mut read = |part| file.read(&format!("{format}.{part}"), &Device::host());
    Ok((read("blocks")?.to_bytes()?, read("weights")?.to_vec()?))
}

/// Random codes with scales of one, so that sums with small whole numbers are exact in any order.
fn whole_weights(format: Quantization, shape: [usize; 2], device: &Device) -> Result<Quantized> {
    let mut rng = fastrand::Rng::with_seed(shape[0] as u64);
    let mut bytes = vec![0; shape[0] * shape[1] / format.block_size() * format.block_bytes()];
    rng.fill(&mut bytes);
    let scales: &[usize] = match format {
        F16 => &[],
        Q4K => &[0, 2],
        _ => &[0],
    };
    for block in bytes.chunks_exact_mut(format.block_bytes()) {
        scales.iter().for_each(|&at| block[at..at + 2].copy_from_slice(&f16::ONE.to_le_bytes()));
        if format == F16 {
            block.copy_from_slice(&f16::from(rng.i8(-3..=3)).to_le_bytes());
        }
    }
    Quantized::from_bytes(shape, format, &bytes, device)
}

fn whole(shape: &[usize], device: &Device) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(1);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| f32::from(rng.i8(-3..=3))).collect::<Vec<_>>(), device)
}

/// Checks the product with `rows` rows, its gradient and a gather against those of the host's dequantised matrix.
fn matches_dense(format: Quantization, shape: [usize; 2], rows: usize, device: &Device) -> Result<()> {
    let (weight, host) = (whole_weights(format, shape, device)?, Device::host());
    let dense = whole_weights(format, shape, &host)?.dequantize(DType::F32)?;
    let (y, pullback) = vjp(|x: Tensor| x.matmul_quantized(&weight), whole(&[rows, shape[1]], device)?)?;
    let pairs = [
        (pullback.call(&whole(y.shape(), device)?)?, whole(y.shape(), &host)?.matmul(&dense)?),
        (y, whole(&[rows, shape[1]], &host)?.matmul(&dense.transpose(0, 1)?)?),
        (weight.gather(&Tensor::full([], -1, device)?, DType::F32)?, dense.at(-1, 0)?),
        (weight.dequantize(DType::F32)?, dense),
    ];
    for (at, (got, want)) in pairs.iter().enumerate() {
        assert!(floats(got) == floats(want), "result {at} of {rows} rows and {weight:?} differs");
    }
    Ok(())
}

#[test]
fn each_format_decodes_bit_for_bit_as_ggml_does() -> Result<()> {
    let bits = |values: &[f32]| values.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
    for device in [Device::host(), device()] {
        for format in FORMATS {
            let (blocks, want) = ggml(format)?;
            let weight = Quantized::from_bytes([2, 512], format, &blocks, &device)?;
            assert_eq!((weight.shape(), weight.format(), weight.bytes()), ([2, 512], format, blocks.len() as u64));
            assert!(bits(&floats(&weight.dequantize(DType::F32)?)) == bits(&want), "{format} on {device:?}");
            let second = weight.gather(&Tensor::full([1], 1u32, &device)?, DType::F32)?;
            assert!(bits(&floats(&second)) == bits(&want[512..]), "a row of {format} on {device:?}");
            // A product with a unit vector is one weight, through the decoder that reads one at a time.
            let (_, pullback) = vjp(|x: Tensor| x.matmul_quantized(&weight), Tensor::full([512], 0f32, &device)?)?;
            let first = pullback.call(&Tensor::new([2], [1f32, 0.0], &device)?)?;
            assert!(floats(&first) == want[..512], "the gradient of {format} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn weights_past_the_binding_size_are_cut_or_paged() -> Result<()> {
    for (tiles, rows) in [(Tiles::Software, 1), (Tiles::Hardware, 17)] {
        let device = Device::new(DeviceOptions::default().tiles(tiles).binding_bytes(8192).poison(true))?;
        matches_dense(Q4K, [75, 256], rows, &device)?;
        matches_dense(F16, [75, 72], rows, &device)?;
    }
    // One row is past it, so a chunk of the gradient starts within a block.
    matches_dense(Q8_0, [1, 2080], 1, &Device::new(DeviceOptions::default().binding_bytes(4096))?)
}

#[test]
fn four_bindings_are_enough() -> Result<()> {
    let device = Device::new(DeviceOptions::default().downlevel(true).tiles(Tiles::Hardware).binding_bytes(8192))?;
    matches_dense(Q4_0, [130, 128], 3, &device)
}

#[test]
fn a_long_row_is_split_into_parts() -> Result<()> {
    matches_dense(Q4_0, [16, 40_000], 1, &device())
}

#[test]
fn teams_of_every_size_sum_a_few_rows() -> Result<()> {
    let device = Device::new(DeviceOptions::default().tiles(Tiles::Hardware).poison(true))?;
    for shape in [[70, 256], [19, 1056], [5, 8224]] {
        let weight = whole_weights(Q4_0, shape, &device)?;
        let product = |device| whole(&[5, shape[1]], device)?.matmul_quantized(&weight.to_device(device)?);
        assert!(floats(&product(&device)?) == floats(&product(&Device::host())?), "{weight:?}");
    }
    Ok(())
}

#[test]
fn one_row_takes_one_dispatch() -> Result<()> {
    for tiles in [Tiles::Software, Tiles::Hardware] {
        let device = Device::new(DeviceOptions::default().tiles(tiles))?;
        let (weight, x) = (whole_weights(Q4_0, [64, 4096], &device)?, whole(&[1, 1, 4096], &device)?);
        let before = device.counters().dispatches;
        x.matmul_quantized(&weight)?;
        assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)));
    }
    Ok(())
}

#[test]
fn concat_joins_rows_in_no_more_memory_than_they_need() -> Result<()> {
    let device = device();
    let parts = [whole_weights(Q8_0, [576, 576], &device)?, whole_weights(Q8_0, [192, 576], &device)?];
    let joined = Quantized::concat(&parts)?;
    assert!(device.counters().live_bytes <= 2 * joined.bytes() + 6 * 256);
    let want = Tensor::concat(&[parts[0].dequantize(DType::F32)?, parts[1].dequantize(DType::F32)?], 0)?;
    assert!(floats(&joined.to_device(&Device::host())?.dequantize(DType::F32)?) == floats(&want));
    Ok(())
}

#[test]
fn halves_are_shared_and_frozen() -> Result<()> {
    let device = device();
    let halves = whole(&[7, 5], &device)?.cast(DType::BF16)?.transpose(0, 1)?;
    let x = whole(&[7], &device)?;
    let before = device.counters().live_bytes;
    let weight = Quantized::from_halves(&halves)?;
    assert_eq!((weight.format(), weight.shape(), device.counters().live_bytes), (BF16, [5, 7], before));
    assert_eq!(floats(&x.matmul_quantized(&weight)?), floats(&halves.cast(DType::F32)?.matmul(&x)?));
    let (y, pullback) = vjp(|halves: Tensor| x.matmul_quantized(&Quantized::from_halves(&halves)?), halves)?;
    assert_eq!(floats(&pullback.call(&y)?.cast(DType::F32)?), [0.0; 35]);
    Ok(())
}

#[test]
fn a_layer_trains_its_bias_and_saves_its_weight() -> Result<()> {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let layer = |weight| QuantizedLinear::new(weight, Some(Parameter::new(whole(&[3], &device)?)?));
    let zeros = |format| layer(Quantized::from_bytes([3, 256], format, &[0; 3 * 144], &device)?);
    let (saved, x) = (layer(whole_weights(Q4_0, [3, 256], &device)?)?, whole(&[2, 256], &device)?);
    let names: Vec<_> = saved.named_state().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["weight.q4_0.codes", "weight.q4_0.headers", "bias"]);
    let (_, gradients) = saved.value_and_grad(|layer| layer.construct(&x)?.sum(..))?;
    assert_eq!(floats(gradients.get(saved.bias.as_ref().unwrap()).unwrap()), [2.0; 3]);
    assert_eq!(saved.construct(&x.cast(DType::BF16)?)?.dtype(), DType::BF16);

    let (path, loaded) = (folder.path().join("layer.safetensors"), zeros(Q4_0)?);
    save_weights(&path, &saved)?;
    let compiled = jit(|x: Tensor| loaded.construct(&x)).strict(true);
    compiled.call(x.clone())?;
    load_weights(&path, &loaded, LoadOptions::default())?;
    assert_eq!(floats(&compiled.call(x.clone())?), floats(&saved.construct(&x)?));
    // The planes of these two formats have the same sizes.
    assert_eq!(load_weights(&path, &zeros(Q4K)?, LoadOptions::default()).unwrap_err().kind(), ErrorKind::Format);
    Ok(())
}

#[test]
fn mistakes_are_errors_that_name_their_cause() -> Result<()> {
    use ErrorKind::{Argument, DType as Type, Index, Limit, Shape};
    #[track_caller]
    fn refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, text: &str) {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(text), "{:?}: {error}", error.kind());
    }
    let device = device();
    let blocks = |count: usize, format, shape| Quantized::from_bytes(shape, format, &vec![0; count], &device);
    refused(blocks(18, Q4_0, [2, 16]), Shape, "rows of 16 are not whole Q4_0 blocks of 32");
    refused(blocks(35, Q4_0, [2, 32]), Shape, "Q4_0[2, 32] takes 36 bytes, and 35 were given");
    refused(blocks(0, Q6K, [usize::MAX, 256]), Limit, "past the limit");
    let (weight, x) = (blocks(36, Q4_0, [2, 32])?, whole(&[32], &device)?);
    refused(Quantized::from_halves(&x), Type, "takes f16 or bf16, not f32");
    refused(Quantized::from_halves(&x.cast(DType::F16)?), Shape, "takes a matrix");
    refused(Quantized::concat(&[] as &[Quantized]), Argument, "at least one");
    refused(Quantized::concat(&[&weight, &blocks(34, Q8_0, [1, 32])?]), Type, "Q4_0[2, 32] and Q8_0[1, 32]");
    refused(Quantized::concat(&[&weight, &blocks(36, Q4_0, [1, 64])?]), Shape, "differ in their columns");
    refused(x.slice(1..)?.matmul_quantized(&weight), Shape, "[31] does not fit a weight of shape [2, 32]");
    refused(x.at(0, 0)?.matmul_quantized(&weight), Shape, "[] does not fit");
    refused(x.cast(DType::I32)?.matmul_quantized(&weight), Type, "not i32");
    if has_adapter(&device) {
        refused(x.matmul_quantized(&weight.to_device(&Device::host())?), ErrorKind::Device, "to_device");
    }
    refused(QuantizedLinear::new(weight.clone(), Some(Parameter::new(x.clone())?)), Shape, "a bias of f32[32]");
    for weight in [weight, blocks(4, F16, [2, 1])?] {
        refused(weight.dequantize(DType::I8), Type, "not i8");
        refused(weight.gather(&x, DType::F32), Type, "indices must be integers");
        let row = weight.gather(&Tensor::full([1], 2, &device)?, DType::F32)?;
        refused(row.to_vec::<f32>(), Index, "gather: index 2 is out of range for axis 0 of size 2");
    }
    Ok(())
}
