use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;

use wspore::data::{DataLoader, Dataset};
use wspore::{DType, Device, Error, ErrorKind, Result, Tensor};

fn counting(count: usize) -> Dataset<Tensor> {
    let host = Device::host();
    Dataset::from_fn(count, move |index| Tensor::full([], index as i32, &host))
}

fn batches(loader: &DataLoader<Tensor>, epoch: usize) -> Result<Vec<Vec<i32>>> {
    loader.epoch(epoch)?.map(|batch| batch?.to_vec()).collect()
}

fn all(dataset: Dataset<Tensor>, epoch: usize) -> Result<Vec<i32>> {
    Ok(batches(&dataset.batch(usize::MAX)?, epoch)?.concat())
}

fn sorted(mut samples: Vec<i32>) -> Vec<i32> {
    samples.sort();
    samples
}

#[test]
fn tensors_and_a_loader_give_the_same_batches_with_an_uneven_last_one() -> Result<()> {
    for dataset in [counting(7), Dataset::from_tensors(Tensor::arange(0, 7, 1, &Device::auto()?)?)?] {
        assert_eq!(batches(&dataset.clone().batch(3)?, 0)?, [&[0, 1, 2][..], &[3, 4, 5], &[6]]);
        assert_eq!(batches(&dataset.clone().batch(3)?.drop_last(true).prefetch(9), 0)?, [[0, 1, 2], [3, 4, 5]]);
        let mapped = dataset.map(|x| x * 10).shard(1, 2)?;
        assert_eq!((mapped.get(2)?.item::<i32>()?, mapped.get(3).unwrap_err().kind()), (50, ErrorKind::Index));
        assert_eq!(batches(&mapped.batch(2)?.map(|batch| batch.cumsum(0)), 0)?, [&[10, 40][..], &[50]]);
    }
    Ok(())
}

#[test]
fn each_seed_and_epoch_has_its_own_order_which_never_changes() -> Result<()> {
    let order = |seed, epoch| all(counting(10).shuffle(seed), epoch).unwrap();
    // Checkpoints in the middle of an epoch rely on this very order.
    assert_eq!(order(7, 3), [0, 9, 2, 3, 1, 5, 7, 8, 4, 6]);
    assert!(order(7, 3) != order(7, 4) && order(7, 3) != order(8, 3) && order(7, 4) != order(8, 3));

    let mut counts = std::collections::HashMap::new();
    for epoch in 0..600 {
        *counts.entry(all(counting(3).shuffle(0), epoch)?).or_insert(0) += 1;
    }
    assert!(counts.len() == 6 && counts.values().all(|count| (70..130).contains(count)), "{counts:?}");
    Ok(())
}

#[test]
fn splits_and_shards_neither_drop_nor_repeat_a_sample() -> Result<()> {
    let (first, second) = counting(11).split(0.3)?;
    assert_eq!((all(first, 0)?, second.len()), (vec![0, 1, 2], 8));
    let (train, test) = counting(11).shuffle(1).split(0.8)?;
    assert_ne!(sorted(all(test.clone(), 0)?), [9, 10]);
    for epoch in 0..3 {
        let shards = (0..4).map(|rank| all(train.clone().shard(rank, 4)?, epoch)).collect::<Result<Vec<_>>>()?;
        assert_eq!(Vec::from_iter(shards.iter().map(Vec::len)), [3, 2, 2, 2]);
        assert_eq!(sorted([shards.concat(), all(test.clone(), 0)?].concat()), Vec::from_iter(0..11));
    }
    assert!(counting(2).shard(2, 3)?.batch(1)?.is_empty());
    Ok(())
}

#[test]
fn augmentation_draws_by_epoch_and_batch_however_far_it_is_ahead() -> Result<()> {
    let noise = counting(4).batch(2)?.augment(5, |_, random| random.integers([2], 0..1 << 30, DType::I32));
    let drawn = batches(&noise, 1)?;
    assert_eq!(batches(&noise.clone().prefetch(2), 1)?, drawn);
    assert!(drawn[0] != drawn[1] && batches(&noise, 2)? != drawn);
    Ok(())
}

#[test]
fn a_loaders_error_or_panic_reaches_the_caller() -> Result<()> {
    let failing =
        |fail: fn() -> Result<Tensor>| counting(6).map(move |x| if x.item::<i32>()? == 3 { fail() } else { Ok(x) });
    for ahead in [0, 2] {
        let loader = failing(|| Err(Error::new(ErrorKind::Io, "photo", "cut short"))).batch(2)?.prefetch(ahead);
        let loaded: Vec<_> =
            loader.epoch(0)?.map(|batch| batch.map(drop).map_err(|error| format!("{error:?}"))).collect();
        assert_eq!(loaded, [Ok(()), Err("photo: cut short (Io)\nnote: in sample 3".into()), Ok(())]);
        let loader = failing(|| panic!("on purpose")).batch(2)?.prefetch(ahead);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| batches(&loader, 0))).is_err());
    }
    Ok(())
}

#[test]
fn prefetching_loads_unasked_but_only_so_far() -> Result<()> {
    let ((sender, loaded), count) = (channel(), Arc::new(AtomicUsize::new(0)));
    let counter = count.clone();
    let counted = counting(100).map(move |x| Ok((x, sender.send(counter.fetch_add(1, Ordering::Relaxed))).0));
    let ahead = counted.batch(1)?.prefetch(3).epoch(0)?;
    assert_eq!(Vec::from_iter(loaded.iter().take(3)), [0, 1, 2]);
    drop(ahead);
    assert_eq!(count.load(Ordering::Relaxed), 3);
    Ok(())
}

#[test]
fn bad_datasets_are_refused() -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &Device::host());
    for tensors in [vec![], vec![zeros(&[])?], vec![zeros(&[3])?, zeros(&[4])?]] {
        assert_eq!(Dataset::from_tensors(tensors).unwrap_err().kind(), ErrorKind::Shape);
    }
    let errors = [counting(3).batch(0).err(), counting(3).split(f64::NAN).err(), counting(3).shard(0, 0).err()];
    assert_eq!(errors.map(|error| error.map(|error| error.kind())), [Some(ErrorKind::Argument); 3]);
    assert_eq!(counting(usize::MAX).batch(1)?.epoch(0).err().map(|error| error.kind()), Some(ErrorKind::OutOfMemory));
    let ragged = Dataset::from_fn(2, move |index| zeros(&[index])).batch(2)?.epoch(0)?.next().unwrap();
    assert_eq!(
        ragged.unwrap_err().to_string(),
        "batch: sample 0 has f32[0] where sample 1 has f32[1]; pad or crop them to one shape"
    );
    Ok(())
}
