//! Tensors, the [`Op`] trait that makes them, parameters, and the levels that transforms are built from.

mod apply;
mod autocast;
mod cotangents;
#[cfg(feature = "cpu")]
mod cpu;
mod defaults;
mod display;
mod execute;
mod identity;
mod interop;
pub(crate) mod journal;
mod key;
#[cfg(feature = "cpu")]
mod lend;
mod literal;
mod op;
mod parameter;
mod reference;
mod tape;
mod trace;
mod transfer;
mod verify;

use std::sync::{Arc, Weak};

pub(crate) use apply::{apply, apply_all, apply_shared};
pub(crate) use autocast::Autocast;
pub(crate) use cotangents::Cotangents;
pub(crate) use defaults::ParameterDefaults;
pub(crate) use identity::Identity;
pub(crate) use journal::Level;
pub(crate) use key::{DynKey, identified_by};
#[cfg(feature = "cpu")]
pub(crate) use lend::execute_lending;
pub use literal::from_nested;
pub(crate) use op::{BatchCall, Call, Gradient, Op, Precision, Saved};
pub(crate) use parameter::{Locked, WeakParameter};
pub use parameter::{Parameter, Switch};
pub(crate) use tape::{Tape, TapeEntry};
pub(crate) use trace::{Node, Origin, Trace};

#[cfg(feature = "cpu")]
use crate::cpu::CpuArray;
use crate::device::{Buffer, Device, Faults, Holder};
use crate::dtype::{DType, Number};
use crate::error::Result;
use crate::host::HostArray;
use crate::layout::{Layout, TensorType};
use crate::sync::next_id;

/// An immutable array of rank 0 to 8 on a [`Device`], whose dtype and shape are known at run time.
///
/// Clones and views share their memory. Ops return at once and run in the background; reading waits for them.
///
/// ```
/// use wspore::{Device, Tensor};
/// let device = Device::auto()?;
/// let x = Tensor::new([2, 2], [1f32, 2.0, 3.0, 4.0], &device)?;
/// let y = (&x * 2.0 + &x)?;
/// assert_eq!(y.to_vec::<f32>()?, [3.0, 6.0, 9.0, 12.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    /// What tapes and traces know it by.
    id: u64,
    ty: TensorType,
    storage: Storage,
    faults: Faults,
    /// Set if it derives from an argument or parameter of a `grad` or `jit`.
    scope: Option<Arc<journal::Scope>>,
    device: Device,
}

#[derive(Clone)]
pub(crate) enum Storage {
    Host(HostArray),
    #[cfg(feature = "cpu")]
    Cpu(CpuArray),
    Buffer(Arc<Buffer>, Layout),
    /// A scalar operand, which reaches shaders as a parameter, or the zeros of a blank [`Parameter`].
    Constant(Number),
    /// No elements, but the layout that they had: a tape's record of a tensor that no pullback reads, or the
    /// result of a deferred op.
    Absent(Layout),
    /// What a parameter holds until it is first assigned. It knows that parameter, so that errors can name it.
    Unloaded(Weak<dyn Holder>),
    /// Any one sample of the `vmap` with this id. The samples lie along the first axis of the tensor.
    Sample(u64, Tensor),
}

impl Storage {
    /// `None` where there are no views.
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Buffer(_, layout) | Self::Absent(layout) => Some(layout),
            #[cfg(feature = "cpu")]
            Self::Cpu(array) => Some(&array.layout),
            _ => None,
        }
    }

    /// The size of the memory that a view keeps alive.
    pub fn pinned_bytes(&self) -> u64 {
        match self {
            Self::Buffer(buffer, _) => buffer.bytes,
            #[cfg(feature = "cpu")]
            Self::Cpu(array) => array.memory::<u8>().len() as u64,
            _ => 0,
        }
    }
}

/// Tells whether a tensor is still held, without holding it.
pub(crate) struct WeakTensor(Weak<Inner>);

impl WeakTensor {
    pub fn upgrade(&self) -> Option<Tensor> {
        self.0.upgrade().map(Tensor)
    }
}

impl Tensor {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.ty.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.ty.rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.ty.count()
    }

    /// Whether some axis has size zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    pub(crate) fn assemble(ty: TensorType, storage: Storage, faults: Faults, device: &Device) -> Self {
        Self(Arc::new(Inner { id: next_id(), ty, storage, faults, scope: None, device: device.clone() }))
    }

    /// A scalar operand of rank 0, which takes no memory. It is not for users to see: a 16-bit float one holds more
    /// precision than its dtype.
    pub(crate) fn constant(value: impl Into<Number>, dtype: DType, device: &Device) -> Result<Self> {
        let storage = Storage::Constant(value.into().beside(dtype)?);
        Ok(Self::assemble(TensorType::new(dtype, []), storage, Faults::default(), device))
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.storage
    }

    pub(crate) fn faults(&self) -> &Faults {
        &self.0.faults
    }

    /// The same elements, as a tensor that no tape or trace has seen.
    pub(crate) fn unlinked(&self) -> Self {
        self.changed(|inner| (inner.id, inner.scope) = (next_id(), None))
    }

    /// What a log knows of this tensor, without the memory. An op on it is an error.
    pub(crate) fn without_elements(&self) -> Self {
        let storage = match self.storage() {
            Storage::Sample(vmap, batch) => Storage::Sample(*vmap, batch.without_elements()),
            Storage::Constant(_) | Storage::Absent(_) | Storage::Unloaded(_) => return self.clone(),
            stored => Storage::Absent(stored.layout().map_or_else(|| Layout::dense(self.shape()), Layout::clone)),
        };
        self.changed(|inner| inner.storage = storage)
    }

    /// This tensor, the batch that it is a sample of, if any, and so on.
    pub(crate) fn and_batches(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(
            Some(self),
            |x| if let Storage::Sample(_, batch) = x.storage() { Some(batch) } else { None },
        )
    }

    /// The tensor that holds this one's elements: the outermost of its batches, or itself.
    pub(crate) fn physical(&self) -> &Self {
        self.and_batches().last().unwrap_or(self)
    }

    pub(crate) fn downgrade(&self) -> WeakTensor {
        WeakTensor(Arc::downgrade(&self.0))
    }

    /// The tensor that logs know as this one, with the elements of `other`.
    pub(crate) fn with_elements(&self, other: &Self) -> Self {
        other.changed(|inner| (inner.id, inner.scope) = (self.0.id, self.0.scope.clone()))
    }

    fn changed(&self, change: impl FnOnce(&mut Inner)) -> Self {
        let mut inner = Inner::clone(&self.0);
        change(&mut inner);
        Self(Arc::new(inner))
    }
}

impl AsRef<Tensor> for Tensor {
    fn as_ref(&self) -> &Tensor {
        self
    }
}
