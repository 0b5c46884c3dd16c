//! Work on every core, which a panic in naga does not end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// naga recurses over expressions.
const STACK_BYTES: usize = 256 << 20;

/// `work` of each item, in their order.
pub fn map<'a, T: Sync, R: Send + Sync>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let worker = || {
        while let at = next.fetch_add(1, Ordering::Relaxed)
            && at < items.len()
        {
            results[at].get_or_init(|| work(&items[at]));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker).expect("a thread starts");
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// `work`, with a panic as its error.
pub fn catch<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("panicked: {}", text.unwrap_or_default()))
    })
}
