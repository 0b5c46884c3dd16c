//! Photo files to and from tensors.

use std::error::Error;
use std::io::Cursor;
use std::path::Path;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use wspore::{DType, Device, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Photo(DynamicImage);

/// Checked before training, so that no work is lost to a bad name.
pub fn output_format(out: &Path, input: Option<&Path>) -> Result<ImageFormat> {
    let format =
        ImageFormat::from_path(out).ok().filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg));
    let is_input = out
        .canonicalize()
        .is_ok_and(|out| input.is_some_and(|input| input.canonicalize().is_ok_and(|input| input == out)));
    let fault = match format {
        None => "the name must end in .png, .jpg or .jpeg",
        Some(_) if is_input => "this is the photo itself; choose another --out",
        Some(_) if !std::path::absolute(out)?.parent().is_some_and(Path::is_dir) => "there is no such folder",
        Some(format) => return Ok(format),
    };
    Err(format!("{}: {fault}", out.display()).into())
}

impl Photo {
    pub fn open(path: &Path) -> Result<Self> {
        Self::decode(&std::fs::read(path)?)
    }

    /// Goes by the contents, whatever the file is called, and turns the photo upright as its camera noted.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
        if !matches!(reader.format(), Some(ImageFormat::Png | ImageFormat::Jpeg)) {
            return Err("this is not a PNG or JPEG file".into());
        }
        let mut decoder = reader.into_decoder()?;
        let orientation = decoder.orientation()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(Self(image))
    }

    /// `[3, height, width]`, from 0 to 1.
    pub fn colour(&self, device: &Device) -> wspore::Result<Tensor> {
        let pixels =
            Tensor::new([self.0.height() as usize, self.0.width() as usize, 3], self.0.to_rgb8().as_raw(), device)?;
        pixels.permute([2, 0, 1])?.cast(DType::F32)? / 255.0
    }

    /// Writes `colour`, grey if this photo is, and with this photo's alpha enlarged too if the format has alpha.
    pub fn save_enlarged(&self, colour: &Tensor, path: &Path, format: ImageFormat) -> Result<()> {
        let (width, height) = (2 * self.0.width(), 2 * self.0.height());
        let bytes = (colour.permute([1, 2, 0])? * 255.0)?.round()?.cast(DType::U8)?.to_vec()?;
        let image =
            DynamicImage::from(RgbImage::from_raw(width, height, bytes).ok_or("the result has the wrong size")?);
        let has_alpha = self.0.color().has_alpha() && format == ImageFormat::Png;
        let mut image = image.into_rgba8();
        if has_alpha {
            let plain = self.0.resize_exact(width, height, FilterType::CatmullRom).into_rgba8();
            image.pixels_mut().zip(plain.pixels()).for_each(|(pixel, plain)| pixel[3] = plain[3]);
        }
        let image = DynamicImage::from(image);
        let image: DynamicImage = match (self.0.color().has_color(), has_alpha) {
            (true, true) => image,
            (true, false) => image.into_rgb8().into(),
            (false, true) => image.into_luma_alpha8().into(),
            (false, false) => image.into_luma8().into(),
        };
        Ok(image.save_with_format(path, format)?)
    }
}
