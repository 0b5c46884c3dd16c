//! The two kinds of state that compiled functions follow.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::{ParameterDefaults, Storage, Tensor, journal};
use crate::device::{Device, Faults, Holder, as_if_held_all_along};
use crate::dtype::DType;
use crate::error::{Result, Within, ensure, named};
use crate::layout::TensorType;
use crate::sync::{lock, next_id};
#[cfg(feature = "cpu")]
use crate::{cpu::Overwritten, device::Engine};

const ONE_VALUE: &str = "a parameter cannot hold it; return it, or put a batch norm in eval mode";

/// A shared holder of a tensor: a weight, or any other state that changes from step to step.
///
/// Clones are the same parameter, which is how weights are tied. Its shape, dtype and device never change. A
/// [compiled](crate::jit) function reads and assigns it anew on every call.
///
/// ```
/// # use wspore::{Device, Parameter, Tensor};
/// let count = Parameter::new(Tensor::full([], 1, &Device::auto()?)?)?;
/// count.assign(&(count.value() + 1)?)?;
/// assert_eq!(count.value().item::<i32>()?, 2);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone)]
pub struct Parameter(Arc<ParameterInner>);

struct ParameterInner {
    id: u64,
    ty: TensorType,
    device: Device,
    value: Mutex<Tensor>,
    /// What a step has written over in `value`, until it assigns. Whoever reads first puts it back, so no one sees a step
    /// that has failed or is under way.
    #[cfg(feature = "cpu")]
    overwritten: Mutex<Option<Overwritten>>,
    /// With whether the user gave it, and not a walk over a module.
    name: Mutex<Option<(String, bool)>>,
    trainable: Switch,
}

impl Holder for ParameterInner {
    fn name(&self) -> Option<String> {
        lock(&self.name).as_ref().map(|(name, _)| name.clone())
    }
}

impl Parameter {
    /// A parameter that holds `value`. It is trainable if its dtype is a float. Inside
    /// [`with_dtype`](crate::nn::with_dtype), a float is cast to that dtype.
    ///
    /// # Errors
    /// As [`Tensor::contiguous`].
    pub fn new(value: Tensor) -> Result<Self> {
        let dtype = ParameterDefaults::current().dtype(value.dtype());
        Self::holding(&value.cast(dtype).within("parameter")?)
    }

    /// A parameter that holds `value` in its own dtype.
    pub(crate) fn holding(value: &Tensor) -> Result<Self> {
        let parameter = Self::unloaded(value.ty(), value.device());
        parameter.assign(value).within("parameter")?;
        Ok(parameter)
    }

    /// A parameter that holds no memory, and whose value is an error to use, until it is assigned.
    pub(crate) fn unloaded(ty: &TensorType, device: &Device) -> Self {
        let parameter = Self(Arc::new_cyclic(|own: &Weak<ParameterInner>| ParameterInner {
            id: next_id(),
            ty: ty.clone(),
            device: device.clone(),
            value: Mutex::new(Tensor::assemble(ty.clone(), Storage::Unloaded(own.clone()), Faults::default(), device)),
            #[cfg(feature = "cpu")]
            overwritten: Mutex::default(),
            name: Mutex::default(),
            trainable: Switch::new(ty.dtype.is_float()),
        }));
        journal::on_trace(|trace| trace.created.push(WeakParameter(Arc::downgrade(&parameter.0))));
        parameter
    }

    /// Makes it zeros that take no memory until a plan needs them, unseen by any log. Its dtype must be `f32`.
    pub(crate) fn blank(&self) {
        let zeros = Storage::Constant(0.0.into());
        self.store(&Tensor::assemble(self.ty().clone(), zeros, Faults::default(), self.device()));
    }

    pub(crate) fn is_blank(&self) -> bool {
        matches!(self.load().storage(), Storage::Constant(_))
    }

    /// The tensor that it holds now. If that was computed from a bad index, it carries the error only until the
    /// error has been reported once, so a model survives a bad batch.
    pub fn value(&self) -> Tensor {
        let value = self.load();
        if !journal::is_open() {
            return value;
        }
        let value = journal::follow(&value.unlinked());
        journal::on_levels(|level| level.note_read(self, &value));
        value
    }

    /// Replaces the tensor. Those read earlier keep their values, and no gradient flows through an assignment.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape), [`DType`](crate::ErrorKind::DType) or
    /// [`Device`](crate::ErrorKind::Device) if that of `value` is not the parameter's, and
    /// [`Transform`](crate::ErrorKind::Transform) if `value` differs from sample to sample of a [`vmap`](crate::vmap).
    pub fn assign(&self, value: &Tensor) -> Result<()> {
        let value = named("assign", || {
            let value = value.autocast_to(self.dtype())?;
            ensure!(value.shape() == self.shape(), Shape, "{self:?} cannot hold {}", value.ty());
            ensure!(value.dtype() == self.dtype(), DType, "{self:?} cannot hold {}; cast first", value.ty());
            let (own, other) = (self.device(), value.device());
            ensure!(own == other, Device, "{self:?} is on {own:?}, and the value on {other:?}");
            value.check_unbatched(ONE_VALUE)?;
            // Always an op, because a value that is dense now may be a view when a recording replays.
            value.contiguous()
        })?;
        journal::on_levels(|level| level.note_assign(self, &value));
        if !journal::is_deferring() {
            self.store(&value);
        }
        Ok(())
    }

    /// Assigns none if `vmap` would refuse one, so that a counter does not run ahead of what it counts.
    pub(crate) fn assign_all(changes: &[(&Parameter, Tensor)]) -> Result<()> {
        changes.iter().try_for_each(|(_, value)| value.check_unbatched(ONE_VALUE))?;
        changes.iter().try_for_each(|(parameter, value)| parameter.assign(value))
    }

    /// The shape of its tensor.
    pub fn shape(&self) -> &[usize] {
        &self.0.ty.shape
    }

    /// The dtype of its tensor.
    pub fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    /// The device of its tensor.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Whether a cell's gradients include it.
    pub fn is_trainable(&self) -> bool {
        self.0.trainable.get()
    }

    /// Freezes it, or lets it train again. A compiled function that depends on this records again.
    pub fn set_trainable(&self, trainable: bool) {
        self.0.trainable.set(trainable);
    }

    /// What errors and saved graphs call it: the name that was set, or else its place in a module.
    pub fn name(&self) -> Option<String> {
        self.0.name()
    }

    /// Names it, for errors and saved graphs.
    pub fn set_name(&self, name: impl Into<String>) {
        *lock(&self.0.name) = Some((name.into(), true));
    }

    /// Names it by its place in a module, unless it has a name from the user or from a module further out.
    pub(crate) fn suggest_name(&self, path: &str) {
        let mut name = lock(&self.0.name);
        let is_better =
            |(old, is_given): &(String, bool)| !is_given && path.matches('.').count() >= old.matches('.').count();
        if !path.is_empty() && name.as_ref().is_none_or(is_better) {
            *name = Some((path.into(), false));
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// Reads it unseen by any log.
    pub(crate) fn load(&self) -> Tensor {
        self.lock().value.clone()
    }

    /// Assigns it unseen by any log.
    pub(crate) fn store(&self, value: &Tensor) {
        Locked { parameter: self, value: lock(&self.0.value) }.store(value);
    }

    /// Keeps other threads from reading or assigning it. Several parameters must be locked in the order of their ids.
    pub(crate) fn lock(&self) -> Locked<'_> {
        let mut value = lock(&self.0.value);
        if value.faults().iter().next().is_some() {
            *value = value.changed(|inner| inner.faults = inner.faults.unreported());
        }
        #[cfg(feature = "cpu")]
        self.undo(&mut value);
        Locked { parameter: self, value }
    }

    #[cfg(feature = "cpu")]
    fn undo(&self, value: &mut Tensor) {
        let mut pending = lock(&self.0.overwritten);
        if let (Some(overwritten), Engine::Cpu(cpu)) = (&*pending, self.device().engine())
            && let Storage::Cpu(array) = &mut Arc::make_mut(&mut value.0).storage
        {
            match overwritten.restore(array, cpu) {
                Ok(()) => *pending = None,
                Err(error) => log::error!("a parameter shows a step that is under way: {error}"),
            }
        }
    }
}

/// A [`Parameter`] that only this thread can reach.
pub(crate) struct Locked<'a> {
    parameter: &'a Parameter,
    pub value: MutexGuard<'a, Tensor>,
}

impl Locked<'_> {
    /// Whether no clone, view or application can see its memory.
    pub fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.value.0) == 1
            && matches!(self.value.storage(), Storage::Buffer(buffer, _) if buffer.can_be_donated())
    }

    /// Gives a [blank](Parameter::blank) parameter a buffer, which a plan can bind.
    pub fn allocate(&mut self) -> Result<()> {
        if matches!(self.value.storage(), Storage::Constant(_)) {
            let zeros = as_if_held_all_along(|| journal::unseen(|| self.value.contiguous()))?;
            self.store(&zeros);
        }
        Ok(())
    }

    pub fn store(&mut self, value: &Tensor) {
        let holder: Weak<dyn Holder> = Arc::<ParameterInner>::downgrade(&self.parameter.0);
        for (tensor, holder) in [(&*self.value, None), (value, Some(holder))] {
            if let Storage::Buffer(buffer, _) = tensor.storage() {
                buffer.set_holder(holder);
            }
        }
        *self.value = value.unlinked();
        #[cfg(feature = "cpu")]
        lock(&self.parameter.0.overwritten).take();
    }

    /// Its value, for an op to write over what is `saved`, unless a tensor holds it.
    #[cfg(feature = "cpu")]
    pub(super) fn lend(&mut self, saved: Overwritten) -> Option<&mut super::Inner> {
        let value = Arc::get_mut(&mut self.value.0)?;
        *lock(&self.parameter.0.overwritten) = Some(saved);
        Some(value)
    }
}

impl PartialEq for Parameter {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Parameter {}

impl Hash for Parameter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "parameter {name:?} of {}", self.0.ty),
            None => write!(f, "parameter of {}", self.0.ty),
        }
    }
}

/// A weak reference to a [`Parameter`], which does not keep it alive.
#[derive(Clone)]
pub(crate) struct WeakParameter(Weak<ParameterInner>);

impl WeakParameter {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn is(&self, parameter: &Parameter) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&parameter.0)
    }
}

/// A shared `bool` that a [compiled](crate::jit) function may branch on, such as train or eval mode. A plain `bool`
/// would be frozen at recording; this is checked before each replay. Clones are the same switch.
///
/// ```
/// # use wspore::{Device, Switch, Tensor, jit};
/// let doubling = Switch::new(true);
/// let f = jit(|x: Tensor| if doubling.get() { x * 2 } else { Ok(x) });
/// let x = Tensor::full([], 3, &Device::auto()?)?;
/// assert_eq!(f.call(x.clone())?.item::<i32>()?, 6);
/// doubling.set(false);
/// assert_eq!(f.call(x)?.item::<i32>()?, 3);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Switch(Arc<AtomicBool>);

impl Switch {
    /// A switch that says `value`.
    pub fn new(value: bool) -> Self {
        Self(Arc::new(value.into()))
    }

    /// What it says now.
    pub fn get(&self) -> bool {
        let value = self.0.load(Ordering::Relaxed);
        journal::on_trace(|trace| trace.note_get(self, value));
        value
    }

    /// Changes what it says.
    pub fn set(&self, value: bool) {
        journal::on_trace(|trace| trace.switched.push((self.clone(), value)));
        self.0.store(value, Ordering::Relaxed);
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
