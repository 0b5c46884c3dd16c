//! `einsum` and `tensordot`: the order of contractions, copies, high ranks and malformed equations.

use std::collections::BTreeMap;

use wspore::ErrorKind::{Argument, Limit, Shape};
use wspore::{DType, Device, Result, Tensor, autocast};

use crate::{assert_refused, device, floats, has_adapter};

/// The definition: a sum over every value of every label.
fn by_definition(inputs: &[String], output: &str, sizes: &BTreeMap<char, usize>, x: &[Vec<i32>]) -> Vec<i32> {
    let mut sums = vec![0i32; output.chars().map(|label| sizes[&label]).product()];
    for mut rest in 0..sizes.values().product() {
        let mut values = [0; 128];
        for (&label, size) in sizes {
            (values[label as usize], rest) = (rest % size, rest / size);
        }
        let position = |labels: &str| labels.chars().fold(0, |at, label| at * sizes[&label] + values[label as usize]);
        let product = inputs.iter().zip(x).fold(1i32, |product, (labels, x)| product.wrapping_mul(x[position(labels)]));
        sums[position(output)] = sums[position(output)].wrapping_add(product);
    }
    sums
}

fn check_against_definition(inputs: &[String], output: &str, size: &mut dyn FnMut(char) -> usize) -> Result<()> {
    let sizes: BTreeMap<_, _> = inputs.concat().chars().map(|label| (label, size(label))).collect();
    let (mut rng, equation) = (fastrand::Rng::with_seed(1), format!("{}->{output}", inputs.join(",")));
    let shape = |labels: &str| Vec::from_iter(labels.chars().map(|label| sizes[&label]));
    let draw = |labels: &String| Vec::from_iter((0..shape(labels).iter().product()).map(|_| rng.i32(..) | 1));
    let (values, host) = (Vec::from_iter(inputs.iter().map(draw)), Device::host());
    let operands = inputs.iter().zip(&values).map(|(labels, values)| Tensor::new(shape(labels), values, &host));
    let result = Tensor::einsum(&equation, &operands.collect::<Result<Vec<_>>>()?)?;
    assert_eq!(result.shape(), shape(output), "{equation}");
    assert!(result.to_vec::<i32>()? == by_definition(inputs, output, &sizes, &values), "{equation} with {sizes:?}");
    Ok(())
}

#[test]
fn random_equations_match_the_definition() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(0);
    for round in 0..112 {
        let mut operand = |_| (0..rng.usize(..5)).map(|_| rng.char('a'..='f')).collect();
        let inputs: Vec<String> = (0..=round % 14).map(&mut operand).collect();
        let mut output: Vec<_> = ('a'..='f').filter(|&label| inputs.concat().contains(label) && rng.bool()).collect();
        rng.shuffle(&mut output);
        check_against_definition(&inputs, &String::from_iter(output), &mut |_| rng.usize(1..4))?;
    }
    Ok(())
}

#[test]
fn intermediates_may_have_more_labels_than_a_tensor_has_axes() -> Result<()> {
    for (inputs, output) in
        [("abcdxyz,zeyfxgh,hagbfced", ""), ("abcdefg,ahbicj,jdiehfk", "kg"), ("abcdefgh,hgfedcba", "badcfeg")]
    {
        check_against_definition(&Vec::from_iter(inputs.split(',').map(String::from)), output, &mut |_| 2)?;
    }
    // No two labels of the product stay neighbours, so it is permuted in steps.
    check_against_definition(&["abcd", "efgh"].map(String::from), "hdgcfbea", &mut |_| 2)?;
    // No pair shares more than three labels, so any first pairing keeps ten or more.
    let ring = ["abcdefmn", "agbhiojk", "lcgdohmp", "iejfklnp"].map(String::from);
    check_against_definition(&ring, "", &mut |label| 1 + usize::from(label < 'o'))
}

#[test]
fn a_long_side_leaves_the_other_axes_in_a_batch() -> Result<()> {
    let inputs = ["abc", "ebd"].map(String::from);
    check_against_definition(&inputs, "adce", &mut |label| if matches!(label, 'c' | 'd') { 64 } else { 2 })
}

#[test]
fn contractions_are_ordered_so_that_no_large_intermediate_is_made() -> Result<()> {
    // From the left, the first product would have 2^32 elements.
    let (device, side) = (Device::host(), 1 << 16);
    let (column, row) = (Tensor::full([side, 2], 0.5f32, &device)?, Tensor::full([2, side], 1f32 / 65_536.0, &device)?);
    assert_eq!(floats(&Tensor::einsum("ab,bc,cd,da", &[&column, &row, &column, &row])?), [1.0]);
    let many = [&column, &row].repeat(6);
    assert_eq!(floats(&Tensor::einsum("ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,la", &many)?), [1.0]);
    Ok(())
}

#[test]
fn permuted_operands_are_multiplied_without_a_copy() -> Result<()> {
    let device = device();
    let x = Tensor::new([2, 64, 3, 4], [1f32; 1536], &device)?;
    let (matrix, permuted) = (Tensor::new([4, 64], [1f32; 256], &device)?, x.permute([3, 1, 0, 2])?);
    for (equation, operands) in [
        ("bqhd,bkhd->bhqk", [&x, &x]),
        ("dsbh,de->bshe", [&permuted, &matrix]),
        ("asbc,ds->adbc", [&x.reshape([2, 4, 3, 64])?, &matrix.transpose(0, 1)?]),
    ] {
        let before = device.counters().dispatches;
        Tensor::einsum(equation, &operands)?;
        assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)), "{equation}");
    }
    Ok(())
}

#[test]
fn sixteen_bit_floats_are_rounded_once() -> Result<()> {
    let device = device();
    let filled = |value: f32| Tensor::full([2, 2], value, &device)?.cast(DType::F16);
    let (large, small) = (filled(1024.0)?, filled(1.0 / 4096.0)?);
    // The sums over i and l overflow f16.
    let result =
        Tensor::einsum("ij,j,kl,k->", &[&large.mul(32.0)?, &small.at(0, 0)?, &large.mul(32.0)?, &small.at(0, 0)?])?;
    assert_eq!((result.dtype(), floats(&result.cast(DType::F32)?)), (DType::F16, vec![1024.0]));
    let mixed = autocast(DType::BF16, || Tensor::einsum("ij,ij->ij", &[&large, &small.cast(DType::F32)?]))?;
    assert_eq!(mixed.dtype(), DType::BF16);
    Ok(())
}

#[test]
fn an_ellipsis_that_the_result_lacks_is_summed() -> Result<()> {
    let x = Tensor::new([2, 2], [1f32, 2.0, 3.0, 4.0], &Device::host())?;
    assert_eq!(floats(&Tensor::einsum("\t...i\u{a0}-> i\r\n", &[x])?), [4.0, 6.0]);
    Ok(())
}

#[test]
fn malformed_equations_are_refused_with_the_reason() -> Result<()> {
    let x = Tensor::zeros([2, 3], DType::F32, &Device::host())?;
    for (equation, kind, reason) in [
        ("ij", Argument, "but 2 were given"),
        ("ij,ij,", Argument, "is 3"),
        ("ié,ij", Argument, "U+00E9"),
        ("ij,ij→i", Argument, "U+2192"),
        ("…j,ij", Argument, "U+2026"),
        ("\u{feff}ij,ij", Argument, "U+FEFF"),
        ("i_,ij", Argument, "not a label"),
        ("..j,ij", Argument, "ellipsis"),
        ("ij,ij->......", Argument, "ellipsis"),
        ("ij,ij-i", Argument, "one \"->\""),
        ("ij,ij->i->j", Argument, "one \"->\""),
        ("ij,ij->i,j", Argument, "one result"),
        ("ij,ij->k", Argument, "label k"),
        ("ij,ij->jj", Argument, "j twice"),
        ("ij,i", Shape, "operand 1, [2, 3]"),
        ("ijk...,ij", Shape, "operand 0"),
        ("ij,ji", Shape, "j is 3 in operand 0 and 2 in operand 1"),
        ("ij,kk", Shape, "repeats k"),
    ] {
        assert_refused(Tensor::einsum(equation, &[&x, &x]), kind, "einsum", reason);
    }
    assert_refused(Tensor::einsum("", &[&x; 0]), Argument, "einsum", "0 were given");
    assert_refused(Tensor::einsum("ab,cd,ef,gh,ij", &[&x; 5]), Limit, "einsum", "more than 8 axes");
    assert_refused(x.tensordot(&x, [0], []), Argument, "tensordot", "do not pair up");
    assert_refused(x.tensordot(&x, [0, -2], [0, 1]), Argument, "tensordot", "twice");
    assert_refused(x.tensordot(&x, [0], [1]), Shape, "tensordot", "differ in size");
    Ok(())
}
