//! WGSL that users wrote. naga checks it as it was written, so that errors have the user's line numbers, and then
//! writes it out again in the form that the rest of a shader needs.

use std::sync::{LazyLock, Mutex};

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module, ShaderStage, StorageAccess, TypeInner};
use rustc_hash::FxHashMap;

use super::{Name, Snippet, Source};
use crate::error::{Result, ensure, error};
use crate::sync::lock;

/// Parses and validates a module. An error quotes the line at fault.
pub(crate) fn validate(wgsl: &str) -> Result<(Module, ModuleInfo)> {
    // Editors add this mark, and WGSL forbids it.
    let wgsl = wgsl.trim_start_matches('\u{feff}');
    let module =
        naga::front::wgsl::parse_str(wgsl).map_err(|error| error!(Shader, "{}", error.emit_to_string(wgsl).trim()))?;
    let info = validator().validate(&module);
    Ok((module, info.map_err(|error| error!(Shader, "{}", error.emit_to_string(wgsl).trim()))?))
}

fn validator() -> Validator {
    Validator::new(ValidationFlags::all(), Capabilities::all())
}

/// The text of a module that has been changed since it was validated.
pub(super) fn write(module: &Module) -> Result<String> {
    let info = validator().validate(module).map_err(|error| error!(Shader, "{error}"))?;
    naga::back::wgsl::write_string(module, &info, naga::back::wgsl::WriterFlags::empty())
        .map_err(|error| error!(Shader, "{error}"))
}

/// Scalar functions, under names that no other module has, so that any of them can share a fused shader.
#[derive(Debug)]
pub(crate) struct UserFunctions {
    /// Those from `f32`s to an `f32`: the name that the user gave, the number of arguments, and how to call it.
    functions: Vec<(String, usize, Snippet)>,
}

impl UserFunctions {
    /// Each distinct text is kept for good, as the pipelines made from it are.
    pub fn intern(name: &str, wgsl: &str) -> Result<&'static Self> {
        type Known = FxHashMap<(String, String), &'static UserFunctions>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let (mut known, key) = (lock(&KNOWN), (name.to_owned(), wgsl.to_owned()));
        if let Some(functions) = known.get(&key) {
            return Ok(functions);
        }
        let functions: &Self = Box::leak(Box::new(Self::new(name, known.len(), wgsl)?));
        known.insert(key, functions);
        Ok(functions)
    }

    fn new(name: &str, number: usize, wgsl: &str) -> Result<Self> {
        let (mut module, _) = validate(wgsl)?;
        let is_pure =
            module.entry_points.is_empty() && module.global_variables.is_empty() && module.overrides.is_empty();
        ensure!(is_pure, Shader, "takes only functions, constants and types; a whole shader is a ShaderOp");
        let letters: String = name.chars().filter(char::is_ascii_lowercase).take(24).collect();
        let stem: &str = if letters.is_empty() { "custom" } else { letters.leak() };
        // Each ends in a letter, because naga's writer would add to a name that ends in a digit.
        let suffix = |kind: &str, index: usize| format!("op{number}_{index}{kind}");

        let is_f32 = |ty: naga::Handle<naga::Type>| module.types[ty].inner == TypeInner::Scalar(naga::Scalar::F32);
        let mut found = Vec::new();
        for (handle, function) in module.functions.iter_mut() {
            let own = suffix("fn", handle.index());
            let given = function.name.replace(format!("{stem}_{own}")).unwrap_or_default();
            if function.result.as_ref().is_some_and(|result| is_f32(result.ty))
                && function.arguments.iter().all(|argument| is_f32(argument.ty))
            {
                found.push((given, function.arguments.len(), own));
            }
        }
        for (handle, constant) in module.constants.iter_mut().filter(|(_, constant)| constant.name.is_some()) {
            constant.name = Some(suffix("const", handle.index()));
        }
        let structs = module.types.iter().filter(|(_, ty)| matches!(ty.inner, TypeInner::Struct { .. }));
        for (handle, ty) in structs.map(|(handle, ty)| (handle, ty.clone())).collect::<Vec<_>>() {
            module.types.replace(handle, naga::Type { name: Some(suffix("struct", handle.index())), ..ty });
        }

        let source = Some(Source { path: suffix("file", 0).leak(), text: write(&module)?.leak() });
        let snippet = |own: String| Snippet { function: Name::from_slice(&[stem, own.leak()]), source };
        Ok(Self {
            functions: found.into_iter().map(|(given, arguments, own)| (given, arguments, snippet(own))).collect(),
        })
    }

    /// The number of arguments of the function `name`, and how to call it.
    pub fn get(&self, name: &str) -> Option<(usize, &Snippet)> {
        self.functions.iter().find(|(given, ..)| given == name).map(|(_, arguments, snippet)| (*arguments, snippet))
    }
}

/// A whole compute shader, with its bindings moved up to leave room for binding 0.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct UserShader {
    pub name: String,
    pub wgsl: String,
    /// For each buffer in the order of its binding number: whether it is written, and the fewest bytes it may have.
    pub buffers: Vec<(bool, u64)>,
}

impl UserShader {
    pub fn new(name: &str, wgsl: &str) -> Result<Self> {
        let (mut module, _) = validate(wgsl)?;
        let is_compute = matches!(&module.entry_points[..], [only] if only.stage == ShaderStage::Compute);
        ensure!(is_compute, Shader, "the shader must have exactly one entry point, which is @compute");
        let mut bound = Vec::new();
        for (handle, variable) in module.global_variables.iter() {
            let (Some(binding), name) = (&variable.binding, variable.name.as_deref().unwrap_or_default()) else {
                continue;
            };
            let (0, AddressSpace::Storage { access }) = (binding.group, variable.space) else {
                return Err(error!(
                    Shader,
                    "`{name}` must be a var<storage> in @group(0); pass numbers as a small tensor"
                ));
            };
            let least = module.types[variable.ty].inner.size(module.to_ctx());
            bound.push((binding.binding, handle, (access.contains(StorageAccess::STORE), least.into())));
        }
        bound.sort_by_key(|&(number, ..)| number);
        for (&(_, handle, _), binding) in bound.iter().zip(1..) {
            module.global_variables[handle].binding = Some(naga::ResourceBinding { group: 0, binding });
        }
        Ok(Self {
            name: name.into(),
            wgsl: write(&module)?,
            buffers: bound.into_iter().map(|(.., buffer)| buffer).collect(),
        })
    }
}
