//! Hugging Face's `model.safetensors.index.json` or `pytorch_model.bin.index.json`: the shard of each tensor.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::file::{Input, MAX_HEADER_BYTES, guess};
use super::json;
use crate::error::{Result, ensure, error};
use crate::nn::load_options::LoadOptions;

/// The path of each shard, with the names that the index at `path` puts there.
pub(super) fn read(path: &Path, options: &LoadOptions) -> Result<BTreeMap<PathBuf, Vec<String>>> {
    let input = Input::open(path)?;
    ensure!(input.length <= MAX_HEADER_BYTES, Format, "{} bytes are too many for an index of shards", input.length);
    let bytes = input.read(0, input.length, "the index")?;
    let index = json::parse(&bytes, options)
        .map_err(|error| error!(Format, "this is not an index of shards in UTF-8 JSON ({error}){}", guess(&bytes)))?;
    let map = index["weight_map"].as_object().filter(|map| !map.is_empty());
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (name, shard) in map.ok_or_else(|| error!(Format, "this is not an index of shards: no weight_map lists any"))? {
        let file = shard.as_str().map(Path::new).filter(|file| stays_inside(file));
        let file =
            file.ok_or_else(|| error!(Format, "the shard of {name:?} is {shard}, not a file in the index's folder"))?;
        shards.entry(path.with_file_name(file)).or_default().push(name.clone());
    }
    Ok(shards)
}

/// Guards against path traversal. Only the name is judged, since Hugging Face's cache links each file to a blob in
/// another folder.
fn stays_inside(file: &Path) -> bool {
    file.file_name().is_some() && file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
