//! Tensors written as nested arrays.

use super::Tensor;
use crate::device::Device;
use crate::dtype::Element;
use crate::error::{Result, Within};
use crate::host::try_with_capacity;

/// A [`Tensor`](crate::Tensor) from nested arrays, or from one value, on a device. The nesting gives the shape, and the
/// elements' type the dtype. An unsuffixed float literal is an `f64` in Rust, so write `1f32` for the first.
///
/// # Errors
/// [`Limit`](crate::ErrorKind::Limit) if the arrays are nested more than 8 deep.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let x = tensor!([[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]], &device)?;
/// assert_eq!((x.dtype(), x.shape()), (DType::F32, &[2, 3][..]));
/// assert_eq!(tensor!(true, &device)?.rank(), 0);
/// # Ok::<(), wspore::Error>(())
/// ```
///
/// Ragged rows do not compile:
///
/// ```compile_fail,E0308
/// wspore::tensor!([[1, 2], [3]], &wspore::Device::host());
/// ```
#[macro_export]
macro_rules! tensor {
    ($values:expr, $device:expr $(,)?) => {
        $crate::__from_nested(&$values, $device)
    };
}

/// An element, or an array of these. It is public only so that it may bound [`from_nested`].
#[diagnostic::on_unimplemented(
    note = "`tensor!` takes a number, a `bool` or nested arrays of them; for a `Vec` or a slice, use `Tensor::new`"
)]
pub trait NestedArray {
    type Element: Element;

    /// Appends the size of each axis. The type gives them, so an empty array has its inner ones too.
    fn push_shape(shape: &mut Vec<usize>);

    /// Appends the elements in row-major order.
    fn push_elements(&self, elements: &mut Vec<Self::Element>);
}

impl<T: Element> NestedArray for T {
    type Element = T;

    fn push_shape(_: &mut Vec<usize>) {}

    fn push_elements(&self, elements: &mut Vec<T>) {
        elements.push(*self);
    }
}

impl<A: NestedArray, const N: usize> NestedArray for [A; N] {
    type Element = A::Element;

    fn push_shape(shape: &mut Vec<usize>) {
        shape.push(N);
        A::push_shape(shape);
    }

    fn push_elements(&self, elements: &mut Vec<A::Element>) {
        self.iter().for_each(|row| row.push_elements(elements));
    }
}

/// What `tensor!` expands to.
pub fn from_nested<A: NestedArray>(values: &A, device: &Device) -> Result<Tensor> {
    let mut shape = Vec::new();
    let mut elements = try_with_capacity((size_of::<A>() / size_of::<A::Element>()) as u64).within("tensor")?;
    A::push_shape(&mut shape);
    values.push_elements(&mut elements);
    Tensor::new(shape, elements, device).within("tensor")
}
