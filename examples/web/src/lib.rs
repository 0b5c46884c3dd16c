//! The upscaler of `examples/upscale`, for the page in `site/`. A browser may not block, so every read is awaited.

#[path = "../../upscale/model.rs"]
mod model;

use wasm_bindgen::prelude::*;
use wspore::{DType, Device, DeviceKind, DeviceOptions, Tensor};

use crate::model::{Upscaler, bicubic, psnr};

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
    pub model_psnr: f32,
    pub bicubic_psnr: f32,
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
        let rgba = Tensor::new([height, width, 4], pixels, &self.0)?;
        let photo = (rgba.narrow(..3, 2)?.permute([2, 0, 1])?.cast(DType::F32)? / 255.0)?;
        let upscaler = Upscaler::new(&photo).await?;

        let step = upscaler.training_step(steps)?;
        for taken in 1..=steps {
            let loss = step.call(())?;
            if taken % STEPS_PER_READ == 0 || taken == 1 || taken == steps {
                progress.report(taken, number(&loss).await?);
            }
        }

        let enlarged = upscaler.enlarge(&photo).await?.permute([1, 2, 0])?;
        let opaque = enlarged.pad([[0, 0], [0, 0], [0, 1]], 1f32)?;
        let (half, truth) = upscaler.pair();
        Ok(Enlarged {
            pixels: (opaque * 255.0)?.round()?.cast(DType::U8)?.to_vec_async().await?,
            model_psnr: number(&psnr(&upscaler.enlarge(half).await?, truth)?).await?,
            bicubic_psnr: number(&psnr(&bicubic(half)?, truth)?).await?,
        })
    }
}

async fn number(scalar: &Tensor) -> wspore::Result<f32> {
    Ok(scalar.to_vec_async().await?[0])
}
