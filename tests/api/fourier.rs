//! Fourier transforms at real sizes, and what they refuse.

use std::f64::consts::TAU;

use wspore::ErrorKind::{Argument, DType as WrongDType, Limit, Shape};
use wspore::FftNorm::{Backward, Ortho};
use wspore::{DType, Device, DeviceOptions, Result, StftOptions, Tensor, Tiles, WindowSpan, autocast, grad};

use crate::{assert_close, assert_refused, device, floats, has_adapter, vector};

fn noise(shape: &[usize], device: &Device) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(shape[0] as u64);
    Tensor::new(shape, Vec::from_iter((0..shape.iter().product()).map(|_| rng.f32() - 0.5)), device)
}

/// The root mean square error of some bins of the transform of a line of noise, over that of the bins, which is known.
fn relative_error(length: usize, device: &Device) -> Result<f64> {
    let x = noise(&[length, 2], device)?;
    let (y, x) = (floats(&x.fft(0, Backward)?), floats(&x));
    let bins = (0..8).map(|step| length - 1 - step * (length / 8));
    let squares = bins.map(|bin| {
        let mut error = [y[2 * bin], y[2 * bin + 1]].map(f64::from);
        for (at, z) in x.chunks(2).enumerate() {
            let (sine, cosine) = (TAU * (at * bin % length) as f64 / length as f64).sin_cos();
            let [real, imaginary] = [z[0], z[1]].map(f64::from);
            error = [error[0] - real * cosine - imaginary * sine, error[1] - imaginary * cosine + real * sine];
        }
        error[0] * error[0] + error[1] * error[1]
    });
    Ok((squares.sum::<f64>() / 8.0 / (length as f64 / 6.0)).sqrt())
}

#[test]
fn long_transforms_are_accurate_to_a_few_roundings() -> Result<()> {
    let device = device();
    // The square of an index of the prime passes 32 bits.
    for length in [1 << 20, 131_071] {
        let error = relative_error(length, &device)?;
        assert!(error < 6e-7, "length {length} has a relative error of {error:e}");
    }
    Ok(())
}

#[test]
fn the_host_transforms_every_short_length() -> Result<()> {
    for length in 1..80 {
        assert!(relative_error(length, &Device::host())? < 1e-7, "length {length}");
    }
    Ok(())
}

#[test]
fn lines_that_end_within_a_workgroup_are_staged_rightly() -> Result<()> {
    let device = Device::new(DeviceOptions::default().tiles(Tiles::Hardware).poison(true))?;
    let transform = |device: &Device| noise(&[37, 48], device)?.rfft(1, Ortho);
    assert_close(&transform(&device)?, &transform(&Device::host())?, "rfft");
    Ok(())
}

#[test]
fn a_real_transform_runs_on_lines_of_half_the_length() -> Result<()> {
    let device = device();
    let x = noise(&[3, 2048], &device)?;
    let before = device.counters().dispatches;
    let bins = x.rfft(-1, Backward)?;
    // Two passes of radix 32, and one that untangles the bins.
    assert_eq!(device.counters().dispatches - before, if has_adapter(&device) { 3 } else { 0 });
    assert_close(&bins.irfft(2048, -1, Backward)?, &x, "the round trip");
    Ok(())
}

#[test]
fn irfft_ignores_impossible_imaginary_parts_even_if_they_are_nan() -> Result<()> {
    let bins = |last| vector([6.0, f32::NAN, 0.0, last], &device()).reshape([2, 2]);
    assert_eq!(floats(&bins(f32::NAN)?.irfft(2, 0, Backward)?), [3.0; 2]);
    assert_eq!(floats(&bins(0.0)?.irfft(3, 0, Backward)?), [2.0; 3]);
    Ok(())
}

#[test]
fn autocast_keeps_spectra_in_f32() -> Result<()> {
    let device = device();
    let (x, window) = (Tensor::full([16], 6e4f32, &device)?.cast(DType::F16)?, Tensor::full([4], 1f32, &device)?);
    let (bins, frames) = autocast(DType::F16, || Ok((x.rfft(0, Backward)?, x.stft(&window, 4)?)))?;
    assert_eq!([floats(&bins)[0], floats(&frames)[0]], [96e4, 24e4]);
    Ok(())
}

#[test]
fn windows_have_their_textbook_weights() -> Result<()> {
    let device = device();
    for (span, period) in [(WindowSpan::Periodic, 400.0), (WindowSpan::Symmetric, 399.0)] {
        let hann = floats(&Tensor::hann_window(400, span, DType::F32, &device)?);
        let hamming = floats(&Tensor::hamming_window(400, span, DType::F32, &device)?);
        for at in 0..400 {
            let cosine = (TAU * at as f64 / period).cos();
            assert!((f64::from(hann[at]) - (0.5 - 0.5 * cosine)).abs() <= 1e-6 * (1.0 - cosine), "{span:?} at {at}");
            assert!((f64::from(hamming[at]) - (0.54 - 0.46 * cosine)).abs() < 1e-6, "{span:?} at {at}");
        }
    }
    assert_eq!(floats(&Tensor::hann_window(1, WindowSpan::Periodic, DType::F32, &device)?), [1.0]);
    Ok(())
}

#[test]
fn istft_fills_a_length_past_its_frames_with_zeros() -> Result<()> {
    let device = device();
    let (x, window) = (vector([1.0, 2.0, 3.0, 4.0], &device), vector([1.0; 2], &device));
    let options = StftOptions::new(2).center(false);
    let spectra = x.stft(&window, options)?;
    assert_eq!(floats(&spectra.istft(&window, Some(6), options)?), [1.0, 2.0, 3.0, 4.0, 0.0, 0.0]);
    assert_eq!(spectra.istft(&window, Some(0), options)?.shape(), [0]);
    Ok(())
}

#[test]
fn a_hop_past_the_window_gives_the_skipped_samples_no_gradient() -> Result<()> {
    let device = device();
    let window = vector([1.0; 2], &device);
    let slopes = |hop| {
        let first_bins = |x: Tensor| x.stft(&window, StftOptions::new(hop).center(false))?.at(0, 0)?.sum(..);
        grad(first_bins)(vector([0.0; 6], &device)).map(|slopes| floats(&slopes))
    };
    assert_eq!(slopes(3)?, [1.0, 1.0, 0.0, 1.0, 1.0, 0.0]);
    assert_eq!(slopes(usize::MAX)?, [1.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn bad_transforms_are_refused() -> Result<()> {
    let device = device();
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &device);
    let (spectra, window) = (zeros(&[3, 3, 2])?, vector([1.0; 4], &device));
    assert_refused(zeros(&[])?.fft(0, Backward), Shape, "fft", "last axis of size 2");
    assert_refused(zeros(&[2])?.ifft(-1, Backward), Argument, "ifft", "out of range");
    assert_refused(zeros(&[1; 8])?.rfft(0, Backward), Limit, "rfft", "axes");
    assert_refused(zeros(&[1, 2])?.irfft(0, 0, Backward), Shape, "irfft", "no samples");
    assert_refused(spectra.irfft(usize::MAX, 0, Backward), Shape, "irfft", "bins");
    assert_refused(zeros(&[])?.stft(&window, 1), Shape, "stft", "does not fill");
    assert_refused(zeros(&[0])?.stft(&window, 1), Shape, "stft", "");
    assert_refused(window.stft(&zeros(&[0])?, 1), Shape, "stft", "vector of weights");
    assert_refused(window.stft(&window.cast(DType::F16)?, 1), WrongDType, "stft", "dtypes differ");
    assert_refused(zeros(&[3, 0, 2])?.istft(&window, None, 1), Shape, "istft", "[.., 3, frames, 2]");
    assert_refused(spectra.istft(&window, None, usize::MAX), Limit, "istft", "limit");
    assert_refused(spectra.istft(&window, Some(usize::MAX), 1), Limit, "istft", "limit");
    assert_refused(spectra.istft(&window, None, 5)?.to_vec::<f32>(), Argument, "istft", "weighs sample 2");
    let hann = |length, dtype| Tensor::hann_window(length, WindowSpan::Periodic, dtype, &device);
    assert_refused(hann(usize::MAX, DType::F32), Limit, "hann_window", "limit");
    assert_refused(hann(4, DType::I32), WrongDType, "hann_window", "i32");
    Ok(())
}
