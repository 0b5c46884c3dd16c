//! Stable sorting.

use std::cmp::Ordering;

use super::select::least_keys;
use super::sort_keys;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall, try_collect};
use crate::layout::{Axes, KeepAxes, Shape, Span, TensorType, resolve_axis};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply};
use crate::wgsl::{Divisor, Name, Snippet, Source, source};

const SOURCE: Source = source!("order/sort.wgsl");

/// Which way [`Tensor::sort`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least first.
    Ascending,
    /// The greatest first.
    Descending,
}

/// The positions of the first `count` elements of each line, in sorted order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Argsort {
    name: &'static str,
    axis: usize,
    descending: bool,
    count: usize,
}

impl Argsort {
    /// The order of each line along the last axis of `x`, as far as `count` at least.
    fn order(&self, program: &mut Program, x: &Operand) -> Result<Operand> {
        let bits = 8 * x.dtype.size().min(4) as u32;
        let sign_bit = 1u32 << (bits - 1);
        let reverse = if self.descending { u32::MAX } else { 0 };
        let is_signed = matches!(x.dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
        let flip = reverse ^ if is_signed { sign_bit } else { 0 };
        let (function, constants) = match x.dtype {
            DType::I64 | DType::U64 => ("low_word_key", vec![reverse]),
            dtype if dtype.is_float() => {
                ("float_key", vec![flip, sign_bit, Number::Float(f64::INFINITY).to_bits(dtype) as u32])
            }
            _ => ("integer_key", vec![flip]),
        };
        let mut inputs = vec![x.bits()];
        inputs.extend(constants.into_iter().map(|word| Operand::constant(i128::from(word), DType::U32)));
        let ty = x.ty().with_dtype(DType::U32);
        let keys =
            program.map(Snippet { function: Name::from_slice(&[function]), source: Some(SOURCE) }, &inputs, &ty)?;
        if x.dtype.size() < 8 {
            return least_keys(program, &keys, self.count, bits);
        }
        let order = sort_keys(program, &keys, None, bits)?.order;
        let keys = program.allocate(&ty)?;
        let kernel = Kernel::threads(SOURCE, "high_word_keys", ty.count());
        let kernel = kernel.param("length", Divisor(ty.shape[ty.rank() - 1])).param("flip", flip);
        program.launch(kernel.input("x", &x.bits()).input("order", &order).output("keys", &keys))?;
        Ok(sort_keys(program, &keys, Some(&order), bits)?.order)
    }
}

impl Op for Argsort {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, Self { axis, count, .. }) = (&inputs[0], *self);
        x.dtype.require(Domain::Ordered)?;
        ensure!(count <= x.shape[axis], Argument, "k = {count} is more than axis {axis} of shape {:?} holds", x.shape);
        let mut ty = x.with_dtype(DType::I32);
        ty.shape[axis] = count;
        Ok(vec![ty])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let x = &inputs[0];
        let mut swap: Shape = (0..x.shape().len()).collect();
        swap.swap(self.axis, x.shape().len() - 1);
        let order = self.order(program, &x.with_layout(x.layout.permute(&swap)))?;
        let layout = order.layout.permute(&swap).slice(self.axis, Span::run(0, self.count));
        let first = Operand { dtype: DType::I32, layout, backing: order.backing };
        // A view of the first few would pin the whole order.
        Ok(vec![if 2 * first.count() < order.count() { program.copy(&first)? } else { first }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, ty) = (&call.inputs[0], &call.outputs[0]);
        let (length, inner) = (x.shape()[self.axis], x.shape()[self.axis + 1..].iter().product::<usize>());
        let mut positions = HostArray::zeros(ty)?;
        for line in 0..ty.count() / self.count.max(1) {
            let (outer, column) = (line / inner, line % inner);
            let value = |along: u32| x.get((outer * length + along as usize) * inner + column);
            let mut order = try_collect(0..length as u32)?;
            // Positions break the ties, since a stable sort would allocate.
            order.sort_unstable_by(|&a, &b| {
                let ascending = compare(value(a), value(b));
                if self.descending { ascending.reverse() } else { ascending }.then(a.cmp(&b))
            });
            for (rank, &along) in order[..self.count].iter().enumerate() {
                positions.set_bits((outer * self.count + rank) * inner + column, along.into())?;
            }
        }
        Ok(vec![positions])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::argsort(self.axis, self.descending, call)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axis: self.axis + 1, ..*self })
    }
}

/// NaN is the greatest value.
pub(super) fn compare(a: Number, b: Number) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.float().is_nan().cmp(&b.float().is_nan()))
}

impl Tensor {
    /// The elements sorted along `axis`, and the `i32` position on that axis that each came from. Both have this
    /// tensor's shape. Equal elements keep their order, and NaN is the greatest value.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`DType`](crate::ErrorKind::DType) for
    /// `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Order, Tensor};
    /// let (values, positions) = Tensor::new([4], [3, 1, 3, 2], &Device::auto()?)?.sort(0, Order::Descending)?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 3, 2, 1]);
    /// assert_eq!(positions.to_vec::<i32>()?, [0, 2, 3, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn sort(&self, axis: isize, order: Order) -> Result<(Tensor, Tensor)> {
        self.first_sorted("sort", None, axis, order)
    }

    /// The `k` greatest elements along `axis` and their positions: the first `k` of a descending [`Tensor::sort`].
    /// Both have this tensor's shape, with `k` for `axis`. Where `k` is a small part of a long axis, only a few
    /// candidates are sorted.
    ///
    /// # Errors
    /// As [`Tensor::sort`], and [`Argument`](crate::ErrorKind::Argument) if the axis is shorter than `k`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (values, positions) = Tensor::new([4], [0.1f32, 0.7, 0.0, 0.2], &Device::auto()?)?.top_k(2, -1)?;
    /// assert_eq!(values.to_vec::<f32>()?, [0.7, 0.2]);
    /// assert_eq!(positions.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn top_k(&self, k: usize, axis: isize) -> Result<(Tensor, Tensor)> {
        self.first_sorted("top_k", Some(k), axis, Order::Descending)
    }

    /// As [`Tensor::top_k`], for the `k` least elements.
    ///
    /// # Errors
    /// As [`Tensor::top_k`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (_, nearest) = Tensor::new([4], [0.1f32, 0.7, 0.0, 0.2], &Device::auto()?)?.bottom_k(2, -1)?;
    /// assert_eq!(nearest.to_vec::<i32>()?, [2, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn bottom_k(&self, k: usize, axis: isize) -> Result<(Tensor, Tensor)> {
        self.first_sorted("bottom_k", Some(k), axis, Order::Ascending)
    }

    /// The median over `axes`, and where it is, as [`Tensor::argmax`] counts. Both have the shape of
    /// [`sum`](Self::sum). Of `n` elements it is number `(n - 1) / 2` of a stable sort, so the lower of two middles, or
    /// else the first NaN. Only that element gets gradient.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice,
    /// [`Shape`](crate::ErrorKind::Shape) if one of `axes` is empty, and [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (value, position) = Tensor::new([4], [7, 1, 9, 3], &Device::auto()?)?.median(0)?;
    /// assert_eq!((value.item::<i32>()?, position.item::<i32>()?), (3, 3));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn median(&self, axes: impl Into<Axes>) -> Result<(Tensor, Tensor)> {
        let axes = axes.into();
        named("median", || self.median_over(&axes.resolve(self.shape())?, axes.keep))
    }

    fn median_over(&self, axes: &[usize], keep: bool) -> Result<(Tensor, Tensor)> {
        let (name, shape) = ("median", self.shape());
        let length = axes.iter().map(|&axis| shape[axis]).product();
        ensure!(length > 0, Shape, "axes {axes:?} of shape {shape:?} have no element to choose");
        let order = (0..self.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied());
        let lines = self.permute(Vec::from_iter(order.map(|axis| axis as isize)))?;
        let (lines, middle) = (lines.reshape([self.len() / length, length])?, (length - 1) / 2);
        let lower_half = apply(Argsort { name, axis: 1, descending: false, count: middle + 1 }, &[&lines])?;
        let mut positions = lower_half.narrow(middle.., 1)?;
        positions = if self.dtype().is_float() {
            lines.is_nan()?.any(KeepAxes(1))?.select(lines.argmax(KeepAxes(1)), positions)?
        } else {
            positions.contiguous()?
        };
        let size = |(axis, &size)| if axes.contains(&axis) { keep.then_some(1) } else { Some(size) };
        let reduced: Shape = shape.iter().enumerate().filter_map(size).collect();
        Ok((lines.gather_distinct(name, &positions, 1)?.reshape(&reduced)?, positions.reshape(&reduced)?))
    }

    fn first_sorted(
        &self,
        name: &'static str,
        count: Option<usize>,
        axis: isize,
        order: Order,
    ) -> Result<(Tensor, Tensor)> {
        named(name, || {
            let axis = resolve_axis(axis, self.rank())?;
            let count = count.unwrap_or(self.shape()[axis]);
            let positions = apply(Argsort { name, axis, descending: order == Order::Descending, count }, &[self])?;
            Ok((self.gather_distinct(name, &positions, axis)?, positions))
        })
    }
}
