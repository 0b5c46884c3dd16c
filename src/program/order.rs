//! List scheduling for memory: tasks keep the order of the program, except that one that frees as much as it allocates
//! runs as soon as it can. A large intermediate is then reduced, and a gradient applied, before the next is made.

use std::collections::BTreeSet;

use super::Slot;
use super::liveness::{Liveness, Task};

/// A task that keeps no more than this runs early too, or an update would wait for the scalars of its optimizer.
const NEGLIGIBLE: i64 = 2048;

pub(super) fn order(tasks: Vec<Task>, slots: &[Slot]) -> Vec<Task> {
    if tasks.len() < 3 {
        return tasks;
    }
    let start = Liveness::new(&tasks, slots);
    let mut as_written = start.clone();
    tasks.iter().for_each(|task| _ = as_written.advance(task));

    let Dependencies { mut waits, followers, users } = Dependencies::of(&tasks, slots.len());
    let (mut memory, mut order, mut is_done) = (start, Vec::new(), vec![false; tasks.len()]);
    let (mut in_turn, mut candidates) = (0..tasks.len(), BTreeSet::from_iter(0..tasks.len()));
    loop {
        let pays = |&task: &usize| {
            let change = memory.change(&tasks[task]);
            let taken = memory.bytes(&change.allocated);
            taken - memory.bytes(&change.freed) <= NEGLIGIBLE && memory.live + taken <= as_written.peak
        };
        let early = std::iter::from_fn(|| candidates.pop_first()).filter(|&task| !is_done[task] && waits[task] == 0);
        let Some(task) = { early }.find(pays).or_else(|| in_turn.find(|&task| !is_done[task])) else { break };
        memory.advance(&tasks[task]);
        is_done[task] = true;
        order.push(task);
        followers[task].iter().for_each(|&follower| waits[follower] -= 1);
        // A task is worth another look when it becomes ready, or the last user of a slot.
        let last_users =
            tasks[task].slots.iter().filter(|&&slot| memory.uses[slot] == 1).flat_map(|&slot| &users[slot]);
        candidates.extend(followers[task].iter().chain(last_users));
    }
    if memory.peak >= as_written.peak {
        return tasks;
    }
    let mut tasks: Vec<_> = tasks.into_iter().map(Some).collect();
    order.into_iter().filter_map(|task| tasks[task].take()).collect()
}

/// Reads after writes, and writes after either.
struct Dependencies {
    /// For each task, how many others it waits for, and those that wait for it.
    waits: Vec<usize>,
    followers: Vec<Vec<usize>>,
    /// For each slot, the tasks that use it.
    users: Vec<Vec<usize>>,
}

impl Dependencies {
    fn of(tasks: &[Task], slots: usize) -> Self {
        let (mut waits, mut followers) = (vec![0; tasks.len()], vec![Vec::new(); tasks.len()]);
        // The position of the latest writer among a slot's users.
        let (mut users, mut writers) = (vec![Vec::<usize>::new(); slots], vec![None; slots]);
        for (number, task) in tasks.iter().enumerate() {
            for &slot in &task.slots {
                let (earlier, writes) = (users[slot].len(), task.written.contains(&slot));
                let awaited = if writes {
                    writers[slot].unwrap_or(0)..earlier
                } else {
                    writers[slot].map_or(0..0, |at| at..at + 1)
                };
                waits[number] += awaited.len();
                users[slot][awaited].iter().for_each(|&other| followers[other].push(number));
                users[slot].push(number);
                writers[slot] = if writes { Some(earlier) } else { writers[slot] };
            }
        }
        Self { waits, followers, users }
    }
}
