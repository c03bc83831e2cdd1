//! Fills a snapshot once, with as much of the cluster as an account may read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context as _;
use futures::future::try_join_all;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};

use super::discovery::served_version;
use super::retry::status_of;
use super::uninstalled;
use crate::model::labels::is_namespace_name;
use crate::{DecodeError, Key, Kind, Object, Settings, Snapshot};

const PAGE: u32 = 500;

#[derive(Default)]
pub struct Listing {
    /// It holds no ConfigMaps.
    pub snapshot: Snapshot,
    /// The kinds that the account may not list everywhere, each with the namespaces in which it could.
    pub restricted: BTreeMap<Kind, BTreeSet<Arc<str>>>,
    /// The kinds that the cluster does not serve.
    pub absent: BTreeSet<Kind>,
    pub undecodable: Vec<(Kind, Key, DecodeError)>,
}

impl Listing {
    /// A kind that may not be listed everywhere is tried in `namespace`, and in those that its routes lead to.
    pub async fn read(client: &Client, settings: Settings, namespace: &str) -> anyhow::Result<Self> {
        let kinds = Vec::from_iter(settings.kinds().into_iter().filter(|kind| *kind != Kind::ConfigMap));
        let mut listing = Self { snapshot: Snapshot::new(settings), ..Self::default() };
        let with_crd = Vec::from_iter(kinds.iter().filter(|kind| kind.crd_name().is_some()));
        let versions = try_join_all(with_crd.iter().map(|kind| served_version(client, **kind))).await;
        for (kind, version) in with_crd.into_iter().zip(versions.context("asking the API server what it serves")?) {
            match version {
                Some(version) => _ = listing.snapshot.versions.insert(*kind, version),
                None => {
                    listing.absent.insert(*kind);
                    let objects = uninstalled::load(client, listing.snapshot.settings(), *kind).await?;
                    listing.insert(*kind, objects);
                }
            }
        }
        let served = kinds.into_iter().filter(|kind| !listing.absent.contains(kind));
        listing.add(client, served.map(|kind| (kind, None)).collect()).await?;

        let (mut tried, mut next) = (BTreeSet::new(), BTreeSet::from([Arc::from(namespace)]));
        while !next.is_empty() && !listing.restricted.is_empty() {
            let kinds = listing.restricted.keys().filter(|kind| kind.is_namespaced());
            let wanted = kinds.flat_map(|kind| next.iter().map(|namespace| (*kind, Some(Arc::clone(namespace)))));
            listing.add(client, wanted.collect()).await?;
            tried.append(&mut next);
            next = &listing.named_namespaces() - &tried;
        }
        Ok(listing)
    }

    /// Whether such an object would be in the snapshot if it existed.
    pub fn sees(&self, kind: Kind, key: &Key) -> bool {
        self.restricted.get(&kind).is_none_or(|namespaces| namespaces.contains(&key.namespace))
    }

    /// Whether the rules conclude from this snapshot what they do from the operator's. The operator, too, goes on
    /// without ServiceImports.
    pub fn is_whole(&self) -> bool {
        self.restricted.keys().all(|kind| !kind.is_read_by_rules() || *kind == Kind::ServiceImport)
    }

    async fn add(&mut self, client: &Client, wanted: Vec<(Kind, Option<Arc<str>>)>) -> anyhow::Result<()> {
        let lists = wanted.iter().map(|(kind, namespace)| {
            let resource = self.snapshot.resource(*kind);
            let api = match namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            async move { list(api).await.with_context(|| format!("listing {}", kind.plural())) }
        });
        let lists = try_join_all(lists).await?;
        for ((kind, namespace), list) in wanted.into_iter().zip(lists) {
            match (&list, namespace) {
                (None, None) => _ = self.restricted.insert(kind, BTreeSet::new()),
                (Some(_), Some(namespace)) => _ = self.restricted.entry(kind).or_default().insert(namespace),
                _ => {}
            }
            self.insert(kind, list.unwrap_or_default());
        }
        Ok(())
    }

    fn insert(&mut self, kind: Kind, objects: Vec<DynamicObject>) {
        for DynamicObject { metadata, data, .. } in objects {
            let key = Key::of(&metadata);
            match Object::from_parts(kind, metadata, &data) {
                Ok(object) => _ = self.snapshot.insert(object),
                Err(error) => self.undecodable.push((kind, key, error)),
            }
        }
    }

    fn named_namespaces(&self) -> BTreeSet<Arc<str>> {
        let snapshot = &self.snapshot;
        let of_routes = snapshot.all_routes().flat_map(|route| {
            let named = route.parent_keys().chain(route.backend_keys());
            named.map(|(_, key)| key).chain(route.required_application())
        });
        let of_classes = snapshot.ingress_classes().filter_map(|(_, class)| class.gateway.as_ref().ok());
        let of_sets = snapshot.listener_sets().filter_map(|(_, set)| set.gateway.as_ref());
        let of_gateways = snapshot.gateways().filter_map(|(_, gateway)| gateway.named_tunnel());
        let named = of_routes.chain(of_classes).chain(of_sets).chain(of_gateways);
        // References are users' text, and a namespace becomes a part of an address.
        named.map(|key| key.namespace.clone()).filter(|namespace| is_namespace_name(namespace)).collect()
    }
}

/// None if the account may not.
async fn list(api: Api<DynamicObject>) -> kube::Result<Option<Vec<DynamicObject>>> {
    let (mut objects, mut page) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let mut list = match api.list(&page).await {
            Err(error) if status_of(&error) == Some(403) => return Ok(None),
            answer => answer?,
        };
        objects.append(&mut list.items);
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(Some(objects));
        }
    }
}
