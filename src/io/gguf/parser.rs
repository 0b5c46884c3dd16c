//! The numbers, strings and values of a GGUF header. Each length is checked before anything is allocated for it.

use std::io::Read;

use super::GgufValue;
use crate::error::{Result, ensure, error};
use crate::host::{try_repeat, try_with_capacity};
use crate::io::file::{MAX_HEADER_BYTES, failed};

/// The format's own limit on a key.
const MAX_NAME_BYTES: u64 = 65_535;
/// A byte of the file can become a whole `GgufValue`, so their number has a limit of its own. A vocabulary of 262,144
/// tokens takes a third of it, with its scores, types and merges.
const MAX_ITEMS: u64 = 1 << 22;
/// Arrays are parsed and dropped by recursion.
const MAX_DEPTH: usize = 16;
/// The fewest bytes that a value of each type takes.
const LEAST_BYTES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8];

pub(super) struct Parser<R> {
    reader: R,
    pub position: u64,
    length: u64,
    items: u64,
}

impl<R: Read> Parser<R> {
    /// `reader` is at the start of a file of `length` bytes.
    pub fn new(reader: R, length: u64) -> Self {
        Self { reader, position: 0, length, items: 0 }
    }

    /// Checks that `count` of `what`, of at least `size` bytes each, can still follow.
    pub fn expect(&self, count: u64, size: u64, what: &str) -> Result<()> {
        let (start, length) = (self.position, self.length);
        let end = start.saturating_add(count.saturating_mul(size));
        ensure!(
            end <= length,
            Format,
            "the file is cut short or damaged: it has {length} bytes, too few for {count} {what} from byte {start}"
        );
        ensure!(
            end <= MAX_HEADER_BYTES,
            Format,
            "{count} {what} take the header past its limit of {MAX_HEADER_BYTES} bytes"
        );
        Ok(())
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.expect(bytes.len() as u64, 1, "bytes")?;
        self.position += bytes.len() as u64;
        self.reader.read_exact(bytes).map_err(failed)
    }

    fn number<T, const N: usize>(&mut self, from_le_bytes: fn([u8; N]) -> T) -> Result<T> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| from_le_bytes(bytes))
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.number(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.number(u64::from_le_bytes)
    }

    fn string(&mut self, most: u64) -> Result<Vec<u8>> {
        let length = self.u64()?;
        self.expect(length, 1, "bytes of text")?;
        ensure!(length <= most, Format, "a name of {length} bytes is past the limit of {most}");
        let mut bytes = try_repeat(0, length)?;
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// A key, or the name of a tensor.
    pub fn name(&mut self) -> Result<String> {
        let start = self.position;
        String::from_utf8(self.string(MAX_NAME_BYTES)?)
            .map_err(|_| error!(Format, "the name at byte {start} is not UTF-8"))
    }

    /// A type, and a value of it.
    pub fn typed_value(&mut self) -> Result<GgufValue> {
        let kind = self.kind()?;
        self.value(kind, 0)
    }

    fn kind(&mut self) -> Result<usize> {
        let kind = self.u32()? as usize;
        ensure!(kind < LEAST_BYTES.len(), Format, "{kind} is not a type of value");
        Ok(kind)
    }

    fn value(&mut self, kind: usize, depth: usize) -> Result<GgufValue> {
        Ok(match kind {
            0 => GgufValue::U8(self.number(u8::from_le_bytes)?),
            1 => GgufValue::I8(self.number(i8::from_le_bytes)?),
            2 => GgufValue::U16(self.number(u16::from_le_bytes)?),
            3 => GgufValue::I16(self.number(i16::from_le_bytes)?),
            4 => GgufValue::U32(self.u32()?),
            5 => GgufValue::I32(self.number(i32::from_le_bytes)?),
            6 => GgufValue::F32(self.number(f32::from_le_bytes)?),
            7 => match self.number(u8::from_le_bytes)? {
                byte @ 0..=1 => GgufValue::Bool(byte == 1),
                byte => return Err(error!(Format, "{byte} is not a bool")),
            },
            8 => String::from_utf8(self.string(u64::MAX)?)
                .map_or_else(|error| GgufValue::Bytes(error.into_bytes()), GgufValue::String),
            9 => GgufValue::Array(self.array(depth + 1)?),
            10 => GgufValue::U64(self.u64()?),
            11 => GgufValue::I64(self.number(i64::from_le_bytes)?),
            _ => GgufValue::F64(self.number(f64::from_le_bytes)?),
        })
    }

    fn array(&mut self, depth: usize) -> Result<Vec<GgufValue>> {
        ensure!(depth <= MAX_DEPTH, Format, "arrays are nested past the limit of {MAX_DEPTH}");
        let (kind, count) = (self.kind()?, self.u64()?);
        self.expect(count, LEAST_BYTES[kind], "items")?;
        self.items += count;
        ensure!(self.items <= MAX_ITEMS, Format, "{count} items take the arrays past their limit of {MAX_ITEMS}");
        let mut items = try_with_capacity(count)?;
        for _ in 0..count {
            items.push(self.value(kind, depth)?);
        }
        Ok(items)
    }
}
