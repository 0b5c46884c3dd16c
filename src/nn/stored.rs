//! A module's state as files hold it, where that is not tensor for tensor. See [`Form`].

use rustc_hash::{FxHashMap, FxHashSet};

use super::module::{Form, Found, Module, Visitor};
use crate::device::Device;
use crate::error::Result;
use crate::layout::TensorType;
use crate::tensor::{Parameter, Tensor};

/// What is saved of `module`.
pub(crate) fn tensors(module: &(impl Module + ?Sized)) -> Result<Vec<(String, Tensor)>> {
    let mut tensors = Vec::new();
    for Found { name, parameter, form, .. } in Visitor::walk(module).found {
        let tensor = match form {
            Form::Whole | Form::Remainder => continue,
            Form::Element(position) => parameter.value().at(position as isize, 0)?,
            Form::Blankable { .. } if parameter.is_blank() => Tensor::zeros([0], parameter.dtype(), &Device::host())?,
            Form::Plain | Form::Blankable { .. } => parameter.value(),
        };
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

/// Where a file's tensors go: to the module's own parameters, or to stand-ins from which `finish` sets those.
#[derive(Default)]
pub(super) struct Destinations {
    pub named: Vec<(String, Parameter)>,
    /// By the id of a remainder's stand-in, that of its parameter.
    pub remainders: FxHashMap<u64, u64>,
    blanked: Vec<Parameter>,
    /// Vectors by id, each with a stand-in for every element.
    vectors: FxHashMap<u64, (Parameter, Vec<Parameter>)>,
}

impl Destinations {
    /// `stored_type` tells what the file has under a name.
    pub fn new(
        module: &(impl Module + ?Sized),
        stored_type: impl Fn(&str) -> Option<TensorType>,
        is_skipped: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let (mut all, mut loaded_whole) = (Self::default(), FxHashSet::default());
        let stand_in = |ty: &TensorType| Parameter::unloaded(ty, &Device::host());
        for Found { name, aliases, parameter, form, .. } in Visitor::walk(module).found {
            let names = || [&name].into_iter().chain(&aliases);
            let destination = match (form, names().find_map(|name| stored_type(name))) {
                _ if is_skipped(&name) && !matches!(form, Form::Element(_)) => parameter,
                (Form::Blankable { .. }, Some(ty)) if ty.shape[..] == [0] => {
                    all.blanked.push(parameter);
                    stand_in(&ty)
                }
                (Form::Blankable { is_optional: true }, None) => {
                    all.blanked.push(parameter);
                    continue;
                }
                (Form::Plain | Form::Blankable { .. }, _) => parameter,
                (Form::Whole, Some(_)) => {
                    loaded_whole.insert(parameter.id());
                    parameter
                }
                (Form::Element(position), _) if !loaded_whole.contains(&parameter.id()) => {
                    let element = Parameter::holding(&parameter.value().at(position as isize, 0)?)?;
                    let (_, elements) = all.vectors.entry(parameter.id()).or_insert((parameter, Vec::new()));
                    elements.truncate(position);
                    elements.push(element.clone());
                    element
                }
                (Form::Remainder, Some(ty)) if ty.shape[..] == [0] => stand_in(&ty),
                (Form::Remainder, Some(_)) => {
                    let remainder = stand_in(parameter.ty());
                    all.remainders.insert(remainder.id(), parameter.id());
                    remainder
                }
                (Form::Whole | Form::Element(_) | Form::Remainder, _) => continue,
            };
            all.named.extend(names().map(|name| (name.clone(), destination.clone())));
        }
        Ok(all)
    }

    pub fn finish(self) -> Result<()> {
        self.blanked.iter().for_each(Parameter::blank);
        self.vectors.values().try_for_each(|(vector, elements)| {
            vector.assign(&Tensor::stack(&elements.iter().map(Parameter::value).collect::<Vec<_>>(), 0)?)
        })
    }
}
