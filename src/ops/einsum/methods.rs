//! `einsum` and `tensordot`.

use super::contract::evaluate;
use super::equation::Equation;
use crate::error::{Result, ensure, named};
use crate::layout::resolve_axes;
use crate::tensor::Tensor;

impl Tensor {
    /// Einstein summation: multiplies the operands along the axes that share a label, and sums over the labels that the
    /// result lacks.
    ///
    /// - Labels are ASCII letters, and white space is ignored. One that an operand repeats takes its diagonal.
    /// - `...` stands for the axes that have no letter. These broadcast, and so does any size of 1.
    /// - Without `->`, the result has the ellipsis, and then the labels that are used once, in ASCII order.
    ///
    /// Operands are contracted in pairs by [`Tensor::matmul`], in the cheapest order for up to nine and in a greedy one
    /// for more. The result may be a transposed view.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the equation is malformed or is for another number of operands,
    /// [`Shape`](crate::ErrorKind::Shape) if their ranks or sizes do not fit it, and
    /// [`DType`](crate::ErrorKind::DType) if their dtypes differ or are `bool` or `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let a = Tensor::new([2, 2], [1f32, 2.0, 3.0, 4.0], &Device::auto()?)?;
    /// assert_eq!(Tensor::einsum("ij,kj->ik", &[&a, &a])?.to_vec::<f32>()?, [5.0, 11.0, 11.0, 25.0]);
    /// assert_eq!(Tensor::einsum("ii", &[&a])?.item::<f32>()?, 5.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn einsum(equation: &str, operands: &[impl AsRef<Tensor>]) -> Result<Tensor> {
        summation(equation, &Vec::from_iter(operands.iter().map(AsRef::as_ref)))
    }

    /// Sums the products along each of `axes` and the one of `other_axes` in the same place. The result has this
    /// tensor's remaining axes, and then those of `other`. No axes give the outer product. A size of 1 broadcasts.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless the lists are as long as each other and name distinct axes,
    /// [`Shape`](crate::ErrorKind::Shape) if paired sizes differ, and [`DType`](crate::ErrorKind::DType) as for
    /// [`Tensor::einsum`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let (a, b) = (Tensor::full([2, 3, 4], 1f32, &device)?, Tensor::full([4, 3], 0.5f32, &device)?);
    /// assert_eq!(a.tensordot(&b, [1, 2], [1, 0])?.to_vec::<f32>()?, [6.0, 6.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "tensor_dot")]
    pub fn tensordot(
        &self,
        other: &Tensor,
        axes: impl AsRef<[isize]>,
        other_axes: impl AsRef<[isize]>,
    ) -> Result<Tensor> {
        dot_along(self, other, axes.as_ref(), other_axes.as_ref())
    }
}

fn summation(equation: &str, operands: &[&Tensor]) -> Result<Tensor> {
    let shapes: Vec<_> = operands.iter().map(|x| x.shape()).collect();
    named("einsum", || evaluate(&Equation::parse(equation, &shapes)?, operands))
}

fn dot_along(a: &Tensor, b: &Tensor, of_a: &[isize], of_b: &[isize]) -> Result<Tensor> {
    named("tensordot", || {
        ensure!(of_a.len() == of_b.len(), Argument, "the axes {of_a:?} and {of_b:?} do not pair up");
        let (left, mut right) = (Vec::from_iter(0..a.rank()), Vec::from_iter(a.rank()..a.rank() + b.rank()));
        let summed = resolve_axes(of_a, a.rank())?;
        for (&own, other) in summed.iter().zip(resolve_axes(of_b, b.rank())?) {
            let (sizes, shapes) = ([a.shape()[own], b.shape()[other]], [a.shape(), b.shape()]);
            let fits = sizes[0] == sizes[1] || sizes.contains(&1);
            ensure!(
                fits,
                Shape,
                "axis {own} of shape {:?} and axis {other} of {:?} differ in size",
                shapes[0],
                shapes[1]
            );
            right[other] = own;
        }
        let output = left.iter().chain(&right).copied().filter(|label| !summed.contains(label)).collect();
        evaluate(&Equation { inputs: vec![left, right], output }, &[a, b])
    })
}
