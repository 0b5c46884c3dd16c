//! Assembly of WGSL text from the files in `shaders/`. Nothing here knows of wgpu.

mod access;
mod entry;
mod link;
mod loose;
mod map;
mod native_f16;
mod params;
mod shader;
mod snippet;
mod user;

pub(crate) use access::{Access, Binding};
pub(crate) use entry::EntryPoint;
pub(crate) use link::{Define, Name, Source, source};
pub(crate) use loose::loosen;
pub(crate) use map::{Load, MapCall, MapShader};
pub(crate) use native_f16::{encodes_f16, with_native_f16};
pub(crate) use params::{Divisor, Param, Params, ParamsHeader};
pub(crate) use shader::{FileShader, Shader};
pub(crate) use snippet::Snippet;
pub(crate) use user::{UserFunctions, UserShader, validate};
