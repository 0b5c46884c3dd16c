//! GGUF, llama.cpp's format: typed metadata, a table of tensors, and then their aligned data.

mod encoding;
mod file;
mod header;
mod parser;
mod value;

pub use file::GgufFile;
pub use value::GgufValue;
