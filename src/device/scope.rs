//! Turns wgpu's errors, which panic by default, into results.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use super::signal::Download;
use crate::error::{Error, Result, error};

/// A wgpu device with its queue, and whether it can still be trusted.
#[derive(Clone)]
pub(super) struct Raw {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub is_gl: bool,
    lost: Arc<OnceLock<String>>,
    #[cfg(target_family = "wasm")]
    latest_task: Arc<std::sync::Mutex<Option<Arc<super::signal::Signal<()>>>>>,
}

impl Raw {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            is_gl: device.adapter_info().backend == wgpu::Backend::Gl,
            device,
            queue,
            lost: Arc::default(),
            #[cfg(target_family = "wasm")]
            latest_task: Arc::default(),
        }
    }

    /// Takes the device's one lost callback. Without it, a loss shows at the next submit.
    pub fn watch_for_loss(&self) {
        let lost = self.lost.clone();
        self.device.set_device_lost_callback(move |reason, message| {
            lost.get_or_init(|| format!("{reason:?} {message}").trim().to_owned());
        });
    }

    /// One that the host may write starts mapped.
    pub fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        self.scoped(|| {
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation })
        })
    }

    /// Blocks until a submit has run, or all of them. A browser cannot, and runs its callbacks by itself.
    pub fn poll(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        if !cfg!(target_family = "wasm") {
            // wgpu panics here when the driver reports a fault of the device.
            let poll = AssertUnwindSafe(|| self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None }));
            catch_unwind(poll).map_err(|_| self.lose("the driver failed"))?.map_err(|error| self.lose(error))?;
        }
        self.check()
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
            failure = failure.or(self.caught(scope.pop()));
        }
        self.check()?;
        match failure {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(error!(OutOfMemory, "the device is out of memory")),
            Some(other) => Err(error!(Device, "{other}")),
        }
    }
}

/// A native scope has its answer at once.
#[cfg(not(target_family = "wasm"))]
impl Raw {
    fn caught(&self, popped: impl Future<Output = Option<wgpu::Error>>) -> Option<wgpu::Error> {
        super::signal::now(popped).flatten()
    }

    pub fn deliver(&self, download: Arc<Download>, bytes: Result<Vec<u8>>) {
        download.set(bytes);
    }
}

/// A browser answers after the work has gone on with an invalid object, so any error loses the device.
#[cfg(target_family = "wasm")]
impl Raw {
    fn caught(&self, popped: impl Future<Output = Option<wgpu::Error>> + 'static) -> Option<wgpu::Error> {
        let raw = self.clone();
        self.in_order(async move { _ = popped.await.map(|error| raw.lose(error)) });
        None
    }

    /// The staging buffer of a refused submission still maps, so its bytes count only once the scopes have answered.
    pub fn deliver(&self, download: Arc<Download>, bytes: Result<Vec<u8>>) {
        let raw = self.clone();
        self.in_order(async move { download.set(raw.check().and(bytes)) });
    }

    /// Runs `task` after those given before it.
    fn in_order(&self, task: impl Future<Output = ()> + 'static) {
        let done = Arc::new(super::signal::Signal::new());
        let earlier = crate::sync::lock(&self.latest_task).replace(done.clone());
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(earlier) = earlier {
                earlier.wait().await;
            }
            task.await;
            done.set(());
        });
    }
}
