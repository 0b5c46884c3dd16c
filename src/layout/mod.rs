//! Shapes, axes, strides and slices: arithmetic on positions, with no data.

mod axes;
mod shape;
mod slice;
mod strides;

pub use axes::{Axes, KeepAxes};
pub(crate) use axes::{resolve_axes, resolve_axis};
pub(crate) use shape::{MAX_RANK, Shape, TensorType, broadcast_shapes, coordinates, flat_index, same_dtype};
pub use slice::{Sequence, Slice, Slices};
pub(crate) use slice::{Span, resolve_index};
pub(crate) use strides::Layout;
