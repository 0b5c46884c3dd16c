//! One parameter of an optimizer: its state, and its way through a rule in `f32`.

use super::{Rule, Update};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::nn::State;
use crate::tensor::{Parameter, Tensor};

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

    fn master_weight(&self) -> Result<Tensor> {
        let value = self.parameter.value();
        let Some(remainder) = &self.remainder else { return value.cast(DType::F32) };
        let master = (value.cast(DType::F32)? + remainder.value())?;
        // A remainder that does not round away was left by another value than this.
        master.cast(value.dtype())?.eq(&value)?.select(master, value.cast(DType::F32)?)
    }

    /// The new value of the parameter and of each of its states.
    pub fn changes(
        &self,
        rule: &dyn Rule,
        gradient: &Tensor,
        factors: Vec<Tensor>,
    ) -> Result<Vec<(&Parameter, Tensor)>> {
        let Self { parameter, state, .. } = self;
        let (value, gradient) = (self.master_weight()?, gradient.cast(DType::F32)?);
        let mut update = Update { value, gradient, state: state.iter().map(|state| state.value()).collect(), factors };
        rule.apply(&mut update)?;
        ensure!(update.state.len() == state.len(), Argument, "{rule:?} changed the number of its states");
        for made in update.state.iter().chain([&update.value]) {
            ensure!(made.shape() == parameter.shape(), Shape, "{rule:?} made {} for {parameter:?}", made.ty());
            ensure!(made.dtype() == DType::F32, DType, "{rule:?} made {}, and must make f32", made.ty());
        }
        let rounded = update.value.cast(parameter.dtype())?;
        let mut changes: Vec<_> = state.iter().map(|state| &**state).zip(update.state).collect();
        if let Some(remainder) = &self.remainder {
            changes.push((remainder, (update.value - rounded.cast(DType::F32))?));
        }
        changes.insert(0, (parameter, rounded));
        Ok(changes)
    }
}
