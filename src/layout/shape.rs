//! A tensor's type, and the rules on shapes that many ops share.

use std::fmt;

use smallvec::SmallVec;

use crate::dtype::DType;
use crate::error::{Result, ensure};

pub(crate) type Shape = SmallVec<[usize; 4]>;

pub(crate) const MAX_RANK: usize = 8;
/// Positions are `i32` in results and `u32` in shaders.
const MAX_ELEMENTS: usize = i32::MAX as usize;

/// What is known of a tensor without its data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorType {
    pub dtype: DType,
    pub shape: Shape,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Self {
        Self { dtype, shape: Shape::from_slice(shape.as_ref()) }
    }

    pub fn with_shape(&self, shape: impl AsRef<[usize]>) -> Self {
        Self::new(self.dtype, shape)
    }

    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self::new(dtype, &self.shape)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        self.count() as u64 * self.dtype.size() as u64
    }

    /// Refuses a shape past the crate's limits. Empty axes count as one, so that no product of some of a tensor's
    /// sizes can overflow later.
    pub fn check_limits(&self) -> Result<()> {
        let shape = &self.shape;
        ensure!(shape.len() <= MAX_RANK, Limit, "shape {shape:?} has more than {MAX_RANK} axes");
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
        let fits = count.is_some_and(|count| count <= MAX_ELEMENTS);
        ensure!(fits, Limit, "shape {shape:?} is past the limit of {MAX_ELEMENTS} elements");
        Ok(())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// The dtype that all of `types` share.
pub(crate) fn same_dtype(types: &[TensorType]) -> Result<DType> {
    ensure!(!types.is_empty(), Argument, "needs at least one tensor");
    let first = &types[0];
    for other in types {
        ensure!(other.dtype == first.dtype, DType, "dtypes differ: {first} and {other}; cast one of them");
    }
    Ok(first.dtype)
}

/// NumPy's broadcasting rule.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, Shape, "shapes {a:?} and {b:?} do not broadcast");
        if other != 1 {
            *size = other;
        }
    }
    Ok(shape)
}

/// The coordinates of the element at row-major position `index`.
pub(crate) fn coordinates(mut index: usize, shape: &[usize]) -> Shape {
    let mut at = Shape::from_elem(0, shape.len());
    for (coordinate, &size) in at.iter_mut().zip(shape).rev() {
        *coordinate = index % size;
        index /= size;
    }
    at
}

/// The row-major position of the element at `coordinates`.
pub(crate) fn flat_index(coordinates: &[usize], shape: &[usize]) -> usize {
    coordinates.iter().zip(shape).fold(0, |index, (&at, &size)| index * size + at)
}
