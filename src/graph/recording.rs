//! A simplified trace that can run again: it gathers its inputs, runs, and assigns its parameters.

use super::passes::Graph;
use super::plan::Plan;
use crate::device::Device;
use crate::error::{Result, Within, error};

use crate::tensor::{Origin, Tensor, apply_shared, journal};
use crate::tree::{Structure, Tree};

pub(super) struct Recording {
    graph: Graph,
    structure: Structure,
    device: Device,
    /// `None` on the host.
    plan: Option<Plan>,
}

impl Recording {
    pub fn new(graph: Graph, structure: Structure, device: &Device, fuse: bool) -> Result<Self> {
        let plan = device.gpu().map(|gpu| Plan::new(&graph, gpu, fuse)).transpose()?;
        Ok(Self { graph, structure, device: device.clone(), plan })
    }

    pub fn kernels(&self) -> Vec<String> {
        self.plan.iter().flat_map(|plan| plan.executable.kernels()).collect()
    }

    pub fn replay<R: Tree>(&self, name: &str, arguments: &[Tensor]) -> Result<R> {
        let Graph { trace, outputs, assigned } = &self.graph;
        journal::check_thread(arguments).within(name)?;

        let inputs = trace.inputs.iter().map(|(_, origin)| match origin {
            // The plan was made for dense arguments.
            Origin::Argument(position) if !arguments[*position].is_contiguous() => arguments[*position].contiguous(),
            Origin::Argument(position) => Ok(arguments[*position].clone()),
            Origin::Parameter(parameter) => Ok(parameter.load()),
            Origin::Captured(tensor) => Ok(tensor.clone()),
        });
        let inputs = inputs.collect::<Result<Vec<_>>>().within(name)?;
        let mut results = match (&self.plan, self.device.gpu()) {
            (Some(plan), Some(gpu)) => {
                let results = plan.run(&inputs, gpu, &self.device).within(name)?;
                if gpu.verifies {
                    self.verify(inputs, &results)?;
                }
                results
            }
            _ => self.interpret(inputs)?,
        };
        let values = results.split_off(outputs.len() - assigned.len());
        assigned.iter().zip(&values).for_each(|(parameter, value)| parameter.store(value));
        trace.switched.iter().for_each(|(switch, value)| switch.set(*value));
        self.device.tally().replays.add(1);
        self.structure.fill(results)
    }

    /// Runs the ops singly, which checks each against the host, and compares the plan's results with theirs.
    fn verify(&self, inputs: Vec<Tensor>, results: &[Tensor]) -> Result<()> {
        let wanted = self.interpret(inputs)?;
        for node in &self.graph.trace.nodes {
            let made = self
                .graph
                .outputs
                .iter()
                .zip(results.iter().zip(&wanted))
                .filter(|(value, _)| node.outputs.contains(value));
            for (_, (got, want)) in made {
                if let Some(difference) = got.difference(want)? {
                    let types = self.graph.describe(&node.inputs);
                    let error =
                        error!(Verification, "on inputs {types}, the replay differs from single ops: {difference}");
                    return Err(error).within(node.op.name());
                }
            }
        }
        Ok(())
    }

    /// Runs the ops one by one, on the device of `inputs`.
    fn interpret(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let Graph { trace, outputs, .. } = &self.graph;
        let mut uses = vec![0; trace.types.len()];
        trace.nodes.iter().flat_map(|node| &node.inputs).chain(outputs).for_each(|&value| uses[value] += 1);
        let mut values = vec![None; uses.len()];
        trace.inputs.iter().zip(inputs).for_each(|((value, _), input)| values[*value] = Some(input));
        let mut take = |values: &mut [Option<Tensor>], wanted: &[usize]| -> Vec<Tensor> {
            let take_one = |&value: &usize| {
                uses[value] -= 1;
                if uses[value] == 0 { values[value].take() } else { values[value].clone() }
            };
            wanted.iter().filter_map(take_one).collect()
        };
        for node in &trace.nodes {
            let inputs = take(&mut values, &node.inputs);
            let outputs = apply_shared(&node.op, &inputs.iter().collect::<Vec<_>>())?;
            node.outputs.iter().zip(outputs).for_each(|(&value, output)| values[value] = Some(output));
        }
        Ok(take(&mut values, outputs))
    }
}
