//! MindSpore's `set_context`, as a value.

use std::path::PathBuf;

use super::Cell;
use crate::device::Device;
use crate::error::Result;
use crate::graph::{Jit, Mode, jit};
use crate::tree::Tree;

/// A device, a mode, and where to save graphs. Nothing is process-wide, so contexts work side by side.
///
/// ```
/// # use wspore::nn::{Context, Linear};
/// # use wspore::{Device, Generator, Mode, Tensor};
/// let context = Context::new(&Device::auto()?).mode(Mode::Graph);
/// let net = context.compile(Linear::new(3, 2, &Generator::new(0, context.device())?)?);
/// assert_eq!(net.call(Tensor::full([3], 1f32, context.device())?)?.shape(), [2]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Context {
    device: Device,
    mode: Mode,
    folder: Option<PathBuf>,
}

impl Context {
    /// A context on `device` that runs eagerly and saves nothing.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), mode: Mode::Eager, folder: None }
    }

    /// How cells and functions run.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Writes each graph into `folder`, in either mode, as [`Jit::save_graphs`] does.
    pub fn save_graphs(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// The device to make tensors and parameters on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// `f`, to be run in this context's mode.
    pub fn jit<A: Tree, R: Tree, F: Fn(A) -> Result<R>>(&self, f: F) -> Jit<F> {
        let compiled = jit(f).mode(self.mode);
        match &self.folder {
            Some(folder) => compiled.save_graphs(folder),
            None => compiled,
        }
    }

    /// A cell or a reference to one, to be run in this context's mode.
    pub fn compile<A: Tree, C: Cell<A, Output: Tree>>(
        &self,
        cell: C,
    ) -> Jit<impl Fn(A) -> Result<C::Output> + use<A, C>> {
        // The walk names the parameters, for saved graphs.
        cell.named_state();
        let path = std::any::type_name::<C>().split('<').next().unwrap_or_default();
        self.jit(move |input| cell.construct(&input)).name(path.rsplit("::").next().unwrap_or(path))
    }
}
