//! Simplifies a trace, op by op. Views and fusion are dealt with further down, once ops have been lowered.

use rustc_hash::FxHashMap;

use crate::tensor::{Node, Origin, Storage, Trace};

/// Makes calls of the same op on the same values one call.
pub(super) fn share(trace: &mut Trace, outputs: &mut [usize]) {
    let mut standing_for: Vec<_> = (0..trace.types.len()).collect();
    let mut constants = FxHashMap::default();
    for (value, origin) in &trace.inputs {
        if let Origin::Captured(tensor) = origin
            && let Storage::Constant(number) = tensor.storage()
        {
            let dtype = tensor.dtype();
            standing_for[*value] = *constants.entry((dtype, number.to_bits(dtype.wide()))).or_insert(*value);
        }
    }
    let mut seen = FxHashMap::default();
    for Node { op, inputs, outputs } in &mut trace.nodes {
        inputs.iter_mut().for_each(|input| *input = standing_for[*input]);
        let first =
            seen.entry((op.name().to_owned(), format!("{op:?}"), inputs.clone())).or_insert_with(|| outputs.clone());
        outputs.iter().zip(first).for_each(|(&output, first)| standing_for[output] = *first);
    }
    outputs.iter_mut().for_each(|output| *output = standing_for[*output]);
}

/// Drops the calls and inputs that no output depends on.
pub(super) fn prune(trace: &mut Trace, outputs: &[usize]) {
    let mut is_live = vec![false; trace.types.len()];
    outputs.iter().for_each(|&output| is_live[output] = true);
    for node in trace.nodes.iter().rev() {
        if node.outputs.iter().any(|&output| is_live[output]) {
            node.inputs.iter().for_each(|&input| is_live[input] = true);
        }
    }
    trace.nodes.retain(|node| node.outputs.iter().any(|&output| is_live[output]));
    trace.inputs.retain(|(value, _)| is_live[*value]);
}
