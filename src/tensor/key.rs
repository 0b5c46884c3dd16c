//! Equality and hashing of ops, for common subexpression elimination.

use std::any::Any;
use std::hash::{Hash, Hasher};

/// `Eq` and `Hash` in a form that a trait object can have.
pub(crate) trait DynKey: Any {
    fn equals(&self, other: &dyn DynKey) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: Any + Eq + Hash> DynKey for T {
    fn equals(&self, other: &dyn DynKey) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        (self.type_id(), self).hash(&mut state);
    }
}

impl PartialEq for dyn DynKey {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Eq for dyn DynKey {}

impl Hash for dyn DynKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash_into(state);
    }
}

/// `Eq` and `Hash` for a type that cannot derive them, from a value that identifies it. An op with a float gives its
/// bits, so that 0 and -0 differ, and names every field in the pattern, so that a new one cannot be left out.
macro_rules! identified_by {
    ($type:ty, |$own:pat_param| $key:expr) => {
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                let [ours, theirs] = [self, other].map(|$own| $key);
                ours == theirs
            }
        }

        impl Eq for $type {}

        impl std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                let $own = self;
                $key.hash(state);
            }
        }
    };
}

pub(crate) use identified_by;
