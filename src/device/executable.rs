//! A lowered program with its pipelines built and its grids laid out: all that can be done before buffers are known.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::ledger::Label;
use super::pipelines::{Pipeline, Pipelines};
use crate::error::{Result, Within};
use crate::program::{BufferRange, Command, Grid, Launch, Lowered, MAX_GRID};
use crate::wgsl::ParamsHeader;

pub(crate) struct Executable {
    pub(super) commands: Vec<Command<Vec<Dispatch>>>,
    /// By slot.
    pub(super) labels: Vec<Label>,
    /// The slot of each result.
    pub(super) results: Vec<usize>,
}

impl Executable {
    pub(super) fn new<'a>(
        Lowered { commands, slots, results, .. }: Lowered,
        pipelines: &Pipelines,
        submit_work: u64,
        name: impl Fn(usize) -> &'a str,
    ) -> Result<Self> {
        let mut built = pipelines.get(commands.iter().filter_map(Command::work).map(|launch| &launch.shader));
        built.reverse();
        let mut split = |launch: Launch| {
            let op = name(launch.op_indices[0]);
            let checked_op = launch.shader.checks_indices().then(|| Arc::from(op));
            let pipeline = built.remove(built.len() - 1).within(op)?;
            let parts = Dispatch::split(&launch, &pipeline, submit_work);
            Ok(parts.map(|part| Dispatch { checked_op: checked_op.clone(), ..part }).collect())
        };
        let commands = commands.into_iter().map(|command| command.try_map(&mut split)).collect::<Result<_>>()?;
        let mut labels = Vec::with_capacity(slots.len());
        for of_op in slots.chunk_by(|a, b| a.op_index == b.op_index) {
            let op = Arc::<str>::from(name(of_op[0].op_index));
            labels.extend(of_op.iter().map(|slot| Label { op: op.clone(), ty: slot.ty.clone(), fit: slot.fit }));
        }
        Ok(Self { commands, labels, results })
    }

    /// The distinct names, in the order of their first dispatches.
    pub fn kernels(&self) -> impl Iterator<Item = String> {
        let mut seen = FxHashSet::default();
        let names =
            self.commands.iter().filter_map(Command::work).flatten().map(|dispatch| &dispatch.pipeline.source.name);
        names.filter(move |name| seen.insert(*name)).cloned()
    }
}

#[derive(Clone)]
pub(super) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    pub ranges: SmallVec<[BufferRange; 4]>,
    pub params: SmallVec<[u32; 24]>,
    pub grid: [u32; 3],
    pub work: u64,
    pub bytes: u64,
    /// The op that it came from, and that op's name if it checks indices.
    pub op_index: usize,
    pub checked_op: Option<Arc<str>>,
}

impl Dispatch {
    /// One dispatch for `launch`, or several if it is too much work for one submit.
    pub fn split(launch: &Launch, pipeline: &Arc<Pipeline>, submit_work: u64) -> impl Iterator<Item = Self> {
        let (all, threads) =
            if let Grid::Linear { groups, threads } = launch.grid { (groups, threads) } else { (1, 0) };
        let parts = launch.work.div_ceil(submit_work).clamp(1, all.into());
        let per_part = all.div_ceil(parts as u32);
        (0..all).step_by(per_part as usize).map(move |first_group| {
            let groups = per_part.min(all - first_group);
            let rows = groups.div_ceil(MAX_GRID);
            let grid_width = groups.div_ceil(rows);
            let mut params = launch.params.clone();
            ParamsHeader { first_group, end_group: first_group + groups, grid_width, threads }.write(&mut params);
            Self {
                pipeline: pipeline.clone(),
                ranges: launch.ranges.clone(),
                params,
                grid: if let Grid::Given(grid) = launch.grid { grid } else { [grid_width, rows, 1] },
                work: launch.work / parts,
                bytes: launch.bytes / parts,
                op_index: launch.op_indices[0],
                checked_op: None,
            }
        })
    }
}
