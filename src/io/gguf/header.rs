//! A GGUF file's metadata and table of tensors, checked against its length.

use std::collections::BTreeMap;
use std::io::Read;

use super::GgufValue;
use super::encoding::Encoding;
use super::parser::Parser;
use crate::error::{Error, Result, ensure, error};
use crate::io::file::{Input, guess};
use crate::layout::{MAX_RANK, Shape};

const MAGIC: &[u8] = b"GGUF";
const DEFAULT_ALIGNMENT: u64 = 32;
/// Of keys, and of tensors. The largest models have a few thousand.
const MAX_ENTRIES: u64 = 100_000;

pub(super) struct GgufHeader {
    pub metadata: BTreeMap<String, GgufValue>,
    pub tensors: BTreeMap<String, TensorEntry>,
    pub data_start: u64,
}

pub(super) struct TensorEntry {
    /// Row-major, which is the reverse of the file's order.
    pub shape: Shape,
    pub encoding: Encoding,
    /// From the start of the data.
    pub offset: u64,
    pub bytes: u64,
}

impl GgufHeader {
    pub fn read(input: &Input) -> Result<Self> {
        let length = input.length;
        let opening = input.read(0, length.clamp(4, 64), "the start of a GGUF header")?;
        ensure!(opening.starts_with(MAGIC), Format, "this is not a GGUF file{}", guess(&opening));
        let mut parser = Parser::new(input.stream()?, length);
        let (_magic, version) = (parser.u32()?, parser.u32()?);
        check_version(version)?;
        let (tensor_count, key_count) = (parser.u64()?, parser.u64()?);
        // The least is an empty name with a rank of 0, or with one byte.
        parser.expect(tensor_count, 24, "tensors")?;
        parser.expect(key_count, 13, "keys")?;
        let metadata = entries(&mut parser, key_count, "key", Parser::typed_value)?;
        let parts = metadata.get("split.count").and_then(GgufValue::as_u64).unwrap_or(1);
        ensure!(
            parts <= 1,
            Format,
            "this is one of {parts} parts of a split model; join them with `llama-gguf-split --merge`"
        );
        let alignment = alignment(&metadata)?;
        let tensors = entries(&mut parser, tensor_count, "tensor", TensorEntry::parse)?;
        let header = Self { metadata, tensors, data_start: parser.position.next_multiple_of(alignment) };
        header.check_extents(alignment, length)?;
        Ok(header)
    }

    /// The tensors in the order of their data.
    pub fn in_order(&self) -> Vec<(&String, &TensorEntry)> {
        let mut tensors = Vec::from_iter(&self.tensors);
        tensors.sort_by_key(|(_, entry)| (entry.offset, entry.bytes));
        tensors
    }

    /// No two tensors may share bytes, so loading all of them takes no more than the file holds.
    fn check_extents(&self, alignment: u64, length: u64) -> Result<()> {
        let mut taken = 0;
        for (name, &TensorEntry { offset, bytes, .. }) in self.in_order() {
            let end = self.data_start.saturating_add(offset).saturating_add(bytes);
            ensure!(
                end <= length,
                Format,
                "the file is cut short or damaged: it has {length} bytes, and tensor {name:?} ends at byte {end}"
            );
            ensure!(
                offset % alignment == 0,
                Format,
                "tensor {name:?} is at offset {offset}, not aligned to {alignment}"
            );
            ensure!(offset >= taken, Format, "tensor {name:?} overlaps the one before it");
            taken = offset + bytes;
        }
        Ok(())
    }
}

fn check_version(version: u32) -> Result<()> {
    ensure!(
        !matches!(version.swap_bytes(), 1..=3),
        Format,
        "this GGUF file is big-endian; convert it with `gguf-convert-endian FILE little`"
    );
    ensure!(matches!(version, 2 | 3), Format, "this is GGUF version {version}, and wspore reads versions 2 and 3");
    Ok(())
}

fn alignment(metadata: &BTreeMap<String, GgufValue>) -> Result<u64> {
    // The format asks for a multiple of 8, and llama.cpp for a power of two.
    let is_valid = |bytes: u32| bytes.is_power_of_two() || (bytes > 0 && bytes.is_multiple_of(8));
    match metadata.get("general.alignment") {
        None => Ok(DEFAULT_ALIGNMENT),
        Some(&GgufValue::U32(bytes)) if is_valid(bytes) => Ok(bytes.into()),
        Some(_) => Err(error!(Format, "general.alignment must be a u32 that is a power of two or a multiple of 8")),
    }
}

/// `count` names, each followed by what `parse` reads.
fn entries<R: Read, T>(
    parser: &mut Parser<R>,
    count: u64,
    what: &str,
    parse: fn(&mut Parser<R>) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    ensure!(count <= MAX_ENTRIES, Format, "{count} {what}s are past the limit of {MAX_ENTRIES}");
    let mut entries = BTreeMap::new();
    for _ in 0..count {
        let name = parser.name()?;
        ensure!(!entries.contains_key(&name), Format, "{what} {name:?} comes twice");
        let entry = parse(parser)
            .map_err(|error| Error::new(error.kind(), error.op(), format!("{what} {name:?}: {}", error.message())))?;
        entries.insert(name, entry);
    }
    Ok(entries)
}

impl TensorEntry {
    fn parse(parser: &mut Parser<impl Read>) -> Result<Self> {
        let rank = parser.u32()?;
        ensure!(rank as usize <= MAX_RANK, Format, "{rank} axes are past the limit of {MAX_RANK}");
        let mut sizes = (0..rank).map(|_| parser.u64()).collect::<Result<Vec<_>>>()?;
        sizes.reverse();
        let (encoding, offset) = (Encoding::from_id(parser.u32()?), parser.u64()?);
        let ((block_size, block_bytes), row) = (encoding.block(), sizes.last().copied().unwrap_or(1));
        ensure!(row % block_size == 0, Format, "a row of {row} is not whole {encoding} blocks of {block_size}");
        let count = sizes.iter().try_fold(1u64, |count, &size| count.checked_mul(size));
        let bytes = count.and_then(|count| (count / block_size).checked_mul(block_bytes));
        let shape = sizes.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<_>>();
        let (shape, bytes) = shape.zip(bytes).ok_or_else(|| error!(Format, "no file holds the shape {sizes:?}"))?;
        Ok(Self { shape, encoding, offset, bytes })
    }
}
