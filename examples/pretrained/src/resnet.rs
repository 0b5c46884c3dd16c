//! timm's plain ResNets.

mod network;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use image::RgbImage;
use serde::Deserialize;
use wspore::io::LoadOptions;
use wspore::nn::Cell;
use wspore::{Device, Generator, Result, Tensor};

use self::network::Network;
use crate::photo::Preprocessing;
use crate::source::Source;

/// The model that runs unless another is named.
pub const DEFAULT: &str = "timm/resnet18.a1_in1k";

/// timm's repositories do not list ImageNet's classes. The config.json of this one does, in the same order.
const IMAGENET_NAMES: &str = "microsoft/resnet-50";

/// Each architecture, with the blocks in each stage and whether they are bottlenecks.
const ARCHITECTURES: [(&str, [usize; 4], bool); 5] = [
    ("resnet18", [2, 2, 2, 2], false),
    ("resnet34", [3, 4, 6, 3], false),
    ("resnet50", [3, 4, 6, 3], true),
    ("resnet101", [3, 4, 23, 3], true),
    ("resnet152", [3, 8, 36, 3], true),
];

#[derive(Deserialize)]
struct Config {
    architecture: String,
    num_classes: usize,
    label_names: Option<Vec<String>>,
    pretrained_cfg: Preprocessing,
}

#[derive(Deserialize)]
struct Labels {
    id2label: BTreeMap<usize, String>,
}

/// A ResNet with its preprocessing.
pub struct ResNet {
    network: Network,
    config: Config,
    device: Device,
}

wspore::module!(ResNet { network: "", config: _, device: _ });

impl ResNet {
    /// The model at `source`, on `device`.
    pub fn load(source: &Source, device: &Device) -> anyhow::Result<Self> {
        let config: Config = source.config("architecture", &ARCHITECTURES.map(|(name, ..)| name))?;
        let found = ARCHITECTURES.into_iter().find(|(name, ..)| *name == config.architecture);
        let (_, depths, is_bottleneck) = found.context("unknown architecture")?;
        let network = Network::new(depths, is_bottleneck, config.num_classes, &Generator::new(0, device)?)?;
        let model = Self { network, config, device: device.clone() };
        source.load(&model, LoadOptions::default())?;
        Ok(model)
    }

    /// The logit of each class.
    pub fn classify(&self, photo: &RgbImage) -> anyhow::Result<Tensor> {
        Ok(self.construct(&self.config.pretrained_cfg.apply(photo, &self.device)?)?.squeeze(0)?)
    }

    /// The name of each class: those in config.json, or else ImageNet's, which come from the hub.
    pub fn class_names(&self) -> anyhow::Result<Vec<String>> {
        let classes = self.config.num_classes;
        let names = match &self.config.label_names {
            Some(names) => names.clone(),
            None => {
                ensure!(classes == 1000, "config.json has no label_names");
                let labels: Labels = Source::new(IMAGENET_NAMES)?.config("model_type", &["resnet"])?;
                labels.id2label.into_values().collect()
            }
        };
        ensure!(names.len() == classes, "there are {} names for {classes} classes", names.len());
        Ok(names)
    }
}

impl Cell for ResNet {
    type Output = Tensor;

    fn construct(&self, pixels: &Tensor) -> Result<Tensor> {
        self.network.construct(pixels)
    }
}
