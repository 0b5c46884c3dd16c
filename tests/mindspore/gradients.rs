use wspore::nn::{Cell, Context, GradOperation, Linear};
use wspore::{Parameter, Result, Tensor};

use crate::{cell, in_both_modes};

type Pair = (Tensor, Tensor);

cell!(Product, |(x, y): Pair| -> Tensor { x * y });

cell!(Nested, |(x, y): Pair| -> (Tensor, Pair) {
    let z = (x * y)?;
    Ok((z.clone(), ((&z + x)?, (&z + y)?)))
});

struct PassesTuple {
    inner: Product,
}

wspore::module!(PassesTuple { inner });

impl Cell<Pair> for PassesTuple {
    type Output = Tensor;

    fn construct(&self, (x, y): &Pair) -> Result<Tensor> {
        self.inner.construct(&(x.clone(), y.clone()))
    }
}

struct AddsNested {
    inner: Nested,
}

wspore::module!(AddsNested { inner });

impl Cell<Pair> for AddsNested {
    type Output = Tensor;

    fn construct(&self, input: &Pair) -> Result<Tensor> {
        let (z, (with_x, with_y)) = self.inner.construct(input)?;
        z + with_x + with_y
    }
}

fn filled(value: f32, context: &Context) -> Tensor {
    Tensor::full([1, 1, 3, 3], value, context.device()).unwrap()
}

#[track_caller]
fn assert_filled(tensor: &Tensor, value: f32) {
    assert_eq!((tensor.shape(), tensor.to_vec::<f32>().unwrap()), (&[1, 1, 3, 3][..], vec![value; 9]));
}

/// Each call is `([x, y], [dx, dy])`. It runs with and without saving graphs.
fn check_gradients(cell: &impl Cell<Pair, Output: wspore::Tree>, calls: [([f32; 2], [f32; 2]); 2]) {
    in_both_modes(|context| {
        let folder = tempfile::tempdir().unwrap();
        for context in [context.clone(), context.clone().save_graphs(folder.path())] {
            let gradients = context.compile(GradOperation::all_inputs(cell));
            for ([x, y], [dx, dy]) in calls {
                let got = gradients.call((filled(x, &context), filled(y, &context))).unwrap();
                assert_filled(&got.0, dx);
                assert_filled(&got.1, dy);
            }
        }
        let saved = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(
            saved("GradOperation-0.txt").contains("mul(%") && saved("GradOperation-0.txt").contains("f32[1, 1, 3, 3]")
        );
        assert!(saved("GradOperation-0.dot").starts_with("digraph {"));
    });
}

#[test]
fn a_tuple_passes_to_an_inner_cell() {
    check_gradients(&PassesTuple { inner: Product }, [([2.0, 3.0], [3.0, 2.0]), ([5.0, 7.0], [7.0, 5.0])]);
}

#[test]
fn a_nested_tuple_returns_from_an_inner_cell() {
    check_gradients(&AddsNested { inner: Nested }, [([2.0, 3.0], [10.0, 7.0]), ([5.0, 7.0], [22.0, 16.0])]);
}

#[test]
fn several_outputs_are_each_seeded_with_ones() {
    check_gradients(&Nested, [([2.0, 3.0], [10.0, 7.0]), ([5.0, 7.0], [22.0, 16.0])]);
}

#[test]
fn an_unused_input_gets_zeros() {
    cell!(Square, |(x, _): Pair| -> Tensor { x * x });
    check_gradients(&Square, [([2.0, 3.0], [4.0, 0.0]), ([5.0, 7.0], [10.0, 0.0])]);
}

#[test]
fn the_first_input_takes_given_output_gradients() {
    in_both_modes(|context| {
        let plain = context.compile(GradOperation::first_input(Product));
        let seeded = context.compile(GradOperation::first_input(Nested).with_output_gradients());
        for y in [3.0, 4.0] {
            let input = (filled(2.0, context), filled(y, context));
            assert_filled(&plain.call(input.clone()).unwrap(), y);
            let seeds = (filled(1.0, context), (filled(10.0, context), filled(y, context)));
            assert_filled(&seeded.call((input, seeds)).unwrap(), y + 10.0 * (y + 1.0) + y * y);
        }
    });
}

#[test]
fn parameters_get_gradients_with_or_without_the_inputs() {
    in_both_modes(|context| {
        let row = |values: [f32; 2]| Tensor::new([1, 2], values, context.device()).unwrap();
        let net = Linear::from_parameters(Parameter::new(row([2.0, 3.0])).unwrap(), None);
        let alone = context.compile(GradOperation::parameters(&net));
        let both = context.compile(GradOperation::inputs_and_parameters(&net));
        for x in [[1.0, 5.0], [7.0, 9.0]] {
            let (dx, gradients) = both.call(row(x)).unwrap();
            assert_eq!(dx.to_vec::<f32>().unwrap(), [2.0, 3.0]);
            for gradients in [gradients, alone.call(row(x)).unwrap()] {
                assert_eq!(gradients.get(&net.weight).unwrap().to_vec::<f32>().unwrap(), x);
            }
        }
    });
}

#[test]
fn a_grad_operation_of_a_grad_operation_is_the_second_derivative() {
    cell!(Cube, |x: Tensor| -> Tensor { x * x * x });
    in_both_modes(|context| {
        let second = context.compile(GradOperation::first_input(GradOperation::first_input(Cube)));
        for x in [2.0, 5.0] {
            assert_filled(&second.call(filled(x, context)).unwrap(), 6.0 * x);
        }
    });
}
