//! A whole graph lowered into one program, with as much sharing and fusion as its memory allows.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::passes::Graph;
use crate::error::{Result, Within};
use crate::layout::Layout;
use crate::program::{Fusion, Lowered, Operand, Program, Target};
use crate::tensor::{Origin, Storage, Tensor};

/// For each argument that is a view, its layout and the size of its buffer.
pub(super) type Views = Vec<Option<(Layout, u64)>>;

pub(super) fn views(arguments: &[Tensor]) -> Views {
    arguments.iter().map(|argument| argument.view().map(|(layout, bytes)| (layout.clone(), bytes))).collect()
}

/// What a graph is lowered for.
#[derive(Clone, Default)]
pub(super) struct Terms {
    pub is_unfused: bool,
    /// An argument that is not listed is compact.
    pub views: Views,
    /// The [overshoot](Lowered::overshoot) of the call that was recorded, which a replay must not exceed.
    pub overshoot: Option<u64>,
}

/// Whether ops share equal results and dense copies, and how far maps fuse: fastest first. Either can keep a value alive
/// for longer than it was eagerly, and the last is the eager program again.
const STRATEGIES: [(bool, Fusion); 4] = [
    (true, Fusion::AcrossOps { slack: 16 << 10 }),
    (true, Fusion::AcrossOps { slack: 0 }),
    (false, Fusion::AcrossOps { slack: 0 }),
    (false, Fusion::WithinOps),
];

pub(super) struct LoweredGraph {
    /// The graph as it was lowered, whose nodes the launches number.
    pub graph: Graph,
    pub lowered: Lowered,
    /// Where the program's inputs come from. The first are the assigned parameters, which may donate.
    pub bound: Vec<Origin>,
    pub results: Vec<Operand>,
}

impl LoweredGraph {
    /// The fastest program that needs no more memory than the recorded call did, or else the leanest.
    pub fn new(graph: &Graph, target: &Target, terms: &Terms) -> Result<Self> {
        let lower = |(shares, fusion)| {
            Self::with(graph, target, &terms.views, shares, if terms.is_unfused { Fusion::Off } else { fusion })
        };
        let mut best = lower(STRATEGIES[0])?;
        for &strategy in &STRATEGIES[1..] {
            if terms.overshoot.is_none_or(|most| best.lowered.overshoot <= most) {
                break;
            }
            let other = lower(strategy)?;
            if other.lowered.overshoot < best.lowered.overshoot {
                best = other;
            }
        }
        Ok(best)
    }

    fn with(graph: &Graph, target: &Target, views: &Views, shares: bool, fusion: Fusion) -> Result<Self> {
        let graph = graph.simplified(shares);
        let Graph { trace, outputs, assigned } = &graph;
        let mut program = Program::new(target);
        let mut bound: Vec<_> = assigned.iter().cloned().map(Origin::Parameter).collect();
        let donors: FxHashMap<_, _> = assigned.iter().map(|one| (one.id(), program.donor(one.ty()))).collect();
        let (mut values, mut captured) = (FxHashMap::default(), FxHashMap::default());
        for (value, origin) in &trace.inputs {
            let ty = &trace.types[*value];
            let mut bind = |bytes| {
                bound.push(origin.clone());
                program.input(bytes)
            };
            let dense = |backing| Operand { backing, dtype: ty.dtype, layout: Layout::dense(&ty.shape) };
            let operand = match origin {
                Origin::Captured(tensor) if matches!(tensor.storage(), Storage::Buffer(..) | Storage::Constant(_)) => {
                    tensor
                        .operand(|buffer| *captured.entry(Arc::as_ptr(buffer)).or_insert_with(|| bind(buffer.bytes)))?
                }
                Origin::Parameter(parameter) if let Some(&donor) = donors.get(&parameter.id()) => dense(donor),
                Origin::Argument(position) if let Some(Some((layout, bytes))) = views.get(*position) => {
                    dense(bind(*bytes)).with_layout(layout.clone())
                }
                _ => {
                    target.check_buffer(ty)?;
                    dense(bind(ty.bytes()))
                }
            };
            values.insert(*value, operand);
        }
        for (op_index, node) in trace.nodes.iter().enumerate() {
            program.begin_op(op_index, shares);
            let inputs: Vec<_> = node.inputs.iter().map(|input| values[input].clone()).collect();
            let types: Vec<_> = node.outputs.iter().map(|&output| trace.types[output].clone()).collect();
            let results = node.op.lower(&mut program, &inputs, &types).within(node.op.name())?;
            program.end_op(&results);
            values.extend(node.outputs.iter().copied().zip(results));
        }
        // What is stored here belongs to no op.
        program.begin_op(trace.nodes.len(), shares);
        let results = outputs.iter().map(|output| program.stored(&values[output])).collect::<Result<Vec<_>>>()?;
        Ok(Self { lowered: program.finish(&results, fusion)?, graph, bound, results })
    }
}
