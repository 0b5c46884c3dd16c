//! Two small experts that each turn a 5 × 5 patch into the 2 × 2 pixels at its centre. A window is a tile with its
//! margin, `[rows, columns, channels]` from 0 to 1. What reads the device is async, so that this also runs in a browser.

use wspore::Order;
use wspore::nn::{Linear, Sequential};
use wspore::optim::{Adam, Schedule};
use wspore::prelude::*;

use crate::picture::{MARGIN, Picture, Tile, tiles};

const SIDE: usize = 2 * MARGIN + 1;
/// Patches of each kind in a batch. The number is fixed, so the training step replays.
const PER_EXPERT: usize = 256;
/// Training draws on crops of this side: many small ones see more of a photo than a few large ones.
const CROP: usize = 8;
/// A tile side whose patches, 20 MB, fit in a buffer on any device.
pub const TILE: usize = 256;

pub struct Upscaler<'a> {
    photo: &'a Picture,
    /// The longest side of a tile. This alone bounds the memory on the device.
    pub tile: usize,
    /// One for flat patches, and one for edgy ones.
    experts: [Sequential; 2],
    random: Generator,
    /// Windows on the top three quarters of the halved photo, one below the other.
    crops: Tensor,
    /// The 2 × 2 pixels that each pixel of `crops` is the mean of, as 12 channels.
    targets: Tensor,
    /// The corners of the patches in `crops`, as `[row, column]`, from the flattest patch to the edgiest.
    places: Tensor,
    /// A patch is edgy if its contrast is above this.
    threshold: Tensor,
}

impl<'a> Upscaler<'a> {
    pub async fn new(photo: &'a Picture, tile: usize, device: &Device) -> Result<Self> {
        if photo.height < 8 || photo.width < 8 {
            return Err(Error::new(ErrorKind::Shape, "upscale", "the photo must be at least 8 by 8 pixels"));
        }
        let random = Generator::new(0, device)?;
        let expert = || -> Result<_> {
            let (hidden, output) = (Linear::new(3 * SIDE * SIDE, 64, &random)?, Linear::new(64, 12, &random)?);
            Ok(Sequential::new().then(hidden).map(Tensor::relu).then(output))
        };

        // A random sample of the crops, with as many pixels as one tile.
        let (rows, columns) = (training_rows(photo), photo.width / 2);
        let (height, width) = (rows.min(CROP), columns.min(CROP));
        let all = tiles(0..rows, columns, CROP);
        let shuffled = Generator::new(0, &Device::host())?.permutation(all.len())?.to_vec_async::<i32>().await?;
        let sample = shuffled.iter().take(tile.div_ceil(CROP).pow(2)).map(|&at| all[at as usize]);
        // Those at the far edges move inwards, so that all have one size.
        let fit =
            |crop: Tile| Tile { top: crop.top.min(rows - height), left: crop.left.min(columns - width), height, width };
        let sample: Vec<_> = sample.map(fit).collect();
        let whole = photo.upload(&sample, 2, device)?.narrow(..3, 2)?;
        let targets = whole.permute([2, 0, 1])?.unsqueeze(0)?.space_to_depth(2)?.squeeze(0)?.permute([1, 2, 0])?;
        let (crops, targets) = (halved(&whole)?, targets.contiguous()?);

        // The last rows of each window start no patch, which would reach into the next window.
        let places = places(crops.shape()[0], width, device)?.reshape([INFER, height + 2 * MARGIN, width, 2])?;
        let places = places.narrow(..height, 1)?.reshape([INFER, 2])?;
        let (contrasts, order) = contrast(&patches(&crops, &places)?.0)?.sort(0, Order::Ascending)?;
        let (threshold, places) = (contrasts.i(contrasts.len() / 2)?, places.gather(&order, 0)?);
        device.synchronize_async().await?;
        Ok(Self { photo, tile, experts: [expert()?, expert()?], random, crops, targets, places, threshold })
    }

    /// The compiled function that draws a batch, takes one of `steps` steps and returns the loss.
    pub fn training_step(&self, steps: u32) -> Result<Jit<impl Fn(()) -> Result<Tensor>>> {
        let optimizer = Optimizer::new(&self.experts, Adam::new(4e-3))?.schedule(Schedule::cosine(steps.max(1), 0.05));
        let count = self.places.shape()[0];
        let slots = Tensor::arange(0, 2 * PER_EXPERT as i32, 1, self.crops.device())?.chunk(2, 0)?;
        let step = move |()| {
            let draw = |range| self.places.gather(&self.random.integers([PER_EXPERT], range, DType::I32)?, 0);
            let places = Tensor::concat(&[draw(0..count / 2)?, draw(count / 2..count)?], 0)?;
            let (patches, centres) = patches(&self.crops, &places)?;
            let targets = self.targets.gather_nd(&(places + MARGIN as i32)?)?;
            let (loss, gradients) = self.experts.value_and_grad(|_| {
                loss::mse(&self.predict(&patches.chunk(2, 0)?, &slots, &centres)?, &targets, Reduction::Mean)
            })?;
            optimizer.step(&gradients)?;
            Ok(loss)
        };
        Ok(jit(step).name("upscale").strict(true))
    }

    /// The photo at twice the size. Its alpha, which the experts never see, is enlarged by bicubic interpolation.
    pub async fn enlarge(&self) -> Result<Picture> {
        let Picture { height, width, channels, ref bytes } = *self.photo;
        let mut enlarged = Picture { height: 2 * height, width: 2 * width, channels, bytes: vec![0; 4 * bytes.len()] };
        for tile in tiles(0..height, width, self.tile) {
            let window = self.photo.upload(&[tile], 1, self.crops.device())?;
            let mut pixels = self.double(&window.narrow(..3, 2)?).await?;
            if channels == 4 {
                pixels = Tensor::concat(&[pixels, bicubic(&window.narrow(3.., 2)?)?], 2)?;
            }
            enlarged.download(&pixels, 2 * tile.top, 2 * tile.left).await?;
        }
        Ok(enlarged)
    }

    /// The peak signal-to-noise ratios in dB of the model and of bicubic interpolation, when they restore the bottom
    /// quarter of the halved photo, which training never has as a target.
    pub async fn psnr(&self) -> Result<[f64; 2]> {
        let (rows, width) = (training_rows(self.photo)..self.photo.height / 2, self.photo.width / 2);
        let mut squares = [0.0; 2];
        for tile in tiles(rows.clone(), width, self.tile) {
            let whole = self.photo.upload(&[tile], 2, self.crops.device())?.narrow(..3, 2)?;
            let (window, edge) = (halved(&whole)?, 2 * MARGIN);
            let truth = whole.slice((edge..edge + 2 * tile.height, edge..edge + 2 * tile.width))?;
            for (sum, restored) in squares.iter_mut().zip([self.double(&window).await?, bicubic(&window)?]) {
                *sum += f64::from((restored - &truth)?.square()?.sum(..)?.item_async::<f32>().await?);
            }
        }
        Ok(squares.map(|sum| -10.0 * (sum / (12 * rows.len() * width) as f64).log10()))
    }

    /// The tile in `window` at twice the size.
    async fn double(&self, window: &Tensor) -> Result<Tensor> {
        let [height, width] = [0, 1].map(|axis| window.shape()[axis] - 2 * MARGIN);
        let (patches, centres) = patches(window, &places(height, width, window.device())?)?;
        let kinds = contrast(&patches)?.gt(&self.threshold)?.cast(DType::I32)?;
        let slots =
            Tensor::arange(0, kinds.len() as i32, 1, window.device())?.dynamic_partition_async(&kinds, 2).await?;
        let groups = slots.iter().map(|slots| patches.gather(slots, 0)).collect::<Result<Vec<_>>>()?;
        let blocks = self.predict(&groups, &slots, &centres)?.reshape([1, height, width, 12])?;
        blocks.permute([0, 3, 1, 2])?.depth_to_space(2)?.squeeze(0)?.permute([1, 2, 0])?.clamp(0.0, 1.0)
    }

    /// Sends each group of patches to its expert, and merges the results into the rows that `slots` name.
    fn predict(&self, groups: &[Tensor], slots: &[Tensor], centres: &Tensor) -> Result<Tensor> {
        let details = self.experts.iter().zip(groups).map(|(expert, group)| expert.construct(group));
        Tensor::dynamic_stitch_sized(slots, &details.collect::<Result<Vec<_>>>()?, centres.shape()[0])?
            + centres.tile([1, 4])
    }
}

/// The top three quarters of the halved photo.
fn training_rows(photo: &Picture) -> usize {
    photo.height / 2 * 3 / 4
}

fn halved(image: &Tensor) -> Result<Tensor> {
    image.reshape([image.shape()[0] / 2, 2, image.shape()[1] / 2, 2, 3])?.mean([1, 3])
}

/// `[row, column]` of each pixel in a rectangle.
fn places(height: usize, width: usize, device: &Device) -> Result<Tensor> {
    let indices = Tensor::arange(0, (height * width) as i32, 1, device)?;
    Tensor::stack(&[(&indices / width as i32)?, (&indices % width as i32)?], 1)
}

/// The patch at each corner, less its centre, as `[corners, 75]`; and those centres, as `[corners, 3]`.
fn patches(window: &Tensor, corners: &Tensor) -> Result<(Tensor, Tensor)> {
    let pixels = window.gather_nd(&(corners.unsqueeze(1)? + places(SIDE, SIDE, window.device()))?)?;
    let centres = pixels.i((.., SIDE * SIDE / 2))?;
    Ok(((pixels - centres.unsqueeze(1))?.flatten(1)?, centres))
}

fn contrast(patches: &Tensor) -> Result<Tensor> {
    patches.abs()?.mean(1)
}

/// The tile in `window` at twice the size by bicubic interpolation, with half-pixel centres and a = -0.75 as in PyTorch.
fn bicubic(window: &Tensor) -> Result<Tensor> {
    let weight = |distance: f32| {
        const A: f32 = -0.75;
        let near = ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0;
        if distance <= 1.0 { near } else { A * (((distance - 5.0) * distance + 8.0) * distance - 4.0) }
    };
    // Doubles the first axis, and swaps it with the second.
    let double = |window: &Tensor| {
        let [rows, columns, channels] = window.dims()?;
        let size = rows - 2 * MARGIN;
        let phase = |first: usize, at: f32| {
            let taps = (first..first + 4).map(|tap| window.i(tap..tap + size)? * weight((tap as f32 - at).abs()));
            Tensor::add_n(&taps.collect::<Result<Vec<_>>>()?)
        };
        Tensor::stack(&[phase(0, 1.75)?, phase(1, 2.25)?], 1)?.reshape([2 * size, columns, channels])?.transpose(0, 1)
    };
    double(&double(window)?)?.clamp(0.0, 1.0)
}
