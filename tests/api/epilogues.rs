//! Maps inside products and reductions, and many inputs in one dispatch. Fusing changes no bit.

use fastrand::Rng;
use wspore::{ConvOptions, DType, Device, DeviceOptions, Generator, KeepAxes, Result, Tensor, Tiles, jit};

use crate::{device, has_adapter};

fn devices() -> [Device; 2] {
    [Tiles::Software, Tiles::Hardware]
        .map(|tiles| Device::new(DeviceOptions::default().tiles(tiles).poison(true)).expect("a device opens"))
}

fn draw(shapes: &[&[usize]], dtype: DType, device: &Device) -> Result<Vec<Tensor>> {
    let random = Generator::new(0, device)?;
    shapes.iter().map(|shape| random.normal(shape, 0.0, 0.5, dtype)).collect()
}

/// How many dispatches a replay of `f` saves over an unfused one, and how many it takes, once their bits agree.
#[track_caller]
fn replay(inputs: &[Tensor], f: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<(u64, u64)> {
    let run = |fuses| {
        let (compiled, device) = (jit(|inputs: Vec<Tensor>| f(&inputs)).fuse(fuses), inputs[0].device());
        compiled.call(inputs.to_vec())?;
        let before = device.counters().dispatches;
        let results = compiled.call(inputs.to_vec())?;
        let dispatches = device.counters().dispatches - before;
        Result::Ok((results.iter().map(Tensor::to_bytes).collect::<Result<Vec<_>>>()?, dispatches))
    };
    let (fused, unfused) = (run(true)?, run(false)?);
    assert!(fused.0 == unfused.0, "fusing changes the results of {inputs:?}");
    Ok((unfused.1 - fused.1, fused.1))
}

/// With the four bindings of the downlevel limits, little can be fused.
fn has_room(device: &Device) -> bool {
    device.wgpu().is_some_and(|(raw, _)| raw.limits().max_storage_buffers_per_shader_stage >= 8)
}

#[test]
fn bias_activation_and_residual_run_inside_a_product() -> Result<()> {
    let sizes = [
        (DType::F32, [36, 24, 40]),
        (DType::F16, [33, 21, 39]),
        (DType::BF16, [1, 128, 40]),
        (DType::F32, [3, 9000, 2]),
    ];
    for (device, (dtype, [rows, depth, columns])) in
        devices().iter().flat_map(|device| sizes.map(|size| (device, size)))
    {
        let x = draw(&[&[rows, depth], &[columns, depth], &[columns], &[rows, columns]], dtype, device)?;
        let (saved, _) = replay(&x, |x| {
            let before = (x[0].matmul(&x[1].transpose(0, 1)?)? + &x[2])?;
            // Training keeps the value before the activation too.
            Ok(vec![(before.relu()? + &x[3])?, before])
        })?;
        assert!(!has_room(device) || saved == 3, "{saved} for {x:?}");
    }
    Ok(())
}

#[test]
fn a_convolution_takes_its_bias_and_one_with_gaps_stays_right() -> Result<()> {
    for device in devices() {
        let x = draw(&[&[3, 3, 9, 9], &[5, 3, 3, 3], &[5, 1, 1], &[3, 5, 1, 1]], DType::F32, &device)?;
        let (_, count) = replay(&x, |x| Ok(vec![(x[0].conv2d(&x[1], ConvOptions::default())? + &x[2])?.relu()?]))?;
        assert!(!has_room(&device) || count == 1, "{count}");
        replay(&x, |x| Ok(vec![(x[0].conv_transpose2d(&x[3], ConvOptions::default().stride(2))? + &x[2])?]))?;
    }
    Ok(())
}

#[test]
fn maps_run_inside_the_reduction_that_reads_them() -> Result<()> {
    let sizes = [(DType::F32, [7, 33]), (DType::F16, [64, 64]), (DType::F32, [2, 70_000])];
    for (device, (dtype, shape)) in devices().iter().flat_map(|device| sizes.map(|size| (device, size))) {
        let x = draw(&[&shape, &shape[1..]], dtype, device)?;
        for axis in [0, 1] {
            let (saved, _) = replay(&x, |x| Ok(vec![(&x[0] - &x[1])?.square()?.mean(axis)?]))?;
            assert!(!has_room(device) || saved == 2, "{saved} for {x:?}");
        }
    }
    Ok(())
}

#[test]
fn random_chains_of_products_maps_and_reductions_keep_their_bits() -> Result<()> {
    let device = Device::new(DeviceOptions::default().poison(true))?;
    let inputs = draw(&[&[24, 24][..]; 3], DType::F32, &device)?;
    let mut saved = 0;
    for seed in 0..12 {
        let chain = |inputs: &[Tensor]| {
            let (mut rng, mut values) = (Rng::with_seed(seed), inputs.to_vec());
            for _ in 0..10 {
                let (x, y) = (&values[values.len() - 1 - rng.usize(..2)], &values[rng.usize(..values.len())]);
                values.push(match rng.u8(..7) {
                    0..3 => x.matmul(y)?,
                    3 => (x + y)?,
                    4 => (x * y.transpose(0, 1)?)?,
                    5 => x.slice_assign([1..3, 0..24], 2.0)?,
                    _ => (y - x.abs()?.max(KeepAxes(1))?)?,
                });
            }
            Ok(vec![values[rng.usize(3..12)].clone(), values[12].clone()])
        };
        saved += replay(&inputs, chain)?.0;
    }
    assert!(!has_adapter(&device) || saved > 0);
    Ok(())
}

#[test]
fn concat_and_stitch_take_many_inputs_in_a_dispatch() -> Result<()> {
    let (device, host) = (device(), Device::host());
    let bindings = device.wgpu().map_or(0, |(raw, _)| raw.limits().max_storage_buffers_per_shader_stage.min(28) as u64);
    for (dtype, width) in [(DType::F32, 8), (DType::F16, 3)] {
        let shapes: Vec<_> = (0..40).map(|part| [part % 5, width]).collect();
        let parts = draw(&shapes.iter().map(|shape| &shape[..]).collect::<Vec<_>>(), dtype, &device)?;
        let order = Generator::new(1, &device)?
            .permutation(80)?
            .split(shapes.iter().map(|shape| shape[0]).collect::<Vec<_>>(), 0)?;
        let run = |device: &Device| {
            let moved = |all: &[Tensor]| all.iter().map(|part| part.to_device(device)).collect::<Result<Vec<_>>>();
            let (parts, order) = (moved(&parts)?, moved(&order)?);
            let turned = parts.iter().map(|part| part.transpose(0, 1)).collect::<Result<Vec<_>>>()?;
            let before = device.counters().dispatches;
            let results = [
                Tensor::concat(&parts, 0)?,
                Tensor::concat(&turned, 1)?,
                Tensor::dynamic_stitch_sized(&order, &parts, 80)?,
            ];
            Result::Ok((device.counters().dispatches - before, results.map(|result| result.to_bytes().unwrap())))
        };
        let (dispatches, got) = run(&device)?;
        assert_eq!(got, run(&host)?.1);
        assert!(!has_adapter(&device) || dispatches <= 4 * 32u64.div_ceil(bindings - 2) + 5, "{dispatches}");
    }
    Ok(())
}
