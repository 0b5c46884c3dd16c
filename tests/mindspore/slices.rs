//! That a tensor is no slice bound is held by the `compile_fail` example of `Slice`.

use wspore::nn::Context;
use wspore::{ErrorKind, Sequence, Slice, Tensor};

use crate::in_both_modes;

fn six(scale: i32, context: &Context) -> Vec<Tensor> {
    [1, 0, 1, 1, 0, 1].map(|value| Tensor::full([2, 3, 4], scale * value, context.device()).unwrap()).into()
}

fn check_sums(cases: &[(Slice, i32)]) {
    in_both_modes(|context| {
        let sums = context.jit(|tensors: Vec<Tensor>| {
            cases.iter().map(|&(slice, _)| Tensor::add_n(&tensors.slice(slice)?)).collect::<Result<Vec<_>, _>>()
        });
        for scale in [1, 7] {
            for (sum, (slice, want)) in sums.call(six(scale, context)).unwrap().iter().zip(cases) {
                assert_eq!(
                    (sum.shape(), sum.to_vec::<i32>().unwrap()),
                    (&[2, 3, 4][..], vec![scale * want; 24]),
                    "{slice:?}"
                );
            }
        }
    });
}

#[test]
fn forward_slices_follow_python() {
    check_sums(&[((..).into(), 4), ((..3).into(), 2), ((1..).into(), 3), (Slice::new(2, 5, 1), 2)]);
}

#[test]
fn negative_bounds_and_steps_follow_python() {
    let backwards = |start, stop| Slice::new(start, stop, -1);
    check_sums(&[
        (backwards(None, None), 4),
        (backwards(Some(-1), None), 4),
        (backwards(None, Some(-4)), 2),
        (Slice::new(-6, 3, 1), 2),
        (Slice::new(-1, -6, -2), 2),
    ]);
}

#[test]
fn a_zero_step_and_a_missing_element_are_errors_of_different_kinds() {
    in_both_modes(|context| {
        let three = |scale| six(scale, context)[..3].to_vec();
        let zero_step = context.jit(|tensors: Vec<Tensor>| Tensor::add_n(&tensors.slice(Slice::new(None, None, 0))?));
        let element = |index| context.jit(move |tensors: Vec<Tensor>| tensors.at(index).cloned());
        let (missing, last) = (element(100), element(-1));
        for scale in [1, 7] {
            assert_eq!(zero_step.call(three(scale)).unwrap_err().kind(), ErrorKind::Argument);
            assert_eq!(missing.call(three(scale)).unwrap_err().kind(), ErrorKind::Index);
            assert_eq!(last.call(three(scale)).unwrap().to_vec::<i32>().unwrap(), [scale; 24]);
        }
    });
}

#[test]
fn extreme_bounds_are_clamped() {
    let digits = [0, 1, 2];
    assert_eq!(digits.slice(Slice::new(isize::MIN, isize::MAX, isize::MAX)).unwrap(), [0]);
    assert_eq!(digits.slice(Slice::new(isize::MAX, isize::MIN, isize::MIN)).unwrap(), [2]);
    assert_eq!(digits.slice(Slice::new(2, 1, 1)).unwrap(), [0; 0]);
    assert_eq!(digits.at(isize::MIN).unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn ranges_of_every_form_follow_pythons_rules() -> wspore::Result<()> {
    let x = Tensor::arange(0, 6, 1, &wspore::Device::auto()?)?;
    let taken = |slice: Slice| x.slice(slice)?.to_vec::<i32>();
    assert_eq!(taken((4..usize::MAX).into())?, [4, 5]);
    assert_eq!(taken((4..=usize::MAX).into())?, [4, 5]);
    assert!(taken((usize::MAX..).into())?.is_empty());
    assert_eq!(taken((-2..=-1).into())?, [4, 5]);
    assert_eq!(taken((..=-5isize).into())?, [0, 1]);
    assert_eq!(x.reshape([2, 3])?.slice((.., 1..=1))?.to_vec::<i32>()?, [1, 4]);
    Ok(())
}
