//! Runs one op, on an adapter, the CPU device or the references.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::reference::{Results, on_host};
use super::{Op, Storage, Tensor};
use crate::device::{Buffer, Device, Engine, Fault, Faults, Gpu, InputBuffer};
use crate::error::{Error, Result, ensure, error};
use crate::host::HostArray;
use crate::layout::{Layout, TensorType};
use crate::program::{Backing, Fusion, Operand, Program};

/// Runs an op unseen by any log.
pub(super) fn execute(op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let (types, device) = (infer(op, inputs)?, inputs[0].device());
    let results = match device.engine() {
        Engine::Gpu(gpu) => on_gpu(op, inputs, &types, gpu)?,
        #[cfg(feature = "cpu")]
        Engine::Cpu(cpu) => super::cpu::compute(op, &mut super::cpu::arrays(inputs, cpu)?, &types, cpu)?,
        Engine::References => {
            let inputs = inputs.iter().map(|input| input.host_array()).collect::<Result<Vec<_>>>()?;
            on_host(op, &inputs, &types, |array| Ok(Storage::Host(array)))?
        }
    };
    Ok(assemble_all(types, results, inputs.iter().flat_map(|input| input.faults().iter()), device))
}

/// The tensors of an op's results, which carry its own faults and those that it `inherits`.
pub(super) fn assemble_all<'a>(
    types: Vec<TensorType>,
    (storages, found): Results,
    inherits: impl Iterator<Item = &'a Arc<Fault>>,
    device: &Device,
) -> Vec<Tensor> {
    let faults = Faults::join(Faults::join(inherits).iter().chain(&found));
    types.into_iter().zip(storages).map(|(ty, storage)| Tensor::assemble(ty, storage, faults.clone(), device)).collect()
}

/// The results of an op that is to run later, which have no elements.
pub(super) fn defer(op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let absent = |ty: TensorType| {
        let storage = Storage::Absent(Layout::dense(&ty.shape));
        Tensor::assemble(ty, storage, Faults::default(), inputs[0].device())
    };
    Ok(infer(op, inputs)?.into_iter().map(absent).collect())
}

pub(super) fn infer(op: &dyn Op, inputs: &[&Tensor]) -> Result<Vec<TensorType>> {
    let device = inputs.first().ok_or_else(|| error!(Argument, "needs at least one tensor"))?.device();
    if let Some(other) = inputs.iter().map(|input| input.device()).find(|other| *other != device) {
        return Err(error!(Device, "operands are on {device:?} and {other:?}; move one with to_device"));
    }
    inputs.iter().try_for_each(|input| input.check_loaded())?;
    let types = op.infer(&inputs.iter().map(|input| input.ty().clone()).collect::<SmallVec<[_; 3]>>())?;
    types.iter().try_for_each(TensorType::check_limits)?;
    Ok(types)
}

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

impl Tensor {
    /// This tensor as a program sees it, given where its buffer is.
    pub(crate) fn operand<'a>(&'a self, backing: impl FnOnce(&'a Arc<Buffer>) -> Backing) -> Result<Operand> {
        match self.storage() {
            Storage::Buffer(buffer, layout) => {
                Ok(Operand { backing: backing(buffer), dtype: self.dtype(), layout: layout.clone() })
            }
            Storage::Constant(value) => Ok(Operand::constant(*value, self.dtype()).broadcast_to(self.shape())),
            Storage::Absent(_) | Storage::Unloaded(_) | Storage::Sample(..) => Err(self.absent()),
            _ => Err(error!(Device, "the tensor is on the host")),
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
            #[cfg(feature = "cpu")]
            Storage::Cpu(array) if let Engine::Cpu(cpu) = self.device().engine() => cpu.download(array),
            Storage::Absent(_) | Storage::Unloaded(_) | Storage::Sample(..) => Err(self.absent()),
            _ => Err(error!(Device, "the tensor is not on the host")),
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

    pub(super) fn absent(&self) -> Error {
        let Storage::Unloaded(parameter) = self.storage() else {
            return error!(Gradient, "the elements of {} were not kept", self.ty());
        };
        let name = parameter.upgrade().and_then(|parameter| parameter.name());
        let which = name.map_or("a parameter".into(), |name| format!("parameter {name:?}"));
        error!(Argument, "{which} of {} is uninitialized; load or assign it before it is used", self.ty())
    }
}
