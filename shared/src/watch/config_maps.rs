//! Reads only the ConfigMaps that BackendTLSPolicies name. Of all others, which may be large, only metadata passes by.

use std::collections::HashSet;

use futures::StreamExt;
use kube::api::{DynamicObject, ListParams, PartialObjectMeta};
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use tokio::sync::Mutex;

use super::retry::{Backoff, events, status_of};
use super::{Cache, OnChange};
use crate::model::labels::is_object_name;
use crate::{Key, Kind, Object};

/// Those that are named. It is locked from a read until that is stored, so that an older read never lands last.
#[derive(Default)]
pub(super) struct Named(Mutex<HashSet<Key>>);

impl Cache {
    pub(super) async fn follow_config_maps(&self, client: Client, round: u64, on_change: &OnChange) {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &Kind::ConfigMap.resource());
        let mut events = events(Kind::ConfigMap.to_string(), api, None);
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(object) | Event::Delete(object)) => {
                    if let Some(key) = self.config_maps.0.lock().await.get(&Key::of(&object.metadata)) {
                        self.read_config_map(&client, key, on_change).await;
                    }
                }
                Ok(Event::InitDone) => {
                    for key in self.config_maps.0.lock().await.iter() {
                        self.read_config_map(&client, key, on_change).await;
                    }
                    self.listed(Kind::ConfigMap, round);
                }
                _ => {}
            }
        }
    }

    /// For a policy that is about to be stored, so that its certificates are never missing for a moment.
    pub(super) async fn read_config_maps_of(&self, object: &Object, client: &Client, on_change: &OnChange) {
        let Object::BackendTlsPolicy(policy) = object else { return };
        if !self.listed_in.borrow().contains_key(&Kind::ConfigMap) {
            return;
        }
        let mut named = self.config_maps.0.lock().await;
        for key in policy.authorities.iter().flatten().filter(|key| is_object_name(&key.name)) {
            if !named.contains(key) {
                self.read_config_map(client, key, on_change).await;
                named.insert(key.clone());
            }
        }
    }

    /// For a policy that has been replaced or removed.
    pub(super) async fn drop_config_maps_of(&self, old: Option<Object>, on_change: &OnChange) {
        let Some(Object::BackendTlsPolicy(policy)) = old else { return };
        let mut named = self.config_maps.0.lock().await;
        for key in policy.authorities.iter().flatten() {
            if !self.read().needs_config_map(key) && named.remove(key) {
                self.apply(Kind::ConfigMap, key.clone(), Ok(None), on_change);
            }
        }
    }

    /// It tries until it knows, since a failed read must not pass for a deletion.
    async fn read_config_map(&self, client: &Client, key: &Key, on_change: &OnChange) {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &key.namespace, &Kind::ConfigMap.resource());
        // A list, so that the permissions of the watch suffice.
        let (by_name, mut backoff) =
            (ListParams::default().fields(&format!("metadata.name={}", key.name)), Backoff::default());
        let found = loop {
            match api.list(&by_name).await {
                Ok(mut list) => break list.items.pop(),
                Err(error) => backoff.wait(Kind::ConfigMap.name(), status_of(&error), &error).await,
            }
        };
        let new = found.map(|found| Object::from_parts(Kind::ConfigMap, found.metadata, &found.data)).transpose();
        self.apply(Kind::ConfigMap, key.clone(), new, on_change);
    }
}
