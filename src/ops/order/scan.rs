//! The launches of a prefix scan. `shaders/order/scan.wgsl` has the method.

use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::wgsl::{Divisor, source};

/// The lanes of a workgroup that shares a run: `SIDE` squared, in the shader.
const LANES: usize = 256;

/// What a scan makes of the elements so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Running {
    Sum,
    Product,
    LogSumExp,
    /// The greatest, and its position as a second result.
    Max,
    Min,
    /// From `f32` exponents, weights and levels: `y[i] = Σ weights[j] * exp(exponents[j] - levels[i])`.
    Decayed,
    /// From `f32` terms and factors: `y[i] = factors[i] * y[i - 1] + terms[i]`, where zero times anything is zero.
    /// Reversed, `factors[i]` still links `i` with `i - 1`, which makes it the adjoint.
    Recurrence,
}

impl Running {
    /// The shader's `FOLD`, `LOAD` and `STORE`.
    fn functions(self, dtype: DType) -> [&'static str; 3] {
        match self {
            Self::Sum => ["sum", "state", "state"],
            Self::Product if dtype.is_integer() => ["wrapping", "state", "state"],
            Self::Product => ["product", "factor", "product"],
            Self::LogSumExp => ["exponential", "exponent", "logarithm"],
            Self::Max | Self::Min => ["extreme", "candidate", "state"],
            Self::Decayed => ["exponential", "state", "decayed"],
            Self::Recurrence => ["affine", "link", "value"],
        }
    }

    /// Whether its state has a word besides an element.
    fn has_pairs(self, dtype: DType) -> bool {
        self != Self::Sum && (self != Self::Product || dtype.is_float())
    }
}

/// A scan along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scan {
    pub running: Running,
    pub axis: usize,
    /// Whether it runs from the end, as gradients do.
    pub is_reversed: bool,
    /// Whether each result leaves out its own element. Only the lowering of other ops asks for that.
    is_exclusive: bool,
}

impl Scan {
    pub fn new(running: Running, axis: usize) -> Self {
        Self { running, axis, is_reversed: false, is_exclusive: false }
    }

    pub fn reversed(self) -> Self {
        Self { is_reversed: !self.is_reversed, ..self }
    }

    pub fn with(self, running: Running) -> Self {
        Self { running, ..self }
    }

    pub fn shifted(self) -> Self {
        Self { axis: self.axis + 1, ..self }
    }

    /// The sum of the elements before each, along the rows of a matrix, in new memory.
    pub fn sums_before(program: &mut Program, x: &Operand) -> Result<Operand> {
        let scan = Self { is_exclusive: true, ..Self::new(Running::Sum, 1) };
        Ok(scan.launch(program, std::slice::from_ref(x), &[x.ty()])?.remove(0))
    }

    pub fn launch(self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        self.launch_as(self.running.functions(inputs[0].dtype), program, inputs, outputs)
    }

    fn launch_as(
        self,
        [fold, load, store]: [&'static str; 3],
        program: &mut Program,
        inputs: &[Operand],
        outputs: &[TensorType],
    ) -> Result<Vec<Operand>> {
        let (x, results) = (&inputs[0], allocate_all(program, outputs)?);
        if x.count() == 0 {
            return Ok(results);
        }
        let (length, inner) = (x.shape()[self.axis], x.shape()[self.axis + 1..].iter().product());
        let (is_tiled, run) = match program.target.tiles {
            Tiles::Hardware if inner == 1 && length >= LANES => (true, 8192),
            tiles => (false, tiles.tuning().scan_run),
        };
        let (outer, runs) = (x.count() / (length * inner), length.div_ceil(run));
        let has_pairs = self.running.has_pairs(x.dtype);
        let kernel = |by_runs, by_tiles| {
            let (source, count) = (source!("order/scan.wgsl"), outer * runs * inner);
            let kernel = if is_tiled {
                Kernel::groups(source, by_tiles, count, LANES)
            } else {
                Kernel::threads(source, by_runs, count)
            };
            let kernel = kernel
                .include(if has_pairs { source!("order/scan_pairs.wgsl") } else { source!("order/scan_singles.wgsl") })
                .class("T", x.dtype)
                .function("FOLD", &[fold])
                .function("LOAD", &[load])
                .flag("COMMUTES", self.running != Running::Recurrence)
                .param("inner", Divisor(inner))
                .param("runs", Divisor(runs))
                .param("length", length)
                .param("run", run)
                .param("is_reversed", u32::from(self.is_reversed))
                .param("is_exclusive", u32::from(self.is_exclusive))
                .param("is_least", u32::from(self.running == Running::Min));
            bind_states(kernel, Kernel::input, ["x", "extras"], inputs)
        };
        // A line's only run reads no total.
        let shape = if runs > 1 { [outer, runs, inner] } else { [1; 3] };
        let types = &[x.dtype.wide(), DType::U32].map(|dtype| TensorType::new(dtype, shape))[..=usize::from(has_pairs)];
        let (mut totals, names) = (allocate_all(program, types)?, ["totals", "total_extras"]);
        if runs > 1 {
            program.launch(bind_states(kernel("total_runs", "total_tiles"), Kernel::output, names, &totals))?;
            let of_totals = Self { is_exclusive: true, ..Self::new(self.running, 1) };
            totals = of_totals.launch_as([fold, "state", "state"], program, &totals, types)?;
        }
        let kernel = bind_states(kernel("scan_runs", "scan_tiles"), Kernel::input, names, &totals);
        let kernel = inputs.iter().skip(2).fold(kernel, |kernel, levels| kernel.input("levels", levels));
        program.launch(bind_states(kernel.function("STORE", &[store]), Kernel::output, ["y", "y_extras"], &results))?;
        Ok(results)
    }
}

fn allocate_all(program: &mut Program, types: &[TensorType]) -> Result<Vec<Operand>> {
    types.iter().map(|ty| program.allocate(ty)).collect()
}

/// Binds the first of `operands` as elements, and any second as words.
fn bind_states(
    kernel: Kernel,
    bind: fn(Kernel, &'static str, &Operand) -> Kernel,
    names: [&'static str; 2],
    operands: &[Operand],
) -> Kernel {
    let kernel = bind(kernel, names[0], &operands[0]);
    operands.get(1).into_iter().fold(kernel, |kernel, extras| bind(kernel, names[1], &extras.bits()))
}
