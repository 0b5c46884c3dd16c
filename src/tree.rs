//! Nested values, as the arguments and results of `grad` and `jit`.

use crate::error::{Error, ErrorKind, Result};
use crate::tensor::{Parameter, Tensor};

/// Tensors, nested in any way: a [`Tensor`], `()`, and tuples, arrays, `Vec`s and `Option`s of trees.
///
/// A struct of your own becomes one by putting its fields and taking them back in the same order:
///
/// ```
/// use wspore::{Leaves, Result, Tensor, Tree};
///
/// struct Batch {
///     images: Tensor,
///     labels: Vec<Tensor>,
/// }
///
/// impl Tree for Batch {
///     fn put(&self, leaves: &mut Leaves) {
///         self.images.put(leaves);
///         self.labels.put(leaves);
///     }
///
///     fn take(leaves: &mut Leaves) -> Result<Self> {
///         Ok(Self { images: Tree::take(leaves)?, labels: Tree::take(leaves)? })
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    note = "`grad` and `jit` take and give owned tensors, alone or nested; clone a `&Tensor`, and put a number in one"
)]
pub trait Tree: Sized {
    /// Appends this tree's parts to `leaves`.
    fn put(&self, leaves: &mut Leaves);

    /// Takes one tree from the front of `leaves`.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) if it takes more than was appended.
    fn take(leaves: &mut Leaves) -> Result<Self>;
}

/// A flattened [`Tree`].
#[derive(Debug, Default)]
pub struct Leaves {
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) structure: Structure,
    /// How many tensors, lengths and parameters have been taken.
    taken: [usize; 3],
}

/// What a tree holds besides its tensors, and its type does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    lengths: Vec<usize>,
    parameters: Vec<Parameter>,
}

impl Leaves {
    pub(crate) fn of(tree: &impl Tree) -> Self {
        let mut leaves = Self::default();
        tree.put(&mut leaves);
        leaves
    }
}

impl Structure {
    /// The tree of this structure with these tensors.
    pub fn fill<T: Tree>(&self, tensors: Vec<Tensor>) -> Result<T> {
        T::take(&mut Leaves { tensors, structure: self.clone(), taken: [0; 3] })
    }
}

fn next<T: Clone>(items: &[T], taken: &mut usize) -> Result<T> {
    *taken += 1;
    let missing = || Error::new(ErrorKind::Argument, "take", "this takes more than was put");
    items.get(*taken - 1).cloned().ok_or_else(missing)
}

impl Tree for Tensor {
    fn put(&self, leaves: &mut Leaves) {
        leaves.tensors.push(self.clone());
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        next(&leaves.tensors, &mut leaves.taken[0])
    }
}

/// A parameter passes through as itself. It has no gradient as an argument, and `jit` records anew for another one.
impl Tree for Parameter {
    fn put(&self, leaves: &mut Leaves) {
        leaves.structure.parameters.push(self.clone());
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        next(&leaves.structure.parameters, &mut leaves.taken[2])
    }
}

fn put_all<T: Tree>(items: &[T], leaves: &mut Leaves) {
    leaves.structure.lengths.push(items.len());
    items.iter().for_each(|item| item.put(leaves));
}

impl<T: Tree> Tree for Vec<T> {
    fn put(&self, leaves: &mut Leaves) {
        put_all(self, leaves);
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        (0..next(&leaves.structure.lengths, &mut leaves.taken[1])?).map(|_| T::take(leaves)).collect()
    }
}

impl<T: Tree> Tree for Option<T> {
    fn put(&self, leaves: &mut Leaves) {
        put_all(self.as_slice(), leaves);
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        Ok(Vec::take(leaves)?.pop())
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn put(&self, leaves: &mut Leaves) {
        put_all(self, leaves);
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        let misfit = |_| Error::new(ErrorKind::Argument, "take", format!("no array of {N} was put here"));
        Vec::take(leaves)?.try_into().map_err(misfit)
    }
}

impl Tree for () {
    fn put(&self, _: &mut Leaves) {}

    fn take(_: &mut Leaves) -> Result<Self> {
        Ok(())
    }
}

macro_rules! tuples {
    ($(($($field:tt $part:ident),+))*) => {$(
        impl<$($part: Tree),+> Tree for ($($part,)+) {
            fn put(&self, leaves: &mut Leaves) {
                $(self.$field.put(leaves);)+
            }

            fn take(leaves: &mut Leaves) -> Result<Self> {
                Ok(($($part::take(leaves)?,)+))
            }
        }
    )*};
}

tuples! {
    (0 A)
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H)
}
