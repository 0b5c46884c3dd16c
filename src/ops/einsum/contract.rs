//! Evaluates an equation.

use super::equation::{AxisLabel, Equation, LABELS, set_of, spelling};
use super::order::{Pairing, pairings};
use super::term::EinsumTerm;
use crate::dtype::Domain;
use crate::error::{Result, ensure, error};
use crate::layout::{Shape, TensorType, same_dtype};
use crate::tensor::{Autocast, Tensor};

/// There is an operand for each of the equation's inputs, of the right rank.
pub(super) fn evaluate(equation: &Equation, operands: &[&Tensor]) -> Result<Tensor> {
    // Under `autocast`, it is one product, whatever its steps are.
    let taken = |x: &&Tensor| if operands.len() > 1 { x.narrowed() } else { Ok(Tensor::clone(x)) };
    let operands = operands.iter().map(taken).collect::<Result<Vec<_>>>()?;
    let dtype = same_dtype(&Vec::from_iter(operands.iter().map(|x| x.ty().clone())))?;
    dtype.require(Domain::Numbers)?;
    let sizes = sizes(equation, &operands)?;
    TensorType::new(dtype, equation.output.iter().map(|&label| sizes[label]).collect::<Shape>()).check_limits()?;
    Autocast::during(None, || {
        let terms = operands.iter().zip(&equation.inputs).map(|(x, labels)| EinsumTerm::new(x, labels, &sizes));
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let (mut used, mut needed) = (0, set_of(&equation.output));
        for set in terms.iter().map(EinsumTerm::set) {
            needed |= used & set;
            used |= set;
        }
        // Each step would round its result, so 16-bit floats take more than one in `f32`.
        let steps = terms.len() - 1 + terms.iter().filter(|term| term.set() & !needed != 0).count();
        let widens = steps > 1 && dtype.is_float();
        let terms = terms.into_iter().map(|term| if widens { term.widened()? } else { term }.sum_unless(needed));
        let result = contract_all(terms.collect::<Result<_>>()?, &equation.output, &sizes)?;
        result.arranged(&Vec::from_iter(equation.output.iter().map(|&label| vec![label])))?.cast(dtype)
    })
}

/// The size of each label, which is 1 for those that are not used.
fn sizes(equation: &Equation, operands: &[Tensor]) -> Result<[usize; LABELS]> {
    let (mut sizes, mut origins) = ([1; LABELS], [0; LABELS]);
    for (operand, (labels, x)) in equation.inputs.iter().zip(operands).enumerate() {
        let shape = x.shape();
        for (axis, (&label, &size)) in labels.iter().zip(shape).enumerate() {
            let (name, known, origin) = (spelling(label), sizes[label], origins[label]);
            let is_square = (0..axis).all(|other| labels[other] != label || shape[other] == size);
            ensure!(is_square, Shape, "operand {operand} repeats {name} on axes of different sizes (shape {shape:?})");
            if known == 1 {
                (sizes[label], origins[label]) = (size, operand);
            } else if size != known && size != 1 {
                let shapes = format!("shapes {:?} and {shape:?}", operands[origin].shape());
                return Err(error!(
                    Shape,
                    "{name} is {known} in operand {origin} and {size} in operand {operand} ({shapes})"
                ));
            }
        }
    }
    Ok(sizes)
}

fn contract_all<'a>(
    terms: Vec<EinsumTerm<'a>>,
    output: &[AxisLabel],
    sizes: &[usize; LABELS],
) -> Result<EinsumTerm<'a>> {
    let sets: Vec<_> = terms.iter().map(EinsumTerm::set).collect();
    let mut terms: Vec<_> = terms.into_iter().map(Some).collect();
    for Pairing { terms: pair, kept } in pairings(&sets, set_of(output), sizes) {
        // Taking them frees each intermediate after its one use.
        let [Some(a), Some(b)] = pair.map(|term| terms[term].take()) else { unreachable!("each term is paired once") };
        // The rows go to the one whose labels come first in the result, which then needs no transpose.
        let first = output.iter().find(|&&label| (a.set() ^ b.set()) & 1 << label != 0);
        let swaps = first.is_some_and(|label| b.set() & 1 << label != 0);
        terms.push(Some(if swaps { b.contract(&a, kept)? } else { a.contract(&b, kept)? }));
    }
    terms.pop().flatten().ok_or_else(|| error!(Argument, "needs at least one tensor"))
}
