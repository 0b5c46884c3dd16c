//! LoRA adapters alone, in the folder of two files that Hugging Face's PEFT uses.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::adapter_config::{AdapterConfig, AdapterOptions, LoraSize};
use super::contents::rounded;
use super::file::{about, at_path, failed, prepare_to_write};
use super::safetensors::write;
use super::tensors::TensorFile;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::host::{HostArray, write_atomically};
use crate::layout::TensorType;
use crate::nn::load::{StateSource, load};
use crate::nn::load_options::LoadOptions;
use crate::nn::{LoraAdapter, Module, Visitor};
use crate::tensor::{Parameter, Tensor};

const WEIGHTS: &str = "adapter_model.safetensors";
/// What older versions of PEFT wrote instead.
const PICKLED_WEIGHTS: &str = "adapter_model.bin";
const CONFIG: &str = "adapter_config.json";

/// PEFT wraps a model twice, and its names show that.
const PREFIX: &str = "base_model.model.";

/// The state of a [`LoraAdapter`]. PEFT has the factors as tensors, and alpha as a setting.
const A: &str = "lora_A.weight";
const B: &str = "lora_B.weight";
const ALPHA: &str = "lora_alpha";

/// Writes the [`LoraAdapter`]s of a module as `adapter_model.safetensors` and `adapter_config.json` in `folder`, which
/// is made if need be. PEFT loads them into a PyTorch model whose layers have the same names. No other parameter is
/// saved, even if it was trained, and neither is the dropout.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) if the module has no adapter, and otherwise as
/// [`save_tensors`](super::save_tensors).
///
/// ```
/// # use wspore::io::{AdapterOptions, LoadOptions, load_adapter, save_adapter};
/// # use wspore::{Device, Generator, nn};
/// # let folder = tempfile::tempdir().unwrap();
/// let random = Generator::new(0, &Device::auto()?)?;
/// let base = nn::Linear::new(6, 4, &random)?;
/// let [trained, fresh] = [[nn::Lora::new(base.clone(), 2, 4.0, &random)?], [nn::Lora::new(base, 2, 4.0, &random)?]];
/// save_adapter(&folder, &trained, AdapterOptions::default())?;
/// load_adapter(&folder, &fresh, LoadOptions::default())?;
/// assert_eq!(fresh[0].adapter.a().value().to_bytes()?, trained[0].adapter.a().value().to_bytes()?);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn save_adapter(folder: impl AsRef<Path>, module: &(impl Module + ?Sized), options: AdapterOptions) -> Result<()> {
    let folder = folder.as_ref();
    at_path("save_adapter", folder, || {
        let (state, mut tensors, mut sizes) = (AdapterState::of(module)?.0, Vec::new(), Vec::new());
        for (name, parameter) in &state {
            if let Some(layer) = layer_of(name, ALPHA) {
                let a = state.get(&name_in(layer, A)).filter(|a| a.shape().len() == 2);
                let rank = a.ok_or_else(|| error!(Argument, "{name} is not part of a LoraAdapter"))?.shape()[0];
                sizes.push((layer, LoraSize { rank, alpha: parameter.value().item()? }));
            } else {
                tensors.push((format!("{PREFIX}{name}"), parameter.value()));
            }
        }
        ensure!(tensors.len() == 2 * sizes.len(), Argument, "a parameter has the name of a LoraAdapter's factor");
        // Both first, so that new factors do not end up beside old settings.
        [WEIGHTS, CONFIG].iter().try_for_each(|file| prepare_to_write("save_adapter", &folder.join(file)))?;
        write(&folder.join(WEIGHTS), tensors, &[("format", "pt")])?;
        write_atomically(&folder.join(CONFIG), [Ok(options.config(&sizes).into())])
    })
}

/// Assigns the factors and the alpha of each of a module's [`LoraAdapter`]s from a folder that [`save_adapter`] or PEFT
/// wrote. `options` sees the names without PEFT's `base_model.model.`.
///
/// # Errors
/// As [`read_adapter`], [`Argument`](crate::ErrorKind::Argument) if the module has no adapter, and
/// [`Format`](crate::ErrorKind::Format) if the two have adapters on other layers, or of other ranks. The module then
/// stays as it was.
pub fn load_adapter(folder: impl AsRef<Path>, module: &(impl Module + ?Sized), options: LoadOptions) -> Result<()> {
    at_path("load_adapter", folder.as_ref(), || {
        let (state, mut stored) = (AdapterState::of(module)?, BTreeMap::new());
        for (layer, adapter) in read(folder.as_ref(), &Device::host(), &options)? {
            stored.extend(adapter.named_state().into_iter().map(|(part, value)| (name_in(&layer, &part), value)));
        }
        load(AdapterState(stored), &state, &options)
    })
}

/// The adapters in a folder that [`save_adapter`] or PEFT wrote, by the names of their layers, for a model that takes
/// its ranks from the file. It follows `use_rslora`, and a `rank_pattern` or `alpha_pattern` of plain names.
///
/// # Errors
/// As [`TensorFile::open`], and [`Format`](crate::ErrorKind::Format) with the name of any other setting or tensor that
/// would change a result, such as `use_dora` or `modules_to_save`.
pub fn read_adapter(folder: impl AsRef<Path>, device: &Device) -> Result<BTreeMap<String, LoraAdapter>> {
    read(folder.as_ref(), device, &LoadOptions::default())
}

fn read(folder: &Path, device: &Device, options: &LoadOptions) -> Result<BTreeMap<String, LoraAdapter>> {
    at_path("read_adapter", folder, || {
        ensure!(fs::metadata(folder).map_err(failed)?.is_dir(), Io, "give the folder that holds {CONFIG}, not a file");
        let config = at_path("read_adapter", Path::new(CONFIG), || AdapterConfig::read(&folder.join(CONFIG), options))?;
        let is_pickled = !folder.join(WEIGHTS).exists() && folder.join(PICKLED_WEIGHTS).exists();
        let weights = if is_pickled { PICKLED_WEIGHTS } else { WEIGHTS };
        let (file, mut adapters) = (TensorFile::open_with(folder.join(weights), options.clone())?, BTreeMap::new());
        for name in file.names() {
            let layer = name.strip_prefix(PREFIX).and_then(|name| layer_of(name, A).or(layer_of(name, B)));
            let layer = layer.ok_or_else(|| error!(Format, "{name} is not a LoRA factor of a linear layer"))?;
            if adapters.contains_key(layer) {
                continue;
            }
            let LoraSize { rank, alpha } = config.size(layer)?;
            let factor = |part, rank_axis: usize| {
                let name = format!("{PREFIX}{}", name_in(layer, part));
                let ty = file.ty(&name)?;
                let fits = ty.dtype.is_float() && ty.rank() == 2 && ty.shape[rank_axis] == rank;
                ensure!(fits, Format, "{name} is {ty}, and not a matrix of floats with the rank {rank} of {CONFIG}");
                Parameter::holding(&file.read_as(&name, DType::F32, device, options.allow_overflow)?)
            };
            adapters.insert(layer.into(), LoraAdapter::from_factors([factor(A, 0)?, factor(B, 1)?], alpha)?);
        }
        ensure!(!adapters.is_empty(), Format, "{weights} has no tensors");
        Ok(adapters)
    })
}

/// The layer whose `part` is called `name`.
fn layer_of<'a>(name: &'a str, part: &str) -> Option<&'a str> {
    let start = name.strip_suffix(part)?;
    start.strip_suffix('.').or(start.is_empty().then_some(start))
}

fn name_in(layer: &str, part: &str) -> String {
    if layer.is_empty() { part.into() } else { format!("{layer}.{part}") }
}

/// The state of some adapters, by name.
struct AdapterState(BTreeMap<String, Parameter>);

impl AdapterState {
    fn of(module: &(impl Module + ?Sized)) -> Result<Self> {
        let mut state = BTreeMap::new();
        for (name, parameter) in module.named_state() {
            if [A, B, ALPHA].iter().any(|part| layer_of(&name, part).is_some()) {
                ensure!(!state.contains_key(&name), Argument, "the name {name:?} comes twice");
                state.insert(name, parameter);
            }
        }
        ensure!(!state.is_empty(), Argument, "the module has no adapter; wrap a layer in nn::Lora");
        Ok(Self(state))
    }
}

impl Module for AdapterState {
    fn visit(&self, visitor: &mut Visitor) {
        self.0.iter().for_each(|(name, parameter)| visitor.field(name, parameter));
    }
}

impl StateSource for AdapterState {
    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn ty(&self, name: &str) -> Result<TensorType> {
        Ok(self.0[name].ty().clone())
    }

    fn tensor(&self, name: &str, dtype: DType, device: &Device, options: &LoadOptions) -> Result<Tensor> {
        let stored = HostArray::new(self.ty(name)?, self.0[name].value().to_bytes()?);
        let array = rounded(&stored, dtype, options.allow_overflow).map_err(|error| about(name, error))?;
        Tensor::from_bytes(array.shape(), dtype, array.bytes(), device)
    }

    fn misfit(report: &str) -> Error {
        error!(Format, "the adapter does not fit the module, which needs the same layers and ranks{report}")
    }
}
