//! Seeded property tests, from one table. Each op is compared with its host reference on dense, strided, empty and
//! odd-sized inputs, with buffers poisoned; its `jvp` and first two derivatives with finite differences; and its `vmap`
//! with a loop. No result may pin a far larger temporary.
//!
//! `WSPORE_SEED` picks another seed. `WSPORE_THOROUGH=1` runs more cases of each row, and then every function in
//! `shaders/` must have been part of a shader that ran.

mod batches;
mod check;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod derivatives;
mod draw;
mod rows;
mod shaders;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use wspore::wgpu::Features;
use wspore::{Device, DeviceKind, DeviceOptions, Tiles};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let seed = std::env::var("WSPORE_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let poisoned = DeviceOptions::default().poison(true);
    let default = Device::new(poisoned.clone().cooperative(true))?;
    let small_binding = draw::small_binding(&default);
    let devices = [
        ("default limits", default),
        ("hardware tiles and baseline limits", Device::new(poisoned.clone().tiles(Tiles::Hardware).baseline(true))?),
        (
            "hardware tiles and small bindings",
            Device::new(poisoned.tiles(Tiles::Hardware).binding_bytes(small_binding))?,
        ),
    ];
    let trials = rows::all().into_iter().map(|row| {
        let devices = devices.clone();
        Trial::test(row.name, move || Ok(check::row(&row, &devices, seed)?))
    });
    let arguments = Arguments::from_args();
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    if conclusion.has_failed() || arguments.list {
        return Ok(conclusion.exit_code());
    }
    if devices[0].1.kind() == DeviceKind::Host {
        println!("NO SHADER RAN: the device is {}\n", devices[0].1);
        return Ok(ExitCode::SUCCESS);
    }

    let sources = shaders::distinct(devices.iter().flat_map(|(_, device)| device.shaders()).collect());
    println!("{} shaders ran\n", sources.len());
    if conclusion.num_filtered_out == 0 && check::is_thorough() {
        shaders::check_all_are_reached(&sources, |file| has_no_use_for(&devices[0].1, file))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether a file of `shaders/` is for an optional feature that `device` does not use.
fn has_no_use_for(device: &Device, file: &Path) -> bool {
    let Some((raw, _)) = device.wgpu() else { return true };
    let is_software = device.kind() == DeviceKind::Software && std::env::var_os("WSPORE_TILES").is_none();
    let has = |feature| raw.features().contains(feature) && (is_software || feature != Features::SHADER_INT64);
    let optional = [
        ("long_words.wgsl", Features::SHADER_INT64),
        ("native_f16.wgsl", Features::SHADER_F16),
        ("subgroups.wgsl", Features::SUBGROUP),
        ("cooperative.wgsl", Features::EXPERIMENTAL_COOPERATIVE_MATRIX),
    ];
    optional.iter().any(|&(name, feature)| file.ends_with(name) && !has(feature))
}
