//! What an op is.

use std::fmt::Debug;
#[cfg(feature = "cpu")]
use std::ops::Range;
use std::sync::Arc;

use super::Tensor;
use super::key::DynKey;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, Cpu, CpuArray, CpuCall};
use crate::error::{Result, error};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};

/// One primitive, with its attributes.
///
/// It derives `Debug`, by which graphs print it, and `PartialEq`, `Eq` and `Hash`, by which they merge equal calls.
pub(crate) trait Op: Debug + Send + Sync + DynKey {
    /// The name that errors give.
    fn name(&self) -> &str;

    /// The types of the results. All validation is here, so the other methods may rely on it.
    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>>;

    /// Adds the op's work to `program`, and returns its results: new memory, views or constants. The inputs may have
    /// any strides, and must not be written.
    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>>;

    /// The same results on the host, written the obvious way and accumulated in `f64`.
    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>>;

    /// The same results on the CPU device, with its threads and vector instructions. By default the reference runs.
    #[cfg(feature = "cpu")]
    fn compute(&self, _call: CpuCall) -> Computed {
        Ok(None)
    }

    /// The inputs that `compute` writes in place if nothing else holds their memory, which a parameter can lend.
    #[cfg(feature = "cpu")]
    fn writes_over(&self) -> Range<usize> {
        0..0
    }

    /// The elements of each of those that a call will write.
    #[cfg(feature = "cpu")]
    fn overwritten(&self, _cpu: &Cpu, _inputs: &[CpuArray]) -> Result<Vec<Range<usize>>> {
        Ok(Vec::new())
    }

    /// The gradient of each input. A missing rule is an error, never a zero.
    fn pullback(&self, _call: &Call) -> Result<Vec<Gradient>> {
        Err(error!(Gradient, "this op has no gradient; use stop_gradient on its inputs to treat it as a constant"))
    }

    /// Whether `pullback` reads the elements of `value`, given which inputs want a gradient. Of the others, a tape keeps
    /// only the type and layout.
    fn saves(&self, _value: Saved, _wanted: &[bool]) -> bool {
        true
    }

    /// The results for every sample of a `vmap`, one sample after another. Their shapes need not say so.
    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.in_a_loop()
    }

    /// The dtype that it runs in under `autocast`.
    fn precision(&self) -> Precision {
        Precision::Widest
    }

    /// Only a user's op may lack one.
    fn has_reference(&self) -> bool {
        true
    }

    /// Whether gradients stop here, so that tapes need not follow the results.
    fn stops_gradient(&self) -> bool {
        false
    }
}

impl dyn Op {
    /// Whether a gradient can flow back from these results of it.
    pub fn passes_gradient(&self, outputs: &[Tensor]) -> bool {
        !self.stops_gradient() && outputs.iter().any(|output| output.dtype().is_float())
    }
}

/// What `autocast` makes of an op's float inputs.
#[derive(Clone, Copy)]
pub(crate) enum Precision {
    /// The 16-bit dtype, for so many of the first.
    Narrow { inputs: usize },
    /// `f32`, as the result could overflow 16 bits.
    Full,
    /// The widest of them, if the op refuses the mix.
    Widest,
}

/// A call under `vmap`, which is still to run.
pub(crate) struct BatchCall<'a> {
    pub op: &'a Arc<dyn Op>,
    /// The id that its samples carry.
    pub vmap: u64,
    /// The number of samples.
    pub size: usize,
    /// Those that are batched have the samples along a new first axis, and all samples share the others.
    pub inputs: &'a [&'a Tensor],
    /// At least one is.
    pub is_batched: &'a [bool],
    /// The types of one sample's results.
    pub outputs: &'a [TensorType],
}

/// One of a call's tensors, by position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Saved {
    Input(usize),
    Output(usize),
}

/// `None` is zero, or not wanted.
pub(crate) type Gradient = Option<Tensor>;

/// A call that has run, seen on the way back.
pub(crate) struct Call<'a> {
    pub inputs: &'a [Tensor],
    pub outputs: &'a [Tensor],
    /// One for each output, of which at least one is present.
    pub grads: &'a [Gradient],
    /// Whether each input's gradient is needed. Only floats ever are.
    pub wanted: &'a [bool],
}

impl Call<'_> {
    /// The gradient of the first output.
    pub fn grad(&self) -> Result<&Tensor> {
        self.grads[0].as_ref().ok_or_else(|| error!(Gradient, "only this op's first result has a gradient"))
    }

    /// The gradient of every output, for a user's rule.
    pub fn grads_or_zeros(&self) -> Result<Vec<Tensor>> {
        self.grads.iter().zip(self.outputs).map(|(grad, y)| grad.clone().map_or_else(|| y.zeros_like(), Ok)).collect()
    }

    /// `rule(input)` for each input whose gradient is wanted.
    pub fn each<G: Into<Gradient>>(&self, mut rule: impl FnMut(usize) -> Result<G>) -> Result<Vec<Gradient>> {
        (0..self.inputs.len())
            .map(|input| if self.wanted[input] { rule(input).map(G::into) } else { Ok(None) })
            .collect()
    }
}
