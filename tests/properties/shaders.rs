//! Checks on the text of the shaders that ran.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use wspore::wgpu::Features;
use wspore::{Device, DeviceKind, ShaderSource};

/// Validates a shader, and translates it for Vulkan, Metal and Direct3D.
pub fn translate(source: &ShaderSource) -> Result<(), String> {
    let translate = || -> Result<(), Box<dyn Error>> {
        let module = naga::front::wgsl::parse_str(&source.wgsl)?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
        spv::write_vec(&module, &info, &spv::Options { lang_version: (1, 3), ..Default::default() }, None)?;
        // Direct3D has no cooperative matrices, and Metal's would need another shape.
        if source.wgsl.contains("enable wgpu_cooperative_matrix") {
            return Ok(());
        }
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

/// Writes each shader to a file of its own, named after it.
pub fn write(sources: &[ShaderSource], folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    sources.iter().enumerate().try_for_each(|(number, source)| {
        let name: String = source.name.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        std::fs::write(folder.join(format!("{name}-{number}.wgsl")), &source.wgsl)
    })
}

/// An assembled shader holds only the functions that its entry point reaches, so one that is in none was never run.
pub fn check_all_were_dispatched(sources: &[ShaderSource], device: &Device) -> Result<(), Box<dyn Error>> {
    let reached: HashSet<_> = sources.iter().flat_map(|source| functions(&source.wgsl)).collect();
    let mut missed = Vec::new();
    let (raw, _) = device.wgpu().ok_or("the host runs no shaders")?;
    let has_one_size = raw.adapter_info().subgroup_min_size == raw.adapter_info().subgroup_max_size;
    let is_software = device.kind() == DeviceKind::Software && std::env::var_os("WSPORE_TILES").is_none();
    let has = |feature| {
        raw.features().contains(feature) && if feature == Features::SHADER_INT64 { is_software } else { has_one_size }
    };
    let optional = [
        ("long_words.wgsl", Features::SHADER_INT64),
        ("subgroups.wgsl", Features::SUBGROUP),
        ("cooperative.wgsl", Features::EXPERIMENTAL_COOPERATIVE_MATRIX),
    ];
    for folder in Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders").read_dir()? {
        for file in folder?.path().read_dir()? {
            let path = file?.path();
            if optional.iter().any(|&(name, feature)| path.ends_with(name) && !has(feature)) {
                println!("not run, because this adapter has no use for it: {}", path.display());
                continue;
            }
            let text = std::fs::read_to_string(path)?;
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
