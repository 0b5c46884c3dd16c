//! Checks on the text of the shaders that ran.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use wspore::ShaderSource;

/// Validates a shader, and translates it for Vulkan, Metal and Direct3D.
pub fn translate(source: &ShaderSource) -> Result<(), String> {
    let translate = || -> Result<(), Box<dyn Error>> {
        let module = naga::front::wgsl::parse_str(&source.wgsl)?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
        spv::write_vec(&module, &info, &spv::Options { lang_version: (1, 3), ..Default::default() }, None)?;
        msl::write_string(
            &module,
            &info,
            &msl::Options { lang_version: (2, 3), ..Default::default() },
            &Default::default(),
        )?;
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
        hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None)?;
        Ok(())
    };
    translate().map_err(|error| format!("{}: {error:?}", source.name))
}

/// An assembled shader holds only the functions that its entry point reaches, so one that is in none was never run.
pub fn check_all_were_dispatched(sources: &[ShaderSource]) -> Result<(), Box<dyn Error>> {
    let reached: HashSet<_> = sources.iter().flat_map(|source| functions(&source.wgsl)).collect();
    let mut missed = Vec::new();
    for folder in Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders").read_dir()? {
        for file in folder?.path().read_dir()? {
            let text = std::fs::read_to_string(file?.path())?;
            missed.extend(functions(&text).filter(|function| !reached.contains(function)).map(str::to_owned));
        }
    }
    if missed.is_empty() {
        Ok(())
    } else {
        Err(format!("no test dispatched these shader functions: {}", missed.join(", ")).into())
    }
}

fn functions(wgsl: &str) -> impl Iterator<Item = &str> {
    wgsl.lines().filter_map(|line| Some(line.strip_prefix("fn ")?.split_once('(')?.0))
}
