//! How kernels read a matrix of blocks.

use std::ops::Range;

use super::Quantization;
use crate::error::Result;
use crate::layout::Layout;
use crate::ops::linalg::Decoder;
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::source;

/// The weights that `shaders/quantized/formats.wgsl` unpacks at a time.
pub(super) const STRIP: usize = 32;

/// The dense planes of a format that has headers.
pub(super) struct Planes {
    format: Quantization,
    operands: [Operand; 2],
}

impl Planes {
    pub fn new(program: &mut Program, format: Quantization, planes: &[Operand]) -> Result<Self> {
        Ok(Self { format, operands: [program.aligned(&planes[0])?, program.aligned(&planes[1])?] })
    }
}

impl Decoder for Planes {
    fn strip(&self) -> usize {
        STRIP
    }

    fn bytes(&self, count: usize) -> u64 {
        count.div_ceil(self.format.block_size()) as u64 * self.format.planes()[0].bytes.len() as u64
    }

    fn bind(&self, kernel: Kernel, elements: Range<usize>, by_strips: bool) -> Kernel {
        use Quantization::{Q4_1, Q4K, Q5_1, Q5K, Q6K};
        let (format, size, parts) = (self.format, self.format.block_size(), self.format.planes());
        let blocks = elements.start / size..elements.end.div_ceil(size);
        let [codes, headers] = [0, 1].map(|at| {
            let (plane, per_block) = (&self.operands[at], parts[at].per_block());
            let offset = plane.layout.offset + blocks.start * per_block;
            plane.with_layout(Layout { offset, ..Layout::dense(&[blocks.len() * per_block]) })
        });
        let gap = match format {
            Q4K | Q5K => 32,
            Q6K => 64,
            _ => 16,
        };
        let kernel = kernel
            .include(source!("quantized/formats.wgsl"))
            .function("FORMAT", &[format.lowercase()])
            .constant("GAP", gap)
            .flag("HAS_BIAS", matches!(format, Q4_1 | Q5_1 | Q4K | Q5K));
        let kernel = match by_strips {
            true => kernel.include(source!("quantized/strips.wgsl")).view_quads("codes", &codes),
            false => kernel
                .include(source!("quantized/singles.wgsl"))
                .param("skipped", elements.start % size)
                .view("codes", &codes),
        };
        let view = if matches!(format, Q4K | Q5K) { Kernel::view_quads } else { Kernel::view };
        view(kernel, "headers", &headers)
    }
}
