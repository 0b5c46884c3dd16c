//! The tapes and traces open on this thread, innermost last. Each is told of every op and every use of state.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use super::{Op, Tape, Tensor, Trace};
use crate::error::{Result, ensure};

/// The time that a thread has some log open. Another thread's ops would escape the logs, and give zero gradients
/// or frozen values, so tensors that the logs follow carry their scope and are refused elsewhere while it lasts.
pub(super) struct Scope {
    thread: ThreadId,
    is_open: AtomicBool,
}

#[derive(Default)]
struct Journal {
    tapes: Vec<Tape>,
    /// A compiled function that is called while anything is open runs as a plain one, so traces do not nest.
    trace: Option<Trace>,
    /// While this is open, ops and assignments are only noted, to run later as one program.
    deferred: Option<Trace>,
    scope: Option<Arc<Scope>>,
}

thread_local! {
    static JOURNAL: RefCell<Journal> = RefCell::default();
}

pub(crate) fn is_open() -> bool {
    JOURNAL.with_borrow(|journal| journal.scope.is_some())
}

/// Runs `body` with `tape` open.
pub(crate) fn with_tape<T>(tape: Tape, body: impl FnOnce() -> T) -> (T, Tape) {
    with_log(|journal| journal.tapes.push(tape), |journal| journal.tapes.pop().unwrap_or_default(), body)
}

/// Runs `body` with `trace` open.
pub(crate) fn with_trace<T>(trace: Trace, body: impl FnOnce() -> T) -> (T, Trace) {
    with_log(|journal| journal.trace = Some(trace), |journal| journal.trace.take().unwrap_or_default(), body)
}

/// Runs `body` with its ops and assignments deferred, and returns their trace. No tape may be open.
pub(crate) fn deferring<T>(body: impl FnOnce() -> T) -> (T, Trace) {
    let open = |journal: &mut Journal| journal.deferred = Some(Trace::default());
    with_log(open, |journal| journal.deferred.take().unwrap_or_default(), body)
}

pub(crate) fn is_deferring() -> bool {
    JOURNAL.with_borrow(|journal| journal.deferred.is_some())
}

pub(crate) fn is_taping() -> bool {
    JOURNAL.with_borrow(|journal| !journal.tapes.is_empty())
}

fn with_log<T, L>(open: impl FnOnce(&mut Journal), close: fn(&mut Journal) -> L, body: impl FnOnce() -> T) -> (T, L) {
    /// Closes the log even if `body` panics.
    struct Opened<L>(fn(&mut Journal) -> L);

    impl<L> Opened<L> {
        fn close(&self) -> L {
            JOURNAL.with_borrow_mut(|journal| {
                let log = self.0(journal);
                let is_last = journal.tapes.is_empty() && journal.trace.is_none();
                if let Some(scope) = journal.scope.take_if(|_| is_last) {
                    scope.is_open.store(false, Ordering::Relaxed);
                }
                log
            })
        }
    }

    impl<L> Drop for Opened<L> {
        fn drop(&mut self) {
            self.close();
        }
    }

    JOURNAL.with_borrow_mut(|journal| {
        journal.scope.get_or_insert_with(|| Arc::new(Scope { thread: thread::current().id(), is_open: true.into() }));
        open(journal);
    });
    let opened = Opened(close);
    let value = body();
    (value, std::mem::ManuallyDrop::new(opened).close())
}

/// Runs `body` with this thread's logs set aside.
pub(crate) fn unseen<T>(body: impl FnOnce() -> T) -> T {
    struct Aside(Journal);

    impl Drop for Aside {
        fn drop(&mut self) {
            JOURNAL.set(std::mem::take(&mut self.0));
        }
    }

    let _aside = Aside(JOURNAL.take());
    body()
}

/// `tensor`, marked as one that this thread's logs follow.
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

/// Refuses tensors that another thread's logs follow.
pub(crate) fn check_thread(tensors: &[Tensor]) -> Result<()> {
    tensors.iter().try_for_each(|tensor| scope_of(&[tensor]).map(drop))
}

/// `op` shows `tensor` to the host. If another call would give it other values, the open trace cannot replay.
pub(super) fn note_host_read(tensor: &Tensor, op: &str) -> Result<()> {
    let varies = scope_of(&[tensor])?.is_some();
    varies.then(|| on_trace(|trace| trace.note_host_read(op))).flatten().unwrap_or(Ok(()))
}

pub(super) fn note_call(op: &Arc<dyn Op>, inputs: &[&Tensor], outputs: &[Tensor]) {
    on_tapes(|tape| tape.note_call(op, inputs, outputs));
    on_traces(|trace| trace.note_call(op, inputs, outputs));
}

pub(super) fn on_tapes(note: impl FnMut(&mut Tape)) {
    JOURNAL.with_borrow_mut(|journal| journal.tapes.iter_mut().for_each(note));
}

/// Tells the trace of a compiled function, and that of deferred ops.
pub(super) fn on_traces(note: impl FnMut(&mut Trace)) {
    JOURNAL.with_borrow_mut(|journal| journal.trace.iter_mut().chain(&mut journal.deferred).for_each(note));
}

/// Tells the trace of a compiled function.
pub(crate) fn on_trace<T>(note: impl FnOnce(&mut Trace) -> T) -> Option<T> {
    JOURNAL.with_borrow_mut(|journal| journal.trace.as_mut().map(note))
}
