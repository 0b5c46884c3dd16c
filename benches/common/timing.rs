//! How warm calls are timed.

use std::time::Instant;

use super::Outcome;
use super::options::Options;
use super::suite::Size;

const MIN_SAMPLES: usize = 5;
const MAX_SAMPLES: usize = 200;

/// What `work` gives, and how many milliseconds it took.
pub fn timed<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<(T, f64)> {
    let start = Instant::now();
    let value = work()?;
    Ok((value, start.elapsed().as_secs_f64() * 1e3))
}

/// How many calls share one wait for the device. On a GPU that wait would be a good part of a single call's time.
pub fn calls_per_sample(size: Size) -> usize {
    match size {
        Size::Small => 1,
        Size::Large => 8,
    }
}

/// The median milliseconds of a call. `sample` makes as many calls as it is told to, and waits for the device.
pub fn warm_ms(options: &Options, mut sample: impl FnMut(usize) -> Outcome<()>) -> Outcome<f64> {
    let calls = calls_per_sample(options.size);
    let mut times = Vec::new();
    while wants_more(&times, options) {
        times.push(timed(|| sample(calls))?.1);
    }
    Ok(median(times) / calls as f64)
}

/// Whether to take another sample after these, in milliseconds.
pub fn wants_more(times: &[f64], options: &Options) -> bool {
    times.len() < MIN_SAMPLES || (times.len() < MAX_SAMPLES && times.iter().sum::<f64>() < options.seconds * 1e3)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
