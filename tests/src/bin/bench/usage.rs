//! What a process has used, from Linux's `/proc`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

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

/// Two threads that run at once on the halves of one physical core each take longer, which would count as more work.
pub fn keep_on_one_core(pid: u32) -> Result<()> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).context("this needs Linux")?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).context("no list of CPUs")?;
    let first = allowed.trim().split([',', '-']).next().unwrap_or_default();
    keep_on_core(pid, first.parse()?)
}

pub fn keep_on_core(pid: u32, core: usize) -> Result<()> {
    let arguments = ["--all-tasks", "--cpu-list", "--pid", &core.to_string(), &pid.to_string()];
    let output = Command::new("taskset").args(arguments).output();
    ensure!(output.context("taskset is not on PATH")?.status.success(), "taskset failed");
    Ok(())
}
