//! Everything that training needs to resume.

use std::fmt;
use std::path::Path;

use super::file::at_path;
use super::{TensorFile, weights};
use crate::error::{Result, ensure, error};
use crate::nn::load::load;
use crate::nn::load_options::LoadOptions;
use crate::nn::{Module, Visitor};
use crate::ops::Generator;
use crate::optim::Optimizer;

/// The metadata entry that marks a checkpoint, and the format that is written.
const FORMAT: (&str, &str) = ("wspore_checkpoint", "2");
/// The formats that are read. Their names tell the two apart, so one loader serves both.
const KNOWN_FORMATS: [&str; 2] = ["1", FORMAT.1];

/// A model with its optimizer and its generator, saved as one safetensors file. Training that resumes from it goes on
/// exactly as if it had not stopped.
///
/// ```
/// # use wspore::io::Checkpoint;
/// # use wspore::nn::Linear;
/// # use wspore::optim::{Adam, Optimizer};
/// # use wspore::{Device, Generator};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let random = Generator::new(0, &Device::auto()?)?;
/// let net = Linear::new(3, 2, &random)?;
/// let optimizer = Optimizer::new(&net, Adam::new(1e-3))?;
/// let checkpoint = Checkpoint::new(&net, &optimizer, &random);
/// if path.exists() {
///     checkpoint.load(&path)?;
/// }
/// checkpoint.save(&path)?;
/// # Ok::<(), wspore::Error>(())
/// ```
#[must_use]
pub struct Checkpoint<'a> {
    parts: Parts<'a>,
}

struct Parts<'a>(Vec<(&'a str, &'a dyn Module)>);

impl Module for Parts<'_> {
    fn visit(&self, visitor: &mut Visitor) {
        self.0.iter().for_each(|(name, part)| visitor.section(name, *part));
    }
}

impl<'a> Checkpoint<'a> {
    /// A checkpoint of these three, whose tensors are named `model.*`, `optimizer.*` and `random`.
    pub fn new(model: &'a dyn Module, optimizer: &'a Optimizer, random: &'a Generator) -> Self {
        Self { parts: Parts(vec![("model", model), ("optimizer", optimizer), ("random", random)]) }
    }

    /// A checkpoint of just these parts.
    pub(crate) fn of(parts: Vec<(&'a str, &'a dyn Module)>) -> Self {
        Self { parts: Parts(parts) }
    }

    /// Adds another part, such as a second optimizer or a position in the data.
    pub fn with(mut self, name: &'a str, part: &'a dyn Module) -> Self {
        self.parts.0.push((name, part));
        self
    }

    /// Writes the parts as they are now.
    ///
    /// # Errors
    /// As [`save_tensors`](super::save_tensors).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), None)
    }

    /// As [`save`](Self::save), with one more entry of metadata.
    pub(crate) fn save_with(&self, path: &Path, metadata: Option<(&str, &str)>) -> Result<()> {
        at_path("save", path, || {
            weights::save(path, &self.parts, &Vec::from_iter([FORMAT].into_iter().chain(metadata)))
        })
    }

    /// Assigns every part from a file.
    ///
    /// # Errors
    /// As [`load_weights`](super::load_weights), and [`Format`](crate::ErrorKind::Format) if the file is not a
    /// checkpoint or is of a later format.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<()> {
        self.load_with(path, LoadOptions::default())
    }

    /// As [`load`](Self::load), with `options` that may skip a part or allow a loss.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn load_with(&self, path: impl AsRef<Path>, options: LoadOptions) -> Result<()> {
        at_path("load", path.as_ref(), || {
            let file = TensorFile::open_with(&path, options.clone())?;
            let format =
                file.metadata(FORMAT.0).ok_or_else(|| error!(Format, "this is not a checkpoint; use load_weights"))?;
            ensure!(
                KNOWN_FORMATS.contains(&format),
                Format,
                "this is a checkpoint of format {format}, and this wspore reads formats 1 and 2"
            );
            load(file, &self.parts, &options)
        })
    }
}

/// Assigns `model` from its part of a checkpoint, or from a file of weights alone.
pub(crate) fn load_model(path: &Path, model: &dyn Module, options: LoadOptions) -> Result<()> {
    at_path("load_weights", path, || {
        let file = TensorFile::open_with(path, options.clone())?;
        let options = match file.metadata(FORMAT.0) {
            _ if options.names_a_part() => options,
            Some(_) => options.select("model"),
            None => options.strip_prefix("model"),
        };
        load(file, model, &options)
    })
}

impl fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.parts.0.iter().map(|(name, _)| name).collect::<Vec<_>>()).finish()
    }
}
