//! Named settings from JSON or GGUF metadata, with errors that name the one at fault.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wspore::io::{GgufFile, GgufValue};

/// Reading a setting removes it, so those that are left at the end are the ones that nothing implements.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Settings(Map<String, Value>);

impl Settings {
    /// The metadata whose keys start with `prefix`, without that.
    pub fn from_gguf(file: &GgufFile, prefix: &str) -> Self {
        let entry = |key: &String| Some((key.strip_prefix(prefix)?.into(), to_json(file.metadata(key)?)));
        Self(file.keys().iter().filter_map(entry).collect())
    }

    /// Whether `key` is there, even as `null`.
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// `None` if it is absent or `null`.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.0.remove(key).unwrap_or_default()).with_context(|| format!("the setting {key}"))
    }

    pub fn require<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.take(key)?.with_context(|| format!("the setting {key} is missing"))
    }

    /// Refuses `key` unless it is absent, `null` or `supported`.
    pub fn allow_only(&mut self, key: &str, supported: impl Into<Value>) -> Result<()> {
        let (Some(found), supported) = (self.take::<Value>(key)?, supported.into()) else { return Ok(()) };
        let is_same = found == supported || (found.is_number() && found.as_f64() == supported.as_f64());
        ensure!(is_same, "the setting {key} is only supported as {supported}, not as {found}");
        Ok(())
    }

    /// Refuses each of `keys` that is not absent or `null`.
    pub fn refuse(&mut self, keys: &[&str]) -> Result<()> {
        keys.iter().try_for_each(|key| match self.take::<Value>(key)? {
            Some(value) => bail!("the setting {key} is not supported, and here it is {value}"),
            None => Ok(()),
        })
    }

    /// Drops settings that cannot change a result.
    pub fn discard(&mut self, keys: &[&str]) {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
    }

    /// Refuses all that has not been read.
    pub fn finish(mut self) -> Result<()> {
        let unread: Vec<_> = self.0.keys().cloned().collect();
        unread.iter().try_for_each(|key| self.refuse(&[key]))
    }
}

fn to_json(value: &GgufValue) -> Value {
    match value {
        GgufValue::Bool(truth) => (*truth).into(),
        GgufValue::String(text) => text.as_str().into(),
        GgufValue::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
        GgufValue::Array(items) => items.iter().map(to_json).collect(),
        number => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => integer.into(),
            (None, Some(float)) if float.is_finite() => float.into(),
            // JSON has no NaN, and `null` would pass for an absent setting.
            _ => format!("{number:?}").into(),
        },
    }
}
