//! Which gradient each parameter of a step has, if any.

use rustc_hash::FxHashMap;

use super::RowGradient;
use super::trained::Slope;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::nn::{Gradients, Usage};
use crate::tensor::Tensor;

/// A parameter's gradient, and whether to apply it where only the device knows that.
pub(super) type Pending<'a> = Option<(Slope<'a>, Option<Tensor>)>;

/// One for each parameter, whose `positions` are by their ids.
pub(super) fn match_gradients<'a>(
    positions: &FxHashMap<u64, usize>,
    dense: &'a Gradients,
    sparse: &'a [RowGradient],
    skips_unused: bool,
) -> Result<Vec<Pending<'a>>> {
    let mut given = vec![None; positions.len()];
    for ((parameter, gradient), &usage) in dense.iter().zip(dense.usage()) {
        ensure!(gradient.shape() == parameter.shape(), Shape, "the gradient of {parameter:?} is {}", gradient.ty());
        let position = positions.get(&parameter.id());
        let earlier = position.and_then(|&position| given[position].replace((Slope::Dense(gradient), usage)));
        ensure!(earlier.is_none(), Argument, "{parameter:?} has two gradients");
    }
    for rows @ RowGradient { parameter, .. } in sparse {
        let position = positions.get(&parameter.id());
        let earlier = position.and_then(|&position| given[position].replace((Slope::Rows(rows), Usage::Used)));
        // A table whose rows were gathered beforehand is unused in its module's gradients.
        let is_alone = matches!(earlier, None | Some((_, Usage::Unused)));
        ensure!(is_alone, Argument, "{parameter:?} has two gradients");
    }
    ensure!(given.iter().any(Option::is_some), Argument, "no gradient is for a parameter of this optimizer");

    let pending = given.into_iter().map(|given| match given {
        Some((_, Usage::Unused)) if skips_unused => Ok(None),
        Some((slope @ Slope::Dense(gradient), Usage::Unknown)) if skips_unused => {
            Ok(Some((slope, Some(gradient.ne(0.0)?.any(..)?))))
        }
        given => Ok(given.map(|(slope, _)| (slope, None))),
    });
    pending.collect()
}

/// 1 for each parameter that is updated, and 0 for the others.
pub(super) fn increments(pending: &[Pending], device: &Device) -> Result<Tensor> {
    let given: Vec<_> = pending.iter().map(Option::is_some).collect();
    if pending.iter().flatten().all(|(_, is_used)| is_used.is_none()) {
        return Tensor::new([given.len()], Vec::from_iter(given.into_iter().map(i32::from)), device);
    }
    let flag = |(pending, is_given): (&Pending, bool)| match pending {
        Some((_, Some(is_used))) => Ok(is_used.clone()),
        _ => Tensor::full([], is_given, device),
    };
    Tensor::stack(&pending.iter().zip(given).map(flag).collect::<Result<Vec<_>>>()?, 0)?.cast(DType::I32)
}
