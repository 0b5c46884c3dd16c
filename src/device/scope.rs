//! Turns wgpu's errors, which panic by default, into results.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use crate::error::{Error, Result, error};

/// A wgpu device with its queue, and whether it can still be trusted.
#[derive(Clone)]
pub(super) struct Raw {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    lost: Arc<OnceLock<String>>,
}

impl Raw {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let lost = Arc::new(OnceLock::new());
        let flag = lost.clone();
        device.set_device_lost_callback(move |reason, message| {
            flag.get_or_init(|| format!("{reason:?} {message}").trim().to_owned());
        });
        Self { device, queue, lost }
    }

    pub fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(self.lose(reason)))
    }

    /// Gives the device up. Work that was issued may not have run, so nothing on it can be read again.
    pub fn lose(&self, reason: impl ToString) -> Error {
        error!(DeviceLost, "the device is lost ({}); open a new one", self.lost.get_or_init(|| reason.to_string()))
    }

    /// Runs `work` under error scopes, which leave an application's own handler alone.
    pub fn scoped<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Internal, Validation, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let value = work();
        let mut failure = None;
        for scope in scopes.into_iter().rev() {
            // Native scopes are ready at once.
            if let Poll::Ready(caught) = pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
                failure = failure.or(caught);
            }
        }
        self.check()?;
        match failure {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(error!(OutOfMemory, "the device is out of memory")),
            Some(other) => Err(error!(Device, "{other}")),
        }
    }
}
