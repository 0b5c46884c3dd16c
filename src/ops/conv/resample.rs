//! Average pooling and resizing: linear maps that treat each axis separately.

use super::filter::{AxisMap, Filter};
use super::image::{Extent, Names, each_axis, extent, pixel_at, pixels_in, resized};
use super::pixels::{Bands, ONE_PASS, Reading};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain};
use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Source, source};

const SHADER: Source = source!("conv/resample.wgsl");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Resample {
    names: Names,
    axes: [AxisMap; 3],
    /// Whether this is the transposed map, from outputs to inputs.
    backward: bool,
}

/// Resamples `x`, which has some pixels, to `size`. The filters must be of one kind.
pub(super) fn resample(names: Names, x: &Tensor, filters: [Filter; 3], size: Extent) -> Result<Tensor> {
    let input = extent(x.shape());
    let axes = each_axis(|axis| AxisMap { filter: filters[axis], input: input[axis], output: size[axis] });
    apply(Resample { names, axes, backward: false }, &[x])
}

impl Resample {
    fn size(&self) -> Extent {
        self.axes.map(|along| if self.backward { along.input } else { along.output })
    }

    fn only_copies(&self) -> bool {
        matches!(self.axes[0].filter, Filter::Nearest(_)) && !self.backward
    }

    fn bands(&self) -> Bands {
        let (own, other) = (self.axes.map(|along| along.output), self.axes.map(|along| along.input));
        let forward = Bands { axes: self.axes.map(|along| along.on_device().0), own, other };
        if self.backward { forward.reversed() } else { forward }
    }

    fn launch(&self, program: &mut Program, source: &Operand, dtype: DType) -> Result<Operand> {
        let (ty, bands) = (resized(&source.ty(), self.size()).with_dtype(dtype), self.bands());
        let reading = Reading::new(&ty, bands.block());
        if self.only_copies() {
            let out = program.allocate(&ty)?;
            let kernel = reading.kernel(SHADER, "resize_nearest", &source.bits(), bands.other);
            return program.launch(bands.describe(kernel)?.output("out", &out.bits())).map(|()| out);
        }
        let [z, y, x] = self.axes.map(|along| along.on_device().1);
        let kernel = reading
            .kernel(SHADER, "resample", source, bands.other)
            .function("WEIGHT", &[self.axes[0].filter.weight()])
            .param("weights_z", z)
            .param("weights_y", y)
            .param("weights_x", x)
            .param("backward", u32::from(self.backward));
        reading.sum(program, bands.describe(kernel)?)
    }

    /// Calls `visit(input, weight)` for each term of one output of the forward map.
    fn for_each_term(&self, output: usize, mut visit: impl FnMut(usize, f64)) {
        let [back, down, across] = self.axes;
        let [plane, slice, row, column] = pixel_at(output, self.axes.map(|along| along.output));
        for (z, of_slice) in back.taps(slice) {
            for (y, of_row) in down.taps(row) {
                let start = ((plane * back.input + z) * down.input + y) * across.input;
                across.taps(column).for_each(|(x, weight)| visit(start + x, of_slice * of_row * weight));
            }
        }
    }
}

impl Op for Resample {
    fn name(&self) -> &str {
        self.names[usize::from(self.backward)]
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        if !self.only_copies() {
            inputs[0].dtype.require(Domain::Floats)?;
        }
        Ok(vec![resized(&inputs[0], self.size())])
    }

    /// A large block is read an axis at a time. The axes that shrink most go first, so nothing on the way is larger
    /// than both ends.
    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let (mut x, bands) = (inputs[0].clone(), self.bands());
        if pixels_in(bands.block()) <= ONE_PASS {
            return Ok(vec![self.launch(program, &x, x.dtype)?]);
        }
        let changes = |&axis: &usize| self.axes[axis] != self.axes[axis].identity(bands.own[axis]);
        let growth = |axis: usize| bands.own[axis] as f64 / bands.other[axis] as f64;
        let mut order: Vec<_> = (0..3).rev().filter(changes).collect();
        order.sort_by(|&a, &b| growth(a).total_cmp(&growth(b)));
        for (pass, &along) in order.iter().enumerate() {
            let mut axes = each_axis(|axis| self.axes[axis].identity(extent(x.shape())[axis]));
            axes[along] = self.axes[along];
            let dtype = if pass + 1 == order.len() { inputs[0].dtype } else { DType::F32 };
            x = Self { axes, ..*self }.launch(program, &x, dtype)?;
        }
        Ok(vec![x])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (source, ty) = (&call.inputs[0], &call.outputs[0]);
        if self.only_copies() {
            return Ok(vec![HostArray::from_bits(ty, |output| {
                let mut bits = 0;
                self.for_each_term(output, |input, _| bits = source.bits(input));
                bits
            })?]);
        }
        let mut sums = sums_for(ty)?;
        for output in 0..if self.backward { source.count() } else { ty.count() } {
            self.for_each_term(output, |input, weight| {
                let (from, to) = if self.backward { (output, input) } else { (input, output) };
                sums[to] += weight * source.get(from).float();
            });
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        let dtype = call.inputs[0].dtype;
        if dtype.is_float() && dtype != DType::F64 {
            super::cpu_pool::resample(self.axes, self.backward, call)
        } else {
            Ok(None)
        }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(Self { backward: !self.backward, ..*self }, &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}
