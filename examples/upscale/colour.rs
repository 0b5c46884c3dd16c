//! Carries a photo's colour space over to the output file. The pixels themselves are never converted.

use moxcms::{
    Chromaticity, CicpProfile, ColorPrimaries, ColorProfile, MatrixCoefficients, ProfileText, curve_from_gamma,
};
use png::chunk::{self, ChunkType};
use png::{CodingIndependentCodePoints, Info, ScaledFloat};

use crate::Result;

/// White point, red, green and blue.
const SRGB_GAMUT: [Chromaticity; 4] =
    [Chromaticity::D65, ColorPrimaries::BT_709.red, ColorPrimaries::BT_709.green, ColorPrimaries::BT_709.blue];
/// The `gAMA` value that stands for sRGB.
const SRGB_GAMMA: f32 = 1.0 / 2.2;

/// The embedded ICC profile, unless its header names another colour space than the pixels have, such as CMYK.
pub fn embedded_profile(source: &Info, is_grey: bool) -> Option<Vec<u8>> {
    let space = if is_grey { b"GRAY" } else { b"RGB " };
    source.icc_profile.as_deref().filter(|profile| profile.get(16..20) == Some(space)).map(Vec::from)
}

/// PNG's other colour chunks, as they were.
pub fn png_chunks(source: &Info) -> Vec<(ChunkType, Vec<u8>)> {
    let code_points = source.coding_independent_code_points.map(|code| {
        vec![
            code.color_primaries,
            code.transfer_function,
            code.matrix_coefficients,
            code.is_video_full_range_image.into(),
        ]
    });
    let chunks = [
        (chunk::cICP, code_points),
        (chunk::sRGB, source.srgb.map(|intent| vec![intent as u8])),
        (chunk::gAMA, source.gama_chunk.map(|gamma| gamma.into_scaled().to_be_bytes().into())),
        (chunk::cHRM, source.chrm_chunk.map(|points| points.to_be_bytes().into())),
    ];
    chunks.into_iter().filter_map(|(name, data)| Some((name, data?))).collect()
}

/// JPEG has only ICC profiles, so one is made from PNG's other chunks, in PNG's order of precedence. sRGB needs none.
pub fn jpeg_profile(source: &Info, is_grey: bool) -> Result<Option<Vec<u8>>> {
    if let Some(profile) = embedded_profile(source, is_grey) {
        return Ok(Some(profile));
    }
    let described = match source.coding_independent_code_points {
        Some(code) => {
            Some(from_code_points(code).ok_or("JPEG cannot hold this photo's cICP colour space; write a PNG")?)
        }
        None => from_gamma_and_chromaticities(source),
    };
    let Some(mut profile) = described else { return Ok(None) };
    if is_grey {
        let curve = profile.red_trc;
        profile = ColorProfile::new_gray_with_gamma(1.0);
        profile.gray_trc = curve;
    }
    Ok(Some(profile.encode()?))
}

/// Nothing for a narrow range of values, or for codes that name no known primaries and curve.
fn from_code_points(code: CodingIndependentCodePoints) -> Option<ColorProfile> {
    let profile = ColorProfile::new_from_cicp(CicpProfile {
        color_primaries: code.color_primaries.try_into().ok()?,
        transfer_characteristics: code.transfer_function.try_into().ok()?,
        matrix_coefficients: MatrixCoefficients::Identity,
        full_range: true,
    });
    (code.is_video_full_range_image && profile.red_trc.is_some()).then_some(profile)
}

/// Nothing for sRGB.
fn from_gamma_and_chromaticities(source: &Info) -> Option<ColorProfile> {
    let gamma = source.gamma().map_or(SRGB_GAMMA, ScaledFloat::into_value);
    let gamut @ [white, red, green, blue] = source.chromaticities().map_or(SRGB_GAMUT, |points| {
        [points.white, points.red, points.green, points.blue]
            .map(|(x, y)| Chromaticity::new(x.into_value(), y.into_value()))
    });
    let is_near = |a: f32, b: f32| (a - b).abs() < 1e-3;
    if is_near(gamma, SRGB_GAMMA) && gamut.iter().zip(SRGB_GAMUT).all(|(a, b)| is_near(a.x, b.x) && is_near(a.y, b.y)) {
        return None;
    }
    let mut profile = ColorProfile::new_srgb();
    profile.description = Some(ProfileText::PlainString("From PNG gAMA and cHRM".into()));
    profile.update_rgb_colorimetry(white.to_xyyb(), ColorPrimaries { red, green, blue });
    [profile.red_trc, profile.green_trc, profile.blue_trc] =
        [1.0 / gamma; 3].map(|power| Some(curve_from_gamma(power)));
    Some(profile)
}
