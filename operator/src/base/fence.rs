//! The time until which this process may act. It is checked before each call to Cloudflare and each write to Kubernetes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
enum State {
    Open,
    OpenUntil(Instant),
    Closed,
}

#[derive(Clone, Debug)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Debug, thiserror::Error)]
#[error("this process is not the leader")]
pub struct NotLeader;

impl Fence {
    /// For a process that runs alone.
    pub fn open() -> Self {
        Self(Arc::new(Mutex::new(State::Open)))
    }

    pub fn closed() -> Self {
        Self(Arc::new(Mutex::new(State::Closed)))
    }

    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = State::OpenUntil(deadline);
    }

    pub fn close(&self) {
        *self.0.lock() = State::Closed;
    }

    /// Reads the clock itself, so that a process which was paused past its deadline is stopped by its first check.
    pub fn check(&self) -> Result<(), NotLeader> {
        match *self.0.lock() {
            State::Open => Ok(()),
            State::OpenUntil(deadline) if Instant::now() < deadline => Ok(()),
            State::OpenUntil(_) | State::Closed => Err(NotLeader),
        }
    }
}
