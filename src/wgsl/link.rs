//! Links WGSL, which has neither imports nor generics: it keeps the declarations that an entry point reaches,
//! resolves generic names, and unrolls the loops that a kernel asks it to.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::dtype::DType;

/// A file of `shaders/`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    /// Unique, so it stands for the text in keys.
    pub path: &'static str,
    pub text: &'static str,
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

/// `source!("reduce/reductions.wgsl")`: a file of `shaders/`, compiled into the crate.
macro_rules! source {
    ($path:literal) => {
        $crate::wgsl::Source {
            path: $path,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $path)),
        }
    };
}

pub(crate) use source;

/// A WGSL function's name, in parts that underscores join: `["add", "f32"]`.
pub(crate) type Name = SmallVec<[&'static str; 3]>;

/// What a name in a kernel's file stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Define {
    /// A type `T` with its quad `T4`, which also turns `add_T` into `add_f32`.
    Class(DType),
    Function(Name),
    Constant(u32),
    /// A constant whose loops are written out.
    Unrolled(u32),
    Flag(bool),
}

/// What every shader may call without naming a file.
const LIBRARY: &[Source] = &[
    source!("lib/divide.wgsl"),
    source!("lib/entry.wgsl"),
    source!("lib/float.wgsl"),
    source!("lib/index.wgsl"),
    source!("lib/long_words.wgsl"),
    source!("lib/bundle.wgsl"),
    source!("lib/storage.wgsl"),
    source!("lib/subgroups.wgsl"),
    source!("lib/wide.wgsl"),
    source!("elementwise/activation.wgsl"),
    source!("elementwise/arithmetic.wgsl"),
    source!("elementwise/bits.wgsl"),
    source!("elementwise/cast.wgsl"),
    source!("elementwise/choose.wgsl"),
    source!("elementwise/compare.wgsl"),
    source!("elementwise/division.wgsl"),
    source!("elementwise/exponential.wgsl"),
    source!("elementwise/hyperbolic.wgsl"),
    source!("elementwise/logarithm.wgsl"),
    source!("elementwise/power.wgsl"),
    source!("elementwise/special.wgsl"),
    source!("elementwise/trigonometry.wgsl"),
];

/// The declarations that `root` reaches. `texts` are searched in order, and then the library.
pub(super) fn link(root: &str, texts: &[&str], defines: &[(&'static str, Define)]) -> String {
    static SHARED: LazyLock<FxHashMap<&str, &str>> =
        LazyLock::new(|| LIBRARY.iter().flat_map(|source| declarations(source.text)).collect());
    let own: FxHashMap<_, _> = texts.iter().rev().flat_map(|text| declarations(text)).collect();
    let find = |name: &str| own.get(name).or_else(|| SHARED.get(name)).copied();

    let mut wanted = vec![root.to_owned()];
    let mut seen: FxHashSet<_> = wanted.iter().cloned().collect();
    let mut linked = Vec::new();
    while let Some(declaration) = wanted.pop().and_then(|name| find(&name)) {
        linked.push(replace_names(&unroll(declaration, defines), |name| {
            let name = if find(name).is_some() { name.to_owned() } else { specialise(name, defines) };
            if find(&name).is_some() && seen.insert(name.clone()) {
                wanted.push(name.clone());
            }
            name
        }));
    }
    linked.extend(
        texts.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with("enable ")).map(String::from),
    );
    linked.reverse();
    linked.join("\n\n") + "\n"
}

/// `add_T` becomes `add_f32` where `T` is a class, and a function's stand-in becomes that function.
fn specialise(name: &str, defines: &[(&'static str, Define)]) -> String {
    let parts = name.split('_').map(|part| match defines.iter().find(|(defined, _)| *defined == part) {
        Some((_, Define::Class(dtype))) => dtype.name().to_owned(),
        Some((_, Define::Function(function))) => function.join("_"),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("_")
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Rewrites each name that could refer to a declaration: not members, numbers or the words of comments.
fn replace_names(mut text: &str, mut replace: impl FnMut(&str) -> String) -> String {
    let mut result = String::with_capacity(text.len());
    while let Some(first) = text.chars().next() {
        let length = match first {
            '/' if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
            _ if is_name_part(first) => text.find(|c| !is_name_part(c)).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        let (token, rest) = text.split_at(length);
        let is_name = (first.is_alphabetic() || first == '_') && !result.ends_with('.') && !rest.starts_with(':');
        if is_name {
            result.push_str(&replace(token))
        } else {
            result.push_str(token)
        }
        text = rest;
    }
    result
}

/// The length of `text` up to the brace that closes its first block, or to a semicolon before any block.
fn statement_length(text: &str) -> usize {
    let (mut depth, mut in_comment) = (0, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'\n' => in_comment = false,
            _ if in_comment => {}
            b'/' => in_comment = text[at..].starts_with("//"),
            b'{' => depth += 1,
            b'}' if depth > 1 => depth -= 1,
            b'}' => return at + 1,
            b';' if depth == 0 => return at + 1,
            _ => {}
        }
    }
    text.len()
}

/// Each top-level declaration's name and text, the latter with the comment directly above it.
fn declarations(mut text: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    while !text.is_empty() {
        let (mut declaration, rest) = text.split_at(statement_length(text));
        text = rest;
        let is_comment = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("//");
        while let Some((_, below)) = declaration.split_once("\n\n").filter(|(above, _)| above.lines().all(is_comment)) {
            declaration = below;
        }
        let code = declaration.lines().filter(|line| !is_comment(line));
        let mut words = code.flat_map(|line| line.split(|c| !is_name_part(c))).filter(|word| !word.is_empty());
        words.find(|word| matches!(*word, "fn" | "const" | "alias" | "struct" | "var"));
        let is_qualifier =
            |word: &str| matches!(word, "storage" | "uniform" | "workgroup" | "private" | "read" | "read_write");
        if let Some(name) = words.find(|word| !is_qualifier(word)) {
            found.push((name, declaration.trim()));
        }
    }
    found
}

/// Writes out each `for (var i = 0u; i < N; i++) { .. }` whose `N` is an unrolled constant. Software adapters keep
/// arrays in registers only then.
fn unroll(text: &str, defines: &[(&'static str, Define)]) -> String {
    let Some((before, after)) = text.split_once("for (var ") else { return text.to_owned() };
    let counter = &after[..after.find(' ').unwrap_or(0)];
    let unrolled = defines.iter().find_map(|(name, define)| {
        let Define::Unrolled(count) = define else { return None };
        Some((*count, after.strip_prefix(&format!("{counter} = 0u; {counter} < {name}; {counter}++) "))?))
    });
    let Some((count, after)) = unrolled else { return format!("{before}for (var {}", unroll(after, defines)) };
    let (block, rest) = after.split_at(statement_length(after));
    let body = unroll(&block[1..], defines);
    let iterations: Vec<_> = (0..count).map(|iteration| format!("{{ const {counter} = {iteration}u;{body}")).collect();
    format!("{before}{}{}", iterations.join(" "), unroll(rest, defines))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_reached_and_resolves_generic_names() {
        let text = "// About the file.\n\nfn unused() {}\n\n// Twice {x}.\nfn twice(x: T) -> T { return add_T(x, x); }";
        let linked = link("twice", &["alias T = i32;", text], &[("T", Define::Class(DType::I32))]);
        assert!(linked.contains("// Twice {x}.") && linked.contains("fn add_i32") && linked.contains("alias T"));
        assert!(!linked.contains("unused") && !linked.contains("About") && !linked.contains("add_f32"));
    }

    #[test]
    fn unrolls_only_the_loops_asked_for() {
        let text = "for (var k = 0u; k < n; k++) { for (var i = 0u; i < N; i++) { f(i); } }";
        assert_eq!(
            unroll(text, &[("N", Define::Unrolled(2))]),
            "for (var k = 0u; k < n; k++) { { const i = 0u; f(i); } { const i = 1u; f(i); } }"
        );
    }
}
