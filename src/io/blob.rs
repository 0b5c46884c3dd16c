//! Bytes that a file holds: in one piece, in several, or deflated.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;

use super::file::{Input, damaged};
use crate::error::{Result, ensure};

#[derive(Debug)]
pub(super) struct Blob {
    placement: BlobPlacement,
    pub length: u64,
    /// The CRC-32 that the file gives for it.
    checksum: Option<u32>,
    is_checked: AtomicBool,
}

#[derive(Debug)]
enum BlobPlacement {
    Ranges(Vec<Range<u64>>),
    Deflated(Range<u64>),
    /// It was part of the header.
    Memory(Vec<u8>),
}

impl Blob {
    fn new(placement: BlobPlacement, length: u64) -> Self {
        Self { placement, length, checksum: None, is_checked: AtomicBool::new(false) }
    }

    /// This range of the file.
    pub fn at(range: Range<u64>) -> Self {
        Self::joined(vec![range])
    }

    /// These ranges of the file, one after another.
    pub fn joined(ranges: Vec<Range<u64>>) -> Self {
        let length = ranges.iter().map(|range| range.end - range.start).sum();
        Self::new(BlobPlacement::Ranges(ranges), length)
    }

    /// The `length` bytes that this range of the file inflates to.
    pub fn deflated(range: Range<u64>, length: u64) -> Self {
        Self::new(BlobPlacement::Deflated(range), length)
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let length = bytes.len() as u64;
        Self::new(BlobPlacement::Memory(bytes), length)
    }

    pub fn with_checksum(self, checksum: Option<u32>) -> Self {
        Self { checksum, ..self }
    }

    /// Gives `body` the bytes from `start` on. The first call also reads all the others, for the checksum.
    pub fn read<T>(&self, input: &Input, start: u64, body: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
        let Some(checksum) = self.checksum.filter(|_| !self.is_checked.load(Ordering::Relaxed)) else {
            return body(&mut self.unchecked(input, start)?);
        };
        // One byte more shows a stream that inflates past its length.
        let mut reader = CrcReader::new(self.unchecked(input, 0)?.take(self.length + 1));
        pass_over(&mut reader, start)?;
        let result = body(&mut reader)?;
        pass_over(&mut reader, u64::MAX)?;
        let is_whole = reader.get_ref().limit() == 1 && reader.crc().sum() == checksum;
        ensure!(is_whole, Format, "the file is damaged: its data does not match its checksum");
        self.is_checked.store(true, Ordering::Relaxed);
        Ok(result)
    }

    /// The bytes from `start` on, which is at most the length.
    pub fn unchecked<'a>(&'a self, input: &'a Input, start: u64) -> Result<Box<dyn Read + 'a>> {
        let ranges = |rest, skipped| RangeReader { file: &input.file, rest, skipped };
        Ok(match &self.placement {
            BlobPlacement::Ranges(all) => Box::new(ranges(&all[..], start)),
            BlobPlacement::Deflated(range) => {
                let mut reader = DeflateDecoder::new(ranges(std::slice::from_ref(range), 0));
                pass_over(&mut reader, start)?;
                Box::new(reader)
            }
            BlobPlacement::Memory(bytes) => Box::new(&bytes[start as usize..]),
        })
    }
}

fn pass_over(reader: impl Read, count: u64) -> Result<()> {
    io::copy(&mut reader.take(count), &mut io::sink()).map(drop).map_err(damaged)
}

/// The ranges in `rest`, after their first `skipped` bytes.
struct RangeReader<'a> {
    file: &'a File,
    rest: &'a [Range<u64>],
    skipped: u64,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let [range, later @ ..] = self.rest {
            let length = range.end - range.start;
            if self.skipped < length {
                self.file.seek(SeekFrom::Start(range.start + self.skipped))?;
                let count = self.file.take(length - self.skipped).read(buffer)?;
                self.skipped += count as u64;
                return Ok(count);
            }
            (self.rest, self.skipped) = (later, self.skipped - length);
        }
        Ok(0)
    }
}
