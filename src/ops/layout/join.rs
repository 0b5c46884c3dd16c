//! Joining tensors along an axis and cutting them apart, each the other's adjoint.

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, ViewWalk, by_size, computed};
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, Span, TensorType, resolve_axis, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, apply_all};

/// Spans of these sizes, end to end.
fn spans(sizes: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Span> {
    sizes.into_iter().scan(0, |start, size| Some(Span::run(std::mem::replace(start, *start + size), size)))
}

fn resized(ty: &TensorType, axis: usize, size: usize) -> TensorType {
    let mut ty = ty.clone();
    ty.shape[axis] = size;
    ty
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Concat {
    axis: usize,
}

impl Op for Concat {
    fn name(&self) -> &str {
        "concat"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        same_dtype(inputs)?;
        let (first, axis) = (&inputs[0], self.axis);
        let mut size = 0usize;
        for other in inputs {
            let fits = other.rank() == first.rank() && resized(other, axis, first.shape[axis]) == *first;
            ensure!(fits, Shape, "shapes {:?} and {:?} differ outside axis {axis}", first.shape, other.shape);
            size = size.saturating_add(other.shape[axis]);
        }
        Ok(vec![resized(first, axis, size)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        if let Some(whole) = inputs.iter().find(|x| x.shape() == &outputs[0].shape[..]) {
            return Ok(vec![whole.clone()]);
        }
        let y = program.allocate(&outputs[0])?;
        let places = spans(inputs.iter().map(|x| x.shape()[self.axis])).map(|span| y.layout.slice(self.axis, span));
        program.write_all(&y, places.zip(inputs.iter().cloned()))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let ty = &call.outputs[0];
        let row = |shape: &[usize]| shape[self.axis..].iter().product::<usize>();
        let parts: Vec<_> = spans(call.inputs.iter().map(|x| row(x.shape()))).collect();
        let length = row(&ty.shape);
        let element = |index: usize| {
            let column = index % length;
            let part = parts.partition_point(|span| span.start + span.count <= column);
            call.inputs[part].bits(index / length * parts[part].count + column - parts[part].start)
        };
        Ok(vec![HostArray::from_bits(ty, element)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let (ty, row) = (&outputs[0], |shape: &[usize]| shape[self.axis..].iter().product::<usize>());
        let parts: Vec<_> = spans(inputs.iter().map(|x| row(x.shape()))).collect();
        let (walks, length) = (Vec::from_iter(inputs.iter().map(|x| ViewWalk::new(&x.layout))), row(&ty.shape));
        computed([by_size!(ty.dtype, T => cpu.fill::<T>(ty, 1, |mut first, mut y| {
            while !y.is_empty() {
                let (row, column) = (first / length, first % length);
                let part = parts.partition_point(|span| span.start + span.count <= column);
                let Span { start, count, .. } = parts[part];
                let piece;
                (piece, y) = y.split_at_mut((start + count - column).min(y.len()));
                walks[part].copy(inputs[part].memory(), row * count + column - start, piece);
                first += piece.len();
            }
        }))?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let sizes = call.inputs.iter().map(|x| x.shape()[self.axis]).collect();
        let parts = apply_all(Split { axis: self.axis, sizes }, &[call.grad()?])?;
        call.each(|input| Ok(parts[input].clone()))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axis: self.axis + 1 })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Split {
    axis: usize,
    sizes: Vec<usize>,
}

impl Op for Split {
    fn name(&self) -> &str {
        "split"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, Self { axis, sizes }) = (&inputs[0], self);
        let fits = sizes.iter().try_fold(x.shape[*axis], |left, &size| left.checked_sub(size)) == Some(0);
        ensure!(fits, Shape, "sizes {sizes:?} do not add up to axis {axis} of shape {:?}", x.shape);
        Ok(sizes.iter().map(|&size| resized(x, *axis, size)).collect())
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(spans(self.sizes.iter().copied()).map(|span| inputs[0].slice(self.axis, span)).collect())
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let part = |(ty, span): (&TensorType, Span)| {
            call.inputs[0].rearrange(&ty.shape, |at| {
                let mut at = Shape::from_slice(at);
                at[self.axis] += span.start;
                at
            })
        };
        call.outputs.iter().zip(spans(self.sizes.iter().copied())).map(part).collect()
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { inputs, .. }: CpuCall) -> Computed {
        computed(
            spans(self.sizes.iter().copied())
                .map(|span| inputs[0].with_layout(inputs[0].layout.slice(self.axis, span))),
        )
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.joined_grads(self.axis))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axis: self.axis + 1, sizes: self.sizes.clone() })
    }
}

impl Call<'_> {
    /// The gradients of all results joined along `axis`, with zeros for those that have none.
    pub fn joined_grads(&self, axis: usize) -> Result<Tensor> {
        let zeros = |part: &Tensor| Tensor::zeros([], part.dtype(), part.device())?.broadcast_to(part.shape());
        let grads =
            self.grads.iter().zip(self.outputs).map(|(grad, part)| grad.clone().map_or_else(|| zeros(part), Ok));
        Tensor::concat(&grads.collect::<Result<Vec<_>>>()?, axis as isize)
    }
}

fn first_of(tensors: &[impl AsRef<Tensor>]) -> Result<&Tensor> {
    tensors.first().map(AsRef::as_ref).ok_or_else(|| error!(Argument, "needs at least one tensor"))
}

impl Tensor {
    /// Joins tensors along `axis`, outside which their shapes must be equal.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if they do not match, and
    /// [`Argument`](crate::ErrorKind::Argument) if there are none, or no such axis.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 1], [1, 2], &Device::auto()?)?;
    /// assert_eq!(Tensor::concat(&[&x, &x], 1)?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "cat")]
    pub fn concat(tensors: &[impl AsRef<Tensor>], axis: isize) -> Result<Tensor> {
        named("concat", || {
            let axis = resolve_axis(axis, first_of(tensors)?.rank())?;
            apply(Concat { axis }, &tensors.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        })
    }

    /// Joins tensors of one shape along a new axis, which is `axis` of the result.
    ///
    /// # Errors
    /// As [`Tensor::concat`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::full([3], 0, &Device::auto()?)?;
    /// assert_eq!(Tensor::stack(&[&x, &x], -1)?.shape(), [3, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn stack(tensors: &[impl AsRef<Tensor>], axis: isize) -> Result<Tensor> {
        named("stack", || {
            let shape = first_of(tensors)?.shape();
            let parts = tensors.iter().map(AsRef::as_ref).map(|x| {
                ensure!(x.shape() == shape, Shape, "shapes {shape:?} and {:?} differ", x.shape());
                x.unsqueeze(axis)
            });
            Self::concat(&parts.collect::<Result<Vec<_>>>()?, axis)
        })
    }

    /// Cuts `axis` into views of these sizes.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the sizes add up to the axis's, and
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let parts = Tensor::new([3], [1, 2, 3], &Device::auto()?)?.split([1, 2], 0)?;
    /// assert_eq!(parts[1].to_vec::<i32>()?, [2, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn split(&self, sizes: impl AsRef<[usize]>, axis: isize) -> Result<Vec<Tensor>> {
        named("split", || {
            apply_all(Split { axis: resolve_axis(axis, self.rank())?, sizes: sizes.as_ref().to_vec() }, &[self])
        })
    }

    /// Cuts `axis` into views of size `ceil(size / chunks)`, of which the last may be shorter. As in PyTorch, that can
    /// be fewer than `chunks`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if `chunks` is zero, or there is no such axis.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let parts = Tensor::full([5], 0, &Device::auto()?)?.chunk(2, 0)?;
    /// assert_eq!([parts[0].len(), parts[1].len()], [3, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn chunk(&self, chunks: usize, axis: isize) -> Result<Vec<Tensor>> {
        named("chunk", || {
            ensure!(chunks > 0, Argument, "cannot cut a tensor into 0 chunks");
            let size = self.shape()[resolve_axis(axis, self.rank())?];
            let each = size.div_ceil(chunks).max(1);
            self.split((0..size.max(1)).step_by(each).map(|start| each.min(size - start)).collect::<Vec<_>>(), axis)
        })
    }

    /// Moves the elements `shift` positions along `axis`. Those that leave one end come in at the other.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([4], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.roll(1, 0)?.to_vec::<i32>()?, [4, 1, 2, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn roll(&self, shift: isize, axis: isize) -> Result<Tensor> {
        named("roll", || {
            let size = self.shape()[resolve_axis(axis, self.rank())?];
            let wrapped = shift.checked_rem_euclid(size as isize).unwrap_or(0) as usize;
            let parts = self.split([size - wrapped, wrapped], axis)?;
            Self::concat(&[&parts[1], &parts[0]], axis)
        })
    }
}
