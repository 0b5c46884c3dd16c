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

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    op: String,
    message: String,
}

impl Error {
    /// An error of your own, for a cell or op that checks its input. It prints as `op: message`.
    pub fn new(kind: ErrorKind, op: impl Into<String>, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, op: op.into(), message: message.into() }))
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
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.op, self.0.message)
    }
}

// `main` and `unwrap` print this form, so it reads as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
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
