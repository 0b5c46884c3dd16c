//! The upscaler of `examples/upscale`, for the page in `site/`. A browser may not block, so every read is awaited.

#[path = "../../upscale/model.rs"]
mod model;
#[path = "../../upscale/picture.rs"]
mod picture;

use wasm_bindgen::prelude::*;
use wspore::{Device, DeviceKind, DeviceOptions};

use crate::model::{TILE, Upscaler};
use crate::picture::Picture;

/// Reading the loss waits for the device, and lets the page draw.
const STEPS_PER_READ: u32 = 5;

#[wasm_bindgen]
extern "C" {
    /// Any object with this method.
    pub type Progress;

    #[wasm_bindgen(method)]
    fn report(this: &Progress, step: u32, loss: f32);
}

#[wasm_bindgen(getter_with_clone)]
pub struct Enlarged {
    /// RGBA, at twice the width and height.
    pub pixels: Vec<u8>,
    pub model_psnr: f64,
    pub bicubic_psnr: f64,
}

#[wasm_bindgen]
pub struct Trainer(Device);

#[wasm_bindgen]
impl Trainer {
    /// Nothing without WebGPU, since training on the host would freeze the page.
    pub async fn open() -> Result<Option<Trainer>, JsError> {
        console_error_panic_hook::set_once();
        let device = Device::new_async(DeviceOptions::default()).await?;
        Ok((device.kind() != DeviceKind::Host).then_some(Self(device)))
    }

    pub fn adapter(&self) -> String {
        let kind = if self.0.kind() == DeviceKind::Gpu { "a GPU" } else { "software, not a GPU" };
        format!("{} ({kind})", self.0)
    }

    /// Trains on a photo of RGBA `pixels`, and enlarges it.
    pub async fn upscale(
        &self,
        pixels: Vec<u8>,
        width: usize,
        height: usize,
        steps: u32,
        progress: Progress,
    ) -> Result<Enlarged, JsError> {
        if [width, height].iter().try_fold(4, |count: usize, &side| count.checked_mul(side)) != Some(pixels.len()) {
            return Err(JsError::new(&format!("{} bytes are not {width} by {height} RGBA pixels", pixels.len())));
        }
        let photo = Picture { height, width, channels: 4, bytes: pixels };
        let upscaler = Upscaler::new(&photo, TILE, &self.0).await?;

        let step = upscaler.training_step(steps)?;
        for taken in 1..=steps {
            let loss = step.call(())?;
            if taken % STEPS_PER_READ == 0 || taken == 1 || taken == steps {
                progress.report(taken, loss.item_async().await?);
            }
        }

        let [model_psnr, bicubic_psnr] = upscaler.psnr().await?;
        Ok(Enlarged { pixels: upscaler.enlarge().await?.bytes, model_psnr, bicubic_psnr })
    }
}
