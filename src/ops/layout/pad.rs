//! Padding, with a constant or with a tensor's own elements.

use super::slice::{Paste, Region};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, by_size, computed};
use crate::dtype::{DType, Domain, Element, Scalar};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{Shape, Span, TensorType, coordinates, flat_index};
use crate::program::{Kernel, LOOP_BUDGET, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, Snippet, Source, source};

const SOURCE: Source = source!("layout/pad.wgsl");

/// How many copies of an element one loop of the adjoint adds in a pass. An invocation has two such loops.
const RUN: usize = LOOP_BUDGET / 4;

/// What [`Tensor::pad`] fills with. A number converts into [`PadMode::Constant`].
///
/// The examples pad `1 2 3` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// One value, which takes the tensor's dtype: `0 0 1 2 3 0 0`.
    Constant(Scalar),
    /// The nearest element: `1 1 1 2 3 3 3`.
    Edge,
    /// The mirror image, without the edge itself: `3 2 1 2 3 2 1`.
    Reflect,
    /// The other end: `2 3 1 2 3 1 2`.
    Wrap,
    /// The mirror image, with the edge itself: `2 1 1 2 3 3 2`.
    Symmetric,
}

impl<T: Element> From<T> for PadMode {
    fn from(value: T) -> Self {
        Self::Constant(value.into())
    }
}

/// Numbered as in the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Border {
    Edge,
    Reflect,
    Wrap,
    Symmetric,
}

impl Border {
    /// The distance between copies of an element, on an axis of `size`.
    fn period(self, size: usize) -> usize {
        match self {
            Self::Edge => 1,
            Self::Reflect => (2 * size.saturating_sub(1)).max(1),
            Self::Wrap => size,
            Self::Symmetric => 2 * size,
        }
    }
}

/// Where a tensor lies in its padded form, and what surrounds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Padding {
    border: Border,
    before: Shape,
    inner: Shape,
    padded: Shape,
}

#[cfg(feature = "cpu")]
impl Padding {
    /// The column that each padded one repeats, unless there is no axis.
    fn source_columns(&self) -> Result<Option<Vec<usize>>> {
        let Some((&width, outer)) = self.padded.split_last() else { return Ok(None) };
        crate::host::try_collect((0..width).map(|at| self.along(outer.len(), at))).map(Some)
    }

    /// The first element of the row that a padded one repeats.
    fn source_row(&self, row: usize) -> usize {
        let last = self.padded.len() - 1;
        flat_index(&self.source(&coordinates(row, &self.padded[..last])), &self.inner[..last]) * self.inner[last]
    }
}

impl Padding {
    fn batched(&self, call: &BatchCall) -> Self {
        let before = [0].iter().chain(&self.before).copied().collect();
        Self { border: self.border, before, inner: call.batched(&self.inner), padded: call.batched(&self.padded) }
    }

    /// The coordinates of the element that padded ones copy.
    fn source(&self, at: &[usize]) -> Shape {
        at.iter().enumerate().map(|(axis, &at)| self.along(axis, at)).collect()
    }

    fn along(&self, axis: usize, at: usize) -> usize {
        let (at, size) = (at as i64 - self.before[axis] as i64, self.inner[axis] as i64);
        let phase = at.rem_euclid(self.border.period(self.inner[axis]) as i64);
        match self.border {
            Border::Edge => at.clamp(0, size - 1) as usize,
            Border::Reflect if phase >= size => (2 * (size - 1) - phase) as usize,
            Border::Symmetric if phase >= size => (2 * size - 1 - phase) as usize,
            _ => phase as usize,
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Pad(Padding);

impl Op for Pad {
    fn name(&self) -> &str {
        "pad"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let Padding { inner, padded, .. } = &self.0;
        let can_copy = inner.iter().zip(padded).all(|(&size, &padded)| size > 0 || padded == 0);
        ensure!(can_copy, Shape, "only a constant can pad an empty axis of shape {inner:?}");
        Ok(vec![inputs[0].with_shape(padded)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let Padding { border, before, inner, padded } = &self.0;
        let (x, y) = (program.stored(&inputs[0])?.bits(), program.allocate(&outputs[0])?);
        // Ranks are rounded up, so that few pipelines serve all.
        let rank = inner.len().next_power_of_two().max(2);
        let [mut axes, mut periods, mut starts] =
            [Divisor(1).with_stride(0), Divisor(1).with_stride(1), [0; 4]].map(|unit| vec![unit; rank]);
        for (at, axis) in (0..inner.len()).rev().enumerate() {
            axes[at] = Divisor(padded[axis]).with_stride(x.layout.strides[axis]);
            periods[at] = Divisor(border.period(inner[axis])).with_stride(inner[axis] as isize);
            starts[at][0] = before[axis] as u32;
        }
        let kernel = Kernel::threads(SOURCE, "pad_quad", y.count().div_ceil(4)).class("T", x.dtype);
        let kernel = kernel.unrolled("RANK", rank).param("border", *border as u32).param("axes", &axes[..]);
        let kernel = kernel.param("periods", &periods[..]).param("before", &starts[..]);
        program.launch(kernel.view("x", &x).output_quads("y", &y.bits()))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![call.inputs[0].rearrange(&self.0.padded, |at| self.0.source(at))?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let Some(columns) = self.0.source_columns()? else { return Ok(None) };
        by_size!(inputs[0].dtype, T => {
            let x = cpu.dense::<T>(&inputs[0])?;
            computed([cpu.fill(&outputs[0], columns.len(), |first, y| {
                for (y, row) in y.chunks_mut(columns.len()).zip(first / columns.len()..) {
                    let x = &x[self.0.source_row(row)..];
                    y.iter_mut().zip(&columns).for_each(|(y, &column)| *y = x[column]);
                }
            })?])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(PadBackward(self.0.clone()), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0.batched(call)))
    }
}

/// Adds the gradient of each copy to its original's.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PadBackward(Padding);

impl PadBackward {
    /// The adjoint along one axis, in `f32`.
    fn sum_copies(&self, program: &mut Program, grad: &Operand, axis: usize) -> Result<Operand> {
        let Padding { border, before, inner, padded } = &self.0;
        let mut ty = grad.ty().with_dtype(DType::F32);
        ty.shape[axis] = inner[axis];
        let (y, period) = (program.allocate(&ty)?, border.period(inner[axis]));
        let copies =
            if *border == Border::Edge { padded[axis] - inner[axis] + 1 } else { padded[axis].div_ceil(period) };
        for first_copy in (0..copies).step_by(RUN) {
            let kernel = Kernel::threads(SOURCE, "fold_padding", y.count())
                .constant("RUN", RUN)
                .param("border", *border as u32)
                .param("before", before[axis])
                .param("padded", padded[axis])
                .param("first_copy", first_copy)
                .param("period", Divisor(period))
                .param("size", Divisor(inner[axis]))
                .param("inner", Divisor(ty.shape[axis + 1..].iter().product()));
            program.launch(kernel.input("grad", grad).output("y", &y))?;
        }
        Ok(y)
    }
}

impl Op for PadBackward {
    fn name(&self) -> &str {
        "pad_backward"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[0].dtype.require(Domain::Floats)?;
        Ok(vec![inputs[0].with_shape(&self.0.inner)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (ty, mut grad) = (&outputs[0], inputs[0].clone());
        for axis in (0..ty.rank()).filter(|&axis| self.0.padded[axis] != ty.shape[axis]) {
            grad = self.sum_copies(program, &grad, axis)?;
        }
        Ok(vec![if grad.dtype == ty.dtype { grad } else { program.map(Snippet::of("copy", ty.dtype), &[grad], ty)? }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (grad, ty) = (&call.inputs[0], &call.outputs[0]);
        let mut sums = sums_for(ty)?;
        for index in 0..grad.count() {
            sums[flat_index(&self.0.source(&coordinates(index, grad.shape())), &ty.shape)] += grad.get(index).float();
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let Some(columns) = self.0.source_columns()? else { return Ok(None) };
        let mut sums = sums_for(&outputs[0])?;
        for (row, grad) in cpu.floats(&inputs[0])?.chunks(columns.len()).enumerate() {
            let sums = &mut sums[self.0.source_row(row)..];
            grad.iter().zip(&columns).for_each(|(&grad, &column)| sums[column] += f64::from(grad));
        }
        computed([cpu.narrowed(&sums, &outputs[0].shape)?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(Pad(self.0.clone()), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0.batched(call)))
    }
}

impl Tensor {
    /// Grows each axis by its `[before, after]` in `widths`, as `numpy.pad` does. A width may exceed its axis.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless there is a pair for each axis,
    /// [`DType`](crate::ErrorKind::DType) if a constant is not a value of an integer tensor's dtype, and
    /// [`Shape`](crate::ErrorKind::Shape) if another mode must grow an empty axis.
    ///
    /// ```
    /// # use wspore::{Device, PadMode, Tensor};
    /// let x = Tensor::new([3], [1, 2, 3], &Device::auto()?)?;
    /// assert_eq!(x.pad([[1, 2]], 0)?.to_vec::<i32>()?, [0, 1, 2, 3, 0, 0]);
    /// assert_eq!(x.pad([[1, 2]], PadMode::Reflect)?.to_vec::<i32>()?, [2, 1, 2, 3, 2, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn pad(&self, widths: impl AsRef<[[usize; 2]]>, mode: impl Into<PadMode>) -> Result<Tensor> {
        let (widths, inner) = (widths.as_ref(), Shape::from_slice(self.shape()));
        named("pad", || {
            ensure!(widths.len() == self.rank(), Argument, "{widths:?} is not a pair for each axis of shape {inner:?}");
            let before: Shape = widths.iter().map(|width| width[0]).collect();
            let grown =
                |(size, [before, after]): (&usize, &[usize; 2])| size.saturating_add(*before).saturating_add(*after);
            let padded: Shape = inner.iter().zip(widths).map(grown).collect();
            if padded == inner {
                return Ok(self.clone());
            }
            let border = match mode.into() {
                PadMode::Edge => Border::Edge,
                PadMode::Reflect => Border::Reflect,
                PadMode::Wrap => Border::Wrap,
                PadMode::Symmetric => Border::Symmetric,
                PadMode::Constant(value) => {
                    let value = Self::constant(value.number, self.dtype(), self.device())?;
                    let region =
                        Region(before.iter().zip(inner).map(|(&start, size)| Span::run(start, size)).collect());
                    return apply(Paste { name: "pad", shape: padded, region }, &[&value, self]);
                }
            };
            apply(Pad(Padding { border, before, inner, padded }), &[self])
        })
    }
}
