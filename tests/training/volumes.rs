//! Layers on volumes. Their ops are held to PyTorch's by the conformance cases.

use wspore::nn::*;
use wspore::{
    Align, Conv3dOptions, ConvOptions, DType, Device, ErrorKind, Generator, Pool3dOptions, ResizeOptions, Result,
    Tensor,
};

use crate::{assert_close, numbers, random};

fn on_the_host() -> Result<Generator> {
    Generator::new(0, &Device::host())
}

#[test]
fn convolutions_have_pytorchs_parameters_and_add_their_bias() -> Result<()> {
    /// PyTorch's bound is one over the root of the weight's size without its first axis, also when it is transposed.
    fn check(
        layer: &impl Cell<Output = Tensor>,
        shape: &[usize],
        op: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let parameters = layer.named_parameters();
        assert_eq!(Vec::from_iter(parameters.iter().map(|(name, _)| name)), ["weight", "bias"]);
        let (weight, bias) = (parameters[0].1.value(), parameters[1].1.value());
        assert_eq!((weight.shape(), bias.shape()), (shape, &[6][..]));
        let bound = 1.0 / (shape[1..].iter().product::<usize>() as f64).sqrt();
        let largest = |x: &Tensor| numbers(x).into_iter().map(f64::abs).fold(0.0, f64::max) / bound;
        assert!((0.8..=1.0).contains(&largest(&weight)) && largest(&bias) <= 1.0);

        let x = Generator::new(1, weight.device())?.normal(&[2, 4, 3, 4, 5][..shape.len()], 0.0, 1.0, DType::F32)?;
        let want = (op(&x, &weight)?.transpose(1, -1)? + bias)?.transpose(1, -1)?;
        assert_close(&numbers(&layer.construct(&x)?), &numbers(&want), 1e-6);
        Ok(())
    }
    let (random, options) = (&on_the_host()?, Conv3dOptions::default().stride([1, 2, 2]).padding(1).groups(2));
    check(&Conv3d::new(4, 6, [1, 2, 3], options, random)?, &[6, 2, 1, 2, 3], |x, w| x.conv3d(w, options))?;
    let transposed = ConvTranspose3d::new(4, 6, [1, 2, 3], options, random)?;
    check(&transposed, &[4, 3, 1, 2, 3], |x, w| x.conv_transpose3d(w, options))?;
    let options = ConvOptions::default().stride(2).output_padding(1);
    check(&ConvTranspose1d::new(4, 6, 3, options, random)?, &[4, 6, 3], |x, w| x.conv_transpose1d(w, options))
}

#[test]
fn pools_and_upsampling_run_their_ops() -> Result<()> {
    let x = on_the_host()?.normal([1, 2, 4, 5, 6], 0.0, 1.0, DType::F32)?;
    let (image, options) = (x.at(0, 2)?, Pool3dOptions::default().stride(1));
    let (nearest, linear) = (ResizeOptions::nearest(), ResizeOptions::linear());
    let cubic = ResizeOptions::cubic().align(Align::Corners);
    let pairs = [
        (MaxPool3d::new(2, options).construct(&x)?, x.max_pool3d(2, options)?),
        (AvgPool3d::new(2, options).construct(&x)?, x.avg_pool3d(2, options)?),
        (AdaptiveAvgPool2d::new([2, 4]).construct(&image)?, image.adaptive_avg_pool2d([2, 4])?),
        (AdaptiveMaxPool2d::new([2, 4]).construct(&image)?, image.adaptive_max_pool2d([2, 4])?),
        (AdaptiveAvgPool3d::new(3).construct(&x)?, x.adaptive_avg_pool3d(3)?),
        (AdaptiveMaxPool3d::new(3).construct(&x)?, x.adaptive_max_pool3d(3)?),
        (Upsample::by_factor(1.5, linear).construct(&image)?, image.resize_bilinear([7, 9], Align::Edges)?),
        (Upsample::by_factor(2.0, linear).construct(&x)?, x.resize_trilinear([8, 10, 12], Align::Edges)?),
        (Upsample::by_factors([1.0, 2.0, 0.5], nearest).construct(&x)?, x.resize([4, 10, 3], nearest)?),
        (Upsample::to_size([3, 8], cubic).construct(&image)?, image.resize_bicubic([3, 8], Align::Corners)?),
    ];
    for (at, (got, want)) in pairs.iter().enumerate() {
        assert_eq!((got.shape(), numbers(got)), (want.shape(), numbers(want)), "pair {at}");
    }
    Ok(())
}

#[test]
fn upsample_refuses_factors_that_give_no_size() -> Result<()> {
    use ErrorKind::{Argument, Limit, Shape};
    let x = Tensor::ones([1, 1, 2, 2], DType::F32, &Device::host())?;
    let cases: [(&[f64], _); 6] = [
        (&[f64::NAN], Argument),
        (&[-2.0], Argument),
        (&[0.1], Argument),
        (&[1e300], Limit),
        (&[], Shape),
        (&[2.0; 3], Shape),
    ];
    for (factors, kind) in cases {
        let error = Upsample::by_factors(factors, ResizeOptions::nearest()).construct(&x).unwrap_err();
        assert_eq!(error.kind(), kind, "{factors:?}: {error}");
    }
    Ok(())
}

#[test]
fn norms_treat_a_volume_as_they_treat_its_voxels_in_a_row() -> Result<()> {
    let random = random();
    let (x, device) = (random.normal([2, 4, 3, 2, 5], 1.0, 2.0, DType::F32)?, random.device());
    let (group, batch) = (GroupNorm::new(2, 4, device)?, BatchNorm::new(4, device)?);
    let check = |layer: &dyn Fn(&Tensor) -> Result<Tensor>| {
        let y = layer(&x)?;
        assert_eq!(y.shape(), x.shape());
        assert_close(&numbers(&y), &numbers(&layer(&x.flatten(2)?)?), 1e-5);
        Ok(())
    };
    check(&|x| group.construct(x))?;
    check(&|x| batch.construct(x))?;
    batch.set_training(false);
    check(&|x| batch.construct(x))
}
