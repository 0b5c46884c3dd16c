//! When two results agree.

use wspore::{DType, Tensor};

use crate::common::Values;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub fn compare_all(got: &[Tensor], want: &[Tensor], is_exact: bool) -> Outcome {
    assert_eq!(got.len(), want.len(), "the number of results");
    for (position, (got, want)) in got.iter().zip(want).enumerate() {
        compare(got, want, is_exact).map_err(|why| format!("result {position}: {why}"))?;
    }
    Ok(())
}

pub fn compare(got: &Tensor, want: &Tensor, is_exact: bool) -> Outcome {
    if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return Err(format!("is {got:?}, and should be {want:?}").into());
    }
    let (rtol, atol) = match want.dtype() {
        DType::F32 if !is_exact => (1e-4, 1e-5),
        DType::F16 if !is_exact => (2e-3, 1e-3),
        DType::BF16 if !is_exact => (1.6e-2, 1e-2),
        _ => (0.0, 0.0),
    };
    let want = Values::read(want)?;
    // An element of a long sum may nearly cancel, and is then as uncertain as its neighbours are large.
    let largest = match &want {
        Values::Floats(values) => values.iter().filter(|x| x.is_finite()).fold(1.0, |most: f64, x| most.max(x.abs())),
        Values::Ints(_) => 1.0,
    };
    Values::read(got)?.difference(&want, rtol, atol * largest).map_or(Ok(()), |why| Err(why.into()))
}
