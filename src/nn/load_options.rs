//! What a load may leave out or lose, and how the names in a file become a module's.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

/// MindSpore's names for the parameters of norms, embeddings and PReLU, with PyTorch's and ours.
const MINDSPORE_NAMES: [(&str, &str); 6] = [
    ("gamma", "weight"),
    ("beta", "bias"),
    ("moving_mean", "running_mean"),
    ("moving_variance", "running_var"),
    ("embedding_table", "weight"),
    ("w", "weight"),
];

/// Options of [`load_weights`](crate::io::load_weights). By default the file and the module must have exactly the
/// same names, and no tensor of the file may be lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct LoadOptions {
    selected: String,
    prefix: String,
    skipped: Vec<String>,
    pub(crate) allow_missing: bool,
    pub(crate) allow_unexpected: bool,
    pub(crate) allow_untied: bool,
    pub(crate) allow_overflow: bool,
    pub(crate) allow_duplicates: bool,
    pub(crate) allow_unknown_classes: bool,
}

impl LoadOptions {
    /// Loads only what is under a dotted path, such as the `"state_dict"` of a checkpoint, and passes over the rest of
    /// the file. The other options see the names without that path.
    pub fn select(self, part: impl Into<String>) -> Self {
        Self { selected: part.into(), ..self }
    }

    /// Drops a dotted path, such as `"module."`, from the start of the names in the file. Its last dot is optional.
    pub fn strip_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Leaves out the parameter or part `name`, such as `"head"`, whatever the file and the module hold for it. The
    /// name is without the prefix, and one of the two must have it. Call this again to leave out more.
    pub fn skip(mut self, name: impl Into<String>) -> Self {
        self.skipped.push(name.into());
        self
    }

    /// Leaves a parameter that the file lacks as it is.
    pub fn allow_missing(self, allow_missing: bool) -> Self {
        Self { allow_missing, ..self }
    }

    /// Passes over a tensor that the module has no parameter for.
    pub fn allow_unexpected(self, allow_unexpected: bool) -> Self {
        Self { allow_unexpected, ..self }
    }

    /// Where the names of a tied parameter have different values in the file, takes the first.
    pub fn allow_untied(self, allow_untied: bool) -> Self {
        Self { allow_untied, ..self }
    }

    /// Lets a number that is too large for its parameter's dtype become infinite.
    pub fn allow_overflow(self, allow_overflow: bool) -> Self {
        Self { allow_overflow, ..self }
    }

    /// Where a file has one name twice, takes the last, as Python does.
    pub fn allow_duplicates(self, allow_duplicates: bool) -> Self {
        Self { allow_duplicates, ..self }
    }

    /// Reads an object of an unknown class in a PyTorch file as a dictionary of its attributes. Still nothing runs.
    pub fn allow_unknown_classes(self, allow_unknown_classes: bool) -> Self {
        Self { allow_unknown_classes, ..self }
    }

    pub(crate) fn names_a_part(&self) -> bool {
        !self.selected.is_empty() || !self.prefix.is_empty()
    }

    pub(super) fn skips(&self, name: &str) -> bool {
        self.skipped.iter().any(|part| belongs_to(name, part))
    }

    /// The parts to skip that none of `names` belongs to.
    pub(super) fn skipped_in_vain<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
        self.skipped.iter().filter(|part| !names.clone().any(|name| belongs_to(name, part))).cloned().collect()
    }
}

/// What follows the dotted path `part` in `name`.
fn within<'a>(name: &'a str, part: &str) -> Option<&'a str> {
    name.strip_prefix(part.trim_end_matches('.'))?.strip_prefix('.')
}

fn belongs_to(name: &str, part: &str) -> bool {
    name == part || within(name, part).is_some()
}

pub(super) struct Naming {
    /// Each selected name in the file, with what the module would call it.
    pub names: Vec<(String, String)>,
    /// If the file has none of the module's names as they are, the paths under which it has the most.
    homes: Vec<String>,
}

impl Naming {
    /// `own` are the module's names. If just one dictionary that the file `nests` has them, its path is stripped.
    pub fn new(
        stored: Vec<String>,
        own: &FxHashSet<String>,
        options: &LoadOptions,
        nests: impl Fn(&str) -> bool,
        is_from_mindspore: bool,
    ) -> Self {
        let rename = |prefix: &str| -> Vec<_> {
            let rename = |stored: &String| {
                let name = if options.selected.is_empty() { stored } else { within(stored, &options.selected)? };
                Some((stored.clone(), within(name, prefix).unwrap_or(name).to_owned()))
            };
            stored.iter().filter_map(rename).collect()
        };
        let mut names = rename(&options.prefix);
        if is_from_mindspore {
            translate(&mut names, own);
        }
        let homes = if names.iter().any(|(_, name)| own.contains(name)) { Vec::new() } else { homes(&stored, own) };
        match &homes[..] {
            [home] if !options.names_a_part() && nests(home) => Self { names: rename(home), homes },
            _ => Self { names, homes },
        }
    }

    /// A line for the report of a load that fails.
    pub fn hint(&self) -> String {
        match &self.homes[..] {
            [] => String::new(),
            [home] => format!("\n  the module's names are under {home:?}; load that alone with select({home:?})"),
            homes => format!("\n  the module's names are under each of {homes:?}; choose one with select"),
        }
    }
}

/// Gives our name to each of MindSpore's that the module lacks, unless another tensor has it.
fn translate(names: &mut [(String, String)], own: &FxHashSet<String>) {
    let mut taken: FxHashSet<_> = names.iter().map(|(_, name)| name.clone()).collect();
    for (_, name) in names.iter_mut().filter(|(_, name)| !own.contains(name)) {
        let (layer, last) = name.split_at(name.rfind('.').map_or(0, |dot| dot + 1));
        let ours = MINDSPORE_NAMES.iter().find(|(theirs, _)| *theirs == last).map(|(_, ours)| format!("{layer}{ours}"));
        if let Some(ours) = ours.filter(|ours| own.contains(ours) && taken.insert(ours.clone())) {
            *name = ours;
        }
    }
}

/// The paths under which `stored` has the most of the names in `own`.
fn homes(stored: &[String], own: &FxHashSet<String>) -> Vec<String> {
    let (longest, mut counts) = (own.iter().map(String::len).max().unwrap_or(0), BTreeMap::<_, usize>::new());
    for name in stored {
        let dots = name.rmatch_indices('.').map(|(dot, _)| dot).take_while(|dot| name.len() - dot - 1 <= longest);
        for dot in dots.filter(|dot| own.contains(&name[dot + 1..])) {
            *counts.entry(&name[..dot]).or_default() += 1;
        }
    }
    let most = counts.values().copied().max();
    counts.into_iter().filter(|&(_, count)| Some(count) == most).map(|(path, _)| path.to_owned()).collect()
}
