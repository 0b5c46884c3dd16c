//! Assembly of WGSL text from the files in `shaders/`. Nothing here knows of wgpu.

mod access;
mod link;
mod loose;
mod map;
mod params;
mod shader;
mod user;

pub(crate) use access::{Access, Binding};
pub(crate) use link::{Name, Source, source};
pub(crate) use loose::loosen;
pub(crate) use map::{Load, MapCall, MapShader, Snippet};
pub(crate) use params::{Divisor, Header, Param, Params};
pub(crate) use shader::{Define, Entry, FileShader, Shader};
pub(crate) use user::{UserFunctions, UserShader, validate};
