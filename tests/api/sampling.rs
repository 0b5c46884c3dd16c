//! The sampler's distributions and state. Seeds are fixed, so no test here fails by chance.

use wspore::nn::{Sampler, SamplingOptions};
use wspore::{DType, Device, ErrorKind, Generator, Result, Tensor, jit};

use crate::random::assert_fits;
use crate::{can_profile, device};

const PROBABILITIES: [f32; 6] = [0.1, 0.4, 0.0, 0.05, 0.3, 0.15];
const DRAWS: usize = 20_000;

fn options() -> SamplingOptions {
    SamplingOptions::default()
}

#[test]
fn frequencies_follow_each_option() -> Result<()> {
    let device = device();
    let logits = (Tensor::new([6], PROBABILITIES, &device)?.log()? + 2.0)?.broadcast_to([DRAWS, 6])?;
    let penalised = |logit: f64| (if logit > 0.0 { logit / 2.0 } else { logit * 2.0 } - 2.0).exp();
    let cases: [(_, [f64; 6]); 8] = [
        (options(), PROBABILITIES.map(f64::from)),
        (options().temperature(0.5), PROBABILITIES.map(|p| f64::from(p * p))),
        (options().top_k(3), [0.0, 0.4, 0.0, 0.0, 0.3, 0.15]),
        (options().top_p(0.9), [0.1, 0.4, 0.0, 0.0, 0.3, 0.15]),
        (options().min_p(0.3), [0.0, 0.4, 0.0, 0.0, 0.3, 0.15]),
        // Top-p counts within the top k, where the first two have 0.82.
        (options().top_k(3).top_p(0.8), [0.0, 0.4, 0.0, 0.0, 0.3, 0.0]),
        (options().top_p(0.0).top_k(99), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
        (
            options().repetition_penalty(2.0),
            [penalised(0.1f64.ln() + 2.0), penalised(0.4f64.ln() + 2.0), 0.0, 0.05, 0.3, 0.15],
        ),
    ];
    for (options, weights) in cases {
        let sampler = Sampler::new([DRAWS, 6], options, &Generator::new(1, &device)?)?;
        sampler.observe(&Tensor::new([3], [0, 1, 1], &device)?.broadcast_to([DRAWS, 3])?)?;
        let kept: Vec<_> = (0..6).filter(|&token| weights[token] > 0.0).collect();
        let bin =
            |token: i32| kept.binary_search(&(token as usize)).unwrap_or_else(|_| panic!("{options:?} drew {token}"));
        let probabilities: Vec<_> = kept.iter().map(|&token| weights[token] / weights.iter().sum::<f64>()).collect();
        assert_fits(sampler.sample(&logits)?.to_vec::<i32>()?.into_iter().map(bin), &probabilities);
    }
    Ok(())
}

#[test]
fn a_seed_repeats_compiled_or_not_and_on_the_host() -> Result<()> {
    let all = options().temperature(1.3).top_k(40).top_p(0.95).min_p(0.01).repetition_penalty(1.2);
    let tokens = |seed, is_compiled: bool, device: &Device| {
        let logits = Generator::new(0, device)?.normal([1, 5000], 0.0, 2.0, DType::F32)?;
        let sampler = Sampler::new([1, 5000], all, &Generator::new(seed, device)?)?;
        let step = jit(|logits: Tensor| sampler.sample(&logits));
        let draw = |_| if is_compiled { step.call(logits.clone()) } else { sampler.sample(&logits) }?.item::<i32>();
        let replays = device.counters().replays;
        let tokens = (0..12).map(draw).collect::<Result<Vec<_>>>();
        assert!(!is_compiled || device.counters().replays > replays);
        tokens
    };
    let (device, first) = (device(), tokens(1, false, &Device::host())?);
    assert_eq!(tokens(1, false, &device)?, first);
    assert_eq!(tokens(1, true, &device)?, first);
    assert_ne!(tokens(2, true, &device)?, first);
    Ok(())
}

#[test]
fn greedy_tokens_are_penalised_until_cleared() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let logits = Tensor::new([1, 3], [3f32, 4.0, 2.5], random.device())?.cast(DType::BF16)?;
    for temperature in [0.0, 1e-30] {
        let sampler = Sampler::new([1, 3], options().temperature(temperature).repetition_penalty(2.0), &random)?;
        let draw = |count| (0..count).map(|_| sampler.sample(&logits)?.item::<i32>()).collect::<Result<Vec<_>>>();
        assert_eq!(draw(4)?, [1, 0, 2, 1]);
        sampler.clear()?;
        assert_eq!(draw(2)?, [1, 0]);
    }
    Ok(())
}

#[test]
fn options_out_of_range_are_refused() -> Result<()> {
    let (random, usual) = (Generator::new(0, &device())?, options());
    let bad = [
        usual.temperature(-1.0),
        usual.temperature(f32::NAN),
        usual.top_p(1.5),
        usual.min_p(-0.1),
        usual.repetition_penalty(0.0),
    ];
    for options in bad {
        assert_eq!(Sampler::new([1, 4], options, &random).unwrap_err().kind(), ErrorKind::Argument, "{options:?}");
    }
    Ok(())
}

#[test]
fn top_k_of_a_vocabulary_sorts_only_candidates() -> Result<()> {
    let device = device();
    let logits = Generator::new(0, &device)?.normal([1, 151_936], 0.0, 1.0, DType::BF16)?;
    let order = logits.to_device(&Device::host())?.top_k(1000, 1)?.1.to_vec::<i32>()?;
    for k in [1, 50, 1000] {
        assert_eq!(logits.top_k(k, 1)?.1.to_vec::<i32>()?, order[..k]);
    }
    if can_profile(&device) {
        let profile = device.profile(|| logits.top_k(50, 1))?.1.to_string();
        assert!(profile.contains("rank_keys") && !profile.contains("count_"), "{profile}");
    }
    Ok(())
}
