//! The public type.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::call::ModelRun;
use super::import::Imported;
use super::interpret::{Held, Interpreter};
use super::signature::ValueInfo;
use super::value::OnnxValue;
use crate::device::Device;
use crate::error::{Result, ensure, error, named};
use crate::nn::{Cell, Module, Training, Visitor};
use crate::ops::Generator;
use crate::tensor::Tensor;

/// An ONNX model on a device.
///
/// It is a [`Module`]. Its float initializers are [`Parameter`](crate::Parameter)s under their names in the file, and
/// running statistics are [`State`](crate::nn::State). Settings, such as the scales of a `Resize`, and the numbers that
/// an exporter made of literals are constants.
///
/// It runs as it was exported. In eval mode, the `Dropout` and `BatchNormalization` of a training export infer instead.
pub struct Model {
    imported: Imported,
    generator: Generator,
    is_reseeded: AtomicBool,
    training: Training,
}

impl Model {
    /// Loads a `.onnx` file, and any external data in its folder.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a file cannot be read, and [`Limit`](crate::ErrorKind::Limit) for a tensor that
    /// the device cannot hold. [`Format`](crate::ErrorKind::Format) if it is not a valid model or names data outside its
    /// folder, and if it needs something unsupported: that message lists all such things.
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::new(Imported::from_file(path.as_ref(), device)?, device)
    }

    /// Loads the contents of a `.onnx` file that has no external data.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn from_bytes(bytes: &[u8], device: &Device) -> Result<Self> {
        Self::from_bytes_with_data(bytes, &[], device)
    }

    /// As [`from_bytes`](Self::from_bytes), with the contents of each file of external data, under the name that the
    /// model has for it.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn from_bytes_with_data(bytes: &[u8], data: &[(&str, &[u8])], device: &Device) -> Result<Self> {
        Self::new(named("onnx", || Imported::from_bytes(bytes, data, device))?, device)
    }

    fn new(imported: Imported, device: &Device) -> Result<Self> {
        let generator = Generator::new(0, device)?;
        Ok(Self { imported, generator, is_reseeded: false.into(), training: Training::default() })
    }

    /// The inputs that a run needs.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.imported.inputs
    }

    /// What a run gives, in its order.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.imported.outputs
    }

    /// How many nodes of each operator it runs, once functions are inlined and spelt-out layers fused.
    pub fn operators(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.imported.graph.all_nodes().iter().for_each(|node| *counts.entry(node.operator).or_default() += 1);
        counts
    }

    /// An entry of the file's `metadata_props`, such as the names of a detector's classes.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.imported.metadata.get(key).map(String::as_str)
    }

    /// What its random nodes draw from. Give it to a [`Checkpoint`](crate::io::Checkpoint), to resume their draws too.
    pub fn generator(&self) -> &Generator {
        &self.generator
    }

    /// Restarts the [`generator`](Self::generator), whose seed is 0 at first.
    ///
    /// A node with a `seed` of its own is an error until this is called. ONNX does not say what generator that seed is
    /// for, so the node cannot give the numbers that its author saw.
    ///
    /// # Errors
    /// As [`Generator::new`].
    pub fn reseed(&self, seed: u64) -> Result<()> {
        self.generator.state().assign(&Generator::new(seed, self.generator.device())?.state().value())?;
        self.is_reseeded.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Runs it on named inputs, in any order, and gives its [`outputs`](Self::outputs). An initializer that the file
    /// also lists as an input may be given too.
    ///
    /// Under [`jit`](crate::jit) it replays, unless a shape, a branch or a loop's length depends on data.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an input that is missing, unknown or given twice, and
    /// [`DType`](crate::ErrorKind::DType), [`Shape`](crate::ErrorKind::Shape) or [`Device`](crate::ErrorKind::Device)
    /// for one that does not fit. Each says what the model takes. The error of a node names the node.
    pub fn run(&self, inputs: &[(impl AsRef<str>, Tensor)]) -> Result<Vec<Tensor>> {
        named("onnx", || self.run_named(Vec::from_iter(inputs.iter().map(|(name, tensor)| (name.as_ref(), tensor)))))
    }

    fn run_named(&self, inputs: Vec<(&str, &Tensor)>) -> Result<Vec<Tensor>> {
        let (Imported { graph, held, defaulted, .. }, device) = (&self.imported, self.generator.device());
        let mut given = BTreeMap::new();
        for (name, tensor) in inputs {
            ensure!(given.insert(name, tensor).is_none(), Argument, "the input {name:?} is given twice");
            let own = tensor.device();
            ensure!(own == device, Device, "the model is on {device:?}, and the input {name:?} on {own:?}");
        }
        let mut take = |info: &ValueInfo| {
            given.remove(info.name()).map(|tensor| info.check(tensor).map(|()| OnnxValue::Tensor(tensor.clone())))
        };
        let arguments = Vec::from_iter(self.inputs().iter().map(|info| take(info).ok_or(info)));
        let overrides = defaulted.iter().filter_map(|(id, info)| Some(take(info)?.map(|value| (*id, value))));
        let values = overrides.collect::<Result<_>>()?;
        if let Some((name, _)) = given.pop_first() {
            return Err(error!(Argument, "there is no input {name:?}; {}", self.signature()));
        }
        let missing =
            |info: &ValueInfo| error!(Argument, "the input {:?} is missing; {}", info.name(), self.signature());
        let arguments = arguments.into_iter().map(|argument| argument.map_err(missing)?).collect::<Result<_>>()?;
        let interpreter = Interpreter {
            held,
            device,
            generator: &self.generator,
            is_reseeded: self.is_reseeded.load(Ordering::Relaxed),
            is_training: self.training.get(),
            values: std::cell::RefCell::new(values),
        };
        interpreter.subgraph(graph, arguments)?.iter().map(|value| value.tensor(device, false)).collect()
    }

    fn signature(&self) -> String {
        match Vec::from_iter(self.inputs().iter().map(ValueInfo::to_string)).join(", ") {
            inputs if inputs.is_empty() => "the model takes none".into(),
            inputs => format!("the model takes {inputs}"),
        }
    }
}

impl Module for Model {
    fn visit(&self, visitor: &mut Visitor) {
        for (name, id) in &self.imported.names {
            match self.imported.held.get(id) {
                Some(Held::Parameter(parameter)) => visitor.field(name, parameter),
                Some(Held::State(state)) => visitor.field(name, state),
                _ => {}
            }
        }
        visitor.generator(&self.generator);
        visitor.field("training", &self.training);
    }
}

/// From all inputs to all outputs, each in the model's order.
impl Cell<Vec<Tensor>> for Model {
    type Output = Vec<Tensor>;

    fn construct(&self, inputs: &Vec<Tensor>) -> Result<Vec<Tensor>> {
        named("onnx", || {
            let count = inputs.len();
            ensure!(count == self.inputs().len(), Argument, "{count} inputs were given; {}", self.signature());
            self.run_named(self.inputs().iter().map(ValueInfo::name).zip(inputs).collect())
        })
    }
}

/// From the only input to the first output.
impl Cell for Model {
    type Output = Tensor;

    fn construct(&self, input: &Tensor) -> Result<Tensor> {
        // A graph with no output is refused at loading.
        Ok(self.construct(&vec![input.clone()])?.swap_remove(0))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [inputs, outputs] =
            [self.inputs(), self.outputs()].map(|infos| Vec::from_iter(infos.iter().map(ToString::to_string)));
        f.debug_struct("Model").field("inputs", &inputs).field("outputs", &outputs).finish_non_exhaustive()
    }
}
