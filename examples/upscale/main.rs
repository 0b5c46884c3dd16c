//! Learns to double a photograph's resolution from that photograph.

mod colour;
mod decode;
mod model;
mod output;
mod photo;
mod picture;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use wspore::Device;

use crate::model::{TILE, Upscaler};
use crate::output::Output;
use crate::photo::Photo;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Learns to double a photograph's resolution from that photograph.
#[derive(Parser)]
struct Arguments {
    /// A PNG or JPEG file [default: a cup of coffee]
    photo: Option<PathBuf>,
    /// Where to write the enlarged photo, as PNG or JPEG
    #[arg(long, default_value = "upscaled.png")]
    out: PathBuf,
    /// Training steps
    #[arg(long, default_value_t = 600)]
    steps: u64,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", error.to_string().replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let (input, out) = (arguments.photo.as_deref(), &arguments.out);
    let output = about(out, Output::new(out, input))?;
    let photo = match input {
        Some(path) => about(path, Photo::open(path, output.format))?,
        None => Photo::new(include_bytes!("coffee.png"), output.format)?,
    };
    let device = Device::auto()?;
    println!("adapter: {device}");
    let upscaler = pollster::block_on(Upscaler::new(&photo.picture, TILE, &device))?;

    let style = ProgressStyle::with_template("training {bar:40} {pos}/{len} {msg}")?;
    let progress = ProgressBar::new(arguments.steps).with_style(style);
    let step = upscaler.training_step(arguments.steps.try_into()?)?;
    for taken in 1..=arguments.steps {
        let loss = step.call(())?;
        // Reading waits for the device, so it is not done at every step.
        if taken % 10 == 0 {
            progress.set_message(format!("loss {:.5}", loss.item::<f32>()?));
            progress.set_position(taken);
        }
    }
    progress.finish();

    let enlarged = pollster::block_on(upscaler.enlarge())?;
    about(out, output.write(|file| photo.encode(enlarged, file)))?;
    println!("wrote {}", out.display());
    let [model, bicubic] = pollster::block_on(upscaler.psnr())?;
    println!("psnr: model {model:.2} dB, bicubic {bicubic:.2} dB");
    Ok(())
}

/// Names the file in an error.
fn about<T>(path: &Path, result: Result<T>) -> Result<T> {
    result.map_err(|error| format!("{}: {error}", path.display()).into())
}
