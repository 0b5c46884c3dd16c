//! What the host says that a workload gives.

use serde_json::{Value, json};
use wspore::{DType, Device, Result, Tensor};

use crate::common::Outcome;
use crate::common::data::{Elements, Input, hash};
use crate::common::options::Options;
use crate::common::suite::science::MATRIX_BATCHES;
use crate::common::suite::{BATCH_COPIES, MODEL_BATCHES, Op, Size, Workload};
use crate::programs::{prepare, upload};

/// How many elements of each result the peers are checked on.
const SAMPLES: u32 = 256;

/// A part of a workload that does not depend on the rest: the last of `parts` along one axis of some operands.
struct Cut {
    parts: usize,
    /// The axis of each operand. One that has none, or is not listed, stays whole.
    inputs: Vec<Option<usize>>,
    /// Which results that determines, and along which axis they are cut. `None` is every result, whole.
    outputs: Option<Vec<(usize, usize)>>,
}

fn cuts(workload: &Workload, size: Size) -> Vec<Cut> {
    let cut =
        |parts, inputs: &[_], outputs: &[_]| Cut { parts, inputs: inputs.to_vec(), outputs: Some(outputs.to_vec()) };
    let whole = Cut { parts: 1, inputs: vec![], outputs: None };
    let (rows, columns) = (Some(0), Some(1));
    vec![match workload.op {
        _ if size == Size::Small || workload.name.starts_with("scale_") => whole,
        Op::Tiny | Op::Sum | Op::Replay | Op::ScatterAdd | Op::Sort | Op::Fft | Op::EinsumChain => whole,
        Op::Solve | Op::Lu | Op::Svd if workload.inputs[0].shape[0] == 1 => whole,
        Op::Solve => cut(MATRIX_BATCHES, &[rows; 2], &[(0, 0)]),
        Op::Lu | Op::Svd => cut(MATRIX_BATCHES, &[rows], &[(0, 0), (1, 0)]),
        Op::Einsum => cut(32, &[rows; 2], &[(0, 0)]),
        Op::Add | Op::Chain | Op::AddN | Op::RowSum | Op::Softmax | Op::DepthToSpace => cut(64, &[rows; 8], &[(0, 0)]),
        Op::Transpose => cut(64, &[rows], &[(0, 1)]),
        Op::Gather | Op::GatherNd => cut(64, &[columns], &[(0, 1)]),
        Op::GatherBackward | Op::GatherNdBackward => cut(64, &[columns, None, columns], &[(0, 1), (1, 1)]),
        Op::DynamicStitch => cut(64, &[[None; 8], [columns; 8]].concat(), &[(0, 1)]),
        Op::Matmul | Op::MatmulF16 => cut(1024, &[rows], &[(0, 0)]),
        Op::Conv | Op::Conv3d | Op::Rfft => cut(64, &[rows], &[(0, 0)]),
        // An image's gradient needs only that image, and a filter's only its channel of the result.
        Op::ConvBackward => {
            return vec![cut(64, &[rows, None, rows], &[(0, 0), (1, 0)]), cut(64, &[None, rows, columns], &[(2, 0)])];
        }
        Op::Attention => cut(256, &[columns; 4], &[(0, 1), (1, 1), (2, 1), (3, 1)]),
        Op::MiniLm | Op::ResNet18 => cut(MODEL_BATCHES, &[rows], &[(0, 0)]),
        Op::MlpStep | Op::TransformerStep => Cut { parts: BATCH_COPIES, inputs: vec![rows; 2], outputs: None },
    }]
}

/// The last of `parts` along an axis.
#[derive(Clone, Copy)]
struct Window {
    axis: usize,
    parts: usize,
}

impl Window {
    fn of(self, x: &Tensor) -> Result<Tensor> {
        let size = x.shape()[self.axis];
        x.narrow(size - size / self.parts.., self.axis as isize)
    }

    /// Where an element of the window, which has this shape, lies in the whole.
    fn position(self, shape: &[usize], position: usize) -> usize {
        let run: usize = shape[self.axis..].iter().product();
        (position / run * self.parts + self.parts - 1) * run + position % run
    }
}

/// The host's values for one result, or for a window of it.
struct Piece {
    output: usize,
    window: Option<Window>,
    shape: Vec<usize>,
    values: Vec<f32>,
    tolerance: f32,
}

impl Piece {
    fn new(op: Op, results: &[Tensor], output: usize, window: Option<Window>) -> Result<Self> {
        let values = floats(&results[output])?;
        let relative = match op {
            Op::Transpose | Op::Gather | Op::GatherNd | Op::DynamicStitch | Op::DepthToSpace | Op::Sort => 0.0,
            Op::MatmulF16 => 2e-3,
            _ => 1e-4,
        };
        let tolerance = relative * values.iter().fold(0f32, |most, x| most.max(x.abs()));
        Ok(Self { output, window, shape: results[output].shape().to_vec(), values, tolerance })
    }

    fn check(&self, results: &[Tensor]) -> Outcome<()> {
        let (output, result) = (self.output, &results[self.output]);
        let result = self.window.map_or_else(|| Ok(result.clone()), |window| window.of(result))?;
        if result.shape() != self.shape {
            return Err(
                format!("result {output} has shape {:?}, and the host's {:?}", result.shape(), self.shape).into()
            );
        }
        for (position, (found, expected)) in floats(&result)?.into_iter().zip(&self.values).enumerate() {
            if found.is_nan() || (found - expected).abs() > self.tolerance {
                let position = self.position(position);
                return Err(format!("result {output} has {found} at {position}, and the host's {expected}").into());
            }
        }
        Ok(())
    }

    fn position(&self, position: usize) -> usize {
        self.window.map_or(position, |window| window.position(&self.shape, position))
    }

    fn to_json(&self) -> Value {
        let picked = (0..SAMPLES).take(self.values.len()).map(|i| hash(i) as usize % self.values.len());
        let (positions, values): (Vec<_>, Vec<_>) = picked.map(|i| (self.position(i), self.values[i])).unzip();
        json!({"output": self.output, "positions": positions, "values": values, "tolerance": self.tolerance})
    }
}

fn floats(x: &Tensor) -> Result<Vec<f32>> {
    x.cast(DType::F32)?.to_vec()
}

/// The results in the form that is compared. Singular vectors swing with rounding where values lie close, and each
/// library signs them its own way, so they are checked by the matrix that they rebuild.
fn comparable(op: Op, results: &[Tensor]) -> Result<Vec<Tensor>> {
    let (Op::Svd, [s, u, vt]) = (op, results) else { return Ok(results.to_vec()) };
    Ok(vec![s.clone(), u.mul(s.unsqueeze(-2)?)?.matmul(vt)?])
}

/// The host's results for the first call and, where a call changes parameters, for the second.
pub struct Expected {
    op: Op,
    calls: Vec<Vec<Piece>>,
}

impl Expected {
    pub fn new(workload: &Workload, elements: &[Elements], options: &Options) -> Result<Self> {
        let op = workload.op;
        let mut calls = vec![Vec::new()];
        if matches!(op, Op::MlpStep | Op::TransformerStep) {
            calls.push(Vec::new());
        }
        for Cut { parts, inputs, outputs } in cuts(workload, options.size) {
            let mut operands = upload(workload, elements, &Device::host())?;
            for (operand, axis) in operands.iter_mut().zip(inputs) {
                if let Some(axis) = axis {
                    *operand = Window { axis, parts }.of(operand)?;
                }
            }
            let (program, arguments) = prepare(op, operands, options)?;
            for pieces in &mut calls {
                let results = comparable(op, &program(arguments.clone())?)?;
                let windows: Vec<_> = match &outputs {
                    Some(outputs) => {
                        outputs.iter().map(|&(output, axis)| (output, Some(Window { axis, parts }))).collect()
                    }
                    None => (0..results.len()).map(|output| (output, None)).collect(),
                };
                for (output, window) in windows {
                    pieces.push(Piece::new(op, &results, output, window)?);
                }
            }
        }
        Ok(Self { op, calls })
    }

    /// Checks the results of call 0 or 1.
    pub fn check(&self, call: usize, results: &[Tensor]) -> Outcome<()> {
        let results = comparable(self.op, results)?;
        let checked = self.calls[call.min(self.calls.len() - 1)].iter().try_for_each(|piece| piece.check(&results));
        checked.map_err(|error| format!("call {}: {error}", call + 1).into())
    }

    /// All that a peer needs to run the workload and check itself.
    pub fn to_json(&self, workload: &Workload) -> Value {
        // A peer's singular values are checked, and not its vectors.
        let is_shared = |piece: &&Piece| self.op != Op::Svd || piece.output == 0;
        let calls: Vec<Vec<_>> =
            self.calls.iter().map(|pieces| pieces.iter().filter(is_shared).map(Piece::to_json).collect()).collect();
        let inputs: Vec<_> = workload.inputs.iter().map(Input::to_json).collect();
        json!({"name": workload.name, "op": format!("{:?}", workload.op), "inputs": inputs, "calls": calls})
    }
}
