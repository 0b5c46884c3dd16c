//! Metadata and tensors from a GGUF file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::GgufValue;
use super::encoding::Encoding;
use super::header::{GgufHeader, TensorEntry};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::io::file::{Input, about, at_path};
use crate::layout::TensorType;
use crate::ops::{Quantization, Quantized};
use crate::sync::lock;
use crate::tensor::Tensor;

/// An open GGUF file, as llama.cpp writes them, whose tensors are read one at a time. Shapes are row-major, as
/// PyTorch's are, which is the reverse of the order in the file.
///
/// ```no_run
/// # use wspore::io::{GgufFile, GgufValue};
/// # let device = wspore::Device::auto()?;
/// let file = GgufFile::open("model.gguf")?;
/// let layers = file.metadata("llama.block_count").and_then(GgufValue::as_u64);
/// let scale = file.read("output_norm.weight", &device)?;
/// let table = file.quantized("token_embd.weight", &device)?;
/// # Ok::<(), wspore::Error>(())
/// ```
pub struct GgufFile {
    path: PathBuf,
    input: Mutex<Input>,
    header: GgufHeader,
}

impl GgufFile {
    /// Opens a file of version 2 or 3, reads its metadata, and checks that it holds every tensor that it lists.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if it cannot be read, and [`Format`](crate::ErrorKind::Format) if it is of another
    /// format, cut short, damaged, big-endian or one part of a split model.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        at_path("open", path, || {
            let input = Input::open(path)?;
            Ok(Self { path: path.into(), header: GgufHeader::read(&input)?, input: Mutex::new(input) })
        })
    }

    /// The keys of the metadata, sorted.
    pub fn keys(&self) -> Vec<String> {
        self.header.metadata.keys().cloned().collect()
    }

    /// The value under `key` in the metadata.
    pub fn metadata(&self, key: &str) -> Option<&GgufValue> {
        self.header.metadata.get(key)
    }

    /// The names of the tensors, in the order of their data.
    pub fn names(&self) -> Vec<String> {
        self.header.in_order().into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// A tensor's shape, whatever its format.
    ///
    /// # Errors
    /// [`Format`](crate::ErrorKind::Format) if there is no such tensor.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        at_path("shape", &self.path, || Ok(&self.entry(name)?.shape[..]))
    }

    /// The format in which [`quantized`](Self::quantized) would give a tensor, or `None` for `f32`, `f64` and integers.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn quantization(&self, name: &str) -> Result<Option<Quantization>> {
        at_path("quantization", &self.path, || Ok(self.readable(name)?.encoding.quantization()))
    }

    /// Reads one tensor onto `device`. Floats and integers keep their dtype, and blocks are decoded to `f32`.
    ///
    /// # Errors
    /// [`Format`](crate::ErrorKind::Format) if there is no such tensor, or its format is no [`Quantization`] or dtype,
    /// and [`Limit`](crate::ErrorKind::Limit) if it is too large, which is known before it is read.
    pub fn read(&self, name: &str, device: &Device) -> Result<Tensor> {
        at_path("read", &self.path, || {
            let entry = self.readable(name)?;
            let fits = |dtype| device.check_buffer(&TensorType::new(dtype, &entry.shape)).map_err(|e| about(name, e));
            if let Encoding::Plain(dtype) = entry.encoding {
                fits(dtype)?;
                return Tensor::from_bytes(&entry.shape, dtype, &self.data(name, entry)?, device);
            }
            fits(DType::F32)?;
            self.quantized(name, device)?.dequantize(DType::F32)?.reshape(&entry.shape[..])
        })
    }

    /// Reads one tensor onto `device`, where it stays packed. Its last axis gives the columns, and all others the rows.
    ///
    /// # Errors
    /// As [`read`](Self::read), and [`DType`](crate::ErrorKind::DType) if it has no
    /// [`quantization`](Self::quantization).
    pub fn quantized(&self, name: &str, device: &Device) -> Result<Quantized> {
        at_path("quantized", &self.path, || {
            let entry @ TensorEntry { shape, encoding, .. } = self.readable(name)?;
            let format = encoding.quantization();
            let format =
                format.ok_or_else(|| error!(DType, "{name:?} is {encoding}, which is not packed; use read"))?;
            let (&columns, outer) = shape.split_last().unwrap_or((&1, &[]));
            let shape = [outer.iter().product(), columns];
            format.plane_types(shape).try_for_each(|ty| device.check_buffer(&ty)).map_err(|e| about(name, e))?;
            Quantized::from_bytes(shape, format, &self.data(name, entry)?, device)
        })
    }

    fn entry(&self, name: &str) -> Result<&TensorEntry> {
        self.header.tensors.get(name).ok_or_else(|| error!(Format, "there is no tensor {name:?}"))
    }

    fn readable(&self, name: &str) -> Result<&TensorEntry> {
        let entry @ TensorEntry { shape, encoding, .. } = self.entry(name)?;
        ensure!(
            matches!(encoding, Encoding::Plain(_) | Encoding::Blocks(_)),
            Format,
            "{name:?} is in the format {encoding}, which wspore does not read; take a file in Q4_K_M, Q8_0 or F16"
        );
        TensorType::new(DType::F32, shape).check_limits()?;
        Ok(entry)
    }

    fn data(&self, name: &str, entry: &TensorEntry) -> Result<Vec<u8>> {
        lock(&self.input).read(self.header.data_start + entry.offset, entry.bytes, name)
    }
}

// The metadata may hold a whole vocabulary.
impl fmt::Debug for GgufFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GgufFile").field("path", &self.path).finish_non_exhaustive()
    }
}
