//! A value that arrives once, from a callback, and that any number of threads or tasks may wait for.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use crate::error::Result;
use crate::sync::lock;

pub(super) struct Signal<T> {
    value: OnceLock<T>,
    waiting: Mutex<Vec<Waker>>,
}

impl<T> Signal<T> {
    pub fn new() -> Self {
        Self { value: OnceLock::new(), waiting: Mutex::default() }
    }

    /// The first value counts.
    pub fn set(&self, value: T) {
        self.value.get_or_init(|| value);
        std::mem::take(&mut *lock(&self.waiting)).into_iter().for_each(Waker::wake);
    }

    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub async fn wait(&self) -> &T {
        poll_fn(|context| {
            // Held across the look, so that a value set meanwhile still finds the waker.
            let mut waiting = lock(&self.waiting);
            self.get().map(Poll::Ready).unwrap_or_else(|| {
                waiting.push(context.waker().clone());
                Poll::Pending
            })
        })
        .await
    }
}

/// Bytes on their way from the device.
pub(super) type Download = Signal<Result<Vec<u8>>>;

/// The result of `future`, if it has no need to wait.
pub(super) fn now<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
