//! What `recompute` repeats, and the memory that it saves.

use std::cell::{Cell as Counter, RefCell};

use wspore::Mode;
use wspore::nn::{BatchNorm, Dropout, LayerNorm, Linear, MultiheadAttention, Sequential};
use wspore::prelude::*;

use crate::{assert_close, assert_refused, can_profile, device, floats, vector};

#[test]
fn dropout_repeats_its_mask_and_a_batch_norm_updates_once() -> Result<()> {
    for mode in [Mode::Eager, Mode::Graph] {
        let device = device();
        let three_steps = |recomputes: bool| {
            let (random, runs) = (Generator::new(0, &device)?, Counter::new(0));
            let net = Sequential::new().then(Linear::new(6, 6, &random)?).then(BatchNorm::new(6, &device)?);
            let net = net.then(Dropout::new(0.5, &random)?).map(Tensor::tanh);
            net.set_training(true);
            let block = |x: Tensor| {
                runs.set(runs.get() + 1);
                net.construct(&x)
            };
            let run = |x| if recomputes { recompute(block, x) } else { block(x) };
            let step = jit(|x: Tensor| net.value_and_grad(|_| run(run(x)?)?.sum(..))).mode(mode).strict(true);
            let mut seen = Vec::new();
            for _ in 0..3 {
                let (loss, gradients) = step.call(random.normal([8, 6], 0.0, 1.0, DType::F32)?)?;
                seen.extend(gradients.iter().map(|(_, gradient)| gradient.clone()).chain([loss]));
            }
            assert_eq!(runs.get(), if mode == Mode::Eager { 6 } else { 2 });
            let state = net.named_state().into_iter().map(|(_, state)| state.value().cast(DType::F32));
            seen.extend(state.collect::<Result<Vec<_>>>()?);
            Ok::<_, Error>((seen, random.state().value().to_vec::<u64>()?))
        };
        let ((got, draws), (want, plain_draws)) = (three_steps(true)?, three_steps(false)?);
        assert_eq!(draws, plain_draws);
        got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, &format!("{mode:?}")));
    }
    Ok(())
}

#[test]
fn the_way_back_sees_the_values_of_the_way_there() -> Result<()> {
    let device = device();
    let (x, weight) = (vector([1.0, 2.0], &device), Parameter::new(vector([3.0, 4.0], &device))?);
    let dropout = Dropout::new(0.5, &Generator::new(1, &device)?)?;
    dropout.set_training(true);
    let (_, pullback) = vjp(|x| recompute(|x: Tensor| x.square()? * &weight, x), x.clone())?;
    weight.assign(&x.zeros_like()?)?;
    assert_eq!(floats(&pullback.call(&x.ones_like()?)?), [6.0, 16.0]);

    // The rows of a Jacobian are a batch of ways back, which all repeat one mask.
    let (ones, kept) = (Tensor::full([16], 1f32, &device)?, RefCell::new(None));
    let dropped = |x| recompute(|x| dropout.construct(&x), x).inspect(|y| *kept.borrow_mut() = Some(y.clone()));
    let slopes = jacobian(dropped)(ones)?.sum(0)?;
    assert_eq!(floats(&slopes), floats(&kept.take().unwrap()));
    Ok(())
}

#[test]
fn captured_and_returned_tensors_keep_their_gradients() -> Result<()> {
    let f = |x: Tensor| {
        let (same, product, _ids) =
            recompute(|()| Ok((x.clone(), (&x * x.max(..)?.item::<f32>()?)?, x.argmax(..)?)), ())?;
        recompute(Ok, ())?;
        same + product
    };
    assert_eq!(floats(&grad(f)(vector([1.0, 2.0], &device()))?), [3.0, 3.0]);
    Ok(())
}

#[test]
fn a_gradient_that_would_be_lost_is_an_error() {
    let (x, aside) = (vector([1.0, 2.0], &device()), RefCell::new(None));
    let keeping = |keep: fn(&Tensor) -> Result<Tensor>| {
        grad(|x| recompute(|x: Tensor| keep(&x).map(|kept| aside.replace(Some(kept))).and(x.sin()), x))(x.clone())
    };
    assert_refused(keeping(Tensor::exp), ErrorKind::Gradient, "recompute", "outlives the function");
    assert!(keeping(|x| x.exp()?.stop_gradient()).is_ok());
    let moved = grad(|x| recompute(|x: Tensor| x.sin()?.to_device(&Device::host()), x))(x.clone());
    assert_refused(moved, ErrorKind::Gradient, "to_device", "do not cross devices");
}

#[test]
fn twelve_blocks_peak_at_two_fifths_of_their_activations() -> Result<()> {
    const WIDTH: usize = 32;
    let device = device();
    if !can_profile(&device) {
        return Ok(());
    }
    let random = Generator::new(0, &device)?;
    let block = |_| {
        let attention =
            Sequential::new().then(LayerNorm::new([WIDTH], &device)?).then(MultiheadAttention::new(WIDTH, 2, &random)?);
        let mlp =
            Sequential::new().then(LayerNorm::new([WIDTH], &device)?).then(Linear::new(WIDTH, 4 * WIDTH, &random)?);
        Ok([attention, mlp.map(Tensor::gelu).then(Linear::new(4 * WIDTH, WIDTH, &random)?)])
    };
    let net = (0..12).map(block).collect::<Result<Vec<_>>>()?;
    let x = random.normal([8, 32, WIDTH], 0.0, 1.0, DType::F32)?;
    for mode in [Mode::Eager, Mode::Graph] {
        let [plain, recomputed] = [false, true].map(|recomputes| {
            let run = |x: Tensor, block: &[Sequential; 2]| {
                let block = |x| block.iter().try_fold(x, |x: Tensor, half| &x + half.construct(&x));
                if recomputes { recompute(block, x) } else { block(x) }
            };
            let step =
                jit(|x: Tensor| net.value_and_grad(|net| net.iter().try_fold(x, run)?.square()?.mean(..))).mode(mode);
            let norm = step.call(x.clone())?.1.norm()?;
            let before = device.counters().live_bytes;
            let (_, profile) = device.profile(|| step.call(x.clone()))?;
            Ok::<_, Error>((norm, profile.peak_bytes() - before))
        });
        let ((want, whole), (got, peak)) = (plain?, recomputed?);
        assert_close(&got, &want, "the gradients' norm");
        assert!(5 * peak <= 2 * whole, "{mode:?}: {peak} bytes with recompute, and {whole} without");
    }
    Ok(())
}
