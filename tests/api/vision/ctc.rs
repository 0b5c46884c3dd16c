//! `ctc_loss`.

use fastrand::Rng;
use wspore::nn::loss::{CtcOptions, Reduction, ctc_loss};
use wspore::{DType, Device, ErrorKind, Result, Tensor, autocast, grad, jvp, tensor};

use super::{HOST, assert_as_on_the_host, uniform};
use crate::{assert_close, assert_refused, device, floats};

/// One sequence of random logits and labels, on the host.
fn utterance(frames: usize, labels: usize, classes: usize) -> Result<[Tensor; 4]> {
    let (host, mut rng) = (HOST.clone(), Rng::with_seed(4));
    let text = Tensor::new([1, labels], Vec::from_iter((0..labels).map(|_| rng.i32(1..classes as i32))), &host)?;
    let [frame_count, label_count] = [frames, labels].map(|count| Tensor::new([1], [count as i32], &host));
    Ok([uniform(&[frames, 1, classes], [-4.0, 4.0], &mut rng), text, frame_count?, label_count?])
}

fn losses(x: &[Tensor]) -> Result<Tensor> {
    ctc_loss(&x[0], &x[1], &x[2], &x[3], Reduction::None)
}

#[test]
fn ctc_keeps_its_digits_over_thousands_of_frames_and_hundreds_of_labels() -> Result<()> {
    assert_as_on_the_host(&utterance(2100, 140, 29)?, "more than a pass and a tile", &losses)
}

#[test]
fn ctc_takes_thousands_of_classes() -> Result<()> {
    assert_as_on_the_host(&utterance(12, 5, 5000)?, "5,000 classes", &losses)
}

#[test]
fn ctc_has_a_tangent_across_tiles() -> Result<()> {
    let (inputs, direction) = (utterance(170, 130, 9)?, uniform(&[170, 1, 9], [0.0, 1.0], &mut Rng::with_seed(5)));
    let tangent = |device: &Device| {
        let x = inputs.iter().map(|x| x.to_device(device)).collect::<Result<Vec<_>>>()?;
        let run = |logits: Tensor| ctc_loss(&logits, &x[1], &x[2], &x[3], Reduction::None);
        jvp(run, x[0].clone(), direction.to_device(device)?).map(|(_, tangent)| tangent)
    };
    assert_close(&tangent(&device())?, &tangent(&HOST)?, "the tangent");
    Ok(())
}

#[test]
fn ctc_ignores_padding_and_takes_empty_sequences() -> Result<()> {
    let device = device();
    let (logits, labels) = (Tensor::full([2, 3, 2], 0f32, &device)?, tensor!([[1, -1], [99, 99], [1, 1]], &device)?);
    let (frames, lengths) = (tensor!([1, 0, 0], &device)?, tensor!([1, 0, 1], &device)?);
    let each = floats(&losses(&[logits.clone(), labels.clone(), frames, lengths])?);
    assert!((each[0] - 2f32.ln()).abs() < 1e-6 && each[1..] == [0.0, f32::INFINITY], "{each:?}");
    let none = Tensor::full([3], 0, &device)?;
    assert_eq!(floats(&losses(&[logits.narrow(..0, 0)?, labels.narrow(..0, 1)?, none.clone(), none])?), [0.0; 3]);
    Ok(())
}

#[test]
fn ctc_takes_masked_classes_and_passes_nan_on() -> Result<()> {
    let device = device();
    let (label, two, one) = (tensor!([[1]], &device)?, tensor!([2], &device)?, tensor!([1], &device)?);
    let loss = |logits: Tensor| ctc_loss(&logits, &label, &two, &one, CtcOptions::default().zero_infinity(true));
    // Only a blank and then the label is left.
    let masked = tensor!([[[0f32, f32::NEG_INFINITY]], [[0.0, 0.0]]], &device)?;
    assert!((loss(masked.clone())?.item::<f32>()? - 2f32.ln()).abs() < 1e-6);
    assert_close(&grad(loss)(masked)?, &tensor!([[[0f32, 0.0]], [[0.5, -0.5]]], &device)?, "the gradient");
    assert!(loss(tensor!([[[0f32, f32::NAN]], [[0.0, 0.0]]], &device)?)?.item::<f32>()?.is_nan());
    Ok(())
}

#[test]
fn ctc_is_f32_under_autocast() -> Result<()> {
    let [logits, labels, frames, lengths] = utterance(6, 2, 4)?;
    let inputs = [logits.cast(DType::F16)?, labels, frames, lengths];
    assert_eq!((losses(&inputs)?.dtype(), autocast(DType::F16, || losses(&inputs))?.dtype()), (DType::F16, DType::F32));
    Ok(())
}

#[test]
fn ctc_refuses_bad_operands_and_its_gradient_reports_a_bad_label() -> Result<()> {
    let device = device();
    let (logits, labels, one) =
        (Tensor::full([2, 1, 3], 0f32, &device)?, tensor!([[-1]], &device)?, tensor!([1], &device)?);
    let loss = |logits: &Tensor, labels: &Tensor, count: &Tensor| ctc_loss(logits, labels, count, &one, Reduction::Sum);
    assert_refused(loss(&logits.squeeze(1)?, &labels, &one), ErrorKind::Shape, "ctc_loss", "[frames, batch, classes]");
    assert_refused(loss(&logits, &one, &one), ErrorKind::Shape, "ctc_loss", "labels of [1, longest]");
    assert_refused(loss(&logits, &labels, &labels), ErrorKind::Shape, "ctc_loss", "counts of [1]");
    assert_refused(loss(&logits, &labels, &one.cast(DType::F32)?), ErrorKind::DType, "ctc_loss", "integers");
    let gradient = grad(|logits: Tensor| loss(&logits, &labels, &one))(logits.clone())?;
    assert_refused(gradient.to_bytes(), ErrorKind::Index, "ctc_loss", "index -1");
    Ok(())
}
