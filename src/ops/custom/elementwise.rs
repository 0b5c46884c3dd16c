//! A user's scalar functions as an op.

use std::fmt;
use std::sync::Arc;

use crate::dtype::Domain;
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, same_dtype};
use crate::ops::elementwise::{broadcast_result, each_element, floats};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, identified_by};
use crate::wgsl::{Snippet, UserFunctions};

/// An elementwise op of your own, from WGSL functions on `f32`. It broadcasts, takes `f32`, `f16` and `bf16`,
/// differentiates and fuses as the built-in ones do.
///
/// `forward` takes one element of each input. `backward` takes the result's gradient and then the same, and returns
/// the input's gradient. With several inputs, write `backward_0`, `backward_1` and so on. An input with no such
/// function has no gradient.
///
/// ```
/// use wspore::{Device, ElementwiseOp, Tensor, grad};
///
/// let softsign = ElementwiseOp::new(
///     "softsign",
///     "fn forward(x: f32) -> f32 { return x / (1.0 + abs(x)); }
///      fn backward(grad: f32, x: f32) -> f32 { return grad / ((1.0 + abs(x)) * (1.0 + abs(x))); }",
/// )?
/// // Optional: these let it run on the host, and be verified.
/// .reference("forward", |x| x[0] / (1.0 + x[0].abs()))?
/// .reference("backward", |x| x[0] / (1.0 + x[1].abs()).powi(2))?;
///
/// let x = Tensor::full([], 1f32, &Device::auto()?)?;
/// assert_eq!(grad(|x: Tensor| softsign.call(&[x]))(x)?.item::<f32>()?, 0.25);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ElementwiseOp {
    forward: UserFunction,
}

type ScalarFn = dyn Fn(&[f64]) -> f64 + Send + Sync;

/// One of the user's functions.
#[derive(Clone)]
struct UserFunction {
    /// As errors give it.
    name: String,
    /// As the WGSL has it.
    given: String,
    arguments: usize,
    snippet: &'static Snippet,
    reference: Option<Arc<ScalarFn>>,
    /// For each input.
    backward: Vec<Option<UserFunction>>,
    /// Whether it is a backward function, and so linear in its first argument.
    is_backward: bool,
}

impl ElementwiseOp {
    /// An op called `name`. The WGSL may also declare helper functions, constants and structs.
    ///
    /// # Errors
    /// [`Shader`](crate::ErrorKind::Shader), with the line, if the WGSL is not valid or a signature is wrong.
    pub fn new(name: &str, wgsl: &str) -> Result<Self> {
        named(name, || {
            let functions = UserFunctions::intern(name, wgsl)?;
            let find = |given: String, name: String| {
                let (arguments, snippet) = functions.get(&given)?;
                let is_backward = given != "forward";
                Some(UserFunction {
                    name,
                    given,
                    arguments,
                    snippet,
                    reference: None,
                    backward: Vec::new(),
                    is_backward,
                })
            };
            let forward = find("forward".into(), name.into()).filter(|forward| forward.arguments > 0);
            let mut forward =
                forward.ok_or_else(|| error!(Shader, "there is no `fn forward` from one or more f32 to an f32"))?;
            let inputs = forward.arguments;
            for input in 0..inputs {
                let names = [Some(format!("backward_{input}")), (inputs == 1).then(|| "backward".into())];
                let backward = names.into_iter().flatten().find_map(|given| find(given, format!("{name}_backward")));
                if let Some(UserFunction { given, arguments, .. }) = &backward {
                    ensure!(
                        *arguments == inputs + 1,
                        Shader,
                        "`{given}` must take the gradient and {inputs} more, not {arguments} in all"
                    );
                }
                forward.backward.push(backward);
            }
            Ok(Self { forward })
        })
    }

    /// Gives the WGSL function named `function` a twin for the host, which takes the same arguments.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the op has no such forward or backward function.
    pub fn reference(
        mut self,
        function: &str,
        reference: impl Fn(&[f64]) -> f64 + Send + Sync + 'static,
    ) -> Result<Self> {
        let UserFunction { name, given, reference: own, backward, .. } = &mut self.forward;
        let others = backward.iter_mut().flatten().map(|backward| (&mut backward.given, &mut backward.reference));
        let found = others.chain([(given, own)]).find(|(given, _)| *given == function);
        *named(name, || found.ok_or_else(|| error!(Argument, "there is no function `{function}`")))?.1 =
            Some(Arc::new(reference));
        Ok(self)
    }

    /// Applies it to tensors that share a dtype and broadcast together.
    ///
    /// # Errors
    /// As [`Tensor::add`], [`Argument`](crate::ErrorKind::Argument) if `forward` takes another number of inputs, and
    /// [`Device`](crate::ErrorKind::Device) on the host if it has no reference.
    pub fn call(&self, inputs: &[impl AsRef<Tensor>]) -> Result<Tensor> {
        apply(self.forward.clone(), &inputs.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }
}

impl fmt::Debug for UserFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", self.snippet.function.join("_"))
    }
}

identified_by!(UserFunction, |function| (&function.name, function.snippet));

impl Op for UserFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        ensure!(inputs.len() == self.arguments, Argument, "takes {} tensors, not {}", self.arguments, inputs.len());
        let dtype = same_dtype(inputs)?;
        dtype.require(Domain::Floats)?;
        broadcast_result(dtype, inputs)
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.map(self.snippet.clone(), inputs, &outputs[0])?])
    }

    fn has_reference(&self) -> bool {
        self.reference.is_some()
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let reference = self.reference.as_ref().ok_or_else(super::no_reference)?;
        each_element(call, |x| reference(&floats(x)).into())
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let arguments: Vec<_> = [call.grad()?].into_iter().chain(call.inputs).collect();
        call.each(|input| {
            if self.is_backward && input == 0 {
                return apply(self.clone(), &[&arguments[..1], &arguments[2..]].concat())?
                    .sum_to(call.inputs[0].shape());
            }
            let backward = self.backward.get(input).cloned().flatten();
            let backward =
                backward.ok_or_else(|| error!(Gradient, "there is no backward function on f32 for input {input}"))?;
            apply(backward, &arguments)?.sum_to(call.inputs[input].shape())
        })
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Input(_))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}
