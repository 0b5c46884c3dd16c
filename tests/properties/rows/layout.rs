use super::{Case, Row, STORED, row};

pub fn rows() -> Vec<Row> {
    vec![row("permute", STORED, |draw| {
        let shape = draw.shape(0..=8);
        let mut axes: Vec<_> = (0..shape.len() as isize).collect();
        draw.rng.shuffle(&mut axes);
        Case::new([draw.tensor(&shape)], move |x| x[0].permute(&axes)).order(2).exact()
    })]
}
