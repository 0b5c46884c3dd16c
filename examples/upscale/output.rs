//! The output file. It is checked before training, so that no work is lost to a bad name, and replaced atomically.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use image::ImageFormat;

use crate::Result;

pub struct Output {
    pub format: ImageFormat,
    /// With links followed, so that a link is written through and not replaced.
    path: PathBuf,
    folder: PathBuf,
}

impl Output {
    pub fn new(name: &Path, input: Option<&Path>) -> Result<Self> {
        let Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) = ImageFormat::from_path(name) else {
            return Err("the name must end in .png, .jpg or .jpeg".into());
        };
        let path = name.canonicalize().or_else(|_| std::path::absolute(name))?;
        if input.is_some_and(|input| input.canonicalize().is_ok_and(|input| input == path)) {
            return Err("this is the photo itself; choose another --out".into());
        }
        if fs::metadata(&path).is_ok_and(|old| !old.is_file() || old.permissions().readonly()) {
            return Err("this is not a file that can be written over; choose another --out".into());
        }
        let folder = path.parent().filter(|folder| folder.is_dir()).ok_or("there is no such folder")?.to_owned();
        tempfile::tempfile_in(&folder).map_err(|error| format!("cannot write in this folder: {}", error.kind()))?;
        Ok(Self { format, path, folder })
    }

    /// Writes a temporary file and renames it, so that a failure leaves an existing file as it was.
    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        // `create_new` gives the usual permissions, where a temporary file's are private.
        let draft = tempfile::Builder::new().make_in(&self.folder, |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(&self.path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::new(draft.as_file());
        contents(&mut writer)?;
        writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }
}
