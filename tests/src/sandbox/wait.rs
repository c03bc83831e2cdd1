//! Polling for a state.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};

use super::OrPanic;
use super::process::Process;

/// Generous, since only a failing test waits for it.
const DEADLINE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Runs `check` until it succeeds. At the deadline it panics with the last error, which should show the state.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> T {
    eventually_within(DEADLINE, what, check).await
}

/// [`eventually`] with a deadline of the caller's.
pub async fn eventually_within<T>(deadline: Duration, what: &str, check: impl AsyncFnMut() -> Result<T>) -> T {
    poll_within(deadline, what, check).await.or_panic()
}

/// Runs `check` for all of `period`, and panics the first time that it fails.
pub async fn consistently(period: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<()>) {
    let start = Instant::now();
    loop {
        let is_last = start.elapsed() >= period;
        check().await.with_context(|| format!("expected throughout: {what}")).or_panic();
        if is_last {
            return;
        }
        sleep(LONGEST_PAUSE).await;
    }
}

pub(super) async fn poll<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    poll_within(DEADLINE, what, check).await
}

/// Waits for a server to pass `check`, and gives up at once if it exits.
pub(crate) async fn until_ready(
    name: &str,
    server: &Process,
    mut check: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let what = format!("{name} to be ready");
    let exit = poll(&what, async || match server.exit_status() {
        Some(status) => Ok(Some(status)),
        None => check().await.map(|()| None),
    });
    match exit.await? {
        Some(status) => bail!("{name} ended before it was ready ({status})"),
        None => Ok(()),
    }
}

async fn poll_within<T>(deadline: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(20);
    loop {
        match timeout(deadline, check()).await.context("the check itself hung").flatten() {
            Ok(value) => return Ok(value),
            Err(last) if start.elapsed() >= deadline => bail!("waited {deadline:?} for {what}; at the end: {last:#}"),
            Err(_) => sleep(pause).await,
        }
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}
