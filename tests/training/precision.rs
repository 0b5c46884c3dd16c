//! `autocast` and the loss scaler.

use wspore::nn::loss::{self, CrossEntropyOptions, Reduction};
use wspore::nn::{Cell, Embedding, LayerNorm, Linear, Module, MultiheadAttention, Sequential};
use wspore::optim::{Adam, LossScaler, Optimizer};
use wspore::{Combine, DType, Device, ErrorKind, Generator, Result, Tensor};
use wspore::{autocast, custom_vjp, grad, jit, recompute, tensor, vjp, vmap};

use crate::{MODES, assert_close, assert_matches, expected, load_expected, numbers, random};

const WIDTH: usize = 32;
const VOCABULARY: usize = 64;

fn transformer(random: &Generator) -> Result<Sequential> {
    struct Residual(Sequential);

    impl Module for Residual {
        fn visit(&self, visitor: &mut wspore::nn::Visitor) {
            self.0.visit(visitor);
        }
    }

    impl Cell for Residual {
        type Output = Tensor;

        fn construct(&self, x: &Tensor) -> Result<Tensor> {
            x + self.0.construct(x)
        }
    }

    let normed = || LayerNorm::new([WIDTH], random.device()).map(|norm| Sequential::new().then(norm));
    let mut net = Sequential::new().then(Embedding::new(VOCABULARY, WIDTH, random)?);
    for _ in 0..2 {
        let attention = normed()?.then(MultiheadAttention::new(WIDTH, 2, random)?.causal(true));
        let widened = normed()?.then(Linear::new(WIDTH, 4 * WIDTH, random)?).map(Tensor::gelu);
        net = net.then(Residual(attention)).then(Residual(widened.then(Linear::new(4 * WIDTH, WIDTH, random)?)));
    }
    Ok(net.then(normed()?).then(Linear::new(WIDTH, VOCABULARY, random)?))
}

/// The first and last loss of learning to count, with noise, and the bytes that a forward pass saves.
fn train_transformer(dtype: DType) -> Result<([f32; 2], u64)> {
    let random = random();
    let (device, net) = (random.device(), transformer(&random)?);
    let (optimizer, scaler) = (Optimizer::new(&net, Adam::new(0.01))?, LossScaler::new(device)?);
    let loss = |net: &Sequential, sequences: usize| {
        let tokens = random.integers([sequences, 16], 0..VOCABULARY as i128, DType::I32)?;
        let next = (&tokens + random.integers([sequences, 16], 1..3, DType::I32))?.rem(VOCABULARY)?;
        autocast(dtype, || {
            loss::cross_entropy(&net.construct(&tokens)?, &next, CrossEntropyOptions::default().axis(-1))
        })
    };
    let step = jit(|()| {
        let (loss, gradients) = scaler.value_and_grad(&net, |net| loss(net, 8))?;
        scaler.step(&optimizer, &gradients).map(|()| loss)
    });
    let step = step.strict(true);
    let losses = (0..25).map(|_| step.call(())?.item::<f32>()).collect::<Result<Vec<_>>>()?;
    assert_eq!((device.counters().recordings, device.counters().replays), (1, 24));

    let (before, mut saved) = (device.counters().live_bytes, 0);
    net.value_and_grad(|net| loss(net, 32).inspect(|_| saved = device.counters().live_bytes - before))?;
    Ok(([losses[0], losses[24]], saved))
}

#[test]
fn a_transformer_learns_as_well_in_f16_and_saves_far_less() -> Result<()> {
    let (([first, full], full_bytes), ([_, half], half_bytes)) =
        (train_transformer(DType::F32)?, train_transformer(DType::F16)?);
    println!("losses {full} and {half}, from {first}; {full_bytes} and {half_bytes} bytes saved");
    assert!(full < first / 3.0 && full != half && (half / full - 1.0).abs() <= 0.02);
    assert!(half_bytes as f64 <= 0.65 * full_bytes as f64);
    Ok(())
}

#[test]
fn an_overflow_changes_no_weight_or_count_and_the_scale_follows_pytorchs() -> Result<()> {
    let random = random();
    let [x, y] = ["fit.x", "fit.y"].map(|name| expected(name, random.device()).unwrap());
    for mode in MODES {
        let (net, scaler) = (Linear::new(3, 2, &random)?, LossScaler::starting_at(8.0, 2, random.device())?);
        load_expected("fit.", &net);
        let optimizer = Optimizer::new(&net, Adam::new(0.1))?;
        let step = jit(|(x, y, factor): (Tensor, Tensor, Tensor)| {
            let loss = |net: &Linear| loss::mse(&net.construct(&x)?, &y, Reduction::Mean)? * factor;
            scaler.step(&optimizer, &scaler.value_and_grad(&net, loss)?.1).map(|()| scaler.scale())
        });
        let (step, mut scales) = (step.mode(mode).strict(true), Vec::new());
        let state = || Vec::from_iter((&net, &optimizer).named_state().iter().map(|(_, one)| numbers(&one.value())));
        for (taken, factor) in (0..).zip([1.0, 1.0, 1.0, f32::INFINITY, f32::NAN, 1.0, 1.0, 1.0, 1.0, 1.0]) {
            let before = state();
            scales.push(step.call((x.at(taken, 0)?, y.at(taken, 0)?, Tensor::full([], factor, x.device())?))?);
            assert_eq!(state() == before, factor != 1.0);
        }
        assert_matches(&Tensor::stack(&scales, 0)?, "scaler.scales");
        assert_matches(&net.weight.value(), "fit.scaled.weight");
    }
    Ok(())
}

#[test]
fn scaling_keeps_a_gradient_that_f16_would_round_to_zero() -> Result<()> {
    let random = random();
    let (net, x) = (Linear::new(1, 1, &random)?, tensor!([[1f32]], random.device())?);
    let loss = |net: &Linear| autocast(DType::F16, || net.construct(&x)?.sum(..)? * 1e-8);
    let slope = |gradients: wspore::nn::Gradients| numbers(gradients.get(&net.weight).unwrap())[0] * 1e8;
    assert_eq!(slope(net.value_and_grad(loss)?.1), 0.0);
    assert_close(&[slope(LossScaler::new(x.device())?.value_and_grad(&net, loss)?.1)], &[1.0], 1e-3);
    Ok(())
}

#[test]
fn products_narrow_sums_and_losses_widen_and_the_rest_take_the_widest() -> Result<()> {
    use DType::*;
    let x = Tensor::ones([2, 2], F32, &Device::host())?;
    let (half, rows) = (x.cast(F16)?, tensor!([0, 1], x.device())?);
    let results = autocast(BF16, || {
        let narrow = [x.matmul(&half)?, x.attention(&x, &half, Default::default())?, x.matmul(&x)?.tanh()?];
        let wide = [
            half.sum(0)?,
            loss::mse(&half, &half, Reduction::None)?,
            loss::cross_entropy(&half, &rows, Reduction::Mean)?,
            (&half + &x)?,
            (&half * x.cast(BF16))?,
            Tensor::concat(&[&half, &x], 0)?,
            half.scatter_nd(&rows.unsqueeze(1)?, &x, Combine::Add)?,
            Tensor::dynamic_stitch(&[&rows, &rows], &[&half, &x])?,
            autocast(F32, || x.matmul(&x))?,
        ];
        Ok((narrow.map(|x| x.dtype()), wide.map(|x| x.dtype()), rows.matmul(&rows)?.dtype()))
    })?;
    assert_eq!(results, ([BF16; 3], [F32; 9], I32));
    assert_eq!(
        [(&half + &x).err(), autocast(I8, || Ok(())).err()].map(|error| error.unwrap().kind()),
        [ErrorKind::DType; 2]
    );
    Ok(())
}

#[test]
fn autocast_nests_with_every_transform_in_either_order() -> Result<()> {
    type Function<'a> = &'a dyn Fn(Tensor) -> Result<Tensor>;
    let x = tensor!([[0.1f32, 0.7], [0.3, -0.9]], &Device::host())?;
    let f = |x: Tensor| x.matmul(&x)?.sin()? + &x;
    let transforms: [fn(Function, Tensor) -> Result<Tensor>; 5] = [
        |f, x| grad(f)(x),
        |f, x| grad(grad(f))(x),
        |f, x| vmap(f)(x),
        |f, x| grad(|x| recompute(f, x))(x),
        |f, x| jit(f).call(x),
    ];
    for transform in transforms {
        let inside = numbers(&transform(&|x| autocast(DType::BF16, || f(x)), x.clone())?);
        let exact = numbers(&transform(&f, x.clone())?);
        assert_eq!(numbers(&autocast(DType::BF16, || transform(&f, x.clone()))?), inside);
        assert_ne!(inside, exact);
        assert_close(&inside, &exact, 0.03);
    }

    let square = |x| custom_vjp(|x: Tensor| x.matmul(&x), |x, _, seed: Tensor| seed.matmul(&x), x);
    let (y, pullback) = vjp(|x| autocast(DType::F16, || square(x)), x.clone())?;
    assert_eq!(pullback.call(&y)?.dtype(), DType::F32);

    let compiled = jit(|x: Tensor| x.matmul(&x));
    for dtype in [DType::F16, DType::F32, DType::BF16].repeat(2) {
        assert_eq!(autocast(dtype, || compiled.call(x.clone()))?.dtype(), dtype);
    }
    Ok(())
}
