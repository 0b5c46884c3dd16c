//! Making, reading and printing tensors, and the device's bookkeeping.

use wspore::{DType, ErrorKind, Result, Tensor, f16};

use crate::{device, floats, has_adapter, vector};

#[test]
fn tensors_print_as_nested_rows() -> Result<()> {
    let device = device();
    assert_eq!(Tensor::full([], true, &device)?.to_string(), "true");
    assert_eq!(Tensor::full([2, 0], 1u8, &device)?.to_string(), "[] u8[2, 0]");
    assert_eq!(format!("{:.2}", vector([0.126, f32::NAN], &device)), "[0.13,  NaN] f32[2]");
    assert_eq!(Tensor::new([2], [u64::MAX, 0], &device)?.narrow(..1, 0)?.to_string(), "[18446744073709551615] u64[1]");
    assert_eq!(
        Tensor::arange(0, 4, 1, &device)?.reshape([2, 2, 1])?.to_string(),
        "[[[0],\n  [1]],\n\n [[2],\n  [3]]] i32[2, 2, 1]"
    );
    assert_eq!(Tensor::arange(0, 2000, 1, &device)?.to_string(), "[   0,    1,    2, ..., 1997, 1998, 1999] i32[2000]");
    Ok(())
}

#[test]
fn making_and_reading_check_their_arguments() -> Result<()> {
    let device = device();
    assert_eq!(
        Tensor::new([2, 2], [1, 2, 3], &device).unwrap_err().to_string(),
        "new: i32[2, 2] has 4 elements, and 3 were given"
    );
    let x = vector([1.0, 2.0], &device);
    assert_eq!(x.to_vec::<f16>().unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(x.item::<f32>().unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(Tensor::from_bytes([2], DType::Bool, &[0, 7], &device)?.cast(DType::U8)?.to_vec::<u8>()?, [0, 1]);
    assert_eq!(pollster::block_on(x.flip(0)?.to_vec_async::<f32>())?, [2.0, 1.0]);
    Ok(())
}

#[test]
fn an_upload_into_a_pooled_buffer_waits_for_the_ops_that_read_it() -> Result<()> {
    let device = device();
    let doubled = (0..5u8).map(|value| vector([value.into()], &device) * 2.0).collect::<Result<Vec<_>>>()?;
    assert_eq!(doubled.iter().flat_map(floats).collect::<Vec<_>>(), [0.0, 2.0, 4.0, 6.0, 8.0]);
    Ok(())
}

#[test]
fn eager_ops_share_submits_buffers_and_pipelines_whatever_their_sizes() -> Result<()> {
    let device = device();
    let run = |size| (0..100).try_fold(Tensor::full([size], 0f32, &device)?, |x, _| x + 1.0);
    assert_eq!(floats(&run(7)?), [100.0; 7]);
    let before = device.counters();
    assert_eq!(floats(&run(64)?), [100.0; 64]);
    let after = device.counters();
    assert_eq!((after.allocations, after.pipelines, after.live_bytes), (before.allocations, before.pipelines, 0));
    let ran = (after.dispatches - before.dispatches, after.submits - before.submits);
    assert_eq!(ran, if has_adapter(&device) { (101, 1) } else { (0, 0) });
    Ok(())
}
