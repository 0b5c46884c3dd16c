//! Assigning a module's state by name, from a file or another module: all of it or none.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Module;
use super::load_options::{LoadOptions, Naming};
use super::stored::{self, Destinations};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error, named};
use crate::host::HostArray;
use crate::layout::TensorType;
use crate::tensor::{Parameter, Tensor};

/// Named tensors that a module can be loaded from.
pub(crate) trait StateSource {
    /// What a caller can do about a tied parameter whose names have different values.
    const IF_UNTIED: &str = "untie them, or take the first with allow_untied";

    fn names(&self) -> Vec<String>;

    fn ty(&self, name: &str) -> Result<TensorType>;

    fn tensor(&self, name: &str, dtype: DType, device: &Device, options: &LoadOptions) -> Result<Tensor>;

    /// Whether two names are known to be equal without reading them.
    fn is_one_tensor(&self, _first: &str, _second: &str) -> bool {
        false
    }

    /// Whether `path` leads to a dictionary of its own, as to the state dict in a PyTorch checkpoint.
    fn nests(&self, _path: &str) -> bool {
        false
    }

    fn is_from_mindspore(&self) -> bool {
        false
    }

    /// The error for a `report` of the names that do not fit.
    fn misfit(report: &str) -> Error;
}

/// A module's state, sorted by name.
struct NamedState {
    tensors: BTreeMap<String, Tensor>,
    ids: FxHashMap<String, u64>,
}

impl StateSource for NamedState {
    const IF_UNTIED: &str = "tie both modules alike";

    fn names(&self) -> Vec<String> {
        self.tensors.keys().cloned().collect()
    }

    fn ty(&self, name: &str) -> Result<TensorType> {
        Ok(self.tensors[name].ty().clone())
    }

    fn tensor(&self, name: &str, dtype: DType, device: &Device, _: &LoadOptions) -> Result<Tensor> {
        // Always an op, so an uninitialized parameter fails here, before anything is assigned.
        self.tensors[name].stop_gradient()?.cast(dtype)?.to_device(device)
    }

    fn is_one_tensor(&self, first: &str, second: &str) -> bool {
        self.ids.get(first).is_some_and(|id| self.ids.get(second) == Some(id))
    }

    fn misfit(report: &str) -> Error {
        error!(Argument, "the first module does not fit the second{report}")
    }
}

/// Assigns the [state](Module::named_state) of `to` from that of `from`, by name. Floats are cast, and tensors are
/// moved to the device of `to`. A parameter never changes its dtype or device, so this is how a model does.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) with every missing, unexpected and misshapen name at once, if a
/// parameter of `from` is [uninitialized](super::uninitialized), or if `to` ties parameters that differ in `from`. `to`
/// then stays as it was.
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
        let mut tensors = BTreeMap::new();
        for (name, value) in stored::tensors(from)? {
            ensure!(!tensors.contains_key(&name), Argument, "the name {name:?} comes twice");
            tensors.insert(name, value);
        }
        let ids = from.named_state().into_iter().map(|(name, parameter)| (name, parameter.id())).collect();
        load(NamedState { tensors, ids }, to, &LoadOptions::default())
    })
}

pub(crate) fn load<S: StateSource>(source: S, module: &(impl Module + ?Sized), options: &LoadOptions) -> Result<()> {
    let own = module.named_state().into_iter().map(|(name, _)| name).collect();
    let naming = Naming::new(source.names(), &own, options, |path| source.nests(path), source.is_from_mindspore());
    let stored: FxHashMap<_, _> = naming.names.iter().map(|(stored, name)| (name.as_str(), stored)).collect();
    let stored_type = |name: &str| stored.get(name).and_then(|name| source.ty(name).ok());
    let destinations = Destinations::new(module, stored_type, |name| options.skips(name))?;
    let pairs = pair(&source, &naming, &destinations.named, options)?;
    pairs.iter().try_for_each(|(_, parameter)| parameter.device().check_buffer(parameter.ty()))?;
    let pairs = one_for_each_tie(&source, pairs, options)?;

    let read = |(name, to): &(&str, &Parameter)| source.tensor(name, to.dtype(), to.device(), options);
    let mut values = pairs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let positions: FxHashMap<_, _> = pairs.iter().enumerate().map(|(at, (_, to))| (to.id(), at)).collect();
    for (at, (name, stand_in)) in pairs.iter().enumerate() {
        match destinations.remainders.get(&stand_in.id()).map(|owner| positions.get(owner)) {
            Some(Some(&owner)) => {
                values[owner] = master_weight(&values[owner], source.ty(pairs[owner].0)?.dtype, &values[at])?;
            }
            Some(None) if !options.allow_unexpected && values[at].to_bytes()?.iter().any(|&byte| byte != 0) => {
                return Err(S::misfit(&format!("\n  unexpected, without the parameter that it is added to: {name}")));
            }
            _ => {}
        }
    }
    pairs.iter().zip(&values).try_for_each(|((_, parameter), value)| parameter.assign(value))?;
    destinations.finish()
}

/// The `f32` weight that an optimizer would see in `value`, which was stored as `dtype`, and its `remainder`. One that
/// does not round away was left by another value.
fn master_weight(value: &Tensor, dtype: DType, remainder: &Tensor) -> Result<Tensor> {
    let master = (value + remainder.to_device(value.device())?)?;
    master.cast(dtype)?.eq(&value.cast(dtype)?)?.select(master, value)
}

/// Each name to load from the source, with its parameter.
fn pair<'a, S: StateSource>(
    source: &S,
    naming: &'a Naming,
    state: &'a [(String, Parameter)],
    options: &LoadOptions,
) -> Result<Vec<(&'a str, &'a Parameter)>> {
    let by_name: FxHashMap<_, _> = state.iter().map(|(name, parameter)| (name.as_str(), parameter)).collect();
    let (mut pairs, mut unexpected, mut misshapen, mut ambiguous) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut found, mut names) = (FxHashSet::default(), FxHashSet::default());
    let unknown = options.skipped_in_vain(naming.names.iter().map(|(_, name)| &**name).chain(by_name.keys().copied()));
    for (stored, name) in naming.names.iter().filter(|(_, name)| !options.skips(name)) {
        let Some(&parameter) = by_name.get(name.as_str()) else {
            unexpected.push(stored.clone());
            continue;
        };
        let (ty, dtype, shape) = (source.ty(stored)?, parameter.dtype(), parameter.shape());
        if *ty.shape != *shape || !(ty.dtype == dtype || (ty.dtype.is_float() && dtype.is_float())) {
            misshapen.push(format!("{stored} is {ty}, not {dtype}{shape:?}"));
        }
        if !names.insert(name) {
            ambiguous.push(name.clone());
        }
        found.insert(parameter.id());
        pairs.push((stored.as_str(), parameter));
    }
    // MindSpore's batch norm does not count its batches.
    let is_optional = |name: &str| source.is_from_mindspore() && name.rsplit('.').next() == Some("num_batches_tracked");
    let missing = state
        .iter()
        .filter(|(name, parameter)| !found.contains(&parameter.id()) && !options.skips(name) && !is_optional(name))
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
    if report.is_empty() { Ok(pairs) } else { Err(S::misfit(&(naming.hint() + &report))) }
}

/// Keeps the first name of each parameter, once its others are seen to add nothing.
fn one_for_each_tie<'a, S: StateSource>(
    source: &S,
    pairs: Vec<(&'a str, &'a Parameter)>,
    options: &LoadOptions,
) -> Result<Vec<(&'a str, &'a Parameter)>> {
    let (mut firsts, mut kept, mut untied) = (FxHashMap::default(), Vec::new(), Vec::new());
    for (name, parameter) in pairs {
        match firsts.entry(parameter.id()) {
            Entry::Vacant(first) => kept.push((*first.insert(name), parameter)),
            Entry::Occupied(first) if options.allow_untied || are_equal(source, [first.get(), name])? => {}
            Entry::Occupied(first) => untied.push(format!("{} and {name}", first.get())),
        }
    }
    let report = || format!("\n  tied, but with different values: {}; {}", untied.join(", "), S::IF_UNTIED);
    if untied.is_empty() { Ok(kept) } else { Err(S::misfit(&report())) }
}

/// Compares two tensors of one shape on the host, each in its own dtype. A NaN equals any other.
fn are_equal(source: &impl StateSource, [first, second]: [&str; 2]) -> Result<bool> {
    if source.is_one_tensor(first, second) {
        return Ok(true);
    }
    let read = |name| -> Result<_> {
        let ty = source.ty(name)?;
        let bytes = source.tensor(name, ty.dtype, &Device::host(), &LoadOptions::default())?.to_bytes()?;
        Ok(HostArray::new(ty, bytes))
    };
    let (a, b) = (read(first)?, read(second)?);
    let agree = |at| a.get(at) == b.get(at) || (a.get(at).float().is_nan() && b.get(at).float().is_nan());
    Ok((a.ty == b.ty && a.bytes() == b.bytes()) || (0..a.count()).all(agree))
}
