//! Nested values, as the arguments and results of `grad` and `jit`.

use std::any::{Any, type_name};
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::tensor::{Parameter, Tensor};

/// Tensors, nested in any way: a [`Tensor`], `()`, and tuples, arrays, `Vec`s and `Option`s of trees.
///
/// [`tree!`](crate::tree!) implements it for a struct. By hand, put the fields and take them back in the same order:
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
    note = "`grad` and `jit` take and give owned tensors, alone or nested; clone a `&Tensor`, and put a number in one",
    note = "use `wspore::tree!` on a struct of your own, and list a field that holds no tensors as `field: _`"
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

/// Implements [`Tree`](crate::Tree) and [`Nested`](crate::Nested) for a struct, so that it can be an argument or a
/// result of `grad`, `jit` and the other transforms. Every
/// field must be listed, so one that is forgotten does not compile. `field: _` holds no tensors, and
/// [passes through](crate::Leaves::put_static) as it is. Generics come first, as in [`module!`](crate::module).
///
/// ```
/// use wspore::prelude::*;
///
/// struct Batch {
///     images: Tensor,
///     labels: Tensor,
/// }
///
/// struct Scaled<T> {
///     inner: T,
///     scale: f32,
/// }
///
/// wspore::tree!(Batch { images, labels });
/// wspore::tree!([T: Tree] Scaled<T> { inner, scale: _ });
///
/// let device = Device::auto()?;
/// let inner = Batch { images: tensor!([1f32, 2.0], &device)?, labels: tensor!([0, 1], &device)? };
/// let slopes = grad(|x: Scaled<Batch>| x.inner.images * x.scale)(Scaled { inner, scale: 3.0 })?;
/// assert_eq!(slopes.inner.images.to_vec::<f32>()?, [3.0, 3.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
///
/// ```compile_fail,E0063
/// struct Batch {
///     images: wspore::Tensor,
///     labels: wspore::Tensor,
/// }
///
/// wspore::tree!(Batch { images });
/// ```
#[macro_export]
macro_rules! tree {
    (@put $leaves:ident $value:expr) => {
        $crate::Tree::put($value, $leaves)
    };
    (@put $leaves:ident $value:expr, _) => {
        $leaves.put_static($value)
    };
    (@take $leaves:ident) => {
        $crate::Tree::take($leaves)
    };
    (@take $leaves:ident _) => {
        $leaves.take_static()
    };
    ([$($generics:tt)*] $type:ty { $($field:ident $(: $marker:tt)?),* $(,)? }) => {
        impl<$($generics)*> $crate::Tree for $type {
            fn put(&self, _leaves: &mut $crate::Leaves) {
                $($crate::tree!(@put _leaves &self.$field $(, $marker)?);)*
            }

            fn take(_leaves: &mut $crate::Leaves) -> $crate::Result<Self> {
                // Fields are evaluated in the order written, which is the order in which they were put.
                $crate::Result::Ok(Self { $($field: $crate::tree!(@take _leaves $($marker)?)?),* })
            }
        }

        impl<$($generics)*> $crate::Nested for $type {
            type Of<__Item: $crate::Tree> = ::std::vec::Vec<__Item>;

            fn nest<__Item: $crate::Tree>(
                &self,
                item: &mut impl ::std::ops::FnMut(&$crate::Tensor) -> $crate::Result<__Item>,
            ) -> $crate::Result<::std::vec::Vec<__Item>> {
                $crate::__nest_in_order(self, item)
            }
        }
    };
    ($type:ty { $($fields:tt)* }) => {
        $crate::tree!([] $type { $($fields)* });
    };
}

/// A flattened [`Tree`].
#[derive(Debug, Default)]
pub struct Leaves {
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) structure: Structure,
    /// How many tensors, lengths, parameters and static values have been taken.
    taken: [usize; 4],
}

/// What a tree holds besides its tensors, and its type does not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Structure {
    lengths: Vec<usize>,
    parameters: Vec<Parameter>,
    statics: Vec<Static>,
}

/// A plain Rust value in a tree, with its type erased: a static field, as JAX calls it.
#[derive(Clone, Debug)]
struct Static {
    value: Arc<dyn Any + Send + Sync>,
    equals: fn(&dyn Any, &dyn Any) -> bool,
    /// Whether trees that differ in it are still nested alike.
    is_hint: bool,
}

impl PartialEq for Static {
    fn eq(&self, other: &Self) -> bool {
        (self.is_hint && other.is_hint) || (self.equals)(&*self.value, &*other.value)
    }
}

impl Leaves {
    /// Appends a value that holds no tensors, such as a count or a flag. `grad` passes it through, and `jit` records
    /// anew for one that is not equal.
    ///
    /// ```
    /// let mut leaves = wspore::Leaves::default();
    /// leaves.put_static(&3usize);
    /// assert_eq!(leaves.take_static::<usize>()?, 3);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn put_static<T: Clone + PartialEq + Send + Sync + 'static>(&mut self, value: &T) {
        self.put_value(value, false);
    }

    /// As [`put_static`](Self::put_static), for a value in which a seed or a tangent may differ.
    pub(crate) fn put_hint<T: Clone + PartialEq + Send + Sync + 'static>(&mut self, value: &T) {
        self.put_value(value, true);
    }

    fn put_value<T: Clone + PartialEq + Send + Sync + 'static>(&mut self, value: &T, is_hint: bool) {
        let equals = |a: &dyn Any, b: &dyn Any| a.downcast_ref::<T>() == b.downcast_ref::<T>();
        self.structure.statics.push(Static { value: Arc::new(value.clone()), equals, is_hint });
    }

    /// Takes the next value that [`put_static`](Self::put_static) appended.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) if none is left, or the next is not a `T`.
    pub fn take_static<T: Clone + 'static>(&mut self) -> Result<T> {
        let misfit = || Error::new(ErrorKind::Argument, "take", format!("no {} was put here", type_name::<T>()));
        next(&self.structure.statics, &mut self.taken[3])?.value.downcast_ref().cloned().ok_or_else(misfit)
    }

    pub(crate) fn of(tree: &impl Tree) -> Self {
        let mut leaves = Self::default();
        tree.put(&mut leaves);
        leaves
    }
}

impl Structure {
    /// Whether two equal structures have the same hints too.
    pub fn has_hints_of(&self, other: &Self) -> bool {
        self.statics.iter().zip(&other.statics).all(|(a, b)| !a.is_hint || (a.equals)(&*a.value, &*b.value))
    }

    /// The tree of this structure with these tensors.
    pub fn fill<T: Tree>(&self, tensors: Vec<Tensor>) -> Result<T> {
        T::take(&mut Leaves { tensors, structure: self.clone(), taken: [0; 4] })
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
