//! Gathers, scatters, scans and sorts: bad indices, stated sizes, determinism and sizes that take several passes.

use wspore::{BagMode, BagOptions, SearchSide};
use wspore::{Combine, DType, Device, DeviceOptions, ErrorKind, Order, Result, Tensor, Tiles, Unique, f16, grad, jit};

use crate::{assert_refused, device, has_adapter};

/// A device for each family of kernels.
pub fn both_tilings() -> [Device; 2] {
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

#[test]
fn millions_of_equal_ids_are_all_counted() -> Result<()> {
    for device in both_tilings() {
        // The first bin is counted in a workgroup's own memory, and the last is not.
        let ids = vector(&[0, 4999], &device)?.unsqueeze(1)?.broadcast_to([2, 1_000_001])?;
        let counts = ids.bincount(5000)?.to_vec::<i32>()?;
        assert_eq!((counts[0], counts[4999], counts.iter().sum()), (1_000_001, 1_000_001, 2_000_002));
    }
    Ok(())
}

#[test]
fn a_histogram_puts_the_neighbours_of_each_edge_on_their_own_sides() -> Result<()> {
    let device = device();
    for (bins, low, high) in [(10, 0.0, 1.0), (997, -0.3, 0.9), (7, 1e6, 1e6 + 1.0), (6, f32::MIN, f32::MAX)] {
        let edge = |k| (f64::from(low) + (f64::from(high) - f64::from(low)) * f64::from(k) / f64::from(bins)) as f32;
        // Zero's neighbours are too small for the reference, in f64, to tell from it.
        let edges = (0..=bins).map(edge).filter(|&x| x != 0.0);
        let x = Vec::from_iter(edges.flat_map(|x| [x.next_down(), x, x.next_up()]));
        let counts = |device| vector(&x, device)?.histogram(bins as usize, low..=high)?.to_vec::<i32>();
        assert_eq!(counts(&device)?, counts(&Device::host())?, "{bins} bins of {low}..={high}");
    }
    Ok(())
}

#[test]
fn one_huge_segment_shares_the_gradient_of_its_maximum_evenly() -> Result<()> {
    const COUNT: usize = 1 << 17;
    let device = device();
    let (x, ids) = (vector(&[-1f32, -3.0], &device)?.tile([COUNT / 2])?, Tensor::full([COUNT], 1, &device)?);
    assert_eq!(x.segment_max(&ids, 2)?.to_vec::<f32>()?, [f32::MIN, -1.0]);
    let slopes = grad(|x: Tensor| x.segment_max(&ids, 2))(x)?.to_vec::<f32>()?;
    assert!(slopes.chunks(2).all(|pair| pair == [2.0 / COUNT as f32, 0.0]));
    Ok(())
}

#[test]
fn only_the_zero_of_a_huge_product_gets_gradient() -> Result<()> {
    const COUNT: usize = 1 << 17;
    let device = device();
    let (base, rows) = (vector(&[3f32, 5.0], &device)?, Tensor::full([COUNT], 0, &device)?);
    let updates = vector(&[2f32, 0.5], &device)?.tile([COUNT / 2])?.slice_assign(70_000..70_001, 0.0)?;
    let product = |(base, updates): (Tensor, Tensor)| base.scatter_elements(&rows, &updates, 0, Combine::Mul);
    let (of_base, of_updates) = grad(product)((base, updates))?;
    assert_eq!(of_base.to_vec::<f32>()?, [0.0, 1.0]);
    let slopes = of_updates.to_vec::<f32>()?;
    assert_eq!((slopes[70_000], slopes.iter().filter(|&&slope| slope != 0.0).count()), (1.5, 1));
    Ok(())
}

#[test]
fn one_huge_bag_never_holds_the_rows_that_it_looks_up() -> Result<()> {
    const COUNT: usize = 1 << 17;
    const WIDTH: usize = 64;
    let device = device();
    let table = vector(&[9f32, -2.0], &device)?.unsqueeze(1)?.tile([1, WIDTH])?;
    let (indices, offsets) = (Tensor::full([COUNT], 1, &device)?, vector(&[0, 0], &device)?);
    for (mode, factor) in [(BagMode::Sum, COUNT as f32), (BagMode::Mean, 1.0), (BagMode::Max, 1.0)] {
        let pool = |table: Tensor| table.embedding_bag(&indices, &offsets, mode);
        assert_eq!(pool(table.clone())?.to_vec::<f32>()?, [[0.0; WIDTH], [-2.0 * factor; WIDTH]].concat());
        assert_eq!(grad(pool)(table.clone())?.to_vec::<f32>()?, [[0.0; WIDTH], [factor; WIDTH]].concat());
    }
    assert!(device.counters().peak_bytes < (COUNT * WIDTH) as u64, "{:?}", device.counters());
    Ok(())
}

#[test]
fn the_weights_of_a_bag_get_the_gradient_of_rows_past_the_loop_cap() -> Result<()> {
    let device = device();
    let (table, first) = (Tensor::full([1, 70_001], 1f32, &device)?, vector(&[0], &device)?);
    let pool = |weights: Tensor| table.embedding_bag(&first, &first, BagOptions::from(BagMode::Sum).weights(&weights));
    assert_eq!(grad(pool)(vector(&[2f32], &device)?)?.item::<f32>()?, 70_001.0);
    Ok(())
}

#[test]
fn the_first_of_equal_rows_in_a_bag_gets_the_gradient_of_the_maximum() -> Result<()> {
    let device = device();
    let (indices, offsets) = (vector(&[2, 1, 0], &device)?, vector(&[0], &device)?);
    let table = Tensor::new([3, 1], [7f32, 7.0, 1.0], &device)?;
    let slopes = grad(|table: Tensor| table.embedding_bag(&indices, &offsets, BagMode::Max))(table)?;
    assert_eq!(slopes.to_vec::<f32>()?, [0.0, 1.0, 0.0]);
    Ok(())
}

#[test]
fn bad_offsets_are_errors_when_a_bag_or_its_gradient_is_read() -> Result<()> {
    use ErrorKind::{Argument, Index};
    for device in [device(), Device::host()] {
        let (table, indices) = (Tensor::full([2, 1], 1f32, &device)?, vector(&[0, 1, 0], &device)?);
        let bad = [([1, 1, 2], Argument, "offset 0"), ([0, 2, 1], Argument, "offset 2"), ([0, 1, 4], Index, "index 4")];
        for (offsets, kind, reason) in bad {
            let pool = |table: Tensor| table.embedding_bag(&indices, &vector(&offsets, &device)?, BagMode::Sum);
            assert_refused(pool(table.clone())?.to_vec::<f32>(), kind, "embedding_bag", reason);
            assert_refused(grad(pool)(table.clone())?.to_vec::<f32>(), kind, "embedding_bag", reason);
        }
    }
    Ok(())
}

#[test]
fn no_bags_no_indices_and_no_columns_give_empty_results_or_zeros() -> Result<()> {
    let device = device();
    for [rows, width, entries, bags] in [[2, 3, 4, 0], [2, 3, 0, 2], [2, 0, 4, 2], [0, 3, 0, 1]] {
        let [indices, offsets] = [entries, bags].map(|count| Tensor::full([count], 0, &device).expect("it is small"));
        for mode in [BagMode::Mean, BagMode::Max] {
            let pool = |table: Tensor| table.embedding_bag(&indices, &offsets, mode);
            let table = Tensor::full([rows, width], 1f32, &device)?;
            assert_eq!(pool(table.clone())?.to_vec::<f32>()?, vec![0.0; bags * width]);
            assert_eq!(grad(pool)(table)?.to_vec::<f32>()?, vec![0.0; rows * width]);
        }
    }
    Ok(())
}

#[test]
fn a_median_over_several_axes_counts_through_them() -> Result<()> {
    let x = Tensor::new([2, 2, 2], [5, 1, 0, 0, 7, 3, 0, 9], &device())?;
    let (values, positions) = x.median([0, 2])?;
    assert_eq!((values.to_vec::<i32>()?, positions.to_vec::<i32>()?), (vec![3, 0], vec![3, 1]));
    Ok(())
}

#[test]
fn bad_arguments_of_counts_bags_and_searches_are_errors_that_name_the_op() -> Result<()> {
    use ErrorKind::{Argument, Limit, Shape};
    let host = Device::host();
    let (ids, x) = (vector(&[0, 1], &host)?, Tensor::full([2, 2], 1f32, &host)?);
    let (sum, flags) = (BagOptions::from(BagMode::Sum), ids.cast(DType::Bool)?);
    let failures = [
        ("bincount", Limit, ids.bincount(usize::MAX)),
        ("histogram", Limit, x.histogram(usize::MAX, 0.0..=1.0)),
        ("histogram", Argument, x.histogram(2, 0.0..=f32::NAN)),
        ("histogram", Argument, x.histogram(2, f32::NEG_INFINITY..=0.0)),
        ("histogram", ErrorKind::DType, ids.histogram(2, 0.0..=1.0)),
        ("segment_max", Limit, x.segment_max(&ids, usize::MAX)),
        ("segment_min", ErrorKind::DType, x.cast(DType::F64)?.segment_min(&ids, 2)),
        ("scatter_elements", ErrorKind::DType, flags.scatter_elements(&ids, &flags, 0, Combine::Mul)),
        ("searchsorted", Shape, ids.sum(..)?.searchsorted(&ids, SearchSide::Left)),
        ("median", Argument, x.median([0, -2]).map(|both| both.0)),
        ("reverse_sequence", Argument, x.reverse_sequence(&ids, 0, -2)),
        ("reverse_sequence", ErrorKind::DType, x.reverse_sequence(&x.at(0, 0)?, 0, 1)),
        ("embedding_bag", Shape, x.embedding_bag(&ids.unsqueeze(0)?, &ids, BagMode::Sum)),
        ("embedding_bag", Shape, x.embedding_bag(&ids, &ids, sum.clone().weights(&x))),
        ("embedding_bag", ErrorKind::DType, x.embedding_bag(&ids, &ids, sum.clone().weights(&ids))),
        ("embedding_bag", ErrorKind::DType, x.cast(DType::I32)?.embedding_bag(&ids, &ids, BagMode::Sum)),
        ("embedding_bag", Argument, x.embedding_bag(&ids, &ids, sum.padding_index(usize::MAX))),
    ];
    for (op, kind, result) in failures {
        assert_refused(result, kind, op, "");
    }
    Ok(())
}
