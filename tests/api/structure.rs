//! Rules on the source tree.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may use those before it.
const MODULES: &str = "error sync dtype layout host kernel program device tensor tree ops autodiff graph nn optim io distributed doctor prelude";

fn files(path: &Path) -> Vec<PathBuf> {
    fs::read_dir(path)
        .map_or_else(|_| vec![path.into()], |entries| entries.flat_map(|entry| files(&entry.unwrap().path())).collect())
}

/// Each file under `src/` with its top-level module, and its code without comments or unit tests.
fn sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let source = |path: PathBuf| {
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().replace(".rs", "");
        let text = fs::read_to_string(&path).unwrap();
        let lines =
            text.lines().take_while(|line| *line != "#[cfg(test)]").filter(|line| !line.trim().starts_with("//"));
        (path, module, lines.collect::<Vec<_>>().join("\n"))
    };
    files(&root).into_iter().map(source).filter(|(_, module, _)| module != "lib").collect()
}

#[test]
fn imports_go_one_way() {
    let level = |module: &str| MODULES.split(' ').position(|known| known == module);
    for (path, module, code) in sources() {
        let own = level(&module).unwrap_or_else(|| panic!("{module} has no place in the order"));
        for used in code.split("crate::").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric()).next()) {
            assert!(level(used).is_none_or(|used| used <= own), "{} uses {used}", path.display());
        }
    }
}

#[test]
fn only_the_device_uses_wgpu_and_the_graph_uses_no_op() {
    for (path, module, code) in sources() {
        assert!(module == "device" || !code.contains("wgpu::"), "{} uses wgpu", path.display());
        assert!(module != "graph" || !code.contains("crate::ops"), "{} names an op", path.display());
    }
}

#[test]
fn no_shader_shows_fast_math_the_bits_of_an_infinity_or_nan() {
    for path in files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders")) {
        let text = fs::read_to_string(&path).unwrap().to_lowercase();
        let shown = ["0x7f800000", "0xff800000", "0x7fc00000"].into_iter().find(|bits| text.contains(bits));
        assert_eq!(shown, None, "{} should take this from params; see shaders/lib/float.wgsl", path.display());
    }
}

#[test]
fn the_readme_shows_the_quickstart_as_it_is() {
    let program = include_str!("../../examples/quickstart.rs").split_once("\n\n").unwrap().1;
    assert!(include_str!("../../README.md").contains(program));
}
