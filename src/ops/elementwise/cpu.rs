//! Elementwise functions on the CPU device.

use std::cmp::Ordering;
use std::f32::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::formula::OnFloats;
use crate::cpu::math::{erf, exp, log, normal, sigmoid, tanh};
use crate::cpu::{Computed, CpuCall, Lane, Loop, computed, each, vectorized};

/// The functions whose references call the math library, which the compiler cannot vectorise. They have the names of
/// their rows, as WGSL functions do.
fn vectorized_form(name: &str) -> Option<Loop<'static, f32>> {
    macro_rules! lanes {
        (|$($operand:ident),*| $result:expr) => {
            &|x, y| vectorized!(each(x, y, #[inline(always)] |[$($operand,)* ..]: [f32; 4]| $result))
        };
    }
    Some(match name {
        "exp" => lanes!(|x| exp(x)),
        "log" => lanes!(|x| log(x)),
        "tanh" => lanes!(|x| tanh(x)),
        "erf" => lanes!(|x| erf(x)),
        "erf_backward" => lanes!(|grad, x| grad * FRAC_2_SQRT_PI * exp(-x * x)),
        "sigmoid" => lanes!(|x| sigmoid(x)),
        "silu" => lanes!(|x| x * sigmoid(x)),
        "silu_backward" => lanes!(|grad, x| grad * sigmoid(x) * (1.0 + x * sigmoid(-x))),
        "gelu" => lanes!(|x| x * normal(x).0),
        "gelu_backward" => lanes!(|grad, x| grad * (normal(x).0 + x * normal(x).1)),
        "gelu_tanh" => lanes!(|x| x * sigmoid(x * gelu_slope(x, 1.0))),
        "gelu_tanh_backward" => lanes!(|grad, x| {
            let x = x.clamp(-15.0, 15.0);
            let inner = x * gelu_slope(x, 1.0);
            grad * sigmoid(inner) * (1.0 + x * sigmoid(-inner) * gelu_slope(x, 3.0))
        }),
        _ => return None,
    })
}

/// The argument of the sigmoid in `gelu_tanh`, over `x`. With a `factor` of 3, it is that argument's derivative.
#[inline(always)]
fn gelu_slope(x: f32, factor: f32) -> f32 {
    SQRT_2 * FRAC_2_SQRT_PI * (1.0 + factor * 0.044715 * x * x)
}

pub(super) fn map<L: Lane>(CpuCall { cpu, inputs, outputs }: CpuCall, run: Loop<L>) -> Computed {
    computed([cpu.map(inputs, &outputs[0], run)?])
}

pub(super) fn map_floats<const IS_BACKWARD: bool>(
    call: CpuCall,
    name: &str,
    row: &dyn OnFloats<IS_BACKWARD>,
) -> Computed {
    map(call, vectorized_form(name).unwrap_or(&|x, y| row.evaluate_all(x, y)))
}

/// Looks each order up in a table of `holds`, so that one loop serves every comparison.
pub(super) fn compare<L: Lane + PartialOrd + From<bool>>(
    call: CpuCall,
    holds: fn(Option<Ordering>) -> bool,
) -> Computed {
    let [less, equal, greater, unordered] =
        [Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater), None].map(holds);
    let look_up = move |[a, b, ..]: [L; 4]| {
        L::from((less & (a < b)) | (equal & (a == b)) | (greater & (a > b)) | (unordered & a.partial_cmp(&b).is_none()))
    };
    map(call, &|x, y| each(x, y, look_up))
}

pub(super) fn select<L: Lane + PartialEq>(call: CpuCall) -> Computed {
    map::<L>(call, &|x, y| each(x, y, |[condition, a, b, _]| if condition == L::zeroed() { b } else { a }))
}

pub(super) fn add_n<L: Lane + std::ops::AddAssign>(call: CpuCall) -> Computed {
    map::<L>(call, &|x, y| {
        y.copy_from_slice(x[0]);
        x[1..].iter().for_each(|x| y.iter_mut().zip(*x).for_each(|(sum, &x)| *sum += x));
    })
}
