//! The output is in the photo's colour space. These tests encode the photo's own pixels, so they need no device.

use std::io::Cursor;

use image::ImageFormat::{self, Jpeg, Png};
use image::{DynamicImage, ImageDecoder, ImageReader, imageops};
use jpeg_encoder::ColorType;
use moxcms::{ColorProfile, DataColorSpace, Layout, TransformOptions};
use png::chunk::{cHRM, cICP, gAMA, sRGB};

use super::{HEIGHT, WIDTH, cmyk_waves, jpeg, jpeg_of, largest_difference, png, png_of, waves};
use crate::photo::Photo;

const LINEAR: &[u8] = &100_000u32.to_be_bytes();
const DISPLAY_P3: &[u8] = &[12, 13, 0, 1];

fn convert(file: &[u8], format: ImageFormat) -> Vec<u8> {
    let (open, mut out) = (|| Photo::new(file, format).unwrap(), Vec::new());
    open().encode(open().picture, &mut out).unwrap();
    assert_eq!(image::guess_format(&out).unwrap(), format);
    out
}

fn profile(file: &[u8]) -> Option<Vec<u8>> {
    ImageReader::new(Cursor::new(file)).with_guessed_format().unwrap().into_decoder().unwrap().icc_profile().unwrap()
}

/// The `cHRM` chunk of Adobe RGB.
fn adobe_chromaticities() -> Vec<u8> {
    [31_270u32, 32_900, 64_000, 33_000, 21_000, 71_000, 15_000, 6_000].map(u32::to_be_bytes).concat()
}

/// What `waves` becomes in sRGB when it is read as being in `profile`.
fn shown(profile: &ColorProfile) -> Vec<u8> {
    let (pixels, srgb) = (waves(WIDTH, HEIGHT), ColorProfile::new_srgb());
    let transform = profile.create_transform_8bit(Layout::Rgb, &srgb, Layout::Rgb, TransformOptions::default());
    let mut shown = vec![0; pixels.len()];
    transform.unwrap().transform(&pixels, &mut shown).unwrap();
    shown
}

#[test]
fn the_profile_is_kept_in_all_four_pairings() {
    let mut colour = ColorProfile::new_display_p3().encode().unwrap();
    // More than one JPEG segment holds.
    colour.resize(70_000, 7);
    let (grey, pixels) =
        (ColorProfile::new_gray_with_gamma(1.8).encode().unwrap(), imageops::grayscale(&waves(WIDTH, HEIGHT)));
    let grey_png = |header: &mut png::Info| {
        (header.color_type, header.icc_profile) = (png::ColorType::Grayscale, Some(grey.clone().into()))
    };
    for (file, expected) in [
        (jpeg(|file| file.add_icc_profile(&colour).unwrap()), &colour),
        (png_of(&waves(WIDTH, HEIGHT), |header| header.icc_profile = Some(colour.clone().into()), &[]), &colour),
        (jpeg_of(&pixels, ColorType::Luma, |file| file.add_icc_profile(&grey).unwrap()), &grey),
        (png_of(&pixels, grey_png, &[]), &grey),
    ] {
        let photo = image::load_from_memory(&file).unwrap();
        for format in [Png, Jpeg] {
            let out = convert(&file, format);
            assert!(profile(&out).as_ref() == Some(expected), "{format:?}");
            let out: DynamicImage = image::load_from_memory(&out).unwrap();
            assert_eq!(out.color(), photo.color());
            assert!(largest_difference(out.as_bytes(), photo.as_bytes()) < 24);
        }
    }
}

#[test]
fn a_profile_for_another_colour_space_is_left_out() {
    let mut inks = ColorProfile::new_srgb();
    inks.color_space = DataColorSpace::Cmyk;
    let (inks, grey) = (inks.encode().unwrap(), ColorProfile::new_gray_with_gamma(1.8).encode().unwrap());
    for file in [
        jpeg_of(&cmyk_waves(), ColorType::Cmyk, |file| file.add_icc_profile(&inks).unwrap()),
        jpeg(|file| file.add_icc_profile(&grey).unwrap()),
    ] {
        assert!(profile(&file).is_some());
        assert_eq!([Png, Jpeg].map(|format| profile(&convert(&file, format))), [None, None]);
    }
}

#[test]
fn a_png_keeps_its_colour_chunks() {
    let chunks = |file: Vec<u8>| {
        let info = png::Decoder::new(Cursor::new(file)).read_info().unwrap().info().clone();
        (info.srgb, info.gama_chunk, info.chrm_chunk, info.coding_independent_code_points)
    };
    for chunk in [(sRGB, &[1][..]), (gAMA, LINEAR), (cHRM, &adobe_chromaticities()), (cICP, DISPLAY_P3)] {
        let file = png(&[chunk]);
        assert_ne!(chunks(file.clone()), chunks(png(&[])));
        assert_eq!(chunks(convert(&file, Png)), chunks(file));
    }
}

#[test]
fn a_jpeg_gets_a_profile_that_means_what_the_chunks_did() {
    let mut linear = ColorProfile::new_srgb();
    [linear.red_trc, linear.green_trc, linear.blue_trc] = [1.0; 3].map(|gamma| Some(moxcms::curve_from_gamma(gamma)));
    linear.cicp = None;
    for (chunks, expected) in [
        (&[(gAMA, LINEAR)][..], linear),
        (&[(gAMA, &45_471u32.to_be_bytes()), (cHRM, &adobe_chromaticities())], ColorProfile::new_adobe_rgb()),
        (&[(cICP, DISPLAY_P3), (gAMA, LINEAR)], ColorProfile::new_display_p3()),
    ] {
        let made = ColorProfile::new_from_slice(&profile(&convert(&png(chunks), Jpeg)).unwrap()).unwrap();
        assert!(largest_difference(&shown(&made), &shown(&expected)) <= 2);
        assert!(largest_difference(&shown(&made), &waves(WIDTH, HEIGHT)) > 20);
    }
    for srgb in [&[][..], &[(sRGB, &[0][..]), (gAMA, LINEAR)], &[(gAMA, &45_455u32.to_be_bytes())]] {
        assert_eq!(profile(&convert(&png(srgb), Jpeg)), None);
    }
}

#[test]
fn a_colour_space_that_jpeg_cannot_hold_is_refused() {
    let narrow_range = png(&[(cICP, &[1, 1, 0, 0])]);
    assert!(Photo::new(&narrow_range, Jpeg).is_err_and(|error| error.to_string().contains("write a PNG")));
    assert!(Photo::new(&narrow_range, Png).is_ok());
}
