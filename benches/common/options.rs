//! The command line.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Outcome;
use super::suite::{Size, Workload, suite};

const USAGE: &str = "[FILTER...] [OPTION...]

FILTER            a workload's name, or a part of several names
--compared        only the workloads that are compared with Burn
--size SIZE       small (the default), or large for a GPU
--json FILE       writes the measurements
--reference FILE  samples of the host's results: wspore writes them, and a peer checks against them
--seconds S       how long to take warm samples of each row for (default 0.5)

For wspore only:
--profile         prints each kernel's time
--graph           leaves out eager mode
--models FOLDER   has the whole models' weights, MiniLm.safetensors and ResNet18.safetensors; otherwise they are random";

/// The name of wspore's comparison of two capacities of a cache, which has state, and so is not a [`Workload`].
pub const DECODE: &str = "decode";

/// The name of wspore's products with packed weights, which no peer has.
pub const WEIGHTS: &str = "weights";

/// The name of wspore's comparison of a training step with and without `recompute`.
pub const RECOMPUTE: &str = "recompute";

pub struct Options {
    pub workloads: Vec<Workload>,
    /// Whether a filter takes in [`DECODE`].
    pub decode: bool,
    /// Whether one takes in [`WEIGHTS`].
    pub weights: bool,
    /// Whether one takes in [`RECOMPUTE`].
    pub recompute: bool,
    pub size: Size,
    pub json: Option<PathBuf>,
    pub reference: Option<PathBuf>,
    pub seconds: f64,
    pub profile: bool,
    pub eager: bool,
    pub models: Option<PathBuf>,
}

impl Options {
    pub fn from_arguments() -> Outcome<Self> {
        let mut options = Self {
            workloads: vec![],
            decode: false,
            weights: false,
            recompute: false,
            size: Size::Small,
            json: None,
            reference: None,
            seconds: 0.5,
            profile: false,
            eager: true,
            models: None,
        };
        let (mut filters, mut only_compared) = (Vec::new(), false);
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
                "--graph" => options.eager = false,
                "--compared" => only_compared = true,
                "--models" => options.models = Some(value()?.into()),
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
                _ if !argument.starts_with('-') => filters.push(argument),
                _ => return Err(format!("unexpected argument {argument:?}; see --help").into()),
            }
        }
        let mut workloads = suite(options.size);
        workloads.retain(|workload| workload.is_compared || !only_compared);
        let mut names: Vec<_> = workloads.iter().map(|workload| workload.name.clone()).collect();
        if !only_compared {
            names.extend([DECODE, WEIGHTS, RECOMPUTE].map(String::from));
        }
        let chosen = select(&names, &filters)?;
        [options.decode, options.weights, options.recompute] =
            [DECODE, WEIGHTS, RECOMPUTE].map(|name| chosen.contains(&name));
        options.workloads = workloads.into_iter().filter(|workload| chosen.contains(&workload.name.as_str())).collect();
        Ok(options)
    }
}

/// The names that any filter takes in, or all of them if there is none.
fn select<'a>(names: &'a [String], filters: &[String]) -> Outcome<Vec<&'a str>> {
    let matches =
        |name: &str, filter: &String| if names.contains(filter) { name == filter } else { name.contains(filter) };
    if let Some(filter) = filters.iter().find(|filter| !names.iter().any(|name| matches(name, filter))) {
        return Err(format!("no workload matches {filter:?}; there are {}", names.join(", ")).into());
    }
    let is_chosen = |name: &&str| filters.is_empty() || filters.iter().any(|filter| matches(name, filter));
    Ok(names.iter().map(String::as_str).filter(is_chosen).collect())
}

/// Writes a JSON array with one object on each line, if a file was asked for.
pub fn save(path: Option<&Path>, rows: &[Value]) -> Outcome<()> {
    let Some(path) = path else { return Ok(()) };
    let lines: Vec<_> = rows.iter().map(Value::to_string).collect();
    std::fs::write(path, format!("[\n{}\n]\n", lines.join(",\n")))
        .map_err(|error| format!("{}: {error}", path.display()).into())
}
