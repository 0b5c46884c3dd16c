//! A lowered graph that is ready to run on an adapter: it takes its parameters' buffers, and assigns them.

use std::sync::Arc;

use bit_set::BitSet;
use rustc_hash::FxHashMap;

use super::lower::LoweredGraph;
use super::passes::Graph;
use crate::device::{Device, Executable, Fault, Faults, Gpu, InputBuffer};
use crate::error::Result;
use crate::program::Operand;
use crate::tensor::{Locked, Origin, Parameter, Storage, Tensor, Trace};

pub(super) struct Plan {
    pub executable: Executable,
    /// All that it reads or assigns, in the order of their ids.
    parameters: Vec<Parameter>,
    /// Where the executable's inputs come from. The first `assigned` are the parameters that it assigns.
    bound: Vec<Origin>,
    assigned: usize,
    /// The results and then the assigned values, each with the sources of faults that it depends on.
    outputs: Vec<(Operand, BitSet)>,
    /// The inputs that may carry faults, which are the first sources.
    carriers: Vec<Origin>,
    /// For each op that checks indices, its number as a source.
    checks: FxHashMap<usize, usize>,
}

impl Plan {
    pub fn new(LoweredGraph { graph, lowered, bound, results }: LoweredGraph, gpu: &Gpu) -> Result<Self> {
        let Graph { trace, outputs, assigned } = &graph;
        let is_constant = |origin: &Origin| matches!(origin, Origin::Captured(tensor) if matches!(tensor.storage(), Storage::Constant(_)));
        let (carried, carriers): (Vec<_>, Vec<_>) =
            trace.inputs.iter().filter(|(_, origin)| !is_constant(origin)).cloned().unzip();
        let mut checks = FxHashMap::default();
        for launch in lowered.launches().filter(|launch| launch.shader.checks_indices()) {
            let source = carriers.len() + checks.len();
            checks.entry(launch.op_indices[0]).or_insert(source);
        }
        let sources = sources(trace, &carried, &checks);
        let outputs = results.into_iter().zip(outputs.iter().map(|&output| sources[output].clone())).collect();
        let executable =
            gpu.prepare(lowered, |op_index| trace.nodes.get(op_index).map_or("contiguous", |node| node.op.name()))?;
        let mut parameters: Vec<_> = bound.iter().filter_map(Origin::parameter).cloned().collect();
        parameters.sort_by_key(Parameter::id);
        Ok(Self { executable, parameters, bound, assigned: assigned.len(), outputs, carriers, checks })
    }

    /// Gives all outputs, and assigns the parameters unless this or `check` fails. Only a device that verifies
    /// has a `check` that can fail, so nothing is donated there.
    pub fn run(
        &self,
        arguments: &[Tensor],
        (gpu, device): (&Gpu, &Device),
        check: impl FnOnce(&[Tensor]) -> Result<()>,
    ) -> Result<Vec<Tensor>> {
        // Locked from the count of their owners until the store, so no thread gets a value that is being overwritten.
        let mut locked: Vec<_> = self.parameters.iter().map(Parameter::lock).collect();
        locked.iter_mut().try_for_each(Locked::allocate)?;
        let inputs = self.bound.iter().enumerate().filter_map(|(position, origin)| {
            let tensor = self.tensor(origin, arguments, &locked);
            let Storage::Buffer(buffer, _) = tensor.storage() else { return tensor.check_loaded().err().map(Err) };
            let is_sole_owner = |parameter| locked[self.position(parameter)].is_sole_owner();
            let may_donate = position < self.assigned && gpu.target.in_place && !gpu.verifies;
            Some(Ok(InputBuffer { buffer, is_donated: may_donate && origin.parameter().is_some_and(is_sole_owner) }))
        });
        let run = gpu.run(&self.executable, &inputs.collect::<Result<Vec<_>>>()?)?;

        // An output carries only the faults that running eagerly would have given it.
        let inherited = self.carriers.iter().enumerate().flat_map(|(source, origin)| {
            self.tensor(origin, arguments, &locked).faults().iter().map(move |fault| (source, fault))
        });
        let mut faults = FxHashMap::<u64, (&Arc<Fault>, BitSet)>::default();
        for (source, fault) in
            inherited.chain(run.faults.iter().map(|(op_index, fault)| (self.checks[op_index], fault)))
        {
            faults.entry(fault.id).or_insert((fault, BitSet::new())).1.insert(source);
        }
        let results = self.outputs.iter().zip(run.results).map(|((operand, sources), buffer)| {
            let faults =
                Faults::join(faults.values().filter(|(_, from)| !from.is_disjoint(sources)).map(|(fault, _)| *fault));
            Tensor::assemble(operand.ty(), Storage::Buffer(buffer, operand.layout.clone()), faults, device)
        });
        let results: Vec<_> = results.collect();
        check(&results)?;
        let assigned = self.bound.iter().filter_map(Origin::parameter).zip(&results[results.len() - self.assigned..]);
        assigned.for_each(|(parameter, value)| locked[self.position(parameter)].store(value));
        Ok(results)
    }

    fn position(&self, parameter: &Parameter) -> usize {
        self.parameters.partition_point(|other| other.id() < parameter.id())
    }

    fn tensor<'a>(&self, origin: &'a Origin, arguments: &'a [Tensor], locked: &'a [Locked]) -> &'a Tensor {
        match origin {
            Origin::Argument(position) => &arguments[*position],
            Origin::Parameter(parameter) => &locked[self.position(parameter)].value,
            Origin::Captured(tensor) => tensor,
        }
    }
}

/// For each value, the sources of faults that it depends on.
fn sources(trace: &Trace, carried: &[usize], checks: &FxHashMap<usize, usize>) -> Vec<BitSet> {
    let mut sources = vec![BitSet::new(); trace.types.len()];
    carried.iter().enumerate().for_each(|(source, &value)| _ = sources[value].insert(source));
    for (op_index, node) in trace.nodes.iter().enumerate() {
        let mut all = BitSet::new();
        all.extend(checks.get(&op_index).copied());
        node.inputs.iter().for_each(|&input| all.union_with(&sources[input]));
        node.outputs.iter().for_each(|&output| sources[output].clone_from(&all));
    }
    sources
}
