//! Keeps a snapshot current from the API server's watches.

mod config_maps;
mod retry;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::watch;
use tracing::{debug, warn};

pub use self::retry::{client, events};
use crate::{DecodeError, Key, Kind, Object, Settings, Snapshot};

/// How often to look whether an optional kind has been installed.
const ABSENT_KIND_POLL: Duration = Duration::from_secs(30);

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

type OnChange = dyn Fn(&Snapshot, &Change) + Send + Sync;

#[derive(Clone, Default)]
pub struct Cache {
    snapshot: Arc<RwLock<Snapshot>>,
    /// How many relists have been asked for.
    round: watch::Sender<u64>,
    /// The last round in which each kind was listed whole.
    listed_in: watch::Sender<HashMap<Kind, Option<u64>>>,
    config_maps: Arc<config_maps::Named>,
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
        // Listing a kind that is not installed would put a warning of kube's into the log each time.
        while kind.is_optional() && is_served(&client, kind).await.is_ok_and(|is_served| !is_served) {
            self.go_on_without(kind, round).await;
        }
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind.resource());
        let start = || events(kind.to_string(), api.clone(), None);
        let (mut events, mut listed) = (start(), None);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed = Some(HashSet::new()),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    listed.iter_mut().for_each(|listed| _ = listed.insert(Key::of(&object.metadata)));
                    self.store(kind, object, &client, on_change).await;
                }
                Ok(Event::InitDone) => {
                    // What was deleted while the watch was broken gets no event of its own.
                    let listed = listed.take().unwrap_or_default();
                    let stored: Vec<Key> = self.read().all(kind).map(|(key, _)| key.clone()).collect();
                    for key in stored.into_iter().filter(|key| !listed.contains(key)) {
                        self.remove(kind, key, on_change).await;
                    }
                    self.listed(kind, round);
                }
                Ok(Event::Delete(object)) => self.remove(kind, Key::of(&object.metadata), on_change).await,
                // Roles that were written by hand may leave an optional kind out.
                Err(Some(403 | 404)) if kind.is_optional() && listed.is_some() => {
                    self.go_on_without(kind, round).await;
                    events = start();
                }
                Err(_) => {}
            }
        }
    }

    fn listed(&self, kind: Kind, round: u64) {
        self.listed_in.send_modify(|kinds| _ = kinds.insert(kind, Some(round)));
    }

    async fn go_on_without(&self, kind: Kind, round: u64) {
        debug!(%kind, "the kind is not installed, or may not be listed");
        self.listed(kind, round);
        tokio::time::sleep(ABSENT_KIND_POLL).await;
    }

    async fn store(
        &self,
        kind: Kind,
        DynamicObject { metadata, data, .. }: DynamicObject,
        client: &Client,
        on_change: &OnChange,
    ) {
        let key = Key::of(&metadata);
        let decoded = Object::from_parts(kind, metadata, &data)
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
        on_change(&RwLockWriteGuard::downgrade(snapshot), &change);
        change.old
    }
}

async fn is_served(client: &Client, kind: Kind) -> kube::Result<bool> {
    let (resource, groups) = (kind.resource(), client.list_api_groups().await?.groups);
    if !groups.iter().flat_map(|group| &group.versions).any(|version| version.group_version == resource.api_version) {
        return Ok(false);
    }
    let served = client.list_api_group_resources(&resource.api_version).await?.resources;
    Ok(served.iter().any(|served| served.name == resource.plural))
}
