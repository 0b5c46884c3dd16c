//! Diagonals as strided views, and the adjoint, which lays vectors along them.

use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, Shape, Span, TensorType, coordinates, flat_index, resolve_axes};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// A diagonal of the matrices in a tensor of `shape`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Slant {
    shape: Shape,
    /// Those of the rows and of the columns.
    axes: [usize; 2],
    /// The row and the column of its first element.
    start: [usize; 2],
}

impl Slant {
    fn new(shape: &[usize], offset: isize, axes: [usize; 2]) -> Self {
        let start = if offset < 0 { [offset.unsigned_abs(), 0] } else { [0, offset.unsigned_abs()] };
        Self { shape: shape.into(), axes, start }
    }

    fn batched(&self, call: &BatchCall) -> Self {
        Self { shape: call.batched(&self.shape), axes: self.axes.map(|axis| axis + 1), start: self.start }
    }

    fn other_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|axis| !self.axes.contains(axis))
    }

    fn length(&self) -> usize {
        let left = |side: usize| self.shape[self.axes[side]].saturating_sub(self.start[side]);
        left(0).min(left(1))
    }

    /// The other axes, and then the diagonal.
    fn own_shape(&self) -> Shape {
        self.other_axes().map(|axis| self.shape[axis]).chain([self.length()]).collect()
    }

    /// A step along the diagonal is a step along both axes.
    fn of(&self, x: &Operand) -> Operand {
        let (shape, length) = (self.own_shape(), self.length());
        if shape.contains(&0) {
            return x.with_layout(Layout::dense(&shape));
        }
        let Layout { strides, offset, .. } = (x.layout.slice(self.axes[0], Span::run(self.start[0], length)))
            .slice(self.axes[1], Span::run(self.start[1], length));
        let step = if length > 1 { strides[self.axes[0]] + strides[self.axes[1]] } else { 1 };
        let strides = self.other_axes().map(|axis| strides[axis]).chain([step]).collect();
        x.with_layout(Layout { shape, strides, offset })
    }

    /// The coordinates in the whole tensor of those in the diagonal.
    fn position(&self, at: &[usize]) -> Shape {
        let mut position = self.shape.clone();
        self.other_axes().zip(at).for_each(|(axis, &at)| position[axis] = at);
        self.axes.iter().zip(self.start).for_each(|(&axis, start)| position[axis] = start + at[at.len() - 1]);
        position
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Diagonal(Slant);

impl Op for Diagonal {
    fn name(&self) -> &str {
        "diagonal"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape(self.0.own_shape())])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![self.0.of(&inputs[0])])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![call.inputs[0].rearrange(&call.outputs[0].shape, |at| self.0.position(at))?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(DiagEmbed(self.0.clone()), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0.batched(call)))
    }
}

/// Zeros, with its input on the diagonal.
#[derive(Debug, PartialEq, Eq, Hash)]
struct DiagEmbed(Slant);

impl Op for DiagEmbed {
    fn name(&self) -> &str {
        "diag_embed"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape(&self.0.shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let y = program.copy(&Operand::zeros(&outputs[0]))?;
        program.write(&self.0.of(&y), &inputs[0])?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, mut y) = (call.inputs[0].rounded(call.outputs[0].dtype)?, HostArray::zeros(&call.outputs[0])?);
        for index in 0..x.count() {
            y.set_bits(flat_index(&self.0.position(&coordinates(index, x.shape())), &self.0.shape), x.bits(index))?;
        }
        Ok(vec![y])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        // A view would pin the gradient of all the matrices.
        call.each(|_| apply(Diagonal(self.0.clone()), &[call.grad()?])?.contiguous())
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0.batched(call)))
    }
}

impl Tensor {
    /// A view of one diagonal of the matrices whose rows and columns are `axes`. It replaces them with a new last axis.
    /// `offset` is 0 for the main diagonal, and positive above it. One past the corner gives an empty result.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if an axis does not exist or is named twice.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.diagonal(0, [0, 1])?.to_vec::<i32>()?, [1, 5]);
    /// assert_eq!(x.diagonal(1, [-2, -1])?.to_vec::<i32>()?, [2, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn diagonal(&self, offset: isize, axes: [isize; 2]) -> Result<Tensor> {
        named("diagonal", || {
            let axes = resolve_axes(&axes, self.rank())?;
            apply(Diagonal(Slant::new(self.shape(), offset, [axes[0], axes[1]])), &[self])
        })
    }

    /// Turns each vector along the last axis into the least square matrix that has it as its
    /// [diagonal](Tensor::diagonal) at `offset`, and zeros elsewhere.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) for rank 0, and [`Limit`](crate::ErrorKind::Limit) if the result is too large.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1, 2], &Device::auto()?)?;
    /// assert_eq!(x.diag_embed(0)?.to_vec::<i32>()?, [1, 0, 0, 2]);
    /// assert_eq!(x.diag_embed(-1)?.shape(), [3, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("diag"))]
    pub fn diag_embed(&self, offset: isize) -> Result<Tensor> {
        named("diag_embed", || {
            ensure!(self.rank() > 0, Shape, "takes vectors, not shape []");
            let last = self.rank() - 1;
            let side = self.shape()[last].saturating_add(offset.unsigned_abs());
            let shape = [&self.shape()[..last], &[side, side]].concat();
            apply(DiagEmbed(Slant::new(&shape, offset, [last, last + 1])), &[self])
        })
    }
}
