//! Assigning a module's state by name, from a file or another module: all of it or none.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Module;
use super::stored::{self, Destinations};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error, named};
use crate::layout::TensorType;
use crate::tensor::{Parameter, Tensor};

/// Options of [`load_weights`](crate::io::load_weights). By default the file and the module must have exactly the
/// same names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct LoadOptions {
    prefix: String,
    skipped: Vec<String>,
    allow_missing: bool,
    allow_unexpected: bool,
}

impl LoadOptions {
    /// Drops a dotted path, such as `"module."`, from the start of the names in the file. Its last dot is optional.
    pub fn strip_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Leaves out the parameter or part `name`, such as `"head"`, whatever the file and the module hold for it. The
    /// name is without the prefix, and one of the two must have it. Call this again to leave out more.
    pub fn skip(mut self, name: impl Into<String>) -> Self {
        self.skipped.push(name.into());
        self
    }

    /// Leaves a parameter that the file lacks as it is.
    pub fn allow_missing(self, allow_missing: bool) -> Self {
        Self { allow_missing, ..self }
    }

    /// Passes over a tensor that the module has no parameter for.
    pub fn allow_unexpected(self, allow_unexpected: bool) -> Self {
        Self { allow_unexpected, ..self }
    }

    fn without_prefix<'a>(&self, stored: &'a str) -> &'a str {
        within(stored, &self.prefix).unwrap_or(stored)
    }

    fn skips(&self, name: &str) -> bool {
        self.skipped.iter().any(|part| belongs_to(name, part))
    }
}

/// What follows the dotted path `part` in `name`.
fn within<'a>(name: &'a str, part: &str) -> Option<&'a str> {
    name.strip_prefix(part.trim_end_matches('.'))?.strip_prefix('.')
}

fn belongs_to(name: &str, part: &str) -> bool {
    name == part || within(name, part).is_some()
}

/// Named tensors that a module can be loaded from.
pub(crate) trait StateSource {
    fn names(&self) -> Vec<String>;

    fn ty(&self, name: &str) -> Result<TensorType>;

    fn tensor(&mut self, name: &str, dtype: DType, device: &Device) -> Result<Tensor>;

    /// The error for a `report` of the names that do not fit.
    fn misfit(report: &str) -> Error;
}

/// A module's state, sorted by name.
struct NamedState(BTreeMap<String, Tensor>);

impl StateSource for NamedState {
    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn ty(&self, name: &str) -> Result<TensorType> {
        Ok(self.0[name].ty().clone())
    }

    fn tensor(&mut self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        // Always an op, so an uninitialized parameter fails here, before anything is assigned.
        self.0[name].stop_gradient()?.cast(dtype)?.to_device(device)
    }

    fn misfit(report: &str) -> Error {
        error!(Argument, "the first module does not fit the second{report}")
    }
}

/// Assigns the [state](Module::named_state) of `to` from that of `from`, by name. Floats are cast, and tensors are
/// moved to the device of `to`. A parameter never changes its dtype or device, so this is how a model does.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) with every missing, unexpected and misshapen name at once, or if a
/// parameter of `from` is [uninitialized](super::uninitialized). `to` then stays as it was.
///
/// ```
/// # use wspore::{DType, Device, Generator, nn};
/// let random = Generator::new(0, &Device::auto()?)?;
/// let trained = nn::Linear::new(3, 2, &random)?;
/// let half = nn::with_dtype(DType::F16, || nn::Linear::new(3, 2, &random))?;
/// nn::copy_state(&trained, &half)?;
/// assert_eq!(half.weight.value().to_bytes()?, trained.weight.value().cast(DType::F16)?.to_bytes()?);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn copy_state(from: &(impl Module + ?Sized), to: &(impl Module + ?Sized)) -> Result<()> {
    named("copy_state", || {
        let mut state = BTreeMap::new();
        for (name, value) in stored::tensors(from)? {
            ensure!(!state.contains_key(&name), Argument, "the name {name:?} comes twice");
            state.insert(name, value);
        }
        load(NamedState(state), to, &LoadOptions::default())
    })
}

pub(crate) fn load(mut source: impl StateSource, module: &(impl Module + ?Sized), options: &LoadOptions) -> Result<()> {
    let stored: FxHashMap<_, _> =
        source.names().into_iter().map(|name| (options.without_prefix(&name).to_owned(), name)).collect();
    let stored_type = |name: &str| stored.get(name).and_then(|name| source.ty(name).ok());
    let (destinations, mut values) = (Destinations::new(module, stored_type, |name| options.skips(name))?, Vec::new());
    for (name, parameter) in pair(&source, &destinations.named, options)? {
        values.push((source.tensor(&name, parameter.dtype(), parameter.device())?, parameter));
    }
    values.iter().try_for_each(|(value, parameter)| parameter.assign(value))?;
    destinations.finish()
}

/// Each parameter to load, with its name in the source.
fn pair<S: StateSource>(
    source: &S,
    state: &[(String, Parameter)],
    options: &LoadOptions,
) -> Result<Vec<(String, Parameter)>> {
    let by_name: FxHashMap<_, _> = state.iter().map(|(name, parameter)| (name.as_str(), parameter)).collect();
    let (mut pairs, mut unexpected, mut misshapen, mut ambiguous) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut found, mut names) = (FxHashSet::default(), FxHashSet::default());
    let stored_names = source.names();
    let all_names = stored_names.iter().map(|stored| options.without_prefix(stored)).chain(by_name.keys().copied());
    let unknown =
        options.skipped.iter().filter(|part| !all_names.clone().any(|name| belongs_to(name, part))).cloned().collect();
    for stored in stored_names {
        let name = options.without_prefix(&stored);
        if options.skips(name) {
            continue;
        }
        let Some(&parameter) = by_name.get(name) else {
            unexpected.push(stored);
            continue;
        };
        let (ty, dtype, shape) = (source.ty(&stored)?, parameter.dtype(), parameter.shape());
        if *ty.shape != *shape || !(ty.dtype == dtype || (ty.dtype.is_float() && dtype.is_float())) {
            misshapen.push(format!("{stored} is {ty}, not {dtype}{shape:?}"));
        }
        if !names.insert(name.to_owned()) {
            ambiguous.push(name.to_owned());
        }
        if found.insert(parameter.id()) {
            pairs.push((stored, parameter.clone()));
        }
    }
    let missing = state
        .iter()
        .filter(|(name, parameter)| !found.contains(&parameter.id()) && !options.skips(name))
        .map(|(name, _)| name.clone());
    let faults = [
        ("missing", if options.allow_missing && !pairs.is_empty() { Vec::new() } else { missing.collect() }),
        ("unexpected", if options.allow_unexpected && !pairs.is_empty() { Vec::new() } else { unexpected }),
        ("misshapen", misshapen),
        ("there with and without the prefix", ambiguous),
        ("to be skipped, but in neither", unknown),
    ];
    let faults = faults.iter().filter(|(_, names)| !names.is_empty());
    let report: String = faults.map(|(fault, names)| format!("\n  {fault}: {}", names.join(", "))).collect();
    if report.is_empty() { Ok(pairs) } else { Err(S::misfit(&report)) }
}
