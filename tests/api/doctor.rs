//! The self-check. `.ci/run` runs all of it, through its example.

use wspore::{Device, DeviceOptions, ErrorKind, Result, Tiles, doctor};

use crate::{device, has_adapter};

#[test]
fn a_sound_device_gets_a_report_with_its_driver_kernels_and_speed() -> Result<()> {
    let device = device();
    let report = doctor::examine_ops(&device, |op| op == "cumsum");
    report.verdict()?;
    let text = report.to_string();
    let wanted = if has_adapter(&device) { &["driver", "limits", "scan_", "GB/s", "1 of 1"][..] } else { &["host"] };
    assert!(wanted.iter().all(|word| text.contains(word)), "{text}");
    Ok(())
}

#[test]
fn a_spoiled_kernel_is_reported_with_its_op_and_the_others_pass() -> Result<()> {
    // The first is in a gradient. The second is right only for the smallest of the three tiles of a product for GPUs.
    let faults = [("max_pool2d", "sum += load_source", "sum = load_source", 1), ("matmul", "WIDTH * p]", "0u]", 2)];
    for (op, from, to, failures) in faults {
        let device = Device::new(DeviceOptions::default().tiles(Tiles::Hardware).spoil(from, to))?;
        let report = doctor::examine_ops(&device, |checked| checked == op || checked == "cast");
        if has_adapter(&device) {
            let error = report.verdict().unwrap_err();
            assert_eq!((error.op(), error.kind()), (op, ErrorKind::Verification), "{error}");
            assert_eq!(report.checks().iter().filter(|check| check.outcome.is_err()).count(), failures, "{report}");
            assert!(report.to_string().contains(&format!("FAILED {op}: ")), "{report}");
        }
    }
    Ok(())
}
