//! Named tensors in a safetensors file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::file::{Input, at_path, write_atomically};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::TensorType;
use crate::tensor::Tensor;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

fn stored(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::U8 => Dtype::U8,
        DType::I16 => Dtype::I16,
        DType::U16 => Dtype::U16,
        DType::I32 => Dtype::I32,
        DType::U32 => Dtype::U32,
        DType::I64 => Dtype::I64,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

/// An open safetensors file, whose tensors are read one at a time.
///
/// ```
/// # use wspore::io::{TensorFile, save_tensors};
/// # use wspore::{Device, Tensor};
/// # let (folder, device) = (tempfile::tempdir().unwrap(), Device::auto()?);
/// # let path = folder.path().join("data.safetensors");
/// save_tensors(&path, [("labels", Tensor::new([2], [3u8, 7], &device)?)])?;
/// assert_eq!(TensorFile::open(&path)?.read("labels", &device)?.to_vec::<u8>()?, [3, 7]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Debug)]
pub struct TensorFile {
    path: PathBuf,
    input: Input,
    header: Metadata,
    data_start: u64,
}

impl TensorFile {
    /// Opens a file and checks its header.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if it cannot be read, and [`Format`](crate::ErrorKind::Format) if it is of another
    /// format, or shorter or longer than its header says.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        at_path("open", path, || {
            let mut input = Input::open(path)?;
            let opening = input.read(0, 9, "the start of a safetensors header")?;
            let length = u64::from_le(bytemuck::pod_read_unaligned(&opening[..8]));
            ensure!(
                opening[8] == b'{' && length <= MAX_HEADER_BYTES,
                Format,
                "this is not a safetensors file{}",
                guess(&opening)
            );
            let header: Metadata = serde_json::from_slice(&input.read(8, length, "the header")?)
                .map_err(|error| error!(Format, "the safetensors header is not valid: {error}"))?;
            let (end, found) = ((8 + length).saturating_add(header.data_len() as u64), input.length);
            let fault = if found < end { "is cut short" } else { "has bytes to spare" };
            ensure!(found == end, Format, "the file {fault}: it has {found} bytes, and its header describes {end}");
            Ok(Self { path: path.into(), input, header, data_start: 8 + length })
        })
    }

    /// The names of the tensors, in the order of their data.
    pub fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    /// The text under `key` in the file's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// Reads one tensor onto `device`.
    ///
    /// # Errors
    /// [`Format`](crate::ErrorKind::Format) if there is no such tensor, or its dtype is none of wspore's.
    pub fn read(&mut self, name: &str, device: &Device) -> Result<Tensor> {
        at_path("read", &self.path.clone(), || {
            let (ty, start) = self.locate(name)?;
            Tensor::from_bytes(&ty.shape, ty.dtype, &self.input.read(start, ty.bytes(), name)?, device)
        })
    }

    /// A tensor's type, and where its bytes start.
    pub(super) fn locate(&self, name: &str) -> Result<(TensorType, u64)> {
        let info = self.header.info(name).ok_or_else(|| error!(Format, "there is no tensor {name:?}"))?;
        let dtype = DType::ALL.iter().find(|&&dtype| stored(dtype) == info.dtype);
        let ty = TensorType::new(
            *dtype.ok_or_else(|| error!(Format, "{name:?} has the dtype {}, which wspore lacks", info.dtype))?,
            &info.shape,
        );
        ty.check_limits()?;
        Ok((ty, self.data_start + info.data_offsets.0 as u64))
    }
}

/// A hint at what users often have instead of a safetensors file.
fn guess(opening: &[u8]) -> &'static str {
    match opening {
        [b'P', b'K', ..] | [0x80, 2..=5, ..] => "; convert a PyTorch .bin or .pt file with safetensors.torch.save_file",
        [0x93, b'N', ..] => "; read a .npy file with load_npy",
        _ if opening.starts_with(b"version h") => ", but a Git LFS pointer; run `git lfs pull`",
        _ => "",
    }
}

/// Writes named tensors as a safetensors file.
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) if the file cannot be written, and [`Argument`](crate::ErrorKind::Argument) if a name
/// comes twice. The old file stays as it was.
pub fn save_tensors(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
) -> Result<()> {
    let tensors = tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
    at_path("save_tensors", path.as_ref(), || write(path.as_ref(), tensors, None))
}

pub(super) fn write(path: &Path, mut tensors: Vec<(String, Tensor)>, metadata: Option<(&str, &str)>) -> Result<()> {
    // Widest first, so that each tensor starts on a multiple of its element size for readers that map the file.
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let (mut infos, mut end) = (Vec::new(), 0usize);
    let mut names = FxHashSet::default();
    for (name, tensor) in &tensors {
        ensure!(names.insert(name), Argument, "the name {name:?} comes twice");
        ensure!(name != "__metadata__", Argument, "the name {name:?} is reserved by the format");
        // The header's offsets are `usize`, which a 32-bit system can outgrow.
        let next = usize::try_from(end as u64 + tensor.ty().bytes());
        let data_offsets =
            (end, next.map_err(|_| error!(Limit, "a file on this system holds at most 4 GiB of tensors"))?);
        infos.push((
            name.clone(),
            TensorInfo { dtype: stored(tensor.dtype()), shape: tensor.shape().to_vec(), data_offsets },
        ));
        end = data_offsets.1;
    }
    let metadata = metadata.map(|(key, value)| HashMap::from([(key.to_owned(), value.to_owned())]));
    let header = Metadata::new(metadata, infos).map_err(|error| error!(Format, "{error}"))?;
    let mut header = serde_json::to_vec(&header).map_err(|error| error!(Format, "{error}"))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let opening = [(header.len() as u64).to_le_bytes().to_vec(), header].map(Ok);
    write_atomically(path, opening.into_iter().chain(tensors.iter().map(|(_, tensor)| tensor.to_bytes())))
}
