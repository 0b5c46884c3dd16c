//! Ops on the host when its memory runs out.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use wspore::nn::loss::{Reduction, cross_entropy};
use wspore::{
    Align, AttentionOptions, Combine, ConvOptions, DType, Device, ErrorKind, Generator, Order, PadMode, PoolOptions,
    Result, Tensor, grad, io,
};

use crate::capped::{ballast, capped};

const SIDE: usize = 256;
/// The elements of an operand, and the bytes by which the room grows.
const COUNT: usize = SIDE * SIDE;

/// A name, the bytes for each of an operand's elements that are enough for all results and scratch, and the call.
type Case<'a> = (&'a str, usize, &'a dyn Fn() -> Result<Tensor>);

/// Gives each call more and more room, so that each allocation that raises its peak fails in turn.
fn starve(cases: &[Case]) -> Result<()> {
    for &(name, enough, call) in cases {
        let fits = |steps: &usize| {
            let _ballast = ballast(steps * COUNT + COUNT / 2);
            call().inspect_err(|error| assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{name}: {error}")).is_ok()
        };
        // An abort names no case.
        eprintln!("{name}");
        let needed = (0..=enough).find(fits);
        assert!(
            needed.is_some_and(|steps| steps > 0),
            "{name} should fail with no room and fit in {enough}: {needed:?}"
        );
    }
    Ok(())
}

/// A vector of [`COUNT`] values, all zero but for a few.
fn operand(dtype: DType, host: &Device) -> Result<Tensor> {
    Tensor::zeros([COUNT], dtype, host)?.slice_assign(..4, Tensor::ones([], dtype, host)?)
}

fn gradient(x: &Tensor, f: impl Fn(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    grad(f)(x.clone())
}

#[test]
fn a_hundred_mebibytes_are_summed_and_their_sort_is_an_error() -> Result<()> {
    capped(|host| {
        let x = Tensor::new([100 << 20], vec![1u8; 100 << 20], &host)?;
        assert_eq!(x.cumsum(0)?.slice(-2..)?.to_vec::<u8>()?, [255, 0]);
        // Its positions and their scratch are 400 MiB each.
        assert_eq!(x.sort(0, Order::Ascending).unwrap_err().kind(), ErrorKind::OutOfMemory);
        Ok(())
    })
}

#[test]
fn transfers_and_files_fail_without_aborting() -> Result<()> {
    capped(|host| {
        let (x, bytes) = (operand(DType::U8, &host)?, vec![2u8; COUNT]);
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let (npy, tensors) = (folder.path().join("x.npy"), folder.path().join("x.safetensors"));
        starve(&[
            ("new", 1, &|| Tensor::new([COUNT], &bytes, &host)),
            ("tensor!", 2, &|| wspore::tensor!([0u8; COUNT], &host)),
            ("from_bytes", 2, &|| Tensor::from_bytes([COUNT], DType::Bool, &bytes, &host)),
            ("to_vec", 1, &|| x.to_vec::<u8>().map(|_| x.clone())),
            ("to_bytes", 1, &|| x.to_bytes().map(|_| x.clone())),
            ("save_npy", 1, &|| io::save_npy(&npy, &x).map(|()| x.clone())),
            ("load_npy", 2, &|| io::load_npy(&npy, &host)),
            ("save_tensors", 1, &|| io::save_tensors(&tensors, [("x", x.clone())]).map(|()| x.clone())),
            ("read", 2, &|| io::TensorFile::open(&tensors)?.read("x", &host)),
        ])
    })
}

#[test]
fn elementwise_layout_and_random_ops_fail_without_aborting() -> Result<()> {
    capped(|host| {
        let (x, floats, random) = (operand(DType::U8, &host)?, operand(DType::F16, &host)?, Generator::new(0, &host)?);
        starve(&[
            ("add", 1, &|| &x + &x),
            ("cast", 8, &|| x.cast(DType::F64)),
            ("gelu", 4, &|| gradient(&floats, |x| x.gelu())),
            ("transpose", 1, &|| x.reshape([SIDE, SIDE])?.transpose(0, 1)),
            ("concat", 2, &|| Tensor::concat(&[&x, &x], 0)),
            ("slice_assign", 1, &|| x.slice_assign(1.., 7)),
            ("one_hot", 2, &|| x.one_hot(2, DType::U8)),
            ("pad", 12, &|| gradient(&floats, |x| x.pad([[1, 1]], PadMode::Reflect))),
            ("bernoulli", 1, &|| random.bernoulli([COUNT], 0.5)),
        ])
    })
}

#[test]
fn index_and_order_ops_fail_without_aborting() -> Result<()> {
    capped(|host| {
        let (x, floats) = (operand(DType::U8, &host)?, operand(DType::F16, &host)?);
        let ids = Tensor::arange(0, COUNT as i32, 1, x.device())?;
        starve(&[
            ("cumsum", 1, &|| x.cumsum(0)),
            ("sort", 9, &|| Ok(x.sort(0, Order::Descending)?.0)),
            ("top_k", 4, &|| Ok(x.top_k(1, 0)?.0)),
            ("gather", 5, &|| x.gather(&ids, 0)),
            ("scatter", 13, &|| x.scatter_elements(&ids, &x, 0, Combine::Replace)),
            ("segment_sum", 9, &|| x.segment_sum(&ids, COUNT)),
            ("ties", 24, &|| gradient(&floats, |x| x.scatter_elements(&ids, &x, 0, Combine::Max))),
            ("nonzero", 12, &|| ids.nonzero()),
            ("unique", 20, &|| Ok(x.unique()?.values)),
            ("dynamic_partition", 12, &|| Ok(x.dynamic_partition(&x, 2)?.remove(0))),
            ("dynamic_stitch", 13, &|| Tensor::dynamic_stitch(&[&ids], &[&x])),
        ])
    })
}

#[test]
fn reductions_norms_and_losses_fail_without_aborting() -> Result<()> {
    capped(|host| {
        let (x, label) = (operand(DType::F16, &host)?, Tensor::full([], 0, &host)?);
        let (column, one) = (x.unsqueeze(1)?, x.slice(..1)?);
        starve(&[
            ("sum", 2, &|| column.sum(1)),
            ("max", 10, &|| gradient(&x, |x| x.max(..))),
            ("prod", 18, &|| gradient(&x, |x| x.prod(..))),
            ("softmax", 4, &|| gradient(&x, |x| x.softmax(0))),
            ("layer_norm of one line", 24, &|| gradient(&x, |x| x.layer_norm(&x, &x, 1e-5))),
            ("layer_norm of many", 26, &|| column.layer_norm(&one, &one, 1e-5)),
            ("cross_entropy", 2, &|| gradient(&x, |x| cross_entropy(&x, &label, Reduction::Mean))),
        ])
    })
}

#[test]
fn products_and_image_ops_fail_without_aborting() -> Result<()> {
    capped(|host| {
        let (row, x) = (operand(DType::U8, &host)?.unsqueeze(0)?, operand(DType::F16, &host)?);
        let (image, keys) = (x.reshape([1, 1, SIDE, SIDE])?, x.unsqueeze(1)?);
        let (one, query) = (row.slice((.., ..1))?, keys.slice(..1)?);
        starve(&[
            ("matmul", 1, &|| one.matmul(&row)),
            ("conv2d", 18, &|| gradient(&image, |x| x.conv2d(&image, ConvOptions::default()))),
            ("max_pool2d", 11, &|| gradient(&image, |x| x.max_pool2d(2, PoolOptions::default()))),
            ("avg_pool2d", 10, &|| gradient(&image, |x| x.avg_pool2d(SIDE, PoolOptions::default()))),
            ("resize_bilinear", 10, &|| image.resize_bilinear(SIDE, Align::Corners)),
            ("attention", 32, &|| gradient(&keys, |x| query.attention(&x, &x, AttentionOptions::default()))),
        ])
    })
}
