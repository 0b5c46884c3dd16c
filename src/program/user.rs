//! Launching a user's whole shader, which has no accessors and so sees each buffer exactly as its tensor is.

use std::sync::Arc;

use smallvec::smallvec;

use super::{BYTE_WORK, BufferRange, Launch, MAX_GRID, Operand, Program};
use crate::error::{Result, ensure};
use crate::layout::TensorType;
use crate::wgsl::{Params, Shader, UserShader};

impl Program<'_> {
    /// Read-only buffers get `inputs`, and the others get results of `outputs`, which start as zeros.
    pub fn launch_user(
        &mut self,
        shader: &Arc<UserShader>,
        grid: [u32; 3],
        inputs: &[Operand],
        outputs: &[TensorType],
    ) -> Result<Vec<Operand>> {
        ensure!(
            grid.iter().all(|&size| size <= MAX_GRID),
            Limit,
            "{grid:?} workgroups are past the limit of {MAX_GRID} a side"
        );
        let whole = |input: &Operand| {
            let is_whole = input.slot().is_some() && input.layout.is_dense() && input.layout.offset == 0;
            if is_whole { Ok(input.clone()) } else { self.copy(input) }
        };
        let inputs = inputs.iter().map(whole).collect::<Result<Vec<_>>>()?;
        let zeros = |ty: &TensorType| self.copy(&Operand::zeros(ty));
        let results = outputs.iter().map(zeros).collect::<Result<Vec<_>>>()?;
        if grid.contains(&0) {
            return Ok(results);
        }

        let (mut read, mut written) = (inputs.iter(), results.iter());
        let (mut ranges, mut total) = (smallvec![], 0);
        for &(writes, least) in &shader.buffers {
            let Some((operand, slot)) =
                if writes { written.next() } else { read.next() }.and_then(|next| Some((next, next.slot()?)))
            else {
                break;
            };
            let (ty, limit) = (operand.ty(), self.target.binding_bytes);
            let bytes = ty.bytes().next_multiple_of(4);
            ensure!(bytes >= least, Shape, "{ty} has {bytes} bytes, and its binding's type needs at least {least}");
            ensure!(bytes <= limit, Limit, "{ty} has {bytes} bytes, past the adapter's binding size of {limit}");
            ranges.push(BufferRange { slot, start: 0, bytes: Some(bytes), writes });
            total += bytes;
        }
        self.push(Launch {
            shader: Shader::User(shader.clone()),
            ranges,
            params: Params::new().finish(),
            grid: super::Grid::Given(grid),
            work: BYTE_WORK * total,
            bytes: total,
            op_indices: smallvec![self.op_index],
            fusible: None,
        })?;
        Ok(results)
    }
}
