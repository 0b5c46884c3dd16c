//! Gathers, scatters, scans and sorts: bad indices, stated sizes, determinism and sizes that take several passes.

use wspore::{Combine, DType, Device, DeviceOptions, ErrorKind, Order, Result, Tensor, Tiles, Unique, f16, grad, jit};

use crate::{device, has_adapter};

/// A device for each family of kernels.
fn both_tilings() -> [Device; 2] {
    [Tiles::Software, Tiles::Hardware]
        .map(|tiles| Device::new(DeviceOptions::default().tiles(tiles)).expect("it opens"))
}

fn vector<T: wspore::Element>(elements: &[T], device: &Device) -> Result<Tensor> {
    Tensor::new([elements.len()], elements, device)
}

fn random(count: usize, below: i32) -> Vec<i32> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| rng.i32(0..below)).collect()
}

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn a_bad_index_is_named_and_fails_only_what_depends_on_it() -> Result<()> {
    let device = device();
    let x = Tensor::new([2, 2], [1, 2, 3, 4], &device)?;
    let bad = x.gather_nd(&Tensor::new([1, 2], [0, 2], &device)?)?;
    let message = bad.add(1)?.to_vec::<i32>().unwrap_err().to_string();
    assert_eq!(message, "gather_nd: index 2 is out of range for axis 1 of size 2");
    assert_eq!(x.gather(&vector(&[-2i8], &device)?, 1)?.to_vec::<i32>()?, [1, 3]);
    let message = x.gather(&vector(&[u64::MAX], &device)?, 0)?.to_bytes().unwrap_err().to_string();
    assert_eq!(message, format!("gather: index {} is out of range for axis 0 of size 2", u64::MAX));
    Ok(())
}

#[test]
fn a_bad_index_fails_an_empty_result_and_a_gradient() -> Result<()> {
    let device = device();
    let past = vector(&[3], &device)?;
    assert_eq!(kind(Tensor::full([3, 0], 1f32, &device)?.gather(&past, 0)?.to_bytes()), Some(ErrorKind::Index));
    let slope = grad(|x: Tensor| x.gather(&past, 0))(Tensor::full([3], 1f32, &device)?)?;
    assert_eq!(kind(slope.to_bytes()), Some(ErrorKind::Index));
    Ok(())
}

#[test]
fn ids_are_never_negative() -> Result<()> {
    let x = vector(&[-1], &device())?;
    assert_eq!(kind(x.segment_sum(&x, 2)?.to_bytes()), Some(ErrorKind::Index));
    assert_eq!(kind(x.dynamic_partition(&x, 2)), Some(ErrorKind::Index));
    assert_eq!(kind(Tensor::dynamic_stitch_sized(&[&x], &[&x], 2)?.to_bytes()), Some(ErrorKind::Index));
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_name_the_op() -> Result<()> {
    use ErrorKind::{Argument, DType, Limit, Shape};
    let device = device();
    let (x, ids, scalar) = (vector(&[1f32, 2.0], &device)?, vector(&[0, 1], &device)?, Tensor::full([], 0, &device)?);
    let (mask, deep) = (vector(&[true, false], &device)?, Tensor::full([1; 8], 0, &device)?);
    let none: [Tensor; 0] = [];
    let failures = [
        ("gather", Argument, x.gather(&ids, isize::MIN).err()),
        ("gather", DType, x.gather(&mask, 0).err()),
        ("gather", Limit, deep.gather(&deep, 0).err()),
        ("gather_nd", Shape, x.gather_nd(&scalar).err()),
        ("gather_nd", Argument, x.gather_nd_batched(&ids, usize::MAX).err()),
        ("gather_elements", Shape, x.gather_elements(&deep, 0).err()),
        ("scatter_elements", DType, x.scatter_elements(&ids, &ids, 0, Combine::Replace).err()),
        ("scatter_elements", DType, mask.scatter_elements(&ids, &mask, 0, Combine::Add).err()),
        ("segment_sum", Limit, x.segment_sum(&ids, usize::MAX).err()),
        ("dynamic_stitch", Argument, Tensor::dynamic_stitch(&none, &none).err()),
        ("dynamic_stitch", Argument, Tensor::dynamic_stitch(&[&ids], &none).err()),
        ("dynamic_stitch", Limit, Tensor::dynamic_stitch_sized(&[&ids], &[&x], usize::MAX).err()),
        ("dynamic_partition", Argument, x.dynamic_partition(&ids, 0).err()),
        ("dynamic_partition", Limit, x.dynamic_partition(&ids, usize::MAX).err()),
        ("dynamic_partition", Limit, x.dynamic_partition_sized(&ids, [usize::MAX; 2]).err()),
        ("masked_select", DType, x.masked_select(&ids).err()),
        ("masked_select", Limit, x.masked_select_sized(&mask, usize::MAX).err()),
        ("nonzero", Limit, x.nonzero_sized(usize::MAX).err()),
        ("unique", Limit, x.unique_sized(usize::MAX).err()),
        ("unique", DType, vector(&[1f64], &device)?.unique().err()),
        ("sort", Argument, scalar.sort(0, Order::Ascending).err()),
        ("top_k", Argument, x.top_k(usize::MAX, 0).err()),
        ("cumsum", DType, mask.cumsum(0).err()),
    ];
    for (op, kind, error) in failures {
        assert_eq!(error.as_ref().map(|error| (error.op(), error.kind())), Some((op, kind)), "{error:?}");
    }
    Ok(())
}

#[test]
fn more_results_than_the_stated_size_are_a_bad_index_and_the_count_says_how_many() -> Result<()> {
    let x = vector(&[1, 0, 2, 2], &device())?;
    let (found, count) = x.nonzero_sized(2)?;
    assert_eq!(found.to_bytes().unwrap_err().to_string(), "nonzero: 3 results do not fit the stated size of 2");
    assert_eq!(count.item::<i32>()?, 3);
    assert_eq!(kind(x.masked_select_sized(&x.gt(0)?, 0)?.0.to_bytes()), Some(ErrorKind::Index));
    let (Unique { values, counts, .. }, _) = x.unique_sized(2)?;
    assert_eq!([values, counts].map(|result| kind(result.to_bytes())), [Some(ErrorKind::Index); 2]);
    let (parts, counts) = x.dynamic_partition_sized(&x, [0, 1, 2])?;
    assert_eq!((kind(parts[0].to_bytes()), counts.to_vec::<i32>()?), (Some(ErrorKind::Index), vec![1, 1, 2]));
    Ok(())
}

#[test]
fn the_sized_forms_replay_on_other_values() -> Result<()> {
    let device = device();
    let compiled = jit(|x: Tensor| {
        Ok(vec![
            x.nonzero_sized(3)?.0,
            x.masked_select_sized(&x.gt(0)?, 3)?.0,
            x.unique_sized(3)?.0.counts,
            x.dynamic_partition_sized(&x, [3; 3])?.0.remove(2),
            Tensor::dynamic_stitch_sized(&[&x], &[x.add(10)?], 3)?,
        ])
    });
    compiled.call(vector(&[1, 1, 1], &device)?)?;
    let results = compiled.call(vector(&[2, 0, 2], &device)?)?;
    let results = results.iter().map(Tensor::to_vec::<i32>).collect::<Result<Vec<_>>>()?;
    assert_eq!(results, [[0, 2, 0], [2, 2, 0], [1, 2, 0], [2, 2, 0], [10, 0, 12]]);
    assert_eq!(device.counters().replays, 1);
    Ok(())
}

#[test]
fn each_tie_in_a_scatter_of_maxima_halves_the_gradient_before_it() -> Result<()> {
    let device = device();
    let at = vector(&[0, 0, 0, 1, 1, 1], &device)?;
    let arguments = (vector(&[5f32, 0.0, 9.0], &device)?, vector(&[5f32, 1.0, 5.0, 7.0, 7.0, 7.0], &device)?);
    let (dx, du) = grad(|(x, u): (Tensor, Tensor)| x.scatter_elements(&at, &u, 0, Combine::Max))(arguments)?;
    assert_eq!(dx.to_vec::<f32>()?, [0.25, 0.0, 1.0]);
    assert_eq!(du.to_vec::<f32>()?, [0.25, 0.0, 0.5, 0.25, 0.25, 0.5]);
    Ok(())
}

#[test]
fn scatter_add_gives_the_same_bits_every_time() -> Result<()> {
    for device in both_tilings() {
        let ids = vector(&random(20_000, 7), &device)?;
        let values: Vec<_> = random(80_000, 1 << 20).iter().map(|&value| 1.0 / (value as f32 - 0.5)).collect();
        let x = Tensor::new([20_000, 4], values, &device)?;
        let first = x.segment_sum(&ids, 7)?.to_bytes()?;
        for _ in 0..3 {
            assert_eq!(x.segment_sum(&ids, 7)?.to_bytes()?, first);
        }
    }
    Ok(())
}

#[test]
fn scatter_add_accumulates_half_floats_wide() -> Result<()> {
    let device = device();
    let sums = Tensor::full([10_000], f16::ONE, &device)?.segment_sum(&Tensor::full([10_000], 0, &device)?, 1)?;
    assert_eq!(sums.cast(DType::F32)?.item::<f32>()?, 10_000.0);
    Ok(())
}

#[test]
fn scatter_add_is_complete_when_a_few_rows_take_most_updates() -> Result<()> {
    const COUNT: usize = 150_001;
    let ids: Vec<_> = random(COUNT, 3000).iter().map(|&id| if id < 300 { id } else { id % 2 * 70_000 }).collect();
    let values = random(2 * COUNT, i32::MAX);
    let mut sums = vec![0i32; 2 * 70_001];
    for (at, &value) in values.iter().enumerate() {
        let sum = &mut sums[at / COUNT * 70_001 + ids[at % COUNT] as usize];
        *sum = sum.wrapping_add(value);
    }
    for device in both_tilings() {
        let x = Tensor::new([2, COUNT], &values, &device)?.permute([1, 0])?;
        assert!(x.segment_sum(&vector(&ids, &device)?, 70_001)?.permute([1, 0])?.to_vec::<i32>()? == sums);
    }
    Ok(())
}

#[test]
fn rows_of_whole_cache_lines_are_summed_in_blocks() -> Result<()> {
    let (ids, values) = (random(3000, 3), random(3000 * 48, 1000));
    let mut sums = vec![0; 4 * 48];
    values.iter().enumerate().for_each(|(at, value)| sums[ids[at / 48] as usize * 48 + at % 48] += value);
    for device in both_tilings() {
        let x = Tensor::new([3000, 48], &values, &device)?;
        assert_eq!(x.segment_sum(&vector(&ids, &device)?, 4)?.to_vec::<i32>()?, sums);
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_gather_along_an_inner_axis_counts_every_repeat() -> Result<()> {
    let device = device();
    let (ids, weights) = (Tensor::full([5000], 1, &device)?, Tensor::new([2, 1], [1f32, 2.0], &device)?);
    let slope = grad(|x: Tensor| x.gather(&ids, 1)? * &weights)(Tensor::full([2, 2], 0f32, &device)?)?;
    assert_eq!(slope.to_vec::<f32>()?, [0.0, 5000.0, 0.0, 10_000.0]);
    Ok(())
}

#[test]
fn a_small_embedding_takes_five_dispatches_both_ways_and_another_size_no_pipeline() -> Result<()> {
    let device = device();
    let run = |tokens: usize, rows: usize| {
        let (table, ids) = (Tensor::full([rows, 8], 1f32, &device)?, vector(&random(tokens, 50), &device)?);
        let seed = Tensor::full([tokens, 8], 1f32, &device)?;
        let before = device.counters();
        wspore::vjp(|table: Tensor| table.gather(&ids, 0), table)?.1.call(&seed)?.to_bytes()?;
        let after = device.counters();
        Ok((after.dispatches - before.dispatches, after.pipelines - before.pipelines))
    };
    run(512, 100)?;
    let measured: Result<_> = run(301, 77);
    assert_eq!(measured?, (if has_adapter(&device) { 5 } else { 0 }, 0));
    Ok(())
}

#[test]
fn sorting_is_stable_for_one_long_row_and_for_many_short_ones() -> Result<()> {
    for (rows, length) in [(1, 100_003), (70_000, 3), (300, 60), (40, 300)] {
        let values: Vec<_> = random(rows * length, 5000).iter().map(|&value| (value - 2500) as f32 / 3.0).collect();
        let order = values.chunks(length).flat_map(|row| {
            let mut order: Vec<_> = (0..length as i32).collect();
            order.sort_by(|&a, &b| row[b as usize].total_cmp(&row[a as usize]));
            order
        });
        let order: Vec<_> = order.collect();
        for device in both_tilings() {
            let (_, positions) = Tensor::new([rows, length], &values, &device)?.sort(1, Order::Descending)?;
            assert!(positions.to_vec::<i32>()? == order, "{rows} rows of {length}");
        }
    }
    Ok(())
}

#[test]
fn sorting_ties_the_zeros_and_puts_any_nan_last() -> Result<()> {
    let x = vector(&[0.0, -f32::NAN, -0.0, f32::INFINITY, f32::NAN, -1.0], &device())?;
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        assert_eq!(x.cast(dtype)?.sort(0, Order::Ascending)?.1.to_vec::<i32>()?, [5, 0, 2, 3, 1, 4]);
    }
    Ok(())
}
