//! Gradients that users write with ordinary ops.

use std::sync::Arc;

use super::attach::{GradientRule, own_leaves};
use crate::error::{Result, Within, ensure, error};
use crate::tensor::{Autocast, Call, Level, Op, Tensor, apply_shared, journal};
use crate::tree::{Leaves, Tree};

/// `forward(arguments)`, with `backward` as its gradient. From the arguments, the results and the results' gradients,
/// `backward` gives the arguments' gradients. Those of tensors that are not floats are ignored.
///
/// The ops of `forward` are not differentiated, and save nothing. Those of `backward` are, for a higher derivative.
/// [`jvp`](crate::jvp) transposes `backward`, which must then be linear in the gradients. It runs under the
/// [`autocast`](crate::autocast) that `forward` did.
///
/// # Errors
/// Those of `forward`, and [`Gradient`](crate::ErrorKind::Gradient) if it uses a tensor or parameter that is being
/// differentiated and is not an argument, since `backward` could give that no gradient. The way back fails if
/// `backward` does, or gives gradients that do not match the arguments.
///
/// ```
/// use wspore::prelude::*;
/// // The straight-through estimator: round, but pass the gradient as it is.
/// let quantize = |x: Tensor| custom_vjp(|x: Tensor| x.round(), |_x, _y, grad| Ok(grad), x);
/// let slope = grad(|x| quantize(x)?.square())(tensor!(2.6f32, &Device::auto()?)?)?;
/// assert_eq!(slope.item::<f32>()?, 6.0);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn custom_vjp<A: Tree + 'static, R: Tree + 'static>(
    forward: impl FnOnce(A) -> Result<R>,
    backward: impl Fn(A, R, R) -> Result<A> + Send + Sync + 'static,
    arguments: A,
) -> Result<R> {
    let Leaves { tensors: arguments, structure: given, .. } = Leaves::of(&arguments);
    let stopped = arguments.iter().map(Tensor::stop_gradient).collect::<Result<_>>().within("custom_vjp")?;
    let (structure, results) = journal::with_level(Sealed, || own_leaves(forward(given.fill(stopped)?)?)).0?;
    let (returned, mode) = (structure.clone(), Autocast::current());
    let pullback = move |call: &Call| {
        let (arguments, results) = (given.fill(call.inputs.to_vec())?, returned.fill(call.outputs.to_vec())?);
        let seeds = returned.fill(call.grads_or_zeros()?)?;
        let grads = Leaves::of(&Autocast::during(mode, || backward(arguments, results, seeds))?);
        let is_alike = grads.structure == given && grads.tensors.len() == call.inputs.len();
        ensure!(is_alike, Gradient, "the gradients that backward gave are not nested as the arguments are");
        call.each(|input| {
            let x = &call.inputs[input];
            let grad = Autocast::during(mode, || grads.tensors[input].autocast_to(x.dtype()))?;
            let fits = x.ty() == grad.ty() && x.device() == grad.device();
            ensure!(fits, Gradient, "argument {input} is {x:?}, and backward gave it the gradient {grad:?}");
            Ok(grad)
        })
    };
    structure.fill(GradientRule::Given(Arc::new(pullback)).attach(&arguments, &results)?)
}

/// The level of a forward function, into which no gradient may lead.
struct Sealed;

impl Level for Sealed {
    fn call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let results = apply_shared(op, inputs)?;
        let Some(x) = inputs.iter().find(|x| op.passes_gradient(&results) && journal::is_differentiated(x)) else {
            return Ok(results);
        };
        let cure = "pass it as an argument, or use stop_gradient on it";
        Err(error!(Gradient, "custom_vjp's forward captures {}, which needs a gradient; {cure}", x.ty()))
            .within("custom_vjp")
    }
}
