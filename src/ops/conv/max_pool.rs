//! Max pooling.

use super::image::{ONE_PASS, image_size, over_pixels, pixel_at, reading, resized, with_bands};
use super::window::{Window, pool_windows};
use super::{Pair, PoolOptions};
use crate::dtype::{DType, Domain};
use crate::error::{Result, named};
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Source, source};

const SHADER: Source = source!("conv/max_pool.wgsl");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct MaxPool {
    windows: [Window; 2],
    /// The height and width of the result.
    size: [usize; 2],
}

impl MaxPool {
    /// Launches `function`, which looks through one window of `x` for each element of `ty`.
    fn search(&self, program: &mut Program, function: &'static str, x: &Operand, ty: &TensorType) -> Result<Operand> {
        let out = program.allocate(ty)?;
        let [y_words, x_words] = self
            .windows
            .map(|window| [window.stride, window.size, window.padding[0], window.dilation].map(|n| n as u32));
        let kernel = over_pixels(SHADER, function, x, &out).param("window_y", y_words).param("window_x", x_words);
        program.launch(reading(kernel, self.windows.map(|window| window.size), &out)?)?;
        Ok(out)
    }

    /// The position in `x` of the winner of window `index`. Dilation can leave a window with padding alone.
    fn winner(&self, x: &HostArray, index: usize) -> Option<usize> {
        let ([plane, row, column], [height, width]) = (pixel_at(index, self.size), image_size(x.shape()));
        let [down, across] = self.windows;
        let starts = down.taps(row, height).map(|tap| (plane * height + down.input(row, tap)) * width);
        let pixels =
            starts.flat_map(|start| across.taps(column, width).map(move |tap| start + across.input(column, tap)));
        let value = |at| x.get(at).float();
        pixels.reduce(|best, at| if value(at) > value(best) || value(at).is_nan() { at } else { best })
    }
}

impl Op for MaxPool {
    fn name(&self) -> &str {
        "max_pool2d"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[0].dtype.require(Domain::Floats)?;
        Ok(vec![resized(&inputs[0], self.size)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![self.search(program, "max_pool", &inputs[0], &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        let value = |index| self.winner(x, index).map_or(f64::NEG_INFINITY, |at| x.get(at).float());
        Ok(vec![HostArray::from_fn(&call.outputs[0], value)?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(MaxPoolBackward(*self), &[&call.inputs[0], call.grad()?]))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

/// Takes the pool's input and the gradient of its result.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MaxPoolBackward(MaxPool);

impl Op for MaxPoolBackward {
    fn name(&self) -> &str {
        "max_pool2d_backward"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, grad) = (&inputs[0], &inputs[1]);
        let winners = self.0.search(program, "max_pool_winners", x, &grad.ty().with_dtype(DType::U32))?;
        let out = program.allocate(&outputs[0])?;
        let kernel = over_pixels(SHADER, "max_pool_backward", grad, &out).input("winners", &winners);
        program.launch(with_bands(kernel, self.0.windows.map(|window| window.band().reversed()), grad, &out)?)?;
        Ok(vec![out])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, grad) = (&call.inputs[0], &call.inputs[1]);
        let mut sums = sums_for(&x.ty)?;
        for index in 0..grad.count() {
            if let Some(at) = self.0.winner(x, index) {
                sums[at] += grad.get(index).float();
            }
        }
        Ok(vec![HostArray::from_fn(&x.ty, |index| sums[index])?])
    }

    /// Winners are constant between ties, so only the gradient has a gradient.
    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let at_winners = || {
            let winners = apply(MaxPoolWinners(self.0), &[&call.inputs[0]])?;
            // Position -1 is a zero behind the rest.
            call.grad()?.flatten(0)?.pad([[0, 1]], 0)?.gather(&winners, 0)
        };
        call.each(|input| (input == 1).then(at_winners).transpose())
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        value == Saved::Input(0) && wanted[1]
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

/// The `i32` position of each window's winner among all of the input's elements, or -1 if it has none.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MaxPoolWinners(MaxPool);

impl Op for MaxPoolWinners {
    fn name(&self) -> &str {
        "max_pool2d_backward"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![resized(&inputs[0], self.0.size).with_dtype(DType::I32)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let winners = self.0.search(program, "max_pool_winners", &inputs[0], &outputs[0].with_dtype(DType::U32))?;
        Ok(vec![Operand { dtype: DType::I32, ..winners }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let position = |index| self.0.winner(&call.inputs[0], index).map_or(-1, |at| at as i32);
        Ok(vec![HostArray::from_fn(&call.outputs[0], position)?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let winners = call.again(|input| call.merged(input))?.remove(0);
        let elements = call.shape(0).iter().product::<usize>().max(1);
        Ok(vec![winners.lt(0)?.select(-1, &winners % elements)?])
    }
}

impl Tensor {
    /// The greatest value in each window of images `[n, channels, h, w]`. The result is `[n, channels, h', w']`,
    /// where `h' = (h + 2 * padding - dilation * (kh - 1) - 1) / stride + 1`. NaN passes through, and the first of
    /// equal values gets the gradient.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is not 4 or the window does not fit the padded image,
    /// [`Argument`](crate::ErrorKind::Argument) for a kernel, stride or dilation of 0 or padding of more than half the
    /// window, and [`DType`](crate::ErrorKind::DType) unless the dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, PoolOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 4], [1f32, 5.0, 2.0, 0.0, 3.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// assert_eq!(x.max_pool2d(2, PoolOptions::default())?.to_vec::<f32>()?, [5.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn max_pool2d(&self, kernel: impl Into<Pair>, options: PoolOptions) -> Result<Tensor> {
        let kernel = kernel.into().0;
        named("max_pool2d", || {
            let (windows @ [down, across], size) = pool_windows(self.shape(), kernel, options)?;
            if down.span().saturating_mul(across.span()) <= ONE_PASS {
                return apply(MaxPool { windows, size }, &[self]);
            }
            // Along the rows first, which keeps the order that ties are broken in.
            let rows = MaxPool { windows: [Window::IDENTITY, across], size: [self.shape()[2], size[1]] };
            apply(MaxPool { windows: [down, Window::IDENTITY], size }, &[&apply(rows, &[self])?])
        })
    }
}
