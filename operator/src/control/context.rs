//! What every pass can reach. What a controller remembers is its own, and is not here.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::watch::Cache;
use flaregate_shared::{Key, Kind};
use jiff::Timestamp;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use super::Controllers;
use crate::base::{Failure, Fence, Metrics};
use crate::cloudflare::{Cloudflare, Transport};
use crate::cluster::{Cluster, Events, Store};

#[derive(Clone, Copy, Debug)]
pub struct Intervals {
    /// None turns periodic passes off.
    pub resync: Option<Duration>,
    pub full_resync: Duration,
}

/// The outside world of an operator.
pub struct Wiring {
    pub cache: Cache,
    pub controllers: Arc<Controllers>,
    pub store: Arc<dyn Store>,
    pub transport: Arc<dyn Transport>,
    pub api_url: Url,
    pub request_timeout: Duration,
    pub intervals: Intervals,
    pub fence: Fence,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// Gets what a pass panicked with, before its worker goes on.
    pub on_panic: fn(Box<dyn Any + Send>),
}

/// An object outside the snapshot, by the name of its kind.
type Watched = (String, Key);

pub struct Context {
    pub cache: Cache,
    pub controllers: Arc<Controllers>,
    pub cluster: Cluster,
    pub cloudflare: Arc<Cloudflare>,
    pub events: Events,
    pub metrics: Metrics,
    pub intervals: Intervals,
    pub started: Instant,
    pub(super) on_panic: fn(Box<dyn Any + Send>),
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// Whose last pass read each object that the snapshot does not hold.
    readers: Mutex<HashMap<Watched, HashSet<(Kind, Key)>>>,
}

impl Context {
    pub fn new(wiring: Wiring) -> Arc<Self> {
        let Wiring { transport, api_url, request_timeout, fence, .. } = wiring;
        let (metrics, cluster) = (Metrics::default(), Cluster::new(wiring.store, fence.clone()));
        Arc::new(Self {
            cache: wiring.cache,
            controllers: wiring.controllers,
            cloudflare: Cloudflare::new(transport, api_url, request_timeout, fence, metrics.clone()),
            events: Events::new(cluster.clone()),
            cluster,
            metrics,
            intervals: wiring.intervals,
            started: Instant::now(),
            on_panic: wiring.on_panic,
            clock: wiring.clock,
            readers: Mutex::default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// None unless the object is being deleted.
    pub fn since_deletion(&self, metadata: &ObjectMeta) -> Option<Duration> {
        Some(self.now().duration_since(metadata.deletion_timestamp.as_ref()?.0).try_into().unwrap_or_default())
    }

    /// The time until the next beat. Objects that resync on the beat do so together, and so share their reads.
    pub fn until_beat(&self) -> Option<Duration> {
        let resync = self.intervals.resync?;
        let past = self.started.elapsed().as_nanos().checked_rem(resync.as_nanos()).unwrap_or_default();
        Some(resync.saturating_sub(Duration::from_nanos(past.try_into().unwrap_or_default())))
    }

    /// The namespace that holds the claims.
    pub fn installation_namespace(&self) -> String {
        self.cache.read().settings().installation_namespace.clone().unwrap_or_default()
    }

    /// The first half of every owner id.
    pub fn installation_uid(&self) -> Result<String, Failure> {
        let uid = self.cache.read().installation_uid().map(str::to_owned);
        uid.ok_or_else(|| {
            Failure::new(format!("the installation's namespace {} does not exist", self.installation_namespace()))
        })
    }

    /// Has `reader` woken by the next change to an object. Call it before reading, or a change could slip between.
    pub(super) fn note_read(&self, kind: &str, key: &Key, reader: (Kind, Key)) {
        self.readers.lock().entry((kind.to_owned(), key.clone())).or_default().insert(reader);
    }

    /// Wakes the readers of one object or, with no key, those of every object of the kind.
    pub fn wake_readers(&self, kind: &str, key: Option<&Key>) {
        let mut readers = self.readers.lock();
        let woken: Vec<_> = match key {
            // The key without a name stands for the whole namespace.
            Some(key) => [key.clone(), key.resolve(None, "")]
                .into_iter()
                .filter_map(|key| readers.remove(&(kind.to_owned(), key)))
                .collect(),
            None => readers.extract_if(|(read, _), _| read == kind).map(|(_, woken)| woken).collect(),
        };
        woken.iter().flatten().for_each(|(kind, key)| self.controllers.wake(*kind, key));
    }
}
