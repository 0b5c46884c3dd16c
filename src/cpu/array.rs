//! A strided view of the pool's memory.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;

use super::pool::{Memory, Scratch};
use crate::dtype::DType;
use crate::layout::{Layout, TensorType};

/// Evaluates `$body` with `$T` as the unsigned type that is as large as `$dtype`, for loops that only move elements.
macro_rules! by_size {
    ($dtype:expr, $T:ident => $body:expr) => {
        by_size!($dtype, $T => $body; 1: u8, 2: u16, 4: u32, _: u64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($size:tt: $type:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $T = $type;
                $body
            })*
        }
    };
}

pub(crate) use by_size;

#[derive(Clone)]
pub(crate) struct CpuArray {
    memory: Arc<Memory>,
    pub dtype: DType,
    pub layout: Layout,
}

impl CpuArray {
    pub fn new<T>(elements: Scratch<T>, ty: &TensorType) -> Self {
        Self { memory: Arc::new(elements.0), dtype: ty.dtype, layout: Layout::dense(&ty.shape) }
    }

    pub fn of_floats(elements: Scratch<f32>, shape: &[usize]) -> Self {
        Self::new(elements, &TensorType::new(DType::F32, shape))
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

    /// All of the memory that it is a view of.
    pub fn memory<T: Pod>(&self) -> &[T] {
        self.memory.elements()
    }

    /// The same to write, if no other array shares it.
    pub fn memory_mut<T: Pod>(&mut self) -> Option<&mut [T]> {
        Arc::get_mut(&mut self.memory).map(Memory::elements_mut)
    }

    /// Whether it is all of its memory, in order.
    pub fn is_compact(&self) -> bool {
        self.layout.is_dense() && self.count() * self.dtype.size() == self.memory::<u8>().len()
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { memory: self.memory.clone(), dtype: self.dtype, layout }
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        self.with_layout(self.layout.broadcast_to(shape))
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        self.with_layout(self.layout.permute(axes))
    }
}

/// An array whose elements are adjacent and in order, as a slice of them.
pub(crate) struct Contiguous<T>(pub CpuArray, PhantomData<T>);

impl<T> Contiguous<T> {
    pub(super) fn new(array: CpuArray) -> Self {
        Self(array, PhantomData)
    }
}

impl<T: Pod> Deref for Contiguous<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let (Self(array, _), size) = (self, self.0.dtype.size());
        bytemuck::cast_slice(&array.memory::<u8>()[array.layout.offset * size..][..array.count() * size])
    }
}
