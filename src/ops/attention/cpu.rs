//! Attention on the CPU device, a block of queries at a time. Hidden keys are multiplied by a weight of zero, so a result
//! that is not finite may be their fault. The call is then made again, with slower loops that skip them.

use super::arguments::{Attention, Sizes, with_last};
use super::cpu_scoring::{Scoring, Weights};
use crate::cpu::math::{add_to, sum};
use crate::cpu::{Computed, Contiguous, CpuArray, CpuCall, Matrix, ViewWalk, computed};
use crate::error::Result;
use crate::host::sums_for;
use crate::layout::Layout;

/// The blocks whose slopes are held at a time, on their way to a mask's gradient.
const WAVE: usize = 32;

/// The results of `attempt`, which skips hidden keys only if they are not finite otherwise. Where finite operands have
/// overflowed `f32`, the call is left to the reference.
fn with_retry<const N: usize>(
    op: Attention,
    call: &CpuCall,
    attempt: impl Fn(&Scoring) -> Result<[CpuArray; N]>,
) -> Computed {
    let (cpu, results) = (call.cpu, attempt(&Scoring::new(op, call.cpu, call.inputs, false)?)?);
    let sum_of = |x: &CpuArray| Ok(cpu.fold_rows(&cpu.floats(x)?, x.count(), |a, b| a + b, &|_, part| sum(part))?[0]);
    if results.iter().map(sum_of).sum::<Result<f64>>()?.is_finite() {
        return computed(results);
    }
    drop(results);
    // A mask's minus infinity only hides.
    let operands = call.inputs.iter().enumerate().filter(|&(at, _)| at != 3 || !op.has_mask);
    if operands.map(|(_, x)| sum_of(x)).sum::<Result<f64>>()?.is_finite() {
        return Ok(None);
    }
    computed(attempt(&Scoring::new(op, cpu, call.inputs, true)?)?)
}

pub(super) fn forward(op: Attention, call: CpuCall) -> Computed {
    with_retry(op, &call, |scoring| {
        let (cpu, rows, width) = (call.cpu, scoring.sizes.rows(), scoring.sizes.value_width);
        let (sharers, block) = (scoring.sharers(), scoring.block());
        let (mut y, mut statistics) = (cpu.scratch::<f32>(rows * width)?, cpu.scratch::<f32>(2 * rows)?);
        let heads = y.chunks_mut(sharers * width).zip(statistics.chunks_mut(2 * sharers)).enumerate();
        let tasks = heads.flat_map(|(head, (y, statistics))| {
            y.chunks_mut(block * width).zip(statistics.chunks_mut(2 * block)).zip((head * sharers..).step_by(block))
        });
        cpu.for_each(scoring.cost(), tasks, |((y, own), first)| {
            let Weights { rows, keys, statistics } = scoring.weights(first..first + y.len() / width)?;
            own.copy_from_slice(statistics.as_flattened());
            let v = scoring.v.get(first / sharers).skip(keys.start).transposed();
            scoring.weigh([Matrix::rows(&rows, keys.len()), v], keys.len(), y, width, false)
        })?;
        Ok([CpuArray::of_floats(y, &call.outputs[0].shape), CpuArray::of_floats(statistics, &[rows, 2])])
    })
}

/// Attention's result and its gradient, from the inputs of a backward op.
fn result_and_gradient(CpuCall { cpu, inputs, .. }: &CpuCall) -> Result<[Contiguous<f32>; 2]> {
    Ok([cpu.floats(&inputs[inputs.len() - 3])?, cpu.floats(&inputs[inputs.len() - 1])?])
}

/// A task owns a key head, and finds the weights again.
pub(super) fn backward(op: Attention, call: CpuCall) -> Computed {
    let (cpu, [y, grad]) = (call.cpu, result_and_gradient(&call)?);
    with_retry(op, &call, |scoring| {
        let (Sizes { keys, width, value_width, .. }, sharers, block) =
            (scoring.sizes, scoring.sharers(), scoring.block());
        let room = |input: usize| cpu.scratch::<f32>(call.inputs[input].count());
        let (mut of_q, mut of_k, mut of_v) = (room(0)?, room(1)?, room(2)?);
        let heads = of_q
            .chunks_mut(sharers * width)
            .zip(of_k.chunks_mut(keys * width))
            .zip(of_v.chunks_mut(keys * value_width));
        cpu.for_each(scoring.cost().saturating_mul(2), heads.enumerate(), |(head, ((of_q, of_k), of_v))| {
            of_k.fill(0.0);
            of_v.fill(0.0);
            for (of_q, first) in of_q.chunks_mut(block * width).zip((head * sharers..).step_by(block)) {
                let count = of_q.len() / width;
                let weights = scoring.weights(first..first + count)?;
                let (slopes, keys) = (scoring.slopes(&weights, first, [&y, &grad], op.scale)?, &weights.keys);
                let [slopes, weights] = [&slopes, &weights.rows].map(|rows| Matrix::rows(rows, keys.len()));
                let (q, k) = (Matrix::rows(&scoring.q, width).skip(first), scoring.k.get(head).skip(keys.start));
                let grads = Matrix::rows(&grad, value_width).skip(first);
                let of_k = &mut of_k[keys.start * width..keys.end * width];
                let of_v = &mut of_v[keys.start * value_width..keys.end * value_width];
                scoring.weigh([slopes, k.transposed()], keys.len(), of_q, width, false)?;
                scoring.weigh([slopes, q].map(Matrix::transposed), count, of_k, width, true)?;
                scoring.weigh([weights, grads].map(Matrix::transposed), count, of_v, value_width, true)?;
            }
            Ok(())
        })?;
        Ok([(of_q, 0), (of_k, 1), (of_v, 2)].map(|(sums, at)| CpuArray::of_floats(sums, &call.outputs[at].shape)))
    })
}

/// Threads find the slopes of a wave of blocks, and one adds them to the mask's elements, in order.
pub(super) fn mask_backward(op: Attention, call: CpuCall) -> Computed {
    let (cpu, [y, grad], ty) = (call.cpu, result_and_gradient(&call)?, &call.outputs[0]);
    with_retry(op, &call, |scoring| {
        let (sharers, block, all) = (scoring.sharers(), scoring.block(), scoring.sizes.keys);
        let places = ViewWalk::new(&Layout::dense(&ty.shape).broadcast_to(&with_last(call.inputs[0].shape(), all)));
        let blocks = Vec::from_iter((0..scoring.sizes.rows()).step_by(sharers).flat_map(|head| {
            (head..head + sharers).step_by(block).map(move |first| first..(first + block).min(head + sharers))
        }));
        let mut sums = sums_for(ty)?;
        for wave in blocks.chunks(WAVE) {
            let mut found = Vec::from_iter(wave.iter().map(|queries| (queries, None)));
            cpu.for_each(scoring.cost() / blocks.len() * wave.len(), found.iter_mut(), |(queries, found)| {
                let weights = scoring.weights(queries.clone())?;
                *found = Some((scoring.slopes(&weights, queries.start, [&y, &grad], 1.0)?, weights.keys));
                Ok(())
            })?;
            for (queries, (slopes, keys)) in found.into_iter().filter_map(|(queries, found)| Some((queries, found?))) {
                for (row, slopes) in queries.clone().zip(slopes.chunks(keys.len())) {
                    add_to(&mut sums[places.position(row * all + keys.start)..], slopes);
                }
            }
        }
        Ok([cpu.narrowed(&sums, &ty.shape)?])
    })
}
