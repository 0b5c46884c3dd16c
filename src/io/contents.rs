//! What the header of any format comes to: tensors that are located but not read, and metadata.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use super::blob::Blob;
use super::file::{Input, next_bytes};
use crate::device::Device;
use crate::dtype::{DType, Number};
use crate::error::{Result, ensure, error};
use crate::host::{HostArray, try_with_capacity};
use crate::layout::TensorType;
use crate::tensor::Tensor;

const PIECE_ELEMENTS: usize = 1 << 16;
/// How many elements a tensor may have that repeats those of a smaller storage, as `expand` makes.
const MAX_EXPANDED: u64 = 1 << 26;

#[derive(Debug, Default)]
pub(super) struct Contents {
    /// One that cannot be read keeps its name and the reason, so that a load can skip it but not overlook it.
    pub tensors: Vec<(String, Result<StoredTensor>)>,
    pub metadata: HashMap<String, String>,
    /// The paths of the dictionaries that hold tensors inside another.
    pub nested: HashSet<String>,
    /// The whole file, if it has one checksum for all of it.
    pub whole: Option<Blob>,
    pub is_from_mindspore: bool,
}

/// A view of a blob that has been checked to lie inside it.
#[derive(Debug)]
pub(super) struct StoredTensor {
    pub ty: TensorType,
    blob: Arc<Blob>,
    /// In bytes.
    start: u64,
    /// In elements, as is the span from the first to the last.
    strides: Vec<u64>,
    span: u64,
    is_big_endian: bool,
}

/// The strides of an array with no gaps, in C's order or Fortran's.
pub(super) fn packed_strides(shape: &[usize], is_fortran: bool) -> Vec<u64> {
    let (mut strides, mut stride) = (vec![0; shape.len()], 1u64);
    for step in 0..shape.len() {
        let axis = if is_fortran { step } else { shape.len() - 1 - step };
        strides[axis] = stride;
        stride = stride.saturating_mul(shape[axis] as u64);
    }
    strides
}

impl StoredTensor {
    /// All of `blob`, row-major and little-endian.
    pub fn dense(ty: TensorType, blob: Blob) -> Result<Self> {
        ty.check_limits()?;
        let (needed, found) = (ty.bytes(), blob.length);
        ensure!(found == needed, Format, "the file is cut short or damaged: {ty} takes {needed} bytes, not {found}");
        let strides = packed_strides(&ty.shape, false);
        Self::strided(ty, blob.into(), 0, strides, false)
    }

    pub fn strided(
        ty: TensorType,
        blob: Arc<Blob>,
        start: u64,
        strides: Vec<u64>,
        is_big_endian: bool,
    ) -> Result<Self> {
        ty.check_limits()?;
        ensure!(strides.len() == ty.rank(), Format, "{ty} cannot have the strides {strides:?}");
        if ty.count() == 0 {
            return Ok(Self { ty, blob, start: 0, strides, span: 0, is_big_endian });
        }
        let reaches = ty.shape.iter().zip(&strides).map(|(&size, stride)| stride.saturating_mul(size as u64 - 1));
        let span = reaches.fold(1, u64::saturating_add);
        let (end, length) = (start.saturating_add(span.saturating_mul(ty.dtype.size() as u64)), blob.length);
        ensure!(end <= length, Format, "the file is damaged: {ty} ends at byte {end} of a storage of {length}");
        let fits = ty.count() as u64 <= span.max(MAX_EXPANDED);
        ensure!(fits, Limit, "{ty} repeats {span} stored elements past the limit of {MAX_EXPANDED}");
        Ok(Self { ty, blob, start, strides, span, is_big_endian })
    }

    /// Whether the two are the same view of the same storage.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.blob, &other.blob)
            && (&self.ty, self.start, &self.strides) == (&other.ty, other.start, &other.strides)
    }

    /// Reads it onto `device` as `dtype`. Floats that narrow are rounded a piece at a time, so nothing holds all of a
    /// dense tensor in its wider form.
    pub fn read(&self, input: &Input, dtype: DType, device: &Device, allow_overflow: bool) -> Result<Tensor> {
        let (ty, wanted) = (&self.ty, self.ty.with_dtype(dtype));
        device.check_buffer(&wanted)?;
        let narrows = ty.dtype.size() > dtype.size() || (ty.dtype, dtype) == (DType::BF16, DType::F16);
        let round = |mut reader: &mut dyn Read| {
            let mut bytes = try_with_capacity(wanted.bytes())?;
            for first in (0..ty.count()).step_by(PIECE_ELEMENTS) {
                let piece = self.next_elements(&mut reader, PIECE_ELEMENTS.min(ty.count() - first) as u64)?;
                bytes.extend_from_slice(rounded(&piece, dtype, allow_overflow)?.bytes());
            }
            Ok(HostArray::new(wanted.clone(), bytes))
        };
        let array = if narrows && self.is_dense() {
            self.blob.read(input, self.start, round)?
        } else {
            let span = self.blob.read(input, self.start, |reader| self.next_elements(reader, self.span))?;
            let array = if self.is_dense() { span } else { self.gather(span)? };
            if narrows { rounded(&array, dtype, allow_overflow)? } else { array }
        };
        let tensor = Tensor::from_bytes(&ty.shape, array.dtype(), array.bytes(), device)?;
        if array.dtype() == dtype { Ok(tensor) } else { tensor.cast(dtype) }
    }

    fn is_dense(&self) -> bool {
        let packed = packed_strides(&self.ty.shape, false);
        self.span == 0 || (0..packed.len()).all(|axis| self.ty.shape[axis] == 1 || self.strides[axis] == packed[axis])
    }

    fn next_elements(&self, reader: impl Read, count: u64) -> Result<HostArray> {
        let size = self.ty.dtype.size();
        let mut bytes = next_bytes(reader, count * size as u64)?;
        if self.is_big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(HostArray::new(self.ty.with_shape([count as usize]), bytes))
    }

    /// Its elements in row-major order. The coordinates count up as an odometer does, which needs no division.
    fn gather(&self, span: HostArray) -> Result<HostArray> {
        let (mut coordinates, mut position) = (vec![0; self.ty.rank()], 0);
        HostArray::from_bits(&self.ty, |_| {
            let bits = span.bits(position as usize);
            for ((coordinate, size), stride) in coordinates.iter_mut().zip(&self.ty.shape).zip(&self.strides).rev() {
                if *coordinate + 1 < *size {
                    (*coordinate, position) = (*coordinate + 1, position + stride);
                    break;
                }
                (*coordinate, position) = (0, position - *coordinate as u64 * stride);
            }
            bits
        })
    }
}

/// Each element as the nearest of `dtype`. An infinity is near no finite number, so that is an error.
pub(super) fn rounded(wide: &HostArray, dtype: DType, allow_overflow: bool) -> Result<HostArray> {
    let narrow = wide.rounded(dtype)?;
    let infinities = [f64::INFINITY, f64::NEG_INFINITY].map(|infinity| Number::Float(infinity).to_bits(dtype));
    let overflows = |&at: &usize| infinities.contains(&narrow.bits(at)) && wide.get(at).float().is_finite();
    match if allow_overflow { None } else { (0..wide.count()).find(overflows) }.map(|at| wide.get(at)) {
        Some(x) => Err(error!(Format, "{x} is too large for {dtype}; use a wider dtype, or load with allow_overflow")),
        None => Ok(narrow),
    }
}
