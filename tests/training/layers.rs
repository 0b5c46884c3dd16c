use wspore::nn::loss::{self, Reduction};
use wspore::nn::*;
use wspore::{ConvOptions, DType, Device, ErrorKind, Mode, PoolOptions, Result, Tensor, jit};

use crate::{assert_matches, expected, load_expected, numbers, random};

/// A module with the function that runs it.
struct Run<'a, M, F>(&'a M, &'a F);

impl<M: Module, F> Module for Run<'_, M, F> {
    fn visit(&self, visitor: &mut Visitor) {
        self.0.visit(visitor);
    }
}

impl<M: Module, F: Fn(&M, &[Tensor]) -> Result<Vec<Tensor>>> Cell<Vec<Tensor>> for Run<'_, M, F> {
    type Output = Vec<Tensor>;

    fn construct(&self, inputs: &Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.1(self.0, inputs)
    }
}

/// Compares outputs, gradients and the state afterwards with PyTorch's, eagerly and on a replay.
fn check<M: Module>(
    name: &str,
    module: &M,
    device: &Device,
    run: impl Fn(&M, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<()> {
    let list = |kind: &str| (0..).map_while(|at| expected(&format!("{name}.{kind}.{at}"), device)).collect::<Vec<_>>();
    let (cell, arguments) = (Run(module, &run), (list("input"), list("seed")));
    for mode in [Mode::Eager, Mode::Graph] {
        let context = Context::new(device).mode(mode);
        let forward = context.compile(&cell).strict(true);
        let backward =
            context.compile(GradOperation::inputs_and_parameters(&cell).with_output_gradients()).strict(true);
        forward.call(arguments.0.clone())?;
        backward.call(arguments.clone())?;

        load_expected(&format!("{name}.before."), module);
        let outputs = forward.call(arguments.0.clone())?;
        assert_eq!(outputs.len(), arguments.1.len());
        outputs.iter().enumerate().for_each(|(at, output)| assert_matches(output, &format!("{name}.output.{at}")));
        for (key, state) in module.named_state().iter().filter(|(_, state)| !module.parameters().contains(state)) {
            assert_matches(&state.value(), &format!("{name}.after.{key}"));
        }
        let (inputs, gradients) = backward.call(arguments.clone())?;
        inputs
            .iter()
            .enumerate()
            .for_each(|(at, gradient)| assert_matches(gradient, &format!("{name}.input_grad.{at}")));
        for (key, parameter) in module.named_parameters() {
            assert_matches(gradients.get(&parameter).unwrap(), &format!("{name}.grad.{key}"));
        }
    }
    Ok(())
}

fn check_cell(name: &str, cell: &impl Cell<Output = Tensor>, device: &Device) -> Result<()> {
    check(name, cell, device, |cell, x| Ok(vec![cell.construct(&x[0])?]))
}

#[test]
fn linear_layers_match_pytorch() -> Result<()> {
    let random = random();
    check_cell("linear", &Linear::new(5, 3, &random)?, random.device())?;
    check_cell("embedding", &Embedding::new(6, 3, &random)?, random.device())
}

#[test]
fn convolutions_match_pytorch() -> Result<()> {
    let (random, padded) = (&random(), ConvOptions::default().padding(1));
    let device = random.device();
    check_cell("conv1d", &Conv1d::new(4, 6, 3, padded.stride(2).groups(2), random)?, device)?;
    check_cell("conv2d", &Conv2d::new(3, 4, [3, 2], padded.dilation([1, 2]), random)?, device)?;
    check_cell(
        "conv_transpose2d",
        &ConvTranspose2d::new(4, 2, 3, padded.stride(2).output_padding(1).groups(2), random)?,
        device,
    )
}

#[test]
fn norms_match_pytorch() -> Result<()> {
    let device = &Device::auto()?;
    check_cell("layer_norm", &LayerNorm::new([2, 5], device)?, device)?;
    check_cell("rms_norm", &RmsNorm::new([5], device)?.eps(1e-6), device)?;
    check_cell("group_norm", &GroupNorm::new(2, 4, device)?, device)?;
    let norm = BatchNorm::new(3, device)?.momentum(0.25);
    check_cell("batch_norm", &norm, device)?;
    norm.set_training(false);
    check_cell("batch_norm_eval", &norm, device)
}

#[test]
fn a_sequence_with_pooling_and_dropout_matches_pytorch() -> Result<()> {
    let random = random();
    let net = Sequential::new()
        .then(Conv2d::new(1, 2, 3, ConvOptions::default(), &random)?.without_bias())
        .map(Tensor::relu)
        .then(MaxPool2d::new(2, PoolOptions::default()))
        .then(Dropout::new(0.5, &random)?)
        .then(AvgPool2d::new(2, PoolOptions::default().stride(1)))
        .map(|x| x.flatten(1))
        .then(Linear::new(8, 2, &random)?);
    net.set_training(false);
    check_cell("sequential", &net, random.device())
}

#[test]
fn attention_matches_pytorch() -> Result<()> {
    let random = random();
    let (layer, device) = (MultiheadAttention::new(8, 2, &random)?, random.device());
    check_cell("attention", &layer, device)?;
    check("cross_attention", &layer, device, |layer, x| Ok(vec![layer.attend(&x[0], &x[1], Some(&x[2]))?]))?;
    check_cell("rotary_attention", &layer.causal(true).rotary(100.0), device)
}

#[test]
fn decoding_from_a_cache_replays_and_matches_the_whole_sequence() -> Result<()> {
    let random = random();
    let layer = MultiheadAttention::new(8, 2, &random)?.rotary(100.0);
    load_expected("rotary_attention.before.", &layer);
    let (x, cache) = (expected("rotary_attention.input.0", random.device()).unwrap(), layer.cache(2, 5)?);
    let decode = jit(|x: Tensor| layer.decode(&x, &cache)).strict(true);
    for _ in 0..2 {
        let outputs =
            x.split([2, 1, 1, 1], 1)?.into_iter().map(|tokens| decode.call(tokens)).collect::<Result<Vec<_>>>()?;
        assert_matches(&Tensor::concat(&outputs, 1)?, "rotary_attention.output.0");
        assert_eq!(decode.call(x.narrow(..1, 1)?)?.to_bytes().unwrap_err().kind(), ErrorKind::Index);
        cache.clear()?;
    }
    assert_eq!(random.device().counters().recordings, 2);
    Ok(())
}

#[test]
fn recurrent_layers_match_pytorch() -> Result<()> {
    let (random, one) = (&random(), RecurrentOptions::default());
    let flat = |(outputs, (hidden, cell))| vec![outputs, hidden, cell];
    let deep = Lstm::new(3, 2, one.layers(2).bidirectional(true), random)?;
    check("lstm", &deep, random.device(), |lstm, x| lstm.construct(&x[0]).map(flat))?;
    check("lstm_state", &Lstm::new(3, 2, one, random)?, random.device(), |lstm, x| {
        lstm.construct(&(x[0].clone(), (x[1].clone(), x[2].clone()))).map(flat)
    })?;
    check("gru", &Gru::new(3, 2, one.layers(2), random)?, random.device(), |gru, x| {
        gru.construct(&(x[0].clone(), x[1].clone())).map(|(outputs, hidden)| vec![outputs, hidden])
    })
}

#[test]
fn losses_match_pytorch() -> Result<()> {
    type Loss = fn(&Tensor, &Tensor, Reduction) -> Result<Tensor>;
    let device = Device::auto()?;
    let losses: [(&str, Loss); 6] = [
        ("mse", loss::mse),
        ("l1", loss::l1),
        ("huber", |x, y, reduction| loss::huber(x, y, 0.75, reduction)),
        ("cross_entropy", loss::cross_entropy),
        ("binary_cross_entropy", loss::binary_cross_entropy_with_logits),
        ("kl_div", loss::kl_div),
    ];
    losses.into_iter().try_for_each(|(name, loss)| {
        check(name, &Sequential::new(), &device, |_, x| {
            [Reduction::Mean, Reduction::Sum, Reduction::None]
                .into_iter()
                .map(|reduction| loss(&x[0], &x[1], reduction))
                .collect()
        })
    })
}

#[test]
fn losses_refuse_to_broadcast_and_pass_over_a_target_of_zero() -> Result<()> {
    let device = Device::auto()?;
    let (x, target) = (Tensor::new([2], [f32::NEG_INFINITY, -1.0], &device)?, Tensor::new([2], [0f32, 1.0], &device)?);
    assert_eq!(loss::kl_div(&x, &target, Reduction::None)?.to_vec::<f32>()?, [0.0, 1.0]);
    let error = loss::mse(&x.unsqueeze(1)?, &target, Reduction::Mean).unwrap_err();
    assert_eq!(error.to_string(), "mse: the prediction is f32[2, 1], and the target f32[2]");
    Ok(())
}

#[test]
fn initializers_and_dropout_have_their_mean_and_deviation() -> Result<()> {
    use Initializer::{Constant, HeNormal, HeUniform, Normal, TruncatedNormal, Uniform, XavierNormal, XavierUniform};
    let random = random();
    let moments = |tensor: &Tensor| {
        let values = numbers(tensor);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
    };
    // The fans are 200 in and 600 out.
    for (initializer, mean, deviation) in [
        (Constant(2.0), 2.0, 0.0),
        (Uniform(1.0..4.0), 2.5, 0.866),
        (Normal(0.5), 0.0, 0.5),
        (TruncatedNormal(1.0), 0.0, 0.8796),
        (XavierUniform, 0.0, 0.05),
        (XavierNormal, 0.0, 0.05),
        (HeUniform, 0.0, 0.1),
        (HeNormal, 0.0, 0.1),
    ] {
        let got = moments(&initializer.parameter([150, 50, 2, 2], DType::F32, &random)?.value());
        assert!(
            (got.0 - mean).abs() <= 0.03 * deviation && (got.1 - deviation).abs() <= 0.02 * deviation,
            "{initializer:?}: {got:?}"
        );
    }
    assert_eq!(HeNormal.parameter([3], DType::F32, &random).unwrap_err().kind(), ErrorKind::Shape);

    let ones = Tensor::full([30_000], 1f32, random.device())?;
    let (mean, deviation) = moments(&Dropout::new(0.2, &random)?.construct(&ones)?);
    assert!((mean - 1.0).abs() < 0.015 && (deviation - 0.5).abs() < 0.015, "{mean} and {deviation}");
    assert_eq!(moments(&Dropout::new(1.0, &random)?.construct(&ones)?), (0.0, 0.0));
    Ok(())
}

#[test]
fn the_summary_counts_tied_weights_once_and_marks_frozen_ones() -> Result<()> {
    struct Tied {
        table: Embedding,
        norm: BatchNorm,
        head: Linear,
    }
    wspore::module!(Tied { table, norm: "bn", head });

    let random = random();
    let table = Embedding::new(10, 4, &random)?;
    let net = Tied {
        head: Linear::from_parameters(table.weight.clone(), None),
        norm: BatchNorm::new(4, random.device())?,
        table,
    };
    net.norm.set_trainable(false);
    let summary = net.summary();
    let lines: Vec<_> = summary.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        lines,
        [
            "table.weight f32[10, 4] 40",
            "bn.weight f32[4] 4 frozen",
            "bn.bias f32[4] 4 frozen",
            "48 parameters, 40 trainable"
        ]
    );
    assert_eq!(net.named_state().len(), 7);
    Ok(())
}
