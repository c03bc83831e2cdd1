//! Keeps a snapshot current from the API server's watches, or fills one once.

mod config_maps;
mod discovery;
mod listing;
mod retry;
pub mod uninstalled;

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::watch;
use tracing::{debug, warn};

pub use self::discovery::{GATEWAY_API, assigns_user_ids, require_apis};
use self::discovery::{is_uninstalled, served_version};
pub use self::listing::Listing;
use self::retry::{Backoff, status_of};
pub use self::retry::{client, events};
use self::uninstalled::Uninstalled;
use crate::model::login;
use crate::{DecodeError, Key, Kind, Object, Settings, Snapshot};

/// How often to look whether a kind has been installed.
const ABSENT_KIND_POLL: Duration = Duration::from_secs(15);
const REDISCOVERY_DELAY: Duration = Duration::from_secs(1);
/// How long the API server may take to delete the objects of a deleted CRD.
const LONGEST_UNINSTALL: Duration = Duration::from_secs(30);
/// The most events that share one look at their CRD.
const BATCH: usize = 64;
const BUG: &str = "reading it met a bug in flaregate. Fix: report it, with the panic in the log";

/// One object came, changed or went.
#[derive(Debug)]
pub struct Change {
    pub kind: Kind,
    pub key: Key,
    pub old: Option<Object>,
    pub new: Option<Object>,
    /// The object exists but cannot be decoded. It counts as absent, so that no earlier version stays in force.
    pub undecodable: Option<DecodeError>,
}

/// Why a watch ended.
enum Interruption {
    /// That may be a starting server's mistake, so only discovery can say that the kind is absent.
    NotFound,
    Unavailable,
}

type OnChange = dyn Fn(&Snapshot, &Change) + Send + Sync;

#[derive(Clone, Default)]
pub struct Cache {
    snapshot: Arc<RwLock<Snapshot>>,
    /// How many relists have been asked for.
    round: watch::Sender<u64>,
    /// The last round in which each kind was listed whole.
    listed_in: watch::Sender<HashMap<Kind, Option<u64>>>,
    config_maps: Arc<config_maps::Named>,
    uninstalled: watch::Sender<Uninstalled>,
}

impl Cache {
    /// Starts a watch on each kind. `on_change` runs with the change already in the snapshot, and must be quick.
    pub fn start(
        client: Client,
        kinds: &[Kind],
        settings: Settings,
        on_change: impl Fn(&Snapshot, &Change) + Send + Sync + 'static,
    ) -> Self {
        let cache = Self::detached(Snapshot::new(settings));
        cache.listed_in.send_replace(kinds.iter().map(|kind| (*kind, None)).collect());
        let on_change: Arc<OnChange> = Arc::new(on_change);
        for &kind in kinds {
            tokio::spawn(cache.clone().follow(client.clone(), kind, on_change.clone()));
        }
        cache
    }

    /// A cache that no watch feeds: it holds `snapshot`, and what is put in through [`Self::write`].
    pub fn detached(snapshot: Snapshot) -> Self {
        Self { snapshot: Arc::new(RwLock::new(snapshot)), ..Self::default() }
    }

    /// The guard holds up every watch, so it must not live across an `await`.
    pub fn read(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.snapshot.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Snapshot> {
        self.snapshot.write()
    }

    pub fn is_synced(&self) -> bool {
        self.listed_in.borrow().values().all(Option::is_some)
    }

    /// Returns once every kind has been listed whole.
    pub async fn synced(&self) {
        let wanted = Some(*self.round.borrow());
        // This cache holds the sender, so the channel cannot close.
        let _ = self.listed_in.subscribe().wait_for(|kinds| kinds.values().all(|round| *round >= wanted)).await;
    }

    pub fn uninstalled(&self) -> watch::Receiver<Uninstalled> {
        self.uninstalled.subscribe()
    }

    /// Lists everything again. A watch that is backing off after an outage may be far behind, and nothing shows it.
    pub async fn relist(&self) {
        self.round.send_modify(|round| *round += 1);
        self.synced().await;
    }

    async fn follow(self, client: Client, kind: Kind, on_change: Arc<OnChange>) {
        let mut rounds = self.round.subscribe();
        loop {
            let round = *rounds.borrow_and_update();
            tokio::select! {
                _ = rounds.changed() => {}
                () = self.list_and_watch(client.clone(), kind, round, &*on_change) => return,
            }
        }
    }

    async fn list_and_watch(&self, client: Client, kind: Kind, round: u64, on_change: &OnChange) {
        if kind == Kind::ConfigMap {
            return self.follow_config_maps(client, round, on_change).await;
        }
        loop {
            self.discover(&client, kind, round, on_change).await;
            match self.watch_while_served(&client, kind, round, on_change).await {
                Interruption::NotFound => tokio::time::sleep(REDISCOVERY_DELAY).await,
                Interruption::Unavailable => self.go_on_without(kind, round).await,
            }
        }
    }

    /// Returns once the cluster serves the kind.
    async fn discover(&self, client: &Client, kind: Kind, round: u64, on_change: &OnChange) {
        let mut backoff = Backoff::default();
        while kind.crd_name().is_some() {
            match served_version(client, kind).await {
                Ok(Some(version)) => {
                    self.write().versions.insert(kind, version);
                    return;
                }
                Ok(None) => match self.recall(client, kind, on_change).await {
                    Ok(()) => self.go_on_without(kind, round).await,
                    Err(error) => backoff.wait(kind.name(), status_of(&error), &error).await,
                },
                Err(error) => backoff.wait(kind.name(), status_of(&error), &error).await,
            }
        }
    }

    /// Brings back what went with an absent kind's CRD before this process started.
    async fn recall(&self, client: &Client, kind: Kind, on_change: &OnChange) -> kube::Result<()> {
        if kind.is_optional() && self.listed_in.borrow().get(&kind) == Some(&None) {
            let settings = self.read().settings().clone();
            for object in uninstalled::load(client, &settings, kind).await? {
                self.store(kind, object, client, on_change).await;
            }
        }
        Ok(())
    }

    /// The event of a deletion is the last sight of the whole object, of which the snapshot has only a part.
    async fn note_uninstalled(&self, kind: Kind, deleted: impl Stream<Item = DynamicObject>) {
        if kind.is_optional() {
            let count = self.read().all(kind).count();
            let objects: Vec<_> = deleted.take(count).take_until(tokio::time::sleep(LONGEST_UNINSTALL)).collect().await;
            self.uninstalled.send_modify(|kinds| _ = kinds.insert(kind, Some(objects.into())));
        }
    }

    /// Deleting a CRD deletes its objects, which nobody meant as a withdrawal. They stay as they were last seen.
    async fn watch_while_served(&self, client: &Client, kind: Kind, round: u64, on_change: &OnChange) -> Interruption {
        let api = Api::<DynamicObject>::all_with(client.clone(), &self.read().resource(kind));
        let (mut batches, mut listed) = (events(kind.to_string(), api, None).ready_chunks(BATCH), None);
        while let Some(batch) = batches.next().await {
            let (mut batch, mut is_checked) = (batch.into_iter(), false);
            while let Some(event) = batch.next() {
                let is_list_done = matches!(event, Ok(Event::InitDone));
                let mut first_deleted = None;
                let gone: Vec<Key> = match event {
                    Ok(Event::Init) => {
                        listed = Some(HashSet::new());
                        continue;
                    }
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        listed.iter_mut().for_each(|listed| _ = listed.insert(Key::of(&object.metadata)));
                        self.store(kind, object, client, on_change).await;
                        continue;
                    }
                    // What was deleted while the watch was broken gets no event of its own.
                    Ok(Event::InitDone) => {
                        let listed = listed.take().unwrap_or_default();
                        self.read().all(kind).map(|(key, _)| key).filter(|key| !listed.contains(key)).cloned().collect()
                    }
                    Ok(Event::Delete(object)) => vec![Key::of(&first_deleted.insert(object).metadata)],
                    Err(Some(404)) if kind.crd_name().is_some() => return Interruption::NotFound,
                    // Roles that were written by hand may leave it out, and nothing is deleted for want of one.
                    Err(Some(403)) if kind == Kind::ServiceImport && listed.is_some() => {
                        return Interruption::Unavailable;
                    }
                    Err(_) => continue,
                };
                if !gone.is_empty() && !std::mem::replace(&mut is_checked, true) && is_uninstalled(client, kind).await {
                    warn!(%kind, "the CRD has been deleted; its objects count as they were until it is back");
                    let later = stream::iter(batch).chain(batches.flat_map(stream::iter));
                    let later = later.filter_map(|event| {
                        std::future::ready(if let Ok(Event::Delete(object)) = event { Some(object) } else { None })
                    });
                    if let Some(first) = first_deleted {
                        self.note_uninstalled(kind, stream::iter([first]).chain(later)).await;
                    }
                    return Interruption::Unavailable;
                }
                for key in gone {
                    self.remove(kind, key, on_change).await;
                }
                if is_list_done {
                    if kind.is_optional() {
                        self.uninstalled.send_modify(|kinds| _ = kinds.insert(kind, None));
                    }
                    self.listed(kind, round);
                }
            }
        }
        Interruption::NotFound
    }

    fn listed(&self, kind: Kind, round: u64) {
        self.listed_in.send_modify(|kinds| _ = kinds.insert(kind, Some(round)));
    }

    async fn go_on_without(&self, kind: Kind, round: u64) {
        debug!(%kind, "the kind is not installed, or may not be listed");
        if kind.is_optional() {
            self.listed(kind, round);
        }
        tokio::time::sleep(ABSENT_KIND_POLL).await;
    }

    async fn store(
        &self,
        kind: Kind,
        DynamicObject { mut metadata, data, .. }: DynamicObject,
        client: &Client,
        on_change: &OnChange,
    ) {
        let key = Key::of(&metadata);
        if Kind::ROUTES.contains(&kind) {
            login::keep_only_near_misses(&mut metadata.labels);
        }
        let decoded = contain(|| Object::from_parts(kind, metadata, &data))
            .unwrap_or_else(|| Err(DecodeError { field: "spec".to_owned(), problem: BUG.to_owned() }))
            .inspect_err(|error| warn!(%kind, object = %key, %error, "cannot decode object; treating it as absent"));
        if let Ok(object) = &decoded {
            self.read_config_maps_of(object, client, on_change).await;
        }
        self.drop_config_maps_of(self.apply(kind, key, decoded.map(Some), on_change), on_change).await;
    }

    async fn remove(&self, kind: Kind, key: Key, on_change: &OnChange) {
        self.drop_config_maps_of(self.apply(kind, key, Ok(None), on_change), on_change).await;
    }

    /// Returns the version that was there.
    fn apply(
        &self,
        kind: Kind,
        key: Key,
        new: Result<Option<Object>, DecodeError>,
        on_change: &OnChange,
    ) -> Option<Object> {
        let (new, undecodable) = new.map_or_else(|error| (None, Some(error)), |new| (new, None));
        let mut snapshot = self.write();
        let old = match &new {
            Some(object) => snapshot.insert(object.clone()),
            None => snapshot.remove(kind, &key),
        };
        let change = Change { kind, key, old, new, undecodable };
        contain(|| on_change(&RwLockWriteGuard::downgrade(snapshot), &change));
        change.old
    }
}

/// A bug that one object meets must not end the watch of its whole kind. The panic hook has printed it.
fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_listener_that_panics_stops_no_later_change() {
        let (cache, key) = (Cache::default(), Key::cluster("shop"));
        let namespace = Object::decode(Kind::Namespace, &json!({"metadata": {"name": "shop"}})).unwrap();
        cache.apply(Kind::Namespace, key.clone(), Ok(Some(namespace)), &|_, _| panic!("a bug"));
        assert!(cache.apply(Kind::Namespace, key, Ok(None), &|_, _| {}).is_some());
    }
}
