//! What only a browser can get wrong.

use wspore::{Device, DeviceOptions, ErrorKind, Result, Tensor};

pub async fn blocking_calls_are_errors(device: &Device) -> Result<()> {
    let x = Tensor::new([3], [1, 0, 1], device)?;
    let calls = [
        ("auto", Device::auto().map(drop)),
        ("adapters", Device::adapters().map(drop)),
        ("synchronize", device.synchronize()),
        ("to_vec", x.to_vec::<i32>().map(drop)),
        ("to_bytes", x.to_bytes().map(drop)),
        ("item", x.sum(..)?.item::<i32>().map(drop)),
        ("to_device", x.to_device(&Device::host()).map(drop)),
        ("nonzero", x.nonzero().map(drop)),
        ("unique", x.unique().map(drop)),
        ("masked_select", x.masked_select(&x.gt(0)?).map(drop)),
        ("dynamic_partition", x.dynamic_partition(&x, 2).map(drop)),
        ("dynamic_stitch", Tensor::dynamic_stitch(&[&x], &[&x]).map(drop)),
        ("profile", device.profile(|| &x + &x).map(drop)),
    ];
    for (name, result) in calls {
        assert_eq!(result.map_err(|error| error.kind()), Err(ErrorKind::Device), "{name}");
    }
    assert!(x.to_string().contains("async"), "printing says why it has no elements: {x}");
    assert_eq!((&x + &x)?.to_vec_async::<i32>().await?, [2, 0, 2], "the device works afterwards");
    Ok(())
}

/// A browser reports the refusal late, and the read that follows would otherwise give zeros.
pub async fn a_refused_batch_is_an_error() -> Result<()> {
    let device = Device::new_async(DeviceOptions::default()).await?;
    let x = Tensor::new([4], [1, 2, 3, 4], &device)?;
    let (buffer, doubled) = (x.to_buffer()?, (&x + &x)?);
    buffer.destroy();
    assert_eq!(doubled.to_vec_async::<i32>().await.map_err(|error| error.kind()), Err(ErrorKind::DeviceLost));
    Ok(())
}
