//! A module's state to and from a safetensors file.

use std::path::Path;

use super::file::at_path;
use super::tensors::{TensorFile, write};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::layout::TensorType;
use crate::nn::load::{LoadOptions, StateSource, load};
use crate::nn::{Module, stored};
use crate::tensor::Tensor;

/// Writes a module's [state](Module::named_state) as a safetensors file, which PyTorch's `load_state_dict` takes.
///
/// # Errors
/// As [`save_tensors`](super::save_tensors).
pub fn save_weights(path: impl AsRef<Path>, module: &(impl Module + ?Sized)) -> Result<()> {
    // Hugging Face's loaders ask which library's layouts the tensors have.
    at_path("save_weights", path.as_ref(), || save(path.as_ref(), module, &[("format", "pt")]))
}

pub(super) fn save(path: &Path, module: &(impl Module + ?Sized), metadata: &[(&str, &str)]) -> Result<()> {
    write(path, stored::tensors(module)?, metadata)
}

/// Assigns a module's [state](Module::named_state) from a safetensors file, or from the shards that a
/// `model.safetensors.index.json` lists. A float of another width is cast to the parameter's, and a tied parameter may
/// be there under any of its names.
///
/// # Errors
/// As [`TensorFile::open`], and [`Format`](crate::ErrorKind::Format) with every missing, unexpected and misshapen name
/// at once. The module then stays as it was.
pub fn load_weights(path: impl AsRef<Path>, module: &(impl Module + ?Sized), options: LoadOptions) -> Result<()> {
    at_path("load_weights", path.as_ref(), || load(TensorFile::open(&path)?, module, &options))
}

impl StateSource for TensorFile {
    fn names(&self) -> Vec<String> {
        self.names()
    }

    fn ty(&self, name: &str) -> Result<TensorType> {
        self.ty(name)
    }

    fn tensor(&mut self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        self.read_as(name, dtype, device)
    }

    fn misfit(report: &str) -> Error {
        error!(Format, "the file does not fit the module{report}")
    }
}
