//! Decodes a PNG or JPEG file, and refuses one that is cut short.

use std::error::Error;
use std::io::{Cursor, ErrorKind};

use image::codecs::png::PngDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};
use png::{DecodingError, Info};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

type Failure = Box<dyn Error + Send + Sync>;

/// Checked against the header, before memory is set aside for the pixels.
const MOST_MEGAPIXELS: u64 = 200;
const CUT_SHORT: &str = "the file is cut short: it ends before the picture does";

/// The photo, turned upright as its camera noted, and its metadata in PNG's terms. The contents decide the format.
pub fn decode(bytes: &[u8]) -> Result<(DynamicImage, Info<'static>), Failure> {
    let (mut image, metadata) = match image::guess_format(bytes) {
        Ok(ImageFormat::Png) => png(bytes)?,
        Ok(ImageFormat::Jpeg) => jpeg(bytes)?,
        _ => return Err("this is not a PNG or JPEG file".into()),
    };
    if let Some(orientation) = metadata.exif_metadata.as_deref().and_then(Orientation::from_exif_chunk) {
        image.apply_orientation(orientation);
    }
    Ok((image, metadata))
}

fn png(bytes: &[u8]) -> Result<(DynamicImage, Info<'static>), Failure> {
    let explain = |error| match error {
        DecodingError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => CUT_SHORT.to_owned(),
        error => format!("the PNG data is damaged: {error}"),
    };
    // The image crate stops at the last pixel, so it would miss a cut, or an orientation, that comes after it.
    let mut chunks = png::Decoder::new(Cursor::new(bytes)).read_info().map_err(explain)?;
    check_size(chunks.info().size())?;
    chunks.finish().map_err(explain)?;
    Ok((DynamicImage::from_decoder(PngDecoder::new(Cursor::new(bytes))?)?, chunks.info().clone()))
}

/// Calls the image crate's decoder directly, because that crate turns strict mode off and so fills a cut with grey.
fn jpeg(bytes: &[u8]) -> Result<(DynamicImage, Info<'static>), Failure> {
    let explain = |error: DecodeErrors| match error {
        error if error.is_recoverable_eof() => CUT_SHORT.to_owned(),
        error => format!("the JPEG data is cut short, damaged or of an unsupported kind: {error}"),
    };
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Only the scans are read strictly, since some cameras leave padding between the headers.
    let mut decoder = JpegDecoder::new_with_options(Cursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(explain)?;
    let header = decoder.info().ok_or("the JPEG data has no header")?;
    let (width, height) = (header.width.into(), header.height.into());
    check_size((width, height))?;

    let is_grey = header.components == 1;
    let space = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(space));
    let pixels = decoder.decode().map_err(explain)?;
    let image = if is_grey {
        GrayImage::from_raw(width, height, pixels).map(DynamicImage::from)
    } else {
        RgbImage::from_raw(width, height, pixels).map(DynamicImage::from)
    };
    let mut metadata = Info::with_size(width, height);
    metadata.icc_profile = decoder.icc_profile().map(Into::into);
    metadata.exif_metadata = decoder.exif().cloned().map(Into::into);
    Ok((image.ok_or("the JPEG data has fewer pixels than its header says")?, metadata))
}

fn check_size((width, height): (u32, u32)) -> Result<(), String> {
    if u64::from(width) * u64::from(height) > MOST_MEGAPIXELS * 1_000_000 {
        return Err(format!("the photo is {width} by {height} pixels, and the limit is {MOST_MEGAPIXELS} megapixels"));
    }
    Ok(())
}
