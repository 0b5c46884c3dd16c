//! Checks results against the host reference, on a device that was opened to verify.

use super::execute::execute;
use super::{Op, Storage, Tensor};
use crate::device::{Device, Faults, Wait, block_on};
use crate::dtype::{DType, Number};
use crate::error::{Result, error};
use crate::layout::coordinates;

/// Runs the reference on the very inputs that the device had, so that an earlier op's rounding does not count.
pub(super) fn check_op(op: &dyn Op, inputs: &[&Tensor], outputs: &[Tensor]) -> Result<()> {
    let host = Device::host();
    let copy = |input: &&Tensor| {
        let storage = match input.storage() {
            Storage::Constant(value) => Storage::Constant(*value),
            _ => Storage::Host(block_on(input.download(Wait::Here))?),
        };
        Ok(Tensor::assemble(input.ty().clone(), storage, Faults::default(), &host))
    };
    let copies = inputs.iter().map(copy).collect::<Result<Vec<_>>>()?;
    for (got, want) in outputs.iter().zip(execute(op, &copies.iter().collect::<Vec<_>>())?) {
        if let Some(difference) = got.difference(&want)? {
            let types = inputs.iter().map(|input| input.ty().to_string()).collect::<Vec<_>>().join(", ");
            return Err(error!(
                Verification,
                "on inputs {types}, {} differs from the host: {difference}",
                got.device()
            ));
        }
    }
    Ok(())
}

impl Tensor {
    /// Describes the first element that is further from `want` than the conformance tolerances allow.
    pub(crate) fn difference(&self, want: &Tensor) -> Result<Option<String>> {
        let (got, want) = (block_on(self.download(Wait::Here))?, block_on(want.download(Wait::Here))?);
        let (rtol, atol) = match self.dtype() {
            DType::F32 => (1e-4, 1e-5),
            DType::F16 => (2e-3, 1e-3),
            DType::BF16 => (1.6e-2, 1e-2),
            _ => (0.0, 0.0),
        };
        // An element of a long sum may nearly cancel, and is then as uncertain as its neighbours are large.
        let magnitudes = (0..want.count()).map(|index| want.get(index).float().abs());
        let atol = atol * magnitudes.filter(|x| x.is_finite()).fold(1.0, f64::max);
        let agree = |index: usize| match (got.get(index), want.get(index)) {
            (Number::Float(got), Number::Float(want)) if want.is_finite() => {
                (got - want).abs() <= atol + rtol * want.abs()
            }
            (got, want) => got == want || (got.float().is_nan() && want.float().is_nan()),
        };
        Ok((0..want.count()).find(|&index| !agree(index)).map(|index| {
            format!("element {:?} is {}, not {}", coordinates(index, self.shape()), got.get(index), want.get(index))
        }))
    }
}
