//! The small models, and running the command.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pretrained::llama::Llama;
use pretrained::source::Source;
use serde::Deserialize;
use serde_json::Value;
use tempfile::{TempDir, tempdir};
use wspore::io::TensorFile;
use wspore::{DType, Device, DeviceKind, Tensor};

pub fn adapter() -> Result<Device> {
    let device = Device::auto()?;
    ensure!(device.kind() != DeviceKind::Host, "these tests need a wgpu adapter");
    Ok(device)
}

pub fn folder(name: &str) -> PathBuf {
    Path::new("tests/llamas").join(name)
}

pub fn source(folder: &Path) -> Result<Source> {
    Source::new(folder.to_str().context("the path is not UTF-8")?)
}

pub fn load(name: &str, dtype: Option<DType>) -> Result<Llama> {
    Llama::load(&source(&folder(name))?, dtype, &adapter()?)
}

/// A copy of a small model, for a test to change.
pub fn copy(name: &str) -> Result<TempDir> {
    let copy = tempdir()?;
    for entry in fs::read_dir(folder(name))? {
        let entry = entry?;
        fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
    }
    Ok(copy)
}

/// Sets the entries of `changes` in a JSON file.
pub fn edit(path: &Path, changes: &Value) -> Result<()> {
    let mut json: Value = serde_json::from_slice(&fs::read(path)?)?;
    for (key, value) in changes.as_object().context("changes must be an object")? {
        json[key] = value.clone();
    }
    Ok(fs::write(path, json.to_string())?)
}

/// A message, with transformers' prompt and greedy answer.
#[derive(Deserialize)]
pub struct Turn {
    pub message: String,
    pub prompt: Vec<u32>,
    #[serde(default)]
    pub tokens: Vec<u32>,
    pub answer: String,
}

pub fn turns(file: &str) -> Result<Vec<Turn>> {
    Ok(serde_json::from_slice(&fs::read(folder(file))?)?)
}

/// What transformers computes with a small model for a random sequence.
pub struct Expected {
    pub ids: Vec<u32>,
    /// The likeliest token after each.
    pub likeliest: Vec<u32>,
    /// Those of every `stride`th position.
    logits: Vec<f32>,
    stride: usize,
}

impl Expected {
    pub fn of(name: &str) -> Result<Self> {
        let mut file = TensorFile::open(folder(name).join("expected.safetensors"))?;
        let mut read = |name, dtype| file.read(name, &Device::host())?.cast(dtype);
        Ok(Self {
            ids: read("ids", DType::U32)?.to_vec()?,
            likeliest: read("likeliest", DType::U32)?.to_vec()?,
            logits: read("logits", DType::F32)?.to_vec()?,
            stride: file.metadata("logit_stride").context("no stride")?.parse()?,
        })
    }

    /// The largest difference from `model`'s logits, which reads the sequence in chunks and single tokens.
    pub fn error(&self, model: &Llama) -> Result<f32> {
        let (caches, mut logits) = (model.caches(self.ids.len())?, Vec::new());
        for cut in [0, 13, 14, 260, 273, 274, self.ids.len()].windows(2) {
            let ids = Tensor::new([1, cut[1] - cut[0]], &self.ids[cut[0]..cut[1]], model.device())?;
            logits.extend(model.logits(&model.states(&ids, &caches)?)?.to_vec::<f32>()?);
        }
        self.difference(&logits)
    }

    /// The largest difference from these logits of every position.
    pub fn difference(&self, logits: &[f32]) -> Result<f32> {
        let found: Vec<_> = logits.chunks(logits.len() / self.ids.len()).step_by(self.stride).flatten().collect();
        assert_eq!(found.len(), self.logits.len());
        let errors = found.into_iter().zip(&self.logits).map(|(found, wanted)| (found - wanted).abs());
        errors.max_by(f32::total_cmp).context("no logits")
    }
}

/// How a run of `chat` ended.
pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn command(flag: &str, model: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pretrained"));
    command.args(["chat", flag]).arg(model).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn run(mut command: Command, input: impl AsRef<[u8]>) -> Result<Run> {
    let mut child = command.spawn()?;
    child.stdin.take().context("no standard input")?.write_all(input.as_ref())?;
    let output = child.wait_with_output()?;
    Ok(Run {
        code: output.status.code(),
        out: String::from_utf8(output.stdout)?,
        err: String::from_utf8(output.stderr)?,
    })
}
