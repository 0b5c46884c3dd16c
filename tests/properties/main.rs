//! Seeded property tests, from one table. Each op is compared with its host reference on dense, strided, empty and
//! odd-sized inputs, with buffers poisoned, and its gradients with finite differences. Then every shader that was
//! assembled is validated and translated, and every function in `shaders/` must have been part of one.
//!
//! `WSPORE_SEED` picks another seed, and `WSPORE_SHADERS=FOLDER` writes the shaders there for other compilers to try.

mod check;
#[path = "../common/mod.rs"]
mod common;
mod draw;
mod rows;
mod shaders;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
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
        println!("NO SHADER RAN: the device is the host, so only the references were tested\n");
        return Ok(ExitCode::SUCCESS);
    }

    let mut sources: Vec<_> = devices.iter().flat_map(|(_, device)| device.shaders()).collect();
    sources.sort_by(|a, b| a.wgsl.cmp(&b.wgsl));
    sources.dedup();
    if let Some(folder) = std::env::var_os("WSPORE_SHADERS").filter(|folder| !folder.is_empty()) {
        shaders::write(&sources, folder.as_ref()).map_err(|error| format!("{}: {error}", folder.display()))?;
    }
    sources.iter().try_for_each(shaders::translate)?;
    println!("{} shaders validated, and translated to SPIR-V, MSL and HLSL\n", sources.len());
    if conclusion.num_filtered_out == 0 {
        shaders::check_all_were_dispatched(&sources, &devices[0].1)?;
    }
    Ok(ExitCode::SUCCESS)
}
