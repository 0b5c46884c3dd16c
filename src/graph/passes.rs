//! A trace with its outputs, and the passes that simplify it op by op. Views and fusion are dealt with further down,
//! once ops have been lowered.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::tensor::{Autocast, DynKey, Node, Origin, Parameter, Storage, Tensor, Trace, apply_shared};

#[derive(Clone)]
pub(crate) struct Graph {
    pub trace: Trace,
    /// The function's results, and then the new value of each of `assigned`.
    pub outputs: Vec<usize>,
    pub assigned: Vec<Parameter>,
}

impl Graph {
    pub fn new(mut trace: Trace, mut outputs: Vec<usize>) -> Self {
        let (assigned, values): (Vec<_>, Vec<_>) = std::mem::take(&mut trace.assigned).into_iter().unzip();
        outputs.extend(values);
        Self { trace, outputs, assigned }
    }

    /// Without dead ops and, if it `shares`, without repeated ones.
    pub fn simplified(&self, shares: bool) -> Self {
        let mut graph = self.clone();
        if shares {
            eliminate_common_subexpressions(&mut graph.trace, &mut graph.outputs);
        }
        eliminate_dead_code(&mut graph.trace, &graph.outputs);
        graph
    }

    /// The types of these values, for a message.
    pub fn describe(&self, values: &[usize]) -> String {
        values.iter().map(|&value| self.trace.types[value].to_string()).collect::<Vec<_>>().join(", ")
    }

    /// Runs the ops one by one, on the device of the inputs.
    pub fn interpret(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let Self { trace, outputs, .. } = self;
        let mut uses = vec![0; trace.types.len()];
        trace.nodes.iter().flat_map(|node| &node.inputs).chain(outputs).for_each(|&value| uses[value] += 1);
        let mut values = vec![None; uses.len()];
        for (value, origin) in &trace.inputs {
            values[*value] = Some(match origin {
                Origin::Argument(position) => arguments[*position].clone(),
                Origin::Parameter(parameter) => parameter.load(),
                Origin::Captured(tensor) => tensor.clone(),
            });
        }
        let mut take = |values: &mut [Option<Tensor>], wanted: &[usize]| -> Vec<Tensor> {
            let take_one = |&value: &usize| {
                uses[value] -= 1;
                if uses[value] == 0 { values[value].take() } else { values[value].clone() }
            };
            wanted.iter().filter_map(take_one).collect()
        };
        for node in &trace.nodes {
            let outputs = self.run(node, take(&mut values, &node.inputs))?;
            node.outputs.iter().zip(outputs).for_each(|(&value, output)| values[value] = Some(output));
        }
        Ok(take(&mut values, outputs))
    }

    /// As [`Self::interpret`], and then the parameters take their new values.
    pub fn interpret_and_assign(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let results = self.interpret(arguments)?;
        self.assigned.iter().rev().zip(results.iter().rev()).for_each(|(parameter, value)| parameter.store(value));
        Ok(results)
    }

    fn run(&self, node: &Node, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        #[cfg(feature = "cpu")]
        if let written @ [_, ..] = &node.inputs[node.op.writes_over()]
            && let Some(lenders) = written.iter().map(|&value| self.replaced(value)).collect()
        {
            return crate::tensor::execute_lending(&node.op, inputs, lenders);
        }
        Autocast::during(None, || apply_shared(&node.op, &Vec::from_iter(&inputs)))
    }

    /// The parameter that `value` is read from, if the graph assigns it.
    #[cfg(feature = "cpu")]
    fn replaced(&self, value: usize) -> Option<&Parameter> {
        let (_, origin) = self.trace.inputs.iter().find(|input| input.0 == value)?;
        origin.parameter().filter(|parameter| self.assigned.contains(parameter))
    }
}

/// Common subexpression elimination: merges nodes with equal ops and inputs.
fn eliminate_common_subexpressions(trace: &mut Trace, outputs: &mut [usize]) {
    let mut standing_for: Vec<_> = (0..trace.types.len()).collect();
    let mut constants = FxHashMap::default();
    for (value, origin) in &trace.inputs {
        if let Origin::Captured(tensor) = origin
            && let Storage::Constant(number) = tensor.storage()
        {
            let dtype = tensor.dtype();
            let key = (dtype, tensor.shape(), number.to_bits(dtype.wide()));
            standing_for[*value] = *constants.entry(key).or_insert(*value);
        }
    }
    let mut seen = FxHashMap::default();
    for Node { op, inputs, outputs } in &mut trace.nodes {
        inputs.iter_mut().for_each(|input| *input = standing_for[*input]);
        let key: &dyn DynKey = &**op;
        let first = seen.entry((key, inputs.clone())).or_insert_with(|| outputs.clone());
        outputs.iter().zip(first).for_each(|(&output, first)| standing_for[output] = *first);
    }
    outputs.iter_mut().for_each(|output| *output = standing_for[*output]);
}

/// Drops the calls and inputs that no output depends on.
fn eliminate_dead_code(trace: &mut Trace, outputs: &[usize]) {
    let mut is_live = vec![false; trace.types.len()];
    outputs.iter().for_each(|&output| is_live[output] = true);
    for node in trace.nodes.iter().rev() {
        if node.outputs.iter().any(|&output| is_live[output]) {
            node.inputs.iter().for_each(|&input| is_live[input] = true);
        }
    }
    trace.nodes.retain(|node| node.outputs.iter().any(|&output| is_live[output]));
    trace.inputs.retain(|(value, _)| is_live[*value]);
}
