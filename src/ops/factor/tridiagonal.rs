//! The eigenvectors of symmetric tridiagonal matrices on an adapter, by divide and conquer down to Jacobi's method.

use super::team::Teams;
use super::views::{Sheets, floats};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::linalg::multiply;
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("factor/tridiagonal.wgsl");

/// The greatest side that fits in registers.
pub(super) const SMALL: usize = 4;

/// The sorted values of each matrix as one row, and their vectors as rows.
pub(super) struct Spectrum {
    pub values: Sheets,
    pub vectors: Sheets,
}

impl Spectrum {
    /// Jacobi's method on scaled matrices up to [`SMALL`]. Given room for `left` vectors, it finds the SVD.
    pub fn of_small(program: &mut Program, a: &Sheets, left: Option<&Sheets>) -> Result<Self> {
        let [batch, side, _] = a.shape();
        let (values, vectors) = (Sheets::allocate(program, [batch, 1, side])?, Sheets::allocate(program, a.shape())?);
        let kernel = |function, pair| {
            Kernel::threads(source!("factor/jacobi.wgsl"), function, batch)
                .function("PAIR", &[pair])
                .unrolled("FOUR", 4)
        };
        let kernel = match left {
            Some(u) => kernel("small_svd", "orthogonalize").output("u", &u.0),
            None => kernel("small_eigh", "annihilate"),
        };
        let kernel = kernel.param("side", side).input("a", &a.0).output("values", &values.0).output("v", &vectors.0);
        program.launch(kernel.work(batch as u64 * 8192))?;
        Ok(Self { values, vectors })
    }

    /// Of the matrices with these stored diagonals, each one row.
    pub fn of_tridiagonal(program: &mut Program, diagonal: &Sheets, couplings: &Sheets) -> Result<Self> {
        let [batch, _, size] = diagonal.shape();
        let leaves = size.div_ceil(SMALL).next_power_of_two();
        let leaf = size.div_ceil(leaves);
        let padded = leaves * leaf;
        let torn = Sheets::allocate(program, [batch * leaves, leaf, leaf])?;
        let (ties, peaks) = (program.allocate(&floats(&[batch, padded]))?, program.allocate(&floats(&[batch]))?);
        let kernel = Teams::new(program.target, [batch, 1, padded], 8, false)
            .kernel(SOURCE, "tear", 8)
            .param("size", size)
            .param("padded", padded)
            .param("leaf", Divisor(leaf))
            .param("diagonal_strides", diagonal.strides())
            .param("couplings_strides", couplings.strides())
            .view("diagonal", &diagonal.0)
            .view("couplings", &couplings.0);
        program.launch(kernel.output("leaves", &torn.0).output("ties", &ties).output("peaks", &peaks))?;

        let mut spectrum = Self::of_small(program, &torn, None)?;
        for _ in 0..leaves.ilog2() {
            spectrum = spectrum.merge_pairs(program, &ties)?;
        }
        let values = spectrum.values.columns(0..size).scaled(program, "scale_back", &peaks)?;
        Ok(Self { values, vectors: spectrum.vectors.block(0..size, 0..size) })
    }

    fn merge_pairs(&self, program: &mut Program, ties: &Operand) -> Result<Self> {
        let [halves, half, _] = self.vectors.shape();
        let (merges, size) = (halves / 2, 2 * half);
        let ty = floats(&[merges, 1, size]);
        let [poles, z, offsets, values] = [(); 4].map(|()| program.allocate(&ty));
        let (poles, z, offsets, values) = (&poles?, &z?, &offsets?, values?);
        let (sources, mixing) =
            (program.allocate(&ty.with_dtype(DType::U32))?, program.allocate(&floats(&[merges, size, size]))?);

        let teams = Teams::new(program.target, [merges, size, size], 16, false);
        let kernel = |function, passes| teams.kernel(SOURCE, function, passes).param("size", size);
        let sort = kernel("sort_poles", 1).input("values", &self.values.0).input("vectors", &self.vectors.0);
        program.launch(sort.input("ties", ties).output("poles", poles).output("z", z).output("sources", &sources))?;
        let on_poles = |function, passes| kernel(function, passes).input("poles", poles);
        program
            .launch(on_poles("find_roots", 16).input("z", z).output("offsets", offsets).output("values", &values))?;
        program.launch(on_poles("fit_weights", 2).input("offsets", offsets).output("z", z))?;
        let mix = on_poles("mix_vectors", 2).input("offsets", offsets).input("z", z).input("sources", &sources);
        program.launch(mix.output("mixing", &mixing))?;

        // The halves' vectors are a block diagonal, so each meets only its own columns of the mixing.
        let mixing = program.reshape(&mixing, &[merges, size, 2, half])?;
        let mixing = mixing.with_layout(mixing.layout.permute(&[0, 2, 1, 3]));
        let blocks = program.reshape(&self.vectors.0, &[merges, 2, half, half])?;
        let mixed = multiply(program, &mixing, &blocks, &floats(&[merges, 2, size, half]))?;
        let vectors =
            program.reshape(&mixed.with_layout(mixed.layout.permute(&[0, 2, 1, 3])), &[merges, size, size])?;
        Ok(Self { values: Sheets(values), vectors: Sheets(vectors) })
    }
}
