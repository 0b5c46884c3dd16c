//! A module's state to a safetensors file, and from any file of tensors.

use std::path::Path;

use super::file::at_path;
use super::safetensors::write;
use super::tensors::TensorFile;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::layout::TensorType;
use crate::nn::load::{StateSource, load};
use crate::nn::load_options::LoadOptions;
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

/// Assigns a module's [state](Module::named_state) from any file that [`TensorFile`] opens: safetensors, PyTorch's
/// `.pt`, `.pth` or `.bin`, MindSpore's `.ckpt`, NumPy's `.npz`, or an index of shards. A float of another width is
/// rounded to the parameter's, and a tied parameter may be there under any of its names.
///
/// # Errors
/// As [`TensorFile::open`], and [`Format`](crate::ErrorKind::Format) with every missing, unexpected and misshapen name
/// at once. Also `Format` if a tied parameter's names have different values, or a number is too large for its
/// parameter's dtype. The module then stays as it was.
pub fn load_weights(path: impl AsRef<Path>, module: &(impl Module + ?Sized), options: LoadOptions) -> Result<()> {
    at_path("load_weights", path.as_ref(), || load(TensorFile::open_with(&path, options.clone())?, module, &options))
}

impl StateSource for TensorFile {
    fn names(&self) -> Vec<String> {
        self.names()
    }

    fn ty(&self, name: &str) -> Result<TensorType> {
        self.ty(name)
    }

    fn tensor(&self, name: &str, dtype: DType, device: &Device, options: &LoadOptions) -> Result<Tensor> {
        self.read_as(name, dtype, device, options.allow_overflow)
    }

    fn is_one_tensor(&self, first: &str, second: &str) -> bool {
        self.locate(first).is_ok_and(|(_, first)| self.locate(second).is_ok_and(|(_, second)| first.is(second)))
    }

    fn nests(&self, path: &str) -> bool {
        self.contents().any(|contents| contents.nested.contains(path))
    }

    fn is_from_mindspore(&self) -> bool {
        self.contents().any(|contents| contents.is_from_mindspore)
    }

    fn misfit(report: &str) -> Error {
        error!(Format, "the file does not fit the module{report}")
    }
}
