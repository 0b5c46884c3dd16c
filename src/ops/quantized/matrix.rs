//! A quantised matrix.

use std::fmt;

use super::Quantization;
use super::dequantize::Dequantize;
use crate::device::Device;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, error, named};
use crate::host::try_with_capacity;
use crate::layout::TensorType;
use crate::program::Fit;
use crate::tensor::{Identity, Tensor, apply};

/// An immutable matrix of weights that stays packed on its device, in as many bytes as it has in a file.
///
/// [`Tensor::matmul_quantized`] and [`gather`](Self::gather) decode what they read. It is never trained, and clones
/// share their memory.
///
/// ```
/// use wspore::{DType, Device, Quantization, Quantized, Tensor, f16};
/// let device = Device::auto()?;
/// // One block: a scale, and 32 signed bytes.
/// let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[3; 32]].concat();
/// let weight = Quantized::from_bytes([1, 32], Quantization::Q8_0, &block, &device)?;
/// assert_eq!(weight.dequantize(DType::F32)?.to_vec::<f32>()?, [1.5; 32]);
/// assert_eq!(Tensor::full([32], 1f32, &device)?.matmul_quantized(&weight)?.to_vec::<f32>()?, [48.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone)]
pub struct Quantized {
    format: Quantization,
    /// Each has a row for each of the matrix.
    planes: Vec<Tensor>,
}

impl Quantized {
    /// A matrix of `[rows, columns]` from its blocks, row after row, as a GGUF file holds them.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if a row is not whole blocks or the bytes do not fill the shape, and
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    pub fn from_bytes(shape: [usize; 2], format: Quantization, bytes: &[u8], device: &Device) -> Result<Self> {
        named("Quantized::from_bytes", || {
            let ([rows, columns], size, given) = (shape, format.block_size(), bytes.len());
            TensorType::new(DType::F32, shape).check_limits()?;
            ensure!(columns.is_multiple_of(size), Shape, "rows of {columns} are not whole {format} blocks of {size}");
            let needed = (rows * columns / size) as u64 * format.block_bytes() as u64;
            ensure!(given as u64 == needed, Shape, "{format}{shape:?} takes {needed} bytes, and {given} were given");
            let planes = format.planes().into_iter().map(|plane| {
                let ty = plane.ty(rows, columns / size);
                if format.dtype().is_some() {
                    return Tensor::upload_to_fit(ty, bytes, Fit::Exact, device);
                }
                let mut parts = try_with_capacity(ty.bytes())?;
                for block in bytes.chunks_exact(format.block_bytes()) {
                    parts.extend_from_slice(&block[plane.bytes.clone()]);
                }
                Tensor::upload_to_fit(ty, &parts, Fit::Exact, device)
            });
            Ok(Self { format, planes: planes.collect::<Result<_>>()? })
        })
    }

    /// An `f16` or `bf16` matrix, with no copy, so that activations of any float dtype can multiply it. No gradient
    /// flows back to it.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) if it has another dtype, and [`Shape`](crate::ErrorKind::Shape) unless its
    /// rank is 2.
    pub fn from_halves(matrix: &Tensor) -> Result<Self> {
        named("Quantized::from_halves", || {
            let format = match matrix.dtype() {
                DType::F16 => Quantization::F16,
                DType::BF16 => Quantization::BF16,
                other => return Err(error!(DType, "takes f16 or bf16, not {other}; cast first")),
            };
            ensure!(matrix.rank() == 2, Shape, "takes a matrix, not shape {:?}", matrix.shape());
            Ok(Self { format, planes: vec![apply(Identity::StopGradient, &[matrix])?] })
        })
    }

    /// The rows of `parts`, one after another. One product with it does the work of one with each.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none. [`DType`](crate::ErrorKind::DType),
    /// [`Shape`](crate::ErrorKind::Shape) or [`Device`](crate::ErrorKind::Device) if they differ in their format,
    /// columns or device, and [`Limit`](crate::ErrorKind::Limit) if the result is too large.
    pub fn concat(parts: &[impl AsRef<Self>]) -> Result<Self> {
        named("Quantized::concat", || {
            let first = parts.first().ok_or_else(|| error!(Argument, "needs at least one matrix"))?.as_ref();
            let (mut rows, columns) = (0usize, first.shape()[1]);
            for part in parts.iter().map(AsRef::as_ref) {
                ensure!(part.format == first.format, DType, "{first:?} and {part:?} differ in their formats");
                ensure!(part.shape()[1] == columns, Shape, "{first:?} and {part:?} differ in their columns");
                rows = rows.saturating_add(part.shape()[0]);
            }
            TensorType::new(DType::F32, [rows, columns]).check_limits()?;
            let planes = (0..first.planes.len()).map(|plane| {
                let planes: Vec<_> = parts.iter().map(|part| &part.as_ref().planes[plane]).collect();
                apply(Identity::Exact, &[&Tensor::concat(&planes, 0)?])
            });
            Ok(Self { format: first.format, planes: planes.collect::<Result<_>>()? })
        })
    }

    /// `[rows, columns]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.planes[0].shape()[0], self.format.columns(self.planes[0].ty())]
    }

    /// How it is stored.
    pub fn format(&self) -> Quantization {
        self.format
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.planes[0].device()
    }

    /// How many bytes it takes.
    pub fn bytes(&self) -> u64 {
        self.planes.iter().map(|plane| plane.ty().bytes()).sum()
    }

    /// A copy on `device`, by way of the host, or this matrix if it is there already.
    ///
    /// # Errors
    /// As [`Tensor::to_device`].
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device == self.device() {
            return Ok(self.clone());
        }
        let moved = |plane: &Tensor| Tensor::upload_to_fit(plane.ty().clone(), &plane.to_bytes()?, Fit::Exact, device);
        named("to_device", || Ok(Self { planes: self.planes.iter().map(moved).collect::<Result<_>>()?, ..*self }))
    }

    /// All the weights, as a tensor of `dtype`. In `f32` they are exactly ggml's.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `dtype` is `f32`, `f16` or `bf16`, and
    /// [`Limit`](crate::ErrorKind::Limit) if the result is too large.
    pub fn dequantize(&self, dtype: DType) -> Result<Tensor> {
        named("dequantize", || self.decode(&self.planes, dtype))
    }

    /// The rows that `indices` name, from `[..]` to `[.., columns]` in `dtype`: an embedding. Only they are decoded.
    ///
    /// # Errors
    /// As [`Tensor::gather`], which checks the indices, and as [`dequantize`](Self::dequantize).
    pub fn gather(&self, indices: &Tensor, dtype: DType) -> Result<Tensor> {
        named("gather", || {
            let rows = self.planes.iter().map(|plane| plane.gather(indices, 0)).collect::<Result<Vec<_>>>()?;
            self.decode(&rows, dtype)
        })
    }

    fn decode(&self, planes: &[Tensor], dtype: DType) -> Result<Tensor> {
        match planes {
            [floats] => dtype.require(Domain::Floats).and_then(|()| floats.cast(dtype)),
            _ => apply(Dequantize { format: self.format, dtype }, &[&planes[0], &planes[1]]),
        }
    }

    pub(crate) fn planes(&self) -> &[Tensor] {
        &self.planes
    }

    /// The matrix whose [`planes`](Self::planes) these are.
    pub(crate) fn from_planes(format: Quantization, planes: Vec<Tensor>) -> Self {
        Self { format, planes }
    }
}

impl AsRef<Quantized> for Quantized {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Quantized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.format, self.shape())
    }
}
