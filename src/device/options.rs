//! What can be asked of a device, in code and in the environment.

use std::path::PathBuf;

use crate::error::{Result, ensure, error};
use crate::program::{Choices, Tiles};

/// What a device runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A hardware GPU.
    Gpu,
    /// An adapter that runs shaders on the CPU, such as lavapipe, SwiftShader or WARP.
    Software,
    /// No adapter: the CPU device, or the references. [`DeviceOptions::kind`] takes it to mean the references.
    Host,
}

/// The one kind of device that may be opened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wanted {
    Adapter(DeviceKind),
    Cpu,
    References,
}

/// Options for [`Device::new`](crate::Device::new). What is not set here is taken from the environment.
///
/// ```
/// use wspore::{Device, DeviceKind, DeviceOptions};
/// let device = Device::new(DeviceOptions::default().kind(DeviceKind::Host))?;
/// assert_eq!(device.name(), "host");
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceOptions {
    pub(super) wanted: Option<Wanted>,
    pub(super) threads: Option<usize>,
    pub(super) tiles: Option<Tiles>,
    pub(super) baseline: Option<bool>,
    pub(super) downlevel: Option<bool>,
    pub(super) binding_bytes: Option<u64>,
    pub(super) poison: bool,
    pub(super) in_place: Option<bool>,
    pub(super) loose: Option<bool>,
    pub(super) native_f16: Option<bool>,
    pub(super) spoiled: Option<(&'static str, &'static str)>,
    pub(super) shader_folder: Option<PathBuf>,
    pub(super) skipped_pass: Option<u32>,
    pub(super) cooperative: Option<bool>,
    pub(super) adapter: Option<usize>,
    pub(super) verify: Option<bool>,
    pub(super) memory_budget: Option<u64>,
    pub(super) tuning: Option<PathBuf>,
    pub(super) choices: Option<Choices>,
}

impl DeviceOptions {
    pub(super) const MOST_THREADS: usize = 1024;

    /// Takes this kind of device or none. `WSPORE_DEVICE` is `gpu`, `software` or `host`. `Host` gives the slow
    /// references, and [`cpu`](Self::cpu) the fast device of that kind.
    pub fn kind(self, kind: DeviceKind) -> Self {
        Self { wanted: Some(if kind == DeviceKind::Host { Wanted::References } else { Wanted::Adapter(kind) }), ..self }
    }

    /// Takes the CPU device, as `WSPORE_DEVICE=cpu` does. It needs the feature `cpu`, which is on by default.
    pub fn cpu(self) -> Self {
        Self { wanted: Some(Wanted::Cpu), ..self }
    }

    /// Gives the CPU device this many threads, from 1 to 1,024, the caller's among them. The default is
    /// `WSPORE_THREADS`, or `RAYON_NUM_THREADS`, or one for each core that the process may use. An op that is called from
    /// a rayon pool's worker runs on that thread alone.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Takes the adapter at this position in [`Device::adapters`](crate::Device::adapters), whatever its kind.
    pub fn adapter(self, position: usize) -> Self {
        Self { adapter: Some(position), ..self }
    }

    /// Keeps the buffers of tensors, scratch and the pool within this many bytes. An op that needs more is an
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) error. It applies only to adapters.
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Checks every op and every replay against the host reference, which is slow, and makes the first that differs a
    /// [`Verification`](crate::ErrorKind::Verification) error. `WSPORE_VERIFY` is `1` or `0`.
    pub fn verify(self, verify: bool) -> Self {
        Self { verify: Some(verify), ..self }
    }

    /// Uses the kernels meant for another kind of adapter. `WSPORE_TILES` is `hardware` or `software`.
    pub fn tiles(self, tiles: Tiles) -> Self {
        Self { tiles: Some(tiles), ..self }
    }

    /// Uses the tiles that [`doctor::tune`](crate::doctor::tune) stored in this file for the adapter and its driver. A
    /// file that is missing, stale or damaged is ignored. `WSPORE_TUNING` names one too.
    pub fn tuning(self, file: impl Into<PathBuf>) -> Self {
        Self { tuning: Some(file.into()), ..self }
    }

    /// Uses these tiles, whatever the file says.
    pub(crate) fn choices(self, choices: Choices) -> Self {
        Self { choices: Some(choices), ..self }
    }

    /// Keeps to WebGPU's default limits, with no optional feature. `WSPORE_BASELINE` is `1` or `0`.
    pub fn baseline(self, baseline: bool) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    /// As [`baseline`](Self::baseline), but with wgpu's `Limits::downlevel_defaults()`, the least that wspore runs
    /// within. `WSPORE_DOWNLEVEL` is `1` or `0`.
    pub fn downlevel(self, downlevel: bool) -> Self {
        Self { downlevel: Some(downlevel), ..self }
    }

    /// Multiplies `f16` matrices on tensor cores, where the adapter has cooperative matrices. It is off by default,
    /// because wgpu marks them experimental: a fault in wgpu or the driver there may be undefined behaviour. It does
    /// not apply to [`Device::from_wgpu`](crate::Device::from_wgpu). `WSPORE_COOPERATIVE` is `1` or `0`.
    pub fn cooperative(self, cooperative: bool) -> Self {
        Self { cooperative: Some(cooperative), ..self }
    }

    /// Makes every shader's arithmetic as loose as WGSL lets a GPU make it: subnormals become zero, division multiplies
    /// by a reciprocal, and sums are regrouped. It is slow, and is for testing on a software adapter, which is exact.
    /// `WSPORE_LOOSE` is `1` or `0`.
    pub fn loose(self, loose: bool) -> Self {
        Self { loose: Some(loose), ..self }
    }

    /// Writes each shader into this folder just before the driver gets it, for a bug report or for other compilers to
    /// try. `WSPORE_SHADERS` names one too.
    pub fn save_shaders(self, folder: impl Into<PathBuf>) -> Self {
        Self { shader_folder: Some(folder.into()), ..self }
    }

    /// Lowers the size of a binding, to 4,096 bytes at the least, so that small tensors test the code for huge ones.
    #[doc(hidden)]
    pub fn binding_bytes(self, bytes: u64) -> Self {
        Self { binding_bytes: Some(bytes), ..self }
    }

    /// Fills every buffer with NaNs before a shader writes it, so that an element left unwritten shows.
    #[doc(hidden)]
    pub fn poison(self, poison: bool) -> Self {
        Self { poison, ..self }
    }

    /// With `false`, no result is stored over an input and no buffer is donated, for tests to compare with.
    #[doc(hidden)]
    pub fn in_place(self, in_place: bool) -> Self {
        Self { in_place: Some(in_place), ..self }
    }

    /// Says whether the adapter's own conversion to `f16` is right, in place of a probe, for a device that executes
    /// nothing or a test of both forms.
    #[doc(hidden)]
    pub fn native_f16(self, native_f16: bool) -> Self {
        Self { native_f16: Some(native_f16), ..self }
    }

    /// Replaces this text in every shader, to stand for a driver that miscompiles or refuses one.
    #[doc(hidden)]
    pub fn spoil(self, from: &'static str, to: &'static str) -> Self {
        Self { spoiled: Some((from, to)), ..self }
    }

    /// Leaves out the compute pass of this number, from 1, to stand for a driver that aborts one in silence.
    #[doc(hidden)]
    pub fn skip_pass(self, number: u32) -> Self {
        Self { skipped_pass: Some(number), ..self }
    }

    pub(super) fn with_environment(self) -> Result<Self> {
        let bytes = self.binding_bytes.unwrap_or(u64::MAX);
        ensure!(bytes >= 4096, Argument, "a binding size of {bytes} bytes is below 4096");
        let [gpu, software] = [DeviceKind::Gpu, DeviceKind::Software].map(Wanted::Adapter);
        let kinds = [("gpu", gpu), ("software", software), ("cpu", Wanted::Cpu), ("host", Wanted::References)];
        let tiles = [("hardware", Tiles::Hardware), ("software", Tiles::Software)];
        let named_path = |variable| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        Ok(Self {
            wanted: or_variable(self.wanted, "WSPORE_DEVICE", &kinds)?,
            threads: checked_threads(self.threads)?,
            tiles: or_variable(self.tiles, "WSPORE_TILES", &tiles)?,
            baseline: or_variable(self.baseline, "WSPORE_BASELINE", SWITCH)?,
            downlevel: or_variable(self.downlevel, "WSPORE_DOWNLEVEL", SWITCH)?,
            cooperative: or_variable(self.cooperative, "WSPORE_COOPERATIVE", SWITCH)?,
            loose: or_variable(self.loose, "WSPORE_LOOSE", SWITCH)?,
            shader_folder: self.shader_folder.clone().or(named_path("WSPORE_SHADERS")),
            tuning: self.tuning.clone().or(named_path("WSPORE_TUNING")),
            verify: or_variable(self.verify, "WSPORE_VERIFY", SWITCH)?,
            ..self
        })
    }
}

/// `given`, or else the number that the environment names.
fn checked_threads(given: Option<usize>) -> Result<Option<usize>> {
    let variable = std::env::var_os("WSPORE_THREADS").unwrap_or_default().to_string_lossy().trim().to_owned();
    let (name, text) = given.map_or(("WSPORE_THREADS", variable), |threads| ("threads", threads.to_string()));
    let most = DeviceOptions::MOST_THREADS;
    let threads = text.parse().ok().filter(|threads| (1..=most).contains(threads));
    ensure!(threads.is_some() || text.is_empty(), Argument, "{name} is {text:?}; use a number from 1 to {most}");
    Ok(threads)
}

const SWITCH: &[(&str, bool)] = &[("1", true), ("0", false), ("true", true), ("false", false)];

/// `given`, or else the choice that an environment variable names. A misspelt one is an error, not a default.
fn or_variable<T: Copy>(given: Option<T>, variable: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let value = std::env::var_os(variable).unwrap_or_default();
    let value = value.to_string_lossy();
    if given.is_some() || value.trim().is_empty() {
        return Ok(given);
    }
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim()));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    chosen
        .map(|&(_, choice)| Some(choice))
        .ok_or_else(|| error!(Argument, "{variable} is {value:?}; use one of {}", names()))
}
