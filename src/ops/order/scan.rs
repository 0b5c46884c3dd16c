//! Running sums.

use crate::dtype::{Domain, Number};
use crate::error::{Result, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, resolve_axis};
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply};
use crate::wgsl::{Divisor, source};

/// The lanes of a workgroup that shares a run: `SIDE` squared, in the shader.
const LANES: usize = 256;

/// A running sum along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scan {
    axis: usize,
    /// Whether it runs from the end, as the gradient of a running sum does.
    is_reversed: bool,
    /// Whether each sum leaves out its own element.
    is_exclusive: bool,
}

impl Scan {
    pub fn exclusive(axis: usize) -> Self {
        Self { axis, is_reversed: false, is_exclusive: true }
    }

    /// The sums of `x`, in new memory.
    pub fn launch(self, program: &mut Program, x: &Operand) -> Result<Operand> {
        let y = program.allocate(&x.ty())?;
        if y.count() == 0 {
            return Ok(y);
        }
        let (length, inner) = self.line(x.shape());
        let (is_tiled, run) = match program.target.tiles {
            Tiles::Hardware if inner == 1 && length >= LANES => (true, 8192),
            tiles => (false, tiles.tuning().scan_run),
        };
        let (outer, runs) = (x.count() / (length * inner), length.div_ceil(run));
        let kernel = |by_runs, by_tiles| {
            let (source, count) = (source!("order/scan.wgsl"), outer * runs * inner);
            let kernel = if is_tiled {
                Kernel::groups(source, by_tiles, count, LANES)
            } else {
                Kernel::threads(source, by_runs, count)
            };
            kernel
                .class("T", x.dtype)
                .param("inner", Divisor(inner))
                .param("runs", Divisor(runs))
                .param("length", length)
                .param("run", run)
                .param("is_reversed", u32::from(self.is_reversed))
                .param("is_exclusive", u32::from(self.is_exclusive))
                .input("x", x)
        };
        // A line's only run reads no total.
        let shape = if runs > 1 { [outer, runs, inner] } else { [1; 3] };
        let mut totals = program.allocate(&TensorType::new(x.dtype.wide(), shape))?;
        if runs > 1 {
            program.launch(kernel("total_runs", "total_tiles").output("totals", &totals))?;
            totals = Self::exclusive(1).launch(program, &totals)?;
        }
        program.launch(kernel("scan_runs", "scan_tiles").input("totals", &totals).output("y", &y))?;
        Ok(y)
    }

    /// The length of a line, and the distance between its elements.
    fn line(self, shape: &[usize]) -> (usize, usize) {
        (shape[self.axis], shape[self.axis + 1..].iter().product())
    }
}

impl Op for Scan {
    fn name(&self) -> &str {
        "cumsum"
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[0].dtype.require(Domain::Numbers)?;
        Ok(inputs.to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![self.launch(program, &inputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        let (length, inner) = self.line(x.shape());
        let mut sums = HostArray::zeros(&x.ty)?;
        for line in 0..x.count() / length.max(1) {
            let mut sum = Number::Int(0);
            for step in 0..length {
                let along = if self.is_reversed { length - 1 - step } else { step };
                let at = (line / inner * length + along) * inner + line % inner;
                let next = match x.get(at) {
                    Number::Float(value) => Number::Float(sum.float() + value),
                    Number::Int(value) => Number::Int(sum.int() + value),
                };
                sums.set(at, if self.is_exclusive { sum } else { next })?;
                sum = next;
            }
        }
        Ok(vec![sums])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(Self { is_reversed: !self.is_reversed, ..*self }, &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axis: self.axis + 1, ..*self })
    }
}

impl Tensor {
    /// The running sum along `axis`, in the same shape and dtype. Integers wrap.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`DType`](crate::ErrorKind::DType) for
    /// `bool` and `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.cumsum(-1)?.to_vec::<i32>()?, [1, 3, 6, 4, 9, 15]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cumsum(&self, axis: isize) -> Result<Tensor> {
        named("cumsum", || {
            apply(Scan { axis: resolve_axis(axis, self.rank())?, is_reversed: false, is_exclusive: false }, &[self])
        })
    }
}
