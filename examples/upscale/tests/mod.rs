//! The example's tests, and the pictures that they share.

mod colour;
mod input;
mod program;
mod tiling;

use image::{Rgb, RgbImage};
use jpeg_encoder::{ColorType, Encoder};
use png::chunk::ChunkType;
use png::{BitDepth, Info};

/// Waves that JPEG keeps well, different in each channel and in each direction.
fn waves(width: u32, height: u32) -> RgbImage {
    let wave = |x: u32, y: u32, k: f32| (128.0 + 100.0 * (x as f32 * 0.05 * k + y as f32 * 0.2 / k).sin()) as u8;
    RgbImage::from_fn(width, height, |x, y| Rgb([1.0, 2.0, 3.0].map(|k| wave(x, y, k))))
}

/// The size of the files that the tests make.
const WIDTH: u32 = 40;
const HEIGHT: u32 = 24;

type JpegEncoder<'a> = Encoder<&'a mut Vec<u8>>;

fn jpeg_of(pixels: &[u8], kind: ColorType, set_up: impl FnOnce(&mut JpegEncoder)) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 95);
    set_up(&mut encoder);
    encoder.encode(pixels, WIDTH as u16, HEIGHT as u16, kind).unwrap();
    file
}

fn jpeg(set_up: impl FnOnce(&mut JpegEncoder)) -> Vec<u8> {
    jpeg_of(&waves(WIDTH, HEIGHT), ColorType::Rgb, set_up)
}

/// `waves` with no black ink.
fn cmyk_waves() -> Vec<u8> {
    waves(WIDTH, HEIGHT).pixels().flat_map(|&Rgb([r, g, b])| [255 - r, 255 - g, 255 - b, 0]).collect()
}

fn png_of(pixels: &[u8], set_up: impl FnOnce(&mut Info), chunks: &[(ChunkType, &[u8])]) -> Vec<u8> {
    let (mut file, mut header) = (Vec::new(), Info::with_size(WIDTH, HEIGHT));
    (header.color_type, header.bit_depth) = (png::ColorType::Rgb, BitDepth::Eight);
    set_up(&mut header);
    let mut writer = png::Encoder::with_info(&mut file, header).unwrap().write_header().unwrap();
    chunks.iter().for_each(|(name, data)| writer.write_chunk(*name, data).unwrap());
    writer.write_image_data(pixels).unwrap();
    writer.finish().unwrap();
    file
}

fn png(chunks: &[(ChunkType, &[u8])]) -> Vec<u8> {
    png_of(&waves(WIDTH, HEIGHT), |_| (), chunks)
}

fn largest_difference(a: &[u8], b: &[u8]) -> u8 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}
