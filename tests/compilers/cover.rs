//! The few shaders that the slow compilers get in a quick run.

use std::collections::HashSet;

use crate::shader::Shader;

/// Greedy set cover: shaders that between them reach every function that any of `shaders` does. Each pick has the
/// most new functions for its length, which stands for the time that it takes to compile.
pub fn reach_every_function<'a>(shaders: &[&'a Shader]) -> Vec<&'a Shader> {
    let mut left: Vec<(&Shader, HashSet<_>)> =
        shaders.iter().map(|&shader| (shader, shader.functions().map(without_number).collect())).collect();
    let worth = |(shader, new): &(&Shader, HashSet<&str>)| new.len() as f64 / shader.wgsl.len() as f64;
    let mut picked = Vec::new();
    while let Some((best, reached)) = left.iter().max_by(|a, b| worth(a).total_cmp(&worth(b))).cloned() {
        picked.push(best);
        left.retain_mut(|(_, new)| {
            new.retain(|function| !reached.contains(function));
            !new.is_empty()
        });
    }
    picked
}

/// A map's accessors are numbered by buffer or value, as in `load_b3`, and are the same function under each number.
fn without_number(function: &str) -> &str {
    let stem = function.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.ends_with("_b") || stem.ends_with("_v") { stem } else { function }
}
