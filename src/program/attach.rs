//! Epilogue and prologue fusion: moves a fusion group into the kernel that makes its input, or that reads its result.

use smallvec::SmallVec;

use super::group::FusionGroup;
use super::launch::Fusible;
use super::liveness::{Task, Work};
use super::{Fusion, Launch, Map, Ownership, Slot, Target};
use crate::wgsl::{Binding, ParamsHeader, Shader};

/// The greatest weight of a group inside a kernel, which inlines it at each access. A loop weighs more.
const MAX_WEIGHT: usize = 11;
/// The most buffers that such a group adds.
const MAX_BUFFERS: usize = 6;
/// How many tasks may lie between the two, where joining them keeps more memory alive meanwhile.
const NEAR: usize = 4;

pub(super) fn attach(tasks: Vec<Task>, slots: &[Slot], target: &Target, fusion: Fusion) -> Vec<Task> {
    let Fusion::AcrossOps { slack } = fusion else { return tasks };
    let is_fusible = |task: &Task| matches!(&task.work, Work::Launch(launch) if launch.fusible.is_some());
    if tasks.len() < 2 || !tasks.iter().any(is_fusible) {
        return tasks;
    }
    let mut users = vec![SmallVec::new(); slots.len()];
    for (number, task) in tasks.iter().enumerate() {
        task.slots.iter().for_each(|&slot| users[slot].push(number));
    }
    let tasks = tasks.into_iter().map(Some).collect();
    let mut attacher = Attacher { tasks, users, slots, target, may_grow: slack > 0 };
    for group in 0..attacher.tasks.len() {
        if attacher.as_epilogue(group).is_none() {
            attacher.as_prologue(group);
        }
    }
    attacher.tasks.into_iter().flatten().collect()
}

struct Attacher<'a> {
    tasks: Vec<Option<Task>>,
    /// For each slot, the tasks that use it, in order.
    users: Vec<SmallVec<[usize; 4]>>,
    slots: &'a [Slot],
    target: &'a Target,
    /// Whether an epilogue may store more bytes than its kernel did.
    may_grow: bool,
}

impl Attacher<'_> {
    /// A group that is light, and that would not have updated a parameter in place.
    fn light_group(&self, number: usize) -> Option<(&Task, &[Map])> {
        let task = self.tasks[number].as_ref()?;
        let Work::Group(maps) = &task.work else { return None };
        // Names in a snippet's own file could clash with the kernel's.
        let is_light = maps.iter().all(|map| map.snippet.source.is_none())
            && maps.iter().map(|map| map.snippet.weight()).sum::<usize>() <= MAX_WEIGHT;
        let updates = task.overwrites.iter().any(|&(input, _)| self.slots[input].ownership == Ownership::Donor);
        (is_light && !updates).then_some((task, maps))
    }

    /// The launch of a task, and how it binds `slot`, if that is its fusible operand and no other.
    fn fusing(&self, number: usize, slot: usize) -> Option<(&Launch, Binding)> {
        let Work::Launch(launch) = &self.tasks[number].as_ref()?.work else { return None };
        let (Shader::File(file), Fusible { buffer, range }) = (&launch.shader, launch.fusible?) else { return None };
        let is_only = launch.ranges.iter().enumerate().all(|(at, other)| (other.slot == slot) == (at == range));
        is_only.then_some((launch, file.buffers[buffer].1))
    }

    fn writes(&self, number: usize, slot: usize) -> bool {
        self.tasks[number].as_ref().is_some_and(|task| task.written.contains(&slot))
    }

    /// Whether a task strictly between two others writes one of `slots`.
    fn is_written_between(&self, slots: &[usize], [first, last]: [usize; 2]) -> bool {
        slots.iter().any(|&slot| {
            let users = &self.users[slot];
            let later = users[users.partition_point(|&user| user <= first)..].iter();
            later.take_while(|&&user| user < last).any(|&user| self.writes(user, slot))
        })
    }

    fn as_epilogue(&mut self, group: usize) -> Option<()> {
        let (task, maps) = self.light_group(group)?;
        let read = task.slots.iter().copied().filter(|slot| !task.written.contains(slot));
        let made_by_kernel = |slot: usize| {
            let kernel = self.users[slot][0];
            let (launch, binding) = self.fusing(kernel, slot).filter(|(_, binding)| binding.access.writes())?;
            let is_whole =
                maps.iter().flat_map(|map| &map.inputs).filter(|input| input.slot() == Some(slot)).all(|input| {
                    let is_dense = input.layout.offset == 0 && input.layout.is_dense();
                    input.dtype == binding.dtype && input.ty().bytes() == self.slots[slot].bytes() && is_dense
                });
            let is_final = self.users[slot][1..].iter().all(|&user| !self.writes(user, slot));
            (is_whole && is_final).then_some((kernel, slot, launch, binding))
        };
        let (kernel, slot, launch, binding) = read.filter_map(made_by_kernel).max_by_key(|made| made.0)?;

        let keeps_given = self.slots[slot].is_result || self.users[slot].len() > 2;
        let stored: u64 = task.written.iter().map(|&slot| self.slots[slot].size()).sum();
        let (grows, is_near) = (keeps_given || stored > self.slots[slot].size(), group - kernel <= NEAR);
        // The group moves up if its other inputs are ready, and otherwise the kernel moves down.
        let moves_up = !self.is_written_between(&task.slots, [kernel, group]);
        let of_kernel = &self.tasks[kernel].as_ref()?.slots;
        let can_move_down = || self.users[slot][1] == group && !self.is_written_between(of_kernel, [kernel, group]);
        // A copy that inherits its input is no work at all.
        let is_free = !keeps_given && matches!(maps, [map] if map.is_copy());
        if is_free || (grows && !(self.may_grow && is_near)) || !(moves_up || (is_near && can_move_down())) {
            return None;
        }
        let fused = self.fused(launch, self.group(task, maps).inside_kernel(slot, binding.access, keeps_given)?)?;
        self.take(kernel);
        self.take(group);
        self.put(if moves_up { kernel } else { group }, fused);
        Some(())
    }

    /// A reduction of long lines takes two launches, and both get the prologue.
    fn as_prologue(&mut self, group: usize) -> Option<()> {
        let (task, maps) = self.light_group(group)?;
        let &[slot] = &task.written[..] else { return None };
        let (kernels, dtype) = (&self.users[slot][1..], maps.iter().find(|map| map.output == slot)?.dtype);
        let last = *kernels.last()?;
        if self.slots[slot].is_result
            || kernels.len() > 2
            || last - group > NEAR
            || self.is_written_between(&task.slots, [group, last + 1])
        {
            return None;
        }
        let fuse = |&kernel: &usize| {
            let (launch, binding) = self.fusing(kernel, slot).filter(|(_, binding)| binding.dtype == dtype)?;
            Some((kernel, self.fused(launch, self.group(task, maps).inside_kernel(slot, binding.access, false)?)?))
        };
        let fused = kernels.iter().map(fuse).collect::<Option<Vec<_>>>()?;
        self.take(group);
        for (kernel, launch) in fused {
            self.take(kernel);
            self.put(kernel, launch);
        }
        Some(())
    }

    fn group<'m>(&'m self, task: &Task, maps: &'m [Map]) -> FusionGroup<'m> {
        FusionGroup::new(maps.iter(), |slot, _| task.written.contains(&slot), self.slots, self.target)
    }

    /// `kernel` with the launch of a group in place of its fusible operand.
    fn fused(&self, kernel: &Launch, group: Launch) -> Option<Launch> {
        let mut launch = kernel.clone();
        let Fusible { buffer, range } = launch.fusible.take()?;
        let (Shader::File(file), Shader::Map(map)) = (&mut launch.shader, group.shader) else { return None };
        file.buffers[buffer].1.pages = 0;
        file.fused = Some((buffer, map));
        launch.ranges.remove(range);
        launch.ranges.extend_from_slice(&group.ranges);
        launch.params.extend_from_slice(&group.params[ParamsHeader::WORDS.len()..]);
        launch.op_indices.extend(group.op_indices);
        launch.work += group.work;
        (group.ranges.len() <= MAX_BUFFERS && launch.bindings() <= self.target.bindings).then_some(launch)
    }

    fn take(&mut self, number: usize) {
        for slot in self.tasks[number].take().into_iter().flat_map(|task| task.slots) {
            let at = self.users[slot].partition_point(|&user| user < number);
            self.users[slot].remove(at);
        }
    }

    fn put(&mut self, number: usize, launch: Launch) {
        for &slot in &self.tasks[number].insert(launch.into()).slots {
            let at = self.users[slot].partition_point(|&user| user < number);
            self.users[slot].insert(at, number);
        }
    }
}
