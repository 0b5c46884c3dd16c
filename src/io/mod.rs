//! Files: weights and tensors as safetensors, checkpoints, LoRA adapters, GGUF, NumPy's `.npy`, and the
//! weight files of PyTorch, MindSpore and NumPy.
//!
//! Saving is atomic, so a crash leaves the old file whole. Loading holds one tensor at a time in host memory, and
//! changes nothing unless all of it succeeds.
//!
//! ```
//! # use wspore::io::{self, LoadOptions};
//! # use wspore::nn::Linear;
//! # use wspore::{Device, Generator};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("net.safetensors");
//! let random = Generator::new(0, &Device::auto()?)?;
//! let (trained, fresh) = (Linear::new(3, 2, &random)?, Linear::new(3, 2, &random)?);
//! io::save_weights(&path, &trained)?;
//! io::load_weights(&path, &fresh, LoadOptions::default())?;
//! assert_eq!(fresh.weight.value().to_vec::<f32>()?, trained.weight.value().to_vec::<f32>()?);
//! # Ok::<(), wspore::Error>(())
//! ```

mod adapter;
mod adapter_config;
mod archive;
mod blob;
mod checkpoint;
mod contents;
pub(crate) mod file;
mod gguf;
mod json;
mod mindspore;
mod npy;
mod npy_header;
mod pytorch;
mod safetensors;
mod shard_index;
mod tensors;
mod weights;

pub use self::safetensors::save_tensors;
pub use adapter::{load_adapter, read_adapter, save_adapter};
pub use adapter_config::AdapterOptions;
pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::load_model;
pub(crate) use file::{prepare_to_write, write_text};
pub use gguf::{GgufFile, GgufValue};
pub use npy::{load_npy, save_npy};
pub use tensors::TensorFile;
pub use weights::{load_weights, save_weights};

pub use crate::nn::load_options::LoadOptions;
