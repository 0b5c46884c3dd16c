//! Ops that keep a value at some positions and put zero at the others.

use std::ops::RangeInclusive;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, Name, Snippet, Source, source};

const SOURCE: Source = source!("layout/mask.wgsl");

/// `value` where the shader's `test(position, operands..)` holds, and zero elsewhere.
fn keep(
    program: &mut Program,
    test: &'static str,
    operands: &[Operand],
    value: &Operand,
    ty: &TensorType,
) -> Result<Operand> {
    let test = Snippet { function: Name::from_slice(&[test]), source: Some(SOURCE) };
    let mask = program.map(test, &[&[Operand::position()], operands].concat(), &ty.with_dtype(DType::Bool))?;
    // Under its own dtype, `f32` fuses with the ops around it.
    let moved = if ty.dtype == DType::F32 { value.clone() } else { value.bits() };
    let snippet = Snippet { source: Some(SOURCE), ..Snippet::of("keep", moved.dtype) };
    let kept = program.map(snippet, &[mask, moved.clone()], &ty.with_dtype(moved.dtype))?;
    Ok(Operand { dtype: ty.dtype, ..kept })
}

/// Keeps the elements of each matrix whose column minus row is in `diagonals`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Diagonals {
    name: &'static str,
    diagonals: RangeInclusive<isize>,
}

impl Op for Diagonals {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        ensure!(inputs[0].rank() >= 2, Shape, "takes matrices, not shape {:?}", inputs[0].shape);
        Ok(inputs.to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let ty = &outputs[0];
        let sizes = [2, 1].map(|from_end| {
            let [size, multiplier, ..] = Divisor(ty.shape[ty.rank() - from_end]).with_stride(0);
            Operand::constant(i128::from(multiplier) << 32 | i128::from(size), DType::U64)
        });
        let bounds = [self.diagonals.start(), self.diagonals.end()]
            .map(|&bound| Operand::constant((bound as i128).clamp(i32::MIN.into(), i32::MAX.into()), DType::I32));
        Ok(vec![keep(program, "is_in_band", &[sizes, bounds].concat(), &inputs[0], ty)?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        let (rows, columns) = (x.shape()[x.ty.rank() - 2], x.shape()[x.ty.rank() - 1]);
        let is_kept =
            |index| self.diagonals.contains(&((index % columns) as isize - (index / columns % rows) as isize));
        Ok(vec![HostArray::from_bits(&x.ty, |index| if is_kept(index) { x.bits(index) } else { 0 })?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(self.clone(), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OneHot {
    depth: usize,
    dtype: DType,
}

impl Op for OneHot {
    fn name(&self) -> &str {
        "one_hot"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let ids = &inputs[0];
        ensure!(ids.dtype.is_integer(), DType, "takes integer indices, not {}; cast first", ids.dtype);
        Ok(vec![TensorType::new(self.dtype, [&ids.shape[..], &[self.depth]].concat())])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let ids = &inputs[0];
        let hot = program.allocate(&TensorType::new(DType::U32, [ids.shape(), &[1]].concat()))?;
        let kernel = Kernel::threads(SOURCE, "find_hot", ids.count()).class("I", ids.dtype).checks_indices();
        let kernel = kernel.param("axis", ids.shape().len()).param("depth", self.depth);
        program.launch(kernel.input("ids", ids).output("hot", &hot))?;
        Ok(vec![keep(program, "is_hot", &[hot], &Operand::constant(1, self.dtype), &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (ids, mut y) = (&call.inputs[0], HostArray::zeros(&call.outputs[0])?);
        for row in 0..ids.count() {
            if let Some(hot) = call.wrap_index(ids.get(row).int(), ids.ty.rank(), self.depth) {
                y.set(row * self.depth + hot, 1)?;
            }
        }
        Ok(vec![y])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { ..*self })
    }
}

impl Tensor {
    /// The lower triangle of each matrix in the last two axes, with zeros above `diagonal`. That is 0 for the main
    /// diagonal, and positive above it.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is below 2.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.tril(0)?.to_vec::<i32>()?, [1, 0, 3, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn tril(&self, diagonal: isize) -> Result<Tensor> {
        apply(Diagonals { name: "tril", diagonals: isize::MIN..=diagonal }, &[self])
    }

    /// The upper triangle of each matrix in the last two axes, with zeros below `diagonal`, which counts as in
    /// [`Tensor::tril`].
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is below 2.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.triu(1)?.to_vec::<i32>()?, [0, 2, 0, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn triu(&self, diagonal: isize) -> Result<Tensor> {
        apply(Diagonals { name: "triu", diagonals: diagonal..=isize::MAX }, &[self])
    }

    /// The `[rows, columns]` matrix with ones on its main diagonal and zeros elsewhere.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// let x = Tensor::eye(2, 3, DType::I32, &Device::auto()?)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 0, 0, 0, 1, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn eye(rows: usize, columns: usize, dtype: DType, device: &Device) -> Result<Tensor> {
        named("eye", || {
            let ones = Self::ones([], dtype, device)?.broadcast_to([rows, columns])?;
            apply(Diagonals { name: "eye", diagonals: 0..=0 }, &[&ones])
        })
    }

    /// Turns each index into a row of `depth` zeros with a one at that index, along a new last axis. A negative index
    /// counts from the end.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless this tensor holds integers, and [`Index`](crate::ErrorKind::Index),
    /// when the result is read, for an index out of range.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// let ids = Tensor::new([2], [2, 0], &Device::auto()?)?;
    /// assert_eq!(ids.one_hot(3, DType::U8)?.to_vec::<u8>()?, [0, 0, 1, 1, 0, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn one_hot(&self, depth: usize, dtype: DType) -> Result<Tensor> {
        apply(OneHot { depth, dtype }, &[self])
    }
}
