//! Every transform inside every other, against the same function made with loops and `grad` alone.

use std::rc::Rc;

use wspore::prelude::*;

use crate::{assert_close, device};

/// From a tensor and a weight to a tensor of the first one's shape, so that any transform can wrap any other.
type Function = Rc<dyn Fn((Tensor, Tensor)) -> Result<Tensor>>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Transform {
    Grad,
    Jvp,
    Vmap,
    Jit,
    Recompute,
    CustomVjp,
}

use Transform::*;

const ALL: [Transform; 6] = [Grad, Jvp, Vmap, Jit, Recompute, CustomVjp];

/// It mixes all its elements, so a batch that leaks in changes the result.
fn base((x, w): (Tensor, Tensor)) -> Result<Tensor> {
    let mixed = (&x * &w)?.flatten(0)?.softmax(0)?.reshape(x.shape())?;
    (mixed * x.sin())? + x.mean(..)?.square()? * w
}

/// The gradient that `CustomVjp` gives: that of `sin(x) * w`, which is far from the true one.
fn rule((x, w): (Tensor, Tensor), _: Tensor, grad: Tensor) -> Result<(Tensor, Tensor)> {
    Ok((((&grad * x.cos())? * &w)?, (grad * x.sin())?.sum(..)?))
}

fn wrap(transform: Transform, f: Function) -> Function {
    match transform {
        Grad => Rc::new(move |arguments| Ok(grad(&*f)(arguments)?.0)),
        Jvp => Rc::new(move |(x, w)| Ok(jvp(&*f, (x.clone(), w.clone()), (x.cos()?, w))?.1)),
        Vmap => Rc::new(move |arguments| vmap_along(&*f, [Some(0), None])(arguments)),
        Jit => {
            let compiled = jit(move |arguments| f(arguments)).strict(true);
            Rc::new(move |arguments| compiled.call(arguments))
        }
        Recompute => Rc::new(move |arguments| recompute(&*f, arguments)),
        CustomVjp => Rc::new(move |arguments| custom_vjp(&*f, rule, arguments)),
    }
}

/// What `wrap` must equal, to the second derivative.
fn plainly(transform: Transform, f: Function) -> Function {
    match transform {
        Grad => wrap(Grad, f),
        // Each element's gradient, along the tangent.
        Jvp => Rc::new(move |(x, w)| {
            let slope = |at| {
                let (dx, dw) = grad(|arguments| f(arguments)?.flatten(0)?.i(at))((x.clone(), w.clone()))?;
                (dx * x.cos())?.sum(..)? + dw * &w
            };
            Tensor::stack(&(0..x.len()).map(slope).collect::<Result<Vec<_>>>()?, 0)?.reshape(x.shape())
        }),
        Vmap => Rc::new(move |(x, w)| {
            Tensor::stack(&(0..x.shape()[0]).map(|at| f((x.i(at)?, w.clone()))).collect::<Result<Vec<_>>>()?, 0)
        }),
        Jit | Recompute => f,
        // The value of `f`, with the derivatives of the surrogate whose gradient `rule` is.
        CustomVjp => Rc::new(move |(x, w)| {
            let surrogate = (x.sin()? * &w)?;
            (f((x.stop_gradient()?, w.stop_gradient()?))? + &surrogate)? - surrogate.stop_gradient()
        }),
    }
}

#[test]
fn every_pair_of_transforms_nests_in_both_orders() -> Result<()> {
    let (device, host) = (device(), Device::host());
    let arguments = |shift: f32, device: &Device| {
        let x = Tensor::linspace(shift - 1.0, shift + 1.0, 6, DType::F32, device)?.reshape([2, 3, 1])?;
        Ok((x, tensor!(0.5 + shift, device)?))
    };
    for (outer, inner) in ALL.into_iter().flat_map(|outer| ALL.map(|inner| (outer, inner))) {
        let nested = wrap(outer, wrap(inner, Rc::new(base)));
        let plain = plainly(outer, plainly(inner, Rc::new(base)));
        // The second call replays, and the gradient shows what `recompute` and `custom_vjp` attach.
        for shift in [0.0, 0.3] {
            let what = format!("{outer:?} of {inner:?}");
            assert_close(&nested(arguments(shift, &device)?)?, &plain(arguments(shift, &host)?)?, &what);
            let (got, want) = (grad(&*nested)(arguments(shift, &device)?)?, grad(&*plain)(arguments(shift, &host)?)?);
            assert_close(&got.0, &want.0, &format!("the gradient of {what}"));
            assert_close(&got.1, &want.1, &format!("the weight's gradient of {what}"));
        }
    }
    Ok(())
}

#[test]
fn every_three_transforms_nest_on_the_host() -> Result<()> {
    let host = Device::host();
    let arguments = (Tensor::linspace(-1.0, 1.5, 4, DType::F32, &host)?.reshape([2, 1, 2])?, tensor!(0.7f32, &host)?);
    for number in 0..ALL.len().pow(3) {
        let stack = [0, 1, 2].map(|digit| ALL[number / ALL.len().pow(digit) % ALL.len()]);
        let [nested, plain] =
            [wrap, plainly].map(|wrap| stack.iter().fold(Rc::new(base) as Function, |f, &one| wrap(one, f)));
        let (got, want) = (value_and_grad(&*nested)(arguments.clone())?, value_and_grad(&*plain)(arguments.clone())?);
        for (got, want) in [(got.0, want.0), (got.1.0, want.1.0), (got.1.1, want.1.1)] {
            assert_close(&got, &want, &format!("{stack:?}, innermost first"));
        }
    }
    Ok(())
}
