//! Arguments that have a value for each axis of an image or a volume.

/// Declares a value for each of `$axes` axes, and the padding on each of their sides.
macro_rules! per_axis {
    ($axes:literal, $(#[$doc:meta])* $values:ident, $(#[$margins_doc:meta])* $margins:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $values(pub(crate) [usize; $axes]);

        impl From<usize> for $values {
            fn from(all: usize) -> Self {
                Self([all; $axes])
            }
        }

        impl From<[usize; $axes]> for $values {
            fn from(each: [usize; $axes]) -> Self {
                Self(each)
            }
        }

        $(#[$margins_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $margins(pub(super) [[usize; 2]; $axes]);

        impl From<usize> for $margins {
            fn from(all: usize) -> Self {
                [all; $axes].into()
            }
        }

        impl From<[usize; $axes]> for $margins {
            fn from(axes: [usize; $axes]) -> Self {
                Self(axes.map(|both| [both; 2]))
            }
        }

        impl From<[[usize; 2]; $axes]> for $margins {
            fn from(sides: [[usize; 2]; $axes]) -> Self {
                Self(sides)
            }
        }
    };
}

per_axis! {
    2,
    /// A value for the height and one for the width: `2` for both, or `[2, 1]`.
    ///
    /// ```
    /// # use wspore::Pair;
    /// assert_eq!(Pair::from(2), Pair::from([2, 2]));
    /// ```
    Pair,
    /// The padding around an image: `1` on every side, `[vertical, horizontal]`, or `[[top, bottom], [left, right]]`.
    ///
    /// ```
    /// # use wspore::Margins;
    /// assert_eq!(Margins::from([1, 2]), Margins::from([[1, 1], [2, 2]]));
    /// ```
    Margins
}

per_axis! {
    3,
    /// A value each for the depth, the height and the width: `2` for all, or `[1, 2, 2]`.
    ///
    /// ```
    /// # use wspore::Triple;
    /// assert_eq!(Triple::from(2), Triple::from([2, 2, 2]));
    /// ```
    Triple,
    /// The padding around a volume: `1` on every side, a value for each axis, or
    /// `[[front, back], [top, bottom], [left, right]]`.
    ///
    /// ```
    /// # use wspore::Margins3d;
    /// assert_eq!(Margins3d::from([0, 1, 2]), Margins3d::from([[0, 0], [1, 1], [2, 2]]));
    /// ```
    Margins3d
}

/// The values of an image's axes, behind that for the `depth`. Within the ops, an image is a volume of one slice.
pub(super) fn deepened<V>(depth: V, [height, width]: [V; 2]) -> [V; 3] {
    [depth, height, width]
}
