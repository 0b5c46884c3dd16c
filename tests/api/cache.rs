//! The key-value cache, against attention with an explicit mask on the host.

use std::ops::Range;

use wspore::nn::{KvCache, MultiheadAttention};
use wspore::{AttentionOptions, DType, Device, ErrorKind, Generator, Result, RotaryOptions, Tensor, grad, jit};

use crate::{device, has_adapter};

const WIDTH: usize = 8;

/// Queries of four heads, and keys and values of two, for one sequence.
fn sequence(seed: u64, tokens: usize, device: &Device) -> Result<[Tensor; 3]> {
    let random = Generator::new(seed, device)?;
    let draw = |heads| random.normal([1, heads, tokens, WIDTH], 0.0, 1.0, DType::F32);
    Ok([draw(4)?, draw(2)?, draw(2)?])
}

fn cache(batch: usize, capacity: usize, device: &Device) -> Result<KvCache> {
    KvCache::new([batch, 2, capacity, WIDTH], DType::F32, device)
}

fn attend(cache: &KvCache, whole: &[Tensor; 3], tokens: Range<usize>) -> Result<Tensor> {
    let part = |of: usize| whole[of].narrow(tokens.clone(), 2);
    cache.attend(&part(0)?, &part(1)?, &part(2)?)
}

fn expected(whole: &[Tensor; 3], window: usize) -> Result<Tensor> {
    let (host, tokens) = (Device::host(), whole[0].shape()[2]);
    let band = Tensor::full([tokens, tokens], true, &host)?.tril(0)?.triu(1 - window as isize)?;
    let part = |of: usize| whole[of].to_device(&host);
    part(0)?.attention(&part(1)?, &part(2)?, AttentionOptions::default().mask(&band))
}

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor) {
    assert_eq!(got.shape(), want.shape());
    let host = Device::host();
    let [got, want] = [got, want].map(|x| x.to_device(&host).unwrap());
    assert!(got.all_close(&want, 1e-4, 1e-5).unwrap(), "{got} is not {want}");
}

#[track_caller]
fn assert_late_error(result: Result<Tensor>, words: &str) {
    let error = result.unwrap().to_vec::<f32>().unwrap_err();
    assert!(error.kind() == ErrorKind::Index && error.to_string().contains(words), "{error}");
}

/// All of `whole`, in chunks of these sizes in turn.
fn in_chunks(cache: &KvCache, whole: &[Tensor; 3], sizes: &[usize]) -> Result<Tensor> {
    let (mut results, mut done, tokens) = (Vec::new(), 0, whole[0].shape()[2]);
    while done < tokens {
        let end = tokens.min(done + sizes[results.len() % sizes.len()]);
        results.push(attend(cache, whole, done..end)?);
        done = end;
    }
    Tensor::concat(&results, 2)
}

#[test]
fn a_prompt_in_chunks_equals_the_whole() -> Result<()> {
    let device = device();
    let whole = sequence(0, 150, &device)?;
    for sizes in [&[150][..], &[70, 1, 0, 3, 9]] {
        assert_close(&in_chunks(&cache(1, 150, &device)?, &whole, sizes)?, &expected(&whole, 150)?);
    }
    Ok(())
}

#[test]
fn a_window_slides_round_a_ring_that_never_fills() -> Result<()> {
    let device = device();
    let whole = sequence(1, 420, &device)?;
    for (window, sizes) in [(1, &[70, 1][..]), (5, &[37, 1, 2]), (260, &[90, 1, 4])] {
        let ring = cache(1, window + sizes[0] - 1, &device)?.window(window)?;
        assert_close(&in_chunks(&ring, &whole, sizes)?, &expected(&whole, window)?);
    }
    Ok(())
}

#[test]
fn a_window_without_a_cache_is_a_band_mask_both_ways() -> Result<()> {
    let device = device();
    let [q, k, v] = sequence(2, 170, &device)?;
    let band = Tensor::full([170, 170], true, &device)?.tril(0)?.triu(-20)?;
    let slopes = |options: AttentionOptions| {
        let loss = |(q, k, v): (Tensor, Tensor, Tensor)| q.attention(&k, &v, options.clone())?.square()?.sum(..);
        let (q, k, v) = grad(loss)((q.clone(), k.clone(), v.clone()))?;
        Tensor::concat(&[q, k, v], 1)
    };
    assert_close(&slopes(AttentionOptions::default().window(21))?, &slopes(AttentionOptions::default().mask(&band))?);
    assert_eq!(q.attention(&k, &v, AttentionOptions::default().window(0)).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn a_prompt_does_not_depend_on_its_batch_or_its_padding() -> Result<()> {
    let device = device();
    let random = Generator::new(3, &device)?;
    let layer = MultiheadAttention::new(2 * WIDTH, 2, &random)?.rotary(100.0);
    let x = random.normal([4, 15, 2 * WIDTH], 0.0, 1.0, DType::F32)?;
    let masks = ["###############", ".........######", "###.........###", "#..#..##.#...#."];
    let mask = Tensor::new([4, 15], masks.concat().chars().map(|mark| mark == '#').collect::<Vec<_>>(), &device)?;
    let padded = mask.unsqueeze(2)?.select(&x, f32::NAN)?;
    for window in [None, Some(3)] {
        let cache = |batch| {
            let cache = layer.cache(batch, if window.is_some() { 9 } else { 15 })?;
            window.into_iter().try_fold(cache, KvCache::window)
        };
        let shared = cache(4)?.per_sequence()?;
        let step = jit(|(x, mask): (Tensor, Tensor)| layer.decode_padded(&x, &shared, &mask));
        let chunks = [0..6, 6..12, 12..13, 13..14, 14..15];
        let results = chunks.map(|chunk| step.call((padded.narrow(chunk.clone(), 1)?, mask.narrow(chunk, 1)?)));
        let together = Tensor::concat(&results.into_iter().collect::<Result<Vec<_>>>()?, 1)?;
        assert_eq!(shared.length().to_vec::<i32>()?, [15, 6, 6, 6]);
        for row in 0..4 {
            let real = mask.at(row, 0)?.nonzero()?.squeeze(1)?;
            let own = |all: &Tensor| all.at(row, 0)?.gather(&real, 0)?.unsqueeze(0);
            let alone = cache(1)?;
            let alone = own(&x)?.chunk(3, 1)?.iter().map(|x| layer.decode(x, &alone)).collect::<Result<Vec<_>>>()?;
            assert_close(&own(&together)?, &Tensor::concat(&alone, 1)?);
        }
    }
    Ok(())
}

#[test]
fn padding_on_the_left_of_tokens_that_just_fill_a_ring_hides_no_key() -> Result<()> {
    let device = device();
    let (whole, ring) = (sequence(9, 33, &device)?, cache(1, 32, &device)?.window(28)?.per_sequence()?);
    attend(&ring, &whole, 0..28)?;
    let part = |of: usize| whole[of].narrow(27.., 2);
    let mask = Tensor::new([1, 6], [false, true, true, true, true, true], &device)?;
    let attended = ring.attend_padded(&part(0)?, &part(1)?, &part(2)?, &mask)?;
    assert_close(&attended.narrow(1.., 2)?, &expected(&whole, 28)?.narrow(28.., 2)?);
    Ok(())
}

#[test]
fn a_full_cache_says_so_and_keeps_what_it_holds() -> Result<()> {
    let device = device();
    let whole = sequence(4, 12, &device)?;
    assert_late_error(attend(&cache(1, 0, &device)?.window(2)?, &whole, 0..1), "room for 0 tokens");
    for (window, cache) in [(12, cache(1, 8, &device)?), (5, cache(1, 8, &device)?.window(5)?)] {
        attend(&cache, &whole, 0..6)?;
        assert_late_error(attend(&cache, &whole, 6..12), "the cache is full: it has room for 8 tokens");
        assert_close(&attend(&cache, &whole, 6..8)?, &expected(&whole, window)?.narrow(6..8, 2)?);
    }
    Ok(())
}

#[test]
fn rewinding_forgets_later_tokens_and_refuses_what_is_not_there() -> Result<()> {
    let device = device();
    let (whole, other) = (sequence(5, 20, &device)?, sequence(6, 20, &device)?);
    let ring = cache(1, 8, &device)?.window(4)?;
    let want = expected(&whole, 4)?;
    for tokens in [0..5, 5..10] {
        attend(&ring, &whole, tokens)?;
    }
    attend(&ring, &other, 10..14)?;
    ring.rewind(10)?;
    assert_close(&attend(&ring, &whole, 10..11)?, &want.narrow(10..11, 2)?);
    // It once held 14 tokens, so those before 6 are gone, and position 8 would read token 5.
    for (position, words) in [(12, "position 12 of 11 tokens"), (8, "starts before 6")] {
        ring.rewind(position)?;
        assert_late_error(ring.length().cast(DType::F32), words);
        assert_eq!(ring.length().item::<i32>()?, 11);
    }
    ring.rewind(9)?;
    assert_close(&attend(&ring, &whole, 9..12)?, &want.narrow(9..12, 2)?);
    ring.rewind(0)?;
    attend(&ring, &whole, 0..5)?;
    ring.rewind(2)?;
    assert_close(&attend(&ring, &whole, 2..4)?, &want.narrow(2..4, 2)?);

    let pair = cache(2, 8, &device)?.per_sequence()?;
    let x = Tensor::full([2, 2, 5, WIDTH], 1f32, &device)?;
    pair.attend(&x, &x, &x)?;
    pair.rewind_each(&Tensor::new([2], [1, 4], &device)?)?;
    assert_eq!(pair.positions(2)?.to_vec::<i32>()?, [1, 2, 4, 5]);
    Ok(())
}

#[test]
fn gradients_flow_through_a_plain_cache_and_are_refused_by_a_ring() -> Result<()> {
    let device = device();
    let [q, k, v] = sequence(7, 6, &device)?;
    let through =
        |cache: KvCache| grad(|k| in_chunks(&cache, &[q.clone(), k, v.clone()], &[6])?.square()?.sum(..))(k.clone());
    let causal = |k: Tensor| q.attention(&k, &v, AttentionOptions::default().causal(true))?.square()?.sum(..);
    assert_close(&through(cache(1, 9, &device)?)?, &grad(causal)(k.clone())?);
    assert_eq!(through(cache(1, 9, &device)?.window(3)?).unwrap_err().kind(), ErrorKind::Gradient);
    Ok(())
}

#[test]
fn a_compiled_step_takes_three_dispatches_and_rotary_one() -> Result<()> {
    let device = device();
    let (cache, [q, k, v]) = (cache(1, 4096, &device)?, sequence(8, 1, &device)?);
    let step = jit(|(q, k, v): (Tensor, Tensor, Tensor)| cache.attend(&q, &k, &v));
    let dispatches = |run: &dyn Fn() -> Result<Tensor>| {
        (0..3).try_for_each(|_| run()?.to_vec::<f32>().map(drop))?;
        let before = device.counters().dispatches;
        run().map(|_| device.counters().dispatches - before)
    };
    let of_step = dispatches(&|| step.call((q.clone(), k.clone(), v.clone())))?;
    let of_rotary = dispatches(&|| q.rotary(&cache.length().unsqueeze(0)?, RotaryOptions::default()))?;
    // With few bindings, operands are packed first.
    let most = if device.wgpu().is_some_and(|(raw, _)| raw.limits().max_storage_buffers_per_shader_stage < 8) {
        16
    } else {
        3
    };
    assert!(!has_adapter(&device) || (of_step <= most && of_rotary == 1), "{of_step} and {of_rotary}");
    assert_eq!(cache.length().item::<i32>()?, 4);
    Ok(())
}
