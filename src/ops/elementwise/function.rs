//! The one op behind every row of the elementwise tables.

use std::cmp::Ordering;
use std::fmt;

use smallvec::{SmallVec, smallvec};

use super::backward::Backward;
use super::broadcast::{broadcast_result, each_element, floats};
#[cfg(feature = "cpu")]
use super::cpu::{compare, map, map_floats};
use super::formula::OnFloats;
use super::operand::{Give, Given};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, each};
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, Within};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, identified_by};
use crate::wgsl::Snippet;

/// The result wraps to the dtype afterwards.
type OnIntegers = fn(&[i128]) -> i128;
/// The gradient of one input, in the shape of the result.
type Composed = fn(&Call, usize) -> Result<Tensor>;
/// For each operand, those whose elements its gradient reads.
type Reads = &'static [&'static [usize]];

/// A scalar function of operands that share a dtype and broadcast together.
pub(super) struct Function {
    name: &'static str,
    /// The stem of its WGSL functions: `add` is `add_f32`, `add_i64` and so on.
    stem: &'static str,
    domain: Domain,
    reference: Formula,
    pullback: Derivative,
}

/// What a function computes. The last two give `bool`.
enum Formula {
    Floats(&'static dyn OnFloats),
    Integers(OnIntegers),
    Numbers(&'static dyn OnFloats, OnIntegers),
    Test(fn(&[f64]) -> bool),
    Comparison(fn(Option<Ordering>) -> bool),
}

enum Derivative {
    /// The function is flat wherever it is continuous, or gives no floats.
    Zero,
    /// One for each operand that can be a tensor.
    Shaders(&'static [Backward]),
    Composed(Reads, Composed),
}

/// A function of floats. It becomes a [`Function`] only by saying what its gradient is, so none can be forgotten.
pub(super) struct NeedsGradient(Function);

impl NeedsGradient {
    pub const fn backward(self, shaders: &'static [Backward]) -> Function {
        Function { pullback: Derivative::Shaders(shaders), ..self.0 }
    }

    /// A gradient composed of other ops.
    pub const fn rule(self, reads: Reads, rule: Composed) -> Function {
        Function { pullback: Derivative::Composed(reads, rule), ..self.0 }
    }

    /// For a step function, whose gradient is zero.
    pub const fn flat(self) -> Function {
        self.0
    }
}

impl Function {
    const fn new(name: &'static str, domain: Domain, reference: Formula) -> Self {
        Self { name, stem: name, domain, reference, pullback: Derivative::Zero }
    }

    pub const fn floats(name: &'static str, float: &'static (impl Fn(&[f64]) -> f64 + Sync)) -> NeedsGradient {
        NeedsGradient(Self::new(name, Domain::Floats, Formula::Floats(float)))
    }

    pub const fn integers(name: &'static str, domain: Domain, int: OnIntegers) -> Self {
        Self::new(name, domain, Formula::Integers(int))
    }

    pub const fn numbers(
        name: &'static str,
        float: &'static (impl Fn(&[f64]) -> f64 + Sync),
        int: OnIntegers,
    ) -> NeedsGradient {
        NeedsGradient(Self::new(name, Domain::Numbers, Formula::Numbers(float, int)))
    }

    pub const fn test(name: &'static str, test: fn(&[f64]) -> bool) -> Self {
        Self::new(name, Domain::Floats, Formula::Test(test))
    }

    /// `holds` is given `None` where an operand is NaN.
    pub const fn comparison(name: &'static str, holds: fn(Option<Ordering>) -> bool) -> Self {
        Self::new(name, Domain::Ordered, Formula::Comparison(holds))
    }

    pub const fn on(self, domain: Domain) -> Self {
        Self { domain, ..self }
    }

    /// Runs the WGSL of another function.
    pub const fn shader(self, stem: &'static str) -> Self {
        Self { stem, ..self }
    }

    /// Applies the function to `first` and `others`, whose numbers take the dtype of `first`.
    pub fn call<const N: usize>(&'static self, first: &Tensor, others: [Given; N]) -> Result<Tensor> {
        let dtype = first.dtype();
        dtype.require(self.domain).within(self.name)?;
        let mut inputs: SmallVec<[_; 4]> = smallvec![first.clone()];
        for other in others {
            let other = if matches!(self.reference, Formula::Comparison(_)) { other.rounded(dtype) } else { other };
            inputs.push(other.beside(first, self.name)?);
        }
        apply(self, &inputs.iter().collect::<SmallVec<[_; 4]>>())
    }

    fn evaluate(&self, x: &[Number]) -> Number {
        match (&self.reference, x[0]) {
            (Formula::Floats(float), _) | (Formula::Numbers(float, _), Number::Float(_)) => {
                float.evaluate(&floats(x)).into()
            }
            (Formula::Integers(int) | Formula::Numbers(_, int), _) => {
                int(&x.iter().map(|x| x.int()).collect::<SmallVec<[_; 4]>>()).into()
            }
            (Formula::Test(test), _) => i128::from(test(&floats(x))).into(),
            (Formula::Comparison(holds), _) => i128::from(holds(x[0].partial_cmp(&x[1]))).into(),
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

identified_by!(Function, |function| function.name);

impl Op for &'static Function {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let dtype = same_dtype(inputs)?;
        dtype.require(self.domain)?;
        let gives_bool = matches!(self.reference, Formula::Test(_) | Formula::Comparison(_));
        broadcast_result(if gives_bool { DType::Bool } else { dtype }, inputs)
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.map(Snippet::of(self.stem, inputs[0].dtype), inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |x| self.evaluate(x))
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        match (&self.reference, call.inputs[0].dtype.is_float()) {
            (Formula::Floats(float), _) | (Formula::Numbers(float, _), true) => map_floats(call, self.name, *float),
            (Formula::Integers(int) | Formula::Numbers(_, int), _) => map(call, &|x, y| each(x, y, |x| int(&x))),
            (Formula::Test(test), _) => map::<f32>(call, &|x, y| each(x, y, |x| test(&x.map(f64::from)).into())),
            (Formula::Comparison(holds), true) => compare::<f32>(call, *holds),
            (Formula::Comparison(holds), false) => compare::<i128>(call, *holds),
        }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|input| {
            let broadcast = match self.pullback {
                Derivative::Zero => return Ok(None),
                Derivative::Shaders(shaders) => shaders[input].pull(call)?,
                Derivative::Composed(_, rule) => rule(call, input)?,
            };
            broadcast.sum_to(call.inputs[input].shape()).map(Some)
        })
    }

    fn stops_gradient(&self) -> bool {
        matches!(self.pullback, Derivative::Zero)
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        (0..wanted.len()).filter(|&input| wanted[input]).any(|input| match self.pullback {
            Derivative::Zero => false,
            Derivative::Shaders(shaders) => shaders[input].reads(value),
            Derivative::Composed(reads, _) => matches!(value, Saved::Input(read) if reads[input].contains(&read)),
        })
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}
