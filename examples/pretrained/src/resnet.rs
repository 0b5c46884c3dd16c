//! timm's plain ResNets.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use image::RgbImage;
use serde::Deserialize;
use wspore::io::LoadOptions;
use wspore::nn::{BatchNorm, Cell, Conv2d, Linear, Module, Sequential, Visitor};
use wspore::{ConvOptions, Device, Generator, PoolOptions, Result, Tensor};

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

/// A convolution and the batch norm after it.
type Unit = (Conv2d, BatchNorm);

fn unit(inputs: usize, outputs: usize, kernel: usize, stride: usize, random: &Generator) -> Result<Unit> {
    let options = ConvOptions::default().stride(stride).padding(kernel / 2);
    Ok((
        Conv2d::new(inputs, outputs, kernel, options, random)?.without_bias(),
        BatchNorm::new(outputs, random.device())?,
    ))
}

/// Units with a ReLU between them, named `conv1`, `bn1`, `conv2` and so on.
struct Chain(Vec<Unit>);

impl Module for Chain {
    fn visit(&self, visitor: &mut Visitor) {
        for (number, (conv, norm)) in (1..).zip(&self.0) {
            visitor.field(&format!("conv{number}"), conv);
            visitor.field(&format!("bn{number}"), norm);
        }
    }
}

impl Cell for Chain {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        self.0.iter().enumerate().try_fold(x.clone(), |x, (position, (conv, norm))| {
            norm.construct(&conv.construct(&if position == 0 { x } else { x.relu()? })?)
        })
    }
}

struct Block {
    chain: Chain,
    /// Empty unless the block changes the shape.
    downsample: Sequential,
}

wspore::module!(Block { chain: "", downsample });

impl Block {
    /// A block and the channels it gives.
    fn new(
        inputs: usize,
        width: usize,
        stride: usize,
        is_bottleneck: bool,
        random: &Generator,
    ) -> Result<(Self, usize)> {
        let (outputs, units) = if is_bottleneck {
            (4 * width, vec![(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)])
        } else {
            (width, vec![(inputs, width, 3, stride), (width, width, 3, 1)])
        };
        let units = units.into_iter().map(|(from, to, kernel, stride)| unit(from, to, kernel, stride, random));
        let mut block = Self { chain: Chain(units.collect::<Result<_>>()?), downsample: Sequential::new() };
        if stride > 1 || inputs != outputs {
            let (conv, norm) = unit(inputs, outputs, 1, stride, random)?;
            block.downsample = Sequential::new().then(conv).then(norm);
        }
        Ok((block, outputs))
    }
}

impl Cell for Block {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        (self.chain.construct(x)? + self.downsample.construct(x))?.relu()
    }
}

/// A ResNet with its preprocessing.
pub struct ResNet {
    stem: Chain,
    layer1: Sequential,
    layer2: Sequential,
    layer3: Sequential,
    layer4: Sequential,
    fc: Linear,
    config: Config,
}

wspore::module!(ResNet { stem: "", layer1, layer2, layer3, layer4, fc, config: _ });

impl ResNet {
    /// The model at `source`, on `device`.
    pub fn load(source: &Source, device: &Device) -> anyhow::Result<Self> {
        let config: Config = source.config("architecture", &ARCHITECTURES.map(|(name, ..)| name))?;
        let found = ARCHITECTURES.into_iter().find(|(name, ..)| *name == config.architecture);
        let (_, depths, is_bottleneck) = found.context("unknown architecture")?;
        let random = Generator::new(0, device)?;
        let mut channels = 64;
        let stem = Chain(vec![unit(3, channels, 7, 2, &random)?]);
        let mut stage = |number: usize| {
            (0..depths[number]).try_fold(Sequential::new(), |stage, position| {
                let stride = if number > 0 && position == 0 { 2 } else { 1 };
                let (block, outputs) = Block::new(channels, 64 << number, stride, is_bottleneck, &random)?;
                channels = outputs;
                Result::<_>::Ok(stage.then(block))
            })
        };
        let (layer1, layer2, layer3, layer4) = (stage(0)?, stage(1)?, stage(2)?, stage(3)?);
        let fc = Linear::new(channels, config.num_classes, &random)?;
        let model = Self { stem, layer1, layer2, layer3, layer4, fc, config };
        source.load(&model, LoadOptions::default())?;
        Ok(model)
    }

    /// The logit of each class.
    pub fn classify(&self, photo: &RgbImage) -> anyhow::Result<Tensor> {
        Ok(self.construct(&self.config.pretrained_cfg.apply(photo, self.fc.weight.device())?)?.squeeze(0)?)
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
        let x = self.stem.construct(pixels)?.relu()?.max_pool2d(3, PoolOptions::default().stride(2).padding(1))?;
        let stages = [&self.layer1, &self.layer2, &self.layer3, &self.layer4];
        self.fc.construct(&stages.iter().try_fold(x, |x, stage| stage.construct(&x))?.mean([2, 3])?)
    }
}
