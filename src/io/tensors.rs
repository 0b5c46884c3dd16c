//! Named tensors in a file of any format that holds them, or in a set of shards.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::contents::{Contents, StoredTensor};
use super::file::{Input, about, at_path, guess};
use super::{archive, mindspore, npy, pytorch, safetensors, shard_index};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::TensorType;
use crate::nn::load_options::LoadOptions;
use crate::tensor::Tensor;

/// Enough to tell the formats apart, and text from them all.
const OPENING_BYTES: u64 = 512;

/// An open file or set of shards, whose tensors are read one at a time. Its contents tell its format: safetensors,
/// PyTorch's `.pt`, `.pth` or `.bin`, MindSpore's `.ckpt`, or NumPy's `.npz`. A pickle is read as data, and nothing in
/// it runs. A tensor in nested dictionaries is named by their keys, with dots between.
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
    /// Which shard holds each tensor, and as which of its own.
    homes: HashMap<String, (usize, usize)>,
}

impl TensorFile {
    /// Opens a file and checks its header. Given a JSON index, such as `model.safetensors.index.json` or
    /// `pytorch_model.bin.index.json`, it opens and checks every shard that the index lists, and they read as one file.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a file cannot be read, and [`Format`](crate::ErrorKind::Format) if one is of
    /// another format, is shorter or longer than its header says, has a name twice, or is a pickle with an unknown
    /// class. Also `Format` if a shard is outside the index's folder, lacks a tensor that the index puts there, or has
    /// one that another shard has too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, LoadOptions::default())
    }

    /// As [`open`](Self::open), but it follows [`allow_duplicates`](LoadOptions::allow_duplicates) and
    /// [`allow_unknown_classes`](LoadOptions::allow_unknown_classes). The other options are about modules.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn open_with(path: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        let (path, options) = (path.as_ref(), &options);
        at_path("open", path, || {
            let mut file = Self { path: path.into(), shards: Vec::new(), homes: HashMap::new() };
            // The contents decide first, since tensors may have been saved under any name.
            match Shard::open(path, options) {
                Err(_) if is_json(path)? => file.add_listed_shards(options)?,
                shard => file.add(shard?, options)?,
            }
            Ok(file)
        })
    }

    fn add_listed_shards(&mut self, options: &LoadOptions) -> Result<()> {
        for (path, names) in shard_index::read(&self.path, options)? {
            at_path("open", &path, || {
                self.add(Shard::open(&path, options)?, options)?;
                for name in names {
                    let is_here = self.homes.get(&name).is_some_and(|&(shard, _)| shard == self.shards.len() - 1);
                    ensure!(is_here, Format, "the index puts {name:?} here, but it is not");
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn add(&mut self, shard: Shard, options: &LoadOptions) -> Result<()> {
        for (position, (name, _)) in shard.contents.tensors.iter().enumerate() {
            let Some((earlier, _)) = self.homes.insert(name.clone(), (self.shards.len(), position)) else { continue };
            if let Some(other) = self.shards.get(earlier) {
                return Err(error!(Format, "{name:?} is in {} too", other.path.display()));
            }
            ensure!(options.allow_duplicates, Format, "{name:?} comes twice, and allow_duplicates would take the last");
        }
        self.shards.push(shard);
        Ok(())
    }

    /// The names of the tensors, in the order that the file has them.
    pub fn names(&self) -> Vec<String> {
        let mut homes = Vec::from_iter(&self.homes);
        homes.sort_unstable_by_key(|&(_, home)| home);
        homes.into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// The text under `key` in the file's metadata, or in that of the first shard that has it. The plain numbers and
    /// strings in the dictionaries of a PyTorch file count as metadata, and so do the strings of a `.ckpt`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.contents().find_map(|contents| contents.metadata.get(key)).map(String::as_str)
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
    /// [`Format`](crate::ErrorKind::Format) if there is no such tensor, its dtype is none of wspore's, or its data is
    /// damaged. [`Limit`](crate::ErrorKind::Limit), before any data is read, if `device` cannot hold it.
    pub fn read(&mut self, name: &str, device: &Device) -> Result<Tensor> {
        at_path("read", &self.path, || self.read_as(name, self.ty(name)?.dtype, device, false))
    }

    pub(super) fn read_as(&self, name: &str, dtype: DType, device: &Device, allow_overflow: bool) -> Result<Tensor> {
        let (Shard { input, contents, .. }, stored) = self.locate(name)?;
        let tensor = stored.read(input, dtype, device, allow_overflow).map_err(|error| about(name, error))?;
        contents.whole.iter().try_for_each(|whole| whole.read(input, 0, |_| Ok(())))?;
        Ok(tensor)
    }

    pub(super) fn ty(&self, name: &str) -> Result<TensorType> {
        Ok(self.locate(name)?.1.ty.clone())
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = &Contents> {
        self.shards.iter().map(|shard| &shard.contents)
    }

    pub(super) fn locate(&self, name: &str) -> Result<(&Shard, &StoredTensor)> {
        let &(shard, position) = self.homes.get(name).ok_or_else(|| error!(Format, "there is no tensor {name:?}"))?;
        let shard = &self.shards[shard];
        Ok((shard, shard.contents.tensors[position].1.as_ref().map_err(|error| about(name, error.clone()))?))
    }
}

/// One file, whose header has been checked.
#[derive(Debug)]
pub(super) struct Shard {
    path: PathBuf,
    input: Input,
    contents: Contents,
}

impl Shard {
    fn open(path: &Path, options: &LoadOptions) -> Result<Self> {
        let input = Input::open(path)?;
        let opening = opening(&input)?;
        let contents = match (safetensors::header_length(&opening), &opening[..]) {
            (Some(length), _) => safetensors::read(&input, length, options)?,
            (_, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) => read_archive(&input, options)?,
            (_, [0x80, 2..=5, ..]) => pytorch::read_pickles(&input, options)?,
            // The key of protobuf's first field is also a line feed.
            (_, [b'\n', ..]) if !is_text(&opening) => mindspore::read(&input)?,
            _ => {
                ensure!(input.length > 8, Format, "the file is cut short: it has {} bytes", input.length);
                return Err(error!(
                    Format,
                    "this is not a safetensors file, nor a .pt, .ckpt or .npz{}",
                    guess(&opening)
                ));
            }
        };
        Ok(Self { path: path.into(), input, contents })
    }
}

fn read_archive(input: &Input, options: &LoadOptions) -> Result<Contents> {
    let members = archive::members(input)?;
    if let Some(folder) = members.iter().find_map(|(name, _)| pytorch::folder_of_pickle(name)) {
        return pytorch::read_archive(input, &folder, members, options);
    }
    match members.first() {
        Some((first, _)) if !members.iter().any(|(name, _)| name.ends_with(".npy")) => Err(error!(
            Format,
            "this zip archive has neither PyTorch's data.pkl nor NumPy's arrays, but files such as {first:?}; unzip it"
        )),
        _ => Ok(npy::read_archive(input, members)),
    }
}

fn opening(input: &Input) -> Result<Vec<u8>> {
    input.read(0, input.length.min(OPENING_BYTES), "its start")
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// By its name or its start.
fn is_json(path: &Path) -> Result<bool> {
    let opening = opening(&Input::open(path)?)?;
    let start = opening.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&opening).trim_ascii_start();
    Ok(path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || (is_text(&opening) && start.starts_with(b"{")))
}
