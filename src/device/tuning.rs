//! The file in which the tuner keeps its choices: a JSON object with an entry for each adapter and driver.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::error::{Result, error};
use crate::host::{prepare_folder, write_atomically};
use crate::program::{CHOICES, Choices, Tiles};

/// No file of choices is nearly this long.
const MOST_BYTES: u64 = 1 << 20;

pub(crate) struct TuningFile {
    pub path: PathBuf,
    /// Choices that were made for another adapter, driver or release are stale.
    key: String,
}

impl TuningFile {
    pub(super) fn new(path: &Path, info: &wgpu::AdapterInfo, tiles: Tiles) -> Self {
        let wgpu::AdapterInfo { name, backend, driver, driver_info, .. } = info;
        let key = format!("{name}; {backend} {driver} {driver_info}; {tiles:?}; wspore {}", env!("CARGO_PKG_VERSION"));
        Self { path: path.into(), key }
    }

    fn entries(&self) -> Option<Map<String, Value>> {
        std::fs::metadata(&self.path).ok().filter(|file| file.is_file() && file.len() <= MOST_BYTES)?;
        serde_json::from_slice(&std::fs::read(&self.path).ok()?).ok()
    }

    /// `None` if the file is missing, stale or damaged.
    pub(super) fn load(&self) -> Option<Choices> {
        let choices = Choices(serde_json::from_value(self.entries()?.remove(&self.key)?).ok()?);
        choices.0.iter().flatten().all(|&choice| choice < CHOICES).then_some(choices)
    }

    /// Replaces the file at once, and keeps the entries of other adapters.
    pub fn save(&self, choices: Choices) -> Result<()> {
        let mut entries = self.entries().unwrap_or_default();
        entries.insert(self.key.clone(), choices.0.to_vec().into());
        let text = format!("{:#}\n", Value::Object(entries));
        let written = prepare_folder(&self.path).and_then(|()| write_atomically(&self.path, [Ok(text.into())]));
        written.map_err(|cause| error!(Io, "{}: {}", self.path.display(), cause.message()))
    }
}
