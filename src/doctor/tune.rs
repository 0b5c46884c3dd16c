//! The tuner, which times each shape of tile for products of each size.

use std::fmt;
use std::time::{Duration, Instant};

use super::speed::time_of;
use crate::device::{Device, DeviceOptions};
use crate::dtype::DType;
use crate::error::{Result, error, named};
use crate::ops::Generator;
use crate::program::{CHOICES, Choices, ProductSize};
use crate::tensor::Tensor;

const DEPTH: usize = 512;
/// The samples that a median needs, and those that are enough.
const ROUNDS: [usize; 2] = [3, 7];
/// A shape that saves less than this share of the usual one's time may owe that to noise.
const LEAST_GAIN: f64 = 0.05;

/// Times a few shapes of tile for matrix products and convolutions on the adapter that `options` open, and stores the
/// fastest in their [tuning file](DeviceOptions::tuning). A shape whose results differ from the host's is never chosen.
///
/// It starts nothing once `limit` has passed, and the sizes that it has not finished by then keep their usual tiles.
/// Other tiles add up in another order, so results may change in their last bits. It blocks, so it does not run in a
/// browser.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) if `options` name no file or open the host, [`Io`](crate::ErrorKind::Io) if
/// the file cannot be written, and those of [`Device::new`].
///
/// ```no_run
/// # use wspore::{Device, DeviceOptions, doctor};
/// let options = DeviceOptions::default().tuning("tiles.json");
/// println!("{}", doctor::tune(options.clone(), std::time::Duration::from_secs(20))?);
/// let device = Device::new(options)?;
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn tune(options: DeviceOptions, limit: Duration) -> Result<Timings> {
    named("tune", || {
        let start = Instant::now();
        let open = |choice| Device::new(options.clone().verify(false).choices(Choices([choice; 3])));
        let usual = open(None)?;
        let gpu = usual.gpu().ok_or_else(|| error!(Argument, "the host has no tiles to tune"))?;
        let file = gpu.tuning.as_ref();
        let file = file.ok_or_else(|| error!(Argument, "name a file with DeviceOptions::tuning or WSPORE_TUNING"))?;
        let others = (0..CHOICES).map(|choice| open(Some(choice))).collect::<Result<Vec<_>>>()?;
        let devices = [std::slice::from_ref(&usual), &others].concat();
        let race = |&size| Race::run(size, &devices, || start.elapsed() < limit);
        let races = ProductSize::ALL.iter().map(race).collect::<Result<Vec<_>>>()?;
        file.save(Choices(std::array::from_fn(|size| races[size].winner())))?;
        Ok(Timings { races })
    })
}

/// What [`tune`] measured. It prints a line for each size of product.
#[derive(Clone, Debug)]
pub struct Timings {
    races: Vec<Race>,
}

#[derive(Clone, Debug)]
struct Race {
    side: usize,
    /// The median of the usual tiles, and then of each choice, where it is right. There are none if time ran out.
    times: Vec<Option<Duration>>,
}

impl Race {
    /// The devices take turns, so that a change in the machine's load meets all alike.
    fn run(size: ProductSize, devices: &[Device], has_time: impl Fn() -> bool) -> Result<Self> {
        let side = match size {
            ProductSize::Small => 256,
            ProductSize::Medium => 768,
            ProductSize::Large => 1536,
        };
        let mut runners = Vec::new();
        for device in devices.iter().take_while(|_| has_time()) {
            runners.push((factors_if_right(side, device)?, Vec::new()));
        }
        for _ in 0..ROUNDS[1] {
            for (factors, samples) in runners.iter_mut().take_while(|_| has_time()) {
                let time = |[a, b]: &[Tensor; 2]| time_of(a.device(), || a.matmul(b));
                samples.push(factors.as_ref().map(time).transpose()?);
            }
        }
        let is_finished = runners.len() == devices.len() && runners.iter().all(|runner| runner.1.len() >= ROUNDS[0]);
        let median = |(_, mut samples): (_, Vec<_>)| {
            samples.sort();
            samples[samples.len() / 2]
        };
        Ok(Self { side, times: runners.into_iter().filter(|_| is_finished).map(median).collect() })
    }

    fn winner(&self) -> Option<usize> {
        let (usual, others) = self.times.split_first()?;
        let (time, choice) = others.iter().zip(0..).filter_map(|(time, choice)| Some(((*time)?, choice))).min()?;
        usual.is_none_or(|usual| time < usual.mul_f64(1.0 - LEAST_GAIN)).then_some(choice)
    }
}

/// A linear layer's factors, if `device` multiplies them as the host does. The whole product would take the host
/// seconds, so this is Freivalds' check: both sides times one random vector.
fn factors_if_right(side: usize, device: &Device) -> Result<Option<[Tensor; 2]>> {
    let (random, host) = (Generator::new(0, device)?, Device::host());
    let draw = |shape| random.uniform(shape, -1.0..1.0, DType::F32);
    let (a, b, probe) =
        (draw([side, DEPTH])?, draw([side, DEPTH])?.transpose(0, 1)?, draw([side, 1])?.to_device(&host)?);
    let Ok(product) = a.matmul(&b).and_then(|product| product.to_device(&host)) else { return Ok(None) };
    let expected = a.to_device(&host)?.matmul(&b.to_device(&host)?.matmul(&probe)?)?;
    Ok(product.matmul(&probe)?.all_close(&expected, 0.0, 0.01)?.then_some([a, b]))
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |race: &Race| {
            let time = |time: &Option<Duration>| time.map_or("WRONG".into(), |time| format!("{time:.2?}"));
            let outcome = match (&race.times[..], race.winner()) {
                ([], _) => "out of time".into(),
                ([usual, others @ ..], winner) => {
                    let chosen = winner.map_or("kept the usual".into(), |choice| format!("chose shape {choice}"));
                    let others: Vec<_> = others.iter().map(time).collect();
                    format!("usual {}; each shape {}; {chosen}", time(usual), others.join(", "))
                }
            };
            format!("f32[{0}, {DEPTH}] by f32[{DEPTH}, {0}]: {outcome}", race.side)
        };
        f.write_str(&self.races.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
