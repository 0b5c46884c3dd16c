//! Where a layer is in its model, for its errors.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::error::{Result, named};
use crate::sync::lock;

/// A layer's dotted path, which is empty until a walk over its model gives it one. The names of its parameters would
/// not do: a layer may have none, and a tied one is named after another layer.
#[derive(Default)]
pub(super) struct LayerPath(Arc<Mutex<String>>);

impl LayerPath {
    pub fn get(&self) -> String {
        lock(&self.0).clone()
    }

    /// A handle to the same path, which a clone is not.
    pub fn handle(&self) -> Self {
        Self(self.0.clone())
    }

    /// Takes `path`, unless that is only the end of the one that it has, as a walk over a part of the model gives.
    pub fn suggest(&self, path: &str) {
        let mut old = lock(&self.0);
        if !path.is_empty() && !old.strip_suffix(path).is_some_and(|outer| outer.ends_with('.')) {
            path.clone_into(&mut old);
        }
    }

    /// Runs `body`, and gives its error the name `op` and this path.
    pub fn named<T>(&self, op: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        named(op, body).map_err(|error| error.in_layer(&self.get()))
    }
}

// A clone of a layer shares its parameters, but may be put elsewhere in the model.
impl Clone for LayerPath {
    fn clone(&self) -> Self {
        Self(Arc::new(self.get().into()))
    }
}

impl fmt::Debug for LayerPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
