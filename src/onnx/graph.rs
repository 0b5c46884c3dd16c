//! A graph as it runs: functions are inlined, and values are numbered across the whole model, subgraphs included.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::value::OnnxValue;
use crate::error::{Result, ensure};
use crate::layout::TensorType;

pub(super) type ValueId = usize;

/// One number or string is a list of one.
pub(super) enum Attribute {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
    Tensor(OnnxValue),
    Graph(OnnxGraph),
}

#[derive(Default)]
pub(super) struct OnnxNode {
    pub operator: &'static str,
    /// The version of the operator set.
    pub version: i64,
    /// Its name, or else that of its first output.
    pub name: String,
    /// `None` is an optional one that is left out.
    pub inputs: Vec<Option<ValueId>>,
    /// `None` is one that nothing reads.
    pub outputs: Vec<Option<ValueId>>,
    pub attributes: Vec<(String, Attribute)>,
    /// The values that no later node reads.
    pub last_uses: Vec<ValueId>,
}

#[derive(Default)]
pub(super) struct OnnxGraph {
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// What the file declares of each output, with 0 for a dynamic size.
    pub output_types: Vec<Option<TensorType>>,
    pub nodes: Vec<OnnxNode>,
}

impl OnnxNode {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, attribute)| attribute)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attribute::Ints(ints) = self.attribute(name)? { ints.first().copied() } else { None }
    }

    pub fn input(&self, position: usize) -> Option<ValueId> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn results(&self) -> impl Iterator<Item = ValueId> {
        self.outputs.iter().flatten().copied()
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &OnnxGraph> {
        self.attributes.iter().filter_map(|(_, attribute)| match attribute {
            Attribute::Graph(graph) => Some(graph),
            _ => None,
        })
    }

    fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut OnnxGraph> {
        self.attributes.iter_mut().filter_map(|(_, attribute)| match attribute {
            Attribute::Graph(graph) => Some(graph),
            _ => None,
        })
    }

    /// Its inputs, and all that its subgraphs read.
    pub fn reads(&self) -> Vec<ValueId> {
        self.inputs.iter().flatten().copied().chain(self.subgraphs().flat_map(OnnxGraph::reads)).collect()
    }
}

impl OnnxGraph {
    pub fn reads(&self) -> Vec<ValueId> {
        self.nodes.iter().flat_map(OnnxNode::reads).chain(self.outputs.iter().copied()).collect()
    }

    /// Each node in the order of running, after those of its subgraphs.
    pub fn all_nodes(&self) -> Vec<&OnnxNode> {
        self.nodes.iter().flat_map(|node| node.subgraphs().flat_map(Self::all_nodes).chain([node])).collect()
    }

    /// Changes this graph, and then each of the subgraphs that it has by then.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        change(self)?;
        self.nodes.iter_mut().flat_map(OnnxNode::subgraphs_mut).try_for_each(|graph| graph.rewrite(change))
    }

    /// For each value that a node here computes, that node's position.
    pub fn producers(&self) -> FxHashMap<ValueId, usize> {
        self.nodes.iter().enumerate().flat_map(|(at, node)| node.results().map(move |id| (id, at))).collect()
    }

    /// Kahn's topological sort, which keeps an order that is right already. Converters append nodes out of order.
    pub fn sort(&mut self) -> Result<()> {
        let (producers, count) = (self.producers(), self.nodes.len());
        let (mut waits, mut readers) = (vec![0; count], vec![Vec::new(); count]);
        for (at, node) in self.nodes.iter().enumerate() {
            for &producer in node.reads().iter().filter_map(|id| producers.get(id)) {
                waits[at] += 1;
                readers[producer].push(at);
            }
        }
        let mut ready: BinaryHeap<_> = (0..count).filter(|&at| waits[at] == 0).map(Reverse).collect();
        let mut sorted = Vec::with_capacity(count);
        while let Some(Reverse(at)) = ready.pop() {
            sorted.push(std::mem::take(&mut self.nodes[at]));
            for &reader in &readers[at] {
                waits[reader] -= 1;
                ready.extend((waits[reader] == 0).then_some(Reverse(reader)));
            }
        }
        let stuck = waits.iter().position(|&waits| waits > 0).map(|at| &self.nodes[at].name);
        ensure!(
            stuck.is_none(),
            Format,
            "the graph has a cycle, which node {:?} waits for",
            stuck.unwrap_or(&"".into())
        );
        self.nodes = sorted;
        Ok(())
    }

    /// Copy propagation. `sources` has the value behind each `Identity` of the graphs around this one.
    pub fn remove_identities(&mut self, sources: &mut FxHashMap<ValueId, ValueId>) {
        let source = |sources: &FxHashMap<_, _>, id: &mut ValueId| *id = sources.get(id).copied().unwrap_or(*id);
        self.nodes.retain_mut(|node| {
            node.inputs.iter_mut().flatten().for_each(|id| source(sources, id));
            let ("Identity", &[Some(input)], &[Some(output)]) = (node.operator, &node.inputs[..], &node.outputs[..])
            else {
                return true;
            };
            sources.insert(output, input);
            false
        });
        self.outputs.iter_mut().for_each(|id| source(sources, id));
    }

    /// Liveness analysis: removes the nodes and outputs that nothing reads, and notes where each value is read last.
    pub fn prune(&mut self) {
        let own: FxHashSet<_> = self.producers().into_keys().chain(self.inputs.iter().copied()).collect();
        let mut live: FxHashSet<_> = self.outputs.iter().copied().collect();
        self.nodes.reverse();
        self.nodes.retain_mut(|node| {
            node.outputs.iter_mut().for_each(|output| *output = output.filter(|id| live.contains(id)));
            let is_live = node.results().next().is_some();
            if is_live {
                node.subgraphs_mut().for_each(Self::prune);
                node.last_uses = node.reads().into_iter().filter(|&id| live.insert(id) && own.contains(&id)).collect();
            }
            is_live
        });
        self.nodes.reverse();
    }
}
