//! LSTM and GRU, which differ only in their step.

use super::linear::affine;
use crate::error::{Result, ensure, error, named};
use crate::nn::initializer::within_fan;
use crate::nn::{Cell, LayerPath, Module, Visitor};
use crate::ops::Generator;
use crate::tensor::{Parameter, Tensor};

/// Options of an [`Lstm`] or a [`Gru`]. The default is one layer, in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct RecurrentOptions {
    layers: usize,
    directions: usize,
}

impl Default for RecurrentOptions {
    fn default() -> Self {
        Self { layers: 1, directions: 1 }
    }
}

impl RecurrentOptions {
    /// How many layers are stacked.
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Runs each layer backwards too, and joins the two outputs along their last axis.
    pub fn bidirectional(self, bidirectional: bool) -> Self {
        Self { directions: 1 + usize::from(bidirectional), ..self }
    }
}

/// PyTorch's `nn.LSTM` with `batch_first`. It takes `[batch, steps, inputs]`, alone or paired with a first
/// `(hidden, cell)`, and gives the output of each step with the last `(hidden, cell)`. Those are each
/// `[layers * directions, batch, width]`.
#[derive(Clone, Debug)]
pub struct Lstm(Recurrence);

/// PyTorch's `nn.GRU` with `batch_first`. It is as an [`Lstm`], with one tensor of state in place of two.
#[derive(Clone, Debug)]
pub struct Gru(Recurrence);

impl Lstm {
    /// A layer with `width` hidden units, on the device of `random`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are no layers, or more than 1,024.
    pub fn new(inputs: usize, width: usize, options: RecurrentOptions, random: &Generator) -> Result<Self> {
        named("Lstm", || Recurrence::new(inputs, width, 4, options, random).map(Self))
    }

    fn run(&self, x: &Tensor, first: Option<[Tensor; 2]>) -> Result<(Tensor, (Tensor, Tensor))> {
        let step = |from_input: &Tensor, from_hidden: &Tensor, [_, cell_state]: &[Tensor; 2]| {
            let gates = (from_input + from_hidden)?.split([self.0.width; 4], -1)?;
            let cell_state = ((gates[1].sigmoid()? * cell_state)? + gates[0].sigmoid()? * gates[2].tanh()?)?;
            Ok([(gates[3].sigmoid()? * cell_state.tanh()?)?, cell_state])
        };
        let (outputs, last) = self.0.path.named("Lstm", || self.0.run(x, first, step))?;
        Ok((outputs, last.into()))
    }
}

impl Gru {
    /// A layer with `width` hidden units, on the device of `random`.
    ///
    /// # Errors
    /// As [`Lstm::new`].
    pub fn new(inputs: usize, width: usize, options: RecurrentOptions, random: &Generator) -> Result<Self> {
        named("Gru", || Recurrence::new(inputs, width, 3, options, random).map(Self))
    }

    fn run(&self, x: &Tensor, first: Option<[Tensor; 1]>) -> Result<(Tensor, Tensor)> {
        let step = |from_input: &Tensor, from_hidden: &Tensor, [hidden]: &[Tensor; 1]| {
            let (x, h) = (from_input.split([self.0.width; 3], -1)?, from_hidden.split([self.0.width; 3], -1)?);
            let (reset, update) = ((&x[0] + &h[0])?.sigmoid()?, (&x[1] + &h[1])?.sigmoid()?);
            let new = (&x[2] + reset * &h[2])?.tanh()?;
            Ok([(&new + update * (hidden - &new))?])
        };
        let (outputs, [last]) = self.0.path.named("Gru", || self.0.run(x, first, step))?;
        Ok((outputs, last))
    }
}

macro_rules! cells {
    ($($type:ident, $state:ty, $parts:expr;)*) => {$(
        impl Module for $type {
            fn visit(&self, visitor: &mut Visitor) {
                self.0.visit(visitor);
            }
        }

        impl Cell for $type {
            type Output = (Tensor, $state);

            fn construct(&self, x: &Tensor) -> Result<Self::Output> {
                self.run(x, None)
            }
        }

        impl Cell<(Tensor, $state)> for $type {
            type Output = (Tensor, $state);

            fn construct(&self, (x, first): &(Tensor, $state)) -> Result<Self::Output> {
                self.run(x, Some($parts(first.clone())))
            }
        }
    )*};
}

cells! {
    Lstm, (Tensor, Tensor), <[Tensor; 2]>::from;
    Gru, Tensor, |hidden| [hidden];
}

#[derive(Clone, Debug)]
struct Recurrence {
    /// For each layer and direction, the parameters that [`Recurrence::NAMES`] names.
    weights: Vec<[Parameter; 4]>,
    directions: usize,
    width: usize,
    path: LayerPath,
}

impl Recurrence {
    const NAMES: [&str; 4] = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"];

    fn new(inputs: usize, width: usize, gates: usize, options: RecurrentOptions, random: &Generator) -> Result<Self> {
        let RecurrentOptions { layers, directions } = options;
        ensure!((1..=1024).contains(&layers), Argument, "there must be from 1 to 1024 layers, not {layers}");
        let draw = |columns: Option<usize>| {
            within_fan([width.saturating_mul(gates)].into_iter().chain(columns).collect::<Vec<_>>(), width, random)
        };
        let draw_all = |index| {
            let inputs = if index < directions { inputs } else { directions * width };
            Ok([draw(Some(inputs))?, draw(Some(width))?, draw(None)?, draw(None)?])
        };
        Ok(Self {
            weights: (0..layers * directions).map(draw_all).collect::<Result<_>>()?,
            directions,
            width,
            path: LayerPath::default(),
        })
    }

    fn visit(&self, visitor: &mut Visitor) {
        self.path.visit(visitor);
        for (index, parameters) in self.weights.iter().enumerate() {
            let (layer, direction) = (index / self.directions, ["", "_reverse"][index % self.directions]);
            Self::NAMES
                .iter()
                .zip(parameters)
                .for_each(|(name, part)| visitor.field(&format!("{name}_l{layer}{direction}"), part));
        }
    }

    /// `step` takes the projections of the input and of the hidden state, which is the first of `N` tensors of state.
    fn run<const N: usize>(
        &self,
        x: &Tensor,
        first: Option<[Tensor; N]>,
        step: impl Fn(&Tensor, &Tensor, &[Tensor; N]) -> Result<[Tensor; N]>,
    ) -> Result<(Tensor, [Tensor; N])> {
        let &[batch, steps @ (1..), _] = x.shape() else {
            return Err(error!(Shape, "takes [batch, steps, inputs] with at least one step, not {:?}", x.shape()));
        };
        let shape = [self.weights.len(), batch, self.width];
        let first = first.map_or_else(|| each(|_| Tensor::zeros(shape, x.dtype(), x.device())), Ok)?;
        ensure!(
            first.iter().all(|state| state.shape() == shape),
            Shape,
            "the state must be {shape:?}, and is {first:?}"
        );

        let (mut x, mut outputs, mut lasts) = (x.clone(), Vec::new(), Vec::new());
        for (index, parameters) in self.weights.iter().enumerate() {
            let [weight_ih, weight_hh, bias_ih, bias_hh] = parameters.each_ref().map(Parameter::value);
            // One product for all steps.
            let mut inputs = affine(&x, &weight_ih, Some(bias_ih))?.split(vec![1; steps], 1)?;
            let is_reversed = index % self.directions == 1;
            let order = |items: &mut Vec<Tensor>| {
                if is_reversed {
                    items.reverse()
                }
            };
            order(&mut inputs);
            let mut state = each(|part| first[part].at(index as isize, 0))?;
            let mut hiddens = Vec::new();
            for input in inputs {
                state = step(&input.squeeze(1)?, &affine(&state[0], &weight_hh, Some(bias_hh.clone()))?, &state)?;
                hiddens.push(state[0].clone());
            }
            order(&mut hiddens);
            outputs.push(Tensor::stack(&hiddens, 1)?);
            lasts.push(state);
            if outputs.len() == self.directions {
                x = Tensor::concat(&std::mem::take(&mut outputs), -1)?;
            }
        }
        Ok((x, each(|part| Tensor::stack(&lasts.iter().map(|last| &last[part]).collect::<Vec<_>>(), 0))?))
    }
}

fn each<const N: usize>(make: impl FnMut(usize) -> Result<Tensor>) -> Result<[Tensor; N]> {
    let made = (0..N).map(make).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|part| made[part].clone()))
}
