//! Walking the parameters of a model.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Gradients, LayerPath};
use crate::autodiff::Pullback;
use crate::error::{Result, ensure, error, named};
use crate::ops::Generator;
use crate::tensor::{Parameter, Switch, Tensor};
use crate::tree::Leaves;

/// Anything that holds parameters or other state. [`module!`](crate::module) implements it for a struct.
///
/// A [`Parameter`], a [`State`](super::State), a [`Generator`] and a [`Training`](super::Training) are modules, and so
/// are `Vec`s, arrays, pairs, triples, `Option`s, boxes and references of modules. A clone of a layer shares its
/// parameters.
#[diagnostic::on_unimplemented(
    note = "use `wspore::module!` on a struct of your own, and list a field that holds no parameters as `field: _`"
)]
pub trait Module {
    /// Shows each part to `visitor`, by [`Visitor::field`].
    fn visit(&self, visitor: &mut Visitor);

    /// Each parameter, frozen or not, with its dotted name. A tied one comes once, under its first name.
    fn named_parameters(&self) -> Vec<(String, Parameter)> {
        let mut seen = FxHashSet::default();
        let found =
            Visitor::walk(self).found.into_iter().filter(|found| !found.is_state && seen.insert(found.parameter.id()));
        found.map(|found| (found.name, found.parameter)).collect()
    }

    /// Each parameter, frozen or not. A tied one comes once.
    fn parameters(&self) -> Vec<Parameter> {
        self.named_parameters().into_iter().map(|(_, parameter)| parameter).collect()
    }

    /// All that is saved: parameters, under each of their names, and state such as running statistics. PyTorch's
    /// `state_dict`.
    fn named_state(&self) -> Vec<(String, Parameter)> {
        let found = Visitor::walk(self).found.into_iter().filter(|found| found.form.is_listed());
        found.map(|found| (found.name, found.parameter)).collect()
    }

    /// Switches between train mode, which layers start in, and eval mode.
    fn set_training(&self, training: bool) {
        Visitor::walk(self).switches.iter().for_each(|switch| switch.set(training));
    }

    /// Freezes every parameter, or lets them train again. A frozen batch norm still updates its running statistics
    /// in train mode, which [`set_training`](Self::set_training) ends.
    fn set_trainable(&self, trainable: bool) {
        self.parameters().iter().for_each(|parameter| parameter.set_trainable(trainable));
    }

    /// A table of the parameters, with their shapes and sizes.
    fn summary(&self) -> String {
        let parameters = self.named_parameters();
        let width = parameters.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let (mut text, mut total, mut trainable) = (String::new(), 0, 0);
        for (name, parameter) in &parameters {
            let count = parameter.shape().iter().product::<usize>() as u64;
            let ty = format!("{}{:?}", parameter.dtype(), parameter.shape());
            let note = if parameter.is_trainable() { "" } else { "  frozen" };
            text += &format!("{name:width$}  {ty:24} {count:>12}{note}\n");
            total += count;
            trainable += if parameter.is_trainable() { count } else { 0 };
        }
        text + &format!("{total} parameters, {trainable} trainable")
    }

    /// Runs `f`, and returns the loss that it gives, with the gradient of each trainable parameter. A parameter that
    /// the loss does not depend on gets zeros, so weight decay and momentum still move it, unless the optimizer
    /// [skips it](crate::optim::Optimizer::skip_unused).
    ///
    /// # Errors
    /// As [`grad`](crate::grad). [`Shape`](crate::ErrorKind::Shape) unless the loss has one element, and
    /// [`Gradient`](crate::ErrorKind::Gradient) if it is not a float or `f` reads no trainable parameter.
    ///
    /// ```
    /// # use wspore::nn::{Cell, Linear, Module};
    /// # use wspore::{Device, Generator, Tensor};
    /// # let device = Device::auto()?;
    /// let net = Linear::new(2, 1, &Generator::new(0, &device)?)?;
    /// let x = Tensor::new([2], [3f32, 4.0], &device)?;
    /// let (_loss, gradients) = net.value_and_grad(|net| net.construct(&x))?;
    /// assert_eq!(gradients.get(&net.weight).unwrap().to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    fn value_and_grad(&self, f: impl FnOnce(&Self) -> Result<Tensor>) -> Result<(Tensor, Gradients)>
    where
        Self: Sized,
    {
        let ((loss, ()), gradients) = self.value_and_grad_with_aux(|module| Ok((f(module)?, ())))?;
        Ok((loss, gradients))
    }

    /// As [`value_and_grad`](Self::value_and_grad), for an `f` that gives something beside its loss, such as logits
    /// or the loss's terms. That comes back as it is, and adds nothing to the gradients: MindSpore's `has_aux`.
    ///
    /// # Errors
    /// As [`value_and_grad`](Self::value_and_grad).
    fn value_and_grad_with_aux<Aux>(
        &self,
        f: impl FnOnce(&Self) -> Result<(Tensor, Aux)>,
    ) -> Result<((Tensor, Aux), Gradients)>
    where
        Self: Sized,
    {
        let (parameters, mut aux) = (trainable(self), None);
        let loss_alone = |()| {
            let (loss, other) = f(self)?;
            aux = Some(other);
            Ok(loss)
        };
        let (loss, pullback) = Pullback::record(loss_alone, Leaves::of(&()), &parameters)?;
        let aux = named("value_and_grad", || {
            ensure!(loss.len() == 1, Shape, "the loss must have one element, and is {}; take its mean", loss.ty());
            ensure!(loss.dtype().is_float(), Gradient, "the loss must be a float, and is {}", loss.ty());
            aux.filter(|_| pullback.has_read_a_parameter()).ok_or_else(|| {
                error!(Gradient, "the closure read no trainable parameter; run the model inside it, or thaw a part")
            })
        })?;
        Ok(((loss, aux), Gradients::traced(parameters, pullback.finish_sparsely(None)?.1)?))
    }
}

pub(super) fn trainable(module: &impl Module) -> Vec<Parameter> {
    module
        .parameters()
        .into_iter()
        .filter(|parameter| parameter.dtype().is_float() && parameter.is_trainable())
        .collect()
}

/// Each float parameter once, with all its names: a tied one's first depends on the order of fields.
pub(crate) fn float_parameters(module: &(impl Module + ?Sized)) -> Vec<(Vec<String>, Parameter)> {
    let (mut all, mut positions) = (Vec::new(), FxHashMap::default());
    for Found { name, parameter, is_state, .. } in Visitor::walk(module).found {
        if !is_state && parameter.dtype().is_float() {
            let position = *positions.entry(parameter.id()).or_insert_with(|| {
                all.push((Vec::new(), parameter));
                all.len() - 1
            });
            all[position].0.push(name);
        }
    }
    all
}

/// A walk over a [`Module`].
#[derive(Debug)]
pub struct Visitor {
    path: String,
    pub(super) found: Vec<Found>,
    /// Every generator, with those of layers, which weight files leave out.
    pub(crate) generators: Vec<(String, Generator)>,
    /// Each layer that was met, and where.
    layers: Vec<(LayerPath, String)>,
    /// The train or eval mode of each cell that has one.
    pub(crate) switches: Vec<Switch>,
}

#[derive(Debug)]
pub(super) struct Found {
    pub name: String,
    /// Other names that a file may have it under.
    pub aliases: Vec<String>,
    pub parameter: Parameter,
    pub form: Form,
    is_state: bool,
}

/// How a file holds a tensor of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// Zeros that were never written are stored as an empty tensor. One that `is_optional` may also be missing.
    Blankable {
        is_optional: bool,
    },
    /// A vector that older files hold whole, and newer ones as the `Element`s that follow it.
    Whole,
    /// This position of a vector, under a name of its own.
    Element(usize),
    /// What a 16-bit build of this `f32` parameter saves beside it. Loading adds the two.
    Remainder,
}

impl Form {
    fn is_listed(self) -> bool {
        !matches!(self, Self::Element(_) | Self::Remainder)
    }
}

impl Visitor {
    pub(crate) fn walk(module: &(impl Module + ?Sized)) -> Self {
        let visitor = Self::locate_layers("", module);
        // Backwards, so that a tied parameter ends with its first name.
        for found in visitor.found.iter().rev().filter(|found| found.form.is_listed()) {
            found.parameter.suggest_name(&found.name);
        }
        visitor
    }

    /// Walks a module that is at `path`, and tells its layers where they are. It names no parameter.
    pub(super) fn locate_layers(path: &str, module: &(impl Module + ?Sized)) -> Self {
        let mut visitor = Self::at(path);
        module.visit(&mut visitor);
        // Backwards, so that a shared layer ends with its first path.
        visitor.layers.iter().rev().for_each(|(layer, path)| layer.suggest(path));
        visitor
    }

    /// The parameters of `module`, found without naming anything.
    pub(crate) fn parameters_of(module: &(impl Module + ?Sized)) -> Vec<Parameter> {
        let mut visitor = Self::at("");
        module.visit(&mut visitor);
        visitor.found.into_iter().filter(|found| !found.is_state).map(|found| found.parameter).collect()
    }

    fn at(path: &str) -> Self {
        Self { path: path.into(), found: vec![], generators: vec![], layers: vec![], switches: vec![] }
    }

    /// As [`field`](Self::field), for a `name` that is only a key in a file, and so no part of a layer's path.
    pub(crate) fn section(&mut self, name: &str, part: &(impl Module + ?Sized)) {
        let count = self.layers.len();
        self.field(name, part);
        self.layers.truncate(count);
        Self::locate_layers("", part);
    }

    /// Visits a part, whose parameters get `name` and a dot before their own names. An empty name adds nothing.
    pub fn field(&mut self, name: &str, part: &(impl Module + ?Sized)) {
        let length = self.path.len();
        self.path += if length > 0 && !name.is_empty() { "." } else { "" };
        self.path += name;
        part.visit(self);
        self.path.truncate(length);
    }

    pub(super) fn leaf(&mut self, parameter: &Parameter, is_state: bool) {
        let (name, parameter) = (self.path.clone(), parameter.clone());
        self.found.push(Found { name, aliases: Vec::new(), parameter, form: Form::Plain, is_state });
    }

    /// Visits state that is stored as `kind.NAME`, for the first of `names`, and loads under any of them.
    pub(crate) fn state_of(&mut self, kind: &str, names: &[String], state: &Parameter, form: Form) {
        let kind = if self.path.is_empty() { kind.into() } else { format!("{}.{kind}", self.path) };
        let full = |name: &String| format!("{kind}.{name}");
        let name = names.first().map_or(kind.clone(), full);
        let aliases = names.iter().skip(1).map(full).collect();
        self.found.push(Found { name, aliases, parameter: state.clone(), form, is_state: true });
    }

    pub(crate) fn generator(&mut self, random: &Generator) {
        self.generators.push((self.path.clone(), random.clone()));
    }
}

/// Implements [`Module`](crate::nn::Module) for a struct. Every field must be listed, so one that is forgotten does
/// not compile. `field: _` holds no parameters, and `field: "name"` is saved under another name.
///
/// ```
/// use wspore::nn::{Linear, Module};
///
/// struct Head<Body> {
///     body: Body,
///     output: Linear,
///     classes: usize,
/// }
///
/// wspore::module!([Body: Module] Head<Body> { body, output: "fc", classes: _ });
/// ```
///
/// ```compile_fail,E0063
/// struct Net {
///     first: wspore::nn::Linear,
///     second: wspore::nn::Linear,
/// }
///
/// wspore::module!(Net { first });
/// ```
#[macro_export]
macro_rules! module {
    (@field $visitor:ident $field:ident) => {
        $visitor.field(stringify!($field).trim_start_matches("r#"), $field)
    };
    (@field $visitor:ident $field:ident _) => {
        let _ = $field;
    };
    (@field $visitor:ident $field:ident $name:literal) => {
        $visitor.field($name, $field)
    };
    ([$($generics:tt)*] $type:ty { $($field:ident $(: $name:tt)?),* $(,)? }) => {
        impl<$($generics)*> $crate::nn::Module for $type {
            fn visit(&self, _visitor: &mut $crate::nn::Visitor) {
                // Unlike a pattern, a constructor makes the compiler name a field that is left out.
                let _ = |$($field),*| Self { $($field),* };
                let Self { $($field,)* .. } = self;
                $($crate::module!(@field _visitor $field $($name)?);)*
            }
        }
    };
    ($type:ty { $($fields:tt)* }) => {
        $crate::module!([] $type { $($fields)* });
    };
}

impl Module for Parameter {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.leaf(self, false);
    }
}

/// Parameters from anywhere, as a module.
pub(crate) struct NamedParameters(pub Vec<(String, Parameter)>);

impl Module for NamedParameters {
    fn visit(&self, visitor: &mut Visitor) {
        self.0.iter().for_each(|(name, parameter)| visitor.field(name, parameter));
    }
}

impl Module for LayerPath {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.layers.push((self.handle(), visitor.path.clone()));
    }
}

impl Module for Generator {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.leaf(self.state(), true);
        visitor.generator(self);
    }
}

impl<M: Module> Module for [M] {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().enumerate().for_each(|(position, part)| visitor.field(&position.to_string(), part));
    }
}

impl<M: Module> Module for Option<M> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().for_each(|part| part.visit(visitor));
    }
}

macro_rules! tuples {
    ($(($($field:tt $part:ident),+))*) => {$(
        impl<$($part: Module),+> Module for ($($part,)+) {
            fn visit(&self, visitor: &mut Visitor) {
                $(visitor.field(stringify!($field), &self.$field);)+
            }
        }
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C));

macro_rules! through {
    ($([$($generics:tt)*] $type:ty => $inner:ty;)*) => {$(
        impl<$($generics)*> Module for $type {
            fn visit(&self, visitor: &mut Visitor) {
                <$inner>::visit(self, visitor);
            }
        }
    )*};
}

through! {
    [M: Module] Vec<M> => [M];
    [M: Module, const N: usize] [M; N] => [M];
    [M: Module + ?Sized] &M => M;
    [M: Module + ?Sized] Box<M> => M;
    [M: Module + ?Sized] Arc<M> => M;
}
