//! What a process has used, from Linux's `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// A line of the process's status, such as `VmHWM` for its peak resident memory.
pub fn mebibytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).context("this needs Linux")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    Ok(kibibytes.with_context(|| format!("no {field}"))?.trim().parse::<f64>()? / 1024.0)
}

/// The time that the process's living threads have spent on a CPU.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for thread in fs::read_dir(format!("/proc/{pid}/task")).context("this needs Linux")? {
        let counters = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += counters.split(' ').next().unwrap_or_default().parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}
