//! How much each box of one list overlaps each of another.

use super::operands::{box_at, box_count, float_pair};
use crate::dtype::DType;
use crate::error::{Result, named};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, Source, source};

pub(super) const OVERLAP_SOURCE: Source = source!("vision/overlap.wgsl");

/// From `[lists, rows, 4]` and `[lists, columns, 4]` to `[lists, rows, columns]`: the intersection, over this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Overlap {
    Union,
    FirstBox,
}

impl Overlap {
    pub fn of(self, a: [f64; 4], b: [f64; 4]) -> f64 {
        let area = |[left, top, right, bottom]: [f64; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        match self {
            _ if a.iter().chain(&b).any(|corner| corner.is_nan()) => f64::NAN,
            Self::Union if shared > 0.0 => shared / (area(a) + area(b) - shared),
            Self::FirstBox if shared > 0.0 => shared / area(a),
            _ => 0.0,
        }
    }

    fn decomposed(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let area = |low: &Tensor, high: &Tensor| {
            let sides = (high - low)?.relu()?;
            sides.at(0, -1)? * sides.at(1, -1)
        };
        let corners = |boxes: &Tensor, axis| boxes.cast(DType::F32)?.unsqueeze(axis)?.split([2, 2], -1);
        let (a, b) = (corners(a, 2)?, corners(b, 1)?);
        let (shared, own) = (area(&a[0].maximum(&b[0])?, &a[1].minimum(&b[1])?)?, area(&a[0], &a[1])?);
        let whole = if self == Self::Union { (own + area(&b[0], &b[1]) - &shared)? } else { own };
        shared / whole.gt(0.0)?.select(&whole, 1.0)
    }

    fn between(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        named(self.name(), || {
            let [a, b] = float_pair(a, b)?;
            let shape = [box_count(&a)?, box_count(&b)?];
            apply(self, &[&a.unsqueeze(0)?, &b.unsqueeze(0)?])?.reshape(shape)
        })
    }
}

impl Op for Overlap {
    fn name(&self) -> &str {
        if *self == Self::Union { "box_iou" } else { "box_iof" }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (a, b) = (&inputs[0], &inputs[1]);
        Ok(vec![a.with_shape([a.shape[0], a.shape[1], b.shape[1]])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let y = program.allocate(&outputs[0])?;
        let kernel = Kernel::threads(OVERLAP_SOURCE, "overlap_pairs", y.count())
            .param("rows", Divisor(y.shape()[1]))
            .param("columns", Divisor(y.shape()[2]))
            .param("is_over_union", u32::from(*self == Self::Union))
            .work(64 * y.count() as u64);
        program.launch(kernel.input_quads("a", &inputs[0]).input_quads("b", &inputs[1]).output("y", &y))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (a, b, ty) = (&call.inputs[0], &call.inputs[1], &call.outputs[0]);
        let (rows, columns) = (ty.shape[1], ty.shape[2]);
        let pair =
            |at: usize| self.of(box_at(a, at / columns), box_at(b, at / columns / rows * columns + at % columns));
        Ok(vec![HostArray::from_fn(ty, pair)?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.through(|boxes| Ok(vec![self.decomposed(&boxes[0], &boxes[1])?.cast(boxes[0].dtype())?]))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Input(_))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The intersection over the union of each of these `[n, 4]` boxes with each of `others`, `[m, 4]`, as `[n, m]`.
    /// A box is `left, top, right, bottom`. One of no area overlaps nothing, and one with a NaN gives NaN.
    ///
    /// MindSpore's `iou(anchors, truths)` adds a pixel to each side's length, and has a row for each truth. It is
    /// `truths.box_iou(&anchors)`, after `[0, 0, 1, 1]` is added to both.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes are not those, and [`DType`](crate::ErrorKind::DType) unless
    /// both have the same float dtype.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let boxes = Tensor::new([2, 4], [0f32, 0.0, 2.0, 2.0, 1.0, 0.0, 2.0, 1.0], &Device::auto()?)?;
    /// assert_eq!(boxes.box_iou(&boxes)?.to_vec::<f32>()?, [1.0, 0.25, 0.25, 1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "iou")]
    pub fn box_iou(&self, others: &Tensor) -> Result<Tensor> {
        Overlap::Union.between(self, others)
    }

    /// The intersection over the foreground: what part of each of these boxes each of `others` covers. Shapes are as
    /// for [`Tensor::box_iou`], and so is the way to MindSpore's results, in its mode `iof`.
    ///
    /// # Errors
    /// As [`Tensor::box_iou`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let boxes = Tensor::new([2, 4], [0f32, 0.0, 2.0, 2.0, 1.0, 0.0, 2.0, 1.0], &Device::auto()?)?;
    /// assert_eq!(boxes.box_iof(&boxes)?.to_vec::<f32>()?, [1.0, 0.25, 1.0, 1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn box_iof(&self, others: &Tensor) -> Result<Tensor> {
        Overlap::FirstBox.between(self, others)
    }
}
