//! The scalar functions that maps call.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::link::{Name, Source, link};
use crate::dtype::DType;
use crate::sync::lock;

/// A scalar WGSL function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Snippet {
    pub function: Name,
    /// Its file, unless that is one of the library's.
    pub source: Option<Source>,
}

impl Snippet {
    /// The library's `name_CLASS` for values of `dtype`, such as `add_f32`.
    pub fn of(name: &'static str, dtype: DType) -> Self {
        Self { function: Name::from_slice(&[name, dtype.wide().name()]), source: None }
    }

    /// What a call costs to compile, where an addition is 1. A loop costs far more than its text, and counts towards
    /// a driver's cap on iterations too.
    pub fn weight(&self) -> usize {
        static KNOWN: LazyLock<Mutex<FxHashMap<Name, usize>>> = LazyLock::new(Mutex::default);
        *lock(&KNOWN).entry(self.function.clone()).or_insert_with(|| {
            let text = link(&self.function.join("_"), self.source.map(|source| source.text).as_slice(), &[]);
            let loops: usize = ["for (", "while ", "loop {"].iter().map(|opening| text.matches(opening).count()).sum();
            1 + text.matches(';').count() / 12 + 12 * loops
        })
    }
}
