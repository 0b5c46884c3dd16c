//! Moving square blocks of pixels between an NCHW image's rows and columns and its channels or batch.

use smallvec::smallvec;

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, Shape, TensorType};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, source};

/// The side of the blocks of [`Tensor::depth_to_space`] and [`Tensor::space_to_depth`], and the order of their
/// channels. A plain size converts into [`Block::dcr`].
///
/// ```
/// # use wspore::{Block, Device, Tensor};
/// let x = Tensor::arange(0, 8, 1, &Device::auto()?)?.reshape([1, 8, 1, 1])?;
/// assert_eq!(x.depth_to_space(Block::dcr(2))?.to_vec::<i32>()?, [0, 2, 4, 6, 1, 3, 5, 7]);
/// assert_eq!(x.depth_to_space(Block::crd(2))?.to_vec::<i32>()?, [0, 1, 2, 3, 4, 5, 6, 7]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    size: usize,
    is_crd: bool,
}

impl Block {
    /// Channels run over `[block row, block column, image channel]`, as in MindSpore and TensorFlow.
    pub fn dcr(size: usize) -> Self {
        Self { size, is_crd: false }
    }

    /// Channels run over `[image channel, block row, block column]`, as in PyTorch's pixel shuffle.
    pub fn crd(size: usize) -> Self {
        Self { size, is_crd: true }
    }
}

impl From<usize> for Block {
    fn from(size: usize) -> Self {
        Self::dcr(size)
    }
}

/// The sizes of a batch of images, and the number of pixels in a block.
fn images(shape: &[usize], block: usize) -> Result<([usize; 4], usize)> {
    let sizes = shape.try_into().map_err(|_| error!(Shape, "takes [batch, channels, height, width], not {shape:?}"))?;
    let area = block.checked_mul(block).filter(|&area| area > 0);
    Ok((sizes, area.ok_or_else(|| error!(Argument, "{block} is not a valid block size"))?))
}

/// How many blocks fit down and across an image.
fn blocks_in(shape: &[usize], block: usize) -> Result<[usize; 2]> {
    let fits = shape[2].is_multiple_of(block) && shape[3].is_multiple_of(block);
    ensure!(fits, Shape, "the height and width of shape {shape:?} are not multiples of block = {block}");
    Ok([shape[2] / block, shape[3] / block])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DepthToSpace(Block);

impl Op for DepthToSpace {
    fn name(&self) -> &str {
        "depth_to_space"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (shape, size) = (&inputs[0].shape, self.0.size);
        let ([batch, channels, height, width], area) = images(shape, size)?;
        ensure!(
            channels.is_multiple_of(area),
            Shape,
            "{channels} channels are not a multiple of block² = {area} (input shape {shape:?})"
        );
        Ok(vec![inputs[0].with_shape([
            batch,
            channels / area,
            height.saturating_mul(size),
            width.saturating_mul(size),
        ])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let Block { size, is_crd } = self.0;
        if size == 1 {
            return Ok(inputs.to_vec());
        }
        let y = program.allocate(&outputs[0])?;
        if y.count() == 0 {
            return Ok(vec![y]);
        }
        let x = program.stored(&inputs[0])?.bits();
        let (Layout { shape, strides, .. }, channels) = (&x.layout, y.shape()[1]);
        // How many input channels lie between neighbours along the block's columns, and along the result's channels.
        let (phase_step, channel_step) = if is_crd { (1, size * size) } else { (channels, 1) };
        let over_channels = |count, step: usize| Divisor(count).with_stride(strides[1] * step as isize);
        let kernel = Kernel::threads(source!("layout/block.wgsl"), "depth_to_space", y.count().div_ceil(4))
            .class("T", x.dtype)
            .unrolled("FOUR", 4)
            .param("block_column", over_channels(size, phase_step))
            .param("column", Divisor(shape[3]).with_stride(strides[3]))
            .param("block_row", over_channels(size, phase_step * size))
            .param("row", Divisor(shape[2]).with_stride(strides[2]))
            .param("channel", over_channels(channels, channel_step))
            .param("image_stride", strides[0] as u32)
            .param("last_row", y.count() / y.shape()[3] - 1);
        program.launch(kernel.view("x", &x).output_quads("y", &y.bits()))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (Block { size, is_crd }, shape) = (self.0, &call.outputs[0].shape);
        let source = |at: &[usize]| -> Shape {
            let phase = at[2] % size * size + at[3] % size;
            let channel = if is_crd { at[1] * size * size + phase } else { phase * shape[1] + at[1] };
            smallvec![at[0], channel, at[2] / size, at[3] / size]
        };
        Ok(vec![call.inputs[0].rearrange(shape, source)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let (Block { size, is_crd }, x, shape) = (self.0, inputs[0].shape(), &outputs[0].shape);
        let (channels, order) = match is_crd {
            true => ([shape[1], size, size], [0, 1, 4, 2, 5, 3]),
            false => ([size, size, shape[1]], [0, 3, 4, 1, 5, 2]),
        };
        let blocks = cpu.reshape(&inputs[0], &[&x[..1], &channels, &x[2..]].concat())?;
        computed([cpu.reshape(&blocks.permute(&order), shape)?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.grad()?.space_to_depth(self.0))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// Spreads channels over blocks of pixels: `[n, c·b², h, w]` becomes `[n, c, h·b, w·b]`. `block` is the size `b`,
    /// or a [`Block`].
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the rank is 4 and `b²` divides the channels, and
    /// [`Argument`](crate::ErrorKind::Argument) if `b` is zero.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 4, 1, 2], [1, 2, 3, 4, 5, 6, 7, 8], &Device::auto()?)?;
    /// assert_eq!(x.depth_to_space(2)?.to_vec::<i32>()?, [1, 3, 2, 4, 5, 7, 6, 8]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn depth_to_space(&self, block: impl Into<Block>) -> Result<Tensor> {
        apply(DepthToSpace(block.into()), &[self])
    }

    /// The inverse of [`Tensor::depth_to_space`]: `[n, c, h·b, w·b]` becomes `[n, c·b², h, w]`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the rank is 4 and `b` divides the height and width, and
    /// [`Argument`](crate::ErrorKind::Argument) if `b` is zero.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 2, 4], [1, 3, 2, 4, 5, 7, 6, 8], &Device::auto()?)?;
    /// assert_eq!(x.space_to_depth(2)?.to_vec::<i32>()?, [1, 2, 3, 4, 5, 6, 7, 8]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn space_to_depth(&self, block: impl Into<Block>) -> Result<Tensor> {
        let Block { size, is_crd } = block.into();
        named("space_to_depth", || {
            let ([batch, channels, ..], area) = images(self.shape(), size)?;
            let [height, width] = blocks_in(self.shape(), size)?;
            let order = if is_crd { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
            let blocks = self.reshape([batch, channels, height, size, width, size])?.permute(order)?;
            blocks.reshape([batch, channels * area, height, width])
        })
    }

    /// Pads the height and width with zeros, by `[[top, bottom], [left, right]]`, and makes an image of each position
    /// in a block: `[n, c, h·b, w·b]` after padding becomes `[b²·n, c, h, w]`, with `n` innermost.
    ///
    /// # Errors
    /// As [`Tensor::space_to_depth`], for the padded shape.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.space_to_batch(2, [[0, 0], [0, 1]])?.to_vec::<i32>()?, [1, 3, 2, 0, 4, 6, 5, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn space_to_batch(&self, block: usize, padding: [[usize; 2]; 2]) -> Result<Tensor> {
        named("space_to_batch", || {
            let ([batch, channels, ..], area) = images(self.shape(), block)?;
            let padded = self.pad([[0; 2], [0; 2], padding[0], padding[1]], 0)?;
            let [height, width] = blocks_in(padded.shape(), block)?;
            let blocks = padded.reshape([batch, channels, height, block, width, block])?.permute([3, 5, 0, 1, 2, 4])?;
            blocks.reshape([area * batch, channels, height, width])
        })
    }

    /// The inverse of [`Tensor::space_to_batch`]: `[b²·n, c, h, w]` becomes `[n, c, h·b, w·b]`, less the `crops`, which
    /// are `[[top, bottom], [left, right]]`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the rank is 4 and `b²` divides the batch, and
    /// [`Argument`](crate::ErrorKind::Argument) if `b` is zero or the crops exceed the image.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([4, 1, 1, 2], [1, 3, 2, 0, 4, 6, 5, 0], &Device::auto()?)?;
    /// assert_eq!(x.batch_to_space(2, [[0, 0], [0, 1]])?.to_vec::<i32>()?, [1, 2, 3, 4, 5, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn batch_to_space(&self, block: usize, crops: [[usize; 2]; 2]) -> Result<Tensor> {
        named("batch_to_space", || {
            let ([batch, channels, height, width], area) = images(self.shape(), block)?;
            ensure!(batch.is_multiple_of(area), Shape, "a batch of {batch} is not a multiple of block² = {area}");
            let blocks = self.reshape([block, block, batch / area, channels, height, width])?;
            let shape = [batch / area, channels, height * block, width * block];
            let mut y = blocks.permute([2, 3, 4, 0, 5, 1])?.reshape(shape)?;
            for (axis, [before, after]) in (2..).zip(crops) {
                let left = shape[axis].checked_sub(before.saturating_add(after));
                let left = left.ok_or_else(|| error!(Argument, "crops {crops:?} exceed the images of {shape:?}"))?;
                y = y.narrow(before..before + left, axis as isize)?;
            }
            y.trimmed()
        })
    }
}
