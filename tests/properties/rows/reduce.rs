use super::{Case, NUMBERS, Row, row};

pub fn rows() -> Vec<Row> {
    vec![row("sum", NUMBERS, |draw| {
        let shape = draw.shape(0..=5);
        let axes: Vec<_> = (0..shape.len() as isize).filter(|_| draw.rng.bool()).collect();
        Case::new([draw.tensor(&shape)], move |x| x[0].sum(axes.clone())).order(2)
    })]
}
