//! Ops that only change how a tensor's memory is walked.

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType, broadcast_shapes, resolve_axes};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// In a shape given to [`Tensor::reshape`], the one size that follows from the others: NumPy's `-1`.
pub const INFER: usize = usize::MAX;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Reshape {
    shape: Shape,
}

impl Op for Reshape {
    fn name(&self) -> &str {
        "reshape"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, mut shape) = (&inputs[0], self.shape.clone());
        let misfit = || {
            let wanted = format!("{:?}", self.shape).replace(&INFER.to_string(), "INFER");
            error!(Shape, "shape {:?} has {} elements, which do not fill {wanted}", x.shape, x.count())
        };
        let product = |shape: &Shape| {
            shape.iter().filter(|&&size| size != INFER).try_fold(1usize, |all, &size| all.checked_mul(size))
        };
        if let Some(axis) = shape.iter().position(|&size| size == INFER) {
            shape[axis] = product(&shape).and_then(|others| x.count().checked_div(others)).ok_or_else(misfit)?;
        }
        if shape.contains(&INFER) || product(&shape) != Some(x.count()) {
            return Err(misfit());
        }
        Ok(vec![x.with_shape(shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.reshape(&inputs[0], &outputs[0].shape)?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![call.inputs[0].reshape(&call.outputs[0].shape)])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        computed([cpu.reshape(&inputs[0], &outputs[0].shape)?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.grad()?.reshape(call.inputs[0].shape()))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { shape: call.batched(&call.outputs[0].shape) })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Permute {
    axes: Shape,
}

impl Permute {
    fn inverse(&self) -> Shape {
        let mut inverse = self.axes.clone();
        self.axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        inverse
    }
}

impl Op for Permute {
    fn name(&self) -> &str {
        "permute"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        ensure!(
            self.axes.len() == x.rank(),
            Argument,
            "{:?} does not name every axis of shape {:?}",
            self.axes,
            x.shape
        );
        Ok(vec![x.with_shape(self.axes.iter().map(|&axis| x.shape[axis]).collect::<Shape>())])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![inputs[0].with_layout(inputs[0].layout.permute(&self.axes))])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let inverse = self.inverse();
        Ok(vec![call.inputs[0].rearrange(&call.outputs[0].shape, |at| inverse.iter().map(|&axis| at[axis]).collect())?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        computed([call.inputs[0].permute(&self.axes)])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(Permute { axes: self.inverse() }, &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axes: [0].into_iter().chain(self.axes.iter().map(|axis| axis + 1)).collect() })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct BroadcastTo {
    shape: Shape,
}

impl Op for BroadcastTo {
    fn name(&self) -> &str {
        "broadcast_to"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        let fits = broadcast_shapes(&x.shape, &self.shape).is_ok_and(|shape| shape == self.shape);
        ensure!(fits, Shape, "shape {:?} does not broadcast to {:?}", x.shape, self.shape);
        Ok(vec![x.with_shape(&self.shape)])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![inputs[0].broadcast_to(&self.shape)])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        Ok(vec![HostArray::from_bits(&call.outputs[0], |index| x.bits(x.broadcast_index(index, &self.shape)))?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        computed([call.inputs[0].broadcast_to(&self.shape)])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.grad()?.sum_to(call.inputs[0].shape()))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.with(Self { shape: call.batched(&self.shape) }, |input| call.aligned(input, self.shape.len()))
    }
}

impl Tensor {
    /// The same elements, in row-major order, under `shape`. One size may be [`INFER`]. It is a view where the
    /// strides allow, and otherwise a copy.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if `shape` has another number of elements.
    ///
    /// ```
    /// # use wspore::{Device, INFER, Tensor};
    /// let x = Tensor::full([2, 6], 0, &Device::auto()?)?;
    /// assert_eq!(x.reshape([4, INFER])?.shape(), [4, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        apply(Reshape { shape: shape.as_ref().into() }, &[self])
    }

    /// A view whose axis `i` is this tensor's axis `axes[i]`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `axes` names each axis once.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::full([2, 3, 4], 0, &Device::auto()?)?;
    /// assert_eq!(x.permute([-1, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn permute(&self, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        named("permute", || apply(Permute { axes: resolve_axes(axes.as_ref(), self.rank())? }, &[self]))
    }

    /// A view of `shape` that repeats this tensor along new leading axes and those of size 1.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the tensor does not broadcast to `shape`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1, 2], &Device::auto()?)?;
    /// assert_eq!(x.broadcast_to([2, 2])?.to_vec::<i32>()?, [1, 2, 1, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        apply(BroadcastTo { shape: shape.as_ref().into() }, &[self])
    }

    /// As [`Tensor::reshape`], with no op if it has that shape already.
    pub(crate) fn in_shape(&self, shape: &[usize]) -> Result<Tensor> {
        if self.shape() == shape { Ok(self.clone()) } else { self.reshape(shape) }
    }

    /// The adjoint of broadcasting from `shape`: sums over the axes that it added or stretched.
    pub(crate) fn sum_to(&self, shape: &[usize]) -> Result<Tensor> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        let added = self.rank() - shape.len();
        let axes = (0..self.rank()).filter(|&axis| axis < added || shape[axis - added] != self.shape()[axis]);
        self.sum(axes.map(|axis| axis as isize).collect::<Vec<_>>())?.reshape(shape)
    }

    /// This view of a temporary as a result that users may keep: a copy, if it would pin a far larger buffer.
    pub(crate) fn trimmed(self) -> Result<Tensor> {
        /// The pool has no smaller buffer.
        const LEAST_BYTES: u64 = 256;
        let most = 2 * self.physical().ty().bytes() + LEAST_BYTES;
        if self.physical().storage().pinned_bytes() > most { self.contiguous() } else { Ok(self) }
    }
}
