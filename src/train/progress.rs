//! The progress bar, and the reads of the loss that feed it without holding up a step.

use std::io::{Write, stderr};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::history::{Scores, brief};
use crate::device::block_on;
use crate::error::Result;
use crate::tensor::Tensor;

const READ_INTERVAL: Duration = Duration::from_millis(100);

/// The totals of the loss and of its weights, on their way from the device.
type PendingRead = Pin<Box<dyn Future<Output = Result<Vec<f32>>>>>;

/// One epoch's. The bar is drawn only on a terminal.
pub(super) struct Progress {
    bar: ProgressBar,
    is_shown: bool,
    pending: Option<PendingRead>,
    next_read: Duration,
}

impl Progress {
    pub fn new(title: String, [first, batches]: [usize; 2], is_shown: bool) -> Self {
        let bar = if is_shown { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{prefix} {bar:24} {pos}/{len} {eta} {msg}");
        let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())).with_prefix(title);
        bar.set_length(batches as u64);
        let bar = bar.with_position(first as u64).with_finish(ProgressFinish::AndClear);
        Self { bar, is_shown, pending: None, next_read: Duration::ZERO }
    }

    /// Shows that `batches` are done, and gives the loss's total if a read of it has arrived. `totals` starts with that
    /// and its weight.
    pub fn advance(&mut self, batches: usize, totals: impl FnOnce() -> Tensor) -> Result<Option<f32>> {
        self.bar.set_position(batches as u64);
        if self.pending.is_none() && self.bar.elapsed() >= self.next_read {
            let totals = totals().narrow(..2, 0)?;
            self.pending = Some(Box::pin(async move { totals.to_vec_async().await }));
            self.next_read = self.bar.elapsed() + READ_INTERVAL;
        }
        let polled = self.pending.as_mut().map(|read| read.as_mut().poll(&mut Context::from_waker(Waker::noop())));
        let Some(Poll::Ready(totals)) = polled else { return Ok(None) };
        self.pending = None;
        let totals = totals?;
        self.bar.set_message(format!("loss {}", brief(totals[0] / totals[1])));
        Ok(Some(totals[0]))
    }

    /// Replaces the bar with a line, which a log file gets too.
    pub fn finish(self, scores: &Scores) {
        self.bar.finish_and_clear();
        if self.is_shown {
            // A closed standard error is no reason to stop training.
            _ = writeln!(stderr(), "{}: {scores} ({:.1} s)", self.bar.prefix(), self.bar.elapsed().as_secs_f64());
        }
    }
}

impl Drop for Progress {
    /// Waits for a read that is on its way, since its thread could crash a driver by outliving `main`.
    fn drop(&mut self) {
        self.pending.take().map(block_on);
    }
}
