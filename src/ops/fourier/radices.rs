//! How a length is split into passes.

/// The sizes of butterfly, each as the rows and columns of its matrix, largest first. Past 32 numbers a lane would
/// spill registers. Each is one pipeline, whatever the length.
#[rustfmt::skip]
const BUTTERFLIES: [[usize; 2]; 20] = [
    [8, 4], [7, 4], [5, 5], [8, 3], [7, 3], [5, 4], [4, 4], [5, 3], [7, 2], [4, 3],
    [5, 2], [3, 3], [8, 1], [7, 1], [3, 2], [5, 1], [4, 1], [3, 1], [2, 1], [1, 1],
];

/// The butterflies of the fewest passes, or `None` if `length` has a prime factor above 7.
pub(super) fn passes(length: usize) -> Option<Vec<[usize; 2]>> {
    let without = |mut rest: usize, prime: usize| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    };
    if [2, 3, 5, 7].into_iter().fold(length, without) > 1 {
        return None;
    }
    (1..usize::BITS).find_map(|count| split(length, count, &BUTTERFLIES))
}

/// `count` of `butterflies`, largest first, whose product is `length`. The most even split needs the fewest registers.
fn split(length: usize, count: u32, butterflies: &[[usize; 2]]) -> Option<Vec<[usize; 2]>> {
    if count == 0 {
        return (length == 1).then(Vec::new);
    }
    (0..butterflies.len()).rev().find_map(|at| {
        let radix = butterflies[at][0] * butterflies[at][1];
        if !length.is_multiple_of(radix) || radix.saturating_pow(count) < length {
            return None;
        }
        Some([vec![butterflies[at]], split(length / radix, count - 1, &butterflies[at..])?].concat())
    })
}

/// A length of at least `least` that takes few passes: one radix times a power of two. It is at most a seventh more.
pub(super) fn smooth_length(least: usize) -> usize {
    let lengths = BUTTERFLIES.iter().map(|[rows, columns]| rows * columns);
    lengths.map(|radix| radix * least.div_ceil(radix).next_power_of_two()).min().unwrap_or(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_times_the_length_takes_at_most_one_more_pass() {
        let counts = [1_000, 10_000, 100_000, 1_000_000].map(|length| passes(length).map(|passes| passes.len()));
        assert_eq!(counts, [3, 3, 4, 5].map(Some));
        assert_eq!(passes(1 << 20), Some(vec![[8, 4]; 4]));
    }

    #[test]
    fn every_length_is_padded_by_at_most_a_seventh() {
        for least in (1..3000).chain((1 << 20..1 << 21).step_by(1009)) {
            let length = smooth_length(least);
            assert!((least..=least + least / 7).contains(&length), "{least} is padded to {length}");
            assert_eq!(passes(length).map(|passes| passes.as_flattened().iter().product()), Some(length));
        }
    }
}
