//! Convolutions. One ties an input, a weight and an output together, and each of the three is linear in the other two,
//! so the convolution, its transpose and their gradients are one op.

use super::ConvOptions;
use super::geometry::{Geometry, Role};
use super::image::floats;
use super::patches::convolve;
use crate::dtype::Domain;
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply, apply_all};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Convolution {
    name: &'static str,
    geometry: Geometry,
    result: Role,
    /// The name of its gradients, and of theirs.
    backward: &'static str,
}

impl Op for Convolution {
    fn name(&self) -> &str {
        self.name
    }

    fn precision(&self) -> Precision {
        Precision::Narrow { inputs: 2 }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let dtype = same_dtype(inputs)?;
        dtype.require(Domain::Floats)?;
        Ok(vec![TensorType::new(dtype, self.geometry.shape(self.result))])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![convolve(program, &self.geometry, self.result, inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (left, right, ty) = (floats(&call.inputs[0])?, floats(&call.inputs[1])?, &call.outputs[0]);
        let (mut sums, stride) = (sums_for(ty)?, self.geometry.windows[1].stride);
        if !(left.is_empty() || right.is_empty() || sums.is_empty()) {
            self.geometry.for_each_row(|x, w, y, count| match self.result {
                Role::Output => (0..count).for_each(|at| sums[y + at] += left[w] * right[x + at * stride]),
                Role::Input => (0..count).for_each(|at| sums[x + at * stride] += left[w] * right[y + at]),
                Role::Weight => sums[w] += (0..count).map(|at| left[y + at] * right[x + at * stride]).sum::<f64>(),
            });
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (sources, grad) = (self.result.sources(), call.grad()?);
        let tensor = |role| sources.iter().position(|&source| source == role).map_or(grad, |at| &call.inputs[at]);
        call.each(|input| {
            let result = sources[input];
            apply(Convolution { name: self.backward, result, ..*self }, &result.sources().map(tensor))
        })
    }

    /// Each factor is read only for the gradient of the other.
    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        matches!(value, Saved::Input(input) if wanted[1 - input])
    }

    /// Samples that share a weight are more images. Otherwise each is a set of groups of its own.
    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let (sources, mut geometry) = (self.result.sources(), self.geometry);
        let grow = |size: &mut usize| *size = size.saturating_mul(call.size);
        if sources[0] == Role::Weight && !call.is_batched[0] {
            [&mut geometry.input[0], &mut geometry.output[0]].into_iter().for_each(grow);
            return apply_all(Self { geometry, ..*self }, &[call.inputs[0], &call.merged(1)?]);
        }
        if call.size == 0 {
            return call.in_a_loop();
        }
        [&mut geometry.input[1], &mut geometry.output[1], &mut geometry.weight[0], &mut geometry.groups]
            .into_iter()
            .for_each(grow);
        let swapped = |role, x: Tensor| if role == Role::Weight { Ok(x) } else { x.transpose(0, 1) };
        let grouped =
            |input: usize| swapped(sources[input], call.whole(input)?)?.reshape(geometry.shape(sources[input]));
        let y = call.with(Self { geometry, ..*self }, grouped)?.remove(0);
        let [images, channels, height, width] = self.geometry.shape(self.result);
        let y = if self.result == Role::Weight { y } else { y.reshape([images, call.size, channels, height, width])? };
        Ok(vec![swapped(self.result, y)?])
    }
}

impl Tensor {
    /// Cross-correlates images `[n, channels, h, w]` with `weight`, of shape `[filters, channels / groups, kh, kw]`.
    /// The result is `[n, filters, h', w']`, where `h' = (h + top + bottom - dilation * (kh - 1) - 1) / stride + 1`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if a rank is not 4, the channels do not match the weight and groups, or the
    /// kernel is larger than the padded image. [`Argument`](crate::ErrorKind::Argument) for a stride, dilation or
    /// group count of 0, and [`DType`](crate::ErrorKind::DType) unless both are `f32`, both `f16` or both `bf16`.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 2, 3], [1f32, 2.0, 3.0, 4.0, 5.0, 6.0], &device)?;
    /// let weight = Tensor::full([1, 1, 2, 2], 1f32, &device)?;
    /// assert_eq!(x.conv2d(&weight, ConvOptions::default())?.to_vec::<f32>()?, [12.0, 16.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv2d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        self.convolve(weight, options, "conv2d", "conv2d_backward")
    }

    /// As [`conv2d`](Self::conv2d) on images of one row: `[n, channels, length]` with a `weight` of shape
    /// `[filters, channels / groups, k]`. The options are those of the width, so padding on the left alone is
    /// `[[0, 0], [left, 0]]`.
    ///
    /// # Errors
    /// Those of `conv2d`, with a rank of 3. [`Argument`](crate::ErrorKind::Argument) also for an option whose value
    /// for the height is neither the default nor that for the width.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 3], [1f32, 4.0, 9.0], &device)?;
    /// let difference = Tensor::new([1, 1, 2], [-1f32, 1.0], &device)?;
    /// let y = x.conv1d(&difference, ConvOptions::default().padding(1))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 3.0, 5.0, -9.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv1d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        fn along_width<V: Copy + PartialEq + std::fmt::Debug>(what: &str, [y, x]: [V; 2], unset: V) -> Result<[V; 2]> {
            ensure!(y == unset || y == x, Argument, "the {what} {:?} is for two axes", [y, x]);
            Ok([unset, x])
        }
        let one_row = |x: &Tensor| match *x.shape() {
            [outer, channels, length] => x.reshape([outer, channels, 1, length]),
            _ => Err(error!(Shape, "needs an input and a weight of rank 3, not of shape {:?}", x.shape())),
        };
        named("conv1d", || {
            let options = ConvOptions {
                stride: along_width("stride", options.stride, 1)?,
                padding: along_width("padding", options.padding, [0; 2])?,
                dilation: along_width("dilation", options.dilation, 1)?,
                ..options
            };
            let y = one_row(self)?.convolve(&one_row(weight)?, options, "conv1d", "conv1d_backward")?;
            y.reshape([0, 1, 3].map(|axis| y.shape()[axis]))
        })
    }

    /// The transpose of [`conv2d`](Self::conv2d), which spreads each pixel over a patch. It takes images
    /// `[n, channels, h, w]` and a `weight` of shape `[channels, filters / groups, kh, kw]`, and gives
    /// `[n, filters, h', w']`, where `h' = (h - 1) * stride + dilation * (kh - 1) + 1 + output_padding - top - bottom`.
    ///
    /// # Errors
    /// Those of `conv2d`. [`Shape`](crate::ErrorKind::Shape) also if the padding crops the whole result, and
    /// [`Argument`](crate::ErrorKind::Argument) unless the output padding is less than the stride or the dilation.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 1, 2], [1f32, 2.0], &device)?;
    /// let weight = Tensor::new([1, 1, 1, 2], [1f32, 10.0], &device)?;
    /// let y = x.conv_transpose2d(&weight, ConvOptions::default().stride(2))?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 10.0, 2.0, 20.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn conv_transpose2d(&self, weight: &Tensor, options: ConvOptions) -> Result<Tensor> {
        let (name, backward) = ("conv_transpose2d", "conv_transpose2d_backward");
        let geometry = named(name, || Geometry::transposed(self.shape(), weight.shape(), options))?;
        apply(Convolution { name, geometry, result: Role::Input, backward }, &[weight, self])
    }

    fn convolve(
        &self,
        weight: &Self,
        options: ConvOptions,
        name: &'static str,
        backward: &'static str,
    ) -> Result<Self> {
        let geometry = named(name, || Geometry::forward(self.shape(), weight.shape(), options))?;
        apply(Convolution { name, geometry, result: Role::Output, backward }, &[weight, self])
    }
}
