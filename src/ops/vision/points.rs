//! Interpolating images at points. Places are `f32` of shape `[lists, points, axes]`, and each list names its image.

use super::operands::batched_reading;
use super::options::SampleMode;
use super::sampling::Sampling;
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{BYTE_WORK, Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, apply_all};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("vision/points.wgsl");

/// The images' gradient scatters as many taps at once as have this many elements, and at least one.
const SCATTERED_AT_ONCE: usize = 1 << 22;

/// From images, places and each list's image to `[lists, channels, points]`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SamplePoints(pub Sampling);

impl SamplePoints {
    /// The adjoint by the images. It is a sum by segments, which keeps its order however many points meet in a pixel.
    fn spread(&self, grad: &Tensor, x: &Tensor, places: &Tensor, images: &Tensor) -> Result<Tensor> {
        let (image_count, channels, pixels) = (x.shape()[0], x.shape()[1], self.0.pixels());
        let taps = apply_all(ListTaps { sampling: self.0.clone(), image_count }, &[places, images])?;
        let (rows, at_once) = (grad.transpose(1, 2)?.unsqueeze(1)?, (SCATTERED_AT_ONCE / grad.len()).max(1));
        let scatter = |first: usize| {
            let part = |taps: &Tensor| taps.narrow(first..self.0.taps().min(first + at_once), 1);
            (&rows * part(&taps[0])?.unsqueeze(3))?.segment_sum(&part(&taps[1])?, image_count * pixels + 1)
        };
        let mut others = (at_once..self.0.taps()).step_by(at_once);
        let sums = others.try_fold(scatter(0)?, |sums, first| sums + scatter(first))?;
        let sums = sums.narrow(..image_count * pixels, 0)?.reshape([image_count, pixels, channels])?;
        sums.transpose(1, 2)?.reshape(x.shape())?.cast(x.dtype())
    }
}

/// The gradient of the places, from that of a result `[lists, _, points]` whose derivatives `slopes` gives.
fn by_places(sampling: &Sampling, grad: &Tensor, slopes: &dyn Fn(Sampling) -> Result<Tensor>) -> Result<Gradient> {
    if sampling.mode == SampleMode::Nearest {
        return Ok(None);
    }
    let along = |axis| (slopes(sampling.differentiated(axis))? * grad)?.sum(1);
    Tensor::stack(&(0..sampling.sizes.len()).map(along).collect::<Result<Vec<_>>>()?, 2).map(Some)
}

impl Op for SamplePoints {
    fn name(&self) -> &str {
        self.0.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, places) = (&inputs[0], &inputs[1].shape);
        Ok(vec![x.with_shape([places[0], x.shape[1], places[1]])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, y) = (&inputs[0], program.allocate(&outputs[0])?);
        let [lists, channels, points] = [0, 1, 2].map(|axis| y.shape()[axis]);
        let kernel = Kernel::threads(SOURCE, "sample_points", lists * channels.div_ceil(4) * points)
            .unrolled("WIDTH", self.0.width())
            .param("quads", Divisor(channels.div_ceil(4)))
            .param("channels", channels)
            .work(4 * BYTE_WORK * y.count() as u64 * self.0.taps() as u64);
        program.launch(self.0.describe(kernel, &inputs[1], &inputs[2], x.shape()[0]).input("x", x).output("y", &y))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let ([x, places, images], ty) = ([0, 1, 2].map(|input| &call.inputs[input]), &call.outputs[0]);
        let (channels, points, mut y) = (ty.shape[1], ty.shape[2], HostArray::zeros(ty)?);
        for point in 0..ty.count() / channels.max(1) {
            let (list, taps) = (point / points, self.0.taps_of(places, point));
            let image = images.get(list).int() as usize;
            for channel in (0..channels).filter(|_| image < x.shape()[0]) {
                let plane = (image * channels + channel) * self.0.pixels();
                let terms = taps.iter().filter_map(|&(pixel, weight)| Some(weight * x.get(plane + pixel?).float()));
                y.set((list * channels + channel) * points + point % points, terms.fold(0.0, |sum, term| sum + term))?;
            }
        }
        Ok(vec![y])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let ([x, places, images], grad) = ([0, 1, 2].map(|input| &call.inputs[input]), call.grad()?.cast(DType::F32)?);
        call.each(|input| match input {
            _ if grad.is_empty() => Ok(None),
            0 => self.spread(&grad, x, places, images).map(Some),
            _ => {
                let x = x.cast(DType::F32)?;
                by_places(&self.0, &grad, &|derivative| apply(Self(derivative), &[&x, places, images]))
            }
        })
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        matches!(value, Saved::Input(input) if input > 0 || wanted[1])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| batched_reading(call, input))
    }
}

/// From places and each list's image to the weights of their taps and the ids of those pixels, as `[lists, taps,
/// points]`. The id after the last image's pixels stands for those outside.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ListTaps {
    sampling: Sampling,
    image_count: usize,
}

impl Op for ListTaps {
    fn name(&self) -> &str {
        self.sampling.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let weights = inputs[0].with_shape([inputs[0].shape[0], self.sampling.taps(), inputs[0].shape[1]]);
        Ok(vec![weights.clone(), weights.with_dtype(DType::I32)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (weights, ids) = (program.allocate(&outputs[0])?, program.allocate(&outputs[1])?);
        let kernel = Kernel::threads(SOURCE, "list_taps", ids.count() / self.sampling.taps());
        let kernel = self.sampling.describe(kernel, &inputs[0], &inputs[1], self.image_count);
        let kernel = kernel.param("width", self.sampling.width());
        program.launch(kernel.output("weights", &weights).output("ids", &ids.bits()))?;
        Ok(vec![weights, ids])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (mut weights, mut ids) = (HostArray::zeros(&call.outputs[0])?, HostArray::zeros(&call.outputs[1])?);
        let (taps, points, pixels) = (self.sampling.taps(), ids.shape()[2], self.sampling.pixels());
        for point in 0..ids.count() / taps {
            let image = call.inputs[1].get(point / points).int() as usize;
            for (tap, (pixel, weight)) in self.sampling.taps_of(&call.inputs[0], point).into_iter().enumerate() {
                let at = (point / points * taps + tap) * points + point % points;
                let outside = self.image_count * pixels;
                ids.set_bits(at, pixel.map_or(outside, |pixel| outside.min(image * pixels + pixel)) as u64)?;
                weights.set(at, weight)?;
            }
        }
        Ok(vec![weights, ids])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let slopes = |sampling| apply(Self { sampling, ..*self }, &[&call.inputs[0], &call.inputs[1]]);
        call.each(|_| by_places(&self.sampling, call.grad()?, &slopes))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Input(_))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}
