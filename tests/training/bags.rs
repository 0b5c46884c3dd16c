//! Bags of embeddings, and learned biases in attention.

use wspore::nn::{Cell, Embedding, EmbeddingBag, Module, MultiheadAttention};
use wspore::{BagMode, DType, Device, ErrorKind, KeepAxes, Parameter, Result, Tensor, autocast, f16, grad, vjp};

use crate::{assert_close, numbers, random};

/// The result, and the gradient of the table for a seed that differs everywhere.
fn with_gradient(table: &Tensor, pool: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<f64>> {
    let (y, pullback) = vjp(|table: Tensor| pool(&table), table.clone())?;
    Ok([numbers(&y), numbers(&pullback.call(&y.exp()?)?)].concat())
}

#[test]
fn a_bag_layer_pools_what_an_embedding_looks_up() -> Result<()> {
    let layer = EmbeddingBag::new(5, 3, &random())?;
    assert_eq!(Vec::from_iter(layer.named_state().into_iter().map(|(name, _)| name)), ["weight"]);
    let indices = Tensor::new([2, 3], [4, 0, 4, 1, 2, 3], layer.weight.device())?;
    let rows = Embedding::from_parameters(layer.weight.clone()).construct(&indices)?;
    for (mode, want) in [(BagMode::Sum, rows.sum(1)?), (BagMode::Max, rows.max(1)?)] {
        assert_close(&numbers(&layer.clone().mode(mode).construct(&indices)?), &numbers(&want), 1e-6);
    }
    let ragged = (indices.flatten(0)?, Tensor::new([2], [0u8, 3], indices.device())?);
    assert_close(&numbers(&layer.construct(&ragged)?), &numbers(&rows.mean(1)?), 1e-6);
    let error = layer.construct(&ragged.0).expect_err("a vector needs offsets");
    assert_eq!((error.kind(), error.op()), (ErrorKind::Shape, "EmbeddingBag"));
    Ok(())
}

#[test]
fn padding_is_left_out_of_a_bag_and_of_its_mean() -> Result<()> {
    let layer = EmbeddingBag::padded(3, 1, 0, &random())?;
    let device = layer.weight.device();
    assert_eq!(numbers(&layer.weight.value())[0], 0.0);
    layer.weight.assign(&Tensor::new([3, 1], [9f32, -2.0, -4.0], device)?)?;
    let indices = Tensor::new([3, 3], [1, 0, 2, 0, 0, 0, 0, 2, 0], device)?;
    assert_eq!(numbers(&layer.construct(&indices)?), [-3.0, 0.0, -4.0]);
    assert_eq!(numbers(&layer.clone().mode(BagMode::Max).construct(&indices)?), [-2.0, 0.0, -4.0]);
    let (_, grads) = layer.value_and_grad(|layer| layer.construct(&indices)?.sum(..))?;
    assert_eq!(numbers(grads.get(&layer.weight).expect("it is trained")), [0.0, 0.5, 1.5]);
    assert_eq!(layer.padding_index(3).expect_err("there are three rows").kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn a_bag_of_halves_is_rounded_once() -> Result<()> {
    let device = Device::auto()?;
    let layer = EmbeddingBag::from_parameters(Parameter::new(Tensor::full([1, 1], f16::from_f32(1000.0), &device)?)?);
    // The sum is past the range of f16.
    let mean = layer.construct(&Tensor::full([1, 300], 0, &device)?)?;
    assert_eq!((mean.dtype(), numbers(&mean)), (DType::F16, vec![1000.0]));
    Ok(())
}

#[test]
fn multihead_attention_gives_a_position_bias_its_gradient() -> Result<()> {
    let random = random();
    let layer = MultiheadAttention::new(8, 2, &random)?.causal(true);
    let (x, biases) = (random.normal([3, 5, 8], 0.0, 1.0, DType::F32)?, random.normal([2, 9], 0.0, 1.0, DType::F32)?);
    let positions = Tensor::arange(0, 5, 1, x.device())?;
    let distances = ((positions.unsqueeze(1)? - &positions)? + 4)?;
    let attend = |biases: &Tensor| layer.attend(&x, &x, Some(&biases.gather(&distances, 1)?));
    let written_out = |biases: &Tensor| {
        let projected = x.matmul(&layer.in_proj_weight.value().transpose(0, 1)?)?.reshape([3, 5, 3, 2, 4])?;
        let part = |number| projected.at(number, 2)?.transpose(1, 2);
        let scores = ((part(0)?.matmul(&part(1)?.transpose(2, 3)?)? * 0.5)? + biases.gather(&distances, 1))?;
        let weights = distances.ge(4)?.select(scores.exp(), 0.0)?;
        let heads = (&weights / weights.sum(KeepAxes(3)))?.matmul(&part(2)?)?;
        layer.out_proj.construct(&heads.transpose(1, 2)?.flatten(2)?)
    };
    assert_close(&with_gradient(&biases, attend)?, &with_gradient(&biases, written_out)?, 1e-4);

    let mixed = grad(|biases: Tensor| autocast(DType::F16, || attend(&biases)))(biases.clone())?;
    assert_eq!(mixed.dtype(), DType::F32);
    assert_close(&numbers(&mixed), &numbers(&grad(|biases: Tensor| attend(&biases))(biases)?), 2e-2);
    Ok(())
}
