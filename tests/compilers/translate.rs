//! naga's translations, with the options that wgpu's backends give it.

use std::error::Error;

use naga::back::{hlsl, msl, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::{ResourceBinding, ShaderStage};

use crate::shader::Shader;

/// Those of Metal, and of a Vulkan driver without robust buffer access.
const BOUNDS_CHECKS: BoundsCheckPolicies = BoundsCheckPolicies {
    index: BoundsCheckPolicy::Restrict,
    buffer: BoundsCheckPolicy::Restrict,
    image_load: BoundsCheckPolicy::Restrict,
    binding_array: BoundsCheckPolicy::Unchecked,
};

/// What a compiler is given.
pub struct Translation {
    pub bytes: Vec<u8>,
    /// The entry point's name there, which differs if the language reserves it.
    pub entry: String,
}

/// For Vulkan 1.2.
pub fn spirv(shader: &Shader) -> Result<Translation, Box<dyn Error>> {
    use spv::ZeroInitializeWorkgroupMemoryMode as Zeroing;
    let options = spv::Options {
        lang_version: (1, 5),
        // Names only change the messages, and for the better.
        flags: spv::WriterFlags::LABEL_VARYINGS | spv::WriterFlags::FORCE_POINT_SIZE | spv::WriterFlags::DEBUG,
        bounds_check_policies: BOUNDS_CHECKS,
        force_loop_bounding: shader.is_guarded(),
        zero_initialize_workgroup_memory: if shader.is_guarded() { Zeroing::Polyfill } else { Zeroing::None },
        ..Default::default()
    };
    let pipeline = spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: shader.entry().into() };
    let words = spv::write_vec(&shader.module, &shader.info, &options, Some(&pipeline))?;
    Ok(Translation { bytes: bytemuck::cast_slice(&words).to_vec(), entry: pipeline.entry_point })
}

pub fn hlsl(shader: &Shader, shader_model: hlsl::ShaderModel) -> Result<Translation, Box<dyn Error>> {
    // wgpu's own constants go in a space that no bind group has.
    let constants = |register| Some(hlsl::BindTarget { space: u8::MAX, register, ..Default::default() });
    // wspore binds its parameters with a dynamic offset, and wgpu clamps the indices into such a buffer.
    let params = hlsl::BindTarget { restrict_indexing: true, ..Default::default() };
    let options = hlsl::Options {
        shader_model,
        binding_map: [(ResourceBinding { group: 0, binding: 0 }, params)].into(),
        special_constants_binding: constants(0),
        immediates_target: constants(1),
        force_loop_bounding: shader.is_guarded(),
        zero_initialize_workgroup_memory: shader.is_guarded(),
        ..Default::default()
    };
    let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
    let mut names = hlsl::Writer::new(&mut text, &options, &pipeline).write(&shader.module, &shader.info, None)?;
    Ok(Translation { bytes: text.into(), entry: names.entry_point_names.remove(0)? })
}

/// For macOS 14, as C++ that needs only `metal_stdlib.h`.
pub fn msl(shader: &Shader) -> Result<Translation, Box<dyn Error>> {
    let options = msl::Options {
        lang_version: (3, 1),
        bounds_check_policies: BOUNDS_CHECKS,
        force_loop_bounding: shader.is_guarded(),
        zero_initialize_workgroup_memory: shader.is_guarded(),
        ..Default::default()
    };
    let (text, mut names) = msl::write_string(&shader.module, &shader.info, &options, &Default::default())?;
    // The stand-in has no address spaces, so `volatile` tells apart the helpers that naga overloads on them.
    let text = text
        .replace("#include <", "// #include <")
        .replace("threadgroup A *atomic_ptr", "volatile A *atomic_ptr")
        .replace("NagaCooperativeLoad(const threadgroup", "NagaCooperativeLoad(const volatile");
    Ok(Translation { bytes: text.into(), entry: names.entry_point_names.remove(0)? })
}

/// An error with all its sources, since naga's outermost says little.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
