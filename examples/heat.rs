//! A physics-informed network: it learns the temperature of a cooling rod from the heat equation alone, with no data.

use std::error::Error;
use std::f32::consts::PI;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use image::{Rgb, RgbImage};
use indicatif::{ProgressBar, ProgressStyle};
use wspore::nn::{Linear, Sequential};
use wspore::optim::{Adam, Schedule};
use wspore::prelude::*;

/// The equation is `du/dt = DIFFUSIVITY * d²u/dx²`, for `x` and `t` from 0 to 1, with both ends held at zero.
const DIFFUSIVITY: f32 = 0.04;
/// The temperature at first is a sum of sines, each with a number of half waves and a height.
const MODES: [(f32, f32); 2] = [(1.0, 0.6), (3.0, 0.6)];
const WIDTH: usize = 32;
/// The points at which a step checks the equation.
const POINTS: usize = 256;
const PANEL: usize = 256;
const GAP: usize = 8;
const ERROR_GAIN: f32 = 20.0;

/// Solves a heat equation with a physics-informed network, and draws the solution beside the exact one.
#[derive(Parser)]
struct Arguments {
    /// Training steps
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// The picture to write
    #[arg(long, default_value = "heat.png")]
    out: PathBuf,
}

/// Each sine keeps its shape, and fades the faster the more it bends.
fn exact(x: &Tensor, t: &Tensor) -> Result<Tensor> {
    let mode = |(waves, height): (f32, f32)| {
        ((x * (waves * PI))?.sin()? * height)? * (t * (-DIFFUSIVITY * (waves * PI).powi(2)))?.exp()
    };
    Tensor::add_n(&MODES.into_iter().map(mode).collect::<Result<Vec<_>>>()?)
}

/// The network's temperature at one point, `[x, t]`. Its factor vanishes at the start and at both ends, so those
/// conditions hold exactly.
fn temperature(net: &Sequential, point: &Tensor) -> Result<Tensor> {
    let (x, t) = (point.i(0)?, point.i(1)?);
    let change = net.construct(&((point * 4.0)? - 2.0)?)?.i(0)?;
    exact(&x, &t.zeros_like()?)? + ((&x * (1.0 - &x))? * t * change)? * 8.0
}

/// How far the network is from obeying the equation at one point.
fn residual(net: &Sequential, point: Tensor) -> Result<Tensor> {
    let along_x = tensor!([1f32, 0.0], point.device())?;
    let (slopes, curvatures) = jvp(grad(|point| temperature(net, &point)), point, along_x)?;
    slopes.i(1)? - curvatures.i(0)? * DIFFUSIVITY
}

fn train(net: &Sequential, random: &Generator, steps: u32) -> Result<(), Box<dyn Error>> {
    let optimizer = Optimizer::new(net, Adam::new(1e-2))?.schedule(Schedule::cosine(steps, 0.01));
    let step = jit(|()| {
        let points = random.uniform([POINTS, 2], 0.0..1.0, DType::F32)?;
        let (loss, gradients) =
            net.value_and_grad(|net| vmap(|point| residual(net, point))(points)?.square()?.mean(..))?;
        optimizer.step(&gradients)?;
        Ok(loss)
    });
    let bar = ProgressBar::new(steps.into()).with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {eta}")?);
    for number in 1..=steps {
        let loss = step.call(())?;
        bar.inc(1);
        if number == 1 || number % steps.div_ceil(10) == 0 {
            let loss = loss.item::<f32>()?;
            bar.suspend(|| println!("step {number}: mean squared residual {loss:.2e}"));
        }
    }
    bar.finish_and_clear();
    Ok(())
}

/// Panels side by side, from blue at -1 through white to red at 1.
fn draw(panels: &[Vec<f32>]) -> RgbImage {
    RgbImage::from_fn((panels.len() * (PANEL + GAP) - GAP) as u32, PANEL as u32, |column, row| {
        let (panel, column) = (column as usize / (PANEL + GAP), column as usize % (PANEL + GAP));
        if column >= PANEL {
            return Rgb([64; 3]);
        }
        let value = panels[panel][row as usize * PANEL + column].clamp(-1.0, 1.0);
        let full = if value > 0.0 { [178.0, 24.0, 43.0] } else { [33.0, 102.0, 172.0] };
        Rgb(full.map(|channel: f32| (255.0 + (channel - 255.0) * value.abs()) as u8))
    })
}

fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let blame = |error: image::ImageError| format!("cannot write {}: {error}", arguments.out.display());
    image::ImageFormat::from_path(&arguments.out).map_err(blame)?;
    let device = Device::auto()?;
    println!("on {device}");
    let random = Generator::new(0, &device)?;
    let mut net = Sequential::new();
    for inputs in [2, WIDTH, WIDTH] {
        net = net.then(Linear::new(inputs, WIDTH, &random)?).map(Tensor::tanh);
    }
    let net = net.then(Linear::new(WIDTH, 1, &random)?);
    train(&net, &random, arguments.steps)?;

    let x = Tensor::linspace(0.0, 1.0, PANEL, DType::F32, &device)?.broadcast_to([PANEL, PANEL])?;
    let t = x.transpose(0, 1)?;
    let learned = vmap(vmap(|point| temperature(&net, &point)))(Tensor::stack(&[&x, &t], 2)?)?;
    let truth = exact(&x, &t)?;
    let error = (&learned - &truth)?;
    println!("relative error {:.2}%", 100.0 * (error.norm(..)? / truth.norm(..))?.item::<f32>()?);
    draw(&[learned.to_vec()?, truth.to_vec()?, (error * ERROR_GAIN)?.to_vec()?]).save(&arguments.out).map_err(blame)?;
    println!(
        "wrote {}: the network, the exact solution, and {ERROR_GAIN} times their difference; time runs downwards",
        arguments.out.display()
    );
    Ok(())
}

fn main() -> ExitCode {
    run(Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
