//! A ResNet's layers. The crate's benchmark includes this file, so it uses nothing but wspore.

use wspore::nn::{BatchNorm, Cell, Conv2d, Linear, Module, Sequential, Visitor};
use wspore::{ConvOptions, Generator, PoolOptions, Result, Tensor};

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

/// From `[batch, 3, height, width]` pixels to `[batch, classes]` logits.
pub struct Network {
    stem: Chain,
    layer1: Sequential,
    layer2: Sequential,
    layer3: Sequential,
    layer4: Sequential,
    fc: Linear,
}

wspore::module!(Network { stem: "", layer1, layer2, layer3, layer4, fc });

impl Network {
    /// `depths` are the blocks in each stage.
    pub fn new(depths: [usize; 4], is_bottleneck: bool, classes: usize, random: &Generator) -> Result<Self> {
        let mut channels = 64;
        let stem = Chain(vec![unit(3, channels, 7, 2, random)?]);
        let mut stage = |number: usize| {
            (0..depths[number]).try_fold(Sequential::new(), |stage, position| {
                let stride = if number > 0 && position == 0 { 2 } else { 1 };
                let (block, outputs) = Block::new(channels, 64 << number, stride, is_bottleneck, random)?;
                channels = outputs;
                Result::<_>::Ok(stage.then(block))
            })
        };
        let (layer1, layer2, layer3, layer4) = (stage(0)?, stage(1)?, stage(2)?, stage(3)?);
        let fc = Linear::new(channels, classes, random)?;
        Ok(Self { stem, layer1, layer2, layer3, layer4, fc })
    }
}

impl Cell for Network {
    type Output = Tensor;

    fn construct(&self, pixels: &Tensor) -> Result<Tensor> {
        let x = self.stem.construct(pixels)?.relu()?.max_pool2d(3, PoolOptions::default().stride(2).padding(1))?;
        let stages = [&self.layer1, &self.layer2, &self.layer3, &self.layer4];
        self.fc.construct(&stages.iter().try_fold(x, |x, stage| stage.construct(&x))?.mean([2, 3])?)
    }
}
