use wspore::{FftNorm, Result, StftOptions, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    let norm = || match attrs.get::<String>("norm").as_str() {
        "backward" => FftNorm::Backward,
        "ortho" => FftNorm::Ortho,
        "forward" => FftNorm::Forward,
        other => panic!("unknown norm {other}"),
    };
    let framing = || StftOptions::new(attrs.get("hop")).center(attrs.get("center"));
    one(match op {
        "einsum" => Tensor::einsum(&attrs.get::<String>("equation"), x),
        "tensordot" => {
            let [own, other]: [Vec<isize>; 2] = attrs.get("axes");
            x[0].tensordot(&x[1], own, other)
        }
        "fft" => x[0].fft(attrs.get("axis"), norm()),
        "ifft" => x[0].ifft(attrs.get("axis"), norm()),
        "rfft" => x[0].rfft(attrs.get("axis"), norm()),
        "irfft" => x[0].irfft(attrs.get("length"), attrs.get("axis"), norm()),
        "stft" => x[0].stft(&x[1], framing()),
        "istft" => x[0].istft(&x[1], attrs.get("length"), framing()),
        _ => return None,
    })
}
