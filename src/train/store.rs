//! All the state of a run, to and from its checkpoints.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::compiled::StepSettings;
use super::position::{METADATA_KEY, Position};
use crate::device::block_on;
use crate::error::{Result, ensure, error, named};
use crate::io::{Checkpoint, TensorFile};
use crate::nn::{Module, NamedParameters, Visitor};
use crate::tensor::{Parameter, Tensor};

pub(super) struct RunState<'a> {
    net: &'a dyn Module,
    settings: &'a StepSettings<'a>,
    /// What the optimizer trains besides the network, such as a parameter of the loss.
    outside: NamedParameters,
    callbacks: NamedParameters,
    /// The state of each generator in the parts, by path. These differ from rank to rank.
    generators: Vec<Parameter>,
}

impl<'a> RunState<'a> {
    pub fn new(net: &'a dyn Module, settings: &'a StepSettings<'a>, callbacks: NamedParameters) -> Result<Self> {
        let inside: FxHashSet<_> = net.parameters().iter().map(Parameter::id).collect();
        let mut outside = settings.optimizer()?.trained();
        outside.0.retain(|(_, parameter)| !inside.contains(&parameter.id()));
        let mut state = Self { net, settings, outside, callbacks, generators: Vec::new() };

        let (mut generators, mut names) = (Vec::new(), FxHashSet::default());
        for (section, part) in state.parts() {
            let walk = Visitor::walk(part).generators;
            generators.extend(walk.into_iter().map(|(path, random)| (format!("{section}.{path}"), random)));
            for name in part.named_state().into_iter().map(|(name, _)| format!("{section}.{name}")) {
                ensure!(names.insert(name.clone()), Argument, "a checkpoint would have {name:?} twice");
            }
        }
        generators.sort_by(|a, b| a.0.cmp(&b.0));
        state.generators = generators.iter().map(|(_, random)| random.state().clone()).collect();
        Ok(state)
    }

    fn parts(&self) -> Vec<(&str, &dyn Module)> {
        let StepSettings { optimizer, scaler, average, parts, .. } = self.settings;
        let own: [(_, &dyn Module); 6] = [
            ("model", self.net),
            ("outside", &self.outside),
            ("optimizer", optimizer),
            ("scaler", scaler),
            ("average", average),
            ("callbacks", &self.callbacks),
        ];
        own.into_iter().chain(parts.iter().copied()).collect()
    }

    /// Gives every rank the main one's first weights.
    pub fn share_weights(&self) -> Result<()> {
        self.settings.ranks.broadcast(self.net)?;
        self.settings.ranks.broadcast(&self.outside)
    }

    /// Gives every rank the main one's running statistics. Integer state, such as packed weights, is left out.
    pub fn share_buffers(&self) -> Result<()> {
        let parameters: FxHashSet<_> = self.net.parameters().iter().map(Parameter::id).collect();
        let mut buffers = self.net.named_state();
        buffers.retain(|(_, one)| one.dtype().is_float() && !parameters.contains(&one.id()));
        self.settings.ranks.broadcast(&NamedParameters(buffers))
    }

    /// Marks each bad index that the state still carries as reported, so that it does not fail the next run. All work
    /// must have been submitted.
    pub fn dismiss_faults(&self) {
        for (_, state) in self.parts().into_iter().flat_map(|(_, part)| part.named_state()) {
            _ = block_on(state.value().faults().report());
        }
    }

    pub fn save(&self, path: &Path, position: Position) -> Result<()> {
        let ranks = self.settings.ranks;
        let states = self.generators.iter().map(|state| state.value().to_bytes()).collect::<Result<Vec<_>>>();
        let states = ranks.exchange(states.map(|states| states.concat()))?;
        let generators = states.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes)).collect();
        let json = Position { generators, ..position }.to_json();
        let write = || Checkpoint::of(self.parts()).save_with(path, Some((METADATA_KEY, &json)));
        let written = if ranks.is_main() { write() } else { Ok(()) };
        ranks.exchange(written.map(|()| Vec::new())).map(drop)
    }

    /// Where a run that would start at `fresh` goes on from, if there is a file. Only the main rank reads that, since
    /// the others may be on machines that lack it.
    pub fn resume(&self, path: &Path, fresh: &Position) -> Result<Option<Position>> {
        let ranks = self.settings.ranks;
        let load = || {
            let file = TensorFile::open(path)?;
            let json = file.metadata(METADATA_KEY).unwrap_or_default().as_bytes();
            self.parse(json, path, fresh)?;
            Checkpoint::of(self.parts()).load(path).map(|()| json.to_vec())
        };
        // A file that cannot be looked at is an error to report, and no reason to start over.
        let json = if ranks.is_main() && path.try_exists().unwrap_or(true) { load() } else { Ok(Vec::new()) };
        let json = ranks.exchange(json)?.swap_remove(0);
        if json.is_empty() {
            return Ok(None);
        }
        let stored = self.parse(&json, path, fresh)?;
        self.parts().into_iter().try_for_each(|(_, part)| ranks.broadcast(part))?;
        let words = stored.generators.iter().cycle().nth(ranks.place().0).into_iter().flat_map(|words| words.chunks(2));
        for (state, words) in self.generators.iter().zip(words) {
            state.assign(&Tensor::new([2], words, state.device())?)?;
        }
        Ok(Some(stored))
    }

    fn parse(&self, json: &[u8], path: &Path, fresh: &Position) -> Result<Position> {
        named("resume", || {
            let path = path.display();
            let foreign = || error!(Format, "{path}: this is not a checkpoint of a Model's training");
            let stored = Position::from_json(json).ok_or_else(foreign)?;
            let fits = stored.generators.iter().all(|words| words.len() == 2 * self.generators.len());
            ensure!(fits, Format, "{path}: its model has another number of generators and dropout layers");
            let (then, now) = (stored.describe(), fresh.describe());
            let misfit = || error!(Argument, "{path}: its epoch began on {then}, and cannot go on with {now}");
            stored.continued_as(fresh).ok_or_else(misfit)
        })
    }
}
