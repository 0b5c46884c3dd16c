//! Python's slices on tensor axes, to read and to replace.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuArray, CpuCall, ViewWalk, by_size, computed};
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Axes, Layout, Shape, Slice, Slices, Span, TensorType, broadcast_shapes, flat_index};
use crate::layout::{coordinates, resolve_axis, resolve_index, same_dtype};
use crate::ops::IntoOperand;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// A span of each axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Region(pub Vec<Span>);

impl Region {
    fn resolve(slices: impl Into<Slices>, shape: &[usize]) -> Result<Self> {
        let mut slices = slices.into().0.into_iter();
        let spans = shape.iter().map(|&size| slices.next().unwrap_or(Slice::from(..)).resolve(size));
        let spans = spans.collect::<Result<_>>()?;
        ensure!(slices.next().is_none(), Argument, "there are more slices than shape {shape:?} has axes");
        Ok(Self(spans))
    }

    fn shape(&self) -> Shape {
        self.0.iter().map(|span| span.count).collect()
    }

    /// The same region in each of `samples`.
    fn batched(&self, samples: usize) -> Self {
        Self([&[Span::run(0, samples)], &self.0[..]].concat())
    }

    fn of(&self, x: &Operand) -> Operand {
        x.with_layout(self.within(&x.layout))
    }

    fn within(&self, layout: &Layout) -> Layout {
        self.0.iter().enumerate().fold(layout.clone(), |layout, (axis, &span)| layout.slice(axis, span))
    }

    /// The coordinates in the whole tensor of those in the region.
    fn position(&self, at: &[usize]) -> Shape {
        self.0.iter().zip(at).map(|(span, &index)| span.at(index)).collect()
    }
}

fn span_within(positions: &impl RangeBounds<usize>, size: usize) -> Option<Span> {
    let start = match positions.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(before) => before.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let end = match positions.end_bound() {
        Bound::Included(last) => last.checked_add(1)?,
        Bound::Excluded(&end) => end,
        Bound::Unbounded => size,
    };
    (start <= end && end <= size).then(|| Span::run(start, end - start))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Take(Region);

impl Op for Take {
    fn name(&self) -> &str {
        "slice"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape(self.0.shape())])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![self.0.of(&inputs[0])])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![call.inputs[0].rearrange(&call.outputs[0].shape, |at| self.0.position(at))?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { inputs, .. }: CpuCall) -> Computed {
        computed([inputs[0].with_layout(self.0.within(&inputs[0].layout))])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, grad, region) = (&call.inputs[0], call.grad()?, self.0.clone());
        // A slice that drops nothing only flips axes, and so undoes itself.
        if grad.shape() == x.shape() {
            return call.each(|_| apply(Take(region.clone()), &[grad]));
        }
        let zero = Tensor::constant(0, x.dtype(), x.device())?;
        Ok(vec![Some(apply(Paste { name: "slice_backward", shape: x.shape().into(), region }, &[&zero, grad])?)])
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0.batched(call.size)))
    }
}

/// Its first input, broadcast to `shape`, with `region` replaced by its second, broadcast to that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Paste {
    pub name: &'static str,
    pub shape: Shape,
    pub region: Region,
}

impl Op for Paste {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (dtype, values, region) = (same_dtype(inputs)?, &inputs[1].shape, self.region.shape());
        let fits = broadcast_shapes(values, &region).is_ok_and(|shape| shape == region);
        ensure!(fits, Shape, "values of shape {values:?} do not broadcast to the slice's {region:?}");
        Ok(vec![TensorType::new(dtype, &self.shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let y = program.copy(&inputs[0].broadcast_to(&self.shape))?;
        program.write(&self.region.of(&y), &inputs[1])?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (ty, region) = (&call.outputs[0], self.region.shape());
        let (ground, values) = (call.inputs[0].rounded(ty.dtype)?, call.inputs[1].rounded(ty.dtype)?);
        let mut y = HostArray::from_bits(ty, |index| ground.bits(ground.broadcast_index(index, &ty.shape)))?;
        for index in 0..region.iter().product() {
            let position = flat_index(&self.region.position(&coordinates(index, &region)), &ty.shape);
            y.set_bits(position, values.bits(values.broadcast_index(index, &region)))?;
        }
        Ok(vec![y])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let (dtype, region) = (outputs[0].dtype, self.region.within(&Layout::dense(&self.shape)));
        let ground = cpu.cast(&inputs[0], dtype)?.broadcast_to(&self.shape);
        let values = cpu.cast(&inputs[1], dtype)?.broadcast_to(&region.shape);
        by_size!(dtype, T => {
            let (mut y, values) = (cpu.elements::<T>(&ground)?, cpu.dense::<T>(&values)?);
            ViewWalk::new(&region).for_each_run(0, values.len(), |run, place| run.write(&values[place], &mut y));
            computed([CpuArray::new(y, &outputs[0])])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let grad = call.grad()?;
        call.each(|input| {
            let part = match input {
                0 => apply(self.clone(), &[grad, &Tensor::constant(0, grad.dtype(), grad.device())?])?,
                _ => apply(Take(self.region.clone()), &[grad])?,
            };
            part.sum_to(call.inputs[input].shape())
        })
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let paste = Self { name: self.name, shape: call.batched(&self.shape), region: self.region.batched(call.size) };
        call.with(paste, |input| call.aligned(input, self.shape.len()))
    }
}

impl Tensor {
    /// A view of Python's `x[a:b:c, d:e:f, ...]`, with a [`Slice`] or range for each leading axis. Bounds past an
    /// end are clamped.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if a step is zero, or there are more slices than axes.
    ///
    /// ```
    /// # use wspore::{Device, Slice, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.slice(1..)?.to_vec::<i32>()?, [4, 5, 6]);
    /// assert_eq!(x.slice((.., Slice::new(None, None, -2)))?.to_vec::<i32>()?, [3, 1, 6, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn slice(&self, slices: impl Into<Slices>) -> Result<Tensor> {
        named("slice", || apply(Take(Region::resolve(slices, self.shape())?), &[self]))
    }

    /// A copy of this tensor after Python's `x[slices] = values`. The values are a tensor that broadcasts to the slice,
    /// or a number.
    ///
    /// # Errors
    /// As [`Tensor::slice`], and [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if the values
    /// do not fit.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([4], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.slice_assign(1..3, 0)?.to_vec::<i32>()?, [1, 0, 0, 4]);
    /// assert_eq!(x.slice_assign(2.., x.slice(..2))?.to_vec::<i32>()?, [1, 2, 1, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn slice_assign(&self, slices: impl Into<Slices>, values: impl IntoOperand) -> Result<Tensor> {
        let name = "slice_assign";
        let values = values.beside(self, name)?;
        named(name, || {
            let region = Region::resolve(slices, self.shape())?;
            apply(Paste { name, shape: self.shape().into(), region }, &[self, &values])
        })
    }

    /// A view of some `positions` of `axis`. Unlike a [slice](Tensor::slice), they are never clamped.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, or the positions are not on it.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.narrow(1..3, -1)?.to_vec::<i32>()?, [2, 3, 5, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn narrow(&self, positions: impl RangeBounds<usize> + Debug, axis: isize) -> Result<Tensor> {
        named("narrow", || {
            let (shape, at) = (self.shape(), resolve_axis(axis, self.rank())?);
            let mut spans: Vec<_> = shape.iter().map(|&size| Span::run(0, size)).collect();
            spans[at] = span_within(&positions, shape[at])
                .ok_or_else(|| error!(Argument, "positions {positions:?} are not on axis {axis} of shape {shape:?}"))?;
            apply(Take(Region(spans)), &[self])
        })
    }

    /// A view of one position of `axis`, without that axis: Python's `x[index]`. A negative index counts from the end.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`Index`](crate::ErrorKind::Index) if it
    /// has no such position.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.at(0, 0)?.to_vec::<i32>()?, [1, 2, 3]);
    /// assert_eq!(x.at(-1, 1)?.to_vec::<i32>()?, [3, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn at(&self, index: isize, axis: isize) -> Result<Tensor> {
        named("at", || {
            let size = self.shape()[resolve_axis(axis, self.rank())?];
            let position = resolve_index(index, size)
                .ok_or_else(|| error!(Index, "index {index} is out of range for axis {axis} of size {size}"))?;
            self.narrow(position..=position, axis)?.squeeze(axis)
        })
    }

    /// A view with the order of the elements reversed along `axes`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if an axis does not exist or is named twice.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.flip(-1)?.to_vec::<i32>()?, [2, 1, 4, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        named("flip", || {
            let axes = axes.into().resolve(self.shape())?;
            let slice = |axis| Slice::new(None, None, if axes.contains(&axis) { -1 } else { 1 });
            self.slice((0..self.rank()).map(slice).collect::<Vec<_>>())
        })
    }
}
