//! NumPy's basic indexing, `x[0, 1:]`, and the shape as an array.

use crate::error::{Result, Within, ensure, error, named};
use crate::layout::{Shape, Slice, resolve_index};
use crate::tensor::Tensor;

/// Short ways to take a tensor apart. The [prelude](crate::prelude) brings them into scope. They are not inherent
/// methods, which would shadow a program's own `dims` or `i`.
pub trait TensorExt {
    /// The shape of a tensor that must have `N` axes, as an array to destructure.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is not `N`.
    ///
    /// ```
    /// use wspore::prelude::*;
    /// let x = Tensor::full([2, 3], 0f32, &Device::auto()?)?;
    /// let [rows, columns] = x.dims()?;
    /// assert_eq!((rows, columns), (2, 3));
    /// assert!(x.dims::<3>().is_err());
    /// # Ok::<(), wspore::Error>(())
    /// ```
    fn dims<const N: usize>(&self) -> Result<[usize; N]>;

    /// A view of Python's `x[a, b:c, ...]`, with a [`Subscript`] for each leading axis. An integer drops its axis, and
    /// counts from the end if it is negative. A range or [`Slice`] keeps its axis, and is clamped to it.
    ///
    /// # Errors
    /// [`Index`](crate::ErrorKind::Index) if an integer is out of range, and [`Argument`](crate::ErrorKind::Argument)
    /// if a step is zero, or there are more subscripts than axes.
    ///
    /// ```
    /// use wspore::prelude::*;
    /// let x = tensor!([[1, 2, 3], [4, 5, 6]], &Device::auto()?)?;
    /// assert_eq!(x.i((0, 1..))?.to_vec::<i32>()?, [2, 3]);
    /// assert_eq!(x.i((.., -1))?.to_vec::<i32>()?, [3, 6]);
    /// assert_eq!(x.i(1)?.shape(), [3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("index", "getitem"))]
    fn i(&self, subscripts: impl Into<Subscripts>) -> Result<Tensor>;
}

impl TensorExt for Tensor {
    fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let misfit = |_| error!(Shape, "shape {:?} has rank {}, not {N}", self.shape(), self.rank());
        self.shape().try_into().map_err(misfit).within("dims")
    }

    fn i(&self, subscripts: impl Into<Subscripts>) -> Result<Tensor> {
        let (Subscripts(subscripts), shape) = (subscripts.into(), self.shape());
        named("i", || {
            let count = subscripts.len();
            ensure!(
                count <= shape.len(),
                Argument,
                "there are more subscripts, {count}, than shape {shape:?} has axes"
            );
            let slices = subscripts.iter().enumerate().map(|(axis, subscript)| subscript.slice(axis, shape[axis]));
            let view = self.slice(slices.collect::<Result<Vec<_>>>()?)?;
            let is_kept = |&axis: &usize| !matches!(subscripts.get(axis), Some(Subscript(SubscriptKind::Integer(_))));
            let kept: Shape = (0..shape.len()).filter(is_kept).map(|axis| view.shape()[axis]).collect();
            if kept.len() == shape.len() { Ok(view) } else { view.reshape(kept) }
        })
    }
}

/// What [`i`](TensorExt::i) takes from one axis. An integer converts into it, and so do a range and a [`Slice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subscript(SubscriptKind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum SubscriptKind {
    /// Wide enough that a huge `usize` does not wrap, and so count from the end.
    Integer(i128),
    Slice(Slice),
}

impl Subscript {
    fn slice(self, axis: usize, size: usize) -> Result<Slice> {
        match self.0 {
            SubscriptKind::Slice(slice) => Ok(slice),
            SubscriptKind::Integer(index) => {
                let position = isize::try_from(index).ok().and_then(|index| resolve_index(index, size));
                let missing = || error!(Index, "index {index} is out of range for axis {axis} of size {size}");
                position.map(|position| Slice::from(position..=position)).ok_or_else(missing)
            }
        }
    }
}

impl<S: Into<Slice>> From<S> for Subscript {
    fn from(slice: S) -> Self {
        Self(SubscriptKind::Slice(slice.into()))
    }
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl From<$int> for Subscript {
            fn from(index: $int) -> Self {
                Self(SubscriptKind::Integer(index as i128))
            }
        }
    )*};
}

integers!(i32, u32, i64, u64, isize, usize);

/// A [`Subscript`] for each of a tensor's leading axes. One converts into it, and so do a tuple of up to eight and,
/// for a rank that is known only at run time, a `Vec<Subscript>`.
///
/// ```
/// use wspore::Subscript;
/// use wspore::prelude::*;
/// let x = Tensor::full([2, 3, 4], 0f32, &Device::auto()?)?;
/// let mut subscripts = vec![Subscript::from(..); x.rank() - 1];
/// subscripts.push(0.into());
/// assert_eq!(x.i(subscripts)?.shape(), [2, 3]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscripts(Vec<Subscript>);

impl<S: Into<Subscript>> From<S> for Subscripts {
    fn from(subscript: S) -> Self {
        Self(vec![subscript.into()])
    }
}

// Not of integers, since NumPy reads a list of those as positions on one axis.
impl From<Vec<Subscript>> for Subscripts {
    fn from(subscripts: Vec<Subscript>) -> Self {
        Self(subscripts)
    }
}

macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $($Part:ident $part:ident)*) => {
        impl<$First: Into<Subscript>, $($Part: Into<Subscript>),*> From<($First, $($Part),*)> for Subscripts {
            fn from(($first, $($part),*): ($First, $($Part),*)) -> Self {
                Self(vec![$first.into(), $($part.into()),*])
            }
        }

        tuples!($($Part $part)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h);
