//! The generator: its stream, its state and its distributions. Seeds are fixed, so no test here fails by chance.

use std::collections::HashSet;

use wspore::{DType, Device, ErrorKind, Generator, Result, Tensor, bf16, f16, jit};

use crate::{device, has_adapter};

const SAMPLES: usize = 200_000;

/// The stream's own 64-bit blocks.
fn blocks(generator: &Generator, count: usize) -> Result<Vec<u64>> {
    generator.integers([count], 0..1i128 << 64, DType::U64)?.to_vec()
}

/// Pearson's test that `bins` fall into each bin with these probabilities, at about one in a million.
pub fn assert_fits(bins: impl IntoIterator<Item = usize>, probabilities: &[f64]) {
    let mut counts = vec![0.0; probabilities.len()];
    bins.into_iter().for_each(|bin| counts[bin] += 1.0);
    let (total, freedom) = (counts.iter().sum::<f64>(), probabilities.len() as f64 - 1.0);
    let statistic: f64 =
        counts.iter().zip(probabilities).map(|(count, p)| (count - total * p).powi(2) / (total * p)).sum();
    assert!(statistic < freedom + 7.5 * freedom.sqrt() + 15.0, "χ² is {statistic} for counts {counts:?}");
}

/// Tests standard normal values between `edges`, against the density integrated by the midpoint rule.
fn assert_normal(values: impl Iterator<Item = f32>, edges: &[f32]) {
    let mass = |pair: &[f32]| {
        let width = f64::from(pair[1] - pair[0]) / 1000.0;
        (0..1000).map(|k| (-(f64::from(pair[0]) + (f64::from(k) + 0.5) * width).powi(2) / 2.0).exp() * width).sum()
    };
    let masses: Vec<f64> = edges.windows(2).map(mass).collect();
    let probabilities: Vec<_> = masses.iter().map(|mass| mass / masses.iter().sum::<f64>()).collect();
    assert_fits(values.map(|value| edges.partition_point(|&edge| edge <= value) - 1), &probabilities);
}

#[test]
fn the_stream_is_threefry_by_the_known_answers_of_random123() -> Result<()> {
    let answers = [
        ([0, 0], 0x99ba4efe_6b200159),
        ([u64::MAX, u64::MAX], 0xbb002be7_1cb996fc),
        ([0x03707344_13198a2e, 0x85a308d3_243f6a88], 0x483df7a0_c4923a9c),
    ];
    for device in [device(), Device::host()] {
        let generator = Generator::new(0, &device)?;
        for (state, answer) in answers {
            generator.state().assign(&Tensor::new([2], state, &device)?)?;
            assert_eq!(blocks(&generator, 1)?, [answer]);
        }
    }
    Ok(())
}

#[test]
fn a_saved_state_resumes_the_stream_and_clones_share_it() -> Result<()> {
    let device = device();
    let whole = blocks(&Generator::new(5, &device)?, 9)?;
    let (generator, resumed) = (Generator::new(5, &device)?, Generator::new(6, &device)?);
    assert_eq!([blocks(&generator, 2)?, blocks(&generator.clone(), 3)?].concat(), whole[..5]);
    resumed.state().assign(&generator.state().value())?;
    assert_eq!(blocks(&resumed, 4)?, whole[5..]);
    assert!(!generator.state().is_trainable());
    Ok(())
}

#[test]
fn replays_draw_what_eager_calls_would_in_fused_dispatches() -> Result<()> {
    let device = device();
    let (eager, recorded) = (Generator::new(3, &device)?, Generator::new(3, &device)?);
    let noisy = |generator: &Generator, x: Tensor| generator.integers([64], -50..50, DType::I32)? * 2 + &x;
    let compiled = jit(|x: Tensor| noisy(&recorded, noisy(&recorded, x)?));
    let (x, mut seen) = (Tensor::arange(0, 64, 1, &device)?, HashSet::new());
    for call in 0..4 {
        let before = device.counters().dispatches;
        let got = compiled.call(x.clone())?.to_vec::<i32>()?;
        // One for the values, and one to advance the counter past each draw.
        assert!(call == 0 || !has_adapter(&device) || device.counters().dispatches - before <= 3);
        assert_eq!(got, noisy(&eager, noisy(&eager, x.clone())?)?.to_vec::<i32>()?);
        assert!(seen.insert(got));
    }
    assert_eq!(device.counters().replays, 3);
    Ok(())
}

#[test]
fn threads_never_draw_the_same_numbers() -> Result<()> {
    let generator = Generator::new(1, &device())?;
    let draws = || (0..25).map(|_| blocks(&generator, 4)).collect::<Result<Vec<_>>>();
    let drawn = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(draws)).map(|thread| thread.join().unwrap()));
    let drawn = drawn.into_iter().collect::<Result<Vec<_>>>()?.concat().concat();
    assert_eq!(drawn.iter().collect::<HashSet<_>>().len(), 400);
    Ok(())
}

#[test]
fn uniform_draws_are_even_and_independent_of_their_neighbours() -> Result<()> {
    let values = Generator::new(11, &device())?.uniform([SAMPLES], -3.0..5.0, DType::F32)?.to_vec::<f32>()?;
    let bin = |value: f32| (value.floor() + 3.0) as usize;
    assert_fits(values.chunks(2).map(|pair| 8 * bin(pair[0]) + bin(pair[1])), &[1.0 / 64.0; 64]);
    Ok(())
}

#[test]
fn rounding_never_takes_a_uniform_draw_out_of_its_range() -> Result<()> {
    let generator = Generator::new(12, &device())?;
    for range in [0.0..1.0, -1.001..-0.97, -0.3..0.0, 1e4..1e6] {
        let draw = |dtype| generator.uniform([20_000], range.clone(), dtype);
        assert!(draw(DType::F16)?.to_vec::<f16>()?.iter().all(|x| range.contains(&x.to_f32())), "{range:?}");
        assert!(draw(DType::BF16)?.to_vec::<bf16>()?.iter().all(|x| range.contains(&x.to_f32())), "{range:?}");
    }
    assert_eq!(generator.uniform([9], 1.0..1f32.next_up(), DType::F32)?.to_vec::<f32>()?, [1.0; 9]);
    Ok(())
}

#[test]
fn normal_draws_follow_the_density_into_the_tails() -> Result<()> {
    let generator = Generator::new(13, &device())?;
    let standard = |x: Tensor| Ok::<_, wspore::Error>(x.to_vec::<f32>()?.into_iter().map(|x| (x - 1.0) / 2.0));
    let edges = |most: i32| (-most..=most).map(|k| k as f32 / 4.0).collect::<Vec<_>>();
    let values = standard(generator.normal([SAMPLES], 1.0, 2.0, DType::F32)?)?;
    assert_normal(values, &[vec![-6.0], edges(15), vec![6.0]].concat());
    assert_normal(standard(generator.truncated_normal([SAMPLES], 1.0, 2.0, DType::F32)?)?, &edges(8));
    Ok(())
}

#[test]
fn integers_are_unbiased_even_over_three_quarters_of_64_bits() -> Result<()> {
    let generator = Generator::new(14, &device())?;
    let dice = generator.integers([SAMPLES], -3..4, DType::I8)?.to_vec::<i8>()?;
    assert_fits(dice.into_iter().map(|die| (die + 3) as usize), &[1.0 / 7.0; 7]);
    // Scaling alone would favour multiples of three here, and a remainder the lowest third.
    let wide = generator.integers([SAMPLES], 0..3u64 << 62, DType::U64)?.to_vec::<u64>()?;
    assert_fits(wide.into_iter().map(|value| (3 * (value >> 62) + value % 3) as usize), &[1.0 / 9.0; 9]);
    Ok(())
}

#[test]
fn bernoulli_draws_are_true_as_often_as_asked() -> Result<()> {
    let generator = Generator::new(15, &device())?;
    let draw = |p| generator.bernoulli([SAMPLES], p)?.to_vec::<bool>();
    assert_fits(draw(0.1)?.into_iter().map(usize::from), &[0.9, 0.1]);
    assert!(!draw(0.0)?.contains(&true) && !draw(1.0)?.contains(&false));
    Ok(())
}

#[test]
fn every_order_of_a_permutation_is_as_likely() -> Result<()> {
    let generator = Generator::new(17, &device())?;
    let order = generator.permutation(60_000)?.to_vec::<i32>()?;
    assert_eq!(order.iter().copied().collect::<HashSet<_>>(), (0..60_000).collect());
    // In a fair shuffle each three neighbours are in any of their six orders alike.
    let pattern = |x: &[i32]| 2 * (usize::from(x[0] > x[1]) + usize::from(x[0] > x[2])) + usize::from(x[1] > x[2]);
    assert_fits(order.chunks(3).map(pattern), &[1.0 / 6.0; 6]);
    assert!(generator.permutation(0)?.is_empty());
    Ok(())
}

#[test]
fn a_refused_draw_names_itself_and_leaves_the_state_alone() -> Result<()> {
    let generator = Generator::new(16, &device())?;
    let failures = [
        ("uniform", ErrorKind::Argument, generator.uniform([1], 1.0..1.0, DType::F32)),
        ("uniform", ErrorKind::Argument, generator.uniform([1], f32::NAN..f32::INFINITY, DType::F16)),
        ("uniform", ErrorKind::Argument, generator.uniform([1], 1.001..1.002, DType::BF16)),
        ("uniform", ErrorKind::DType, generator.uniform([1], 0.0..1.0, DType::F64)),
        ("normal", ErrorKind::Argument, generator.normal([1], 0.0, -1.0, DType::F32)),
        ("normal", ErrorKind::Limit, generator.normal([usize::MAX], 0.0, 1.0, DType::F32)),
        ("truncated_normal", ErrorKind::DType, generator.truncated_normal([1], 0.0, 1.0, DType::I32)),
        ("integers", ErrorKind::Argument, generator.integers([1], 0..257, DType::U8)),
        ("integers", ErrorKind::Argument, generator.integers([1], i128::MIN..i128::MAX, DType::I64)),
        ("integers", ErrorKind::DType, generator.integers([1], 0..2, DType::F32)),
        ("permutation", ErrorKind::Limit, generator.permutation(usize::MAX)),
        ("bernoulli", ErrorKind::Argument, generator.bernoulli([1], f32::NAN)),
    ];
    for (op, kind, result) in failures {
        let error = result.expect_err(op);
        assert_eq!((error.op(), error.kind()), (op, kind), "{error}");
    }
    assert_eq!(generator.state().value().to_vec::<u64>()?, [16, 0]);
    Ok(())
}
