//! The public methods of the tables' rows.

/// Declares methods of `Tensor` that each call a [`Function`](super::function::Function), and completes their
/// documentation. The first word is the functions' domain, and after each signature comes its example:
/// `input, (arguments) == type[result]`, with `~` for a result given to three decimals.
macro_rules! methods {
    ($domain:ident: $(
        $(#[$doc:meta])*
        fn $name:ident($($operand:ident: $Operand:ty),*) = $function:expr;
        $input:tt, $arguments:tt $relation:tt $element:ident $result:tt
    )*) => {
        impl $crate::Tensor {$(
            $(#[$doc])*
            ///
            #[doc = methods!(@shape $($operand)*)]
            ///
            /// # Errors
            #[doc = concat!("[`DType`](crate::ErrorKind::DType) unless the dtype is ", methods!(@dtypes $domain), ".")]
            #[doc = methods!(@errors $($operand)*)]
            ///
            /// ```
            /// # use wspore::{Device, Tensor};
            /// # let device = Device::auto()?;
            #[doc = concat!("let x = Tensor::new([3], ", stringify!($input), ", &device)?;")]
            #[doc = methods!(@check $name $arguments $relation $element $result)]
            /// # Ok::<(), wspore::Error>(())
            /// ```
            pub fn $name(&self, $($operand: $Operand),*) -> $crate::Result<Self> {
                $function.call(self, [$(super::operand::Give::give($operand)?),*])
            }
        )*}
    };
    (@shape $(alpha)?) => { "The result has this tensor's shape." };
    (@shape $($operand:ident)+) => { "The result has the shape that the operands broadcast to." };
    (@errors $(alpha)?) => { "" };
    (@errors $($operand:ident)+) => {
        "All operands must have that dtype. [`Shape`](crate::ErrorKind::Shape) if they do not broadcast."
    };
    (@dtypes Floats) => { "`f32`, `f16` or `bf16`" };
    (@dtypes Numbers) => { "`f32`, `f16`, `bf16` or an integer" };
    (@dtypes Ordered) => { "`f32`, `f16`, `bf16`, an integer or `bool`" };
    (@dtypes Integers) => { "an integer" };
    (@dtypes Bits) => { "an integer or `bool`" };
    (@dtypes Bool) => { "`bool`" };
    (@check $name:ident $arguments:tt == $element:ident $result:tt) => {
        concat!(
            "assert_eq!(x.", stringify!($name), stringify!($arguments), "?.to_vec::<", stringify!($element), ">()?, ",
            stringify!($result), ");"
        )
    };
    (@check $name:ident $arguments:tt ~ $element:ident $result:tt) => {
        concat!(
            "let expected = Tensor::new::<", stringify!($element), ">([3], ", stringify!($result), ", &device)?;\n",
            " assert!(x.", stringify!($name), stringify!($arguments), "?.all_close(expected, 0.0, 1e-3)?);"
        )
    };
}

pub(super) use methods;
