//! Atomic saves: a file is written beside its target, and renamed into place once all of it is on the disk.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, ensure, error};

/// Linux's limit on a chain of symbolic links.
const MOST_LINKS: usize = 40;
/// How many saves to one path can run at once. More wait their turn.
const SLOTS: usize = 16;
const MOST_TURNS: usize = 1000;

pub(crate) fn write_atomically(path: &Path, pieces: impl IntoIterator<Item = Result<Vec<u8>>>) -> Result<()> {
    let path = follow_links(path)?;
    let old = replaceable(&path)?;
    let partial = PartialFile::beside(&path).map_err(failed)?;
    old.map_or(Ok(()), |old| inherit_mode(&partial.file, &old)).map_err(failed)?;
    let mut writer = BufWriter::new(&partial.file);
    pieces.into_iter().try_for_each(|piece| writer.write_all(&piece?).map_err(failed))?;
    sync(writer.into_inner().map_err(|error| failed(error.into_error()))?).map_err(failed)?;

    ensure!(partial.is_in_place(), Io, "{} was removed while it was written", partial.path.display());
    fs::rename(&partial.path, &path).map_err(failed)?;
    drop(partial);
    // The rename outlasts a power cut once the folder is synced. The file is in place by now, so it is no error that a
    // folder cannot be opened, as on Windows.
    File::open(path.parent().unwrap_or(&path)).and_then(|folder| folder.sync_all()).ok();
    Ok(())
}

/// Makes the folder of `path`, and tries a file there, so that a long run does not find out at its end.
pub(crate) fn prepare_folder(path: &Path) -> Result<()> {
    let path = follow_links(path)?;
    replaceable(&path)?;
    let folder = follow_links(path.parent().unwrap_or(&path))?;
    fs::create_dir_all(folder).and_then(|()| PartialFile::beside(&path)).map(drop).map_err(failed)
}

pub(crate) fn failed(error: io::Error) -> Error {
    error!(Io, "{error}")
}

/// A hidden file that is locked while it is open, and removed when it is dropped. The system lifts the lock of a
/// process that is killed, which is how a later save knows that the file is abandoned.
struct PartialFile {
    file: File,
    path: PathBuf,
}

impl PartialFile {
    /// Removes what killed saves to `target` left, and makes a new file. The names follow from the target's, so the
    /// folder, which may be huge, is never listed. They are hashed, since the target's may be as long as a name can be.
    fn beside(target: &Path) -> io::Result<Self> {
        let mut hash = flate2::Crc::new();
        hash.update(target.file_name().unwrap_or_default().as_encoded_bytes());
        let slot = |slot| target.with_file_name(format!(".{:08x}-{slot}.partial", hash.sum()));
        let open = |path: &Path| {
            // Opening a pipe would wait for a reader.
            fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
            File::options().write(true).open(path).ok()
        };
        for turn in 0..MOST_TURNS {
            for path in (0..SLOTS).map(slot) {
                let abandoned = open(&path).filter(|file| !matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
                drop(abandoned.map(|file| Self { file, path }));
            }
            for path in (0..SLOTS).map(slot) {
                let partial = match File::create_new(&path) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                    file => Self { file: file?, path },
                };
                // Some network file systems have no locks.
                partial.file.lock().ok();
                // Until it was locked, another save could take it for abandoned.
                if partial.is_in_place() {
                    return Ok(partial);
                }
            }
            open(&slot(turn % SLOTS)).and_then(|busy| busy.lock().ok());
        }
        Err(io::Error::other(format!("{} and its like are in the way", slot(0).display())))
    }

    /// Whether its path still leads to it, and not to the file of a later save.
    fn is_in_place(&self) -> bool {
        #[cfg(unix)]
        let identity = |file: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&file);
        #[cfg(not(unix))]
        let identity = |file: fs::Metadata| (file.len(), file.modified().ok());
        let (own, named) = (self.file.metadata().map(identity), fs::symlink_metadata(&self.path).map(identity));
        own.is_ok_and(|own| named.is_ok_and(|named| own == named))
    }
}

impl Drop for PartialFile {
    fn drop(&mut self) {
        if self.is_in_place() {
            fs::remove_file(&self.path).ok();
        }
    }
}

/// The file at `path`, if there is one. A rename asks only for the folder's permission, so this checks the file's.
fn replaceable(path: &Path) -> Result<Option<fs::Metadata>> {
    let Ok(old) = fs::metadata(path) else { return Ok(None) };
    ensure!(old.is_file(), Io, "this is not a regular file");
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    // The system lets root write to any file, whatever its mode.
    let is_protected = old.permissions().readonly() || File::options().write(true).open(path).is_err_and(is_denied);
    ensure!(!is_protected, Io, "the file is read-only; make it writable or remove it first");
    Ok(Some(old))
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
    use crate::error::ErrorKind;

    fn write(path: &Path, text: &str) -> Result<()> {
        write_atomically(path, [Ok(text.into())])
    }

    #[test]
    fn a_file_that_is_being_read_can_be_replaced() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write(&path, "old")?;
        let reader = File::open(&path).unwrap();
        write(&path, "newer")?;
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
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
