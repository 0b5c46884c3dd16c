//! Reverse-mode gradients of closures.

use std::marker::PhantomData;

use crate::error::{Result, Within, ensure};
use crate::tensor::{Cotangents, Gradient, Identity, Parameter, Tape, TapeEntry, Tensor, apply, journal};
use crate::tree::{Leaves, Structure, Tree};

/// Turns `f` into the function that gives its gradients, nested as its arguments are.
///
/// Each result is seeded with ones, so this is the gradient of the sum of them all. An argument that is unused, or
/// is not a float, gets zeros. The ops of `f` must run on the calling thread.
///
/// # Errors
/// The returned function fails if `f` does, and with [`Gradient`](crate::ErrorKind::Gradient) at an op that has none.
///
/// ```
/// use wspore::{Device, Tensor, grad};
/// let device = Device::auto()?;
/// let (x, y) = (Tensor::full([], 2f32, &device)?, Tensor::full([], 3f32, &device)?);
/// let (dx, dy) = grad(|(x, y): (Tensor, Tensor)| x * y)((x, y))?;
/// assert_eq!((dx.item::<f32>()?, dy.item::<f32>()?), (3.0, 2.0));
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn grad<A: Tree, R: Tree>(f: impl Fn(A) -> Result<R>) -> impl Fn(A) -> Result<A> {
    move |arguments| {
        let (_, pullback) = vjp(&f, arguments)?;
        Ok(pullback.finish(None)?.0)
    }
}

/// As [`grad`], but the function gives the value of `f` too. Every result of `f` adds to the gradients, so call
/// [`stop_gradient`](Tensor::stop_gradient) on one that is only for show.
///
/// # Errors
/// As [`grad`].
///
/// ```
/// use wspore::{Device, Tensor, value_and_grad};
/// let x = Tensor::full([], 3f32, &Device::auto()?)?;
/// let (square, slope) = value_and_grad(|x: Tensor| &x * &x)(x)?;
/// assert_eq!((square.item::<f32>()?, slope.item::<f32>()?), (9.0, 6.0));
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn value_and_grad<A: Tree, R: Tree>(f: impl Fn(A) -> Result<R>) -> impl Fn(A) -> Result<(R, A)> {
    move |arguments| {
        let (value, pullback) = vjp(&f, arguments)?;
        Ok((value, pullback.finish(None)?.0))
    }
}

/// Runs `f`, and returns its value with the [`Pullback`] that takes gradients of that value to the arguments.
///
/// # Errors
/// Those of `f`.
///
/// ```
/// use wspore::{Device, Tensor, vjp};
/// let device = Device::auto()?;
/// let (_, pullback) = vjp(|x: Tensor| x * 2.0, Tensor::full([2], 1f32, &device)?)?;
/// let dx = pullback.call(&Tensor::new([2], [1f32, 10.0], &device)?)?;
/// assert_eq!(dx.to_vec::<f32>()?, [2.0, 20.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn vjp<A: Tree, R: Tree>(f: impl FnOnce(A) -> Result<R>, arguments: A) -> Result<(R, Pullback<A, R>)> {
    let leaves = Leaves::of(&arguments);
    drop(arguments);
    Pullback::record(f, leaves, &[])
}

/// The way back through one call of a function, made by [`vjp`]. It keeps alive only those of the call's tensors
/// that the gradients are computed from.
pub struct Pullback<A, R> {
    entries: Vec<TapeEntry>,
    /// Without their elements, as the results are.
    arguments: Vec<Tensor>,
    argument_structure: Structure,
    /// Each watched parameter, with the tensors that reading it gave.
    parameters: Vec<(Parameter, Vec<u64>)>,
    results: Leaves,
    signature: PhantomData<fn(R) -> A>,
}

impl<A: Tree, R: Tree> Pullback<A, R> {
    /// The gradients of the arguments, given those of the results. It may be called any number of times.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if `seeds` do not match the results,
    /// and [`Gradient`](crate::ErrorKind::Gradient) at an op that has none.
    pub fn call(&self, seeds: &R) -> Result<A> {
        Ok(self.backward(self.entries.iter().cloned(), self.seed(Some(seeds)).within("grad")?)?.0)
    }

    /// As [`Self::call`], with a gradient for only one of the results.
    pub(crate) fn call_on(&self, result: &Tensor, seed: Tensor) -> Result<A> {
        let mut sums = Cotangents::default();
        if result.dtype().is_float() {
            sums.add(result.id(), seed)?;
        }
        Ok(self.backward(self.entries.iter().cloned(), sums)?.0)
    }

    /// As [`vjp`], watching `parameters` too.
    pub(crate) fn record(
        f: impl FnOnce(A) -> Result<R>,
        arguments: Leaves,
        parameters: &[Parameter],
    ) -> Result<(R, Self)> {
        let Leaves { tensors, structure, .. } = arguments;
        // A tensor that is passed twice, or also captured, has a separate gradient for each use.
        let aliases = tensors.into_iter().map(|tensor| apply(Identity::Alias, &[&tensor]));
        let aliases = aliases.collect::<Result<Vec<_>>>().within("grad")?;
        let arguments = aliases.iter().map(Tensor::without_elements).collect();
        let (value, tape) = journal::with_level(Tape::new(&aliases, parameters), || {
            f(structure.fill(aliases.into_iter().map(|alias| journal::follow(&alias)).collect())?)
        });
        let value = value?;
        let reads = |parameter: &Parameter| (parameter.clone(), tape.reads[&parameter.id()].clone());
        let parameters = parameters.iter().map(reads).collect();
        let mut results = Leaves::of(&value);
        results.tensors.iter_mut().for_each(|result| *result = result.without_elements());
        let entries = tape.leading_to(&results.tensors);
        Ok((
            value,
            Self { entries, arguments, argument_structure: structure, parameters, results, signature: PhantomData },
        ))
    }

    pub(crate) fn has_read_a_parameter(&self) -> bool {
        self.parameters.iter().any(|(_, reads)| !reads.is_empty())
    }

    /// The gradients of the arguments and of the parameters, from `seeds` or from ones. Each saved tensor is freed as
    /// soon as the way back has passed it.
    pub(crate) fn finish(self, seeds: Option<&R>) -> Result<(A, Vec<Tensor>)> {
        let parameters: Vec<_> = self.parameters.iter().map(|(parameter, _)| parameter.clone()).collect();
        let (arguments, gradients) = self.finish_sparsely(seeds)?;
        let or_zeros =
            |(p, gradient): (&Parameter, Gradient)| gradient.map_or_else(|| Tensor::filled(p.ty(), 0, p.device()), Ok);
        Ok((arguments, parameters.iter().zip(gradients).map(or_zeros).collect::<Result<_>>()?))
    }

    /// As [`Self::finish`], with `None` for a parameter that no result depends on.
    pub(crate) fn finish_sparsely(mut self, seeds: Option<&R>) -> Result<(A, Vec<Gradient>)> {
        let entries = std::mem::take(&mut self.entries);
        self.backward(entries.into_iter(), self.seed(seeds).within("grad")?)
    }

    fn backward(
        &self,
        entries: impl DoubleEndedIterator<Item = TapeEntry>,
        mut sums: Cotangents,
    ) -> Result<(A, Vec<Gradient>)> {
        sums.pull_through(entries)?;
        let total =
            |x: &Tensor| sums.take(x.id()).map_or_else(|| Tensor::filled(x.ty(), 0, x.device()), Tensor::trimmed);
        let arguments = self.arguments.iter().map(total).collect::<Result<_>>()?;
        let totals = self.parameters.iter().map(|(_, reads)| reads.first().and_then(|&id| sums.take(id)));
        let parameters = totals.map(|total| total.map(Tensor::trimmed).transpose());
        Ok((self.argument_structure.fill(arguments)?, parameters.collect::<Result<_>>()?))
    }

    fn seed(&self, seeds: Option<&R>) -> Result<Cotangents> {
        let seeds = seeds.map(Leaves::of);
        let is_alike = seeds.as_ref().is_none_or(|seeds| seeds.structure == self.results.structure);
        ensure!(is_alike, Shape, "the output gradients are not nested as the outputs are");
        let mut sums = Cotangents::new(self.parameters.iter().map(|(_, reads)| &reads[..]));
        for (position, result) in
            self.results.tensors.iter().enumerate().filter(|(_, result)| result.dtype().is_float())
        {
            let given = seeds.as_ref().and_then(|seeds| seeds.tensors.get(position)).cloned();
            let seed = given.map_or_else(|| Tensor::filled(result.ty(), 1, result.device()), Ok)?;
            let misfit = || format!("output {position} is {}, and its gradient {}", result.ty(), seed.ty());
            ensure!(seed.shape() == result.shape(), Shape, "{}", misfit());
            ensure!(seed.dtype() == result.dtype(), DType, "{}", misfit());
            let (own, other) = (result.device(), seed.device());
            ensure!(own == other, Device, "output {position} is on {own:?}, and its gradient on {other:?}");
            sums.add(result.id(), seed)?;
        }
        Ok(sums)
    }
}

impl<A, R> std::fmt::Debug for Pullback<A, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pullback({} ops)", self.entries.len())
    }
}
