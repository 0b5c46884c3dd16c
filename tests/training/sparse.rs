//! Steps that move only some rows of a table, and the sampled loss that reads only some.

use wspore::nn::loss::{self, Reduction, SampledSoftmaxOptions};
use wspore::nn::{Gradients, Module};
use wspore::optim::{Adam, Ftrl, Optimizer, ProximalAdagrad, RowGradient, Rule, Sgd};
use wspore::{Candidates, DType, Device, ErrorKind, Parameter, Result, Tensor, jit, tensor};

use crate::{MODES, assert_close, numbers};

const TABLE: [[f32; 2]; 4] = [[0.5, -1.0], [2.0, 0.25], [-0.75, 1.5], [1.0, 1.0]];
const STEPS: [([i32; 3], [[f32; 2]; 3]); 2] =
    [([2, 0, 2], [[1.0, -2.0], [0.5, 3.0], [0.25, -1.0]]), ([1, 2, 1], [[-2.0, 0.125], [1.0, 1.0], [-1.0, 0.25]])];

fn step_rows(optimizer: &Optimizer, table: &Parameter, ids: &Tensor, rows: &Tensor) -> Result<()> {
    optimizer.sparse_step(&Gradients::default(), &[RowGradient::new(table, ids, rows)?])
}

/// Holds the table after [`STEPS`] to `want`, eagerly and replayed.
fn check_steps(rule: impl Rule + Copy + 'static, want: &[f64]) -> Result<()> {
    let device = Device::auto()?;
    for mode in MODES {
        let table = Parameter::new(tensor!(TABLE, &device)?)?;
        let optimizer = Optimizer::new(&table, rule)?;
        let step =
            jit(|(ids, rows): (Tensor, Tensor)| step_rows(&optimizer, &table, &ids, &rows)).mode(mode).strict(true);
        for (ids, rows) in STEPS {
            step.call((tensor!(ids, &device)?, tensor!(rows, &device)?))?;
        }
        assert_close(&numbers(&table.value()), want, 1e-5);
    }
    Ok(())
}

#[test]
fn sparse_ftrl_matches_mindspore() -> Result<()> {
    // From SparseApplyFtrl on the CPU, given the sum of the rows that share an index.
    let want = [0.0, -1.209_320_9, 2.035_983_6, 0.0, -0.983_448, 1.476_796_7, 1.0, 1.0];
    check_steps(Ftrl::new(0.5).l1(0.5).l2(0.25), &want)
}

#[test]
fn sparse_proximal_adagrad_follows_the_formula_of_mindspore() -> Result<()> {
    let (mut table, mut sums) = (Vec::from_iter(TABLE.concat().into_iter().map(f64::from)), [0.1; 8]);
    for (ids, rows) in STEPS {
        for at in (0..8).filter(|at| ids.contains(&(*at as i32 / 2))) {
            let own = ids.iter().zip(rows).filter(|(id, _)| **id as usize == at / 2);
            let gradient: f64 = own.map(|(_, row)| f64::from(row[at % 2])).sum();
            sums[at] += gradient * gradient;
            let rate = 0.5 / f64::sqrt(sums[at]);
            let moved = table[at] - rate * gradient;
            table[at] = moved.signum() * (moved.abs() - rate * 0.5).max(0.0) / (1.0 + rate * 0.25);
        }
    }
    check_steps(ProximalAdagrad::new(0.5).l1(0.5).l2(0.25), &table)
}

#[test]
fn one_step_takes_dense_gradients_and_rows_and_keeps_what_a_16_bit_table_rounds_away() -> Result<()> {
    let device = Device::auto()?;
    let net = vec![Parameter::new(Tensor::ones([3], DType::BF16, &device)?)?, Parameter::new(tensor!(1f32, &device)?)?];
    let optimizer = Optimizer::new(&net, Sgd::new(1.0 / 1024.0).weight_decay(0.0))?;
    let rows = [RowGradient::new(&net[0], &tensor!([[2u8]], &device)?, &tensor!([[1f32]], &device)?)?];
    for _ in 0..4 {
        optimizer.sparse_step(&net.value_and_grad(|net| net[1].value() * 256.0)?.1, &rows)?;
    }
    assert_eq!((numbers(&net[0].value()), numbers(&net[1].value())), (vec![1.0, 1.0, 255.0 / 256.0], vec![0.0]));
    assert_eq!(numbers(&optimizer.steps()), [4.0]);
    let dense = net.value_and_grad(|net| net[0].value().sum(..))?.1;
    assert!(optimizer.sparse_step(&dense, &rows).unwrap_err().message().contains("two gradients"));
    Ok(())
}

#[test]
fn a_later_step_neither_copies_nor_walks_the_table() -> Result<()> {
    const ROWS: usize = 1 << 16;
    let device = Device::auto()?;
    if !device.wgpu().is_some_and(|(raw, _)| raw.features().contains(wspore::wgpu::Features::TIMESTAMP_QUERY)) {
        return Ok(());
    }
    for mode in MODES {
        let table = Parameter::new(Tensor::new([ROWS, 2], vec![1f32; 2 * ROWS], &device)?)?;
        let optimizer = Optimizer::new(&table, Adam::new(0.5))?;
        let step = jit(|ids: Tensor| {
            let rows = table.value().gather(&ids, 0)?;
            step_rows(&optimizer, &table, &ids, &rows)
        });
        let step = step.mode(mode);
        let ids = tensor!([7, 60_000, 7], &device)?;
        (0..2).try_for_each(|_| step.call(ids.clone()))?;
        let before = device.counters().live_bytes;
        let (_, profile) = device.profile(|| step.call(ids.clone()))?;
        assert!(profile.peak_bytes() < before + ROWS as u64, "{profile}");
        let mut large = profile.kernels().iter().filter(|kernel| kernel.bytes >= ROWS as u64);
        assert!(large.all(|kernel| ["gather_elements", "put_rows"].contains(&&*kernel.name)), "{profile}");
    }
    Ok(())
}

#[test]
fn rows_that_are_not_the_tables_are_errors_and_none_move_nothing() -> Result<()> {
    let device = Device::auto()?;
    let table = Parameter::new(tensor!(TABLE, &device)?)?;
    let (optimizer, row) = (Optimizer::new(&table, Sgd::new(1.0))?, tensor!([[1f32, 1.0]], &device)?);
    let kind = |ids: Tensor| {
        step_rows(&optimizer, &table, &ids, &row).and_then(|()| table.value().to_bytes()).unwrap_err().kind()
    };
    step_rows(&optimizer, &table, &Tensor::zeros([0], DType::I32, &device)?, &row.narrow(..0, 0)?)?;
    assert_eq!(table.value().to_vec::<f32>()?, TABLE.concat());
    assert_eq!(kind(tensor!([0, 1], &device)?), ErrorKind::Shape);
    assert_eq!(kind(tensor!([0f32], &device)?), ErrorKind::DType);
    assert_eq!(kind(tensor!([4], &device)?), ErrorKind::Index);
    Ok(())
}

#[test]
fn sampled_softmax_follows_the_formula_of_mindspore() -> Result<()> {
    let device = Device::auto()?;
    let (features, bias, counts) = ([[1f32, -2.0], [0.5, 1.5]], [0.5f32, -0.5, 0.0, 1.0], [0.75f32, 0.5, 0.375, 0.25]);
    let (labels, drawn) = ([[1, 0], [2, 2]], [3, 1]);
    let (x, weight, counted) = (tensor!(features, &device)?, tensor!(TABLE, &device)?, tensor!(counts, &device)?);
    let (targets, classes) = (tensor!(labels, &device)?, tensor!(drawn, &device)?);
    let candidates =
        Candidates { expected: counted.gather(&classes, 0)?, true_expected: counted.gather(&targets, 0)?, classes };
    for masks_hits in [false, true] {
        let want = features.into_iter().zip(labels).map(|(x, labels)| {
            let logit = |class: i32| {
                let class = class as usize;
                f64::from(x[0] * TABLE[class][0] + x[1] * TABLE[class][1] + bias[class] - counts[class].ln())
            };
            let others = drawn.into_iter().filter(|class| !(masks_hits && labels.contains(class)));
            let total: f64 = labels.into_iter().chain(others).map(|class| logit(class).exp()).sum();
            total.ln() - labels.into_iter().map(logit).sum::<f64>() / 2.0
        });
        let options = SampledSoftmaxOptions::from(Reduction::None).mask_hits(masks_hits);
        let got = loss::sampled_softmax(&x, &weight, Some(&tensor!(bias, &device)?), &targets, &candidates, options)?;
        assert_close(&numbers(&got), &Vec::from_iter(want), 1e-5);
    }
    let kind = |weight: &Tensor, labels: &Tensor| {
        let loss = loss::sampled_softmax(&x, weight, None, labels, &candidates, Reduction::Mean);
        loss.and_then(|loss| loss.item::<f32>()).unwrap_err().kind()
    };
    assert_eq!(kind(&weight.narrow(..3, 0)?, &targets), ErrorKind::Index);
    assert_eq!(kind(&weight.narrow(..1, 1)?, &targets), ErrorKind::Shape);
    assert_eq!(kind(&weight, &targets.at(0, 1)?), ErrorKind::Shape);
    Ok(())
}
