//! A simplified trace that can run again: it gathers its inputs, runs, and assigns its parameters.

use std::sync::OnceLock;

use super::lower::{LoweredGraph, Terms, views};
use super::passes::Graph;
use super::plan::Plan;
use crate::device::{Device, Gpu};
use crate::error::{ErrorKind, Result, Within, error};
use crate::tensor::{Origin, Storage, Tensor, journal};
use crate::tree::{Structure, Tree};

pub(super) struct Recording {
    graph: Graph,
    structure: Structure,
    device: Device,
    terms: Terms,
    /// For arguments that are laid out as the recorded ones were. `None` on the host.
    plan: Option<Plan>,
    /// For compact arguments, if a recorded one was a view. It is made when it is first needed.
    compact_plan: OnceLock<Plan>,
}

impl Recording {
    pub fn new(graph: &Graph, structure: Structure, device: &Device, terms: Terms) -> Result<Self> {
        let plan =
            device.gpu().map(|gpu| Plan::new(LoweredGraph::new(graph, &gpu.target, &terms)?, gpu)).transpose()?;
        let graph = graph.simplified(plan.is_none());
        Ok(Self { graph, structure, device: device.clone(), terms, plan, compact_plan: OnceLock::new() })
    }

    pub fn kernels(&self) -> Vec<String> {
        self.plan.iter().flat_map(|plan| plan.executable.kernels()).collect()
    }

    pub fn replay<R: Tree>(&self, name: &str, arguments: &[Tensor]) -> Result<R> {
        let Graph { trace, outputs, assigned } = &self.graph;
        journal::check_thread(arguments).within(name)?;
        let mut results = match self.plan.as_ref().zip(self.device.gpu()) {
            Some((plan, gpu)) => self.run(plan, gpu, name, arguments)?,
            None => self.graph.interpret_and_assign(arguments)?,
        };
        results.truncate(outputs.len() - assigned.len());
        trace.switched.iter().for_each(|(switch, value)| switch.set(*value));
        self.device.tally().replays.add(1);
        self.structure.fill(results)
    }

    fn run(&self, plan: &Plan, gpu: &Gpu, name: &str, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        // The value of a blank parameter has no buffer to bind.
        let stored =
            |x: &Tensor| if matches!(x.storage(), Storage::Constant(_)) { x.contiguous() } else { Ok(x.clone()) };
        let mut arguments = arguments.iter().map(stored).collect::<Result<Vec<_>>>().within(name)?;
        let mut plan = plan;
        if views(&arguments) != self.terms.views {
            plan = self.compact_plan(plan, gpu).within(name)?;
            for (_, origin) in &self.graph.trace.inputs {
                if let Origin::Argument(position) = *origin
                    && arguments[position].view().is_some()
                {
                    arguments[position] = arguments[position].contiguous().within(name)?;
                }
            }
        }
        // Verification runs the ops singly, which checks each against the host, and compares the plan with them.
        let wanted = gpu.verifies.then(|| self.graph.interpret(&arguments)).transpose()?;
        let check = |results: &[Tensor]| wanted.map_or(Ok(()), |wanted| self.compare(results, &wanted));
        let results = plan.run(&arguments, (gpu, &self.device), check);
        let results = results.or_else(|error| {
            if error.kind() == ErrorKind::Verification { Err(error) } else { Err(error).within(name) }
        })?;
        // The parameters have changed, so the step has not failed if its work has to wait for room.
        gpu.submit()
            .or_else(|error| if error.kind() == ErrorKind::OutOfMemory { Ok(()) } else { Err(error) })
            .within(name)?;
        Ok(results)
    }

    fn compact_plan<'a>(&'a self, recorded: &'a Plan, gpu: &Gpu) -> Result<&'a Plan> {
        if self.terms.views.iter().all(Option::is_none) {
            return Ok(recorded);
        }
        if let Some(plan) = self.compact_plan.get() {
            return Ok(plan);
        }
        let terms = Terms { views: Vec::new(), ..self.terms };
        let plan = Plan::new(LoweredGraph::new(&self.graph, &gpu.target, &terms)?, gpu)?;
        Ok(self.compact_plan.get_or_init(|| plan))
    }

    fn compare(&self, results: &[Tensor], wanted: &[Tensor]) -> Result<()> {
        for node in &self.graph.trace.nodes {
            let made = self
                .graph
                .outputs
                .iter()
                .zip(results.iter().zip(wanted))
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
}
