//! When an object next looks at its account's lists.
//!
//! Timers of their own would drift apart until every periodic pass needed its own list. So all Access objects resync
//! on one beat. And a pass that was served a list from before it was asked for, as when someone has just edited the
//! object, gets one more as soon as that list has expired.

use std::collections::HashMap;
use std::time::Duration;

use flaregate_shared::{Key, Kind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::inventory::{Account, SHARED_FOR};
use crate::control::Pass;

/// From when on a list is new enough for each object's next pass.
#[derive(Default)]
pub struct Schedule(Mutex<HashMap<(Kind, Key), Instant>>);

/// How old a shared list may be.
pub fn max_age(pass: &Pass) -> Duration {
    pass.context.intervals.resync.map_or(SHARED_FOR, |resync| SHARED_FOR.min(resync / 2))
}

impl Schedule {
    /// The time until the pass that makes up for an older list, if this one used any.
    pub fn second_look(&self, pass: &Pass, account: &Account) -> Option<Duration> {
        let (mut all, listed) = (self.0.lock(), account.oldest_list());
        let asked = all.remove(&pass.id()).map_or(account.opened, |asked| asked.min(account.opened));
        (listed < asked).then(|| {
            all.insert(pass.id(), asked);
            max_age(pass).saturating_sub(listed.elapsed())
        })
    }

    /// The time until the next beat, if there are any.
    pub fn next_beat(&self, pass: &Pass) -> Option<Duration> {
        pass.context.until_beat().inspect(|wait| _ = self.0.lock().insert(pass.id(), Instant::now() + *wait))
    }

    pub fn forget(&self, pass: &Pass) {
        self.0.lock().remove(&pass.id());
    }
}
