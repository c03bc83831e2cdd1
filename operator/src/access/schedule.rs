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

pub struct Schedule {
    first_beat: Instant,
    /// From when on a list is new enough for each object's next pass.
    asked: Mutex<HashMap<(Kind, Key), Instant>>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { first_beat: Instant::now(), asked: Mutex::default() }
    }
}

/// How old a shared list may be.
pub fn max_age(resync: Option<Duration>) -> Duration {
    resync.map_or(SHARED_FOR, |resync| SHARED_FOR.min(resync / 2))
}

impl Schedule {
    /// The time until the pass that makes up for an older list, if this one used any.
    pub fn second_look(&self, object: (Kind, &Key), account: &Account<'_>, max_age: Duration) -> Option<Duration> {
        let (mut all, object) = (self.asked.lock(), (object.0, object.1.clone()));
        let asked = all.remove(&object).map_or(account.opened, |asked| asked.min(account.opened));
        let listed = account.oldest_list();
        (listed < asked).then(|| {
            all.insert(object, asked);
            max_age.saturating_sub(listed.elapsed())
        })
    }

    /// The time until the next beat.
    pub fn next_beat(&self, object: (Kind, &Key), resync: Duration) -> Duration {
        let now = Instant::now();
        let into_beat = (now - self.first_beat).as_nanos().checked_rem(resync.as_nanos()).unwrap_or_default();
        let wait = resync.saturating_sub(Duration::from_nanos(u64::try_from(into_beat).unwrap_or_default()));
        self.asked.lock().insert((object.0, object.1.clone()), now + wait);
        wait
    }

    pub fn forget(&self, kind: Kind, key: &Key) {
        self.asked.lock().remove(&(kind, key.clone()));
    }
}
