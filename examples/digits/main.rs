//! Trains a small convolutional network to read handwritten digits, and scores it on a fifth that it has not seen.

use wspore::data::Dataset;
use wspore::prelude::*;
use wspore::train::{Metric, Model};
use wspore::{ConvOptions, PoolOptions};

/// Images of `[1, 8, 8]` from 0 to 1, and their labels. See `CREDIT.md`.
fn digits(device: &Device) -> Result<(Tensor, Tensor)> {
    let fields = include_str!("digits.csv").lines().flat_map(|line| line.split(','));
    let values: Vec<i32> = fields.map(|field| field.parse().expect("the file holds integers")).collect();
    let rows = Tensor::new([values.len() / 65, 65], values, device)?;
    Ok(((rows.i((.., ..64))?.cast(DType::F32)? / 16.0)?.reshape([INFER, 1, 8, 8])?, rows.i((.., 64))?))
}

fn main() -> Result<()> {
    let device = Device::auto()?;
    let (train, test) = Dataset::from_tensors(digits(&device)?)?.shuffle(0).split(0.8)?;
    let (random, same) = (Generator::new(0, &device)?, ConvOptions::default().padding(1));
    let net = nn::Sequential::new()
        .then(nn::Conv2d::new(1, 16, 3, same, &random)?)
        .map(Tensor::relu)
        .then(nn::Conv2d::new(16, 32, 3, same, &random)?)
        .map(|x| x.relu()?.max_pool2d(2, PoolOptions::default())?.flatten(1))
        .then(nn::Linear::new(32 * 4 * 4, 10, &random)?);

    let (epochs, batches) = (10, train.batch(32)?);
    let schedule = optim::Schedule::one_cycle((epochs * batches.len()) as u32, 0.3);
    let optimizer = Optimizer::new(&net, optim::AdamW::new(0.01))?.schedule(schedule);
    let model = Model::classifier(&net, Reduction::Mean, &optimizer).metric(Metric::accuracy());
    model.train(epochs, &batches)?;
    println!("accuracy: {:.4}", model.evaluate(&test.batch(360)?)?.get("accuracy")?);
    Ok(())
}
