//! How this thread makes parameters, which `nn::with_dtype` and `nn::uninitialized` change for a while.

use std::cell::Cell;

use crate::dtype::DType;

#[derive(Clone, Copy, Default)]
pub(crate) struct ParameterDefaults {
    /// The dtype of every float parameter.
    pub float: Option<DType>,
    /// Whether initializers leave their parameters without values.
    pub is_uninitialized: bool,
}

thread_local! {
    static CURRENT: Cell<ParameterDefaults> = Cell::default();
}

impl ParameterDefaults {
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// The dtype of a parameter that was asked for in `dtype`.
    pub fn dtype(self, dtype: DType) -> DType {
        self.float.filter(|_| dtype.is_float()).unwrap_or(dtype)
    }

    /// Runs `body` with these defaults, and restores the outer ones even if it panics.
    pub fn during<T>(self, body: impl FnOnce() -> T) -> T {
        struct Outer(ParameterDefaults);

        impl Drop for Outer {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let _outer = Outer(CURRENT.replace(self));
        body()
    }
}
