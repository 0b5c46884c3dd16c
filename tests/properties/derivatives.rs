//! A case's gradients and its `jvp`, against finite differences.

use std::rc::Rc;

use wspore::{DType, Device, Tensor, jvp, vjp};

use crate::common::Values;
use crate::compare::{Outcome, compare};
use crate::draw::Draw;
use crate::rows::Case;

impl Draw {
    /// As [`Self::tensor`], in the shape and dtype of another.
    fn like(&mut self, other: &Tensor) -> Tensor {
        let dtype = std::mem::replace(&mut self.dtype, other.dtype());
        let random = self.tensor(other.shape());
        self.dtype = dtype;
        random
    }
}

/// Measures the derivatives of `case` on the host, and gives the case that computes its gradients, if it has any.
pub fn check(case: &Case, draw: &mut Draw) -> Outcome<Option<Case>> {
    let is_wanted = case.order > 0 || (case.measured_order > 0 && draw.is_measurable());
    if !is_wanted || !draw.dtype.is_float() || draw.dtype == DType::F64 {
        return Ok(None);
    }
    let seeds: Vec<_> = (case.run)(&case.inputs, &draw.host)?.iter().map(|result| draw.like(result)).collect();
    let gradient = gradient_case(case, &seeds);
    if draw.is_measurable() {
        finite_differences(case, &seeds, &(gradient.run)(&gradient.inputs, &draw.host)?, draw)?;
        each_subset(case, &case.inputs, &gradient, &draw.host).map_err(|why| format!("on the host: {why}"))?;
    }
    Ok(Some(gradient))
}

/// Measures the higher derivatives of a gradient that does not run on the device.
pub fn check_the_rest(gradient: Case, draw: &mut Draw) -> Outcome {
    let higher = check(&Case { order: 0, ..gradient }, draw).map_err(|why| format!("gradient: {why}"))?;
    higher.map_or(Ok(()), |higher| check_the_rest(higher, draw))
}

/// From the inputs of `case` and then the `seeds` of its results to its gradients, with one order less to check.
fn gradient_case(case: &Case, seeds: &[Tensor]) -> Case {
    let (run, count) = (case.run.clone(), case.inputs.len());
    let gradient = move |inputs: &[Tensor], device: &Device| {
        vjp(|inputs: Vec<Tensor>| run(&inputs, device), inputs[..count].to_vec())?.1.call(&inputs[count..].to_vec())
    };
    let [order, measured_order] = [case.order, case.measured_order].map(|order| order.saturating_sub(1));
    Case { inputs: [&case.inputs, seeds].concat(), run: Rc::new(gradient), order, measured_order, is_exact: false }
}

/// A tape keeps only what the wanted gradients read, and reading anything else is an error. So the gradients by each
/// subset of the inputs must be those by all. Of a long list of inputs, only the first few are left out.
pub fn each_subset(case: &Case, inputs: &[Tensor], gradient: &Case, device: &Device) -> Outcome {
    const MOST_VARIED: usize = 5;
    let floats: Vec<_> = (0..inputs.len()).filter(|&at| inputs[at].dtype().is_float()).take(MOST_VARIED).collect();
    let Some(first) = gradient.inputs.first() else { return Ok(()) };
    let grads = (gradient.run)(&gradient.inputs, first.device())?;
    let seeds = gradient.inputs[inputs.len()..].iter().map(|seed| seed.to_device(device)).collect::<Result<_, _>>()?;
    for subset in 1..(1 << floats.len()) - 1 {
        let frozen: Vec<_> = (0..floats.len()).filter(|bit| subset >> bit & 1 == 1).map(|bit| floats[bit]).collect();
        let run = |mut varied: Vec<Tensor>| {
            frozen.iter().for_each(|&at| varied[at] = inputs[at].clone());
            (case.run)(&varied, device)
        };
        let blame = |why: &dyn std::fmt::Display| format!("gradient with inputs {frozen:?} frozen: {why}");
        let got = vjp(run, inputs.to_vec())?.1.call(&seeds).map_err(|why| blame(&why))?;
        for at in (0..inputs.len()).filter(|at| !frozen.contains(at)) {
            compare(&got[at], &grads[at], false).map_err(|why| blame(&why))?;
        }
    }
    Ok(())
}

/// Compares the gradients and the `jvp` with a central difference, along a random direction for each input.
fn finite_differences(case: &Case, seeds: &[Tensor], grads: &[Tensor], draw: &mut Draw) -> Outcome {
    const STEP: f64 = 1.0 / 1024.0;
    let floats = |tensor: &Tensor| match Values::read(tensor).expect("a host tensor reads") {
        Values::Floats(values) => values,
        Values::Ints(_) => Vec::new(),
    };
    let products = |a: &[Tensor], b: &[Tensor]| -> Vec<f64> {
        a.iter().zip(b).flat_map(|(a, b)| floats(a).into_iter().zip(floats(b)).map(|(a, b)| a * b)).collect()
    };
    for (position, input) in case.inputs.iter().enumerate().filter(|(_, input)| input.dtype() == DType::F32) {
        let direction = draw.like(input);
        let terms = |step: f64| -> Outcome<Vec<f64>> {
            let moved = floats(input).into_iter().zip(floats(&direction)).map(|(x, along)| x + step * along).collect();
            let mut inputs = case.inputs.clone();
            inputs[position] = draw.upload(&Values::Floats(moved), input.shape(), DType::F32);
            Ok(products(&(case.run)(&inputs, &draw.host)?, seeds))
        };
        let (ahead, behind) = (terms(STEP)?, terms(-STEP)?);
        let measured = ahead.iter().zip(&behind).map(|(ahead, behind)| ahead - behind).sum::<f64>() / (2.0 * STEP);
        let mut tangents = case.inputs.iter().map(Tensor::zeros_like).collect::<Result<Vec<_>, _>>()?;
        tangents[position] = direction.clone();
        let (_, forward) = jvp(|inputs: Vec<Tensor>| (case.run)(&inputs, &draw.host), case.inputs.clone(), tangents)?;
        let backward = products(&grads[position..=position], &[direction]);
        let norm = |terms: &[f64]| terms.iter().map(|term| term * term).sum::<f64>().sqrt();
        // The difference itself is off by its curvature, and by the rounding of the f32 results over the step.
        let slack = 1e-2 * norm(&backward) + 4.0 * f64::from(f32::EPSILON) * (norm(&ahead) + 1.0) / STEP;
        for (what, terms) in [("gradient", backward), ("jvp", products(&forward, seeds))] {
            let claimed = terms.iter().sum::<f64>();
            if (claimed - measured).abs() > slack || (claimed - measured).is_nan() {
                let why =
                    format!("input {position}: the {what} gives a slope of {claimed}, and differences {measured}");
                return Err(why.into());
            }
        }
    }
    Ok(())
}
