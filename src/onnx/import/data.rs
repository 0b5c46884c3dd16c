//! The elements of a `TensorProto`, wherever the file keeps them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::host::{HostArray, failed, try_collect};
use crate::io::file::Input;
use crate::layout::TensorType;
use crate::onnx::proto::{TensorProto, dtype_of, entry};
use crate::onnx::value::{MOST_KNOWN, OnnxValue};
use crate::program::Fit;
use crate::tensor::Tensor;

/// How many times over the tensors may read a file of external data. Tied weights may share their bytes, but a small
/// file must not fill the device.
const MOST_REUSE: u64 = 16;

/// Enough elements to take in the first row of a mask.
const OPENING: usize = 4096;

/// Where external data come from.
pub(super) enum External<'a> {
    /// The model's folder, and that of its target if it is a link: a hub's cache links each file into one folder.
    Folders([PathBuf; 2]),
    Given(&'a [(&'a str, &'a [u8])]),
}

impl External<'_> {
    pub fn beside(path: &Path) -> Result<Self> {
        let folder = |path: &Path| Path::new(".").join(path).parent().unwrap_or(path).canonicalize().map_err(failed);
        Ok(Self::Folders([folder(path)?, folder(&path.canonicalize().map_err(failed)?)?]))
    }
}

pub(super) struct TensorData<'a> {
    external: External<'a>,
    pub device: &'a Device,
    /// The bytes read so far from each file.
    taken: RefCell<FxHashMap<PathBuf, u64>>,
}

impl<'a> TensorData<'a> {
    pub fn new(external: External<'a>, device: &'a Device) -> Self {
        Self { external, device, taken: RefCell::default() }
    }

    /// Refuses a type that the device cannot hold, before any of its data are read.
    pub fn type_of(&self, proto: &TensorProto) -> Result<TensorType> {
        about(proto, || {
            let dtype =
                dtype_of(proto.data_type.into()).map_err(|what| error!(Format, "it holds {}", what.message()))?;
            let sizes: Option<Vec<_>> = proto.dims.iter().map(|&size| usize::try_from(size).ok()).collect();
            let ty = TensorType::new(dtype, sizes.ok_or_else(|| error!(Format, "a size is negative or too large"))?);
            ty.check_limits()?;
            self.device.check_buffer(&ty)?;
            Ok(ty)
        })
    }

    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        Ok(self.tensor_and_opening(proto)?.0)
    }

    /// The tensor, and its first few elements.
    pub fn tensor_and_opening(&self, proto: &TensorProto) -> Result<(Tensor, Vec<f64>)> {
        let ty = self.type_of(proto)?;
        about(proto, || {
            let (bytes, count) = (self.bytes(proto, &ty)?, ty.count().min(OPENING));
            let opening = HostArray::new(ty.with_shape([count]), bytes[..count * ty.dtype.size()].into());
            let opening = (0..count).map(|at| opening.get(at).float()).collect();
            Ok((Tensor::upload_to_fit(ty.clone(), &bytes, Fit::Exact, self.device)?, opening))
        })
    }

    pub fn constant(&self, proto: &TensorProto) -> Result<OnnxValue> {
        let ty = self.type_of(proto)?;
        if ty.count() > MOST_KNOWN {
            return self.tensor(proto).map(OnnxValue::Tensor);
        }
        let bytes = about(proto, || self.bytes(proto, &ty))?;
        OnnxValue::constant(HostArray::new(ty, bytes.into()), self.device)
    }

    fn bytes<'p>(&'p self, proto: &'p TensorProto, ty: &TensorType) -> Result<Cow<'p, [u8]>> {
        let size = ty.dtype.size();
        let bytes = match ty.dtype {
            _ if proto.is_external => self.read_external(proto, ty)?,
            _ if !proto.raw_data.is_empty() => Cow::Borrowed(&proto.raw_data[..]),
            DType::F32 => bytemuck::cast_slice(&proto.float_data).into(),
            DType::F64 => bytemuck::cast_slice(&proto.double_data).into(),
            DType::I64 => bytemuck::cast_slice(&proto.int64_data).into(),
            DType::U32 | DType::U64 => low_bytes(bytemuck::cast_slice(&proto.uint64_data), 8, size)?.into(),
            _ => low_bytes(bytemuck::cast_slice(&proto.int32_data), 4, size)?.into(),
        };
        ensure!(
            bytes.len() as u64 == ty.bytes(),
            Format,
            "{ty} takes {} bytes, and there are {}",
            ty.bytes(),
            bytes.len()
        );
        Ok(if ty.dtype == DType::Bool { try_collect(bytes.iter().map(|&byte| byte.min(1)))?.into() } else { bytes })
    }

    fn read_external(&self, proto: &TensorProto, ty: &TensorType) -> Result<Cow<'a, [u8]>> {
        let text = |key| entry(&proto.external_data, key).map(String::from_utf8_lossy);
        let number = |key, default| {
            let parsed = text(key).map_or(Ok(default), |text| text.trim().parse::<u64>());
            parsed.map_err(|_| error!(Format, "the {key} of its external data is not a number"))
        };
        let location = text("location").ok_or_else(|| error!(Format, "its external data have no location"))?;
        let (start, count) = (number("offset", 0)?, number("length", ty.bytes())?);
        ensure!(count == ty.bytes(), Format, "{ty} takes {} bytes, and its external data have {count}", ty.bytes());
        let take = |file: &Path, length: u64| {
            let end = start.saturating_add(count);
            ensure!(end <= length, Format, "{location:?} is cut short: it has {length} bytes, and this ends at {end}");
            let mut taken = self.taken.borrow_mut();
            let total = taken.entry(file.into()).or_default();
            *total += count;
            ensure!(*total / MOST_REUSE <= length, Limit, "the tensors read {location:?} over {MOST_REUSE} times");
            Ok(())
        };
        match &self.external {
            External::Given(files) => {
                let file = files.iter().find(|(name, _)| *name == location);
                let missing = || {
                    error!(Argument, "its data are in {location:?}; use load, or give from_bytes_with_data that file")
                };
                let (name, bytes) = file.ok_or_else(missing)?;
                take(Path::new(name), bytes.len() as u64)?;
                Ok(bytes[start as usize..][..count as usize].into())
            }
            External::Folders(folders) => {
                let path = inside(folders, &location)?;
                let input = Input::open(&path).map_err(|error| error!(Io, "{location:?}: {}", error.message()))?;
                take(&path, input.length)?;
                Ok(input.read(start, count, "its data")?.into())
            }
        }
    }
}

/// The file at `location`, unless that leads out of the model's folder, by its own steps or through a link.
fn inside(folders: &[PathBuf; 2], location: &str) -> Result<PathBuf> {
    // A model that was saved on Windows has that system's separator.
    let relative = PathBuf::from(location.replace('\\', "/"));
    let outside = || error!(Format, "its data are at {location:?}, outside the model's folder");
    if !relative.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let path = folders[0].join(relative).canonicalize();
    let path =
        path.map_err(|error| error!(Io, "its data are in {location:?}, which must be beside the model: {error}"))?;
    Some(path).filter(|path| folders.iter().any(|folder| path.starts_with(folder))).ok_or_else(outside)
}

/// The first `size` bytes of each word: narrow elements are stored one to a word.
fn low_bytes(words: &[u8], word: usize, size: usize) -> Result<Vec<u8>> {
    try_collect((0..words.len() / word * size).map(|at| words[at / size * word + at % size]))
}

fn about<T>(proto: &TensorProto, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body()
        .map_err(|error| Error::new(error.kind(), error.op(), format!("tensor {:?}: {}", proto.name, error.message())))
}
