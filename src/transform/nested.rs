//! Trees of trees, as Jacobians are.

use crate::error::{Result, error};
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

/// A [`Tree`] whose tensors can each be replaced by another tree, as [`jacobian`](crate::jacobian) and
/// [`hessian`](crate::hessian) need. Tuples, arrays, `Vec`s and `Option`s keep their form. A struct cannot change the
/// types of its fields, so [`tree!`](crate::tree!) gives it a `Vec`, with an item for each tensor in order.
pub trait Nested: Tree {
    /// This tree with a `T` for each tensor.
    type Of<T: Tree>: Tree;

    /// Replaces each tensor by its `item`.
    ///
    /// # Errors
    /// Those of `item`.
    fn nest<T: Tree>(&self, item: &mut impl FnMut(&Tensor) -> Result<T>) -> Result<Self::Of<T>>;
}

/// The `item` of each of a tree's tensors.
///
/// # Errors
/// Those of `item`.
pub fn nest_in_order<T>(tree: &impl Tree, item: &mut impl FnMut(&Tensor) -> Result<T>) -> Result<Vec<T>> {
    Leaves::of(tree).tensors.iter().map(item).collect()
}

/// `Nested` for a type, from what it becomes and how.
macro_rules! nested {
    ([$($generics:tt)*] $type:ty => $of:ty, |$own:pat_param, $item:pat_param| $body:expr) => {
        impl<$($generics)*> Nested for $type {
            type Of<T: Tree> = $of;

            fn nest<T: Tree>(&self, $item: &mut impl FnMut(&Tensor) -> Result<T>) -> Result<$of> {
                let $own = self;
                $body
            }
        }
    };
}

nested!([] Tensor => T, |tensor, item| item(tensor));
nested!([] () => (), |_, _| Ok(()));
nested!([P: Nested] Vec<P> => Vec<P::Of<T>>, |parts, item| parts.iter().map(|part| part.nest(item)).collect());
nested!([P: Nested] Option<P> => Option<P::Of<T>>, |part, item| part.as_ref().map(|part| part.nest(item)).transpose());
nested!([P: Nested, const N: usize] [P; N] => [P::Of<T>; N], |parts, item| {
    let parts = parts.iter().map(|part| part.nest(item)).collect::<Result<Vec<_>>>()?;
    parts.try_into().map_err(|_| error!(Argument, "an array of {N} has another length"))
});

macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $($Part:ident $part:ident)*) => {
        nested!(
            [$First: Nested, $($Part: Nested),*] ($First, $($Part),*) => ($First::Of<T>, $($Part::Of<T>),*),
            |($first, $($part),*), item| Ok(($first.nest(item)?, $($part.nest(item)?),*))
        );
        tuples!($($Part $part)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h);
