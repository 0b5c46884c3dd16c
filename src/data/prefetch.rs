//! An iterator that runs ahead on a thread.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{Builder, JoinHandle};

use crate::error::{Result, error};

pub(super) struct Prefetched<T> {
    receiver: Option<Receiver<T>>,
    worker: Option<JoinHandle<()>>,
}

/// `items`, of which up to `ahead` are ready before they are asked for.
pub(super) fn prefetch<T: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
    ahead: usize,
) -> Result<Prefetched<T>> {
    // The worker holds one more while it waits to send.
    let (sender, receiver) = sync_channel(ahead.saturating_sub(1));
    let work = move || _ = items.try_for_each(|item| sender.send(item));
    let worker = Builder::new().name("prefetch".into()).spawn(work);
    let worker = worker.map_err(|error| error!(Device, "no thread to load on: {error}"))?;
    Ok(Prefetched { receiver: Some(receiver), worker: Some(worker) })
}

impl<T> Iterator for Prefetched<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let item = self.receiver.as_ref()?.recv().ok();
        // A panic in the loader must not pass for the end of the epoch.
        if let Some(Err(panic)) = self.worker.take_if(|_| item.is_none()).map(JoinHandle::join) {
            resume_unwind(panic);
        }
        item
    }
}

impl<T> Drop for Prefetched<T> {
    /// Waits for the item that is being loaded, since a thread that outlives `main` can crash a driver.
    fn drop(&mut self) {
        self.receiver = None;
        self.worker.take().map(JoinHandle::join);
    }
}
