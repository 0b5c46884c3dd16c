//! What every format needs: errors that name the file, bounded reads and atomic writes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::error::{Error, ErrorKind, Result, ensure, error};

/// Runs `body` for the function `op`, and puts `path` in its errors.
pub(super) fn at_path<T>(op: &str, path: &Path, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| match error.kind() {
        // A late error is about the op that met the index, not about the file.
        ErrorKind::Index => error,
        kind if error.message().starts_with(&format!("{}: ", path.display())) => Error::new(kind, op, error.message()),
        kind => Error::new(kind, op, format!("{}: {}", path.display(), error.message())),
    })
}

pub(super) fn failed(error: io::Error) -> Error {
    error!(Io, "{error}")
}

/// A file that is never asked for more than it holds, so a false header cannot cause a huge allocation.
#[derive(Debug)]
pub(super) struct Input {
    file: File,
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
    pub fn read(&mut self, start: u64, count: u64, what: &str) -> Result<Vec<u8>> {
        let (end, length) = (start.saturating_add(count), self.length);
        ensure!(end <= length, Format, "the file is cut short: it has {length} bytes, and {what} ends at byte {end}");
        let mut bytes = Vec::new();
        let reserved = usize::try_from(count).ok().filter(|&count| bytes.try_reserve_exact(count).is_ok());
        bytes.resize(reserved.ok_or_else(|| error!(OutOfMemory, "no room on the host for {count} bytes"))?, 0);
        self.file.seek(SeekFrom::Start(start)).and_then(|_| self.file.read_exact(&mut bytes)).map_err(failed)?;
        Ok(bytes)
    }
}

/// Writes `pieces` to a new file beside `path`, and renames that into place once all of it is on the disk.
pub(super) fn write_atomically(path: &Path, pieces: impl IntoIterator<Item = Result<Vec<u8>>>) -> Result<()> {
    // Through a link, the file that it points to is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let old = fs::metadata(&path).ok();
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "this is not a regular file");
    let folder = path.parent().unwrap_or(&path);
    let mut file =
        tempfile::Builder::new().suffix(".partial").make_in(folder, |path| File::create_new(path)).map_err(failed)?;
    let mut writer = BufWriter::new(file.as_file_mut());
    pieces.into_iter().try_for_each(|piece| writer.write_all(&piece?).map_err(failed))?;
    let written = writer.into_inner().map_err(|error| failed(error.into_error()))?;
    old.map_or(Ok(()), |old| written.set_permissions(old.permissions()))
        .and_then(|()| written.sync_all())
        .map_err(failed)?;
    file.persist(&path).map(drop).map_err(|error| failed(error.error))
}
