//! The table: for each op, the dtypes that it takes and how to draw a call of it.

mod conv;
mod elementwise;
mod fourier;
mod index;
mod layout;
mod linalg;
mod norm;
mod order;
mod quantized;
mod reduce;
mod sampling;
mod vision;

use std::rc::Rc;

use fastrand::Rng;
use wspore::DType::{self, *};
use wspore::{Device, Result, Tensor};

use crate::draw::Draw;

// The first dtype of a row is tested most.
const FLOATS: &[DType] = &[F32, F16, BF16];
const NUMBERS: &[DType] = &[F32, F16, BF16, I8, U8, I16, U16, I32, U32, I64, U64];
const STORED: &[DType] = &[F32, F16, BF16, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool];

/// The rows that read their result's size, and so run eagerly under `jit`. Every other row must replay.
pub const FALL_BACK: &[&str] = &["dynamic_partition", "dynamic_stitch", "masked_select", "nms", "nonzero", "unique"];

pub fn all() -> Vec<Row> {
    [
        conv::rows,
        elementwise::rows,
        fourier::rows,
        index::rows,
        layout::rows,
        linalg::rows,
        norm::rows,
        order::rows,
        quantized::rows,
        reduce::rows,
        sampling::rows,
        vision::rows,
    ]
    .iter()
    .flat_map(|rows| rows())
    .collect()
}

pub struct Row {
    pub name: &'static str,
    pub dtypes: &'static [DType],
    pub build: Box<dyn Fn(&mut Draw) -> Case + Send>,
}

impl Row {
    /// Each row draws from a stream of its own, so that adding one changes no other.
    pub fn rng(&self, seed: u64) -> Rng {
        Rng::with_seed(self.name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())))
    }
}

fn row(name: &'static str, dtypes: &'static [DType], build: impl Fn(&mut Draw) -> Case + Send + 'static) -> Row {
    Row { name, dtypes, build: Box::new(build) }
}

type Run = dyn Fn(&[Tensor], &Device) -> Result<Vec<Tensor>>;

/// One call.
pub struct Case {
    pub inputs: Vec<Tensor>,
    pub run: Rc<Run>,
    /// How many orders of derivative run on the adapter.
    pub order: usize,
    /// How many are compared with finite differences, on the host.
    pub measured_order: usize,
    pub is_exact: bool,
}

impl Case {
    /// A call with one result, whose derivatives are checked.
    fn new(inputs: impl Into<Vec<Tensor>>, run: impl Fn(&[Tensor]) -> Result<Tensor> + 'static) -> Self {
        Self::many(inputs, move |inputs, _| Ok(vec![run(inputs)?]))
    }

    /// A call with several results, or one that needs to be told its device.
    fn many(inputs: impl Into<Vec<Tensor>>, run: impl Fn(&[Tensor], &Device) -> Result<Vec<Tensor>> + 'static) -> Self {
        Self { inputs: inputs.into(), run: Rc::new(run), order: 2, measured_order: 2, is_exact: false }
    }

    /// 0 for a row that is there to reach a forward kernel, or that gives no floats.
    fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// For a call that refuses or stops a gradient, or that jumps at the values that it draws.
    fn not_differentiable(self) -> Self {
        Self { order: 0, measured_order: 0, ..self }
    }

    /// The results have no tolerance.
    fn exact(self) -> Self {
        Self { is_exact: true, ..self }
    }
}
