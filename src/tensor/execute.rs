//! Runs one op, on an adapter or on the host.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Op, Storage, Tensor};
use crate::device::{Buffer, Fault, Faults, Gpu, InputBuffer};
use crate::error::{Error, Result, ensure, error};
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, TensorType};
use crate::program::{Backing, Fusion, Operand, Program};

/// Runs an op unseen by any log.
pub(super) fn execute(op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let (types, device) = (infer(op, inputs)?, inputs[0].device());
    let (storages, found) = match device.gpu() {
        Some(gpu) => on_gpu(op, inputs, &types, gpu)?,
        None => on_host(op, inputs, &types)?,
    };
    let faults = Faults::join(inputs.iter().flat_map(|input| input.faults().iter()).chain(&found));
    Ok(types
        .into_iter()
        .zip(storages)
        .map(|(ty, storage)| Tensor::assemble(ty, storage, faults.clone(), device))
        .collect())
}

/// The results of an op that is to run later, which have no elements.
pub(super) fn defer(op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let absent = |ty: TensorType| {
        let storage = Storage::Absent(Layout::dense(&ty.shape));
        Tensor::assemble(ty, storage, Faults::default(), inputs[0].device())
    };
    Ok(infer(op, inputs)?.into_iter().map(absent).collect())
}

fn infer(op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<TensorType>> {
    let device = inputs.first().ok_or_else(|| error!(Argument, "needs at least one tensor"))?.device();
    if let Some(other) = inputs.iter().map(|input| input.device()).find(|other| *other != device) {
        return Err(error!(Device, "operands are on {device:?} and {other:?}; move one with to_device"));
    }
    inputs.iter().try_for_each(|input| input.check_loaded())?;
    let types = op.infer(&inputs.iter().map(|input| input.ty().clone()).collect::<SmallVec<[_; 3]>>())?;
    types.iter().try_for_each(TensorType::check_limits)?;
    Ok(types)
}

type Results = (Vec<Storage>, Vec<Arc<Fault>>);

fn on_gpu(op: &dyn Op, inputs: &[&Tensor], types: &[TensorType], gpu: &Gpu) -> Result<Results> {
    let mut program = Program::new(&gpu.target);
    let mut buffers = SmallVec::<[_; 4]>::new();
    let mut backings = FxHashMap::default();
    let operands: SmallVec<[_; 3]> = inputs
        .iter()
        .map(|input| {
            input.operand(|buffer| {
                *backings.entry(Arc::as_ptr(buffer)).or_insert_with(|| {
                    buffers.push(InputBuffer { buffer, is_donated: false });
                    program.input(buffer.bytes)
                })
            })
        })
        .collect::<Result<_>>()?;
    let lowered = op.lower(&mut program, &operands, types)?;
    program.end_op(&lowered);
    let results = lowered.iter().map(|result| program.stored(result)).collect::<Result<Vec<_>>>()?;
    ensure!(results.iter().map(Operand::ty).eq(types.iter().cloned()), Shader, "lowering did not give {types:?}");
    let run = gpu.run(&gpu.prepare(program.finish(&results, Fusion::WithinOps)?, |_| op.name())?, &buffers)?;
    let storages = run.results.into_iter().zip(results).map(|(buffer, result)| Storage::Buffer(buffer, result.layout));
    Ok((storages.collect(), run.faults.into_iter().map(|(_, fault)| fault).collect()))
}

fn on_host(op: &dyn Op, inputs: &[&Tensor], outputs: &[TensorType]) -> Result<Results> {
    let inputs = inputs.iter().map(|input| input.host_array()).collect::<Result<Vec<_>>>()?;
    let call = HostCall { inputs: &inputs, outputs, bad_index: Cell::new(None) };
    let arrays = op.reference(&call)?;
    ensure!(arrays.iter().map(|array| &array.ty).eq(outputs), Verification, "the reference did not give {outputs:?}");
    let found = call.bad_index.get().map(|bad| Fault::found(op.name(), bad));
    Ok((arrays.into_iter().map(Storage::Host).collect(), found.into_iter().collect()))
}

impl Tensor {
    /// This tensor as a program sees it, given where its buffer is.
    pub(crate) fn operand<'a>(&'a self, backing: impl FnOnce(&'a Arc<Buffer>) -> Backing) -> Result<Operand> {
        match self.storage() {
            Storage::Buffer(buffer, layout) => {
                Ok(Operand { backing: backing(buffer), dtype: self.dtype(), layout: layout.clone() })
            }
            Storage::Constant(value) => Ok(Operand::constant(*value, self.dtype()).broadcast_to(self.shape())),
            Storage::Host(_) => Err(error!(Device, "the tensor is on the host")),
            Storage::Absent(_) | Storage::Unloaded(_) | Storage::Sample(..) => Err(self.absent()),
        }
    }

    /// The elements of a tensor that has no buffer.
    pub(super) fn host_array(&self) -> Result<HostArray> {
        match self.storage() {
            Storage::Host(array) => Ok(array.clone()),
            Storage::Constant(value) => {
                let dtype = if self.dtype().is_float() { self.dtype().wide() } else { self.dtype() };
                HostArray::from_fn(&self.ty().with_dtype(dtype), |_| *value)
            }
            Storage::Buffer(..) => Err(error!(Device, "the tensor is not on the host")),
            Storage::Absent(_) | Storage::Unloaded(_) | Storage::Sample(..) => Err(self.absent()),
        }
    }

    /// Refuses the value of a parameter that had none, and a sample that no `vmap` took back to its batch.
    pub(crate) fn check_loaded(&self) -> Result<()> {
        self.check_unbatched("it cannot be used after that or on another thread; return it")?;
        if matches!(self.storage(), Storage::Unloaded(_)) { Err(self.absent()) } else { Ok(()) }
    }

    pub(super) fn check_unbatched(&self, consequence: &str) -> Result<()> {
        let is_sample = matches!(self.storage(), Storage::Sample(..));
        ensure!(!is_sample, Transform, "this {} has a value for each sample of a vmap, so {consequence}", self.ty());
        Ok(())
    }

    fn absent(&self) -> Error {
        let Storage::Unloaded(parameter) = self.storage() else {
            return error!(Gradient, "the elements of {} were not kept", self.ty());
        };
        let name = parameter.upgrade().and_then(|parameter| parameter.name());
        let which = name.map_or("a parameter".into(), |name| format!("parameter {name:?}"));
        error!(Argument, "{which} of {} is uninitialized; load or assign it before it is used", self.ty())
    }
}
