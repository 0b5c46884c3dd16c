//! The memory plan: a slot has a buffer from its first use to its last, and a map is stored over an input that dies.

use super::group::FusionGroup;
use super::liveness::{Change, Liveness, Task, Work};
use super::{Backing, Launch, Map, Operand, Ownership, Slot, Target};
use crate::error::Result;
use crate::layout::Layout;
use crate::wgsl::Snippet;

/// The size of the buffer that holds `bytes`. With four classes to each doubling, at most a fifth of it is wasted.
pub(crate) fn size_class(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 8).max(256))
}

/// How closely a buffer fits its tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// It has the [`size_class`], so that the pool can use it again for other tensors.
    Class,
    /// It wastes next to nothing, for weights that stay.
    Exact,
}

impl Fit {
    /// The size of the buffer that holds `bytes`.
    pub fn size(self, bytes: u64) -> u64 {
        match self {
            Self::Class => size_class(bytes),
            Self::Exact => bytes.max(1).next_multiple_of(256),
        }
    }
}

/// One instruction of a finished program, on slots. `W` is the work of a kernel.
pub(crate) enum Command<W> {
    Allocate(usize),
    /// `to` takes over the buffer of `from`. If that is an input that was not donated, `to` gets a new one instead, and
    /// the `Copy` commands that follow fill it. So one plan serves both cases.
    Inherit {
        from: usize,
        to: usize,
    },
    Copy {
        from: usize,
        work: W,
    },
    Run(W),
    /// It does nothing to an input that was not donated.
    Free(usize),
}

impl<W> Command<W> {
    pub fn work(&self) -> Option<&W> {
        if let Self::Copy { work, .. } | Self::Run(work) = self { Some(work) } else { None }
    }

    /// The same command, with the work that `change` makes of its own.
    pub fn try_map<V>(self, change: impl FnOnce(W) -> Result<V>) -> Result<Command<V>> {
        Ok(match self {
            Self::Allocate(slot) => Command::Allocate(slot),
            Self::Inherit { from, to } => Command::Inherit { from, to },
            Self::Copy { from, work } => Command::Copy { from, work: change(work)? },
            Self::Run(work) => Command::Run(change(work)?),
            Self::Free(slot) => Command::Free(slot),
        })
    }
}

/// A finished program. Its first slots are its inputs.
pub(crate) struct Lowered {
    pub commands: Vec<Command<Launch>>,
    pub slots: Vec<Slot>,
    /// The slot of each result.
    pub results: Vec<usize>,
    /// How many more bytes it holds at its peak than at its end.
    pub overshoot: u64,
}

impl Lowered {
    pub(super) fn new(tasks: Vec<Task>, slots: Vec<Slot>, results: Vec<usize>, target: &Target) -> Result<Self> {
        let mut memory = Liveness::new(&tasks, &slots);
        let mut commands: Vec<_> = memory.start().freed.into_iter().map(Command::Free).collect();
        for task in tasks {
            let Change { allocated, inherited, freed } = memory.advance(&task);
            commands.extend(allocated.into_iter().map(Command::Allocate));
            for &(from, to) in &inherited {
                commands.push(Command::Inherit { from, to });
                if slots[from].ownership == Ownership::Donor {
                    let copy = [copy(from, to, &slots)];
                    let launches = FusionGroup::new(copy.iter(), |_, _| true, &slots, target).launches()?;
                    commands.extend(launches.into_iter().map(|work| Command::Copy { from, work }));
                }
            }
            match task.work {
                Work::Launch(launch) => commands.push(Command::Run(launch)),
                // A copy onto itself is no work, so a scatter or a slice update touches only what it changes.
                Work::Group(maps) if !inherited.is_empty() && matches!(&maps[..], [map] if map.is_copy()) => {}
                Work::Group(maps) => {
                    let group = FusionGroup::new(maps.iter(), |slot, _| task.written.contains(&slot), &slots, target);
                    commands.extend(group.in_place(&inherited).launches()?.into_iter().map(Command::Run));
                }
            }
            commands.extend(freed.into_iter().map(Command::Free));
        }
        commands.extend(memory.end().allocated.into_iter().map(Command::Allocate));
        Ok(Self { commands, results, overshoot: (memory.peak - memory.live) as u64, slots })
    }

    /// The launches that run when every donation is made.
    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.commands.iter().filter_map(|command| if let Command::Run(launch) = command { Some(launch) } else { None })
    }
}

/// The map that copies the bits of `from`, as the elements of `to`.
fn copy(from: usize, to: usize, slots: &[Slot]) -> Map {
    let Slot { ty, op_index, .. } = &slots[to];
    let (dtype, count) = (ty.dtype.bits(), ty.count());
    let input = Operand { backing: Backing::Slot(from), dtype, layout: Layout::dense(&[count]) };
    let (snippet, inputs) = (Snippet::of("copy", dtype), [input].into_iter().collect());
    Map { snippet, inputs, output: to, dtype, count, op_index: *op_index }
}
