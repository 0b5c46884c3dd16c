//! Activations that have parameters.

use wspore::nn::{Cell, Module, Prelu};
use wspore::{DType, Device, ErrorKind, Result, autocast, tensor};

use crate::numbers;

#[test]
fn prelu_learns_a_slope_for_each_channel_from_a_quarter() -> Result<()> {
    let device = Device::auto()?;
    let (layer, x) = (Prelu::new(2, &device)?, tensor!([[[-4f32, 1.0], [-8.0, -2.0]]], &device)?);
    assert_eq!(Vec::from_iter(layer.named_state().into_iter().map(|(name, _)| name)), ["weight"]);
    assert_eq!(numbers(&layer.construct(&x)?), [-1.0, 1.0, -2.0, -0.5]);
    let (_, gradients) = layer.value_and_grad(|layer| layer.construct(&x)?.sum(..))?;
    assert_eq!(gradients.get(&layer.weight).map(numbers), Some(vec![-4.0, -10.0]));
    assert_eq!(autocast(DType::F16, || layer.construct(&x.cast(DType::F16)?))?.dtype(), DType::F16);
    let error = Prelu::new(3, &device)?.construct(&x).unwrap_err();
    assert_eq!((error.kind(), error.op()), (ErrorKind::Shape, "Prelu"));
    Ok(())
}
