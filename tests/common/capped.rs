//! Runs a test again in a child process whose address space is capped, where an allocation that cannot fail would
//! abort. The cap needs Linux, and the allocator's settings glibc.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::process::Command;

use wspore::{Device, Result};

const CAP: usize = 900_000_000 / 1024 * 1024;
const CHILD: &str = "WSPORE_TEST_IS_CAPPED";

/// Runs `body` in a child, which is the calling test again.
pub fn capped(body: impl FnOnce(Device) -> Result<()>) -> Result<()> {
    if std::env::var_os(CHILD).is_some() {
        return body(Device::host());
    }
    let thread = std::thread::current();
    let child = Command::new("sh")
        .args(["-c", &format!("ulimit -v {} && exec \"$@\"", CAP / 1024), "sh"])
        .arg(std::env::current_exe().expect("the tests have a path"))
        .args(["--exact", thread.name().expect("a test's thread has its name"), "--nocapture"])
        // Each large block is then mapped and unmapped by itself, so the address space in use is the memory in use.
        .envs([(CHILD, "1"), ("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "32768"), ("MALLOC_TOP_PAD_", "0")])
        .output()
        .expect("the child starts");
    let [out, errors] = [&child.stdout, &child.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(child.status.success() && out.contains("1 passed"), "{}\n{out}\n{errors}", child.status);
    Ok(())
}

/// Takes up all of the address space but `room` bytes.
pub fn ballast(room: usize) -> Vec<u8> {
    let status = std::fs::read_to_string("/proc/self/status").expect("the process has a status");
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")?.strip_suffix("kB")?.trim().parse().ok());
    let used: usize = size.expect("the status has the size");
    std::hint::black_box(Vec::with_capacity(CAP - 1024 * used - room))
}
