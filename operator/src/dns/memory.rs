//! What the passes of all CloudflareDNS objects share, so that objects in one zone do not each pay for all of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::Key;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};

use super::listing::Listing;
use super::turns::Turns;
use crate::base::Memo;
use crate::cloudflare::{self, Api, LONGEST_FLIGHT, RemoteZone};
use crate::control::Pass;
use crate::delivery::Deliveries;

/// After a read a zone is left alone for a time that grows with its size. The passes that come meanwhile share the
/// next read, so reading takes a fixed share of the time however large the zone is and however many objects use it.
const REST_PER_RECORD: Duration = Duration::from_micros(250);
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(5);
/// Longer than a pass may take, so no listing that is still in use is older.
const WRITES_MATTER_FOR: Duration = Duration::from_secs(180);

/// A token's fingerprint and what was asked with it.
type Question = (Arc<str>, String);

pub struct Memory {
    pub(super) deliveries: Arc<Deliveries>,
    /// By name or by pinned id. None if the token may not read a pinned zone's description.
    pub(super) zones: Memo<Question, Option<RemoteZone>>,
    pub(super) turns: Turns,
    reads: Mutex<HashMap<Question, Arc<AsyncMutex<Option<Read>>>>>,
    writes: Mutex<HashMap<String, Arc<AsyncMutex<Writes>>>>,
    /// When each object last finished writing, or trying to.
    last_writes: Mutex<HashMap<Key, Instant>>,
    /// When each object last gave up on a write.
    unanswered: Mutex<HashMap<Key, Instant>>,
    /// Since when each object has been waiting for its tunnel to serve a hostname.
    pub(super) waiting_since: Mutex<HashMap<Key, Instant>>,
}

#[derive(Clone, Debug)]
pub struct Read {
    pub listing: Arc<Listing>,
    pub began: Instant,
    rested: Instant,
}

/// Which reads will do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness {
    /// One that began after the pass did. Nothing else may lead to a write or a change of status.
    Fresh,
    /// Also the last one, while the zone rests, if it began after the object's last write. An earlier one would
    /// agree with a status that failed to record that write.
    Recent { last_write: Option<Instant> },
}

/// What this process lately wrote in one zone.
#[derive(Default)]
pub struct Writes {
    /// When each hostname's last publication ended.
    pub published: HashMap<String, Instant>,
    /// Counts the passes that wrote, so that what is retried can take turns.
    pub passes: u64,
}

impl Memory {
    pub fn new(deliveries: Arc<Deliveries>) -> Self {
        let (zones, turns, reads, writes, last_writes, unanswered, waiting_since) = Default::default();
        Self { deliveries, zones, turns, reads, writes, last_writes, unanswered, waiting_since }
    }

    /// The records of a zone for a pass that began at `asked`, and whether they are [`Freshness::Fresh`].
    pub(super) async fn read(
        &self,
        api: &Api,
        zone_id: &str,
        asked: Instant,
        freshness: Freshness,
    ) -> Result<(Read, bool), cloudflare::Error> {
        let slot = {
            let mut reads = self.reads.lock();
            let is_resting = |read: &Read| Instant::now() < read.rested;
            reads.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|last| last.as_ref().is_some_and(is_resting))
            });
            reads.entry((api.fingerprint().clone(), zone_id.to_owned())).or_default().clone()
        };
        let mut last = slot.lock().await;
        if let Some(read) = last.as_ref() {
            let is_fresh = read.began > asked;
            let will_do = matches!(freshness, Freshness::Recent { last_write } if last_write < Some(read.began));
            if is_fresh || (will_do && Instant::now() < read.rested) {
                return Ok((read.clone(), is_fresh));
            }
        }
        if let Some(rested) = last.take().map(|read| read.rested) {
            sleep_until(rested).await;
        }
        let began = Instant::now();
        let listing = Arc::new(Listing::new(api.dns_records(zone_id).await?));
        let rest = REST_PER_RECORD.saturating_mul(listing.record_count().try_into().unwrap_or(u32::MAX));
        Ok((
            last.insert(Read { listing, began, rested: Instant::now() + rest.clamp(SHORTEST_REST, LONGEST_REST) })
                .clone(),
            true,
        ))
    }

    pub(super) fn recent_for(&self, object: &Key) -> Freshness {
        Freshness::Recent { last_write: self.last_writes.lock().get(object).copied() }
    }

    pub(super) fn note_write(&self, object: &Key, was_answered: bool) {
        for times in [&self.last_writes].into_iter().chain((!was_answered).then_some(&self.unanswered)) {
            let mut times = times.lock();
            times.retain(|_, ended| ended.elapsed() < WRITES_MATTER_FOR);
            times.insert(object.clone(), Instant::now());
        }
    }

    /// Whether a write of the object's, by this process or by the one before, may still land.
    pub(super) fn is_in_doubt(&self, pass: &Pass) -> bool {
        self.unanswered.lock().get(&pass.key).unwrap_or(&pass.context.started).elapsed() < LONGEST_FLIGHT
    }

    /// Makes the next passes read their zones anew.
    pub fn distrust_all(&self) {
        self.reads.lock().clear();
    }

    /// One pass at a time writes in a zone.
    pub(super) async fn turn_to_write(&self, zone_id: &str) -> OwnedMutexGuard<Writes> {
        let zone = self.writes.lock().entry(zone_id.to_owned()).or_default().clone();
        let mut writes = zone.lock_owned().await;
        writes.published.retain(|_, ended| ended.elapsed() < WRITES_MATTER_FOR);
        writes.passes = writes.passes.wrapping_add(1);
        writes
    }
}
