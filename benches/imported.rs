//! MiniLM-L6 from its published ONNX file, beside the one that is written by hand, on 8 × 64 tokens.
//!
//! `cargo bench --features onnx --bench imported -- MODEL.onnx`

#[path = "../examples/pretrained/src/bert/encoder.rs"]
mod bert;
#[path = "../examples/pretrained/src/heads.rs"]
mod heads;

use std::time::{Duration, Instant};

use wspore::Mode;
use wspore::prelude::*;

const ROUNDS: usize = 21;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let device = Device::auto()?;
    let imported = wspore::onnx::Model::load(path.ok_or("name onnx/model.onnx of Xenova/all-MiniLM-L6-v2")?, &device)?;
    let random = Generator::new(0, &device)?;
    let sizes = bert::Sizes {
        vocabulary: 30522,
        token_types: 2,
        positions: 512,
        width: 384,
        inner: 1536,
        heads: 12,
        layers: 6,
        eps: 1e-12,
    };
    let (ids, written) =
        (random.integers([8, 64], 0..sizes.vocabulary, DType::I64)?, bert::Encoder::new(sizes, &random)?);
    let inputs = vec![ids.clone(), ids.ones_like()?.contiguous()?, ids.zeros_like()?.contiguous()?];

    println!("on {device}");
    for mode in [Mode::Graph, Mode::Eager] {
        let programs = [
            jit(|inputs: Vec<Tensor>| Ok(vec![written.construct(&inputs[0])?])).mode(mode).boxed(),
            jit(|inputs: Vec<Tensor>| imported.construct(&inputs)).mode(mode).strict(true).boxed(),
        ];
        // They take turns, so that other work on the machine slows both alike. The first round builds the shaders.
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..=ROUNDS {
            for (program, times) in programs.iter().zip(&mut times) {
                let start = Instant::now();
                let _outputs = program.call(inputs.clone())?;
                device.synchronize()?;
                times.push(start.elapsed());
            }
        }
        let [written, imported]: [Duration; 2] = times.map(|mut times| *times[1..].select_nth_unstable(ROUNDS / 2).1);
        println!(
            "{mode:?}: written {written:.1?}, imported {imported:.1?}, ratio {:.2}",
            imported.div_duration_f64(written)
        );
    }
    Ok(())
}
