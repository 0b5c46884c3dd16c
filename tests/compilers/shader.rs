//! WGSL files, read and prepared as wgpu prepares them for a pipeline.

use std::error::Error;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use naga::back::pipeline_constants::process_overrides;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{CooperativeSize, Expression, Module, ShaderStage, TypeInner};

use crate::compiler::Compiler;
use crate::translate;

/// One compute entry point of a file.
pub struct Shader {
    /// The file, with the entry point if it has several.
    pub label: String,
    pub wgsl: String,
    /// Only what the entry point reaches, with its overrides filled in.
    pub module: Module,
    pub info: ModuleInfo,
    /// Those that some device would give it to.
    pub compilers: Vec<Compiler>,
}

impl Shader {
    /// The compute entry points of a file, or why naga refuses it.
    pub fn read(path: &Path) -> Result<Vec<Self>, String> {
        if !path.is_file() {
            return Err("this is not a regular file".into());
        }
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
        // wspore drops the mark that editors add, and that WGSL forbids.
        let wgsl = text.trim_start_matches('\u{feff}');
        let module = naga::front::wgsl::parse_str(wgsl).map_err(|error| error.emit_to_string(wgsl))?;
        let validate = |capabilities| Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        let info = validate(Capabilities::all()).map_err(|error| error.emit_to_string(wgsl))?;

        // Nearly every shader needs no feature, which spares a validation for each compiler.
        let is_plain = validate(Capabilities::empty()).is_ok();
        let applies = |compiler: &Compiler| {
            (is_plain || validate(compiler.capabilities()).is_ok()) && compiler.has_shapes_of(&module)
        };
        let compilers: Vec<_> = Compiler::ALL.into_iter().filter(applies).collect();
        if compilers.is_empty() {
            return Err("no backend has all the features that this needs".into());
        }

        // A pipeline must set the overrides that have no default, and 1 suits any type and any size.
        let open = module.overrides.iter().map(|(_, constant)| constant).filter(|constant| constant.init.is_none());
        let keys = open.filter_map(|constant| constant.id.map(|id| id.to_string()).or(constant.name.clone()));
        let constants = keys.map(|key| (key, 1.0)).collect();
        let entries: Vec<_> = module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute).collect();
        if entries.is_empty() {
            return Err("there is no compute entry point".into());
        }
        let shaders = entries.iter().map(|entry| {
            let (module, info) = process_overrides(&module, &info, Some((entry.stage, &entry.name)), &constants)
                .map_err(|error| translate::causes(&error))?;
            let suffix = if entries.len() > 1 { format!(" ({})", entry.name) } else { String::new() };
            Ok(Self {
                label: format!("{}{suffix}", path.display()),
                wgsl: wgsl.into(),
                module: module.into_owned(),
                info: info.into_owned(),
                compilers: compilers.clone(),
            })
        });
        shaders.collect()
    }

    pub fn entry(&self) -> &str {
        &self.module.entry_points[0].name
    }

    /// The names of the functions that it reaches, its entry point included.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.module.functions.iter().filter_map(|(_, function)| function.name.as_deref()).chain([self.entry()])
    }

    /// Whether wspore would leave on wgpu's loop counters and zeroing of workgroup memory, as it does for all but the
    /// kernels of `shaders/`. Those have an entry point of `shaders/lib/entry.wgsl`, and are not maps.
    pub fn is_guarded(&self) -> bool {
        !self.entry().starts_with("main_by_") || self.functions().any(|function| function == "map_quads")
    }
}

/// The sides of the cooperative matrices in `module`. One that is only loaded has no entry among the types.
pub fn cooperative_sides(module: &Module) -> impl Iterator<Item = CooperativeSize> {
    let named = module.types.iter().filter_map(|(_, ty)| match ty.inner {
        TypeInner::CooperativeMatrix { rows, .. } => Some(rows),
        _ => None,
    });
    let functions = module.functions.iter().map(|(_, function)| function);
    let functions = functions.chain(module.entry_points.iter().map(|entry| &entry.function));
    let loaded = functions.flat_map(|function| function.expressions.iter()).filter_map(|(_, value)| match *value {
        Expression::CooperativeLoad { rows, .. } => Some(rows),
        _ => None,
    });
    named.chain(loaded)
}

/// The `.wgsl` files in `folder` and below it, in order. To have none is an error.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().map_err(|error| format!("{}: {error}", folder.display()))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if is_wgsl(&entry.file_name()) {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    if files.is_empty() { Err(format!("{} has no .wgsl files", folder.display()).into()) } else { Ok(files) }
}

fn is_wgsl(name: &OsStr) -> bool {
    name.as_encoded_bytes().to_ascii_lowercase().ends_with(b".wgsl")
}
