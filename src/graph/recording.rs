//! A simplified trace that can run again: it gathers its inputs, runs, and assigns its parameters.

use std::sync::Mutex;

use super::jit::Options;
use super::passes;
use super::plan::Plan;
use crate::device::Device;
use crate::error::{Result, Within};
use crate::sync::lock;
use crate::tensor::{Origin, Parameter, Tensor, Trace, apply_shared};
use crate::tree::{Structure, Tree};

pub(super) struct Recording {
    name: String,
    trace: Trace,
    /// The function's results, and then the new value of each of `assigned`.
    outputs: Vec<usize>,
    assigned: Vec<Parameter>,
    structure: Structure,
    device: Device,
    /// `None` on the host.
    plan: Option<Plan>,
    /// Held from reading the parameters to assigning them, so that threads do not lose each other's steps.
    turn: Mutex<()>,
}

impl Recording {
    pub fn new(
        mut trace: Trace,
        mut outputs: Vec<usize>,
        structure: Structure,
        device: &Device,
        options: &Options,
    ) -> Result<Self> {
        let created = std::mem::take(&mut trace.created);
        let lasting =
            std::mem::take(&mut trace.assigned).into_iter().filter(|(parameter, _)| !created.contains(parameter));
        let (assigned, values): (Vec<_>, Vec<_>) = lasting.unzip();
        outputs.extend(values);
        passes::share(&mut trace, &mut outputs);
        passes::prune(&mut trace, &outputs);
        let plan = device.gpu().map(|gpu| Plan::new(&trace, &outputs, gpu, options.fuse)).transpose()?;
        let (name, device) = (options.name.clone(), device.clone());
        Ok(Self { name, trace, outputs, assigned, structure, device, plan, turn: Mutex::default() })
    }

    pub fn replay<R: Tree>(&self, arguments: &[Tensor]) -> Result<R> {
        let _turn = lock(&self.turn);
        let inputs = self.trace.inputs.iter().map(|(_, origin)| match origin {
            // The plan was made for dense arguments.
            Origin::Argument(position) if !arguments[*position].is_contiguous() => arguments[*position].contiguous(),
            Origin::Argument(position) => Ok(arguments[*position].clone()),
            Origin::Parameter(parameter) => Ok(parameter.load()),
            Origin::Captured(tensor) => Ok(tensor.clone()),
        });
        let inputs = inputs.collect::<Result<Vec<_>>>().within(&self.name)?;
        let mut results = match (&self.plan, self.device.gpu()) {
            (Some(plan), Some(gpu)) => plan.run(&inputs, gpu, &self.device).within(&self.name)?,
            _ => self.interpret(inputs)?,
        };
        let values = results.split_off(self.outputs.len() - self.assigned.len());
        self.assigned.iter().zip(&values).for_each(|(parameter, value)| parameter.store(value));
        self.trace.switched.iter().for_each(|(switch, value)| switch.set(*value));
        self.device.tally().replays.add(1);
        self.structure.fill(results)
    }

    /// Runs the ops one by one, on the device of `inputs`.
    fn interpret(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut uses = vec![0; self.trace.types.len()];
        self.trace.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).for_each(|&value| uses[value] += 1);
        let mut values = vec![None; uses.len()];
        self.trace.inputs.iter().zip(inputs).for_each(|((value, _), input)| values[*value] = Some(input));
        let mut take = |values: &mut [Option<Tensor>], wanted: &[usize]| -> Vec<Tensor> {
            let take_one = |&value: &usize| {
                uses[value] -= 1;
                if uses[value] == 0 { values[value].take() } else { values[value].clone() }
            };
            wanted.iter().filter_map(take_one).collect()
        };
        for node in &self.trace.nodes {
            let inputs = take(&mut values, &node.inputs);
            let outputs = apply_shared(&node.op, &inputs.iter().collect::<Vec<_>>())?;
            node.outputs.iter().zip(outputs).for_each(|(&value, output)| values[value] = Some(output));
        }
        Ok(take(&mut values, &self.outputs))
    }
}
