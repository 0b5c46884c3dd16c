//! The text of the shaders that were dispatched.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;

use wspore::ShaderSource;

/// Each text once, in order of name.
pub fn distinct(mut sources: Vec<ShaderSource>) -> Vec<ShaderSource> {
    sources.sort_by(|a, b| (&a.name, &a.wgsl).cmp(&(&b.name, &b.wgsl)));
    sources.dedup();
    sources
}

/// An assembled shader holds only the functions that its entry point reaches, so one that is in none was never run.
pub fn check_all_are_reached(
    sources: &[ShaderSource],
    is_excused: impl Fn(&Path) -> bool,
) -> Result<(), Box<dyn Error>> {
    let reached: HashSet<_> = sources.iter().flat_map(|source| functions(&source.wgsl)).collect();
    let mut missed = Vec::new();
    for folder in Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders").read_dir()? {
        for file in folder?.path().read_dir()? {
            let path = file?.path();
            if is_excused(&path) {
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
