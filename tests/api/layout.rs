//! Creation, views, joins and padding.

use wspore::{Block, DType, Device, DeviceOptions, ErrorKind, PadMode, Result, Slice, Tensor, grad, jit};

use crate::{device, has_adapter};

fn counting(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::arange(0, shape.iter().product::<usize>() as i32, 1, device)?.reshape(shape)
}

#[test]
fn bad_arguments_are_errors_that_name_the_op() -> Result<()> {
    use ErrorKind::*;
    const MAX: usize = usize::MAX;
    let device = device();
    let (x, image) = (counting(&[2, 3], &device)?, counting(&[1, 6, 2, 2], &device)?);
    let (empty, deep) = (counting(&[0, 0, 0, 0], &device)?, counting(&[1; 8], &device)?);
    let first = |parts: Result<Vec<Tensor>>| parts.map(|parts| parts[0].clone());
    let failures = [
        ("zeros", Limit, Tensor::zeros([MAX, 2], wspore::DType::F32, &device)),
        ("full_like", DType, x.full_like(0.5)),
        ("arange", Argument, Tensor::arange(0, 1, 0, &device)),
        ("arange", Argument, Tensor::arange(0.0, f32::NAN, 1.0, &device)),
        ("arange", Limit, Tensor::arange(i64::MIN, i64::MAX, 1, &device)),
        ("arange", Limit, Tensor::arange(0.0, f32::MAX, 1e-30, &device)),
        ("arange", DType, Tensor::arange(0f64, 1.0, 0.5, &device)),
        ("linspace", Limit, Tensor::linspace(0.0, 1.0, MAX, wspore::DType::F32, &device)),
        ("eye", Limit, Tensor::eye(MAX, MAX, wspore::DType::F32, &device)),
        ("one_hot", Limit, x.one_hot(MAX, wspore::DType::F32)),
        ("diagonal", Argument, x.diagonal(0, [0, 2])),
        ("diag_embed", Limit, x.diag_embed(isize::MIN)),
        ("diag_embed", Limit, deep.diag_embed(0)),
        ("diag_embed", Shape, x.sum(..)?.diag_embed(0)),
        ("repeat_interleave", Limit, x.repeat_interleave(MAX, 0)),
        ("repeat_interleave", Limit, x.repeat_interleave([MAX, MAX], 0)),
        ("repeat_interleave", Shape, x.repeat_interleave([], 0)),
        ("repeat_interleave", Argument, x.repeat_interleave(1, 2)),
        ("pad", Shape, empty.pad([[1, 0]; 4], PadMode::Symmetric)),
        ("squeeze", Shape, x.squeeze(0)),
        ("unsqueeze", Limit, deep.unsqueeze(0)),
        ("flatten", Argument, x.flatten(isize::MIN)),
        ("transpose", Argument, x.transpose(0, 2)),
        ("narrow", Argument, x.narrow(1..=MAX, 1)),
        ("narrow", Argument, x.narrow(4.., 1)),
        ("narrow", Argument, x.narrow(..4, 1)),
        ("at", Index, x.at(-3, 0)),
        ("at", Index, x.at(isize::MIN, 1)),
        ("at", Index, empty.at(0, 0)),
        ("at", Argument, x.at(0, 2)),
        ("flip", Argument, x.flip([0, -2])),
        ("tile", Limit, x.tile([MAX, MAX])),
        ("tril", Shape, x.flatten(0)?.tril(0)),
        ("concat", Argument, Tensor::concat(&[] as &[Tensor], 0)),
        ("concat", Shape, Tensor::concat(&[&image, &x], 3)),
        ("stack", Shape, Tensor::stack(&[&x, &image], 0)),
        ("split", Shape, first(x.split([MAX, 4], 1))),
        ("chunk", Argument, first(x.chunk(0, 0))),
        ("slice_assign", Shape, x.slice_assign(..1, &x)),
        ("pad", Argument, x.pad([[1, 1]], 0)),
        ("pad", Limit, x.pad([[MAX, MAX], [0, 0]], 0)),
        ("pad", Limit, x.pad([[MAX, MAX], [0, 0]], PadMode::Wrap)),
        ("pad", Shape, empty.pad([[1, 0]; 4], PadMode::Edge)),
        ("depth_to_space", Argument, empty.depth_to_space(MAX)),
        ("space_to_depth", Shape, image.space_to_depth(3)),
        ("space_to_depth", Limit, empty.space_to_depth(1 << 20)),
        ("space_to_batch", Argument, image.space_to_batch(0, [[0; 2]; 2])),
        ("batch_to_space", Argument, image.batch_to_space(1, [[MAX; 2]; 2])),
    ];
    for (op, kind, result) in failures {
        let error = result.expect_err(op);
        assert_eq!((error.op(), error.kind()), (op, kind), "{error}");
    }
    assert_eq!(
        image.depth_to_space(2).unwrap_err().to_string(),
        "depth_to_space: 6 channels are not a multiple of block² = 4 (input shape [1, 6, 2, 2])"
    );
    Ok(())
}

#[test]
fn extreme_arguments_that_mean_something_work() -> Result<()> {
    let device = device();
    let x = counting(&[2, 3], &device)?;
    assert_eq!(x.roll(isize::MIN, 1)?.to_vec::<i32>()?, [2, 0, 1, 5, 3, 4]);
    assert_eq!(x.tril(isize::MAX)?.triu(isize::MIN)?.to_vec::<i32>()?, [0, 1, 2, 3, 4, 5]);
    assert_eq!(x.tril(isize::MIN)?.to_vec::<i32>()?, [0; 6]);
    assert_eq!(x.chunk(usize::MAX, 1)?.len(), 3);
    assert_eq!(x.tile([0, 1 << 20])?.shape(), [0, 3 << 20]);
    assert!(x.narrow(2..2, 0)?.split([], 0)?.is_empty());
    assert_eq!(x.narrow(3..3, 1)?.pad([[0, 0], [1, 0]], 7)?.to_vec::<i32>()?, [7, 7]);
    assert_eq!(Tensor::arange(-128i8, 127, 127, &device)?.to_vec::<i8>()?, [-128, -1, 126]);
    assert_eq!(Tensor::arange(i64::MAX, i64::MIN, i64::MIN, &device)?.to_vec::<i64>()?, [i64::MAX, -1]);
    Ok(())
}

#[test]
fn float_ranges_have_exact_ends() -> Result<()> {
    let device = device();
    assert_eq!(Tensor::arange(0f32, 0.3, 0.1, &device)?.len(), 3);
    assert_eq!(Tensor::arange(0f32, 0.31, 0.1, &device)?.len(), 4);
    assert_eq!(Tensor::arange(1f32, 0.0, 0.1, &device)?.len(), 0);
    let x = Tensor::linspace(0.1, -7.3, 1001, DType::F32, &device)?.to_vec::<f32>()?;
    assert_eq!((x[0], x[1000]), (0.1, -7.3));
    assert_eq!(Tensor::linspace(2.0, 5.0, 1, DType::F32, &device)?.to_vec::<f32>()?, [2.0]);
    Ok(())
}

#[test]
fn one_hot_of_depth_zero_still_reports_its_indices() -> Result<()> {
    let hot = counting(&[2], &device())?.one_hot(0, DType::F32)?;
    assert_eq!(hot.to_vec::<f32>().unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn tiling_every_axis_of_rank_eight_stays_within_the_rank_limit() -> Result<()> {
    let device = device();
    let x = counting(&[2; 8], &device)?;
    let joined = (0..8).try_fold(x.clone(), |x, axis| Tensor::concat(&[&x, &x], axis))?;
    assert_eq!(x.tile([2; 8])?.to_vec::<i32>()?, joined.to_vec::<i32>()?);
    Ok(())
}

#[test]
fn padding_wider_than_the_axis_matches_numpy() -> Result<()> {
    let x = counting(&[3], &device())?;
    assert_eq!(x.pad([[5, 6]], PadMode::Reflect)?.to_vec::<i32>()?, [1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2, 1, 0]);
    assert_eq!(x.pad([[4, 4]], PadMode::Wrap)?.to_vec::<i32>()?, [2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0]);
    assert_eq!(x.narrow(1..2, 0)?.pad([[2, 1]], PadMode::Reflect)?.to_vec::<i32>()?, [1; 4]);
    Ok(())
}

#[test]
fn the_gradient_of_padding_counts_more_copies_than_the_loop_cap() -> Result<()> {
    let x = Tensor::zeros([3], DType::F32, &device())?;
    let copies = |mode| grad(|x: Tensor| x.pad([[120_000, 180_000]], mode))(x.clone())?.to_vec::<f32>();
    assert_eq!(copies(PadMode::Edge)?, [120_001.0, 1.0, 180_001.0]);
    assert_eq!(copies(PadMode::Wrap)?, [100_001.0; 3]);
    assert_eq!(copies(PadMode::Reflect)?, [75_001.0, 150_001.0, 75_001.0]);
    Ok(())
}

#[test]
fn moving_elements_keeps_nan_payloads() -> Result<()> {
    let device = device();
    let bytes = [0x01, 0x7d, 0x55, 0xfe].repeat(2);
    let x = Tensor::from_bytes([1, 4, 1, 1], DType::F16, &bytes, &device)?;
    let padded = x.depth_to_space(Block::crd(2))?.pad([[0, 0], [0, 0], [1, 0], [0, 0]], PadMode::Edge)?;
    assert_eq!(padded.triu(-9)?.roll(1, 2)?.slice_assign(..0, 0)?.to_bytes()?, bytes[..4].repeat(3));
    Ok(())
}

#[test]
fn views_far_past_the_binding_size_are_copied_and_joined() -> Result<()> {
    let run = |device: &Device| {
        let x = counting(&[203, 301], device)?.transpose(0, 1)?;
        Tensor::concat(&[x.contiguous()?, x.flip(0)?], 1)?.slice_assign(Slice::new(None, None, -7), -1)?.to_bytes()
    };
    assert_eq!(run(&Device::new(DeviceOptions::default().binding_bytes(4096))?)?, run(&Device::host())?);
    Ok(())
}

#[test]
fn views_dispatch_nothing_and_depth_to_space_once() -> Result<()> {
    let device = device();
    let x = counting(&[2, 8, 3, 5], &device)?;
    let before = device.counters().dispatches;
    let view = x.flip(0)?.transpose(2, 3)?.narrow(1..4, 2)?.unsqueeze(0)?.squeeze(0)?.chunk(2, 1)?.remove(1);
    assert_eq!(device.counters().dispatches, before);
    view.depth_to_space(2)?;
    assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)));
    Ok(())
}

#[test]
fn slice_assign_leaves_its_input_alone_in_a_compiled_function() -> Result<()> {
    let device = device();
    let f = jit(|x: Tensor| {
        let doubled = (&x * 2)?;
        let changed = doubled.slice_assign(..1, doubled.slice(2..))?;
        Ok(((&changed + &doubled)?, changed))
    });
    for _ in 0..2 {
        let (sum, changed) = f.call(counting(&[3], &device)?)?;
        assert_eq!((sum.to_vec::<i32>()?, changed.to_vec::<i32>()?), (vec![4, 4, 8], vec![4, 2, 4]));
    }
    Ok(())
}

#[test]
fn a_diagonal_is_a_view_and_is_empty_past_the_corner() -> Result<()> {
    let device = device();
    let x = counting(&[3, 4], &device)?.flip(1)?;
    let before = device.counters().dispatches;
    let diagonal = x.diagonal(-1, [1, 0])?;
    assert_eq!(device.counters().dispatches, before);
    assert_eq!(diagonal.to_vec::<i32>()?, [2, 5, 8]);
    for offset in [isize::MIN, -3, 4, isize::MAX] {
        assert_eq!(x.diagonal(offset, [0, 1])?.shape(), [0]);
    }
    Ok(())
}
