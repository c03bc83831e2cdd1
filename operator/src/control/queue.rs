//! When each object's next pass is due. An object is never in two passes at once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use flaregate_shared::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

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

    /// Whether a running object's next pass is due. If so it no longer is, and the caller has to see to it.
    pub fn take_due(&self, key: &Key) -> bool {
        let mut state = self.state.lock();
        let Some(at) = state.due.get(key).copied().filter(|at| *at <= Instant::now()) else { return false };
        state.due.remove(key);
        state.by_time.remove(&(at, key.clone()))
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
