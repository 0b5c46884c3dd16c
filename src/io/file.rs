//! What every format needs: errors that name the file, bounded reads and atomic writes.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::host::try_repeat;

/// Linux's limit on a chain of symbolic links.
const MOST_LINKS: usize = 40;

/// The safetensors format's own limit, which serves for shard indexes and GGUF too.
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

pub(crate) fn failed(error: io::Error) -> Error {
    error!(Io, "{error}")
}

/// A hint at what a file is instead, from its first nine bytes or more.
pub(crate) fn guess(opening: &[u8]) -> &'static str {
    match opening {
        [b'G', b'G', b'U', b'F', ..] => "; read a GGUF file with GgufFile",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "; read a safetensors file with TensorFile or load_weights",
        [b'P', b'K', ..] | [0x80, 2..=5, ..] => "; convert a PyTorch .bin or .pt file with safetensors.torch.save_file",
        [0x93, b'N', ..] => "; read a .npy file with load_npy",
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
        let mut bytes = try_repeat(0, count)?;
        self.file.seek(SeekFrom::Start(start)).and_then(|_| self.file.read_exact(&mut bytes)).map_err(failed)?;
        Ok(bytes)
    }

    /// The whole file in order, for a header whose length is not known.
    pub fn stream(&mut self) -> Result<impl Read> {
        self.file.rewind().map_err(failed)?;
        Ok(BufReader::new(&self.file))
    }
}

/// Writes `pieces` to a new file beside `path`, and renames that into place once all of it is on the disk.
pub(super) fn write_atomically(path: &Path, pieces: impl IntoIterator<Item = Result<Vec<u8>>>) -> Result<()> {
    let path = follow_links(path)?;
    let old = fs::metadata(&path).ok();
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "this is not a regular file");
    let folder = path.parent().unwrap_or(&path);
    let mut partial =
        tempfile::Builder::new().suffix(".partial").make_in(folder, |path| File::create_new(path)).map_err(failed)?;
    old.map_or(Ok(()), |old| inherit_mode(partial.as_file(), &old)).map_err(failed)?;
    let mut writer = BufWriter::new(partial.as_file_mut());
    pieces.into_iter().try_for_each(|piece| writer.write_all(&piece?).map_err(failed))?;
    sync(writer.into_inner().map_err(|error| failed(error.into_error()))?).map_err(failed)?;

    // Unlike tempfile's `persist`, std's rename can replace an open file on Windows, and takes long paths there.
    let mut partial = partial.into_temp_path();
    fs::rename(&partial, &path).map_err(failed)?;
    partial.disable_cleanup(true);
    // The rename outlasts a power cut once the folder is synced. The file is in place by now, so it is no error that a
    // folder cannot be opened, as on Windows.
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
    Ok(())
}

pub(crate) fn write_text(op: &str, path: &Path, text: String) -> Result<()> {
    at_path(op, path, || write_atomically(path, [Ok(text.into_bytes())]))
}

/// Makes the folder of `path`, and tries a file there, so that a long run does not find out at its end.
pub(crate) fn prepare_to_write(op: &str, path: &Path) -> Result<()> {
    at_path(op, path, || {
        let path = follow_links(path)?;
        ensure!(!path.exists() || path.is_file(), Io, "this is not a regular file");
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map(drop).map_err(failed)
    })
}

/// The absolute path that a write to `path` would reach, so that a link stays one, even if its file is not there yet.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path).map_err(failed)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(error!(Io, "this is a loop of symbolic links"))
}

/// Gives an empty `file` the mode of `old`, so that private data is never readable by others. Windows has no modes.
fn inherit_mode(file: &File, old: &fs::Metadata) -> io::Result<()> {
    // FAT and Android's shared storage give all files one mode, and may refuse to set even that.
    let differs = cfg!(unix) && file.metadata()?.permissions() != old.permissions();
    if differs { file.set_permissions(old.permissions()) } else { Ok(()) }
}

/// Waits until `file` is on the disk, where the file system can promise that.
fn sync(file: &File) -> io::Result<()> {
    // On macOS std asks for F_FULLFSYNC, which network volumes refuse with ENOTTY or ENOTSUP.
    let is_unsupported = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
            || cfg!(target_vendor = "apple") && matches!(error.raw_os_error(), Some(25 | 45))
    };
    file.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: &Path, text: &str) -> Result<()> {
        write_atomically(path, [Ok(text.into())])
    }

    #[test]
    fn a_file_that_is_being_read_can_be_replaced() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write(&path, "old")?;
        let mut reader = Input::open(&path)?;
        write(&path, "newer")?;
        assert_eq!(reader.read(0, 3, "all")?, b"old");
        assert_eq!((fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"newer".into(), 1));
        Ok(())
    }

    #[test]
    fn a_rename_that_fails_leaves_no_partial_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let obstruct = std::iter::once_with(|| fs::create_dir(&path).map(|()| vec![1]).map_err(failed));
        assert_eq!(write_atomically(&path, obstruct).unwrap_err().kind(), ErrorKind::Io);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_private_file_is_private_while_it_is_written_too() -> Result<()> {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write(&path, "old")?;
        fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        let modes = || -> Vec<_> {
            let entries = folder.path().read_dir().unwrap();
            entries.map(|entry| entry.unwrap().metadata().unwrap().permissions().mode() & 0o777).collect()
        };
        let mut meanwhile = Vec::new();
        write_atomically(&path, [Ok(vec![1])].into_iter().inspect(|_| meanwhile = modes()))?;
        assert_eq!((meanwhile, modes()), (vec![0o600; 2], vec![0o600]));
        Ok(())
    }

    #[cfg(unix)]
    #[test]
    fn links_are_written_through_and_a_loop_of_them_is_an_error() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::create_dir(path("runs")).unwrap();
        for (link, target) in [("latest", "runs/best"), ("runs/best", "../file"), ("loop", "loop")] {
            std::os::unix::fs::symlink(target, path(link)).unwrap();
        }
        for text in ["creates", "replaces"] {
            write(&path("latest"), text)?;
            assert_eq!(fs::read_to_string(path("file")).unwrap(), text);
        }
        assert_eq!(write(&path("loop"), "").unwrap_err().kind(), ErrorKind::Io);
        assert!(["latest", "runs/best", "loop"].into_iter().all(|link| path(link).is_symlink()));
        Ok(())
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_that_cannot_be_synced_is_no_error() {
        let null = File::create("/dev/null").unwrap();
        assert!(null.sync_all().is_err() && sync(&null).is_ok());
    }
}
