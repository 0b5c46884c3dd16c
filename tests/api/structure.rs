//! Rules on the source tree.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A module may use those before it.
const MODULES: &str = "error sync dtype layout host wgsl cpu program device tensor tree ops autodiff graph transform \
                       nn optim io onnx distributed data train doctor prelude";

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

/// Siblings that import each other, by folder, with the reason.
const CIRCLES: [(&str, &[&str]); 1] = [
    // Reading a parameter must tell the open levels, and a trace holds the parameters that it was told of. An op enters
    // the top level, which applies it again below.
    ("tensor", &["apply", "journal", "parameter", "trace"]),
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that follow each `prefix` in `code`: one, or all those in braces.
fn imported<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = code.match_indices(prefix).filter(|(at, _)| !code[..*at].ends_with("super::"));
    starts.map(|(at, _)| &code[at + prefix.len()..]).flat_map(|rest| {
        words(rest.split(';').next().unwrap()).take(if rest.starts_with('{') { usize::MAX } else { 1 })
    })
}

/// For each child of `folder`, the siblings that it uses, directly or through what `mod.rs` passes on.
fn sibling_imports(folder: &Path, sources: &[(PathBuf, String, String)]) -> BTreeMap<String, BTreeSet<String>> {
    let inside = || sources.iter().filter_map(|(path, _, code)| Some((path.strip_prefix(folder).ok()?, code)));
    let child = |path: &Path| path.iter().next().unwrap().to_str().unwrap().replace(".rs", "");
    let parent = inside().find(|(path, _)| *path == Path::new("mod.rs")).unwrap().1;
    let mut owners = BTreeMap::new();
    for name in inside().map(|(path, _)| child(path)) {
        let passed_on = [format!("use {name}::"), format!("use self::{name}::")];
        let names = passed_on.iter().flat_map(|prefix| imported(parent, prefix)).chain([name.as_str()]);
        owners.extend(names.map(|item| (item.to_owned(), name.clone())));
    }
    let parts = folder.iter().rev().take_while(|part| *part != "src");
    let absolute = parts.fold(String::new(), |rest, part| format!("{}::{rest}", part.display()));
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, code) in inside().filter(|(path, _)| child(path) != "mod") {
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        for prefix in ["super::".repeat(depth), format!("crate::{absolute}")] {
            let used = imported(code, &prefix).filter_map(|name| owners.get(name).cloned());
            imports.entry(child(path)).or_default().extend(used.filter(|used| *used != child(path)));
        }
    }
    imports
}

#[test]
fn siblings_import_each_other_only_where_a_reason_is_given() {
    let (sources, mut found) = (sources(), Vec::new());
    for folder in sources.iter().filter(|(path, ..)| path.ends_with("mod.rs")).filter_map(|(path, ..)| path.parent()) {
        // Peeling off what uses nothing, or is used by nothing, leaves the circles.
        let mut left = sibling_imports(folder, &sources);
        for _ in 0..left.len() {
            let before = left.clone();
            let is_used = |name: &String| before.values().any(|used| used.contains(name));
            left.retain(|name, used| is_used(name) && used.iter().any(|used| before.contains_key(used)));
        }
        if !left.is_empty() {
            found.push((folder.file_name().unwrap().to_str().unwrap(), Vec::from_iter(left.into_keys())));
        }
    }
    assert_eq!(format!("{found:?}"), format!("{CIRCLES:?}"), "move what they share down, into a module of its own");
}

#[test]
fn no_two_types_have_one_name() {
    let mut homes = BTreeMap::<String, Vec<PathBuf>>::new();
    for (path, _, code) in sources() {
        // An indented `type` belongs to a trait.
        for line in code.lines().filter(|line| !line.starts_with(' ')) {
            let mut declaration = words(line).skip_while(|word| matches!(*word, "pub" | "crate" | "super"));
            if let (Some("struct" | "enum" | "trait" | "type"), Some(name)) = (declaration.next(), declaration.next()) {
                homes.entry(name.into()).or_default().push(path.clone());
            }
        }
    }
    assert!(homes.contains_key("Tensor"));
    // Users name these two by their modules: `train::Model` and `onnx::Model`.
    homes.retain(|name, paths| paths.len() > 1 + usize::from(name == "Model"));
    assert!(homes.is_empty(), "{homes:#?}");
}
