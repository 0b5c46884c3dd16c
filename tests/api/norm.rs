//! Reductions, norms, the loss and attention: sizes past one pass, counters and errors.

use wspore::nn::loss::{self, CrossEntropyOptions};
use wspore::{
    AttentionOptions, DType, Device, DeviceOptions, ErrorKind, KeepAxes, Result, Tensor, Tiles, grad, jit, vjp,
};

use crate::{assert_close, device, has_adapter};

/// Tensors of these shapes, with the same values between -1 and 1 on any device.
fn inputs(shapes: &[&[usize]], device: &Device) -> Result<Vec<Tensor>> {
    let mut rng = fastrand::Rng::with_seed(7);
    let values = |count| std::iter::repeat_with(|| rng.f32() * 2.0 - 1.0).take(count).collect::<Vec<_>>();
    let all = shapes.iter().map(|shape| shape.iter().product()).map(values);
    shapes.iter().zip(all).map(|(shape, values)| Tensor::new(shape, values, device)).collect()
}

/// Holds the result and the gradients to the host's, with both kinds of tiles.
fn assert_agrees_with_host(shapes: &[&[usize]], op: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
    let run = |device: &Device| -> Result<Vec<Vec<f32>>> {
        let (y, pullback) = vjp(|x: Vec<Tensor>| op(&x), inputs(shapes, device)?)?;
        // The second of two, since a gradient equal to the first input would cancel in a norm.
        let grads = pullback.call(&inputs(&[y.shape(); 2], device)?[1])?;
        [y].iter().chain(&grads).map(Tensor::to_vec).collect()
    };
    let want = run(&Device::host())?;
    for tiles in [Tiles::Software, Tiles::Hardware] {
        let got = run(&Device::new(DeviceOptions::default().tiles(tiles).poison(true))?)?;
        for (result, (got, want)) in got.iter().zip(&want).enumerate() {
            let slack = 1e-4 * want.iter().fold(0f32, |most, x| most.max(x.abs()));
            let wrong = got.iter().zip(want).enumerate().find(|(_, (a, b))| a.is_nan() || (*a - *b).abs() > slack);
            assert_eq!(wrong, None, "result {result} of {shapes:?}, with {tiles:?} tiles");
        }
    }
    Ok(())
}

fn causal(x: &[Tensor]) -> Result<Tensor> {
    x[0].attention(&x[1], &x[2], AttentionOptions::default().causal(true))
}

fn unmasked(x: &[Tensor]) -> Result<Tensor> {
    x[0].attention(&x[1], &x[2], AttentionOptions::default())
}

fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, op: &str) {
    let error = result.expect_err("it should fail");
    assert_eq!((error.kind(), error.op()), (kind, op), "{error}");
}

#[test]
fn thirty_million_tenths_sum_accurately() -> Result<()> {
    let tenths = Tensor::full([1], 0.1f32, &device())?.broadcast_to([30_000_000])?;
    approx::assert_relative_eq!(tenths.sum(..)?.item::<f32>()?, 3e6, max_relative = 1e-5);
    Ok(())
}

#[test]
fn lines_that_take_two_passes_agree_with_the_host() -> Result<()> {
    assert_agrees_with_host(&[&[2, 140_001]], |x| x[0].log_softmax(1))?;
    assert_agrees_with_host(&[&[2, 140_000]], |x| x[0].log_softmax(1))?;
    assert_agrees_with_host(&[&[17_001, 9], &[9], &[9]], |x| Ok(x[0].batch_norm(&x[1], &x[2], 1e-5)?.0))
}

#[test]
fn any_axes_are_reduced_in_one_dispatch_without_a_copy() -> Result<()> {
    let device = device();
    let x = inputs(&[&[6, 10, 7, 12]], &device)?.remove(0);
    for axes in [&[0][..], &[1], &[3], &[0, 2], &[1, 3], &[0, 1, 2, 3]] {
        for view in [x.clone(), x.permute([2, 0, 3, 1])?] {
            let before = device.counters().dispatches;
            view.sum(axes)?;
            assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)), "axes {axes:?}");
        }
    }
    Ok(())
}

#[test]
fn forward_is_one_dispatch_and_backward_at_most_four() -> Result<()> {
    let (rows, images): (&[&[usize]], &[&[usize]]) =
        (&[&[512, 128], &[128], &[128]], &[&[8, 16, 16, 16], &[16], &[16]]);
    let device = device();
    let labels = Tensor::full([128], 3, &device)?;
    let loss = |x: &[Tensor]| loss::cross_entropy(&x[0], &labels, CrossEntropyOptions::default());
    let check = |name: &str, shapes: &[&[usize]], op: &dyn Fn(&[Tensor]) -> Result<Tensor>| -> Result<()> {
        let x = inputs(shapes, &device)?;
        let start = device.counters().dispatches;
        let (y, pullback) = vjp(|x: Vec<Tensor>| op(&x), x)?;
        let middle = device.counters().dispatches;
        pullback.call(&y)?;
        let (forward, backward) = (middle - start, device.counters().dispatches - middle);
        assert!(forward == u64::from(has_adapter(&device)) && backward <= 4, "{name} took {forward} and {backward}");
        Ok(())
    };
    check("softmax", &rows[..1], &|x| x[0].softmax(-1))?;
    check("log_softmax", &rows[..1], &|x| x[0].log_softmax(0))?;
    check("layer_norm", rows, &|x| x[0].layer_norm(&x[1], &x[2], 1e-5))?;
    check("rms_norm", &rows[..2], &|x| x[0].rms_norm(&x[1], 1e-5))?;
    check("group_norm", images, &|x| x[0].group_norm(&x[1], &x[2], 4, 1e-5))?;
    check("batch_norm", images, &|x| Ok(x[0].batch_norm(&x[1], &x[2], 1e-5)?.0))?;
    check("cross_entropy", &[&[128, 10]], &loss)?;
    let split_heads = |x: &[Tensor]| x.iter().map(|x| x.permute([0, 2, 1, 3])).collect::<Result<Vec<_>>>();
    check("attention", &[&[2, 48, 4, 8][..]; 3], &|x| causal(&split_heads(x)?))
}

#[test]
fn attention_over_4096_positions_never_holds_the_scores() -> Result<()> {
    let device = device();
    let grads = grad(|x: Vec<Tensor>| causal(&x))(inputs(&[&[4096, 4][..]; 3], &device)?)?;
    // Each query's weights add up to one, and so the values' gradients add up to the number of results.
    approx::assert_relative_eq!(grads[2].sum(..)?.item::<f32>()?, 4096.0 * 4.0, max_relative = 1e-4);
    assert!(device.counters().peak_bytes < 4096 * 4096 / 4, "{:?}", device.counters());
    Ok(())
}

#[test]
fn attention_takes_wide_heads_in_slices() -> Result<()> {
    assert_agrees_with_host(&[&[2, 2, 70, 130], &[2, 1, 67, 130], &[2, 1, 67, 133]], causal)
}

#[test]
fn attention_goes_in_rounds_past_the_loop_budget() -> Result<()> {
    assert_agrees_with_host(&[&[2, 5, 4], &[1, 40_000, 4], &[1, 40_000, 4]], unmasked)?;
    assert_agrees_with_host(&[&[2, 14_000, 4], &[1, 5, 4], &[1, 5, 4]], causal)?;
    assert_agrees_with_host(&[&[8, 5, 4], &[1, 6000, 4], &[1, 6000, 4]], unmasked)
}

#[test]
fn a_decoding_step_replays_and_never_reads_past_its_offset() -> Result<()> {
    let device = device();
    let step = jit(|(q, cache, offset): (Tensor, Tensor, Tensor)| {
        q.attention(&cache, &cache, AttentionOptions::default().offset(offset))
    });
    for offset in [0, 5, 130, 299] {
        let filled = (0..300 * 4).map(|at| if at / 4 <= offset { (at / 4) as f32 } else { f32::NAN });
        let cache = Tensor::new([300, 4], filled.collect::<Vec<_>>(), &device)?;
        let y = step.call((Tensor::full([1, 4], 0f32, &device)?, cache, Tensor::full([], offset, &device)?))?;
        approx::assert_relative_eq!(y.to_vec::<f32>()?[3], offset as f32 / 2.0, max_relative = 1e-5);
    }
    assert_eq!((device.counters().recordings, device.counters().replays), (1, 3));
    Ok(())
}

#[test]
fn the_extreme_offsets_show_nothing_and_everything() -> Result<()> {
    let x = Tensor::new([2, 1], [0f32, 0.0], &device())?;
    let v = Tensor::new([2, 1], [2f32, 4.0], x.device())?;
    for (offset, want) in [(i32::MIN, [0.0, 0.0]), (-1, [0.0, 2.0]), (i32::MAX, [3.0, 3.0])] {
        assert_eq!(x.attention(&x, &v, AttentionOptions::default().offset(offset))?.to_vec::<f32>()?, want);
    }
    Ok(())
}

#[test]
fn a_bad_label_is_reported_by_the_loss_and_by_its_gradient() -> Result<()> {
    let device = device();
    for (label, classes) in [(3, 3), (-1, 3), (1 << 32, 50)] {
        let labels = Tensor::new([2], [0i64, label], &device)?;
        let loss = |logits: Tensor| loss::cross_entropy(&logits, &labels, CrossEntropyOptions::default());
        let logits = Tensor::full([2, classes], 0f32, &device)?;
        assert_fails(loss(logits.clone())?.item::<f32>(), ErrorKind::Index, "cross_entropy");
        assert_fails(grad(loss)(logits)?.to_vec::<f32>(), ErrorKind::Index, "cross_entropy");
    }
    Ok(())
}

#[test]
fn every_broadcast_of_a_mask_gets_the_sum_of_the_gradient_of_the_scores() -> Result<()> {
    const SCORES: [usize; 4] = [2, 4, 70, 37];
    let rows: [&[usize]; 3] = [&[2, 4, 70, 4], &[2, 2, 37, 4], &[2, 2, 37, 4]];
    let mask_gradient = |x: &[Tensor], mask: Tensor| {
        let options = AttentionOptions::default().offset(Tensor::full([], -3, mask.device())?).window(45);
        grad(|mask: Tensor| x[0].attention(&x[1], &x[2], options.clone().mask(&mask))? * &x[0])(mask)
    };
    // A mask of zeros gives the same scores in any shape.
    let host = Device::host();
    let of_scores = mask_gradient(&inputs(&rows, &host)?, Tensor::zeros(SCORES, DType::F32, &host)?)?;
    for tiles in [Tiles::Software, Tiles::Hardware] {
        let device = Device::new(DeviceOptions::default().tiles(tiles).poison(true))?;
        let x = inputs(&rows, &device)?;
        for shared in 0..16 {
            let axes = Vec::from_iter((0..4).filter(|axis| shared >> axis & 1 == 1));
            let want = of_scores.sum(KeepAxes(&axes[..]))?;
            let got = mask_gradient(&x, Tensor::zeros(want.shape(), DType::F32, &device)?)?;
            assert_close(&got, &want, &format!("shared along {axes:?}, with {tiles:?} tiles"));
        }
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_mask_adds_up_over_rounds() -> Result<()> {
    // Too many for one round: the heads that share a matrix, and the queries that share a row.
    let shapes: [[&[usize]; 3]; 2] = [[&[4800, 2, 4], &[1, 3, 4], &[2, 3]], [&[4800, 4], &[3, 4], &[3]]];
    let devices = [Device::new(DeviceOptions::default().tiles(Tiles::Software).poison(true))?, Device::host()];
    for shapes in shapes {
        let [got, want] = devices.each_ref().map(|device| {
            let x = inputs(&shapes, device)?;
            grad(|mask: Tensor| x[0].attention(&x[1], &x[1], AttentionOptions::default().mask(&mask)))(x[2].clone())
        });
        assert_close(&got?, &want?, &format!("{shapes:?}"));
    }
    Ok(())
}

#[test]
fn keys_that_a_mask_hides_get_no_gradient_even_if_it_hides_all() -> Result<()> {
    let (device, hidden) = (device(), f32::NEG_INFINITY);
    let x = inputs(&[&[2, 4], &[3, 4]], &device)?;
    let mask = Tensor::new([2, 3], [0.0, hidden, 1.0, hidden, hidden, hidden], &device)?;
    let slopes = grad(|mask: Tensor| x[0].attention(&x[1], &x[1], AttentionOptions::default().mask(&mask)))(mask)?;
    let is_zero = Vec::from_iter(slopes.to_vec::<f32>()?.into_iter().map(|slope| slope == 0.0));
    assert_eq!(is_zero, [false, true, false, true, true, true]);
    Ok(())
}

#[test]
fn the_gradient_of_a_shared_mask_never_holds_the_scores() -> Result<()> {
    const SCORE_BYTES: u64 = 4 * 32 * 256 * 256;
    for mask in [&[256, 256][..], &[32, 1, 256]] {
        let device = Device::new(DeviceOptions::default().tiles(Tiles::Software))?;
        let x = inputs(&[&[32, 256, 4], mask], &device)?;
        grad(|mask: Tensor| x[0].attention(&x[0], &x[0], AttentionOptions::default().mask(&mask)))(x[1].clone())?;
        assert!(device.counters().peak_bytes < SCORE_BYTES / 4, "{:?}", device.counters());
    }
    Ok(())
}

#[test]
fn bad_arguments_are_errors_of_the_right_kind() -> Result<()> {
    use ErrorKind::{Argument, Limit, Shape};
    let x = inputs(&[&[2, 4], &[4], &[3], &[3, 2, 4], &[2, 2, 4], &[1, 16_385]], &Device::host())?;
    let (ints, plain) = (x[0].cast(DType::I32)?, AttentionOptions::default);
    assert_fails(x[0].var(isize::MIN, 0), Argument, "var");
    assert_fails(ints.mean(..), ErrorKind::DType, "mean");
    assert_fails(ints.any(..), ErrorKind::DType, "any");
    assert_fails(x[0].softmax(2), Argument, "softmax");
    assert_fails(x[0].layer_norm(&x[2], &x[2], 1e-5), Shape, "layer_norm");
    assert_fails(x[0].layer_norm(&x[1], &x[2], 1e-5), Shape, "layer_norm");
    assert_fails(x[0].rms_norm(&x[1], f32::NAN), Argument, "rms_norm");
    assert_fails(x[0].group_norm(&x[1], &x[1], 0, 1e-5), Argument, "group_norm");
    assert_fails(x[0].group_norm(&x[1], &x[1], usize::MAX, 1e-5), Shape, "group_norm");
    assert_fails(x[1].batch_norm(&x[1], &x[1], 1e-5), Shape, "batch_norm");
    assert_fails(loss::cross_entropy(&x[0], &ints, CrossEntropyOptions::default()), Shape, "cross_entropy");
    assert_fails(loss::cross_entropy(&x[0], &x[1], CrossEntropyOptions::default()), ErrorKind::DType, "cross_entropy");
    assert_fails(x[1].attention(&x[1], &x[1], plain()), Shape, "attention");
    assert_fails(x[3].attention(&x[4], &x[4], plain()), Shape, "attention");
    assert_fails(x[0].attention(&x[0], &x[0], plain().mask(&x[2])), Shape, "attention");
    assert_fails(x[0].attention(&x[0], &x[0], plain().offset(&ints)), Shape, "attention");
    assert_fails(x[5].attention(&x[5], &x[5], plain()), Limit, "attention");
    Ok(())
}
