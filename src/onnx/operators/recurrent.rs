//! `RNN`, `GRU` and `LSTM`, which differ only in their step. The inputs of all steps are projected at once.

use super::elementwise::{hard_sigmoid, thresholded_relu};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::onnx::call::{NodeCall, Operator, choose, several};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    several("GRU", |call| recur(call, 3, &["Sigmoid", "Tanh"], gru)).widening(),
    several("LSTM", |call| recur(call, 4, &["Sigmoid", "Tanh", "Tanh"], lstm)).widening(),
    several("RNN", |call| recur(call, 1, &["Tanh"], rnn)).widening(),
];

type GateFunction = fn(&Tensor, f32, f32) -> Result<Tensor>;

/// Each activation, with the defaults of the `alpha` and `beta` that it takes.
const ACTIVATIONS: [(&str, (GateFunction, &[f32])); 11] = [
    ("Relu", (|x, _, _| x.relu(), &[])),
    ("Tanh", (|x, _, _| x.tanh(), &[])),
    ("Sigmoid", (|x, _, _| x.sigmoid(), &[])),
    ("Affine", (|x, alpha, beta| (x * alpha)? + beta, &[1.0, 0.0])),
    ("LeakyRelu", (|x, alpha, _| x.leaky_relu(alpha), &[0.01])),
    ("ThresholdedRelu", (|x, alpha, _| thresholded_relu(x, alpha), &[1.0])),
    ("ScaledTanh", (|x, alpha, beta| (x * beta)?.tanh()? * alpha, &[1.0, 1.0])),
    ("HardSigmoid", (hard_sigmoid, &[0.2, 0.5])),
    ("Elu", (|x, alpha, _| x.elu(alpha), &[1.0])),
    ("Softsign", (|x, _, _| x.softsign(), &[])),
    ("Softplus", (|x, _, _| x.softplus(), &[])),
];

/// What the steps of one direction share.
struct Direction<'a> {
    call: &'a NodeCall<'a>,
    hidden: usize,
    /// `[hidden, gates * hidden]`, and its bias.
    recurrence: Tensor,
    bias: Tensor,
    peepholes: Option<Tensor>,
    activations: &'a [(GateFunction, f32, f32)],
}

/// From a step's projected input and the old state to the new state, which starts with the output.
type RecurrentStep = fn(&Direction, &Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

impl Direction<'_> {
    fn gate(&self, x: &Tensor, number: usize) -> Result<Tensor> {
        x.narrow(number * self.hidden..(number + 1) * self.hidden, -1)
    }

    fn activate(&self, number: usize, x: Tensor) -> Result<Tensor> {
        let (function, alpha, beta) = self.activations[number];
        function(
            &self.call.attribute::<f32>("clip")?.map_or(Ok(x.clone()), |bound| x.clamp(-bound, bound))?,
            alpha,
            beta,
        )
    }

    fn recurrent(&self, h: &Tensor) -> Result<Tensor> {
        h.matmul(&self.recurrence)? + &self.bias
    }
}

fn rnn(direction: &Direction, x: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(vec![direction.activate(0, (direction.recurrent(&state[0])? + x)?)?])
}

fn gru(direction: &Direction, x: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
    let (h, recurrent) = (&state[0], direction.recurrent(&state[0])?);
    let [update, reset] =
        [0, 1].map(|gate| direction.activate(0, (direction.gate(x, gate)? + direction.gate(&recurrent, gate))?));
    let remembered = if direction.call.or("linear_before_reset", false)? {
        reset? * direction.gate(&recurrent, 2)
    } else {
        (reset? * h)?.matmul(&direction.gate(&direction.recurrence, 2)?)? + direction.gate(&direction.bias, 2)
    };
    let candidate = direction.activate(1, (direction.gate(x, 2)? + remembered)?)?;
    Ok(vec![(&candidate + update? * (h - &candidate))?])
}

/// The gates are in the order input, output, forget, cell.
fn lstm(direction: &Direction, x: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
    let (gates, old) = ((direction.recurrent(&state[0])? + x)?, &state[1]);
    let gate = |number, cell: &Tensor| {
        let gate = direction.gate(&gates, number)?;
        let peep = |peepholes| &gate + cell * direction.gate(peepholes, number);
        direction.activate(0, direction.peepholes.as_ref().map_or(Ok(gate.clone()), peep)?)
    };
    let input = gate(0, old)?;
    let forget = if direction.call.or("input_forget", false)? { input.neg()? + 1.0 } else { gate(2, old) };
    let cell = ((forget? * old)? + input * direction.activate(1, direction.gate(&gates, 3)?))?;
    let (function, alpha, beta) = direction.activations[2];
    Ok(vec![(gate(1, &cell)? * function(&cell, alpha, beta))?, cell])
}

/// Those of all directions. Each takes the next `alpha` and `beta`, if it has one.
fn activations(call: &NodeCall, defaults: &[&str], directions: usize) -> Result<Vec<(GateFunction, f32, f32)>> {
    let count = defaults.len() * directions;
    let names =
        call.or("activations", defaults.iter().cycle().take(count).map(ToString::to_string).collect::<Vec<_>>())?;
    ensure!(names.len() >= count, Argument, "it needs {count} activations, and has {}", names.len());
    let list = |name| call.or(name, Vec::<f32>::new()).map(Vec::into_iter);
    let mut given = [list("activation_alpha")?, list("activation_beta")?];
    let activation = |name: &String| {
        let (function, defaults) = choose("an activation", name, &ACTIVATIONS)?;
        let [alpha, beta] =
            [0, 1].map(|at| defaults.get(at).map_or(0.0, |&default| given[at].next().unwrap_or(default)));
        Ok((function, alpha, beta))
    };
    names.iter().map(activation).collect()
}

fn recur(call: &NodeCall, gates: usize, defaults: &[&str], step: RecurrentStep) -> Result<Vec<Tensor>> {
    let is_batch_first = call.or("layout", false)?;
    let turned = |x: Tensor| if is_batch_first { x.transpose(0, 1) } else { Ok(x) };
    let (x, (weight, [_, rows, _]), (recurrence, [_, _, hidden])) =
        (turned(call.ranked::<3>(0)?.0)?, call.ranked(1)?, call.ranked(2)?);
    let ways: [(_, &[bool]); 3] = [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (ways, steps, batch) = (call.choice("direction", &ways)?, x.shape()[0], x.shape()[1]);
    ensure!(rows / gates == hidden && rows % gates == 0, Shape, "{} is not for {gates} gates of {hidden}", weight.ty());
    let (activations, lengths) = (activations(call, defaults, ways.len())?, call.optional(4)?);
    let zeros = |shape: &[usize]| Tensor::zeros(shape, x.dtype(), call.device);
    let biases = call.optional(3)?.map_or_else(|| zeros(&[ways.len(), 2 * rows]), Ok)?;

    let mut outputs = vec![Vec::new(); 2 + usize::from(gates == 4)];
    for (at, &is_reversed) in ways.iter().enumerate() {
        let own = |x: &Tensor| x.at(at as isize, 0);
        let biases = own(&biases)?.split([rows, rows], 0)?;
        let (recurrence, peepholes) =
            (own(&recurrence)?.transpose(0, 1)?, call.optional(7)?.as_ref().map(own).transpose()?);
        let activations = &activations[at * defaults.len()..];
        let direction = Direction { call, hidden, recurrence, bias: biases[1].clone(), peepholes, activations };
        let projected = (x.matmul(&own(&weight)?.transpose(0, 1)?)? + &biases[0])?;
        let initial =
            |position| call.optional(position)?.map_or_else(|| zeros(&[batch, hidden]), |state| own(&turned(state)?));
        let mut state = (5..4 + outputs.len()).map(initial).collect::<Result<Vec<_>>>()?;
        let mut sequence = vec![zeros(&[0, batch, hidden])?; steps.max(1)];
        for time in (0..steps).map(|time| if is_reversed { steps - 1 - time } else { time }) {
            let mut new = step(&direction, &projected.at(time as isize, 0)?, &state)?;
            let mut output = new[0].clone();
            // Past its length, a sample keeps its state and gives zeros.
            if let Some(lengths) = &lengths {
                let is_live = lengths.cast(DType::I64)?.gt(time)?.unsqueeze(1)?;
                output = is_live.select(output, 0.0)?;
                new = new.iter().zip(&state).map(|(new, old)| is_live.select(new, old)).collect::<Result<_>>()?;
            }
            (sequence[time], state) = (output.unsqueeze(0)?, new);
        }
        outputs
            .iter_mut()
            .zip([Tensor::concat(&sequence, 0)?].into_iter().chain(state))
            .for_each(|(all, one)| all.push(one));
    }
    let y = Tensor::stack(&outputs[0], 1)?;
    let y = if is_batch_first { y.permute([2, 0, 1, 3]) } else { Ok(y) };
    [y].into_iter().chain(outputs[1..].iter().map(|states| turned(Tensor::stack(states, 0)?))).collect()
}
