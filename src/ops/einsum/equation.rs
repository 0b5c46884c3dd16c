//! Reading an equation.

use crate::error::{Result, ensure, error};
use crate::layout::MAX_RANK;

/// The name of an axis: a bit of a `u64`. The ellipsis has the first few, and the letters follow in ASCII order.
pub(super) type AxisLabel = usize;

const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
pub(super) const LABELS: usize = MAX_RANK + LETTERS.len();

pub(super) fn set_of(labels: &[AxisLabel]) -> u64 {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

pub(super) fn members(set: u64) -> impl Iterator<Item = AxisLabel> {
    let nonempty = |set: u64| (set != 0).then_some(set);
    std::iter::successors(nonempty(set), move |set| nonempty(set & (set - 1)))
        .map(|set| set.trailing_zeros() as AxisLabel)
}

/// A label as the user wrote it.
pub(super) fn spelling(label: AxisLabel) -> &'static str {
    label.checked_sub(MAX_RANK).map_or("...", |letter| &LETTERS[letter..=letter])
}

/// A label for each axis of each operand, and of the result.
pub(super) struct Equation {
    pub inputs: Vec<Vec<AxisLabel>>,
    pub output: Vec<AxisLabel>,
}

/// The letters of one operand, and how many of them come before its ellipsis.
struct Labelling {
    letters: Vec<AxisLabel>,
    ellipsis: Option<usize>,
}

impl Labelling {
    fn parse(text: &str) -> Result<Self> {
        let (before, after) = text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
        let label = |c: char| {
            LETTERS.find(c).map(|letter| MAX_RANK + letter).ok_or_else(|| match c {
                '.' => error!(Argument, "{text:?} has a dot that is not part of its one ellipsis, \"...\""),
                '-' | '>' => error!(Argument, "{text:?} has a {c:?} that is not part of the equation's one \"->\""),
                ',' => error!(Argument, "the result {text:?} has a comma, but there is only one result"),
                _ if c.is_ascii() => error!(Argument, "{c:?} in {text:?} is not a label; use the letters a-z and A-Z"),
                // Its code shows a character that is invisible, or that looks like an ASCII one.
                _ => error!(
                    Argument,
                    "{c:?} (U+{:04X}) in {text:?} is not ASCII; use a-z, A-Z, \",\", \"...\" and \"->\"", c as u32
                ),
            })
        };
        let letters = before.chars().chain(after.unwrap_or("").chars()).map(label).collect::<Result<_>>()?;
        Ok(Self { letters, ellipsis: after.map(|_| before.len()) })
    }

    /// With `count` axes for the ellipsis. They are the last of its labels, since broadcasting aligns them there.
    fn expand(&self, count: usize) -> Vec<AxisLabel> {
        let mut labels = self.letters.clone();
        if let Some(at) = self.ellipsis {
            labels.splice(at..at, MAX_RANK - count..MAX_RANK);
        }
        labels
    }
}

impl Equation {
    pub fn parse(equation: &str, shapes: &[&[usize]]) -> Result<Self> {
        let text = equation.replace(char::is_whitespace, "");
        let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        let operands = left.split(',').map(Labelling::parse).collect::<Result<Vec<_>>>()?;
        let result = right.map(Labelling::parse).transpose()?;
        let (named, given) = (operands.len(), shapes.len());
        ensure!(named == given, Argument, "the number of operands is {named} in {equation:?}, but {given} were given");

        let (mut used, mut repeated) = (0u64, 0);
        for label in operands.iter().flat_map(|operand| &operand.letters) {
            repeated |= used & 1 << label;
            used |= 1 << label;
        }
        let result = result.unwrap_or(Labelling { letters: members(used & !repeated).collect(), ellipsis: Some(0) });
        for (at, &label) in result.letters.iter().enumerate() {
            let name = spelling(label);
            ensure!(used & 1 << label != 0, Argument, "no operand of {equation:?} has the result's label {name}");
            ensure!(!result.letters[..at].contains(&label), Argument, "the result of {equation:?} has {name} twice");
        }

        let (mut inputs, mut widest) = (Vec::new(), 0);
        for ((operand, shape), text) in operands.iter().zip(shapes).zip(left.split(',')) {
            let spare = shape.len().checked_sub(operand.letters.len());
            let Some(spare) = spare.filter(|&spare| spare == 0 || operand.ellipsis.is_some()) else {
                return Err(error!(Shape, "{text:?} does not label the axes of operand {}, {shape:?}", inputs.len()));
            };
            inputs.push(operand.expand(spare));
            widest = widest.max(spare);
        }
        Ok(Self { inputs, output: result.expand(widest) })
    }
}
