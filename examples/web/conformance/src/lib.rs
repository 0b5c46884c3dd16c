//! The conformance runner of `tests/conformance`, for `../tests/cases.mjs` to call in a browser.

mod browser;
#[path = "../../../../tests/conformance/case.rs"]
mod case;
#[path = "../../../../tests/common/mod.rs"]
mod common;
#[path = "../../../../tests/conformance/ops/mod.rs"]
mod ops;

use wasm_bindgen::prelude::*;
use wspore::{Device, DeviceKind, DeviceOptions, Tiles};

#[wasm_bindgen]
pub struct Runner(Device);

#[wasm_bindgen]
impl Runner {
    pub async fn open(hardware_tiles: bool, baseline: bool) -> Result<Runner, JsError> {
        console_error_panic_hook::set_once();
        let options = DeviceOptions::default().baseline(baseline);
        let device = Device::new_async(if hardware_tiles { options.tiles(Tiles::Hardware) } else { options }).await?;
        if device.kind() == DeviceKind::Host {
            return Err(JsError::new("this browser offers no WebGPU adapter"));
        }
        Ok(Self(device))
    }

    pub fn adapter(&self) -> String {
        self.0.to_string()
    }

    pub fn dispatches(&self) -> u64 {
        self.0.counters().dispatches
    }

    /// Runs one line of a case file.
    pub async fn case(&self, line: String) -> Result<(), JsError> {
        let case = case::Case::parse(&line)?;
        case.check(&self.0).await.map_err(|why| JsError::new(&format!("{}: {why}", case.name())))
    }

    pub async fn blocking_calls_are_errors(&self) -> Result<(), JsError> {
        Ok(browser::blocking_calls_are_errors(&self.0).await?)
    }

    pub async fn a_refused_batch_is_an_error(&self) -> Result<(), JsError> {
        Ok(browser::a_refused_batch_is_an_error().await?)
    }
}
