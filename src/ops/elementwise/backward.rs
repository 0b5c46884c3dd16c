//! The op behind every hand-written backward function.

use std::fmt;

use smallvec::SmallVec;

use super::broadcast::{broadcast_result, each_element, floats};
use super::formula::OnFloats;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, identified_by};
use crate::wgsl::Snippet;

/// The derivative of the slope by one of the saved tensors, composed of ops so that it has gradients too.
type Curvature = fn(&[Tensor], usize) -> Result<Tensor>;

/// `grad * slope(saved..)`, where a function's inputs or its result are saved.
pub(super) struct Backward {
    /// Also the stem of its WGSL function.
    name: &'static str,
    saves_result: bool,
    /// Takes the gradient of the result and the saved values.
    reference: &'static dyn OnFloats<true>,
    /// `None` if the slope is flat wherever it is continuous.
    curvature: Option<Curvature>,
}

/// It becomes a [`Backward`] only by saying what its own derivative is, so none can be forgotten.
pub(super) struct NeedsCurvature(Backward);

impl NeedsCurvature {
    pub const fn curvature(self, curvature: Curvature) -> Backward {
        Backward { curvature: Some(curvature), ..self.0 }
    }

    /// For the slope of a piecewise linear function.
    pub const fn flat(self) -> Backward {
        self.0
    }
}

impl Backward {
    pub const fn of_inputs(
        name: &'static str,
        reference: &'static (impl Fn(f64, &[f64]) -> f64 + Sync),
    ) -> NeedsCurvature {
        NeedsCurvature(Self { name, saves_result: false, reference, curvature: None })
    }

    pub const fn of_result(
        name: &'static str,
        reference: &'static (impl Fn(f64, &[f64]) -> f64 + Sync),
    ) -> NeedsCurvature {
        NeedsCurvature(Self { name, saves_result: true, reference, curvature: None })
    }

    /// Whether [`Self::pull`] reads this tensor of the forward call.
    pub fn reads(&self, value: Saved) -> bool {
        matches!(value, Saved::Output(_)) == self.saves_result
    }

    /// Takes the gradient back through a call of the forward function.
    pub fn pull(&'static self, call: &Call) -> Result<Tensor> {
        self.call(call.grad()?, if self.saves_result { call.outputs } else { call.inputs })
    }

    pub fn call(&'static self, grad: &Tensor, saved: &[impl AsRef<Tensor>]) -> Result<Tensor> {
        apply(self, &[grad].into_iter().chain(saved.iter().map(AsRef::as_ref)).collect::<SmallVec<[_; 4]>>())
    }
}

impl fmt::Debug for Backward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)
    }
}

identified_by!(Backward, |backward| backward.name);

impl Op for &'static Backward {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        broadcast_result(same_dtype(inputs)?, inputs)
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.map(Snippet::of(self.name, DType::F32), inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |x| self.reference.evaluate(&floats(x)).into())
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::map_floats(call, self.name, self.reference)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (outer, inner, saved) = (call.grad()?, &call.inputs[0], &call.inputs[1..]);
        // A curvature takes several ops, between which a 16-bit float would round or overflow.
        let wide = |tensor: &Tensor| tensor.cast(DType::F32);
        call.each(|input| {
            let broadcast = match (input.checked_sub(1), self.curvature) {
                (None, _) => self.call(outer, saved)?,
                (Some(_), None) => return Ok(None),
                (Some(by), Some(curvature)) => {
                    let saved = saved.iter().map(wide).collect::<Result<Vec<_>>>()?;
                    (wide(outer)? * wide(inner)? * curvature(&saved, by)?)?
                }
            };
            broadcast.sum_to(call.inputs[input].shape())?.cast(outer.dtype()).map(Some)
        })
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        let needs_curvature = self.curvature.is_some() && wanted[1..].contains(&true);
        matches!(value, Saved::Input(input) if needs_curvature || (input > 0 && wanted[0]))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}
