//! When each object's next pass is due. An object is never in two passes at once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flaregate_shared::watch::Change;
use flaregate_shared::{Key, Kind, Snapshot};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::triggers;
use super::workers::{CONTROLLERS, PLANE_OWNERS};
use crate::planes;

/// Lets the objects of one `kubectl apply`, which arrive on separate watches, land before a pass looks at them.
const SETTLE: Duration = Duration::from_millis(50);
/// How long a burst of changes must pause before it counts as over, at its start. This grows as the burst goes on.
const LULL: Duration = Duration::from_millis(200);
const LONGEST_BURST: Duration = Duration::from_secs(10);
const IDLE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    due: HashMap<Key, Instant>,
    by_time: BTreeSet<(Instant, Key)>,
    running: HashSet<Key>,
    failures: HashMap<Key, u32>,
    /// When the burst began that each object is waiting out.
    bursts: HashMap<Key, Instant>,
}

impl State {
    fn set_due(&mut self, key: &Key, at: Instant) {
        if let Some(earlier) = self.due.insert(key.clone(), at) {
            self.by_time.remove(&(earlier, key.clone()));
        }
        self.by_time.insert((at, key.clone()));
    }
}

impl Queue {
    /// Asks for a pass after `delay`, unless one is due sooner.
    pub fn schedule(&self, key: &Key, delay: Duration) {
        let at = Instant::now() + delay;
        let mut state = self.state.lock();
        if state.due.get(key).is_none_or(|due| at < *due) {
            state.set_due(key, at);
            self.changed.notify_waiters();
        }
    }

    /// Asks for a pass once such requests pause, so that a burst of changes costs few passes.
    pub fn schedule_after_burst(&self, key: &Key) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let began = *state.bursts.entry(key.clone()).or_insert(now);
        state.set_due(key, (now + LULL + (now - began) / 4).min(began + LONGEST_BURST));
        self.changed.notify_waiters();
    }

    /// Starts the most overdue pass, or says when the next one that can start is due.
    pub fn try_start(&self) -> Result<Key, Option<Instant>> {
        let mut state = self.state.lock();
        let (at, key) = state.by_time.iter().find(|(_, key)| !state.running.contains(key)).cloned().ok_or(None)?;
        if at > Instant::now() {
            return Err(Some(at));
        }
        state.by_time.remove(&(at, key.clone()));
        state.due.remove(&key);
        state.bursts.remove(&key);
        state.running.insert(key.clone());
        Ok(key)
    }

    /// Waits for a pass to be due and starts it. Cancelling this loses nothing.
    pub async fn start(&self) -> Key {
        loop {
            let changed = self.changed.notified();
            match self.try_start() {
                Ok(key) => return key,
                Err(due) => _ = timeout_at(due.unwrap_or_else(|| Instant::now() + IDLE), changed).await,
            }
        }
    }

    /// Ends a pass, and returns how many in a row have now failed.
    pub fn finish(&self, key: &Key, succeeded: bool) -> u32 {
        let mut state = self.state.lock();
        state.running.remove(key);
        if state.due.contains_key(key) {
            self.changed.notify_waiters();
        }
        if succeeded {
            state.failures.remove(key);
            return 0;
        }
        *state.failures.entry(key.clone()).and_modify(|count| *count = count.saturating_add(1)).or_insert(1)
    }
}

/// A queue for each controller.
pub struct Queues {
    by_kind: BTreeMap<Kind, Queue>,
    deliveries: BTreeMap<Kind, Queue>,
    is_active: AtomicBool,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            by_kind: CONTROLLERS.iter().map(|kind| (*kind, Queue::default())).collect(),
            deliveries: PLANE_OWNERS.iter().map(|kind| (*kind, Queue::default())).collect(),
            is_active: AtomicBool::new(false),
        }
    }
}

impl Queues {
    pub fn of(&self, kind: Kind) -> Option<&Queue> {
        self.by_kind.get(&kind)
    }

    pub fn deliveries_of(&self, kind: Kind) -> Option<&Queue> {
        self.deliveries.get(&kind)
    }

    /// Asks for a first pass over everything. From here on, changes are followed.
    pub fn activate(&self, snapshot: &Snapshot) {
        self.is_active.store(true, Ordering::SeqCst);
        triggers::everything(snapshot).iter().for_each(|(kind, key)| self.wake(*kind, key));
    }

    /// Wakes what a change affects. `snapshot` already holds the change.
    pub fn notice(&self, change: &Change, snapshot: &Snapshot) {
        // The first passes cover all earlier changes, but for objects that the snapshot could not take.
        if self.is_active.load(Ordering::SeqCst) || change.undecodable.is_some() {
            let woken = triggers::affected_by(change, snapshot);
            woken.iter().for_each(|(kind, key)| self.wake(*kind, key));
            let planes = planes::triggers::affected_by(change, &woken, snapshot);
            planes.iter().filter_map(planes::owner_of).for_each(|(kind, key)| self.wake_delivery(kind, key));
        }
    }

    pub fn wake(&self, kind: Kind, key: &Key) {
        match self.of(kind) {
            // Each of these passes reads whole zones.
            Some(queue) if kind == Kind::Dns => queue.schedule_after_burst(key),
            Some(queue) => queue.schedule(key, SETTLE),
            None => {}
        }
        self.wake_delivery(kind, key);
    }

    fn wake_delivery(&self, kind: Kind, key: &Key) {
        if let Some(queue) = self.deliveries_of(kind) {
            queue.schedule(key, SETTLE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_up_during_a_pass_brings_one_more_and_never_a_second_at_once() {
        let (queue, key) = (Queue::default(), Key::new("a", "b"));
        queue.schedule(&key, IDLE);
        assert!(matches!(queue.try_start(), Err(Some(_))));
        queue.schedule(&key, Duration::ZERO);
        assert_eq!(queue.try_start(), Ok(key.clone()));

        queue.schedule(&key, Duration::ZERO);
        queue.schedule(&key, IDLE);
        assert_eq!(queue.try_start(), Err(None));
        assert_eq!(queue.finish(&key, false), 1);
        assert_eq!(queue.try_start(), Ok(key.clone()));
        assert_eq!(queue.finish(&key, true), 0);
        assert_eq!(queue.try_start(), Err(None));
    }
}
