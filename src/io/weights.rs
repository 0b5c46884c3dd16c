//! A module's state to and from a safetensors file.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::at_path;
use super::tensors::{TensorFile, write};
use crate::error::{Result, ensure};
use crate::nn::Module;
use crate::tensor::Parameter;

/// Options of [`load_weights`]. By default the file and the module must have exactly the same names.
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

/// Writes a module's [state](Module::named_state) as a safetensors file, which PyTorch's `load_state_dict` takes.
///
/// # Errors
/// As [`save_tensors`](super::save_tensors).
pub fn save_weights(path: impl AsRef<Path>, module: &(impl Module + ?Sized)) -> Result<()> {
    // Hugging Face's loaders ask which library's layouts the tensors have.
    at_path("save_weights", path.as_ref(), || save(path.as_ref(), module, ("format", "pt")))
}

pub(super) fn save(path: &Path, module: &(impl Module + ?Sized), metadata: (&str, &str)) -> Result<()> {
    write(
        path,
        module.named_state().into_iter().map(|(name, parameter)| (name, parameter.value())).collect(),
        Some(metadata),
    )
}

/// Assigns a module's [state](Module::named_state) from a safetensors file. A float of another width is cast to the
/// parameter's, and a tied parameter may be there under any of its names.
///
/// # Errors
/// As [`TensorFile::open`], and [`Format`](crate::ErrorKind::Format) with every missing, unexpected and misshapen name
/// at once. The module then stays as it was.
pub fn load_weights(path: impl AsRef<Path>, module: &(impl Module + ?Sized), options: LoadOptions) -> Result<()> {
    at_path("load_weights", path.as_ref(), || load(TensorFile::open(&path)?, module, &options))
}

pub(super) fn load(mut file: TensorFile, module: &(impl Module + ?Sized), options: &LoadOptions) -> Result<()> {
    let mut values = Vec::new();
    for (name, parameter) in pair(&file, &module.named_state(), options)? {
        values.push((file.read(&name, parameter.device())?.cast(parameter.dtype())?, parameter));
    }
    values.iter().try_for_each(|(value, parameter)| parameter.assign(value))
}

/// Each parameter to load, with its name in the file.
fn pair(file: &TensorFile, state: &[(String, Parameter)], options: &LoadOptions) -> Result<Vec<(String, Parameter)>> {
    let by_name: FxHashMap<_, _> = state.iter().map(|(name, parameter)| (name.as_str(), parameter)).collect();
    let (mut pairs, mut unexpected, mut misshapen, mut ambiguous) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut found, mut names) = (FxHashSet::default(), FxHashSet::default());
    let stored_names = file.names();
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
        let (ty, dtype, shape) = (file.locate(&stored)?.0, parameter.dtype(), parameter.shape());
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
    ensure!(report.is_empty(), Format, "the file does not fit the module{report}");
    Ok(pairs)
}
