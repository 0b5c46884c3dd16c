//! The one op behind every row of the elementwise tables.

use std::cmp::Ordering;
use std::fmt;

use smallvec::{SmallVec, smallvec};

use super::backward::Backward;
use super::operand::{Give, Given};
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, Within};
use crate::host::{HostArray, HostCall};
use crate::kernel::Snippet;
use crate::layout::{Shape, TensorType, broadcast_shapes, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{Call, Gradient, Op, Tensor, apply, identified_by};

type OnFloats = fn(&[f64]) -> f64;
/// The result wraps to the dtype afterwards.
type OnIntegers = fn(&[i128]) -> i128;
/// The gradient of one input, in the shape of the result.
type Rule = fn(&Call, usize) -> Result<Tensor>;

/// A scalar function of operands that share a dtype and broadcast together.
pub(super) struct Function {
    name: &'static str,
    /// The stem of its WGSL functions: `add` is `add_f32`, `add_i64` and so on.
    stem: &'static str,
    domain: Domain,
    reference: Reference,
    pullback: Pullback,
}

/// What a function computes. The last two give `bool`.
enum Reference {
    Floats(OnFloats),
    Integers(OnIntegers),
    Numbers(OnFloats, OnIntegers),
    Test(fn(&[f64]) -> bool),
    Comparison(fn(Option<Ordering>) -> bool),
}

enum Pullback {
    /// The function is flat wherever it is continuous, or gives no floats.
    Zero,
    /// One for each operand that can be a tensor.
    Shaders(&'static [Backward]),
    Rule(Rule),
}

/// A function of floats. It becomes a [`Function`] only by saying what its gradient is, so none can be forgotten.
pub(super) struct NeedsGradient(Function);

impl NeedsGradient {
    pub const fn backward(self, shaders: &'static [Backward]) -> Function {
        Function { pullback: Pullback::Shaders(shaders), ..self.0 }
    }

    /// A gradient composed of other ops.
    pub const fn rule(self, rule: Rule) -> Function {
        Function { pullback: Pullback::Rule(rule), ..self.0 }
    }

    /// For a step function, whose gradient is zero.
    pub const fn flat(self) -> Function {
        self.0
    }
}

impl Function {
    const fn new(name: &'static str, domain: Domain, reference: Reference) -> Self {
        Self { name, stem: name, domain, reference, pullback: Pullback::Zero }
    }

    pub const fn floats(name: &'static str, float: OnFloats) -> NeedsGradient {
        NeedsGradient(Self::new(name, Domain::Floats, Reference::Floats(float)))
    }

    pub const fn integers(name: &'static str, domain: Domain, int: OnIntegers) -> Self {
        Self::new(name, domain, Reference::Integers(int))
    }

    pub const fn numbers(name: &'static str, float: OnFloats, int: OnIntegers) -> NeedsGradient {
        NeedsGradient(Self::new(name, Domain::Numbers, Reference::Numbers(float, int)))
    }

    pub const fn test(name: &'static str, test: fn(&[f64]) -> bool) -> Self {
        Self::new(name, Domain::Floats, Reference::Test(test))
    }

    /// `holds` is given `None` where an operand is NaN.
    pub const fn comparison(name: &'static str, holds: fn(Option<Ordering>) -> bool) -> Self {
        Self::new(name, Domain::Ordered, Reference::Comparison(holds))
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
            let other = if matches!(self.reference, Reference::Comparison(_)) { other.rounded(dtype) } else { other };
            inputs.push(other.beside(first, self.name)?);
        }
        apply(self, &inputs.iter().collect::<SmallVec<[_; 4]>>())
    }

    fn evaluate(&self, x: &[Number]) -> Number {
        match (&self.reference, x[0]) {
            (Reference::Floats(float), _) | (Reference::Numbers(float, _), Number::Float(_)) => {
                float(&floats(x)).into()
            }
            (Reference::Integers(int) | Reference::Numbers(_, int), _) => {
                int(&x.iter().map(|x| x.int()).collect::<SmallVec<[_; 4]>>()).into()
            }
            (Reference::Test(test), _) => i128::from(test(&floats(x))).into(),
            (Reference::Comparison(holds), _) => i128::from(holds(x[0].partial_cmp(&x[1]))).into(),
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
        let gives_bool = matches!(self.reference, Reference::Test(_) | Reference::Comparison(_));
        broadcast_result(if gives_bool { DType::Bool } else { dtype }, inputs)
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.map(Snippet::of(self.stem, inputs[0].dtype), inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |x| self.evaluate(x))
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|input| {
            let broadcast = match self.pullback {
                Pullback::Zero => return Ok(None),
                Pullback::Shaders(shaders) => shaders[input].pull(call)?,
                Pullback::Rule(rule) => rule(call, input)?,
            };
            broadcast.sum_to(call.inputs[input].shape()).map(Some)
        })
    }

    fn stops_gradient(&self) -> bool {
        matches!(self.pullback, Pullback::Zero)
    }
}

/// One result of `dtype`, in the shape that `inputs` broadcast to.
pub(crate) fn broadcast_result(dtype: DType, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
    let shape = inputs.iter().try_fold(Shape::new(), |shape, input| broadcast_shapes(&shape, &input.shape))?;
    Ok(vec![TensorType { dtype, shape }])
}

/// The reference of an op whose every element is `value` of the inputs' elements there.
pub(crate) fn each_element(call: &HostCall, value: impl Fn(&[Number]) -> Number) -> Result<Vec<HostArray>> {
    let ty = &call.outputs[0];
    let mut operands = vec![Number::Int(0); call.inputs.len()];
    let result = HostArray::from_fn(ty, |index| {
        for (operand, input) in operands.iter_mut().zip(call.inputs) {
            *operand = input.get(input.broadcast_index(index, &ty.shape));
        }
        value(&operands)
    });
    Ok(vec![result?])
}

pub(crate) fn floats(numbers: &[Number]) -> SmallVec<[f64; 4]> {
    numbers.iter().map(|number| number.float()).collect()
}
