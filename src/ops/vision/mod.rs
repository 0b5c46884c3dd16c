//! Warps, crops and boxes.
//!
//! `grid_sample` and `crop_and_resize` both interpolate at `points`. `roi_align` cannot, since its boxes decide how
//! many points there are, so `bins` weighs their pixels in closed form.

mod bins;
mod boxes;
mod crop;
mod grid;
mod nms;
mod operands;
mod options;
mod overlap;
mod points;
mod roi_align;
mod sampling;

pub use boxes::BoxCoding;
pub use options::{CropOptions, GridSampleOptions, RoiAlignOptions, SampleMode, SamplePadding};
