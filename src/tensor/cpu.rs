//! Runs one op on the CPU device.

use smallvec::SmallVec;

use super::reference::{Results, on_host};
use super::{Op, Storage, Tensor};
use crate::cpu::{Cpu, CpuArray, CpuCall};
use crate::error::{Result, ensure};
use crate::layout::TensorType;

pub(super) fn arrays(inputs: &[&Tensor], cpu: &Cpu) -> Result<SmallVec<[CpuArray; 2]>> {
    let array = |input: &&Tensor| match input.storage() {
        Storage::Cpu(array) => Ok(array.clone()),
        Storage::Constant(value) => cpu.constant(*value, input.ty()),
        _ => Err(input.absent()),
    };
    inputs.iter().map(array).collect()
}

pub(super) fn compute(op: &dyn Op, inputs: &mut [CpuArray], outputs: &[TensorType], cpu: &Cpu) -> Result<Results> {
    let has_empty = inputs.iter().map(CpuArray::count).chain(outputs.iter().map(TensorType::count)).any(|n| n == 0);
    if !has_empty && let Some(arrays) = op.compute(CpuCall { cpu, inputs, outputs })? {
        let all_fit = arrays.iter().map(CpuArray::shape).eq(outputs.iter().map(|ty| &ty.shape[..]));
        ensure!(all_fit, Verification, "the CPU device did not give {outputs:?}");
        let rounded = arrays.iter().zip(outputs).map(|(array, ty)| cpu.cast(array, ty.dtype).map(Storage::Cpu));
        return Ok((rounded.collect::<Result<_>>()?, Vec::new()));
    }
    let inputs = inputs.iter().map(|input| cpu.download(input)).collect::<Result<Vec<_>>>()?;
    on_host(op, &inputs, outputs, |array| cpu.upload(&array.ty, array.bytes()).map(Storage::Cpu))
}
