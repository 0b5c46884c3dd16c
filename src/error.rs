//! The one error type.

use std::fmt;

/// The result of everything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that handle some failures and not others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit the op or each other.
    Shape,
    /// A dtype that the op does not take, or operands whose dtypes differ.
    DType,
    /// An index out of range. One held in a tensor is reported when a result that depends on it is read.
    Index,
    /// An axis, step, option or other plain argument that is not valid.
    Argument,
    /// No such adapter, or tensors on different devices.
    Device,
    /// A size that the crate or the adapter cannot serve.
    Limit,
    /// The device or the memory budget has no room. The device stays usable.
    OutOfMemory,
    /// The device is gone, and so are its tensors. A new device works.
    DeviceLost,
    /// A gradient that does not exist.
    Gradient,
    /// A function that cannot be recorded as asked.
    Graph,
    /// WGSL that does not compile.
    Shader,
    /// A result that differs from the host reference.
    Verification,
    /// A file that cannot be read or written.
    Io,
    /// A file whose contents are not what was asked for.
    Format,
    /// Something that a function may not do under `vmap`.
    Transform,
    /// Training whose loss or weights have turned NaN or infinite.
    Diverged,
}

/// A failure, with the op that met it and the values at fault.
///
/// No other error converts into it, which is what lets the compiler infer it in a closure such as `|x| Ok(f(x)?)`. A
/// program that has other errors too returns `Box<dyn std::error::Error>` or its like.
///
/// ```
/// # use wspore::{Device, ErrorKind, Tensor};
/// let device = Device::auto()?;
/// let error = Tensor::full([2, 3], 1f32, &device)?.reshape([4]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Shape);
/// assert_eq!(error.to_string(), "reshape: shape [2, 3] has 6 elements, which do not fill [4]");
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    op: String,
    message: String,
    layer: Option<String>,
    note: Option<String>,
}

// The same failure is equal in whichever layer it happens.
impl PartialEq for Details {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.op, &self.message) == (other.kind, &other.op, &other.message)
    }
}

impl Eq for Details {}

impl Error {
    /// An error of your own, for a cell or op that checks its input. It prints as `op: message`.
    pub fn new(kind: ErrorKind, op: impl Into<String>, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, op: op.into(), message: message.into(), layer: None, note: None }))
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The op or function that failed.
    pub fn op(&self) -> &str {
        &self.0.op
    }

    /// What went wrong, without the op's name.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The path in its model of the layer that failed, such as `blocks.3.fc`. `Debug` shows it, and `Display` and `==`
    /// ignore it.
    ///
    /// The layers of [`nn`](crate::nn) report it, and so does any cell or function in a
    /// [`Sequential`](crate::nn::Sequential). A layer learns its path when its model is walked, as by an optimizer,
    /// loading weights, `value_and_grad` or [`parameters`](crate::nn::Module::parameters). Until then, the path starts
    /// at the outermost `Sequential`, or is `None`. An error of the backward pass has none, and nor has a bad index,
    /// which is reported when a result is read.
    ///
    /// ```
    /// use wspore::prelude::*;
    ///
    /// struct Net {
    ///     blocks: Vec<nn::Linear>,
    /// }
    ///
    /// wspore::module!(Net { blocks });
    ///
    /// let random = Generator::new(0, &Device::auto()?)?;
    /// let net = Net { blocks: vec![nn::Linear::new(2, 3, &random)?, nn::Linear::new(4, 1, &random)?] };
    /// let x = tensor!([1f32, 2.0], random.device())?;
    /// let error = net.value_and_grad(|net| net.blocks[1].construct(&net.blocks[0].construct(&x)?)).unwrap_err();
    /// assert_eq!((error.op(), error.layer()), ("Linear", Some("blocks.1")));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn layer(&self) -> Option<&str> {
        self.0.layer.as_deref()
    }

    /// More about the failure: for a device that is out of memory, the tensor that was asked for and the largest that
    /// are live; for a dataset, the sample that failed to load. `Debug` shows it on a second line, and `Display` and `==` ignore it.
    pub fn note(&self) -> Option<&str> {
        self.0.note.as_deref()
    }

    pub(crate) fn with_note(mut self, note: String) -> Self {
        self.0.note = Some(note);
        self
    }

    pub(crate) fn or_note(mut self, note: String) -> Self {
        self.0.note.get_or_insert(note);
        self
    }

    /// Puts it down to the layer at `path`, unless that is empty or a layer further in has claimed it.
    pub(crate) fn in_layer(mut self, path: &str) -> Self {
        if self.0.layer.is_none() && !path.is_empty() {
            self.0.layer = Some(path.into());
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.op, self.0.message)
    }
}

// `main` and `unwrap` print this form, so it reads as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.layer() {
            Some(layer) => write!(f, "{self} ({:?}, in layer {layer})", self.0.kind),
            None => write!(f, "{self} ({:?})", self.0.kind),
        }?;
        self.note().map_or(Ok(()), |note| write!(f, "\nnote: {note}"))
    }
}

impl std::error::Error for Error {}

/// Puts the name that the user called on an error from further down.
pub(crate) trait Within {
    fn within(self, op: &str) -> Self;
}

impl<T> Within for Result<T> {
    fn within(self, op: &str) -> Self {
        self.map_err(|mut error| {
            op.clone_into(&mut error.0.op);
            error
        })
    }
}

/// Runs `body`, and names its error after `op`.
pub(crate) fn named<T>(op: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().within(op)
}

/// `error!(Shape, "format", ..)`: an error with no op yet. `apply`, [`named`] or [`Within`] names it.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, "wspore", format!($($message)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if $condition {
        } else {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};
