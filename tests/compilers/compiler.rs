//! The five compilers: which shaders each is given, and in what form.

use std::error::Error;

use naga::back::hlsl::{self, ShaderModel};
use naga::back::{msl, spv};
use naga::valid::Capabilities;
use naga::{CooperativeSize, Module};

use crate::shader::{Shader, cooperative_sides};
use crate::translate::{self, Translation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Fxc,
    Dxc,
    Tint,
    SpirvVal,
    Metal,
}

impl Compiler {
    pub const ALL: [Self; 5] = [Self::Fxc, Self::Dxc, Self::Tint, Self::SpirvVal, Self::Metal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fxc => "FXC",
            Self::Dxc => "DXC",
            Self::Tint => "Tint",
            Self::SpirvVal => "spirv-val",
            Self::Metal => "Metal stand-in",
        }
    }

    pub fn is_slow(self) -> bool {
        matches!(self, Self::Fxc | Self::Dxc)
    }

    /// The most that wgpu lets a shader use on its way to this compiler.
    pub fn capabilities(self) -> Capabilities {
        let of_model_6 = Capabilities::SUBGROUP
            | Capabilities::SHADER_INT64
            | Capabilities::SHADER_FLOAT16
            | Capabilities::SHADER_INT16
            | Capabilities::RAY_QUERY;
        let direct3d = hlsl::supported_capabilities() - Capabilities::FLOAT64;
        match self {
            Self::Fxc => direct3d - of_model_6,
            Self::Dxc => direct3d,
            // naga refuses the `enable subgroups` that a browser demands.
            Self::Tint => Capabilities::default() | Capabilities::SHADER_FLOAT16 | Capabilities::TEXTURE_EXTERNAL,
            Self::SpirvVal => spv::supported_capabilities(),
            Self::Metal => msl::supported_capabilities(),
        }
    }

    /// Whether it has the cooperative matrices of `module`, which naga's validator does not always ask.
    pub fn has_shapes_of(self, module: &Module) -> bool {
        cooperative_sides(module)
            .all(|side| self == Self::SpirvVal || self == Self::Metal && side == CooperativeSize::Eight)
    }

    pub fn translate(self, shader: &Shader) -> Result<Translation, Box<dyn Error>> {
        match self {
            Self::Fxc => translate::hlsl(shader, ShaderModel::V5_1),
            Self::Dxc => translate::hlsl(shader, ShaderModel::V6_6),
            Self::Tint => Ok(Translation { bytes: shader.wgsl.clone().into(), entry: shader.entry().into() }),
            Self::SpirvVal => translate::spirv(shader),
            Self::Metal => translate::msl(shader),
        }
    }

    /// The ending of a translation's file.
    pub fn ending(self) -> &'static str {
        match self {
            Self::Fxc => "fxc.hlsl",
            Self::Dxc => "dxc.hlsl",
            Self::Tint => "wgsl",
            Self::SpirvVal => "spv",
            Self::Metal => "metal",
        }
    }

    /// How many shaders one process takes: enough to pay for its start, and few enough to share out over the cores.
    pub fn batch_size(self) -> usize {
        if self.is_slow() { 16 } else { 200 }
    }
}
