//! A whole trace lowered into one program, for a device with an adapter.

use std::sync::Arc;

use bit_set::BitSet;
use rustc_hash::FxHashMap;

use super::passes::Graph;
use crate::device::{Device, Executable, Fault, Faults, Gpu};
use crate::error::{Result, Within};
use crate::layout::Layout;
use crate::program::{Lowered, Operand, Program, Target};
use crate::tensor::{Origin, Storage, Tensor, Trace};

pub(super) struct Plan {
    pub executable: Executable,
    /// The inputs whose buffers the executable takes.
    bound: Vec<usize>,
    outputs: Vec<(Operand, BitSet)>,
    /// The inputs that may carry faults, which are the first sources of faults.
    carriers: Vec<usize>,
    /// For each op that checks indices, its number as a source.
    checks: FxHashMap<usize, usize>,
}

/// The lowered program of `graph`, the inputs whose buffers it takes, and its results.
pub(super) fn lower(graph: &Graph, target: &Target, fuse: bool) -> Result<(Lowered, Vec<usize>, Vec<Operand>)> {
    let Graph { trace, outputs, .. } = graph;
    let mut program = Program::new(target);
    let (mut values, mut bound) = (FxHashMap::default(), Vec::new());
    let mut captured = FxHashMap::default();
    for (position, (value, origin)) in trace.inputs.iter().enumerate() {
        let ty = &trace.types[*value];
        let mut bind = |bytes| {
            bound.push(position);
            program.input(bytes)
        };
        let operand = match origin {
            Origin::Captured(tensor) if !matches!(tensor.storage(), Storage::Host(_)) => {
                tensor.operand(|buffer| *captured.entry(Arc::as_ptr(buffer)).or_insert_with(|| bind(buffer.bytes)))?
            }
            _ => {
                // A replay makes its arguments dense, which a broadcast one may be too large for.
                target.check_buffer(ty)?;
                Operand { backing: bind(ty.bytes()), dtype: ty.dtype, layout: Layout::dense(&ty.shape) }
            }
        };
        values.insert(*value, operand);
    }
    for (op_index, node) in trace.nodes.iter().enumerate() {
        program.op_index = op_index;
        let inputs: Vec<_> = node.inputs.iter().map(|input| values[input].clone()).collect();
        let types: Vec<_> = node.outputs.iter().map(|&output| trace.types[output].clone()).collect();
        let results = node.op.lower(&mut program, &inputs, &types).within(node.op.name())?;
        values.extend(node.outputs.iter().copied().zip(results));
    }
    // What is stored here belongs to no op.
    program.op_index = trace.nodes.len();
    let results = outputs.iter().map(|output| program.stored(&values[output])).collect::<Result<Vec<_>>>()?;
    Ok((program.finish(&results, fuse)?, bound, results))
}

impl Plan {
    pub fn new(graph: &Graph, gpu: &Gpu, fuse: bool) -> Result<Self> {
        let Graph { trace, outputs, .. } = graph;
        let (lowered, bound, results) = lower(graph, &gpu.target, fuse)?;
        let is_constant = |origin: &Origin| matches!(origin, Origin::Captured(tensor) if matches!(tensor.storage(), Storage::Constant(_)));
        let carriers: Vec<_> = (0..trace.inputs.len()).filter(|&input| !is_constant(&trace.inputs[input].1)).collect();
        let mut checks = FxHashMap::default();
        for launch in lowered.launches.iter().filter(|launch| launch.shader.checks_indices()) {
            let source = carriers.len() + checks.len();
            checks.entry(launch.op_indices[0]).or_insert(source);
        }
        let sources = sources(trace, &carriers, &checks);
        let outputs = results.into_iter().zip(outputs.iter().map(|&output| sources[output].clone())).collect();
        let executable =
            gpu.prepare(lowered, |op_index| trace.nodes.get(op_index).map_or("contiguous", |node| node.op.name()))?;
        Ok(Self { executable, bound, outputs, carriers, checks })
    }

    pub fn run(&self, inputs: &[Tensor], gpu: &Gpu, device: &Device) -> Result<Vec<Tensor>> {
        let buffers = self.bound.iter().filter_map(|&input| match inputs[input].storage() {
            Storage::Buffer(buffer, _) => Some(buffer),
            _ => None,
        });
        let run = gpu.run(&self.executable, &buffers.collect::<Vec<_>>())?;
        gpu.submit()?;

        // An output carries only the faults that running eagerly would have given it.
        let inherited = self
            .carriers
            .iter()
            .enumerate()
            .flat_map(|(source, &input)| inputs[input].faults().iter().map(move |fault| (source, fault)));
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
        Ok(results.collect())
    }
}

/// For each value, the sources of faults that it depends on.
fn sources(trace: &Trace, carriers: &[usize], checks: &FxHashMap<usize, usize>) -> Vec<BitSet> {
    let mut sources = vec![BitSet::new(); trace.types.len()];
    carriers.iter().enumerate().for_each(|(source, &input)| _ = sources[trace.inputs[input].0].insert(source));
    for (op_index, node) in trace.nodes.iter().enumerate() {
        let mut all = BitSet::new();
        all.extend(checks.get(&op_index).copied());
        node.inputs.iter().for_each(|&input| all.union_with(&sources[input]));
        node.outputs.iter().for_each(|&output| sources[output].clone_from(&all));
    }
    sources
}
