//! A compiled function, and its cache of recordings.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::dump::Dump;
use super::lower::{LoweredGraph, Terms, views};
use super::passes::Graph;
use super::recording::Recording;
use crate::device::{Device, with_overshoot};
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result, Within};
use crate::layout::TensorType;
use crate::sync::lock;
use crate::tensor::{Autocast, Switch, Trace, WeakParameter, journal};
use crate::tree::{Leaves, Structure, Tree};

/// How a function or cell runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Op by op, running the Rust code on every call. MindSpore's `PYNATIVE_MODE`.
    #[default]
    Eager,
    /// Recorded once, then replayed. MindSpore's `GRAPH_MODE`.
    Graph,
}

/// Compiles `f`: the first call really runs and is recorded, and later calls with the same nesting, shapes and dtypes
/// replay a pruned and fused plan without running `f`.
///
/// Arguments, [`Parameter`](crate::Parameter)s and [`Switch`]es are followed from call to call. Every other value
/// that `f` captures is frozen when it is recorded. If `f` reads a tensor on the host, it runs eagerly each time.
///
/// ```
/// use wspore::{Device, Tensor, jit};
/// let device = Device::auto()?;
/// let f = jit(|(x, y): (Tensor, Tensor)| &x * &y + &x);
/// for value in [1f32, 2.0, 3.0] {
///     let x = Tensor::full([], value, &device)?;
///     assert_eq!(f.call((x.clone(), x))?.item::<f32>()?, value * value + value);
/// }
/// assert_eq!((device.counters().recordings, device.counters().replays), (1, 2));
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn jit<A: Tree, R: Tree, F: Fn(A) -> Result<R>>(f: F) -> Jit<F> {
    let options =
        Options { name: "graph".into(), mode: Mode::Graph, strict: false, fuse: true, capacity: 32, folder: None };
    Jit { f, options, cache: Mutex::default(), call_lock: Mutex::default() }
}

/// A function compiled by [`jit`]. Threads may share it.
#[must_use]
pub struct Jit<F> {
    f: F,
    options: Options,
    /// The most recently used comes last.
    cache: Mutex<Vec<Arc<Cached>>>,
    /// Held through a recording or a replay, so that threads do not lose each other's assignments.
    call_lock: Mutex<()>,
}

/// A compiled function from `A` to `R` whose type can be written, as a struct's field needs. It may borrow for `'a`.
///
/// ```
/// use wspore::prelude::*;
///
/// struct Scaler {
///     scale: BoxedJit<'static, Tensor, Tensor>,
/// }
///
/// let scaler = Scaler { scale: jit(|x: Tensor| x * 2).boxed() };
/// assert_eq!(scaler.scale.call(tensor!(3, &Device::auto()?)?)?.item::<i32>()?, 6);
/// # Ok::<(), wspore::Error>(())
/// ```
pub type BoxedJit<'a, A, R> = Jit<Box<dyn Fn(A) -> Result<R> + Send + Sync + 'a>>;

#[derive(Debug)]
struct Options {
    name: String,
    mode: Mode,
    strict: bool,
    fuse: bool,
    capacity: usize,
    folder: Option<PathBuf>,
}

/// The arguments' nesting, types and devices, and the dtype of an `autocast` around the call.
#[derive(PartialEq)]
struct Signature(Structure, Vec<(TensorType, u64)>, Option<DType>);

struct Cached {
    signature: Signature,
    guards: Vec<(Switch, bool)>,
    action: Action,
}

enum Action {
    Replay(Box<Recording>),
    /// It cannot be replayed, which the device counts.
    FallBack(Device),
    /// Eager mode was asked for, or the function touches no tensor.
    Run,
}

impl<F> Jit<F> {
    /// Names it, in saved graphs, the log and errors.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.with(|options| options.name = name.into())
    }

    /// With [`Mode::Eager`], runs the function on every call, which helps to debug it. Graphs are still saved.
    pub fn mode(self, mode: Mode) -> Self {
        self.with(|options| options.mode = mode)
    }

    /// Makes it a [`Graph`](ErrorKind::Graph) error, naming the op, where it would fall back to running eagerly.
    pub fn strict(self, strict: bool) -> Self {
        self.with(|options| options.strict = strict)
    }

    /// Whether elementwise ops are fused. They are by default.
    pub fn fuse(self, fuse: bool) -> Self {
        self.with(|options| options.fuse = fuse)
    }

    /// How many recordings are kept: 32 by default, and at least 1. The least recently used goes first.
    pub fn capacity(self, capacity: usize) -> Self {
        self.with(|options| options.capacity = capacity.max(1))
    }

    /// Writes each recording into `folder`, before and after fusion, as text and Graphviz DOT, with its WGSL.
    pub fn save_graphs(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|options| options.folder = Some(folder.into()))
    }

    /// Erases the function's type, and keeps the options and recordings. See [`BoxedJit`].
    pub fn boxed<'a, A, R>(self) -> BoxedJit<'a, A, R>
    where
        F: Fn(A) -> Result<R> + Send + Sync + 'a,
    {
        Jit { f: Box::new(self.f), options: self.options, cache: self.cache, call_lock: self.call_lock }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        Self { cache: Mutex::default(), ..self }
    }

    /// Replays the function, or runs and records it. Inside any transform, such as `grad` or another compiled function,
    /// it simply runs, and becomes a part of that.
    ///
    /// # Errors
    /// Those of the function. A call that fails leaves no recording, so the next one records again.
    pub fn call<A: Tree, R: Tree>(&self, arguments: A) -> Result<R>
    where
        F: Fn(A) -> Result<R>,
    {
        if journal::is_open() || (self.options.mode == Mode::Eager && self.options.folder.is_none()) {
            return (self.f)(arguments);
        }
        let Leaves { tensors, structure, .. } = Leaves::of(&arguments);
        let types = tensors.iter().map(|x| (x.ty().clone(), x.device().id())).collect();
        let signature = Signature(structure, types, Autocast::current().map(|mode| mode.dtype));
        let call_lock = lock(&self.call_lock);
        if let Some(cached) = self.find(&signature) {
            match &cached.action {
                Action::Replay(recording) => return recording.replay(&self.options.name, &tensors),
                Action::FallBack(device) => device.tally().fallbacks.add(1),
                Action::Run => {}
            }
            // Outside a recording the function may call this again.
            drop(call_lock);
            return (self.f)(arguments);
        }

        // Fresh names, so that a tensor passed twice, or also captured, is not taken to be so on every call.
        journal::check_thread(&tensors).within(&self.options.name)?;
        let tensors: Vec<_> = tensors.iter().map(|tensor| tensor.unlinked()).collect();
        let trace = Trace::new(&tensors, self.options.strict && self.options.mode == Mode::Graph);
        let run = || (self.f)(signature.0.fill(tensors.iter().map(journal::follow).collect())?);
        let ((value, trace), overshoot) = with_overshoot(|| journal::with_level(trace, run));
        let (value, is_unfused) = (value?, !self.options.fuse);
        let terms = Terms { is_unfused, views: views(&tensors), overshoot: Some(overshoot) };
        self.options
            .compile(trace, Leaves::of(&value), signature, terms)?
            .into_iter()
            .for_each(|cached| self.insert(cached));
        Ok(value)
    }

    /// The distinct kernels of the latest recording.
    pub(crate) fn kernels(&self) -> Vec<String> {
        match lock(&self.cache).last().map(|cached| &cached.action) {
            Some(Action::Replay(recording)) => recording.kernels(),
            _ => Vec::new(),
        }
    }

    fn find(&self, signature: &Signature) -> Option<Arc<Cached>> {
        let mut cache = lock(&self.cache);
        let position = cache.iter().rposition(|cached| {
            cached.signature == *signature
                && cached.signature.0.has_hints_of(&signature.0)
                && cached.guards.iter().all(|(switch, value)| switch.get() == *value)
        })?;
        cache[position..].rotate_left(1);
        cache.last().cloned()
    }

    fn insert(&self, cached: Cached) {
        let mut cache = lock(&self.cache);
        if cache.len() >= self.options.capacity {
            cache.remove(0);
        }
        cache.push(Arc::new(cached));
    }
}

impl Options {
    /// What to do on later calls, or `None` to record again.
    fn compile(&self, mut trace: Trace, results: Leaves, signature: Signature, terms: Terms) -> Result<Option<Cached>> {
        let outputs: Vec<_> = results.tensors.iter().map(|result| trace.value(result)).collect();
        let guards = std::mem::take(&mut trace.guards);
        let cached = |action| Ok(Some(Cached { signature, guards, action }));
        let Some(device) = trace.device.clone() else { return cached(Action::Run) };
        // Lazy initialisation: a parameter that the function made, and that outlives the call, is state set up on first
        // use. The next call will find it there and so do something else.
        let has_set_up_state = trace.release_created().iter().any(WeakParameter::is_alive);
        let obstacle = trace.obstacle.take();
        let graph = Graph::new(trace, outputs);
        if let Some(folder) = &self.folder {
            let dump = Dump::before(folder, &self.name, &graph)?;
            // The host holds no buffers, so its overshoot says nothing.
            let terms = Terms { overshoot: device.gpu().and(terms.overshoot), ..terms.clone() };
            match LoweredGraph::new(&graph, &device.target(), &terms) {
                Ok(shown) => dump.after(&shown.graph, &Vec::from_iter(shown.lowered.launches()), device.gpu())?,
                // The function has run, so a graph that cannot be lowered must not fail the call.
                Err(error) => {
                    log::warn!("no kernels to show: {error}");
                    dump.after(&graph.simplified(true), &[], None)?;
                }
            }
        }
        if self.mode == Mode::Eager {
            return cached(Action::Run);
        }
        let recording = match obstacle {
            Some(obstacle) => Err(Error::new(ErrorKind::Graph, &self.name, obstacle)),
            None => Recording::new(&graph, results.structure, &device, terms),
        };
        match recording {
            Ok(recording) => {
                device.tally().recordings.add(1);
                if has_set_up_state { Ok(None) } else { cached(Action::Replay(Box::new(recording))) }
            }
            Err(error) if self.strict => Err(error),
            Err(error) => {
                log::warn!("{} runs eagerly, because it cannot be replayed: {error}", self.name);
                device.tally().fallbacks.add(1);
                if matches!(error.kind(), ErrorKind::Graph | ErrorKind::Limit) {
                    cached(Action::FallBack(device))
                } else {
                    Ok(None)
                }
            }
        }
    }
}

impl<F> std::fmt::Debug for Jit<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Jit").field("options", &self.options).field("recordings", &lock(&self.cache).len()).finish()
    }
}
