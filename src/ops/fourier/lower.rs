//! Lowers a transform to mixed-radix Stockham passes. A length with a large prime factor goes through Bluestein's
//! algorithm, and a real line of even length through a complex one of half that.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::radices::{passes, smooth_length};
use super::transform::{FourierTransform, SignalKind};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Span, TensorType};
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::wgsl::{Divisor, Snippet, Source, source};

const COMPLEX: Source = source!("fourier/complex.wgsl");
const BUTTERFLIES: Source = source!("fourier/butterflies.wgsl");
const STOCKHAM: Source = source!("fourier/stockham.wgsl");
const LINES: Source = source!("fourier/lines.wgsl");

/// The shader's transform of each small length.
const DFTS: [&str; 9] = ["", "dft1", "dft2", "dft3", "dft4", "dft5", "", "dft7", "dft8"];

/// A lane whose results fill no more than one sector of 32 bytes gains nothing by staging them.
const LEAST_STAGED: usize = 5;

pub(super) fn transform(program: &mut Program, op: FourierTransform, x: &Operand, ty: &TensorType) -> Result<Operand> {
    if ty.count() == 0 {
        return Ok(Operand::zeros(ty));
    }
    let [outer, inner] = op.outer_and_inner(x.shape());
    let x = match x.dtype {
        DType::F32 => x.clone(),
        _ => program.map(Snippet::of("copy", DType::F32), std::slice::from_ref(x), &x.ty().with_dtype(DType::F32))?,
    };
    let mut lines = FourierLines { program, outer, inner, is_inverse: op.is_inverse };
    let y = match op.signal {
        SignalKind::Complex => lines.view(&x).and_then(|x| lines.complex(&x, op.scale()))?,
        SignalKind::Real { doubles } => {
            let weight = if doubles { 2.0 } else { 1.0 };
            let lower = if op.length.is_multiple_of(2) { FourierLines::even } else { FourierLines::odd };
            lower(&mut lines, &x, op.length, op.scale(), weight)?
        }
    };
    let y = program.dense(&y)?.with_layout(Layout::dense(&ty.shape));
    program.narrowed(y, ty.dtype)
}

/// Steps on complex lines, which are dense `f32` operands of shape `[outer, length, inner, 2]`.
struct FourierLines<'a, 'b> {
    program: &'a mut Program<'b>,
    outer: usize,
    inner: usize,
    is_inverse: bool,
}

impl FourierLines<'_, '_> {
    /// The elements of `x`, in their order, as lines.
    fn view(&mut self, x: &Operand) -> Result<Operand> {
        let length = x.count() / (self.outer * self.inner * 2);
        let x = if x.layout.offset.is_multiple_of(2) { self.program.dense(x)? } else { self.program.aligned(x)? };
        self.program.reshape(&x, &[self.outer, length, self.inner, 2])
    }

    fn allocate(&mut self, length: usize) -> Result<Operand> {
        self.program.allocate(&TensorType::new(DType::F32, [self.outer, length, self.inner, 2]))
    }

    /// Runs `kernel` from `x` to new lines of `length`.
    fn run(&mut self, kernel: Kernel, x: &Operand, length: usize) -> Result<Operand> {
        let y = self.allocate(length)?;
        let kernel = self.directed(kernel).param("inner", Divisor(self.inner));
        self.program.launch(kernel.view("x", &numbers(x)).output("y", &numbers(&y)))?;
        Ok(y)
    }

    fn directed(&self, kernel: Kernel) -> Kernel {
        kernel.include(COMPLEX).param("direction", if self.is_inverse { -1f32 } else { 1.0 })
    }

    /// A function of `lines.wgsl` that has `threads` for each line, from `x` to lines of `length`.
    fn step(&self, function: &'static str, threads: usize, x: &Operand, length: usize) -> Kernel {
        Kernel::threads(LINES, function, self.outer * threads * self.inner)
            .param("threads_per_line", Divisor(threads))
            .param("x_length", x.shape()[1])
            .param("y_length", length)
    }

    fn complex(&mut self, x: &Operand, scale: f64) -> Result<Operand> {
        let length = x.shape()[1];
        let Some(passes) = passes(length) else { return self.bluestein(x, scale) };
        let (mut x, mut joined) = (x.clone(), 1);
        for [rows, columns] in passes {
            let radix = rows * columns;
            let (butterflies, span) = (x.count() / 2 / radix, joined * self.inner);
            let is_staged = self.program.target.tiles == Tiles::Hardware && span == 1 && radix >= LEAST_STAGED;
            let kernel = if is_staged {
                let lanes = if 64 * (radix | 1) * 8 <= self.program.target.workgroup_bytes { 64 } else { 32 };
                Kernel::groups(STOCKHAM, "fft_first_pass", butterflies.div_ceil(lanes), lanes)
            } else {
                Kernel::threads(STOCKHAM, "fft_pass", butterflies)
            };
            let root = |phase: usize| {
                let (sine, cosine) = (-TAU * phase as f64 / radix as f64).sin_cos();
                [cosine as f32, sine as f32, 0.0, 0.0].map(f32::to_bits)
            };
            let kernel = with_roots(kernel, joined * radix)
                .include(BUTTERFLIES)
                .unrolled("RADIX", radix)
                .unrolled("ROWS", rows)
                .unrolled("COLUMNS", columns)
                .function("DOWN", &[DFTS[rows]])
                .function("ACROSS", &[DFTS[columns]])
                .param("roots", &Vec::from_iter((0..=(rows - 1) * (columns - 1)).map(root))[..])
                .param("stride", Divisor(length / radix * self.inner))
                .param("span", Divisor(span))
                .param("butterflies", butterflies)
                .param("scale", if joined == 1 { scale as f32 } else { 1.0 });
            x = self.run(kernel, &x, length)?;
            joined *= radix;
        }
        Ok(x)
    }

    /// Writes the transform as a convolution with a chirp, which transforms of any greater length can compute.
    fn bluestein(&mut self, x: &Operand, scale: f64) -> Result<Operand> {
        let length = x.shape()[1];
        let padded = smooth_length(2 * length - 1);
        let with_chirp = |kernel: Kernel| {
            let reciprocal = u64::MAX / (2 * length as u64);
            with_roots(kernel, 2 * length).param("reciprocal", [reciprocal as u32, (reciprocal >> 32) as u32, 0, 0])
        };

        let mut one = FourierLines { program: self.program, outer: 1, inner: 1, is_inverse: self.is_inverse };
        let filter = one.allocate(padded)?;
        let kernel = one.directed(with_chirp(Kernel::threads(LINES, "fft_chirp_filter", padded)));
        one.program.launch(kernel.param("y_length", padded).output("y", &numbers(&filter)))?;
        let response = one.complex(&filter, (padded as f64).recip())?;

        let spread = with_chirp(self.step("fft_chirp", padded, x, padded)).param("scale", scale as f32);
        let spectrum = self.run(spread, x, padded).and_then(|x| self.complex(&x, 1.0))?;
        let convolve = self.step("fft_convolve", padded, &spectrum, padded).view("response", &numbers(&response));
        let product = self.run(convolve, &spectrum, padded)?;
        let mut back = FourierLines { program: self.program, is_inverse: !self.is_inverse, ..*self };
        let convolved = back.complex(&product, 1.0)?;
        self.run(
            with_chirp(self.step("fft_chirp", length, &convolved, length)).param("scale", 1f32),
            &convolved,
            length,
        )
    }

    /// Takes each pair of samples as one complex number. `weight` is that of the bins that have a mirror image.
    fn even(&mut self, x: &Operand, length: usize, scale: f64, weight: f32) -> Result<Operand> {
        let half = length / 2;
        let swap_last_axes = |x: &Operand| x.with_layout(x.layout.permute(&[0, 1, 3, 2]));
        let untangle = |lines: &mut Self, x: &Operand, to: usize| {
            let kernel = with_roots(lines.step("fft_untangle", half / 2 + 1, x, to), length);
            lines.run(kernel.param("weight", weight / 2.0), x, to)
        };
        if self.is_inverse {
            let spectrum = self.view(x).and_then(|x| untangle(self, &x, half))?;
            return Ok(swap_last_axes(&self.complex(&spectrum, scale)?));
        }
        let pairs = swap_last_axes(&self.program.reshape(x, &[self.outer, half, 2, self.inner])?);
        let spectrum = self.view(&pairs).and_then(|x| self.complex(&x, scale))?;
        untangle(self, &spectrum, half + 1)
    }

    /// Takes the samples as the real parts of a complex line.
    fn odd(&mut self, x: &Operand, length: usize, scale: f64, weight: f32) -> Result<Operand> {
        let part = |x: &Operand, part: usize| x.slice(3, Span::run(part, 1));
        let resize = |lines: &mut Self, x: &Operand, to: usize| {
            lines.run(lines.step("fft_half_spectrum", to, x, to).param("weight", weight), x, to)
        };
        if self.is_inverse {
            let spectrum = self.view(x).and_then(|x| resize(self, &x, length))?;
            return Ok(part(&self.complex(&spectrum, scale)?, 0));
        }
        let (samples, z) = (self.program.reshape(x, &[self.outer, length, self.inner, 1])?, self.allocate(length)?);
        self.program.write(&part(&z, 0), &samples)?;
        self.program.write(&part(&z, 1), &Operand::constant(0, DType::F32))?;
        let spectrum = self.complex(&z, scale)?;
        resize(self, &spectrum, length / 2 + 1)
    }
}

/// Lines as a shader binds them, with one element for each complex number.
fn numbers(x: &Operand) -> Operand {
    let layout = Layout { offset: x.layout.offset / 2, ..Layout::dense(&[x.count() / 2]) };
    Operand { backing: x.backing, dtype: DType::U64, layout }
}

/// Gives a kernel the parameters of `root_of_unity`, for a turn of `order` phases.
fn with_roots(kernel: Kernel, order: usize) -> Kernel {
    kernel
        .param("order", order)
        .param("quarters_per_phase", (4.0 / order as f64) as f32)
        .param("angle_per_unit", (FRAC_PI_2 / order as f64) as f32)
}
