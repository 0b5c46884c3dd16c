//! Safetensors: the length of a JSON header, the header, and the tensors' data.

use std::collections::HashMap;
use std::path::Path;

use rustc_hash::FxHashSet;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::blob::Blob;
use super::contents::{Contents, StoredTensor};
use super::file::{Input, MAX_HEADER_BYTES, at_path};
use super::json;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::host::write_atomically;
use crate::layout::TensorType;
use crate::nn::load_options::LoadOptions;
use crate::tensor::Tensor;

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

/// The length of the header, if a safetensors file can start with `opening`.
pub(super) fn header_length(opening: &[u8]) -> Option<u64> {
    let (&length, header) = opening.split_first_chunk()?;
    Some(u64::from_le_bytes(length)).filter(|&length| header.starts_with(b"{") && length <= MAX_HEADER_BYTES)
}

pub(super) fn read(input: &Input, header_length: u64, options: &LoadOptions) -> Result<Contents> {
    let header: Metadata = json::parse(&input.read(8, header_length, "the header")?, options)
        .and_then(serde_json::from_value)
        .map_err(|error| error!(Format, "the safetensors header is not valid: {error}"))?;
    let start = 8 + header_length;
    let (end, found) = (start.saturating_add(header.data_len() as u64), input.length);
    let fault = if found < end { "is cut short" } else { "has bytes to spare" };
    ensure!(found == end, Format, "the file {fault}: it has {found} bytes, and its header describes {end}");

    let locate = |TensorInfo { dtype, shape, data_offsets: (first, end) }: &TensorInfo| {
        let known = DType::ALL.iter().find(|&&known| stored(known) == *dtype);
        let ty = TensorType::new(*known.ok_or_else(|| error!(Format, "wspore lacks the dtype {dtype}"))?, shape);
        StoredTensor::dense(ty, Blob::at(start + *first as u64..start + *end as u64))
    };
    let tensors = header.offset_keys().into_iter().filter_map(|name| {
        let tensor = locate(header.info(&name)?);
        Some((name, tensor))
    });
    let metadata = header.metadata().clone().unwrap_or_default();
    let is_from_mindspore = metadata.get("format").is_some_and(|format| format == "ms");
    Ok(Contents { tensors: tensors.collect(), metadata, is_from_mindspore, ..Contents::default() })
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
