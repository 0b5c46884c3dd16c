//! The command line.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Outcome;
use super::suite::{Size, Workload, suite};

const USAGE: &str = "[FILTER] [--size small|large] [--json FILE] [--reference FILE] [--seconds S] [--profile]

FILTER       a workload's name, or a part of several names
--json       writes the measurements
--reference  samples of the host's results: wspore writes them, and a peer checks against them
--seconds    how long to take warm samples of each row for (default 0.5)
--profile    prints each kernel's time (wspore only)";

/// The name of wspore's comparison of two capacities of a cache, which has state, and so is not a [`Workload`].
pub const DECODE: &str = "decode";

/// The name of wspore's products with packed weights, which no peer has.
pub const WEIGHTS: &str = "weights";

pub struct Options {
    pub workloads: Vec<Workload>,
    /// Whether the filter takes in [`DECODE`].
    pub decode: bool,
    /// Whether it takes in [`WEIGHTS`].
    pub weights: bool,
    pub size: Size,
    pub json: Option<PathBuf>,
    pub reference: Option<PathBuf>,
    pub seconds: f64,
    pub profile: bool,
}

impl Options {
    pub fn from_arguments() -> Outcome<Self> {
        let mut options = Self {
            workloads: vec![],
            decode: false,
            weights: false,
            size: Size::Small,
            json: None,
            reference: None,
            seconds: 0.5,
            profile: false,
        };
        let mut filter = None;
        let mut arguments = std::env::args().skip(1);
        while let Some(argument) = arguments.next() {
            let mut value = || {
                let value = arguments.next().filter(|value| !value.starts_with("--"));
                value.ok_or_else(|| format!("{argument} needs a value"))
            };
            match argument.as_str() {
                // Cargo adds this one.
                "--bench" => {}
                "--profile" => options.profile = true,
                "--json" => options.json = Some(value()?.into()),
                "--reference" => options.reference = Some(value()?.into()),
                "--seconds" => {
                    let seconds = value()?.parse().ok().filter(|seconds| (0.0..=3600.0).contains(seconds));
                    options.seconds = seconds.ok_or("--seconds takes a number from 0 to 3600")?;
                }
                "--size" => match value()?.as_str() {
                    "small" => options.size = Size::Small,
                    "large" => options.size = Size::Large,
                    other => return Err(format!("--size is {other:?}; use small or large").into()),
                },
                "--help" | "-h" => {
                    println!("arguments: {USAGE}");
                    std::process::exit(0);
                }
                _ if filter.is_none() && !argument.starts_with('-') => filter = Some(argument),
                _ => return Err(format!("unexpected argument {argument:?}; see --help").into()),
            }
        }
        (options.workloads, [options.decode, options.weights]) =
            select(suite(options.size), &filter.unwrap_or_default())?;
        Ok(options)
    }
}

fn select(mut workloads: Vec<Workload>, filter: &str) -> Outcome<(Vec<Workload>, [bool; 2])> {
    let names: Vec<_> =
        workloads.iter().map(|workload| workload.name.clone()).chain([DECODE.into(), WEIGHTS.into()]).collect();
    let is_exact = names.iter().any(|name| name == filter);
    let matches = |name: &str| if is_exact { name == filter } else { name.contains(filter) };
    workloads.retain(|workload| matches(&workload.name));
    let others = [DECODE, WEIGHTS].map(matches);
    if workloads.is_empty() && !others.contains(&true) {
        return Err(format!("no workload matches {filter:?}; there are {}", names.join(", ")).into());
    }
    Ok((workloads, others))
}

/// Writes a JSON array with one object on each line, if a file was asked for.
pub fn save(path: Option<&Path>, rows: &[Value]) -> Outcome<()> {
    let Some(path) = path else { return Ok(()) };
    let lines: Vec<_> = rows.iter().map(Value::to_string).collect();
    std::fs::write(path, format!("[\n{}\n]\n", lines.join(",\n")))
        .map_err(|error| format!("{}: {error}", path.display()).into())
}
