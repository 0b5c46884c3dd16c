//! Writes the stored files into the current folder. The script `write` builds this as an example of the release.

mod programs;

use wspore::io::{LoadOptions, load_weights, save_npy, save_tensors, save_weights};
use wspore::nn::Module;
use wspore::{DType, Device, Generator, Mode, Result};

use crate::programs::{Layers, RULES, Run, STEPS, array};

fn main() -> Result<()> {
    let (host, mut losses) = (Device::host(), Vec::new());
    for rule in RULES {
        let (run, file) = (Run::new(rule, 1, &host)?, format!("{rule}.safetensors"));
        run.train(10, Mode::Eager)?;
        run.checkpoint().save(&file)?;
        save_weights("net.safetensors", &run.net)?;

        let resumed = Run::new(rule, 2, &host)?;
        resumed.checkpoint().load(&file)?;
        losses.push((rule, resumed.train(STEPS, Mode::Eager)?));
    }
    let tuned = Run::new("adamw", 2, &host)?;
    load_weights("net.safetensors", &tuned.net, LoadOptions::default())?;
    losses.push(("net", tuned.train(STEPS, Mode::Eager)?));
    save_tensors("losses.safetensors", losses)?;

    // No tensor keeps its initial value, so that one which is not loaded shows.
    let random = Generator::new(1, &host)?;
    let layers = Layers::new(&random)?;
    for (_, state) in layers.named_state() {
        state.assign(&random.uniform(state.shape(), 1.0..3.0, DType::F32)?.cast(state.dtype())?)?;
    }
    save_weights("layers.safetensors", &layers)?;

    DType::ALL.iter().try_for_each(|&dtype| save_npy(format!("{dtype}.npy"), &array(dtype)?))
}
