//! Draws by weight, from masks and of candidates. Seeds are fixed, so no test here fails by chance.

use std::collections::HashSet;

use wspore::Replacement::{With, Without};
use wspore::{CandidateOptions, DType, Device, ErrorKind, Generator, Result, Tensor, jit, tensor};

use crate::random::assert_fits;
use crate::{assert_close, assert_refused, device, floats, has_adapter, vector};

const INF: f32 = f32::INFINITY;

fn classes(drawn: &Tensor) -> Result<Vec<usize>> {
    Ok(drawn.to_vec::<i32>()?.into_iter().map(|class| class as usize).collect())
}

#[test]
fn each_row_is_drawn_by_its_own_weights_however_large() -> Result<()> {
    let generator = Generator::new(1, &device())?;
    let weights = tensor!([[1f32, 2.0, 0.0, 5.0], [3e38, 1.5e38, 0.0, 1.5e38]], generator.device())?;
    for drawn in [generator.multinomial(&weights, 20_000, With)?, generator.categorical(&weights.log()?, 20_000, With)?]
    {
        for (row, shares) in classes(&drawn)?.chunks(20_000).zip([[0.125, 0.25, 0.625], [0.5, 0.25, 0.25]]) {
            assert!(!row.contains(&2));
            assert_fits(row.iter().map(|&class| class.min(2)), &shares);
        }
    }
    Ok(())
}

#[test]
fn draws_without_replacement_come_in_the_order_of_successive_ones() -> Result<()> {
    let generator = Generator::new(2, &device())?;
    let (shares, weights) = ([0.125, 0.25, 0.625], vector([1.0, 2.0, 5.0, 0.0], generator.device()));
    let pairs = Vec::from_iter((0..9).map(|at| [at / 3, at % 3]).filter(|[first, second]| first != second));
    let chances =
        Vec::from_iter(pairs.iter().map(|&[first, second]| shares[first] * shares[second] / (1.0 - shares[first])));
    let drawn = classes(&generator.multinomial(&weights.broadcast_to([10_000, 4])?, 2, Without)?)?;
    assert_fits(drawn.chunks(2).map(|pair| pairs.iter().position(|known| known == pair).unwrap()), &chances);
    Ok(())
}

#[test]
fn many_draws_from_many_classes_skip_every_zero_and_hold_no_table_of_both() -> Result<()> {
    const COUNT: usize = 100_000;
    let generator = Generator::new(3, &device())?;
    // A sum in f32 would stand still after the first weight.
    let weight = |class: usize| if class == 0 { 5e7 } else { (class % 2) as f32 };
    let weights = Tensor::new([COUNT], Vec::from_iter((0..COUNT).map(weight)), generator.device())?;
    let drawn = classes(&generator.multinomial(&weights, COUNT, With)?)?;
    assert!(drawn.iter().all(|&class| weight(class) > 0.0));
    assert_fits(drawn.iter().map(|class| class.div_ceil(COUNT / 2)), &[1000.0 / 1001.0, 0.5 / 1001.0, 0.5 / 1001.0]);
    assert!(generator.device().counters().peak_bytes < 100 * COUNT as u64);
    Ok(())
}

#[test]
fn a_replay_draws_afresh_what_eager_calls_would() -> Result<()> {
    let device = device();
    let (eager, compiled) = (Generator::new(4, &device)?, Generator::new(4, &device)?);
    let draw = |generator: &Generator, x: &Tensor| generator.multinomial(x, 8, With);
    let replayed = jit(|x: Tensor| draw(&compiled, &x)).strict(true);
    for weights in [[1.0, 1.0, 1.0], [0.0, 1.0, 2.0], [0.0, 1.0, 2.0]].map(|weights| vector(weights, &device)) {
        assert_eq!(classes(&replayed.call(weights.clone())?)?, classes(&draw(&eager, &weights)?)?);
    }
    assert_refused(classes(&replayed.call(vector([0.0; 3], &device))?), ErrorKind::Argument, "multinomial", "all zero");
    Ok(())
}

#[test]
fn weights_that_allow_no_draw_are_errors() -> Result<()> {
    let generator = Generator::new(5, &device())?;
    let rows = |row: [f32; 2]| tensor!([[1.0, 1.0], row], generator.device());
    for bad in [[0.0, 0.0], [-1.0, 2.0], [f32::NAN, 1.0], [INF, 1.0]] {
        assert_refused(
            classes(&generator.multinomial(&rows(bad)?, 1, With)?),
            ErrorKind::Argument,
            "multinomial",
            "row 1",
        );
        assert_refused(
            classes(&generator.multinomial(&rows(bad)?, 1, Without)?),
            ErrorKind::Argument,
            "multinomial",
            "row 1",
        );
    }
    for bad in [[-INF, -INF], [f32::NAN, 1.0], [INF, 1.0]] {
        assert_refused(
            classes(&generator.categorical(&rows(bad)?, 1, With)?),
            ErrorKind::Argument,
            "categorical",
            "row 1",
        );
    }
    let x = rows([1.0, 0.0])?;
    assert_refused(classes(&generator.multinomial(&x, 2, Without)?), ErrorKind::Argument, "multinomial", "fewer");
    assert_refused(generator.multinomial(&x, 3, Without), ErrorKind::Argument, "multinomial", "2 classes");
    assert_refused(generator.multinomial(&x, usize::MAX, With), ErrorKind::Limit, "multinomial", "limit");
    assert_refused(generator.categorical(&x.narrow(..0, 1)?, 1, With), ErrorKind::Shape, "categorical", "no classes");
    assert_refused(generator.categorical(&x.cast(DType::I32)?, 1, With), ErrorKind::DType, "categorical", "i32");
    assert_refused(generator.choice_with_mask(&x, 1), ErrorKind::DType, "choice_with_mask", "bool");
    for replacement in [With, Without] {
        assert_eq!(classes(&generator.multinomial(&x, 0, replacement)?)?, [0; 0]);
    }
    if has_adapter(generator.device()) {
        let elsewhere = x.to_device(&Device::host())?;
        assert_refused(generator.multinomial(&elsewhere, 1, With), ErrorKind::Device, "multinomial", "device");
    }
    Ok(())
}

#[test]
fn a_choice_with_a_mask_is_even_among_distinct_true_places() -> Result<()> {
    let generator = Generator::new(6, &device())?;
    let is_true = |at: usize| at % 3 == 1;
    let mask = Tensor::new([10, 30, 40], Vec::from_iter((0..12_000).map(is_true)), generator.device())?;
    for (count, real) in [(1000, 1000), (12_001, 4000)] {
        let (places, found) = generator.choice_with_mask(&mask, count)?;
        assert_eq!(found.to_vec::<bool>()?, Vec::from_iter((0..count).map(|at| at < real)));
        let places = Vec::from_iter(classes(&places)?.chunks(3).map(|at| at[0] * 1200 + at[1] * 40 + at[2]));
        assert!(places[..real].iter().all(|&at| is_true(at)) && places[real..].iter().all(|&at| at == 0));
        assert_eq!(HashSet::<_>::from_iter(&places[..real]).len(), real);
        assert_fits(places[..500].iter().map(|at| at / 1200), &[0.1; 10]);
    }
    let (places, found) = generator.choice_with_mask(&Tensor::full([], true, generator.device())?, 2)?;
    assert_eq!((places.shape(), found.to_vec::<bool>()?), (&[2, 0][..], vec![true, false]));
    Ok(())
}

#[test]
fn log_uniform_candidates_follow_zipf_to_the_last_bit_of_the_last_class() -> Result<()> {
    const CLASSES: usize = (1 << 30) - 1;
    let generator = Generator::new(7, &device())?;
    let labels = tensor!([0, 3, 9], generator.device())?;
    let drawn = generator.candidates(&labels, 30_000, CandidateOptions::log_uniform(CLASSES).unique(false))?;
    let drawn = classes(&drawn.classes)?;
    assert_fits(drawn.iter().map(|class| (class + 1).ilog2() as usize), &[1.0 / 30.0; 30]);
    assert_fits(drawn.iter().filter(|&&class| class > 1 << 26).map(|class| class % 8), &[0.125; 8]);
    // From MindSpore's LogUniformCandidateSampler.
    let few = generator.candidates(&labels, 4, CandidateOptions::log_uniform(10).unique(false))?;
    assert_close(&few.true_expected, &vector([1.156_259_3, 0.372_232_3, 0.158_989_7], generator.device()), "counts");
    let uniform = generator.candidates(&labels, 4, CandidateOptions::uniform(10).unique(false))?;
    assert_eq!((floats(&uniform.true_expected), floats(&uniform.expected)), (vec![0.4; 3], vec![0.4; 4]));
    Ok(())
}

#[test]
fn unique_candidates_turn_up_as_often_as_expected() -> Result<()> {
    const ROUNDS: usize = 300;
    let generator = Generator::new(8, &Device::host())?;
    let all = |count: usize| Tensor::arange(0, count as i32, 1, generator.device());
    // The first is drawn from a list of every class, and the second by rejection.
    for total in [30, 2000] {
        let options = CandidateOptions::log_uniform(total);
        let expected = floats(&generator.candidates(&all(total)?, 10, options)?.true_expected);
        assert!((expected.iter().sum::<f32>() - 10.0).abs() < 0.01);
        let mut seen = Vec::new();
        for _ in 0..ROUNDS {
            let drawn = classes(&generator.candidates(&all(0)?, 10, options)?.classes)?;
            assert_eq!(HashSet::<_>::from_iter(&drawn).len(), 10);
            seen.extend(drawn.into_iter().map(|class| class.min(8)));
        }
        let mut shares = [0.0; 9];
        expected.iter().enumerate().for_each(|(class, &count)| shares[class.min(8)] += f64::from(count) / 10.0);
        assert_fits(seen, &shares);
    }
    Ok(())
}

#[test]
fn unique_candidates_avoid_the_true_classes_at_a_cost_that_ignores_the_others() -> Result<()> {
    let generator = Generator::new(9, &device())?;
    let labels = tensor!([[1], [0], [1]], generator.device())?;
    let draw = |count, options: CandidateOptions| {
        classes(&generator.candidates(&labels, count, options.avoid_true_classes(true))?.classes)
    };
    for prior in [CandidateOptions::uniform, CandidateOptions::log_uniform] {
        assert_eq!(HashSet::from_iter(draw(3, prior(5))?), HashSet::from([2, 3, 4]));
        assert_refused(draw(4, prior(5)), ErrorKind::Argument, "candidates", "fewer");
        let many = HashSet::<_>::from_iter(draw(500, prior(i32::MAX as usize))?);
        assert!(many.len() == 500 && !many.contains(&0) && !many.contains(&1));
    }
    assert!(generator.device().counters().peak_bytes < 1 << 20);
    Ok(())
}

#[test]
fn candidates_that_cannot_be_drawn_are_errors() -> Result<()> {
    let generator = Generator::new(10, &device())?;
    let (labels, uniform) = (tensor!([4], generator.device())?, CandidateOptions::uniform);
    let draw = |count, options| generator.candidates(&labels, count, options);
    assert_refused(draw(0, uniform(0)), ErrorKind::Argument, "candidates", "no classes");
    assert_refused(draw(6, uniform(5)), ErrorKind::Argument, "candidates", "more than");
    assert_refused(draw(1, uniform(usize::MAX)), ErrorKind::Limit, "candidates", "limit");
    assert_refused(
        draw(1, uniform(5).unique(false).avoid_true_classes(true)),
        ErrorKind::Argument,
        "candidates",
        "unique",
    );
    assert_refused(draw(1, uniform(4))?.true_expected.to_vec::<f32>(), ErrorKind::Index, "candidates", "index 4");
    let one = draw(3, CandidateOptions::log_uniform(5))?;
    assert_eq!(floats(&generator.candidates(&one.classes, 5, CandidateOptions::log_uniform(5))?.expected), [1.0; 5]);
    Ok(())
}
