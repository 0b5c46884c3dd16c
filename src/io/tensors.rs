//! Named tensors in a safetensors file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::file::{Input, MAX_HEADER_BYTES, at_path, guess, write_atomically};
use super::shard_index;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::host::{HostArray, try_with_capacity};
use crate::layout::TensorType;
use crate::tensor::Tensor;

const PIECE_ELEMENTS: usize = 1 << 16;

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

/// An open safetensors file or set of shards, whose tensors are read one at a time.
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
    shards: Vec<Shard>,
    /// Which shard holds each tensor.
    homes: FxHashMap<String, usize>,
}

impl TensorFile {
    /// Opens a file and checks its header. Given a `.json` index, such as `model.safetensors.index.json`, it opens and
    /// checks every shard that the index lists, and they read as one file.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a file cannot be read, and [`Format`](crate::ErrorKind::Format) if one is of
    /// another format, or shorter or longer than its header says. Also `Format` if a shard is outside the index's
    /// folder, lacks a tensor that the index puts there, or has one that another shard has too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        at_path("open", path, || {
            let mut file = Self { path: path.into(), shards: Vec::new(), homes: FxHashMap::default() };
            let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
            // The contents decide first, since tensors may have been saved under any name.
            match Shard::open(path) {
                Err(_) if is_json => file.add_listed_shards()?,
                shard => file.add(shard?)?,
            }
            Ok(file)
        })
    }

    fn add_listed_shards(&mut self) -> Result<()> {
        for (path, names) in shard_index::read(&self.path)? {
            at_path("open", &path, || {
                let shard = Shard::open(&path)?;
                for name in names {
                    ensure!(shard.header.info(&name).is_some(), Format, "the index puts {name:?} here, but it is not");
                }
                self.add(shard)
            })?;
        }
        Ok(())
    }

    fn add(&mut self, shard: Shard) -> Result<()> {
        for name in shard.header.offset_keys() {
            if let Some(&other) = self.homes.get(&name) {
                return Err(error!(Format, "{name:?} is in {} too", self.shards[other].path.display()));
            }
            self.homes.insert(name, self.shards.len());
        }
        self.shards.push(shard);
        Ok(())
    }

    /// The names of the tensors, in the order of their data.
    pub fn names(&self) -> Vec<String> {
        self.shards.iter().flat_map(|shard| shard.header.offset_keys()).collect()
    }

    /// The text under `key` in the file's metadata, or in that of the first shard that has it.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.shards.iter().find_map(|shard| shard.header.metadata().as_ref()?.get(key)).map(String::as_str)
    }

    /// The dtype that a tensor is stored in.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn dtype(&self, name: &str) -> Result<DType> {
        at_path("dtype", &self.path, || Ok(self.ty(name)?.dtype))
    }

    /// Reads one tensor onto `device`.
    ///
    /// # Errors
    /// [`Format`](crate::ErrorKind::Format) if there is no such tensor, or its dtype is none of wspore's.
    pub fn read(&mut self, name: &str, device: &Device) -> Result<Tensor> {
        at_path("read", &self.path.clone(), || {
            let ty = self.ty(name)?;
            Tensor::from_bytes(&ty.shape, ty.dtype, &self.data(name, 0, ty.bytes())?, device)
        })
    }

    /// Reads a tensor as `dtype`. Wider floats are rounded a piece at a time, so nothing ever holds all of them.
    pub(super) fn read_as(&mut self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        let ty = self.ty(name)?;
        if ty.dtype.size() <= dtype.size() {
            return self.read(name, device)?.cast(dtype);
        }
        let mut bytes = try_with_capacity(ty.with_dtype(dtype).bytes())?;
        for first in (0..ty.count()).step_by(PIECE_ELEMENTS) {
            let piece = ty.with_shape([PIECE_ELEMENTS.min(ty.count() - first)]);
            let wide = self.data(name, ty.with_shape([first]).bytes(), piece.bytes())?;
            bytes.extend_from_slice(HostArray::new(piece, wide).rounded(dtype)?.bytes());
        }
        Tensor::from_bytes(&ty.shape, dtype, &bytes, device)
    }

    /// `count` bytes of a tensor, after its first `skipped`.
    fn data(&mut self, name: &str, skipped: u64, count: u64) -> Result<Vec<u8>> {
        let (home, info) = self.locate(name)?;
        let start = self.shards[home].data_start + info.data_offsets.0 as u64 + skipped;
        self.shards[home].input.read(start, count, name)
    }

    pub(super) fn ty(&self, name: &str) -> Result<TensorType> {
        let (_, info) = self.locate(name)?;
        let dtype = DType::ALL.iter().find(|&&dtype| stored(dtype) == info.dtype);
        let ty = TensorType::new(
            *dtype.ok_or_else(|| error!(Format, "{name:?} has the dtype {}, which wspore lacks", info.dtype))?,
            &info.shape,
        );
        ty.check_limits()?;
        Ok(ty)
    }

    /// A tensor's shard, and its entry there.
    fn locate(&self, name: &str) -> Result<(usize, &TensorInfo)> {
        let found = self.homes.get(name).and_then(|&home| Some((home, self.shards[home].header.info(name)?)));
        found.ok_or_else(|| error!(Format, "there is no tensor {name:?}"))
    }
}

/// One safetensors file, whose header has been checked.
#[derive(Debug)]
struct Shard {
    path: PathBuf,
    input: Input,
    header: Metadata,
    data_start: u64,
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
        let mut input = Input::open(path)?;
        let opening = input.read(0, 9, "the start of a safetensors header")?;
        let length = u64::from_le(bytemuck::pod_read_unaligned(&opening[..8]));
        let is_safetensors = opening[8] == b'{' && length <= MAX_HEADER_BYTES;
        ensure!(is_safetensors, Format, "this is not a safetensors file{}", guess(&opening));
        let header: Metadata = serde_json::from_slice(&input.read(8, length, "the header")?)
            .map_err(|error| error!(Format, "the safetensors header is not valid: {error}"))?;
        let (end, found) = ((8 + length).saturating_add(header.data_len() as u64), input.length);
        let fault = if found < end { "is cut short" } else { "has bytes to spare" };
        ensure!(found == end, Format, "the file {fault}: it has {found} bytes, and its header describes {end}");
        Ok(Self { path: path.into(), input, header, data_start: 8 + length })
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
    at_path("save_tensors", path.as_ref(), || write(path.as_ref(), tensors, &[]))
}

pub(super) fn write(path: &Path, mut tensors: Vec<(String, Tensor)>, metadata: &[(&str, &str)]) -> Result<()> {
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
    let metadata: HashMap<_, _> = metadata.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    let header =
        Metadata::new((!metadata.is_empty()).then_some(metadata), infos).map_err(|error| error!(Format, "{error}"))?;
    let mut header = serde_json::to_vec(&header).map_err(|error| error!(Format, "{error}"))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let opening = [(header.len() as u64).to_le_bytes().to_vec(), header].map(Ok);
    write_atomically(path, opening.into_iter().chain(tensors.iter().map(|(_, tensor)| tensor.to_bytes())))
}
