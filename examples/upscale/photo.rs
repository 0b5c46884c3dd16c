//! A photo's pixels, and how to encode their enlargement so that it is of the same kind: grey or colour, with alpha
//! if the format has it, and in the same colour space.

use std::io::Write;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, ImageEncoder, ImageFormat};
use png::Info;
use png::chunk::ChunkType;

use crate::decode::decode;
use crate::picture::Picture;
use crate::{Result, colour};

/// libjpeg, and so most viewers, open nothing longer.
const LONGEST_JPEG_SIDE: usize = 65_500;

pub struct Photo {
    pub picture: Picture,
    format: ImageFormat,
    is_grey: bool,
    profile: Option<Vec<u8>>,
    png_chunks: Vec<(ChunkType, Vec<u8>)>,
}

impl Photo {
    pub fn open(path: &Path, format: ImageFormat) -> Result<Self> {
        Self::new(&std::fs::read(path)?, format)
    }

    /// Decodes a file, and refuses it now if `format` could not hold its enlargement.
    pub fn new(file: &[u8], format: ImageFormat) -> Result<Self> {
        let (image, metadata) = decode(file)?;
        let (height, width, is_grey) = (image.height() as usize, image.width() as usize, !image.color().has_color());
        let profile = match format {
            ImageFormat::Png => colour::embedded_profile(&metadata, is_grey),
            _ if 2 * height.max(width) > LONGEST_JPEG_SIDE => {
                let size = format!("{} by {}", 2 * width, 2 * height);
                return Err(format!("a JPEG's sides end at {LONGEST_JPEG_SIDE} pixels; write {size} as a PNG").into());
            }
            _ => colour::jpeg_profile(&metadata, is_grey)?,
        };
        let picture = if image.color().has_alpha() && format == ImageFormat::Png {
            Picture { height, width, channels: 4, bytes: image.into_rgba8().into_raw() }
        } else {
            Picture { height, width, channels: 3, bytes: image.into_rgb8().into_raw() }
        };
        Ok(Self { picture, format, is_grey, profile, png_chunks: colour::png_chunks(&metadata) })
    }

    pub fn encode(&self, enlarged: Picture, file: &mut dyn Write) -> Result<()> {
        let (width, height) = (enlarged.width.try_into()?, enlarged.height.try_into()?);
        let has_alpha = enlarged.channels == 4;
        let bytes = if self.is_grey { grey(&enlarged) } else { enlarged.bytes };
        if self.format == ImageFormat::Jpeg {
            let mut encoder = JpegEncoder::new(file);
            encoder.set_icc_profile(self.profile.clone().unwrap_or_default())?;
            let kind = if self.is_grey { ColorType::L8 } else { ColorType::Rgb8 };
            return Ok(encoder.write_image(&bytes, width, height, kind.into())?);
        }
        let mut header = Info::with_size(width, height);
        header.icc_profile = self.profile.as_deref().map(Into::into);
        header.color_type = match (self.is_grey, has_alpha) {
            (false, false) => png::ColorType::Rgb,
            (false, true) => png::ColorType::Rgba,
            (true, false) => png::ColorType::Grayscale,
            (true, true) => png::ColorType::GrayscaleAlpha,
        };
        let mut encoder = png::Encoder::with_info(file, header)?;
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        self.png_chunks.iter().try_for_each(|(name, data)| writer.write_chunk(*name, data))?;
        writer.write_image_data(&bytes)?;
        Ok(writer.finish()?)
    }
}

/// Each pixel's mean colour, and its alpha if it has one.
fn grey(picture: &Picture) -> Vec<u8> {
    let pixels = picture.bytes.chunks_exact(picture.channels).map(|pixel| pixel.split_at(3));
    let mean = |colour: &[u8]| ((colour.iter().copied().map(u16::from).sum::<u16>() + 1) / 3) as u8;
    pixels.flat_map(|(colour, alpha)| [mean(colour)].into_iter().chain(alpha.first().copied())).collect()
}
