//! `with_dtype`, `uninitialized` and `copy_state`.

use wspore::io::{Checkpoint, LoadOptions, load_weights, save_weights};
use wspore::nn::{self, Cell, Initializer, Linear, Module, Sequential, State, copy_state, uninitialized, with_dtype};
use wspore::optim::{Adam, Optimizer};
use wspore::{ConvOptions, DType, Device, ErrorKind, Generator, Parameter, Result, Tensor, jit};

use crate::{numbers, random};

/// Every layer that has parameters.
struct Zoo {
    embedding: nn::Embedding,
    sequence: Sequential,
    recurrent: (nn::Lstm, nn::Gru),
    attention: nn::MultiheadAttention,
    image: Sequential,
}

wspore::module!(Zoo { embedding, sequence, recurrent, attention, image });

impl Zoo {
    fn new(random: &Generator) -> Result<Self> {
        let (device, conv, recurrent) = (random.device(), ConvOptions::default(), nn::RecurrentOptions::default());
        Ok(Self {
            embedding: nn::Embedding::new(8, 4, random)?,
            sequence: Sequential::new()
                .then(nn::LayerNorm::new([4], device)?)
                .then(Linear::new(4, 4, random)?)
                .then(nn::RmsNorm::new([4], device)?)
                .then(nn::Conv1d::new(3, 3, 1, conv, random)?),
            recurrent: (nn::Lstm::new(4, 4, recurrent, random)?, nn::Gru::new(4, 4, recurrent, random)?),
            attention: nn::MultiheadAttention::new(4, 2, random)?.causal(true).rotary(100.0),
            image: Sequential::new()
                .then(nn::Conv2d::new(3, 2, 1, conv, random)?)
                .then(nn::BatchNorm::new(2, device)?)
                .then(nn::ConvTranspose2d::new(2, 2, 2, conv, random)?)
                .then(nn::GroupNorm::new(1, 2, device)?),
        })
    }

    /// Each part's result, in train mode and then in eval mode.
    fn results(&self) -> Result<Vec<Tensor>> {
        let x = self.embedding.construct(&Tensor::arange(0, 6, 1, self.embedding.weight.device())?.reshape([2, 3])?)?;
        let mut results = vec![
            self.sequence.construct(&x)?,
            self.recurrent.0.construct(&x)?.0,
            self.recurrent.1.construct(&x)?.0,
            self.attention.construct(&x)?,
            self.attention.decode(&x, &self.attention.cache(2, 4)?)?,
        ];
        for training in [true, false] {
            self.set_training(training);
            results.push(self.image.construct(&x.reshape([2, 3, 2, 2])?)?);
        }
        Ok(results)
    }
}

#[test]
fn every_layer_runs_under_autocast_and_gives_f32_gradients() -> Result<()> {
    let zoo = Zoo::new(&Generator::new(0, &Device::host())?)?;
    let run = |dtype| {
        zoo.value_and_grad(|zoo| {
            let losses =
                wspore::autocast(dtype, || zoo.results())?.into_iter().map(|y| y.cast(DType::F32)?.sin()?.mean(..));
            Tensor::add_n(&losses.take(6).collect::<Result<Vec<_>>>()?)
        })
    };
    let ((full, exact), (half, rough)) = (run(DType::F32)?, run(DType::F16)?);
    assert_ne!(numbers(&half), numbers(&full));
    for ((_, exact), (_, rough)) in exact.iter().zip(rough.iter()) {
        assert_eq!(rough.dtype(), DType::F32);
        crate::assert_close(&numbers(rough), &numbers(exact), 0.01);
    }
    Ok(())
}

#[test]
fn every_layer_runs_in_sixteen_bits_as_it_does_in_f32_on_the_host() -> Result<()> {
    let random = random();
    for (dtype, tolerance) in [(DType::F16, 0.01), (DType::BF16, 0.08)] {
        let narrow = with_dtype(dtype, || Zoo::new(&random))?;
        assert!(narrow.parameters().iter().all(|parameter| parameter.dtype() == dtype));
        let state = narrow.named_state();
        let wide_state = state.iter().filter(|(_, part)| part.dtype() == DType::F32).map(|(name, _)| name);
        assert_eq!(Vec::from_iter(wide_state), ["image.1.running_mean", "image.1.running_var"]);

        let wide = uninitialized(|| Zoo::new(&Generator::new(0, &Device::host())?))?;
        copy_state(&narrow, &wide)?;
        for (part, (got, want)) in narrow.results()?.iter().zip(wide.results()?).enumerate() {
            assert_eq!((got.dtype(), got.shape()), (dtype, want.shape()));
            for (got, want) in numbers(got).into_iter().zip(numbers(&want)) {
                assert!((got - want).abs() < tolerance, "part {part} in {dtype}: {got}, not {want}");
            }
        }
    }
    Ok(())
}

#[test]
fn building_in_f16_holds_no_f32_copy() -> Result<()> {
    let random = random();
    with_dtype(DType::F16, || Linear::new(512, 512, &random))?;
    with_dtype(DType::F16, || nn::RmsNorm::new([512, 512], random.device()))?;
    assert!(random.device().counters().peak_bytes < 512 * 512 * 3);
    Ok(())
}

#[test]
fn an_uninitialized_model_draws_nothing_and_loads_within_its_own_size() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let build = |random: &Generator| Linear::new(500, 300, random);
    let pairs = [(DType::F32, DType::F16), (DType::F32, DType::BF16), (DType::BF16, DType::BF16)];
    for (stored, dtype) in pairs {
        let saved = with_dtype(stored, || build(&random()))?;
        save_weights(file.path(), &saved)?;

        let random = random();
        let before = random.device().counters();
        let net = with_dtype(dtype, || uninitialized(|| build(&random)))?;
        assert_eq!(random.device().counters(), before);
        load_weights(file.path(), &net, LoadOptions::default())?;
        let after = random.device().counters();
        assert_eq!((after.dispatches, after.peak_bytes), (before.dispatches, after.live_bytes));
        assert!(after.reserved_bytes < 500 * 300 * 5 / 2, "{after:?}");
        assert_eq!(net.weight.value().to_bytes()?, saved.weight.value().cast(dtype)?.to_bytes()?);

        uninitialized(|| Zoo::new(&random))?;
        assert_eq!(random.state().value().to_vec::<u64>()?, [0, 0]);
    }
    Ok(())
}

#[test]
fn every_use_of_a_parameter_that_was_never_loaded_is_an_error_that_names_it() -> Result<()> {
    let (random, folder) = (random(), tempfile::tempdir().unwrap());
    let (path, x) = (folder.path().join("net"), Tensor::full([2], 1f32, random.device())?);
    let net = (Linear::new(2, 2, &random)?, uninitialized(|| Linear::new(2, 2, &random))?);
    let (optimizer, weight) = (Optimizer::new(&net, Adam::new(0.1))?, || net.1.weight.value());
    let (_, gradients) = net.value_and_grad(|net| net.0.construct(&x)?.sum(..))?;
    let other = (Linear::new(2, 2, &random)?, Linear::new(2, 2, &random)?);
    let before = [&net.0, &other.0].map(|layer| numbers(&layer.weight.value()));
    let recorded = jit(|(a, b): (Tensor, Tensor)| a + b);
    recorded.call((other.0.weight.value(), other.1.weight.value()))?;
    let uses = [
        recorded.call((weight(), other.1.weight.value())).map(drop),
        net.1.construct(&x).map(drop),
        weight().to_vec::<f32>().map(drop),
        weight().to_device(&Device::host()).and_then(|moved| moved.to_bytes()).map(drop),
        Parameter::new(weight()).map(drop),
        save_weights(&path, &net),
        jit(|x: Tensor| net.1.construct(&x)).call(x.clone()).map(drop),
        net.value_and_grad(|net| net.1.construct(&x)?.sum(..)).map(drop),
        optimizer.step(&gradients),
        copy_state(&net, &other),
    ];
    for error in uses.map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Argument, "{error}");
        assert!(error.message().contains("parameter \"1.") && error.message().contains("uninitialized"), "{error}");
    }
    assert!(weight().to_string().contains("\"1.weight\" of f32[2, 2] is uninitialized"));
    assert_eq!([&net.0, &other.0].map(|layer| numbers(&layer.weight.value())), before);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    Checkpoint::new(&other, &Optimizer::new(&other, Adam::new(0.1))?, &random).save(&path)?;
    Checkpoint::new(&net, &optimizer, &random).load(&path)?;
    assert_eq!(numbers(&weight()), numbers(&other.1.weight.value()));
    optimizer.step(&gradients)
}

#[test]
fn a_compiled_function_may_give_a_parameter_its_first_value() -> Result<()> {
    let random = random();
    let layer = uninitialized(|| Linear::new(1, 1, &random))?;
    let set = jit(|x: Tensor| layer.weight.assign(&(x * 2.0)?));
    for value in [1f32, 2.0, 3.0] {
        set.call(Tensor::new([1, 1], [value], random.device())?)?;
        assert_eq!(layer.weight.value().item::<f32>()?, 2.0 * value);
    }
    Ok(())
}

#[test]
fn the_scopes_nest_stay_on_their_thread_and_end_with_a_panic() -> Result<()> {
    let random = random();
    let made = || {
        let parameter = Initializer::HeNormal.parameter([2, 2], DType::F32, &random)?;
        Ok((parameter.dtype(), parameter.value().to_bytes().is_ok()))
    };
    with_dtype(DType::F16, || {
        assert_eq!(uninitialized(|| with_dtype(DType::BF16, made))?, (DType::BF16, false));
        assert_eq!(
            uninitialized(|| std::thread::scope(|scope| scope.spawn(made).join().unwrap()))?,
            (DType::F32, true)
        );
        let panics = || uninitialized(|| with_dtype::<()>(DType::BF16, || panic!("on purpose")));
        assert!(std::panic::catch_unwind(panics).is_err());
        assert_eq!(made()?, (DType::F16, true));

        let (float, integer) = (Tensor::full([], 1.5f32, random.device())?, Tensor::full([], 1, random.device())?);
        let given = uninitialized(|| Parameter::new(float.clone()))?;
        assert_eq!((given.dtype(), numbers(&given.value())), (DType::F16, vec![1.5]));
        assert_eq!((State::new(float)?.dtype(), Parameter::new(integer)?.dtype()), (DType::F32, DType::I32));
        Ok(())
    })?;
    assert_eq!(made()?, (DType::F32, true));
    for dtype in [DType::I8, DType::F64] {
        assert_eq!(with_dtype(dtype, made).unwrap_err().kind(), ErrorKind::DType);
    }
    Ok(())
}

#[test]
fn a_copy_is_all_or_nothing_and_does_not_follow_its_source() -> Result<()> {
    let random = random();
    let pair = |outputs| Ok([Linear::new(2, 2, &random)?, Linear::new(2, outputs, &random)?.without_bias()]);
    let (from, to, misfit) = (pair(2)?, pair(2)?, pair(3)?);
    let before = numbers(&misfit[0].weight.value());
    let error = copy_state(&from, &misfit).unwrap_err();
    assert!(error.message().ends_with("misshapen: 1.weight is f32[2, 2], not f32[3, 2]"), "{error}");
    assert_eq!(numbers(&misfit[0].weight.value()), before);

    copy_state(&from, &to)?;
    let copied = numbers(&from[0].weight.value());
    let (_, gradients) = from.value_and_grad(|net| net[0].weight.value().sum(..))?;
    Optimizer::new(&from, Adam::new(0.1))?.step(&gradients)?;
    assert_ne!(numbers(&from[0].weight.value()), copied);
    assert_eq!(numbers(&to[0].weight.value()), copied);
    Ok(())
}
