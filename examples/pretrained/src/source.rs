//! A model's files, from a folder or from Hugging Face.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoTypeModel};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;
use wspore::io::{LoadOptions, load_weights};
use wspore::nn::Module;

const WEIGHTS: &str = "model.safetensors";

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
        let read = |path: PathBuf| Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?);
        let parsed: Result<_> = self.find(file)?.map(read).transpose();
        parsed.with_context(|| format!("{file} of {}", self.name))
    }

    /// The tokenizer, without the padding and truncation that it was saved with.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let failed = |error| anyhow!("tokenizer.json of {}: {error}", self.name);
        let mut tokenizer = Tokenizer::from_file(self.require("tokenizer.json")?).map_err(failed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
        Ok(tokenizer)
    }

    /// Fills `model` with the weights, and puts it in eval mode.
    pub fn load(&self, model: &impl Module, options: LoadOptions) -> Result<()> {
        load_weights(self.require(WEIGHTS)?, model, options)?;
        model.set_training(false);
        Ok(())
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
            if is_offline() {
                return Err(miss);
            }
            if file == WEIGHTS {
                eprintln!("downloading the weights of {}", self.name);
            }
            fetch(false)
        });
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::RepoNotFound { .. }) => Ok(None),
            Err(error) => bail!("{} is not a folder, and its {file} cannot be had from the hub: {error}", self.name),
        }
    }
}

fn is_hub_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.splitn(2, '/').all(is_word)
}

/// hf-hub reads the other `HF_*` variables itself.
fn is_offline() -> bool {
    env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
