//! A tensor as lowering sees it.

use crate::dtype::{DType, Number};
use crate::layout::{Layout, Span, TensorType};

/// Where an operand's elements come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    Slot(usize),
    /// Every element has these bits, of the wide dtype. It needs no memory until a kernel must bind it.
    Constant(u64),
    /// Each element is its row-major position in the result of the map that reads it.
    Position,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    pub backing: Backing,
    pub dtype: DType,
    pub layout: Layout,
}

impl Operand {
    /// A value of rank 0.
    pub fn constant(value: impl Into<Number>, dtype: DType) -> Self {
        Self { backing: Backing::Constant(value.into().to_bits(dtype.wide())), dtype, layout: Layout::dense(&[]) }
    }

    /// Zeros of `ty`, which take no memory.
    pub fn zeros(ty: &TensorType) -> Self {
        Self::constant(0, ty.dtype).broadcast_to(&ty.shape)
    }

    /// An input of [`Program::map`](super::Program::map) that gives the function its element's position.
    pub fn position() -> Self {
        Self { backing: Backing::Position, dtype: DType::U32, layout: Layout::dense(&[]) }
    }

    pub fn slot(&self) -> Option<usize> {
        if let Backing::Slot(slot) = self.backing { Some(slot) } else { None }
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn count(&self) -> usize {
        self.layout.count()
    }

    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, self.shape())
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { backing: self.backing, dtype: self.dtype, layout }
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        self.with_layout(self.layout.broadcast_to(shape))
    }

    pub fn slice(&self, axis: usize, span: Span) -> Self {
        self.with_layout(self.layout.slice(axis, span))
    }

    /// The same elements as unsigned integers, so that one pipeline moves every dtype of a size.
    pub fn bits(&self) -> Self {
        let dtype = self.dtype.bits();
        let backing = match self.backing {
            Backing::Constant(wide) => {
                let stored = Number::from_bits(wide, self.dtype.wide()).to_bits(self.dtype);
                Backing::Constant(Number::from_bits(stored, dtype).to_bits(dtype))
            }
            other => other,
        };
        Self { backing, dtype, layout: self.layout.clone() }
    }
}
