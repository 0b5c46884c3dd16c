//! LoRA adapters on a model's linear layers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wspore::Device;
use wspore::io::read_adapter;
use wspore::nn::{LoraAdapter, Module, Visitor};

use super::model::Llama;

/// The linear layers of a block, by transformers' names.
pub const PROJECTIONS: [&str; 7] = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];

/// What `finetune` or PEFT saved: an update for each of some layers.
pub struct Adapter {
    folder: PathBuf,
    layers: BTreeMap<String, LoraAdapter>,
}

impl Adapter {
    /// Reads the one in `folder`, for a model on `device`.
    pub fn read(folder: &Path, device: &Device) -> Result<Self> {
        Ok(Self { folder: folder.into(), layers: read_adapter(folder, device)? })
    }
}

impl Llama {
    /// Gives those [`PROJECTIONS`] of each block that are in `targets` the adapter that `make` gives for their inputs
    /// and outputs.
    pub fn add_adapters(
        &mut self,
        targets: &[String],
        make: impl Fn(usize, usize) -> wspore::Result<LoraAdapter>,
    ) -> Result<()> {
        for projection in self.projections_mut() {
            if targets.iter().any(|target| projection.name.rsplit('.').next() == Some(target)) {
                projection.adapter = Some(make(projection.shape[1], projection.shape[0])?);
            }
        }
        Ok(())
    }

    /// Replaces the updates of all layers. They are not merged, since rounding the sum to 16 bits or fewer would lose
    /// much of a small one.
    pub fn set_adapter(&mut self, Adapter { folder, mut layers }: Adapter) -> Result<()> {
        let misfit = || format!("the adapter in {} does not fit this model", folder.display());
        for (name, adapter) in &layers {
            let projection = self.projections().find(|projection| projection.name == *name);
            let projection = projection.with_context(|| format!("{}, whose blocks have no layer {name}", misfit()))?;
            let (found, wanted) = ([adapter.b().shape()[0], adapter.a().shape()[1]], projection.shape);
            ensure!(found == wanted, "{}, whose {name} has the shape {wanted:?} and not {found:?}", misfit());
        }
        self.projections_mut().for_each(|projection| projection.adapter = layers.remove(&projection.name));
        Ok(())
    }
}

/// The weights are constants, so a model's state is its adapters alone.
impl Module for Llama {
    fn visit(&self, visitor: &mut Visitor) {
        self.projections().for_each(|projection| visitor.field(&projection.name, &projection.adapter));
    }
}
