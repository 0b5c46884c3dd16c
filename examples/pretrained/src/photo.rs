//! A photo as a classifier's input, prepared as timm does.

#[path = "../../upscale/decode.rs"]
mod decode;

use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use image::{Rgb, RgbImage};
use serde::Deserialize;
use wspore::{Device, Tensor};

/// A whole PNG or JPEG file, whatever its name, turned upright.
pub fn open(path: &Path) -> Result<RgbImage> {
    let read = || -> Result<_> { decode::decode(&std::fs::read(path)?).map_err(Error::from_boxed) };
    let (photo, _) = read().with_context(|| format!("cannot read {} as a PNG or JPEG image", path.display()))?;
    Ok(photo.into_rgb8())
}

/// The `pretrained_cfg` of a timm model.
#[derive(Deserialize)]
pub(crate) struct Preprocessing {
    input_size: [u32; 3],
    interpolation: Filter,
    crop_pct: f64,
    crop_mode: Option<String>,
    mean: [f32; 3],
    std: [f32; 3],
}

impl Preprocessing {
    /// The middle of the scaled photo, normalised, as `[1, 3, side, side]`.
    pub(crate) fn apply(&self, photo: &RgbImage, device: &Device) -> Result<Tensor> {
        let [channels, side, width] = self.input_size;
        ensure!(channels == 3 && side == width && side > 0, "only square RGB inputs are supported");
        let is_centred = self.crop_mode.as_deref().is_none_or(|mode| mode == "center");
        ensure!(is_centred && self.crop_pct > 0.0 && self.crop_pct <= 1.0, "only a centre crop is supported");
        let shorter = photo.width().min(photo.height());
        ensure!(shorter > 0, "the image is empty");

        let scaled_shorter = (f64::from(side) / self.crop_pct).floor();
        let scaled = |length: u32| (scaled_shorter * f64::from(length) / f64::from(shorter)).floor();
        let turned = self.interpolation.scale_rows(photo, scaled(photo.width()), side);
        let square = self.interpolation.scale_rows(&turned, scaled(photo.height()), side);

        let pixels = Tensor::new([1, side as usize, side as usize, 3], square.as_raw(), device)?;
        let (mean, std) = (Tensor::new([3], self.mean, device)?, Tensor::new([3], self.std, device)?);
        Ok(((pixels.cast(wspore::DType::F32)? / 255.0 - mean) / std)?.permute([0, 3, 1, 2])?)
    }
}

/// Pillow's filters. It scales rows first and rounds to bytes after each pass. The image crate does neither, and so
/// would give the model other pixels than timm does.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Bilinear,
    Bicubic,
}

impl Filter {
    const REACH: f64 = 2.0;

    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (Self::Bilinear, x) => (1.0 - x).max(0.0),
            (Self::Bicubic, x @ ..1.0) => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x @ ..Self::REACH) => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            (Self::Bicubic, _) => 0.0,
        }
    }

    /// Scales each row to `length` and keeps the middle `kept` pixels. The result is transposed, for the next pass.
    fn scale_rows(self, photo: &RgbImage, length: f64, kept: u32) -> RgbImage {
        let step = f64::from(photo.width()) / length;
        let (blur, skipped) = (step.max(1.0), ((length - f64::from(kept)) / 2.0).round_ties_even());
        let taps = |position: u32| {
            let centre = (skipped + f64::from(position) + 0.5) * step;
            let (first, last) = ((centre - Self::REACH * blur) as u32, (centre + Self::REACH * blur) as u32);
            let weigh = |x| (x, self.weight((f64::from(x) + 0.5 - centre) / blur));
            (first..=last.min(photo.width() - 1)).map(weigh).collect()
        };
        let taps: Vec<Vec<_>> = (0..kept).map(taps).collect();
        RgbImage::from_fn(photo.height(), kept, |row, position| {
            let taps = &taps[position as usize];
            let total: f64 = taps.iter().map(|(_, weight)| weight).sum();
            Rgb([0, 1, 2].map(|channel| {
                let sum: f64 = taps.iter().map(|&(x, weight)| weight * f64::from(photo[(x, row)][channel])).sum();
                (sum / total).round() as u8
            }))
        })
    }
}
