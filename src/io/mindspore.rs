//! MindSpore's `.ckpt`: a protobuf list of named tensors, of which a large one is several slices under one name.
//!
//! ```text
//! Checkpoint { 1: Value, repeated }
//! Value      { 1: name, 2: Tensor, 3: the tensors of a MapParameter }
//! Tensor     { 1: dims, repeated, 2: dtype, 3: data }
//! ```
//!
//! Decoding a message would read its data, so this steps from field to field and notes where the data lies.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;

use prost::encoding::{WireType, decode_key, decode_varint};

use super::blob::Blob;
use super::contents::{Contents, StoredTensor};
use super::file::{Input, about, failed, next_bytes};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::TensorType;

/// With `crc_check`, the file ends with this and its CRC-32, in ten big-endian bytes.
const CHECKSUM_MARK: &[u8] = b"crc_num";
const CHECKSUM_BYTES: u64 = 17;
/// Far more than a tensor can have, so that the error for too many can show them.
const MAX_DIMS: usize = 64;
const MAX_NAME_BYTES: u64 = 1 << 16;
const MAX_VALUES: usize = 1_000_000;

const DTYPES: [(&str, DType); 13] = [
    ("Bool", DType::Bool),
    ("Int8", DType::I8),
    ("UInt8", DType::U8),
    ("Int16", DType::I16),
    ("UInt16", DType::U16),
    ("Int32", DType::I32),
    ("UInt32", DType::U32),
    ("Int64", DType::I64),
    ("UInt64", DType::U64),
    ("Float16", DType::F16),
    ("BFloat16", DType::BF16),
    ("Float32", DType::F32),
    ("Float64", DType::F64),
];

pub(super) fn read(input: &Input) -> Result<Contents> {
    let mut contents = Contents { is_from_mindspore: true, ..Contents::default() };
    let (mut wire, mut values) = (Wire { reader: input.stream()?, position: 0 }, Vec::<CkptValue>::new());
    for count in 0.. {
        ensure!(count <= MAX_VALUES, Format, "the file has more than {MAX_VALUES} values");
        let left = input.length - wire.position;
        if left == CHECKSUM_BYTES && wire.peek(left)?.starts_with(CHECKSUM_MARK) {
            let checksum = wire.peek(left)?.last_chunk().copied().map(u32::from_be_bytes);
            contents.whole = Some(Blob::at(0..wire.position).with_checksum(checksum));
            break;
        }
        let value = match wire.field(input.length)? {
            Some((1, WireValue::Bytes(end))) => CkptValue::parse(&mut wire, end)?,
            Some(_) => return Err(wire.malformed()),
            None => break,
        };
        match values.last_mut() {
            Some(last) if last.goes_on_in(&value) => {
                last.length += value.length;
                last.slices.extend(value.slices);
            }
            _ => values.push(value),
        }
    }
    for value in values {
        if value.dtype == "str" {
            let blob = Blob::joined(value.slices);
            let text = from_utf32(&next_bytes(blob.unchecked(input, 0)?, blob.length)?);
            contents.metadata.insert(value.name, text);
            continue;
        }
        // A file that ends between two slices is cut short, whichever tensors are asked for.
        let tensor = match value.ty() {
            Ok(ty) => {
                Ok(StoredTensor::dense(ty, Blob::joined(value.slices)).map_err(|error| about(&value.name, error))?)
            }
            Err(error) => Err(error),
        };
        contents.tensors.push((value.name, tensor));
    }
    Ok(contents)
}

/// A string as NumPy holds it, padded with zeros.
fn from_utf32(bytes: &[u8]) -> String {
    let codes = bytes.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code)).take_while(|&code| code != 0);
    codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

#[derive(Default)]
struct CkptValue {
    name: String,
    dims: Vec<u64>,
    dtype: String,
    slices: Vec<Range<u64>>,
    /// Of all slices together.
    length: u64,
}

impl CkptValue {
    fn parse(wire: &mut Wire, end: u64) -> Result<Self> {
        let mut value = Self::default();
        while let Some(field) = wire.field(end)? {
            match field {
                (1, WireValue::Bytes(end)) if value.name.is_empty() => value.name = wire.text(end)?,
                (2, WireValue::Bytes(end)) => value.parse_tensor(wire, end)?,
                (3, WireValue::Bytes(end)) if value.dtype.is_empty() => {
                    value.dtype = "MapParameter".into();
                    wire.skip_to(end)?;
                }
                _ => return Err(wire.malformed()),
            }
        }
        if value.dtype.is_empty() { Err(wire.malformed()) } else { Ok(value) }
    }

    fn parse_tensor(&mut self, wire: &mut Wire, end: u64) -> Result<()> {
        while let Some(field) = wire.field(end)? {
            match field {
                (1, WireValue::Number(size)) => self.dims.push(size),
                // Packed, as other writers of protobuf may have it.
                (1, WireValue::Bytes(end)) => {
                    while wire.position < end && self.dims.len() <= MAX_DIMS {
                        self.dims.push(wire.decode(end, |bytes| decode_varint(bytes))?);
                    }
                }
                (2, WireValue::Bytes(end)) if self.dtype.is_empty() => self.dtype = wire.text(end)?,
                (3, WireValue::Bytes(end)) if self.slices.is_empty() => {
                    self.slices.push(wire.position..end);
                    self.length = end - wire.position;
                    wire.skip_to(end)?;
                }
                _ => return Err(wire.malformed()),
            }
            ensure!(self.dims.len() <= MAX_DIMS, Format, "{:?} has more than {MAX_DIMS} axes", self.name);
        }
        Ok(())
    }

    /// Whether `next` is another slice of it, and no second tensor of the same name.
    fn goes_on_in(&self, next: &Self) -> bool {
        (&self.name, &self.dims, &self.dtype) == (&next.name, &next.dims, &next.dtype)
            && self.dtype != "str"
            && !self.ty().is_ok_and(|ty| ty.bytes() <= self.length)
    }

    fn ty(&self) -> Result<TensorType> {
        let dtype = DTYPES.iter().find(|(name, _)| *name == self.dtype);
        let (_, dtype) = dtype.ok_or_else(|| error!(Format, "wspore lacks MindSpore's {}", self.dtype))?;
        // Older versions gave a scalar the dims [0].
        let dims = if self.dims == [0] && self.length > 0 { &[][..] } else { &self.dims };
        let shape = dims.iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
        let ty = TensorType { dtype: *dtype, shape };
        ty.check_limits().map(|()| ty)
    }
}

enum WireValue {
    Number(u64),
    /// They start at the reader's position, and end at this one.
    Bytes(u64),
}

/// A reader of protobuf's wire format. Each method takes the `end` of the message that it is in.
struct Wire<'a> {
    reader: BufReader<&'a File>,
    position: u64,
}

impl Wire<'_> {
    fn field(&mut self, end: u64) -> Result<Option<(u32, WireValue)>> {
        if self.position == end {
            return Ok(None);
        }
        let ((tag, kind), number) = self.decode(end, |bytes| Ok((decode_key(bytes)?, decode_varint(bytes)?)))?;
        match kind {
            WireType::Varint => Ok(Some((tag, WireValue::Number(number)))),
            WireType::LengthDelimited if number <= end - self.position => {
                Ok(Some((tag, WireValue::Bytes(self.position + number))))
            }
            _ => Err(self.malformed()),
        }
    }

    /// Decodes up to two varints.
    fn decode<T>(&mut self, end: u64, decode: impl FnOnce(&mut &[u8]) -> Result<T, prost::DecodeError>) -> Result<T> {
        let ahead = self.peek((end - self.position).min(20))?;
        let mut rest = &ahead[..];
        let decoded = decode(&mut rest).map_err(|_| self.malformed())?;
        self.skip_to(self.position + (ahead.len() - rest.len()) as u64).map(|()| decoded)
    }

    fn text(&mut self, end: u64) -> Result<String> {
        let length = end - self.position;
        ensure!(length <= MAX_NAME_BYTES, Format, "a name of {length} bytes is past the limit of {MAX_NAME_BYTES}");
        let text = String::from_utf8(self.peek(length)?).map_err(|_| self.malformed())?;
        self.skip_to(end).map(|()| text)
    }

    fn peek(&mut self, count: u64) -> Result<Vec<u8>> {
        let bytes = next_bytes(self.reader.by_ref(), count)?;
        self.reader.seek_relative(-(count as i64)).map(|()| bytes).map_err(failed)
    }

    fn skip_to(&mut self, position: u64) -> Result<()> {
        self.reader.seek_relative((position - self.position) as i64).map_err(failed)?;
        self.position = position;
        Ok(())
    }

    fn malformed(&self) -> Error {
        error!(Format, "this MindSpore checkpoint is cut short or damaged, at byte {}", self.position)
    }
}
