//! Overlaps, suppression and coding. The figures of MindSpore are those of version 2 on its CPU.

use fastrand::Rng;
use wspore::{BoxCoding, Device, ErrorKind, Order, Result, Tensor, grad, jit, tensor};

use super::{HOST, uniform};
use crate::{assert_close, assert_refused, device, floats, vector};

/// Anchors and truths, each with the pixel that MindSpore adds, and that pixel.
fn anchors_and_truths(device: &Device) -> Result<[Tensor; 3]> {
    let pixel = vector([0.0, 0.0, 1.0, 1.0], device);
    let anchors = tensor!([[0f32, 0., 9., 9.], [4., 2., 11., 7.], [20., 20., 23., 29.]], device)?;
    let truths = tensor!([[1f32, 1., 6., 10.], [10., 5., 21., 21.], [18., 22., 30., 26.]], device)?;
    Ok([(anchors + &pixel)?, (truths + &pixel)?, pixel])
}

#[test]
fn overlaps_are_mindspores_with_a_pixel_added() -> Result<()> {
    let device = device();
    let [anchors, truths, _] = anchors_and_truths(&device)?;
    let union = tensor!([[0.509434f32, 0.2, 0.0], [0.0, 0.02439, 0.016667], [0.0, 0.0, 0.235294]], &device)?;
    let foreground = tensor!([[0.9f32, 0.3, 0.0], [0.0, 0.029412, 0.019608], [0.0, 0.0, 0.307692]], &device)?;
    assert_close(&truths.box_iou(&anchors)?, &union, "iou");
    assert_close(&truths.box_iof(&anchors)?, &foreground, "iof");
    Ok(())
}

#[test]
fn coding_is_mindspores_with_a_pixel_added() -> Result<()> {
    let device = device();
    let [anchors, truths, pixel] = anchors_and_truths(&device)?;
    let coding = BoxCoding::default().means([0.1, -0.1, 0.2, 0.0]).stds([0.1, 0.1, 0.2, 0.2]);
    let encoded = [-2., 2., -3.554128, 0., 9., 15.166666, 1.027325, 5.207269, 5.25, 0.5, 4.893275, -3.465736];
    let encoded = vector(encoded, &device).reshape([3, 4])?;
    assert_close(&truths.box_encode(&anchors, coding)?, &encoded, "encoded");
    assert_close(&encoded.box_decode(&anchors, coding)?, &truths, "and decoded again");

    // The second box meets the greatest ratio both ways.
    let deltas = tensor!([[1f32, -2., 0.5, 3.], [-9., 4., 30., -30.], [3., 8., 1., 2.]], &device)?;
    let decoded = (deltas.box_decode(&anchors, coding)? - pixel)?.clamp(0, vector([400., 36., 400., 36.], &device))?;
    let theirs = [0.2507, 0., 12.7493, 10.1106, 0., 6.752, 250.6, 5.848, 20.6164, 24.5409, 25.5837, 36.];
    assert_close(&decoded.flatten(0)?, &vector(theirs, &device), "decoded");
    Ok(())
}

#[test]
fn boxes_are_inside_as_mindspore_finds_them_valid() -> Result<()> {
    let device = device();
    let corners = [0., 0., 9., 5., 0., 0., 9.5, 5., 0., 0., 9., 5.5, -0.5, 0., 3., 3., 5., 4., 2., 2., 0., 0., 5., 9.];
    let (boxes, metas) = (vector(corners, &device).reshape([6, 4])?, vector([3.0, 5.0, 2.0], &device));
    let size = ((metas.narrow(..2, 0)? * metas.at(2, 0))? - 1.0)?;
    assert_eq!(boxes.box_is_inside(&size)?.to_vec::<bool>()?, [true, false, false, false, true, false]);
    Ok(())
}

#[test]
fn the_mask_of_nms_is_mindspores_once_sorted() -> Result<()> {
    let device = device();
    let corners = [0., 0., 4., 1., 1., 0., 5., 1., 2., 0., 6., 1., 0., 5., 2., 6., 0., 5., 2., 7.];
    let (boxes, scores) = (vector(corners, &device).reshape([5, 4])?, vector([0.3, 0.9, 0.5, 0.1, 0.2], &device));
    let order = scores.sort(0, Order::Descending)?.1;
    let mask = |threshold| boxes.nms_mask(&scores, threshold)?.gather(&order, 0)?.to_vec::<bool>();
    assert_eq!(mask(0.5)?, [true, false, false, true, true]);
    // The first three overlap by exactly 0.6, and would by 2 / 3 with a pixel added.
    assert_eq!((mask(0.6)?, mask(0.62)?), (vec![true; 5], vec![true; 5]));
    Ok(())
}

#[test]
fn nms_follows_a_chain_through_many_blocks() -> Result<()> {
    // Each box suppresses only the next, so whether the last is kept depends on all before it.
    let (device, count) = (device(), 1501);
    let corners = Vec::from_iter((0..count).flat_map(|k| [k as f32, 0.0, k as f32 + 4.0, 1.0]));
    let (boxes, scores) = (Tensor::new([count, 4], corners, &device)?, Tensor::full([count], 1f32, &device)?);
    assert_eq!(boxes.nms(&scores, 0.5)?.to_vec::<i32>()?, Vec::from_iter((0..count as i32).step_by(2)));
    Ok(())
}

#[test]
fn nms_of_thirty_thousand_boxes_takes_linear_memory() -> Result<()> {
    let (device, count, mut rng) = (device(), 30_000, Rng::with_seed(3));
    let low = uniform(&[count, 2], [0.0, 30.0], &mut rng).floor()?;
    let boxes = Tensor::concat(&[low.clone(), (low + uniform(&[count, 2], [9.0, 14.0], &mut rng).floor())?], 1)?;
    let scores = uniform(&[count], [0.0, 1.0], &mut rng);
    let kept = boxes.to_device(&device)?.nms(&scores.to_device(&device)?, 0.3)?;
    assert_eq!(kept.to_vec::<i32>()?, boxes.nms(&scores, 0.3)?.to_vec::<i32>()?);
    assert!(device.counters().peak_bytes < 200 * count as u64, "{:?}", device.counters());
    Ok(())
}

#[test]
fn nms_of_a_stated_size_replays() -> Result<()> {
    let device = device();
    let boxes = tensor!([[0f32, 0., 4., 1.], [1., 0., 5., 1.], [2., 0., 6., 1.]], &device)?;
    let compiled = jit(|scores: Tensor| boxes.nms_sized(&scores, 0.5, 3));
    for (scores, want) in [([1.0, 2.0, 3.0], (vec![2, 0, 0], 2)), ([1.0, 3.0, 2.0], (vec![1, 0, 0], 1))] {
        let (kept, count) = compiled.call(vector(scores, &device))?;
        assert_eq!((kept.to_vec::<i32>()?, count.item::<i32>()?), want);
    }
    assert_eq!(device.counters().replays, 1);
    Ok(())
}

#[test]
fn boxes_that_only_touch_get_no_gradient() -> Result<()> {
    let (a, b) = (tensor!([[0f32, 0.0, 2.0, 2.0]], &HOST)?, tensor!([[2f32, 1.0, 4.0, 3.0]], &HOST)?);
    assert_eq!(floats(&grad(|a: Tensor| a.box_iou(&b)?.sum(..))(a)?), [0.0; 4]);
    Ok(())
}

#[test]
fn a_box_with_a_nan_overlaps_by_nan_and_suppresses_nothing() -> Result<()> {
    let device = device();
    let boxes = tensor!([[f32::NAN, 0.0, 2.0, 2.0], [0.0, 0.0, 2.0, 2.0]], &device)?;
    assert_eq!(floats(&boxes.box_iou(&boxes)?).iter().filter(|overlap| overlap.is_nan()).count(), 3);
    assert_eq!(boxes.nms(&vector([2.0, 1.0], &device), 0.0)?.to_vec::<i32>()?, [0, 1]);
    Ok(())
}

#[test]
fn ops_on_boxes_refuse_bad_arguments() -> Result<()> {
    let device = device();
    let ([boxes, ..], scores) = (anchors_and_truths(&device)?, vector([1.0, 2.0, 3.0], &device));
    assert_refused(boxes.nms(&scores, f32::NAN), ErrorKind::Argument, "nms", "NaN");
    assert_refused(boxes.nms_sized(&scores, 0.9, 2)?.0.to_bytes(), ErrorKind::Index, "nms", "3 results");
    assert_refused(boxes.nms_mask(&boxes, 0.5), ErrorKind::Shape, "nms_mask", "as many scores");
    assert_refused(boxes.box_iof(&scores), ErrorKind::Shape, "box_iof", "[count, 4]");
    assert_refused(boxes.box_is_inside(&scores), ErrorKind::Shape, "box_is_inside", "last axis of 2");
    let coding = BoxCoding::default();
    assert_refused(scores.box_encode(&boxes, coding), ErrorKind::Shape, "box_encode", "last axis of 4");
    assert_refused(boxes.box_encode(&boxes, coding.stds([0.0; 4])), ErrorKind::Argument, "box_encode", "not 0");
    assert_refused(boxes.box_decode(&boxes, coding.max_ratio(f32::NAN)), ErrorKind::Argument, "box_decode", "ratio");
    Ok(())
}
