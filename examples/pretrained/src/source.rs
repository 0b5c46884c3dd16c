//! A model's files, from a folder or from Hugging Face.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoTypeModel};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;
use wspore::io::{LoadOptions, TensorFile, load_weights};
use wspore::nn::Module;

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// The list of a model's shards.
#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// Where a model's files are.
pub struct Source {
    name: String,
    /// `None` if the name is a folder.
    hub: Option<HFRepositorySync<RepoTypeModel>>,
}

impl Source {
    /// The folder of this name if there is one, and otherwise the model on the hub.
    pub fn new(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if path.is_dir() {
            return Ok(Self { name: name.into(), hub: None });
        }
        ensure!(!path.exists(), "{name} is a file; give the folder that holds config.json and {WEIGHTS}");
        ensure!(is_hub_name(name), "there is no folder {name:?}");
        let (owner, model) = hf_hub::split_id(name);
        let client = HFClient::builder().retry_max_attempts(2).build_sync()?;
        Ok(Self { name: name.into(), hub: Some(client.model(owner, model)) })
    }

    /// config.json, if its entry `key` is one of `kinds`.
    pub fn config<T: DeserializeOwned>(&self, key: &str, kinds: &[&str]) -> Result<T> {
        let Some(config) = self.json::<Value>("config.json")? else {
            ensure!(self.hub.is_none(), "{} is not a folder, nor a model with a config.json on the hub", self.name);
            bail!("{} has no config.json", self.name);
        };
        let kind = [key, "model_type", "architecture"].iter().find_map(|key| config[key].as_str());
        ensure!(
            config[key].as_str().is_some_and(|kind| kinds.contains(&kind)),
            "{} is a model of kind {}, and this command needs one whose config.json has \"{key}\": {}",
            self.name,
            kind.unwrap_or("unknown"),
            kinds.join(" or "),
        );
        serde_json::from_value(config).with_context(|| format!("config.json of {}", self.name))
    }

    /// A JSON file, or `None` if the model does not have it.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        self.read(file, self.find(file)?, |text| Ok(serde_json::from_str(text)?))
    }

    /// As [`json`](Self::json), for a file that many models lack. It counts as absent if the hub cannot be reached,
    /// so that a cached model runs offline.
    pub fn optional_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        self.read(file, self.find_optional(file), |text| Ok(serde_json::from_str(text)?))
    }

    /// The same for a text file.
    pub fn optional_text(&self, file: &str) -> Result<Option<String>> {
        self.read(file, self.find_optional(file), |text| Ok(text.into()))
    }

    /// The tokenizer, without the padding and truncation that it was saved with.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let failed = |error| anyhow!("tokenizer.json of {}: {error}", self.name);
        let tokenizer: Option<Tokenizer> = self.json("tokenizer.json")?;
        let mut tokenizer = tokenizer.with_context(|| format!("{} has no tokenizer.json", self.name))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
        Ok(tokenizer)
    }

    /// Fills `model` with the weights, and puts it in eval mode.
    pub fn load(&self, model: &impl Module, options: LoadOptions) -> Result<()> {
        load_weights(self.weights()?, model, options)?;
        model.set_training(false);
        Ok(())
    }

    /// The weights, to be read one at a time.
    pub fn tensors(&self) -> Result<TensorFile> {
        Ok(TensorFile::open(self.weights()?)?)
    }

    /// The one file of weights, or else the index of the shards, which are fetched beside it.
    fn weights(&self) -> Result<PathBuf> {
        if let Some(whole) = self.find_optional(WEIGHTS) {
            return Ok(whole);
        }
        let Some(Index { weight_map }) = self.optional_json(INDEX)? else { return self.require(WEIGHTS) };
        for shard in weight_map.into_values().filter(|_| self.hub.is_some()).collect::<BTreeSet<_>>() {
            ensure!(
                shard.split('/').all(is_word),
                "{INDEX} of {} lists {shard:?}, which is no shard's name",
                self.name
            );
            self.require(&shard)?;
        }
        self.require(INDEX)
    }

    fn read<T>(&self, file: &str, path: Option<PathBuf>, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let read = |path| parse(fs::read_to_string(path)?.trim_start_matches('\u{feff}'));
        path.map(read).transpose().with_context(|| format!("{file} of {}", self.name))
    }

    fn find_optional(&self, file: &str) -> Option<PathBuf> {
        self.find(file).unwrap_or_else(|error| {
            if !is_offline() {
                eprintln!("note: going on without {file}: {}", error.root_cause());
            }
            None
        })
    }

    fn require(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("{} has no {file}", self.name))
    }

    fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let Some(hub) = &self.hub else {
            return Ok(Some(Path::new(&self.name).join(file)).filter(|path| path.exists()));
        };
        let fetch = |cached_only| hub.download_file().filename(file).local_files_only(cached_only).send();
        let found = fetch(true).or_else(|miss| {
            // The cache also remembers that a model has no such file.
            if is_offline() || matches!(miss, HFError::EntryNotFound { .. }) {
                return Err(miss);
            }
            if file.ends_with(".safetensors") {
                eprintln!("fetching {file} of {}", self.name);
            }
            fetch(false)
        });
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::RepoNotFound { .. }) => Ok(None),
            Err(error) => {
                Err(error).context(format!("{} is not a folder, and its {file} cannot be had from the hub", self.name))
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn is_hub_name(name: &str) -> bool {
    name.splitn(2, '/').all(is_word)
}

fn is_word(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// hf-hub reads the other `HF_*` variables itself.
fn is_offline() -> bool {
    env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
