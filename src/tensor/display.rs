//! Printing tensors.

use std::fmt;

use super::Tensor;
use crate::device::{Wait, block_on};
use crate::dtype::{DType, Number};
use crate::host::HostArray;

/// A tensor with more elements than this shows only the ends of each long axis.
const SHOWN_WHOLE: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;

/// The elements as nested rows, then the dtype and shape; at rank 0, the element alone. A precision, as in `{x:.2}`,
/// applies to each float. This reads the tensor, and prints the error if that fails.
///
/// ```
/// # use wspore::{Device, Tensor};
/// let x = Tensor::new([2, 2], [1f32, -2.5, 30.0, 4.0], &Device::auto()?)?;
/// assert_eq!(x.to_string(), "[[ 1.0, -2.5],\n [30.0,  4.0]] f32[2, 2]");
/// # Ok::<(), wspore::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match block_on(self.read("display", Wait::Here)) {
            Ok(_) if self.is_empty() => f.write_str("[]")?,
            Ok(array) => {
                let mut printer = Printer { array, precision: f.precision(), width: 0 };
                // The first pass only finds the widest element.
                printer.write(&mut Discard, 0, 0)?;
                printer.write(f, 0, 0)?;
            }
            Err(error) => write!(f, "<{error}>")?,
        }
        if self.rank() == 0 { Ok(()) } else { write!(f, " {}", self.ty()) }
    }
}

/// The dtype, shape and device, without reading the tensor.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} on {})", self.ty(), self.device())
    }
}

struct Discard;

impl fmt::Write for Discard {
    fn write_str(&mut self, _: &str) -> fmt::Result {
        Ok(())
    }
}

struct Printer {
    array: HostArray,
    precision: Option<usize>,
    width: usize,
}

impl Printer {
    /// Writes the block with this row-major number among the blocks that start at `axis`.
    fn write(&mut self, out: &mut dyn fmt::Write, axis: usize, block: usize) -> fmt::Result {
        let rank = self.array.shape().len();
        if axis == rank {
            let text = self.element(block);
            self.width = self.width.max(text.len());
            return write!(out, "{text:>0$}", self.width);
        }
        let size = self.array.shape()[axis];
        let is_cut = self.array.count() > SHOWN_WHOLE && size > 2 * SHOWN_AT_EACH_END;
        let hidden = if is_cut { SHOWN_AT_EACH_END..size - SHOWN_AT_EACH_END } else { size..size };
        let separator = match rank - axis - 1 {
            0 => ", ".to_owned(),
            lines => format!(",{}{}", "\n".repeat(lines), " ".repeat(axis + 1)),
        };
        out.write_str("[")?;
        for index in (0..hidden.start).chain(hidden.end..size) {
            if index == hidden.end {
                write!(out, "{separator}...")?;
            }
            out.write_str(if index > 0 { &separator } else { "" })?;
            self.write(out, axis + 1, block * size + index)?;
        }
        out.write_str("]")
    }

    fn element(&self, index: usize) -> String {
        match (self.array.get(index), self.array.dtype(), self.precision) {
            (Number::Int(value), DType::Bool, _) => (value != 0).to_string(),
            (Number::Float(value), _, Some(precision)) => format!("{value:.precision$}"),
            (Number::Float(value), DType::F32 | DType::F16 | DType::BF16, _) => format!("{:?}", value as f32),
            (number, ..) => number.to_string(),
        }
    }
}
