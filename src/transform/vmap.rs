//! Vectorisation: a function of one sample runs once, on tensors that hide the axis of a batch.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::device::Faults;
use crate::error::{Result, ensure, error, named};
use crate::layout::{MAX_RANK, Shape, TensorType, resolve_axis};
use crate::sync::next_id;
use crate::tensor::{BatchCall, Level, Op, Storage, Tensor, apply_shared, journal};
use crate::tree::{Leaves, Tree};

/// Turns a function of one sample into one of a batch. Every tensor of the arguments has the samples along its first
/// axis, and so has every tensor of the result. All samples share what `f` captures.
///
/// `f` runs once, and most ops take the whole batch in the dispatches of one sample. The others run in a loop, which
/// [`Counters::vmap_loops`](crate::Counters::vmap_loops) shows.
///
/// # Errors
/// The returned function fails if `f` does, with [`Shape`](crate::ErrorKind::Shape) if the tensors differ in their number
/// of samples, and with [`Limit`](crate::ErrorKind::Limit) where the batch would be a ninth axis. It is a
/// [`Transform`](crate::ErrorKind::Transform) error for `f` to draw random numbers, or to read or assign a tensor that
/// differs between samples.
///
/// ```
/// use wspore::prelude::*;
/// let xs = tensor!([[1f32, 2.0], [3.0, 4.0]], &Device::auto()?)?;
/// let dots = vmap(|x: Tensor| x.matmul(&x))(xs)?;
/// assert_eq!(dots.to_vec::<f32>()?, [5.0, 25.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn vmap<A: Tree, R: Tree>(f: impl Fn(A) -> Result<R>) -> impl Fn(A) -> Result<R> {
    move |arguments| {
        let arguments = Leaves::of(&arguments);
        map(&f, &arguments, &vec![Some(0); arguments.tensors.len()])
    }
}

/// As [`vmap`], with an axis for each tensor of the arguments, in order. All samples share a tensor whose axis is `None`.
///
/// # Errors
/// As [`vmap`], and [`Argument`](crate::ErrorKind::Argument) unless each tensor has an entry, some entry is an axis, and
/// each axis exists.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let (columns, w) = (tensor!([[1f32, 2.0], [3.0, 4.0]], &device)?, tensor!([1f32, 10.0], &device)?);
/// let dots = vmap_along(|(x, w): (Tensor, Tensor)| x.matmul(&w), [Some(1), None])((columns, w))?;
/// assert_eq!(dots.to_vec::<f32>()?, [31.0, 42.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn vmap_along<A: Tree, R: Tree>(
    f: impl Fn(A) -> Result<R>,
    axes: impl AsRef<[Option<isize>]>,
) -> impl Fn(A) -> Result<R> {
    move |arguments| map(&f, &Leaves::of(&arguments), axes.as_ref())
}

fn map<A: Tree, R: Tree>(f: impl FnOnce(A) -> Result<R>, arguments: &Leaves, axes: &[Option<isize>]) -> Result<R> {
    let (batching, samples) = named("vmap", || samples(&arguments.tensors, axes))?;
    let results = Leaves::of(&batching.during(|| f(arguments.structure.fill(samples)?))?);
    results.structure.fill(named("vmap", || results.tensors.iter().map(|result| batching.batch_of(result)).collect())?)
}

/// A new level, and the tensors as its function sees them.
fn samples(tensors: &[Tensor], axes: &[Option<isize>]) -> Result<(Batching, Vec<Tensor>)> {
    let (count, given) = (tensors.len(), axes.len());
    ensure!(count == given, Argument, "the arguments hold {count} tensors, and there are {given} axes");
    let mut batching = None;
    let sample = |(position, (x, axis)): (usize, (&Tensor, &Option<isize>))| {
        let Some(axis) = *axis else { return Ok(x.clone()) };
        let missing = |_| error!(Argument, "tensor {position} is {}, which has no axis {axis}", x.ty());
        let at = resolve_axis(axis, x.rank()).map_err(missing)?;
        let level @ Batching { size, .. } = *batching.get_or_insert_with(|| Batching::new(x.shape()[at]));
        let own = x.shape()[at];
        ensure!(
            own == size,
            Shape,
            "tensor {position} has {own} samples along axis {axis}, and those before it {size}"
        );
        let order = [at].into_iter().chain((0..x.rank()).filter(|&other| other != at)).map(|axis| axis as isize);
        Ok(level.sample_of(if at == 0 { x.clone() } else { x.permute(Vec::from_iter(order))? }))
    };
    let samples = tensors.iter().zip(axes).enumerate().map(sample).collect::<Result<_>>()?;
    Ok((batching.ok_or_else(|| error!(Argument, "no tensor has an axis to map over"))?, samples))
}

/// The level of one call of a `vmap`.
#[derive(Clone, Copy)]
pub(super) struct Batching {
    id: u64,
    size: usize,
}

impl Batching {
    fn new(size: usize) -> Self {
        Self { id: next_id(), size }
    }

    /// The level that made `call`. Opened again on the way back, it knows the samples that a rule has captured.
    pub fn of(call: &BatchCall) -> Self {
        Self { id: call.vmap, size: call.size }
    }

    pub fn during<T>(self, body: impl FnOnce() -> T) -> T {
        journal::with_level(self, body).0
    }

    /// Hides the first axis of `batch`.
    pub fn sample_of(self, batch: Tensor) -> Tensor {
        let (ty, device) = (batch.ty().with_shape(&batch.shape()[1..]), batch.device().clone());
        Tensor::assemble(ty, Storage::Sample(self.id, batch), Faults::default(), &device)
    }

    /// The value of `x` in every sample, along a new first axis.
    pub fn batch_of(self, x: &Tensor) -> Result<Tensor> {
        self.own(x).map_or_else(|| x.broadcast_to(self.batched(x.ty())?), |batch| Ok(batch.clone()))
    }

    /// The batch behind `x`, unless all of this level's samples share `x`.
    fn own(self, x: &Tensor) -> Option<&Tensor> {
        if let Storage::Sample(id, batch) = x.storage() { (*id == self.id).then_some(batch) } else { None }
    }

    fn batched(self, ty: &TensorType) -> Result<Shape> {
        ensure!(ty.rank() < MAX_RANK, Limit, "vmap adds an axis to {ty}, which is past the limit of {MAX_RANK}");
        let ty = ty.with_shape([&[self.size], &ty.shape[..]].concat());
        ty.check_limits().map(|()| ty.shape)
    }
}

impl Level for Batching {
    fn call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let is_batched: SmallVec<[_; 4]> = inputs.iter().map(|x| self.own(x).is_some()).collect();
        if !is_batched.contains(&true) {
            return apply_shared(op, inputs);
        }
        named(op.name(), || {
            // Inferred for one sample, so that errors give the shapes that the function sees.
            let outputs = op.infer(&inputs.iter().map(|x| x.ty().clone()).collect::<SmallVec<[_; 3]>>())?;
            let shapes = outputs.iter().map(|ty| self.batched(ty)).collect::<Result<Vec<_>>>()?;
            let inputs: SmallVec<[_; 4]> = inputs.iter().map(|x| self.own(x).unwrap_or(x)).collect();
            let call = BatchCall {
                op,
                vmap: self.id,
                size: self.size,
                inputs: &inputs,
                is_batched: &is_batched,
                outputs: &outputs,
            };
            op.batch(&call)?.iter().zip(shapes).map(|(y, shape)| Ok(self.sample_of(y.in_shape(&shape)?))).collect()
        })
    }

    fn is_batching(&self) -> bool {
        true
    }
}
