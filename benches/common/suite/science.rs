//! Fourier transforms, contractions, solvers and factorisations.

use super::{Input, Op, Size, Workload, floats, pick};

/// A large batch of small matrices is this many small batches.
pub const MATRIX_BATCHES: usize = 100;

/// Burn transforms only real lines whose length is a power of two.
pub fn transforms(size: Size) -> [Workload; 2] {
    let count = pick(size, 1 << 20, 64 << 20);
    [("fft", 1024), ("fft_long", 1 << 20)]
        .map(|(name, length)| Workload::new(name, Op::Rfft, floats(1, &[count / length, length])).moving(2 * count))
}

/// Pairs of complex lines, of which one is ten times as long: powers of ten, and the primes just above them.
pub fn transform_scaling() -> impl Iterator<Item = Workload> {
    let pairs = [
        ("1e4", [10_000, 100_000]),
        ("1e5", [100_000, 1_000_000]),
        ("prime_1e4", [10_007, 100_003]),
        ("prime_1e5", [100_003, 1_000_003]),
    ];
    pairs.into_iter().flat_map(|(stem, lengths)| {
        [1, 10].into_iter().zip(lengths).map(move |(times, length)| {
            Workload::new(&format!("scale_fft_{stem}_x{times}"), Op::Fft, floats(1, &[length, 2])).moving(4 * length)
        })
    })
}

pub fn contractions(size: Size) -> [Workload; 2] {
    let (batch, tokens, heads, width) = (pick(size, 2, 32), pick(size, 256, 512), 8, 64);
    let side = pick(size, 512, 4096);
    let chain = [floats(2, &[side, side]), floats(1, &[side, 16])].concat();
    [
        Workload::new("einsum", Op::Einsum, floats(2, &[batch, tokens, heads, width]))
            .multiplying(batch * heads * tokens * tokens * width),
        Workload::new("einsum_chain", Op::EinsumChain, chain).multiplying(2 * side * side * 16),
    ]
}

/// Each for one large matrix, and for a batch of 4 × 4 ones. Burn has no `solve`, so `lu` stands in for it there.
pub fn factorisations(size: Size) -> Vec<Workload> {
    let (side, spectrum, batch) =
        (pick(size, 1024, 2048), pick(size, 256, 512), 10_000 * pick(size, 1, MATRIX_BATCHES));
    let both = [("", [1, side, side], [1, spectrum, spectrum]), ("_batch", [batch, 4, 4], [batch, 4, 4])];
    let workloads = both.into_iter().flat_map(|(suffix, square @ [count, side, _], general)| {
        let system = [Input::pivoted(&square), Input::floats(&[count, side, 1])];
        [
            Workload { is_compared: false, ..Workload::new(&format!("solve{suffix}"), Op::Solve, system) },
            Workload::new(&format!("lu{suffix}"), Op::Lu, [Input::pivoted(&square)]),
            Workload::new(&format!("svd{suffix}"), Op::Svd, floats(1, &general)),
        ]
    });
    workloads.collect()
}
