//! Puts the adapter's own conversion to `f16` in place of the one in integers.

use super::link::{link, source};

/// Whether an assembled shader rounds to `f16`.
pub(crate) fn encodes_f16(wgsl: &str) -> bool {
    wgsl.contains("fn encode_f16(")
}

/// Links an assembled shader again, with `shaders/lib/native_f16.wgsl` ahead of it.
pub(crate) fn with_native_f16(wgsl: &str) -> String {
    let root = if wgsl.contains("fn main_by_subgroups(") { "main_by_subgroups" } else { "main_by_position" };
    link(root, &[source!("lib/native_f16.wgsl").text, wgsl], &[])
}
