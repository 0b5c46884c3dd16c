//! What every format needs: errors that name the file, and bounded reads.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use crate::error::{Error, ErrorKind, Result, ensure, error};
pub(super) use crate::host::failed;
use crate::host::{prepare_folder, try_repeat, try_with_capacity, write_atomically};

/// The safetensors format's own limit, which serves for shard indexes, pickles and GGUF too.
pub(super) const MAX_HEADER_BYTES: u64 = 100_000_000;

/// Runs `body` for the function `op`, and puts `path` in its errors.
pub(crate) fn at_path<T>(op: &str, path: &Path, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| match error.kind() {
        // A late error is about the op that met the index, not about the file.
        ErrorKind::Index => error,
        kind if error.message().starts_with(&format!("{}: ", path.display())) => Error::new(kind, op, error.message()),
        kind => Error::new(kind, op, format!("{}: {}", path.display(), error.message())),
    })
}

pub(crate) fn write_text(op: &str, path: &Path, text: String) -> Result<()> {
    at_path(op, path, || write_atomically(path, [Ok(text.into_bytes())]))
}

pub(crate) fn prepare_to_write(op: &str, path: &Path) -> Result<()> {
    at_path(op, path, || prepare_folder(path))
}

/// An error in reading, where data that ends early or does not decode is the file's fault and not the system's.
pub(super) fn damaged(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => error!(Format, "the file is cut short or damaged: its data ends early"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => error!(Format, "the file is damaged: {error}"),
        _ => failed(error),
    }
}

/// Puts the name of a tensor in its error.
pub(super) fn about(name: &str, error: Error) -> Error {
    Error::new(error.kind(), error.op(), format!("{name:?}: {}", error.message()))
}

/// The next `count` bytes. Memory is touched only as they come, so a false count for compressed data costs nothing.
pub(super) fn next_bytes(reader: impl Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = try_with_capacity(count)?;
    let found = reader.take(count).read_to_end(&mut bytes).map_err(damaged)?;
    ensure!(found as u64 == count, Format, "the file is cut short or damaged: {found} of {count} bytes are there");
    Ok(bytes)
}

/// A hint at what a file is instead, from its first nine bytes or more.
pub(crate) fn guess(opening: &[u8]) -> &'static str {
    match opening {
        [b'G', b'G', b'U', b'F', ..] => "; read a GGUF file with GgufFile",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "; read a safetensors file with TensorFile or load_weights",
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => "; read a PyTorch or .npz file with TensorFile or load_weights",
        [0x93, b'N', ..] => "; read a .npy file with load_npy",
        [0x89, b'H', b'D', b'F', ..] => ", but an HDF5 file, as Keras writes; convert it to safetensors",
        [0x1f, 0x8b, ..] => ", but one that gzip compressed; unpack it first",
        [0xd8..=0xda, 0x5e, 0x3a, 0x7f, ..] => ", but one that MindSpore encrypted; save it again without enc_key",
        _ if opening.get(257..262) == Some(b"ustar") => {
            ", but a tar archive; unpack it, or if it is PyTorch's oldest format, load it there and save it again"
        }
        _ if [b"lmgg", b"fmgg", b"tjgg", b"algg"].iter().any(|magic| opening.starts_with(*magic)) => {
            ", but one in the old GGML format; convert it to GGUF"
        }
        _ if opening.starts_with(b"version h") => ", but a Git LFS pointer; run `git lfs pull`",
        _ if opening.trim_ascii_start().starts_with(b"<") => ", but an HTML or XML page; download the raw file",
        _ => "",
    }
}

/// A file that is never asked for more than it holds, so a false header cannot cause a huge allocation.
#[derive(Debug)]
pub(crate) struct Input {
    pub file: File,
    pub length: u64,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        ensure!(fs::metadata(path).map_err(failed)?.is_file(), Io, "this is not a regular file");
        let file = File::open(path).map_err(failed)?;
        Ok(Self { length: file.metadata().map_err(failed)?.len(), file })
    }

    /// `what` says what the bytes are, for the error.
    pub fn read(&self, start: u64, count: u64, what: &str) -> Result<Vec<u8>> {
        let (end, length) = (start.saturating_add(count), self.length);
        ensure!(end <= length, Format, "the file is cut short: it has {length} bytes, and {what} ends at byte {end}");
        let mut bytes = try_repeat(0, count)?;
        let mut file = &self.file;
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes)).map_err(failed)?;
        Ok(bytes)
    }

    /// The whole file in order, for a header whose length is not known.
    pub fn stream(&self) -> Result<BufReader<&File>> {
        (&self.file).rewind().map_err(failed)?;
        Ok(BufReader::new(&self.file))
    }
}
