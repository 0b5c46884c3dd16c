//! Values that an op cannot take. `Tensor::unless` reports them late, as `Argument` errors.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Flaw {
    Singular,
    Indefinite,
    NotFinite,
    Unweighted,
    BadWeights,
    TooFewWeights,
    BadLogits,
    BadRange,
    BadOffset,
}

impl Flaw {
    /// In the order of their numbers in a fault record.
    pub const ALL: [Self; 9] = [
        Self::Singular,
        Self::Indefinite,
        Self::NotFinite,
        Self::Unweighted,
        Self::BadWeights,
        Self::TooFewWeights,
        Self::BadLogits,
        Self::BadRange,
        Self::BadOffset,
    ];

    pub fn message(self, at: usize) -> String {
        match self {
            Self::Singular => format!("matrix {at} is singular: a pivot is zero"),
            Self::Indefinite => format!("matrix {at} is not positive definite"),
            Self::NotFinite => format!("matrix {at} holds NaN or an infinity"),
            Self::Unweighted => format!("no window weighs sample {at}; use a shorter hop or another window"),
            Self::BadWeights => format!("the weights of row {at} must be finite, not negative, and not all zero"),
            Self::BadLogits => format!("the greatest logit of row {at} must be finite, and none NaN"),
            Self::BadRange => format!("the min of range {at} is above its max"),
            Self::TooFewWeights => format!("row {at} has fewer possible outcomes than draws without replacement"),
            Self::BadOffset => format!("offset {at} is out of order: offsets must start at 0, and never fall"),
        }
    }
}
