//! One parameter of an optimizer: its state, and its way through a rule in `f32`.

use super::{RowGradient, Rule, Update};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::nn::State;
use crate::tensor::{Parameter, Tensor};

/// A gradient in either form.
#[derive(Clone, Copy)]
pub(super) enum Slope<'a> {
    Dense(&'a Tensor),
    Rows(&'a RowGradient),
}

#[derive(Debug)]
pub(super) struct Trained {
    pub names: Vec<String>,
    pub parameter: Parameter,
    pub group: usize,
    pub state: Vec<State>,
    /// The `f32` master weight less the 16-bit one. A whole copy would go stale when weights are loaded.
    pub remainder: Option<State>,
}

impl Trained {
    pub fn new(names: Vec<String>, parameter: Parameter, group: usize, rule: &dyn Rule) -> Self {
        let zeros = || State::blank(parameter.shape(), parameter.device());
        let (state, remainder) =
            (rule.state().iter().map(|_| zeros()).collect(), (parameter.dtype().size() == 2).then(zeros));
        Self { names, parameter, group, state, remainder }
    }

    fn master_weight(&self, read: &dyn Fn(&Parameter) -> Result<Tensor>) -> Result<Tensor> {
        let value = read(&self.parameter)?;
        let Some(remainder) = &self.remainder else { return value.cast(DType::F32) };
        let master = (value.cast(DType::F32)? + read(remainder))?;
        // A remainder that does not round away was left by another value than this.
        master.cast(value.dtype())?.eq(&value)?.select(master, value.cast(DType::F32)?)
    }

    /// The new value of the parameter and of each of its states. Of a gradient by rows, the rule sees only those.
    pub fn changes(&self, rule: &dyn Rule, slope: Slope, factors: Vec<Tensor>) -> Result<Vec<(&Parameter, Tensor)>> {
        let Self { parameter, state, .. } = self;
        let (rows, gradient) = match slope {
            Slope::Dense(gradient) => (None, gradient.cast(DType::F32)?),
            Slope::Rows(gradient) => gradient.coalesced().map(|(rows, sums)| (Some(rows), sums))?,
        };
        let read =
            |whole: &Parameter| rows.as_ref().map_or_else(|| Ok(whole.value()), |rows| rows.read(&whole.value()));
        let mut update = Update {
            value: self.master_weight(&read)?,
            gradient: gradient.clone(),
            state: state.iter().map(|state| read(state)).collect::<Result<_>>()?,
            factors,
        };
        rule.apply(&mut update)?;
        ensure!(update.state.len() == state.len(), Argument, "{rule:?} changed the number of its states");
        for made in update.state.iter().chain([&update.value]) {
            ensure!(made.shape() == gradient.shape(), Shape, "{rule:?} made {} for {parameter:?}", made.ty());
            ensure!(made.dtype() == DType::F32, DType, "{rule:?} made {}, and must make f32", made.ty());
        }
        let rounded = update.value.cast(parameter.dtype())?;
        let mut changes: Vec<_> = state.iter().map(|state| &**state).zip(update.state).collect();
        if let Some(remainder) = &self.remainder {
            changes.push((remainder, (update.value - rounded.cast(DType::F32))?));
        }
        changes.insert(0, (parameter, rounded));
        let Some(rows) = rows else { return Ok(changes) };
        changes.into_iter().map(|(whole, made)| Ok((whole, rows.write(&whole.value(), &made)?))).collect()
    }
}
