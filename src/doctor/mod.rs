//! A self-check, for a driver that wspore has not met before. `cargo run --release --example doctor` prints it.
//!
//! ```no_run
//! let report = wspore::doctor::examine(&wspore::Device::auto()?);
//! println!("{report}");
//! report.verdict()?;
//! # Ok::<(), wspore::Error>(())
//! ```

mod cases;
mod speed;
mod tune;

use std::fmt;

use self::cases::Case;
use self::speed::Speed;
pub use self::tune::{Timings, tune};
use crate::device::Device;
use crate::error::{Error, Result, Within};
use crate::layout::TensorType;

/// Compares each family of kernels with the host, eagerly and compiled, at sizes that reach the largest tiles. If all
/// agree, it then times a copy and a matrix product. It blocks, so it does not run in a browser.
pub fn examine(device: &Device) -> Report {
    examine_ops(device, |_| true)
}

/// As [`examine`], for the checks whose [`op`](Check::op) is wanted.
pub fn examine_ops(device: &Device, is_wanted: impl Fn(&str) -> bool) -> Report {
    let cases = cases::ALL.iter().filter(|case| device.gpu().is_some() && is_wanted(case.op));
    let checks: Vec<_> = cases.map(|case| Check::new(case, device)).collect();
    let is_sound = !checks.is_empty() && checks.iter().all(|check| check.outcome.is_ok());
    Report { device: device.clone(), checks, speed: is_sound.then(|| Speed::measure(device).within("doctor")) }
}

/// What [`examine`] found. It prints as plain text that is fit to paste into a bug report.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    device: Device,
    checks: Vec<Check>,
    speed: Option<Result<Speed>>,
}

/// One comparison with the host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// The op, whose gradient is checked too where it has one.
    pub op: &'static str,
    /// The dtypes and shapes of its operands.
    pub inputs: String,
    /// The kernels that the device chose, by their names in a [`Profile`](crate::Profile).
    pub kernels: Vec<String>,
    /// A [`Verification`](crate::ErrorKind::Verification) error for a difference, or the error that the device gave.
    pub outcome: Result<()>,
}

impl Check {
    fn new(case: &Case, device: &Device) -> Self {
        let types = case.inputs.iter().map(|input| TensorType::new(input.dtype, input.shape).to_string());
        let mut kernels = Vec::new();
        let outcome = case.compare(device, &mut kernels).within(case.op);
        Self { op: case.op, inputs: types.collect::<Vec<_>>().join(", "), kernels, outcome }
    }
}

impl Report {
    /// Every check, in order. There are none on the host, which runs no shader.
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// Whether all is well.
    ///
    /// # Errors
    /// That of the first check that failed, which names its op.
    pub fn verdict(&self) -> Result<()> {
        self.failures().next().cloned().map_or(Ok(()), Err)
    }

    fn failures(&self) -> impl Iterator<Item = &Error> {
        let timing = self.speed.iter().filter_map(|speed| speed.as_ref().err());
        self.checks.iter().filter_map(|check| check.outcome.as_ref().err()).chain(timing)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use std::env::consts::{ARCH, OS};
        writeln!(f, "{:9} {} on {OS}, {ARCH}", "wspore", env!("CARGO_PKG_VERSION"))?;
        let Some(gpu) = self.device.gpu() else {
            return write!(f, "{:9} none: ops run on the host, so there is no shader to check", "adapter");
        };
        gpu.facts().iter().try_for_each(|(name, fact)| writeln!(f, "{name:9} {fact}"))?;
        writeln!(f)?;
        for Check { op, inputs, kernels, outcome } in &self.checks {
            writeln!(f, "{:6} {op} of {inputs}", if outcome.is_ok() { "ok" } else { "FAILED" })?;
            if !kernels.is_empty() {
                writeln!(f, "{:9} {}", "", kernels.join(", "))?;
            }
        }
        writeln!(f)?;
        if let Some(Ok(speed)) = &self.speed {
            writeln!(f, "{speed}")?;
        }
        self.failures().try_for_each(|error| writeln!(f, "FAILED {error}"))?;
        let passed = self.checks.iter().filter(|check| check.outcome.is_ok()).count();
        write!(f, "{passed} of {} checks agree with the host", self.checks.len())
    }
}
