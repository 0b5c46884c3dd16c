//! The table: for each op, the dtypes that it takes and how to draw a call of it.

mod conv;
mod elementwise;
mod index;
mod layout;
mod norm;
mod order;
mod quantized;
mod reduce;

use std::rc::Rc;

use fastrand::Rng;
use wspore::DType::{self, *};
use wspore::{Device, Result, Tensor};

use crate::draw::Draw;

// The first dtype of a row is tested most.
const FLOATS: &[DType] = &[F32, F16, BF16];
const NUMBERS: &[DType] = &[F32, F16, BF16, I8, U8, I16, U16, I32, U32, I64, U64];
const STORED: &[DType] = &[F32, F16, BF16, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool];

pub fn all() -> Vec<Row> {
    [conv::rows, elementwise::rows, index::rows, layout::rows, norm::rows, order::rows, quantized::rows, reduce::rows]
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
    /// How many orders of derivative are checked.
    pub order: usize,
    pub is_exact: bool,
}

impl Case {
    /// A call with one result, whose gradient is checked.
    fn new(inputs: impl Into<Vec<Tensor>>, run: impl Fn(&[Tensor]) -> Result<Tensor> + 'static) -> Self {
        Self::many(inputs, move |inputs, _| Ok(vec![run(inputs)?]))
    }

    /// A call with several results, or one that needs to be told its device.
    fn many(inputs: impl Into<Vec<Tensor>>, run: impl Fn(&[Tensor], &Device) -> Result<Vec<Tensor>> + 'static) -> Self {
        Self { inputs: inputs.into(), run: Rc::new(run), order: 1, is_exact: false }
    }

    /// 0 for an op with no gradient, and 2 for one whose gradient has a gradient.
    fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// The results have no tolerance.
    fn exact(self) -> Self {
        Self { is_exact: true, ..self }
    }
}
