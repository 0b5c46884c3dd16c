use serde_json::Value;
use wspore::nn::{Cell, Context, Initializer};
use wspore::{DType, Device, Generator, Parameter, Result, Tensor};

use crate::{cell, in_both_modes};

/// The cases of `op` among the ten at the top of the file, which are MindSpore's own inputs.
fn cases(op: &str) -> Vec<Value> {
    let top = include_str!("../conformance/cases/core.jsonl").lines().take(10);
    top.map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|case| case["steps"][0]["op"] == op).collect()
}

/// A tensor of a case, whose values are all small whole numbers, with `shift` added.
fn tensor(entry: &Value, shift: f32, device: &Device) -> Tensor {
    let shape: Vec<usize> = serde_json::from_value(entry["shape"].clone()).unwrap();
    let values: Vec<f32> = serde_json::from_value(entry["data"].clone()).unwrap();
    let dtype = *DType::ALL.iter().find(|dtype| entry["dtype"] == dtype.name()).unwrap();
    let shifted = Tensor::new(shape, values.iter().map(|value| value + shift).collect::<Vec<_>>(), &Device::host());
    shifted.unwrap().cast(dtype).unwrap().to_device(device).unwrap()
}

#[track_caller]
fn assert_same(got: &Tensor, want: &Tensor) {
    assert_eq!(
        (got.dtype(), got.shape(), got.to_bytes().unwrap()),
        (want.dtype(), want.shape(), want.to_bytes().unwrap())
    );
}

#[test]
fn gather_nd_runs_in_a_cell() {
    cell!(GatherNd, |(x, indices): (Tensor, Tensor)| -> Tensor { x.gather_nd(indices) });
    let cases = cases("gather_nd");
    assert_eq!(cases.len(), 9);
    in_both_modes(|context| {
        let (net, device) = (context.compile(GatherNd), context.device());
        for (case, shift) in cases.iter().flat_map(|case| [(case, 0.0), (case, 10.0)]) {
            let got = net.call((tensor(&case["inputs"][0], shift, device), tensor(&case["inputs"][1], 0.0, device)));
            assert_same(&got.unwrap(), &tensor(&case["outputs"][0], shift, device));
        }
    });
}

#[test]
fn dynamic_stitch_runs_in_a_cell_and_replays_with_a_stated_length() {
    type Parts = (Vec<Tensor>, Vec<Tensor>);
    cell!(Stitch, |(indices, data): Parts| -> Tensor { Tensor::dynamic_stitch(indices, data) });
    cell!(StitchSeven, |(indices, data): Parts| -> Tensor { Tensor::dynamic_stitch_sized(indices, data, 7) });
    let case = &cases("dynamic_stitch")[0];
    in_both_modes(|context| {
        let (open, sized, device) = (context.compile(Stitch), context.compile(StitchSeven), context.device());
        for shift in [0.0, 100.0] {
            let parts =
                |first: usize, shift| (first..first + 3).map(|k| tensor(&case["inputs"][k], shift, device)).collect();
            let (input, want): (Parts, _) =
                ((parts(0, 0.0), parts(3, shift)), tensor(&case["outputs"][0], shift, device));
            assert_same(&open.call(input.clone()).unwrap(), &want);
            assert_same(&sized.call(input).unwrap(), &want);
        }
    });
}

struct DepthToSpace {
    x: Parameter,
}

wspore::module!(DepthToSpace { x });

impl Cell<()> for DepthToSpace {
    type Output = Tensor;

    fn construct(&self, (): &()) -> Result<Tensor> {
        self.x.value().depth_to_space(2)
    }
}

fn check_depth_to_space(dtype: DType, context: &Context) -> Result<()> {
    let typed = |shape: [usize; 4], value: &dyn Fn(u8) -> u8| {
        Tensor::new(shape, (0..36).map(value).collect::<Vec<_>>(), context.device())?.cast(dtype)
    };
    let input = |shift| typed([1, 4, 3, 3], &|i| i + shift);
    let source = |row: u8, column: u8| (row % 2 * 2 + column % 2) * 9 + row / 2 * 3 + column / 2;
    let want = |shift| typed([1, 1, 6, 6], &|i| source(i / 6, i % 6) + shift);

    let random = Generator::new(0, context.device())?;
    let cell = DepthToSpace { x: Initializer::Tensor(input(0)?).parameter([1, 4, 3, 3], dtype, &random)? };
    let net = context.compile(&cell);
    assert_same(&net.call(())?, &want(0)?);
    cell.x.assign(&input(50)?)?;
    assert_same(&net.call(())?, &want(50)?);
    Ok(())
}

#[test]
fn a_cell_with_no_arguments_follows_its_own_parameter() {
    use DType::*;
    in_both_modes(|context| {
        for dtype in [F32, F16, I8, U8, I16, U16, I32, U32, I64, U64] {
            check_depth_to_space(dtype, context).unwrap();
        }
    });
}
