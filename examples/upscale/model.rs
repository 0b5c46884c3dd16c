//! Two small experts that each turn a 5 × 5 patch into the 2 × 2 pixels at its centre. Images are
//! `[3, height, width]`, from 0 to 1. What reads the device is async, so that this also runs in a browser.

use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Linear, Module, Sequential};
use wspore::optim::{Adam, Optimizer, Schedule};
use wspore::{DType, Error, ErrorKind, Generator, INFER, Jit, Order, PadMode, Result, Tensor, jit};

const SIDE: usize = 5;
/// Patches of each kind in a batch. The number is fixed, so the training step replays.
const PER_EXPERT: usize = 256;
/// Patches at a time when enlarging, which bounds the memory that a large photo needs.
const PER_BAND: usize = 1 << 16;

pub struct Upscaler {
    /// One for flat patches, and one for edgy ones.
    experts: [Sequential; 2],
    random: Generator,
    /// The photo, cut to an even size, and that halved.
    whole: Tensor,
    half: Tensor,
    /// The places in the top three quarters of `half`, as `[row, column]`, from the flattest patch to the edgiest.
    places: Tensor,
    /// A patch is edgy if its contrast is above this.
    threshold: Tensor,
}

impl Upscaler {
    pub async fn new(photo: &Tensor) -> Result<Self> {
        let (height, width) = (photo.shape()[1] / 2, photo.shape()[2] / 2);
        if height < 4 || width < 4 {
            return Err(Error::new(ErrorKind::Shape, "upscale", "the photo must be at least 8 by 8 pixels"));
        }
        let whole = photo.narrow(..2 * height, 1)?.narrow(..2 * width, 2)?;
        let half = whole.reshape([3, height, 2, width, 2])?.mean([2, 4])?;
        let random = Generator::new(0, photo.device())?;
        let expert = || -> Result<_> {
            let (hidden, output) = (Linear::new(3 * SIDE * SIDE, 64, &random)?, Linear::new(64, 12, &random)?);
            Ok(Sequential::new().then(hidden).map(Tensor::relu).then(output))
        };

        let (padded, rows) = (padded(&half)?, height * 3 / 4);
        let contrasts = bands(rows, width).map(|rows| contrast(&patches(&padded, &places(rows, width, photo)?)?.0));
        let (contrasts, order) =
            Tensor::concat(&contrasts.collect::<Result<Vec<_>>>()?, 0)?.sort(0, Order::Ascending)?;
        let threshold = contrasts.at(contrasts.len() as isize / 2, 0)?;
        let places = places(0..rows, width, photo)?.gather(&order, 0)?;
        photo.device().synchronize_async().await?;
        Ok(Self { experts: [expert()?, expert()?], random, whole, half, places, threshold })
    }

    /// The halved photo, and what enlarging it should give.
    pub fn pair(&self) -> (&Tensor, &Tensor) {
        (&self.half, &self.whole)
    }

    /// The compiled function that draws a batch, takes one of `steps` steps and returns the loss.
    pub fn training_step(&self, steps: u32) -> Result<Jit<impl Fn(()) -> Result<Tensor>>> {
        let optimizer = Optimizer::new(&self.experts, Adam::new(4e-3))?.schedule(Schedule::cosine(steps.max(1), 0.05));
        let (padded, count) = (padded(&self.half)?, self.places.shape()[0] as i32);
        let targets = self.whole.unsqueeze(0)?.space_to_depth(2)?.squeeze(0)?.permute([1, 2, 0])?.contiguous()?;
        let slots = Tensor::arange(0, 2 * PER_EXPERT as i32, 1, self.half.device())?.chunk(2, 0)?;
        let step = move |()| {
            let draw = |range| self.places.gather(&self.random.integers([PER_EXPERT], range, DType::I32)?, 0);
            let places =
                Tensor::concat(&[draw(0..i64::from(count / 2))?, draw(i64::from(count / 2)..i64::from(count))?], 0)?;
            let (patches, centres) = patches(&padded, &places)?;
            let (loss, gradients) = self.experts.value_and_grad(|_| {
                let pixels = self.predict(&patches.chunk(2, 0)?, &slots, &centres)?;
                loss::mse(&pixels, &targets.gather_nd(&places)?, Reduction::Mean)
            })?;
            optimizer.step(&gradients)?;
            Ok(loss)
        };
        Ok(jit(step).name("upscale").strict(true))
    }

    /// `image` at twice the size.
    pub async fn enlarge(&self, image: &Tensor) -> Result<Tensor> {
        let (height, width, padded) = (image.shape()[1], image.shape()[2], padded(image)?);
        let mut enlarged = Vec::new();
        for rows in bands(height, width) {
            let (patches, centres) = patches(&padded, &places(rows, width, image)?)?;
            let kinds = contrast(&patches)?.gt(&self.threshold)?.cast(DType::I32)?;
            let slots =
                Tensor::arange(0, kinds.len() as i32, 1, image.device())?.dynamic_partition_async(&kinds, 2).await?;
            let groups = slots.iter().map(|slots| patches.gather(slots, 0)).collect::<Result<Vec<_>>>()?;
            let pixels = self.predict(&groups, &slots, &centres)?.reshape([1, INFER, width, 12])?;
            enlarged.push(pixels.permute([0, 3, 1, 2])?.depth_to_space(2)?.squeeze(0)?);
        }
        Tensor::concat(&enlarged, 1)?.clamp(0.0, 1.0)
    }

    /// Sends each group of patches to its expert, and merges the results into the rows that `slots` name.
    fn predict(&self, groups: &[Tensor], slots: &[Tensor], centres: &Tensor) -> Result<Tensor> {
        let details = self.experts.iter().zip(groups).map(|(expert, group)| expert.construct(group));
        Tensor::dynamic_stitch_sized(slots, &details.collect::<Result<Vec<_>>>()?, centres.shape()[0])?
            + centres.tile([1, 4])
    }
}

fn bands(height: usize, width: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let rows = (PER_BAND / width).max(1);
    (0..height).step_by(rows).map(move |first| first..height.min(first + rows))
}

/// `[height + 4, width + 4, 3]`, so that every pixel has a whole patch.
fn padded(image: &Tensor) -> Result<Tensor> {
    image.permute([1, 2, 0])?.pad([[SIDE / 2; 2], [SIDE / 2; 2], [0; 2]], PadMode::Edge)
}

/// `[row, column]` of each pixel in these rows, on the device of `like`.
fn places(rows: std::ops::Range<usize>, width: usize, like: &Tensor) -> Result<Tensor> {
    let indices = Tensor::arange((rows.start * width) as i32, (rows.end * width) as i32, 1, like.device())?;
    Tensor::stack(&[(&indices / width as i32)?, (&indices % width as i32)?], 1)
}

/// The patch around each place, less its centre, as `[places, 75]`; and those centres, as `[places, 3]`.
fn patches(padded: &Tensor, places: &Tensor) -> Result<(Tensor, Tensor)> {
    let pixels = padded.gather_nd(&(places.unsqueeze(1)? + self::places(0..SIDE, SIDE, places))?)?;
    let middle = SIDE * SIDE / 2;
    let centres = pixels.narrow(middle..=middle, 1)?;
    Ok(((pixels - &centres)?.flatten(1)?, centres.squeeze(1)?))
}

fn contrast(patches: &Tensor) -> Result<Tensor> {
    patches.abs()?.mean(1)
}

/// `image` at twice the size by bicubic interpolation, with half-pixel centres and a = -0.75 as in PyTorch.
pub fn bicubic(image: &Tensor) -> Result<Tensor> {
    let weight = |distance: f32| {
        const A: f32 = -0.75;
        let near = ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0;
        if distance <= 1.0 { near } else { A * (((distance - 5.0) * distance + 8.0) * distance - 4.0) }
    };
    // Doubles the last axis, and swaps it with the one before.
    let double = |image: &Tensor| {
        let (size, padded) = (image.shape()[2], image.pad([[0, 0], [0, 0], [2, 2]], PadMode::Edge)?);
        let phase = |first: usize, at: f32| {
            let taps =
                (first..first + 4).map(|tap| padded.narrow(tap..tap + size, 2)? * weight((tap as f32 - at).abs()));
            Tensor::add_n(&taps.collect::<Result<Vec<_>>>()?)
        };
        Tensor::stack(&[phase(0, 1.75)?, phase(1, 2.25)?], 3)?.flatten(2)?.transpose(1, 2)
    };
    double(&double(image)?)?.clamp(0.0, 1.0)
}

/// The peak signal-to-noise ratio in dB over the bottom quarter, which training never has as a target.
pub fn psnr(image: &Tensor, truth: &Tensor) -> Result<Tensor> {
    let first = 2 * (truth.shape()[1] / 2 * 3 / 4);
    let error = (image - truth)?.slice((.., first..))?.square()?.mean(..)?;
    error.log()? * (-10.0 / std::f32::consts::LN_10)
}
