//! Learns to double a photograph's resolution from that photograph.

mod model;
mod photo;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use wspore::Device;

use crate::model::{Upscaler, bicubic, psnr};
use crate::photo::Photo;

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

fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let format = photo::output_format(&arguments.out, arguments.photo.as_deref())?;
    let photo = match &arguments.photo {
        Some(path) => Photo::open(path).map_err(|error| format!("{}: {error}", path.display()))?,
        None => Photo::decode(include_bytes!("coffee.png"))?,
    };
    let device = Device::auto()?;
    println!("adapter: {device}");
    let colour = photo.colour(&device)?;
    let upscaler = pollster::block_on(Upscaler::new(&colour))?;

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

    let enlarged = pollster::block_on(upscaler.enlarge(&colour))?;
    photo
        .save_enlarged(&enlarged, &arguments.out, format)
        .map_err(|error| format!("{}: {error}", arguments.out.display()))?;
    println!("wrote {}", arguments.out.display());
    let (half, truth) = upscaler.pair();
    let model = psnr(&pollster::block_on(upscaler.enlarge(half))?, truth)?.item::<f32>()?;
    println!("psnr: model {model:.2} dB, bicubic {:.2} dB", psnr(&bicubic(half)?, truth)?.item::<f32>()?);
    Ok(())
}
