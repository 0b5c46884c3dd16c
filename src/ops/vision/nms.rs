//! Non-maximum suppression.

use super::operands::{box_at, box_count, float_pair};
use super::overlap::{OVERLAP_SOURCE, Overlap};
use crate::device::{Wait, block_on};
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall, try_with_capacity};
use crate::layout::TensorType;
use crate::ops::index::RunningCount;
use crate::ops::{Combine, Order};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply};
use crate::wgsl::{Divisor, source};

const NAME: &str = "nms";
/// The boxes that one group settles, in whole words of 32.
const BLOCK_BOXES: usize = 256;
/// About what the overlap of two boxes costs.
const PAIR_WORK: u64 = 32;

/// From `f32` boxes `[lists, count, 4]`, the best first, to an `i32` for each that is 1 if it is kept.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Suppress {
    threshold_bits: u32,
}

impl Op for Suppress {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I32, &inputs[0].shape[..2])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (lists, count) = (outputs[0].shape[0], outputs[0].shape[1]);
        let (source, words) = (source!("vision/nms.wgsl"), count.min(BLOCK_BOXES).div_ceil(32));
        let alive = program.copy(&Operand::constant(1, DType::I32).broadcast_to(&[lists, count]))?;
        let clashes = program.allocate(&TensorType::new(DType::U32, [lists, words, count]))?;
        let kept = program.allocate(&TensorType::new(DType::U32, [lists, words]))?;
        let sized = |kernel: Kernel| {
            kernel.constant("BLOCK_BOXES", BLOCK_BOXES).param("count", count).param("words", Divisor(words))
        };
        // Each thread compares one box with so many others.
        let comparing = |function, threads: usize, others: usize| {
            sized(Kernel::threads(source, function, threads))
                .include(OVERLAP_SOURCE)
                .param("threshold", f32::from_bits(self.threshold_bits))
                .input_quads("boxes", &inputs[0])
                .work(PAIR_WORK * threads as u64 * others as u64)
        };
        let mark = comparing("mark_clashes", clashes.count(), 32).param("boxes_per_list", Divisor(count));
        program.launch(mark.output("clashes", &clashes))?;
        for start in (0..count).step_by(BLOCK_BOXES) {
            let settle = sized(Kernel::groups(source, "settle_block", lists, 32)).param("start", start);
            program.launch(settle.input("clashes", &clashes).output("alive", &alive.bits()).output("kept", &kept))?;
            let later = count.saturating_sub(start + BLOCK_BOXES);
            let suppress = comparing("suppress_later", lists * later, BLOCK_BOXES);
            let suppress = suppress.param("start", start).param("later", Divisor(later));
            program.launch(suppress.input("kept", &kept).output("alive", &alive.bits()))?;
        }
        Ok(vec![alive])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (count, threshold) = (call.outputs[0].shape[1], f32::from_bits(self.threshold_bits));
        let mut kept = try_with_capacity(count as u64)?;
        let is_kept = |at: usize| {
            if at.is_multiple_of(count) {
                kept.clear();
            }
            let own = box_at(&call.inputs[0], at);
            // In the threshold's precision, so that an overlap of 3 / 10 is not more than 0.3.
            let is_clear = !kept.iter().any(|&better| Overlap::Union.of(better, own) as f32 > threshold);
            kept.extend(is_clear.then_some(own));
            u64::from(is_clear)
        };
        Ok(vec![HostArray::from_bits(&call.outputs[0], is_kept)?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

/// The boxes' indices from the best score down, and in that order a 1 for each that is kept.
fn ranked(boxes: &Tensor, scores: &Tensor, threshold: f32) -> Result<(Tensor, Tensor)> {
    let [boxes, scores] = float_pair(&boxes.stop_gradient()?, &scores.stop_gradient()?)?;
    let (count, given) = (box_count(&boxes)?, scores.shape());
    ensure!(given == [count], Shape, "{count} boxes need as many scores, not shape {given:?}");
    ensure!(!threshold.is_nan(), Argument, "the threshold is NaN");
    let order = scores.sort(0, Order::Descending)?.1;
    let sorted = boxes.cast(DType::F32)?.gather(&order, 0)?.unsqueeze(0)?;
    let is_kept = apply(Suppress { threshold_bits: threshold.to_bits() }, &[&sorted])?;
    Ok((order, is_kept.reshape([count])?))
}

fn counted(boxes: &Tensor, scores: &Tensor, threshold: f32) -> Result<(Tensor, RunningCount)> {
    named(NAME, || {
        let (order, is_kept) = ranked(boxes, scores, threshold)?;
        Ok((order, RunningCount::new(NAME, &is_kept)?))
    })
}

async fn all_kept(boxes: &Tensor, scores: &Tensor, threshold: f32, wait: Wait) -> Result<Tensor> {
    let (order, running) = counted(boxes, scores, threshold)?;
    running.select(&order, running.read_total(wait).await?)
}

impl Tensor {
    /// Non-maximum suppression: the `i32` indices of those of these `[count, 4]` boxes that are kept, best score first.
    /// A box goes if its [`Tensor::box_iou`] with a kept one before it is more than `threshold`. Equal scores keep
    /// their order, and NaN is the best. Memory is linear in the count.
    ///
    /// This waits for the number kept, so a compiled function needs [`Tensor::nms_sized`] or [`Tensor::nms_mask`] to
    /// replay.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless `scores` is `[count]`, [`DType`](crate::ErrorKind::DType) unless both
    /// have the same float dtype, and [`Argument`](crate::ErrorKind::Argument) if `threshold` is NaN.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let device = Device::auto()?;
    /// let boxes = tensor!([[0f32, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0], [5.0, 5.0, 6.0, 6.0]], &device)?;
    /// assert_eq!(boxes.nms(&tensor!([0.5f32, 0.7, 0.9], &device)?, 0.5)?.to_vec::<i32>()?, [2, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn nms(&self, scores: &Tensor, threshold: f32) -> Result<Tensor> {
        block_on(all_kept(self, scores, threshold, Wait::Here))
    }

    /// [`Tensor::nms`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::nms`].
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// # pollster::block_on(async {
    /// let device = Device::auto()?;
    /// let boxes = tensor!([[0f32, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0]], &device)?;
    /// assert_eq!(boxes.nms_async(&tensor!([0.5f32, 0.7], &device)?, 0.5).await?.to_vec::<i32>()?, [1]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn nms_async(&self, scores: &Tensor, threshold: f32) -> Result<Tensor> {
        all_kept(self, scores, threshold, Wait::Elsewhere).await
    }

    /// [`Tensor::nms`] padded with zeros to `[size]`, and the number kept as an `i32` scalar. It does not wait, and
    /// replays. For the best few, make room for all boxes and slice.
    ///
    /// # Errors
    /// As [`Tensor::nms`]. A number past `size` is an [`Index`](crate::ErrorKind::Index) error when the indices are
    /// read.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let device = Device::auto()?;
    /// let boxes = tensor!([[0f32, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0]], &device)?;
    /// let (kept, count) = boxes.nms_sized(&tensor!([0.5f32, 0.7], &device)?, 0.5, 2)?;
    /// assert_eq!((kept.to_vec::<i32>()?, count.item::<i32>()?), (vec![1, 0], 1));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn nms_sized(&self, scores: &Tensor, threshold: f32, size: usize) -> Result<(Tensor, Tensor)> {
        let (order, running) = counted(self, scores, threshold)?;
        named(NAME, || Ok((running.select(&order, size)?, running.total()?)))
    }

    /// Whether [`Tensor::nms`] keeps each box, as `[count]` `bool`s in the boxes' own order. It does not wait, and
    /// replays.
    ///
    /// MindSpore's `NMSWithMask` adds no pixel to a side, and returns its boxes and its mask from the best score down:
    /// `gather` both by the positions of a descending [`Tensor::sort`] of the scores.
    ///
    /// # Errors
    /// As [`Tensor::nms`].
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let device = Device::auto()?;
    /// let boxes = tensor!([[0f32, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0]], &device)?;
    /// assert_eq!(boxes.nms_mask(&tensor!([0.5f32, 0.7], &device)?, 0.5)?.to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "NMSWithMask")]
    pub fn nms_mask(&self, scores: &Tensor, threshold: f32) -> Result<Tensor> {
        named("nms_mask", || {
            let (order, is_kept) = ranked(self, scores, threshold)?;
            is_kept.scatter_elements(&order, &is_kept, 0, Combine::Replace)?.cast(DType::Bool)
        })
    }
}
