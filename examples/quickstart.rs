//! Fits a line with a compiled training step.

use wspore::prelude::*;

fn main() -> Result<()> {
    let device = Device::auto()?;
    let random = Generator::new(0, &device)?;
    let net = nn::Linear::new(1, 1, &random)?;
    let optimizer = Optimizer::new(&net, optim::Adam::new(0.1))?;

    // Recorded on the first call, then fused and replayed.
    let step = jit(|x: Tensor| {
        let y = ((&x * 3.0)? + 1.0)?;
        let (loss, gradients) = net.value_and_grad(|net| loss::mse(&net.construct(&x)?, &y, Reduction::Mean))?;
        optimizer.step(&gradients)?;
        Ok(loss)
    });
    for _ in 0..200 {
        let _loss = step.call(random.normal([64, 1], 0.0, 1.0, DType::F32)?)?;
    }
    println!("slope {:.2} on {device}", net.weight.value().item::<f32>()?);
    Ok(())
}
