//! From blocks to floats.

use super::Quantization;
use super::decode::decode;
use super::planes::{Planes, STRIP};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::dtype::{DType, Domain};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, TensorType};
use crate::ops::linalg::Decoder;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor};
use crate::wgsl::source;

/// Takes the two planes, with any leading axes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Dequantize {
    pub format: Quantization,
    pub dtype: DType,
}

impl Op for Dequantize {
    fn name(&self) -> &str {
        "dequantize"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        self.dtype.require(Domain::Floats)?;
        let mut ty = inputs[0].with_dtype(self.dtype);
        ty.shape[inputs[0].rank() - 1] = self.format.columns(&inputs[0]);
        Ok(vec![ty])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (planes, weights) = (Planes::new(program, self.format, inputs)?, program.allocate(&outputs[0])?);
        // A power of two, and so whole blocks.
        let chunk = (program.target.page_bytes() as usize / self.dtype.size()).max(self.format.block_size());
        for offset in (0..weights.count()).step_by(chunk) {
            let count = chunk.min(weights.count() - offset);
            let kernel = Kernel::threads(source!("quantized/strips.wgsl"), "dequantize", count / STRIP)
                .unrolled("STRIP_QUADS", STRIP / 4);
            let own = weights.with_layout(Layout { offset, ..Layout::dense(&[count]) });
            program.launch(planes.bind(kernel, offset..offset + count, true).output_quads("weights", &own))?;
        }
        Ok(vec![weights])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let size = self.format.block_size();
        let mut block = vec![0.0; size];
        let weight = |at: usize| {
            if at.is_multiple_of(size) {
                decode(self.format, call.inputs, at, &mut block);
            }
            f64::from(block[at % size])
        };
        Ok(vec![HostArray::from_fn(&call.outputs[0], weight)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        if self.format.dtype().is_some() {
            return computed([inputs[0].clone()]);
        }
        let blocks = super::cpu::Blocks::new(cpu, self.format, inputs)?;
        computed([cpu.fill(&outputs[0].with_dtype(DType::F32), STRIP, |first, weights| blocks.decode(first, weights))?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { ..*self })
    }
}
