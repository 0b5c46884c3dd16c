//! The calls by which a pickle describes a tensor of PyTorch or an array of NumPy.

use std::collections::HashMap;
use std::sync::Arc;

use super::classes::TorchDType;
use super::objects::{Pickle, PyObject, PyValue};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::host::HostArray;
use crate::io::blob::Blob;
use crate::io::contents::{StoredTensor, packed_strides};
use crate::io::npy_header::dtype_of;
use crate::layout::TensorType;

/// Far more than a tensor can have, so that the error for too many can show them.
const MAX_DIMS: usize = 64;
/// A key is a number. Every reference to it hashes it, so a huge one would take quadratic time.
const MAX_KEY_BYTES: usize = 256;

/// The file's storages, by their keys.
#[derive(Default)]
pub(super) struct Storages {
    pub blobs: HashMap<String, Arc<Blob>>,
    pub is_big_endian: bool,
}

/// What a persistent id says of a storage.
pub(super) struct StorageId<'a> {
    pub key: &'a str,
    pub dtype: TorchDType,
    /// Before PyTorch 0.4.1, a storage could be a view of another, from this element on.
    first: u64,
}

impl<'a> StorageId<'a> {
    pub fn of(pickle: &'a Pickle, object: &PyObject) -> Option<Self> {
        let &PyObject::Persistent(id) = object else { return None };
        let &[_kind, class, key, _device, _count, ref view @ ..] = pickle.list(id)? else { return None };
        let first = view.first().and_then(|&view| pickle.list(view)).map_or(Some(0), |view| view.get(1)?.size())?;
        let key = pickle.text(key).filter(|key| key.len() <= MAX_KEY_BYTES)?;
        Some(Self { key, dtype: TorchDType::of(pickle.global(class)?)?, first })
    }
}

fn misdescribed() -> Error {
    error!(Format, "the file is damaged: it does not describe this tensor as PyTorch or NumPy would")
}

fn sizes(pickle: &Pickle, value: PyValue) -> Result<Vec<u64>> {
    let sizes = pickle.list(value).filter(|sizes| sizes.len() <= MAX_DIMS);
    sizes.and_then(|sizes| sizes.iter().map(|size| size.size()).collect()).ok_or_else(misdescribed)
}

fn tensor_type(pickle: &Pickle, dtype: DType, shape: PyValue) -> Result<TensorType> {
    let shape = sizes(pickle, shape)?.into_iter().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let ty = TensorType { dtype, shape: shape.collect() };
    ty.check_limits().map(|()| ty)
}

impl Storages {
    /// What `torch._utils._rebuild_KIND(*arguments)` would give.
    pub fn rebuild(&self, pickle: &Pickle, kind: &str, arguments: &[PyValue]) -> Result<StoredTensor> {
        let (storage, offset, shape, strides, dtype, flags) = match (kind, arguments) {
            ("tensor", &[storage, offset, shape, strides]) => (storage, offset, shape, strides, None, &[][..]),
            ("tensor_v2", &[storage, offset, shape, strides, _, _, ref flags @ ..]) => {
                (storage, offset, shape, strides, None, flags)
            }
            ("tensor_v3", &[storage, offset, shape, strides, _, _, dtype, ref flags @ ..]) => {
                (storage, offset, shape, strides, Some(dtype), flags)
            }
            ("tensor" | "tensor_v2" | "tensor_v3", _) => return Err(misdescribed()),
            ("sparse_tensor", _) => return Err(error!(Format, "it is sparse; save its to_dense() instead")),
            ("qtensor", _) => return Err(error!(Format, "it is quantised; save its dequantize() instead")),
            ("meta_tensor_no_storage", _) => return Err(error!(Format, "it was on the meta device, and has no data")),
            _ => return Err(error!(Format, "it is made by torch._utils._rebuild_{kind}, which is not read")),
        };
        let (id, blob) = self.find(pickle, storage)?;
        let dtype = dtype.map_or(Some(id.dtype), |dtype| TorchDType::of(pickle.global(dtype)?));
        let ty = tensor_type(pickle, dtype.ok_or_else(misdescribed)?.ours()?, shape)?;
        let is_set = |&flags| matches!(pickle.object(flags), Some(PyObject::Dict(flags)) if !flags.is_empty());
        ensure!(!flags.iter().any(is_set), Format, "it is negated lazily; save its resolve_neg() instead");
        let first = offset.size().ok_or_else(misdescribed)?.saturating_add(id.first);
        let start = first.saturating_mul(ty.dtype.size() as u64);
        StoredTensor::strided(ty, blob, start, sizes(pickle, strides)?, self.is_big_endian)
    }

    /// A storage that was saved with no tensor around it, as a vector.
    pub fn whole(&self, pickle: &Pickle, storage: PyValue) -> Result<StoredTensor> {
        let (id, blob) = self.find(pickle, storage)?;
        let count = usize::try_from(blob.length / id.dtype.size).unwrap_or(usize::MAX);
        let start = id.first.saturating_mul(id.dtype.size);
        StoredTensor::strided(TensorType::new(id.dtype.ours()?, [count]), blob, start, vec![1], self.is_big_endian)
    }

    fn find<'a>(&self, pickle: &'a Pickle, storage: PyValue) -> Result<(StorageId<'a>, Arc<Blob>)> {
        let id = pickle.object(storage).and_then(|object| StorageId::of(pickle, object)).ok_or_else(misdescribed)?;
        let blob = self.blobs.get(id.key).ok_or_else(|| error!(Format, "the file lacks its storage {:?}", id.key))?;
        Ok((id, blob.clone()))
    }
}

/// A `numpy.dtype`, and whether it is big-endian.
fn numpy_dtype(pickle: &Pickle, dtype: PyValue) -> Result<(DType, bool)> {
    let Some(("numpy.dtype", &[code, ..], state)) = pickle.call(dtype) else { return Err(misdescribed()) };
    let order = pickle.list(state).and_then(|state| pickle.text(*state.get(1)?));
    let code = pickle.text(code).filter(|code| code.len() < 32).ok_or_else(misdescribed)?;
    Ok((dtype_of(code)?, order == Some(">")))
}

/// A NumPy array, whose data is in the pickle.
pub(super) fn array(pickle: &Pickle, data: Vec<u8>, [dtype, shape, order]: [PyValue; 3]) -> Result<StoredTensor> {
    let (dtype, is_big_endian) = numpy_dtype(pickle, dtype)?;
    let ty = tensor_type(pickle, dtype, shape)?;
    ensure!(ty.bytes() == data.len() as u64, Format, "the file is damaged: {ty} has {} bytes", data.len());
    let is_fortran = match (order, pickle.text(order)) {
        (PyValue::Bool(false) | PyValue::Int(0), _) | (_, Some("C")) => false,
        (PyValue::Bool(true) | PyValue::Int(1), _) | (_, Some("F")) => true,
        _ => return Err(error!(Format, "the array is in neither C's order nor Fortran's")),
    };
    let strides = packed_strides(&ty.shape, is_fortran);
    StoredTensor::strided(ty, Blob::in_memory(data).into(), 0, strides, is_big_endian)
}

/// A NumPy scalar as text, if it is a number.
pub(super) fn scalar(pickle: &Pickle, mut data: Vec<u8>, dtype: PyValue) -> Option<String> {
    let (dtype, is_big_endian) = numpy_dtype(pickle, dtype).ok().filter(|(dtype, _)| dtype.size() == data.len())?;
    if is_big_endian {
        data.reverse();
    }
    Some(HostArray::new(TensorType::new(dtype, []), data).get(0).to_string())
}
