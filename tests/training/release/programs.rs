//! What the stored files hold. The release and today's crate both compile this, so it keeps to the API of 0.1.

use wspore::io::Checkpoint;
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{self, Cell, Linear, Module, RecurrentOptions, Sequential, State};
use wspore::optim::{Accumulator, Adam, AdamW, Optimizer, RmsProp, Schedule, Sgd};
use wspore::{ConvOptions, DType, Device, Generator, Mode, Result, Tensor, jit};

/// Each rule keeps other state, so each has a checkpoint.
pub const RULES: [&str; 4] = ["sgd", "adam", "adamw", "rmsprop"];

/// How many losses are stored from each resumed run.
pub const STEPS: usize = 8;

/// A training run with moments, a schedule, running statistics, dropout and an extra part in its checkpoint.
pub struct Run {
    pub net: Sequential,
    optimizer: Optimizer,
    random: Generator,
    last_loss: State,
}

impl Run {
    pub fn new(rule: &str, seed: u64, device: &Device) -> Result<Self> {
        let random = Generator::new(seed, device)?;
        let net = Sequential::new()
            .then(Linear::new(3, 4, &random)?.without_bias())
            .then(nn::BatchNorm::new(4, device)?)
            .map(Tensor::tanh)
            .then(nn::Dropout::new(0.25, &random)?)
            .then(Linear::new(4, 1, &random)?);
        let optimizer = match rule {
            "sgd" => Optimizer::new(&net, Sgd::new(0.05).momentum(0.9))?.schedule(Schedule::step(4, 0.8)),
            "adam" => Optimizer::new(&net, Adam::new(0.05))?,
            "adamw" => Optimizer::new(&net, AdamW::new(0.05))?.schedule(Schedule::cosine(20, 0.1).after_warm_up(5)),
            "rmsprop" => Optimizer::new(&net, RmsProp::new(0.01).momentum(0.5))?,
            _ => panic!("{rule} is not one of {RULES:?}"),
        };
        Ok(Self { net, optimizer, random, last_loss: State::new(Tensor::full([], 0f32, device)?)? })
    }

    pub fn checkpoint(&self) -> Checkpoint<'_> {
        Checkpoint::new(&self.net, &self.optimizer, &self.random).with("last_loss", &self.last_loss)
    }

    /// The loss of each step.
    pub fn train(&self, steps: usize, mode: Mode) -> Result<Tensor> {
        let step = jit(|()| {
            let x = self.random.normal([8, 3], 0.0, 1.0, DType::F32)?;
            let error = |net: &Sequential| loss::mse(&net.construct(&x)?.squeeze(1)?, &x.sum(1)?, Reduction::Mean);
            let (loss, gradients) = self.net.value_and_grad(error)?;
            self.optimizer.step(&gradients.clip_norm(1.0)?)?;
            self.last_loss.assign(&loss).map(|()| loss)
        });
        let step = step.mode(mode).strict(true);
        Tensor::stack(&(0..steps).map(|_| step.call(())).collect::<Result<Vec<_>>>()?, 0)
    }
}

/// The other modules that store something, since the names and shapes of their tensors are part of the format.
pub struct Layers {
    linear: Linear,
    embedding: nn::Embedding,
    convolutions: (nn::Conv1d, nn::Conv2d, nn::ConvTranspose2d),
    norms: (nn::GroupNorm, nn::LayerNorm, nn::RmsNorm),
    attention: nn::MultiheadAttention,
    cache: nn::KvCache,
    lstm: nn::Lstm,
    gru: nn::Gru,
    accumulator: Accumulator,
}

wspore::module!(Layers { linear, embedding, convolutions, norms, attention, cache, lstm, gru, accumulator });

impl Layers {
    pub fn new(random: &Generator) -> Result<Self> {
        let (device, plain) = (random.device(), ConvOptions::default());
        let (linear, attention) = (Linear::new(2, 3, random)?, nn::MultiheadAttention::new(4, 2, random)?);
        let stacked = RecurrentOptions::default().layers(2).bidirectional(true);
        Ok(Self {
            embedding: nn::Embedding::new(5, 2, random)?,
            convolutions: (
                nn::Conv1d::new(2, 3, 4, plain, random)?,
                nn::Conv2d::new(2, 3, [1, 4], plain, random)?,
                nn::ConvTranspose2d::new(2, 3, [1, 4], plain, random)?,
            ),
            norms: (
                nn::GroupNorm::new(2, 4, device)?,
                nn::LayerNorm::new([3], device)?,
                nn::RmsNorm::new([3], device)?,
            ),
            cache: attention.cache(1, 3)?,
            lstm: nn::Lstm::new(3, 2, stacked, random)?,
            gru: nn::Gru::new(3, 2, stacked, random)?,
            accumulator: Accumulator::new(&linear)?,
            linear,
            attention,
        })
    }
}

/// The array that is stored in each dtype. It is a transposed view, which a file must hold in its logical order.
pub fn array(dtype: DType) -> Result<Tensor> {
    let values = [0.0, 1.0, -2.5, 0.1, 100.0, -77.0, 3e4, 1e-3, 255.0, -1e10, 4e18, 7.0f64];
    Tensor::new([3, 4], values, &Device::host())?.cast(dtype)?.transpose(0, 1)
}
