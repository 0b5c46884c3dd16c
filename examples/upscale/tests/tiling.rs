//! Tiles change no result, and bound the memory on the device.

use pollster::block_on;
use wspore::{Device, DeviceKind};

use super::largest_difference;
use crate::model::{TILE, Upscaler};
use crate::picture::Picture;

fn picture(height: usize, width: usize, channels: usize, mut value: impl FnMut(usize, usize) -> u8) -> Picture {
    let bytes = (0..height * width * channels).map(|at| value(at / channels / width, at / channels % width)).collect();
    Picture { height, width, channels, bytes }
}

#[test]
fn tiles_leave_no_seams() {
    // In noise, any wrong neighbour shows. The odd sizes leave tiles one pixel high and one wide.
    let mut random = fastrand::Rng::with_seed(0);
    let photo = picture(25, 37, 4, |_, _| random.u8(..));
    let mut upscaler = block_on(Upscaler::new(&photo, TILE, &Device::auto().unwrap())).unwrap();
    let (whole, whole_psnr) = (block_on(upscaler.enlarge()).unwrap(), block_on(upscaler.psnr()).unwrap());
    for tile in [12, 4] {
        upscaler.tile = tile;
        let (tiled, psnr) = (block_on(upscaler.enlarge()).unwrap(), block_on(upscaler.psnr()).unwrap());
        // A product of another size may add in another order, and so round a rare value the other way.
        assert!(largest_difference(&tiled.bytes, &whole.bytes) <= 1);
        assert!(tiled.bytes.iter().zip(&whole.bytes).filter(|(a, b)| a != b).count() <= 3);
        approx::assert_abs_diff_eq!(psnr[..], whole_psnr[..], epsilon = 1e-4);
    }
}

#[test]
fn the_default_photo_has_its_documented_bicubic_figure() {
    let photo = crate::photo::Photo::new(include_bytes!("../coffee.png"), image::ImageFormat::Png).unwrap();
    let upscaler = block_on(Upscaler::new(&photo.picture, 32, &Device::host())).unwrap();
    approx::assert_abs_diff_eq!(block_on(upscaler.psnr()).unwrap()[1], 28.14, epsilon = 0.005);
}

#[test]
fn device_memory_does_not_grow_with_the_photo() {
    let device = Device::auto().unwrap();
    let peak_after = |height, width| {
        // One colour sends every patch to one expert, so that buffers have the same sizes in each tile.
        let photo = picture(height, width, 4, |_, _| 90);
        let upscaler = block_on(Upscaler::new(&photo, 16, &device)).unwrap();
        let step = upscaler.training_step(2).unwrap();
        for _ in 0..2 {
            step.call(()).unwrap().item::<f32>().unwrap();
        }
        assert!(largest_difference(&block_on(upscaler.enlarge()).unwrap().bytes, &photo.bytes.repeat(4)) < 64);
        block_on(upscaler.psnr()).unwrap();
        device.counters().peak_bytes
    };
    let peak = peak_after(128, 32);
    // The host counts no bytes.
    assert_eq!(peak == 0, device.kind() == DeviceKind::Host);
    for (height, width) in [(128, 96), (8, 512), (512, 8)] {
        assert_eq!(peak_after(height, width), peak, "{width} by {height}");
    }
}
