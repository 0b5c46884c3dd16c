use wspore::nn::loss::{self, CtcOptions, Reduction};
use wspore::{Align, GridSampleOptions, Result, RoiAlignOptions, SampleMode, SamplePadding, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let align = || if attrs.get("align_corners") { Align::Corners } else { Align::Edges };
    one(match op {
        "grid_sample" => {
            let modes =
                [("nearest", SampleMode::Nearest), ("bilinear", SampleMode::Linear), ("bicubic", SampleMode::Cubic)];
            let paddings =
                [("zeros", SamplePadding::Zeros), ("edge", SamplePadding::Edge), ("reflect", SamplePadding::Reflect)];
            let options = GridSampleOptions::default().mode(choice(attrs, "mode", modes));
            x[0].grid_sample(&x[1], options.padding(choice(attrs, "padding", paddings)).align(align()))
        }
        "affine_grid" => x[0].affine_grid(attrs.get::<Vec<usize>>("size"), align()),
        "roi_align" => {
            let options = RoiAlignOptions::default().scale(attrs.float("scale") as f32).samples(attrs.get("samples"));
            x[0].roi_align(&x[1], &x[2], attrs.get::<[usize; 2]>("size"), options.aligned(attrs.get("aligned")))
        }
        "box_iou" => x[0].box_iou(&x[1]),
        "nms" => x[0].nms(&x[1], attrs.float("threshold") as f32),
        "ctc_loss" => {
            let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
            let options = CtcOptions::from(choice(attrs, "reduction", reductions)).blank(attrs.get("blank"));
            loss::ctc_loss(&x[0], &x[1], &x[2], &x[3], options.zero_infinity(attrs.get("zero_infinity")))
        }
        _ => return None,
    })
}

fn choice<T>(attrs: &Attrs, key: &str, choices: [(&str, T); 3]) -> T {
    let given = attrs.get::<String>(key);
    choices.into_iter().find(|(name, _)| *name == given).unwrap_or_else(|| panic!("unknown {key} {given}")).1
}
