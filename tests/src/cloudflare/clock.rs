//! What time the stand-in thinks it is: the wall clock at its creation, moved on by tokio's clock and by the test.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Cloudflare;

pub(super) struct Clock {
    base: Timestamp,
    /// When the clock showed `base`; `None` while it is frozen.
    running_since: Option<Instant>,
}

impl Default for Clock {
    fn default() -> Self {
        Self { base: Timestamp::now(), running_since: Some(Instant::now()) }
    }
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        self.base + self.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Cloudflare {
    /// The stand-in's time. It follows tokio's clock, paused or not, so create the stand-in inside a paused runtime.
    pub fn now(&self) -> Timestamp {
        self.world().clock.now()
    }

    pub fn advance(&self, by: Duration) {
        self.world().clock.base += by;
    }

    /// Sets the clock, which runs on from there.
    pub(crate) fn set_time(&self, to: Timestamp) {
        self.world().clock = Clock { base: to, running_since: Some(Instant::now()) };
    }

    /// Stops the clock, so that only [`advance`](Self::advance) moves it.
    pub fn freeze_time(&self, at: Timestamp) {
        self.world().clock = Clock { base: at, running_since: None };
    }
}
