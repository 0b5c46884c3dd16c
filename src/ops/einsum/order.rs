//! The order in which operands are contracted, two at a time.

use super::equation::{LABELS, members};

/// The search over all orders takes 3^n steps, so more operands than this are ordered greedily.
const MOST_SEARCHED: usize = 9;

/// One contraction. Terms are numbered as they arise: the operands, and then each pairing's result.
pub(super) struct Pairing {
    pub terms: [usize; 2],
    /// The labels that the result or a later pairing needs.
    pub kept: u64,
}

/// For operands with these sets of labels, none of which only one operand has unless `output` has it too.
pub(super) fn pairings(operands: &[u64], output: u64, sizes: &[usize; LABELS]) -> Vec<Pairing> {
    let volume = |set: u64| members(set).map(|label| sizes[label] as f64).product();
    if operands.len() <= MOST_SEARCHED {
        cheapest(operands, output, &volume)
    } else {
        greedy(operands, output, &volume)
    }
}

/// Dynamic programming over subsets of the operands. A pairing costs its multiplications and its result's size.
fn cheapest(operands: &[u64], output: u64, volume: &dyn Fn(u64) -> f64) -> Vec<Pairing> {
    let all = (1usize << operands.len()) - 1;
    let labels = |subset: usize| members(subset as u64).fold(0, |set, operand| set | operands[operand]);
    let kept: Vec<_> = (0..=all).map(|subset| labels(subset) & (labels(all ^ subset) | output)).collect();
    // For each subset, its least cost and the part that it is then split into.
    let mut best = vec![(0.0, 0); all + 1];
    for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
        let parts = std::iter::successors(Some(subset), |part| Some((part - 1) & subset)).skip(1);
        let splits = parts.take_while(|&part| part > subset ^ part).map(|part| {
            let rest = subset ^ part;
            (best[part].0 + best[rest].0 + volume(kept[part] | kept[rest]), part)
        });
        let (cost, part) = splits.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        best[subset] = (cost + volume(kept[subset]), part);
    }

    fn list(subset: usize, best: &[(f64, usize)], kept: &[u64], pairings: &mut Vec<Pairing>) -> usize {
        if subset.is_power_of_two() {
            return subset.ilog2() as usize;
        }
        let terms = [subset ^ best[subset].1, best[subset].1].map(|part| list(part, best, kept, pairings));
        pairings.push(Pairing { terms, kept: kept[subset] });
        best.len().ilog2() as usize + pairings.len() - 1
    }
    let mut pairings = Vec::new();
    list(all, &best, &kept, &mut pairings);
    pairings
}

/// Each time, takes the pair that frees the most memory, among the two smallest terms that have each label. When no
/// label is shared, it takes the two smallest of all.
fn greedy(operands: &[u64], output: u64, volume: &dyn Fn(u64) -> f64) -> Vec<Pairing> {
    let mut live: Vec<_> = operands.iter().enumerate().map(|(term, &set)| (volume(set), term, set)).collect();
    live.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut pairings = Vec::new();
    while live.len() > 1 {
        let (mut holders, mut smallest) = ([0; LABELS], [[0; 2]; LABELS]);
        for (at, &(.., set)) in live.iter().enumerate() {
            for label in members(set) {
                smallest[label].iter_mut().skip(holders[label]).for_each(|holder| *holder = at);
                holders[label] += 1;
            }
        }
        let kept = |pair: [usize; 2]| {
            let [a, b] = pair.map(|at| live[at].2);
            let summed = members(a & b & !output).filter(|&label| holders[label] == 2);
            summed.fold(a | b, |set, label| set ^ 1 << label)
        };
        let growth = |pair: [usize; 2]| volume(kept(pair)) - live[pair[0]].0 - live[pair[1]].0;
        let shared = (0..LABELS).filter(|&label| holders[label] > 1).map(|label| smallest[label]);
        let pair = shared.min_by(|&a, &b| growth(a).total_cmp(&growth(b))).unwrap_or([0, 1]);
        let (kept, term) = (kept(pair), operands.len() + pairings.len());
        let [second, first] = [pair[1], pair[0]].map(|at| live.remove(at).1);
        pairings.push(Pairing { terms: [first, second], kept });
        live.insert(live.partition_point(|other| other.0 <= volume(kept)), (volume(kept), term, kept));
    }
    pairings
}
