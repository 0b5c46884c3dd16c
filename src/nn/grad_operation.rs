//! Gradients of cells, as cells.

use std::marker::PhantomData;

use super::module::trainable;
use super::{Cell, Gradients};
use crate::autodiff::Pullback;
use crate::error::{Result, Within, error};
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

/// The cell that gives the gradients of another cell: MindSpore's `GradOperation`.
///
/// Each output is seeded with ones, unless [`with_output_gradients`](Self::with_output_gradients) says otherwise.
///
/// ```
/// # use wspore::nn::{Cell, GradOperation, Linear};
/// # use wspore::{Device, Generator, Tensor};
/// # let device = Device::auto()?;
/// let net = Linear::new(3, 2, &Generator::new(0, &device)?)?;
/// let gradients = GradOperation::parameters(&net).construct(&Tensor::full([3], 5f32, &device)?)?;
/// assert_eq!(gradients.get(&net.weight).unwrap().to_vec::<f32>()?, [5.0; 6]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GradOperation<C, W, const SEEDED: bool = false> {
    cell: C,
    wrt: PhantomData<W>,
}

/// What a [`GradOperation`] differentiates with respect to. Its constructors choose, so these need not be named.
pub mod wrt {
    /// See [`GradOperation::first_input`](super::GradOperation::first_input).
    #[derive(Clone, Copy, Debug)]
    pub enum FirstInput {}

    /// See [`GradOperation::all_inputs`](super::GradOperation::all_inputs).
    #[derive(Clone, Copy, Debug)]
    pub enum AllInputs {}

    /// See [`GradOperation::parameters`](super::GradOperation::parameters).
    #[derive(Clone, Copy, Debug)]
    pub enum Parameters {}

    /// See [`GradOperation::inputs_and_parameters`](super::GradOperation::inputs_and_parameters).
    #[derive(Clone, Copy, Debug)]
    pub enum InputsAndParameters {}
}

impl<C> GradOperation<C, wrt::FirstInput> {
    /// Gives the gradient of the first tensor of the input.
    pub fn first_input(cell: C) -> Self {
        Self { cell, wrt: PhantomData }
    }
}

impl<C> GradOperation<C, wrt::AllInputs> {
    /// Gives the gradients of the whole input, nested as it is: `get_all`.
    pub fn all_inputs(cell: C) -> Self {
        Self { cell, wrt: PhantomData }
    }
}

impl<C> GradOperation<C, wrt::Parameters> {
    /// Gives the [`Gradients`] of the cell's trainable parameters: `get_by_list`.
    pub fn parameters(cell: C) -> Self {
        Self { cell, wrt: PhantomData }
    }
}

impl<C> GradOperation<C, wrt::InputsAndParameters> {
    /// Gives the gradients of the input, and those of the trainable parameters: `get_all` with `get_by_list`.
    pub fn inputs_and_parameters(cell: C) -> Self {
        Self { cell, wrt: PhantomData }
    }
}

impl<C, W> GradOperation<C, W> {
    /// Takes `(input, gradients of the outputs)` in place of the input: `sens_param`.
    pub fn with_output_gradients(self) -> GradOperation<C, W, true> {
        GradOperation { cell: self.cell, wrt: PhantomData }
    }
}

crate::module!([C: super::Module, W, const SEEDED: bool] GradOperation<C, W, SEEDED> { cell: "", wrt: _ });

/// Which gradients are taken. It is public only so that it may bound a public impl.
pub trait Choice<I: Tree> {
    type Output;

    fn gradients<C: Cell<I, Output: Tree>>(cell: &C, input: &I, seeds: Option<&C::Output>) -> Result<Self::Output>;
}

/// The gradients of `varied`, and of the cell's parameters if `of_parameters`.
fn differentiate<A: Tree, I, C: Cell<I, Output: Tree>>(
    cell: &C,
    of_parameters: bool,
    varied: &A,
    run: impl FnOnce(A) -> Result<C::Output>,
    seeds: Option<&C::Output>,
) -> Result<(A, Gradients)> {
    let parameters = if of_parameters { trainable(cell) } else { Vec::new() };
    let (_, pullback) = Pullback::record(run, Leaves::of(varied), &parameters)?;
    let (inputs, gradients) = pullback.finish(seeds)?;
    Ok((inputs, parameters.into_iter().zip(gradients).collect()))
}

impl<I: Tree> Choice<I> for wrt::FirstInput {
    type Output = Tensor;

    fn gradients<C: Cell<I, Output: Tree>>(cell: &C, input: &I, seeds: Option<&C::Output>) -> Result<Tensor> {
        let Leaves { mut tensors, structure, .. } = Leaves::of(input);
        let first = tensors
            .first()
            .cloned()
            .ok_or_else(|| error!(Argument, "the input has no tensor"))
            .within("GradOperation")?;
        let run = |first| {
            tensors[0] = first;
            cell.construct(&structure.fill(tensors)?)
        };
        Ok(differentiate(cell, false, &first, run, seeds)?.0)
    }
}

impl<I: Tree> Choice<I> for wrt::AllInputs {
    type Output = I;

    fn gradients<C: Cell<I, Output: Tree>>(cell: &C, input: &I, seeds: Option<&C::Output>) -> Result<I> {
        Ok(differentiate(cell, false, input, |input| cell.construct(&input), seeds)?.0)
    }
}

impl<I: Tree> Choice<I> for wrt::Parameters {
    type Output = Gradients;

    fn gradients<C: Cell<I, Output: Tree>>(cell: &C, input: &I, seeds: Option<&C::Output>) -> Result<Gradients> {
        Ok(differentiate(cell, true, &(), |()| cell.construct(input), seeds)?.1)
    }
}

impl<I: Tree> Choice<I> for wrt::InputsAndParameters {
    type Output = (I, Gradients);

    fn gradients<C: Cell<I, Output: Tree>>(cell: &C, input: &I, seeds: Option<&C::Output>) -> Result<Self::Output> {
        differentiate(cell, true, input, |input| cell.construct(&input), seeds)
    }
}

impl<I: Tree, C: Cell<I, Output: Tree>, W: Choice<I>> Cell<I> for GradOperation<C, W, false> {
    type Output = W::Output;

    fn construct(&self, input: &I) -> Result<W::Output> {
        W::gradients(&self.cell, input, None)
    }
}

impl<I: Tree, O: Tree, C: Cell<I, Output = O>, W: Choice<I>> Cell<(I, O)> for GradOperation<C, W, true> {
    type Output = W::Output;

    fn construct(&self, (input, seeds): &(I, O)) -> Result<W::Output> {
        W::gradients(&self.cell, input, Some(seeds))
    }
}
