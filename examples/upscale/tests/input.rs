//! Which files load, and which are refused.

use image::{DynamicImage, ImageFormat, imageops};
use jpeg_encoder::{ColorType, SamplingFactor};
use png::{BitDepth, Info};

use super::{HEIGHT, WIDTH, cmyk_waves, jpeg, jpeg_of, largest_difference, png, png_of, waves};
use crate::decode::decode;
use crate::photo::Photo;

/// A TIFF directory with one entry: turn a quarter clockwise.
const TURNED: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";

/// JPEG files of `waves`, in each layout of scans.
fn jpegs() -> [(&'static str, Vec<u8>); 9] {
    let with_thumbnail = [b"MM\0*\0\0\0\x08\0\0\0\0\0\0", &jpeg(|_| ())[..]].concat();
    [
        ("baseline", jpeg(|_| ())),
        ("4:2:0", jpeg(|file| file.set_sampling_factor(SamplingFactor::F_2_2))),
        ("4:4:0", jpeg(|file| file.set_sampling_factor(SamplingFactor::F_1_2))),
        ("restarts", jpeg(|file| file.set_restart_interval(2))),
        ("a scan for each channel", jpeg(|file| file.set_optimized_huffman_tables(true))),
        ("progressive", jpeg(|file| file.set_progressive(true))),
        ("thumbnail", jpeg(|file| file.add_exif_metadata(&with_thumbnail).unwrap())),
        ("CMYK", jpeg_of(&cmyk_waves(), ColorType::Cmyk, |_| ())),
        ("YCCK", jpeg_of(&cmyk_waves(), ColorType::CmykAsYcck, |_| ())),
    ]
}

fn refusal(file: &[u8]) -> String {
    decode(file).map_or_else(|error| error.to_string(), |_| "accepted".into())
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for (name, file) in jpegs().into_iter().chain([("PNG", png(&[]))]) {
        // Before the eighth byte, the signature itself is cut.
        for length in 8..file.len() {
            let refusal = refusal(&file[..length]);
            assert!(refusal.contains("cut short"), "{name}, {length} of {} bytes: {refusal}", file.len());
        }
    }
}

#[test]
fn a_cut_is_refused_when_zeros_or_an_end_marker_follow_it() {
    for (name, file) in jpegs() {
        // A progressive file may end after any scan, and the decoder takes an end marker's word for it.
        let fillers = [&[0; 4096][..], b"\xff\xd9"];
        for filler in &fillers[..if name == "progressive" { 1 } else { 2 }] {
            let refusal = refusal(&[&file[..file.len() - 20], *filler].concat());
            assert!(refusal.contains("cut short"), "{name}, {} bytes after: {refusal}", filler.len());
        }
    }
}

#[test]
fn whole_jpegs_load_with_padding_and_trailing_data() {
    for (name, file) in jpegs() {
        let (image, _) = decode(&file).unwrap();
        assert!(largest_difference(image.as_bytes(), &waves(WIDTH, HEIGHT)) < 40, "{name}");
        // The first segment ends at byte 20.
        let (start, rest, end) = (&file[..20], &file[20..file.len() - 2], &file[file.len() - 2..]);
        for (change, parts) in [
            ("a second picture", &[&file, &file[..]][..]),
            ("a video", &[&file, b"\0\0\0\x18ftypmp42\xff\xda\xff\xd8\xff"]),
            ("zeros after the end", &[&file, &[0; 500]]),
            ("zeros between headers", &[start, &[0; 16], rest, end]),
            ("zeros before the end", &[start, rest, &[0; 16], end]),
            ("fill bytes", &[start, &[0xff; 5], rest, &[0xff; 5], end]),
        ] {
            let loaded = decode(&parts.concat()).unwrap_or_else(|error| panic!("{name}, {change}: {error}"));
            assert!(loaded.0 == image, "{name}, {change}");
        }
    }
}

#[test]
fn deep_and_palette_pngs_load() {
    let pixels = |file: &[u8]| Photo::new(file, ImageFormat::Png).unwrap().picture.bytes;
    let plain = waves(WIDTH, HEIGHT).into_raw();
    let deep: Vec<_> = plain.iter().flat_map(|&value| [value; 2]).collect();
    assert_eq!(pixels(&png_of(&deep, |header| header.bit_depth = BitDepth::Sixteen, &[])), plain);
    assert_eq!(pixels(&[&png(&[])[..], b"trailing"].concat()), plain);

    let pairs = (WIDTH * HEIGHT / 2) as usize;
    let palette = |header: &mut Info| {
        header.color_type = png::ColorType::Indexed;
        (header.palette, header.trns) = (Some(vec![1, 2, 3, 4, 5, 6].into()), Some(vec![7].into()));
    };
    assert_eq!(pixels(&png_of(&[0, 1].repeat(pairs), palette, &[])), [1, 2, 3, 7, 4, 5, 6, 255].repeat(pairs));
}

#[test]
fn a_photo_is_turned_upright() {
    let upright: DynamicImage = imageops::rotate90(&waves(WIDTH, HEIGHT)).into();
    for file in [jpeg(|file| file.add_exif_metadata(TURNED).unwrap()), png(&[(png::chunk::eXIf, TURNED)])] {
        let (image, _) = decode(&file).unwrap();
        assert_eq!((image.width(), image.height()), (HEIGHT, WIDTH));
        assert!(largest_difference(image.as_bytes(), upright.as_bytes()) < 24);
    }
}

#[test]
fn a_photo_past_the_limit_is_refused_by_its_header() {
    let mut jpeg = jpeg(|_| ());
    let frame = jpeg.windows(2).position(|marker| marker == b"\xff\xc0").unwrap();
    jpeg[frame + 5..][..4].copy_from_slice(&[10_001u16.to_be_bytes(), 20_000u16.to_be_bytes()].concat());
    let mut png = Vec::new();
    let mut writer = png::Encoder::new(&mut png, 20_000, 10_001).write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0]).unwrap();
    drop(writer);
    for file in [jpeg, png] {
        assert_eq!(refusal(&file), "the photo is 20000 by 10001 pixels, and the limit is 200 megapixels");
    }
}
