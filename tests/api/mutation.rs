//! What the fuzzers of file readers share.

use std::io::Write;

use tempfile::NamedTempFile;

pub fn written(bytes: &[u8]) -> NamedTempFile {
    // `fs::write` would truncate it, after which ext4 flushes on close: milliseconds for each round of fuzzing.
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// One small change, to bytes of which there is at least one. It favours the numbers that break a reader.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn mutate(bytes: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    let at = rng.usize(..bytes.len());
    let number = match rng.u8(..3) {
        0 => rng.u64(..42),
        1 => (1u64 << rng.u8(..64)).wrapping_sub(rng.u64(..2)),
        _ => u64::MAX - rng.u64(..64),
    };
    let run = at..bytes.len().min(at + [1, 4, 8][rng.usize(..3)]);
    match rng.u8(..8) {
        0 => bytes[at] ^= 1 << rng.u8(..8),
        1 => bytes.truncate(at + 1),
        2 => drop(bytes.splice(run, number.to_le_bytes().into_iter().take(rng.usize(1..9)))),
        3 => bytes.copy_within(run, rng.usize(..=at)),
        _ => bytes[run.clone()].copy_from_slice(&number.to_le_bytes()[..run.len()]),
    }
}
