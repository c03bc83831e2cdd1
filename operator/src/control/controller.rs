//! What a controller is, and the list of those that run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flaregate_shared::{Key, Kind, Snapshot};
use futures::future::BoxFuture;

use super::pruned::PrunedGrants;
use super::queue::Queue;
use super::{Pass, Summary};
use crate::base::Failure;

const USUAL_WORKERS: usize = 8;
/// Lets the objects of one `kubectl apply`, which arrive on separate watches, land before a pass looks at them.
const SETTLE: Duration = Duration::from_millis(50);

/// When an object needs its next pass, if no change brings one sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    OnChange,
    Resync,
    /// At the next resync, and in any case within this time.
    Within(Duration),
}

pub trait Controller: Send + Sync {
    /// Runs one pass. It may be cut off at any `await`.
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>>;

    /// What a pass would change at Cloudflare. It leaves in the snapshot the status that the pass would, for the
    /// plans that depend on it, so it is only for a snapshot that no watch feeds.
    fn summarize(&self, _pass: Pass) -> BoxFuture<'_, Result<Summary, Failure>> {
        Box::pin(async { Ok(Summary::default()) })
    }

    /// The objects that need a first pass, for a kind that the snapshot does not hold.
    fn known_keys(&self, _snapshot: &Snapshot) -> Vec<Key> {
        Vec::new()
    }

    /// Makes the next passes read from Cloudflare what they would otherwise remember.
    fn distrust(&self) {}
}

/// A controller at work on one kind.
pub struct Registration {
    pub kind: Kind,
    /// For logs and metrics.
    pub name: String,
    pub controller: Arc<dyn Controller>,
    /// How many of its passes may run at once.
    pub workers: usize,
    /// For passes that cost too much to run one for each change of a burst.
    pub waits_out_bursts: bool,
    pub queue: Arc<Queue>,
}

impl Registration {
    pub fn new(kind: Kind, controller: Arc<dyn Controller>) -> Self {
        let name = kind.name().to_lowercase();
        Self { kind, name, controller, workers: USUAL_WORKERS, waits_out_bursts: false, queue: Arc::default() }
    }

    pub fn wake(&self, key: &Key) {
        if self.waits_out_bursts { self.queue.schedule_after_burst(key) } else { self.queue.schedule(key, SETTLE) }
    }
}

pub struct Controllers {
    pub all: Vec<Arc<Registration>>,
    pub pruned: PrunedGrants,
    is_active: AtomicBool,
}

impl Controllers {
    pub fn new(all: impl IntoIterator<Item = Registration>) -> Self {
        let all = all.into_iter().map(Arc::new).collect();
        Self { all, pruned: PrunedGrants::default(), is_active: AtomicBool::new(false) }
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Arc<Registration>> {
        self.all.iter().filter(move |registration| registration.kind == kind)
    }

    /// Asks for a first pass over everything. From here on, changes have to be followed.
    pub fn activate(&self, snapshot: &Snapshot) {
        self.is_active.store(true, Ordering::SeqCst);
        for registration in &self.all {
            snapshot.all(registration.kind).for_each(|(key, _)| registration.wake(key));
            registration.controller.known_keys(snapshot).iter().for_each(|key| registration.wake(key));
        }
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(Ordering::SeqCst)
    }

    pub fn wake(&self, kind: Kind, key: &Key) {
        self.of(kind).for_each(|registration| registration.wake(key));
    }
}
