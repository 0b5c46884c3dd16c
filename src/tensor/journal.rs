//! The stack of levels on this thread: one for each transform that is open, innermost last. An op enters the top
//! level, which may rewrite it or note it, and passes it down.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use super::{Op, Parameter, Tensor, Trace};
use crate::error::{Result, ensure};

/// What a transform does to the ops of its function.
pub(crate) trait Level: Any {
    /// Gives an op's results. Meanwhile this level is off the stack, so the ops that it applies go to those below.
    fn call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>>;

    fn note_read(&mut self, _parameter: &Parameter, _value: &Tensor) {}

    fn note_assign(&mut self, _parameter: &Parameter, _value: &Tensor) {}

    /// Whether `tensor` depends on something that this level takes a gradient by.
    fn differentiates(&self, _tensor: &Tensor) -> bool {
        false
    }

    /// Whether one run of the function stands for many samples.
    fn is_batching(&self) -> bool {
        false
    }
}

/// The time that a thread has some level open. Another thread's ops would escape the levels, and give zero gradients
/// or frozen values, so tensors that the levels follow carry their scope and are refused elsewhere while it lasts.
pub(super) struct Scope {
    thread: ThreadId,
    is_open: AtomicBool,
}

#[derive(Default)]
struct Journal {
    levels: Vec<Box<dyn Level>>,
    /// While this is open, ops and assignments that pass all levels are only noted, to run later as one program.
    deferred: Option<Trace>,
    scope: Option<Arc<Scope>>,
}

thread_local! {
    static JOURNAL: RefCell<Journal> = RefCell::default();
}

/// Restores the journal when it is dropped, and so after a panic too.
struct Restore<F: FnMut(&mut Journal)>(F);

impl<F: FnMut(&mut Journal)> Drop for Restore<F> {
    fn drop(&mut self) {
        JOURNAL.with_borrow_mut(&mut self.0);
    }
}

pub(crate) fn is_open() -> bool {
    JOURNAL.with_borrow(|journal| journal.scope.is_some())
}

/// Runs `body` with `level` on top of the stack.
pub(crate) fn with_level<T, L: Level>(level: L, body: impl FnOnce() -> T) -> (T, L) {
    let mut closed = None;
    let value = in_scope(|journal| journal.levels.push(Box::new(level)), |journal| closed = journal.levels.pop(), body);
    let level = closed.and_then(|level| (level as Box<dyn Any>).downcast().ok());
    (value, *level.expect("levels close in the reverse of the order in which they open"))
}

/// Runs `body` with its ops and assignments deferred, and returns their trace. See [`can_defer`].
pub(crate) fn deferring<T>(body: impl FnOnce() -> T) -> (T, Trace) {
    let mut trace = None;
    let open = |journal: &mut Journal| journal.deferred = Some(Trace::default());
    let value = in_scope(open, |journal| trace = journal.deferred.take(), body);
    (value, trace.unwrap_or_default())
}

fn in_scope<T>(open: impl FnOnce(&mut Journal), mut close: impl FnMut(&mut Journal), body: impl FnOnce() -> T) -> T {
    let is_outermost = !is_open();
    JOURNAL.with_borrow_mut(|journal| {
        journal.scope.get_or_insert_with(|| Arc::new(Scope { thread: thread::current().id(), is_open: true.into() }));
        open(journal);
    });
    let _closed = Restore(|journal: &mut Journal| {
        close(journal);
        if let Some(scope) = journal.scope.take_if(|_| is_outermost) {
            scope.is_open.store(false, Ordering::Relaxed);
        }
    });
    body()
}

/// Gives an op to the top level, if there is one.
pub(super) fn enter(op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Option<Result<Vec<Tensor>>> {
    struct Lifted(Option<Box<dyn Level>>);

    impl Drop for Lifted {
        fn drop(&mut self) {
            JOURNAL.with_borrow_mut(|journal| journal.levels.extend(self.0.take()));
        }
    }

    let level = JOURNAL.with_borrow_mut(|journal| journal.levels.pop())?;
    Lifted(Some(level)).0.as_mut().map(|level| level.call(op, inputs))
}

/// Runs `body` with this thread's levels set aside.
pub(crate) fn unseen<T>(body: impl FnOnce() -> T) -> T {
    let mut aside = JOURNAL.take();
    let _restored = Restore(|journal: &mut Journal| std::mem::swap(journal, &mut aside));
    body()
}

pub(crate) fn any_level(holds: impl Fn(&dyn Level) -> bool) -> bool {
    JOURNAL.with_borrow(|journal| journal.levels.iter().any(|level| holds(&**level)))
}

pub(crate) fn is_deferring() -> bool {
    JOURNAL.with_borrow(|journal| journal.deferred.is_some())
}

/// Deferred results have no elements, which only a trace can do without.
pub(crate) fn can_defer() -> bool {
    !is_deferring() && !any_level(|level| !(level as &dyn Any).is::<Trace>())
}

/// Whether some level wants a gradient through `tensor`, or through the batch that it is a sample of.
pub(crate) fn is_differentiated(tensor: &Tensor) -> bool {
    tensor.and_batches().any(|tensor| any_level(|level| level.differentiates(tensor)))
}

/// `tensor`, marked as one that this thread's levels follow.
pub(crate) fn follow(tensor: &Tensor) -> Tensor {
    tensor.changed(|inner| inner.scope = JOURNAL.with_borrow(|journal| journal.scope.clone()))
}

/// The scope that an op's results inherit.
pub(super) fn scope_of(inputs: &[&Tensor]) -> Result<Option<Arc<Scope>>> {
    let mut found = None;
    for scope in
        inputs.iter().filter_map(|input| input.0.scope.as_ref()).filter(|scope| scope.is_open.load(Ordering::Relaxed))
    {
        let is_here = scope.thread == thread::current().id();
        ensure!(is_here, Graph, "this tensor belongs to a grad or jit on another thread, which cannot see this op");
        found = Some(scope);
    }
    Ok(found.cloned())
}

/// Refuses tensors that another thread's levels follow.
pub(crate) fn check_thread(tensors: &[Tensor]) -> Result<()> {
    tensors.iter().try_for_each(|tensor| scope_of(&[tensor]).map(drop))
}

/// `op` shows `tensor` to the host. If another call would give it other values, the open trace cannot replay.
pub(super) fn note_host_read(tensor: &Tensor, op: &str) -> Result<()> {
    tensor
        .check_unbatched("the host cannot read it; return it, or use the `_sized` form of an op that reads a count")?;
    let varies = scope_of(&[tensor])?.is_some();
    on_deferred(|trace| _ = trace.note_host_read(op));
    varies.then(|| on_trace(|trace| trace.note_host_read(op))).flatten().unwrap_or(Ok(()))
}

/// Tells every level, and the trace of deferred ops.
pub(super) fn on_levels(mut note: impl FnMut(&mut dyn Level)) {
    JOURNAL.with_borrow_mut(|journal| journal.levels.iter_mut().for_each(|level| note(&mut **level)));
    on_deferred(|trace| note(trace));
}

pub(super) fn on_deferred(note: impl FnOnce(&mut Trace)) {
    JOURNAL.with_borrow_mut(|journal| journal.deferred.as_mut().map(note));
}

/// Tells the trace of a compiled function. One that is called under any level runs as a plain function, so a trace is
/// always the lowest level.
pub(crate) fn on_trace<T>(note: impl FnOnce(&mut Trace) -> T) -> Option<T> {
    JOURNAL.with_borrow_mut(|journal| (&mut **journal.levels.first_mut()? as &mut dyn Any).downcast_mut().map(note))
}
