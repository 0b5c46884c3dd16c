//! Describes an ONNX model, runs it, and times it.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wspore::io::{load_npy, save_npy};
use wspore::onnx::{Dimension, Model, ValueInfo};
use wspore::prelude::*;

type Outcome<T> = std::result::Result<T, Box<dyn Error>>;

/// Prints an ONNX model's inputs, outputs and operators, runs it, and times it.
///
/// An input that is not given is made up: floats are random from 0 to 1, and integers and booleans are 1.
#[derive(Parser)]
struct Arguments {
    /// The .onnx file
    model: PathBuf,
    /// Inputs as .npy files: NAME=FILE, or files alone in the model's order
    #[arg(value_name = "[NAME=]FILE")]
    inputs: Vec<String>,
    /// The size of a dynamic axis of a made-up input; others have 1
    #[arg(long = "size", value_name = "AXIS=SIZE", value_parser = axis_size)]
    sizes: Vec<(String, usize)>,
    /// Writes the outputs to this folder, as output_0.npy and so on
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// How many compiled runs to time
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

fn axis_size(text: &str) -> std::result::Result<(String, usize), String> {
    let parsed = text.rsplit_once('=').and_then(|(axis, size)| Some((axis.into(), size.parse().ok()?)));
    parsed.ok_or_else(|| "it must be like tokens=64".into())
}

fn made_up(info: &ValueInfo, sizes: &[(String, usize)], random: &Generator) -> Outcome<Tensor> {
    let (Some(dtype), Some(shape)) = (info.dtype(), info.shape()) else {
        return Err(format!("the type of {info} is open, so give it as a .npy file").into());
    };
    let size = |dimension: &Dimension| match dimension {
        Dimension::Fixed(size) => *size,
        Dimension::Dynamic(_) => {
            sizes.iter().find(|(axis, _)| *axis == dimension.to_string()).map_or(1, |(_, size)| *size)
        }
    };
    let shape = Vec::from_iter(shape.iter().map(size));
    Ok(if dtype.is_float() {
        random.uniform(shape, 0.0..1.0, DType::F32)?.cast(dtype)?
    } else {
        Tensor::ones(shape, dtype, random.device())?.contiguous()?
    })
}

fn inputs(model: &Model, arguments: &Arguments, device: &Device) -> Outcome<Vec<(String, Tensor)>> {
    let axes = Vec::from_iter(model.inputs().iter().filter_map(ValueInfo::shape).flatten().map(ToString::to_string));
    if let Some((axis, _)) = arguments.sizes.iter().find(|(axis, _)| !axes.contains(axis)) {
        return Err(format!("no input has an axis {axis:?}").into());
    }
    let mut inputs = Vec::new();
    for (position, text) in arguments.inputs.iter().enumerate() {
        let named = text.split_once('=').filter(|_| !std::path::Path::new(text).exists());
        let positional = model.inputs().get(position).map(|info| (info.name(), text.as_str()));
        let (name, path) = named.or(positional).ok_or("there are more files than inputs")?;
        inputs.push((name.to_owned(), load_npy(path, device)?));
    }
    let random = Generator::new(0, device)?;
    for info in model.inputs() {
        if inputs.iter().all(|(name, _)| name != info.name()) {
            inputs.push((info.name().into(), made_up(info, &arguments.sizes, &random)?));
        }
    }
    Ok(inputs)
}

fn run(arguments: &Arguments) -> Outcome<()> {
    let device = Device::auto()?;
    let model = Model::load(&arguments.model, &device)?;
    model.reseed(0)?;
    model.inputs().iter().for_each(|info| println!("input   {info}"));
    model.outputs().iter().for_each(|info| println!("output  {info}"));
    let operators = Vec::from_iter(model.operators().iter().map(|(name, count)| format!("{name} {count}")));
    let weights: usize = model.parameters().iter().map(|parameter| parameter.shape().iter().product::<usize>()).sum();
    println!("operators: {}\n{weights} parameters, on {device}\n", operators.join(", "));

    let (names, tensors): (Vec<_>, Vec<_>) = inputs(&model, arguments, &device)?.into_iter().unzip();
    let compiled = jit(|tensors: Vec<Tensor>| model.run(&Vec::from_iter(names.iter().zip(tensors))));
    let timed = || {
        let start = Instant::now();
        let outputs = compiled.call(tensors.clone())?;
        device.synchronize()?;
        Result::<_>::Ok((outputs, start.elapsed()))
    };
    let (outputs, first) = timed()?;
    for (position, (info, output)) in model.outputs().iter().zip(&outputs).enumerate() {
        // Printing cannot fail, so a late error is asked for first.
        output.to_bytes()?;
        println!("{} = {output}", info.name().escape_debug());
        if let Some(folder) = &arguments.out {
            std::fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
            save_npy(folder.join(format!("output_{position}.npy")), output)?;
        }
    }
    let mut times = (0..arguments.runs).map(|_| Ok(timed()?.1)).collect::<Result<Vec<_>>>()?;
    times.sort();
    let how = if device.counters().replays > 0 { "replayed" } else { "eager, since shapes or branches depend on data" };
    println!("\nfirst run {first:.1?}, then a median of {:.2?} ({how})", times[times.len() / 2]);
    Ok(())
}

fn main() -> ExitCode {
    run(&Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
