//! Many threads and many ops.

use fastrand::Rng;
use wspore::{Device, ErrorKind, Parameter, Result, Tensor};

use crate::device;

#[test]
fn eight_threads_get_right_results_while_a_ninth_alone_gets_its_errors() {
    fn shared<T: Send + Sync>() {}
    shared::<(Tensor, Device, Parameter, wspore::Error, wspore::Generator, wspore::optim::Optimizer)>();
    fn unwinds<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    unwinds::<(Device, Parameter)>();

    let device = &device();
    let count = move |thread: i32| -> Result<()> {
        let (mut x, swap) = (Tensor::new([2], [thread, -thread], device)?, Tensor::new([2], [1, 0], device)?);
        for pairs in 1..=5000 {
            x = if pairs % 10 == 0 { x.gather(&swap, 0)? } else { x.flip(0)? }.add(1)?;
            if pairs % 500 == 0 {
                assert_eq!(x.to_vec::<i32>()?, [pairs + thread, pairs - thread]);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..8).map(|thread| scope.spawn(move || count(thread).unwrap())).collect();
        let table = Tensor::full([3], 0, device).unwrap();
        for index in (3..).take_while(|&index| index < 10 || !workers.iter().all(|worker| worker.is_finished())) {
            let error = table.gather(&Tensor::full([], index, device).unwrap(), 0).unwrap().to_bytes().unwrap_err();
            assert!(
                error.kind() == ErrorKind::Index && error.message().starts_with(&format!("index {index} ")),
                "{error}"
            );
        }
    });
}

#[test]
fn two_hundred_thousand_ops_with_no_read_between_them_finish() -> Result<()> {
    let device = device();
    // Keeping some results alive makes new buffers, and so new bind groups, all the way.
    let (mut x, mut kept) = (Tensor::full([4], 0, &device)?, Vec::new());
    for step in 0..200_000 {
        x = (x + 1)?;
        kept.extend((step % 20 == 0).then(|| x.clone()));
    }
    assert_eq!((x.to_vec::<i32>()?, kept[5000].to_vec::<i32>()?), (vec![200_000; 4], vec![100_001; 4]));
    Ok(())
}

/// The process's resident bytes, where the system tells.
fn resident() -> Option<u64> {
    Some(4096 * std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse::<u64>().ok()?)
}

#[test]
fn a_hundred_thousand_ops_of_changing_shapes_leave_memory_flat() -> Result<()> {
    // Other tests would move the process's memory, so this one runs again in a process of its own.
    if std::env::var_os("WSPORE_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone.arg("changing_shapes_leave_memory_flat").env("WSPORE_ALONE", "1").output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return Ok(());
    }
    let (device, mut rng) = (device(), Rng::with_seed(1));
    let total = Parameter::new(Tensor::full([], 0, &device)?)?;
    let mut run = |rounds| -> Result<_> {
        for _ in 0..rounds {
            let (rows, columns) = (rng.usize(2..40), rng.usize(2..40));
            let x = Tensor::new([rows, columns], vec![1; rows * columns], &device)?;
            let picked = (x.transpose(0, 1)? * 2)?.gather(&Tensor::full([rng.usize(2..9)], 1, &device)?, 0)?;
            total.assign(&(total.value() + (picked - 1)?.flatten(0)?.max(..))?)?;
        }
        device.synchronize()?;
        Ok((device.counters(), resident()))
    };
    let (early, late) = (run(4000)?, run(10_000)?);
    assert_eq!((total.value().item::<i32>()?, late.0.live_bytes), (14_000, early.0.live_bytes));
    assert!(late.0.reserved_bytes <= early.0.reserved_bytes + (32 << 10), "{early:?} then {late:?}");
    assert!(early.1.zip(late.1).is_none_or(|(early, late)| late <= early + (16 << 20)), "{early:?} then {late:?}");
    Ok(())
}
