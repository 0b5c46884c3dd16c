//! Automatic mixed precision: the casts that come before an op while `autocast` is on.
//!
//! This is no level. A tape above it would note inputs of other dtypes than the op ran on, so it acts before them all,
//! and they see its casts as ordinary ops.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use super::{Op, Precision, Tensor, WeakTensor};
use crate::dtype::DType;
use crate::error::{ErrorKind, Result};

/// How many casts are remembered. Those that repeat, such as the input of three projections, do so soon.
const RECENT_CASTS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Autocast {
    pub dtype: DType,
    /// `Tensor::cast`, which is an op and so lies above this module.
    pub cast: fn(&Tensor, DType) -> Result<Tensor>,
}

thread_local! {
    static CURRENT: Cell<Option<Autocast>> = const { Cell::new(None) };
    /// Each cast with the id of its source, most recently used first.
    static RECENT: RefCell<VecDeque<(u64, WeakTensor)>> = RefCell::default();
}

impl Autocast {
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Runs `body` under `mode`, and restores the outer one even if it panics.
    pub fn during<T>(mode: Option<Self>, body: impl FnOnce() -> T) -> T {
        struct Outer(Option<Autocast>);

        impl Drop for Outer {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let _outer = Outer(CURRENT.replace(mode));
        body()
    }

    /// The inputs that `op` is to run on.
    pub fn inputs(self, op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let (count, dtype) = match op.precision() {
            Precision::Narrow { inputs } => (inputs, Some(self.dtype)),
            Precision::Full => (inputs.len(), Some(DType::F32)),
            Precision::Widest => {
                let types = || inputs.iter().map(|x| x.ty().clone()).collect::<Vec<_>>();
                let is_refused = |_: &_| op.infer(&types()).is_err_and(|error| error.kind() == ErrorKind::DType);
                (inputs.len(), common_dtype(inputs).filter(is_refused))
            }
        };
        let each = |(at, &x): (usize, &&Tensor)| match dtype {
            Some(dtype) if at < count => self.convert(x, dtype),
            _ => Ok(x.clone()),
        };
        inputs.iter().enumerate().map(each).collect()
    }

    /// Shares a cast that is still held, so that a tape saves it once.
    fn convert(self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype || !is_eligible(x) {
            return Ok(x.clone());
        }
        let held = RECENT.with_borrow_mut(|recent| {
            let at = recent.iter().position(|(source, _)| *source == x.id())?;
            recent.remove(at)?.1.upgrade().filter(|cast| cast.dtype() == dtype)
        });
        let cast = held.map_or_else(|| (self.cast)(x, dtype), Ok)?;
        RECENT.with_borrow_mut(|recent| {
            recent.truncate(RECENT_CASTS - 1);
            recent.push_front((x.id(), cast.downgrade()));
        });
        Ok(cast)
    }
}

fn is_eligible(x: &Tensor) -> bool {
    matches!(x.dtype(), DType::F32 | DType::F16 | DType::BF16)
}

/// `f32` if the floats among `tensors` differ, since only it holds both 16-bit dtypes.
fn common_dtype(tensors: &[&Tensor]) -> Option<DType> {
    let mut dtypes = tensors.iter().filter(|x| is_eligible(x)).map(|x| x.dtype());
    dtypes.next().filter(|&first| dtypes.any(|other| other != first)).map(|_| DType::F32)
}

/// For code that compares dtypes before any op does. Outside `autocast`, these change nothing.
impl Tensor {
    /// This tensor as a product would take it.
    pub(crate) fn narrowed(&self) -> Result<Self> {
        Autocast::current().map_or(Ok(self.clone()), |mode| mode.convert(self, mode.dtype))
    }

    pub(crate) fn autocast_to(&self, dtype: DType) -> Result<Self> {
        Autocast::current().map_or(Ok(self.clone()), |mode| mode.convert(self, dtype))
    }

    /// `tensors` in the dtype of the widest.
    pub(crate) fn promoted(tensors: &[&Self]) -> Result<Vec<Self>> {
        let common = common_dtype(tensors);
        tensors.iter().map(|x| x.autocast_to(common.unwrap_or(x.dtype()))).collect()
    }
}
