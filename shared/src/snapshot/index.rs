//! Finds the few routes that concern an object without looking at the rest.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::{Hostname, Key, Kind};

/// Something that a route mentions.
#[derive(Hash)]
pub enum Topic<'a> {
    Gateway(&'a Key),
    ListenerSet(&'a Key),
    /// A Gateway or ListenerSet, as routes of one kind name it.
    ParentOf(Kind, (Kind, &'a Key)),
    Service(&'a Key),
    ServiceImport(&'a Key),
    ExternalBackend(&'a Key),
    RequiredApplication(&'a Key),
    /// A hostname as the route declares it, before any listener narrows it.
    Hostname(Option<&'a Hostname>),
    /// A path with such a hostname.
    Match(Option<&'a Hostname>, &'a PathMatch),
}

/// Topics are stored as hashes, which keeps the index small. A collision only adds a candidate.
///
/// It holds the routes themselves, since finding each again by its key would cost more as the cluster grows.
#[derive(Clone, Debug, Default)]
pub(super) struct RouteIndex(BTreeMap<(u64, Key, Kind), Arc<Route>>);

impl RouteIndex {
    /// Also replaces a version that has the same topics.
    pub fn insert(&mut self, route: &Arc<Route>) {
        self.0.extend(topics(route).map(|topic| ((topic.digest(), route.key.clone(), route.kind), route.clone())));
    }

    pub fn remove(&mut self, route: &Route) {
        for topic in topics(route) {
            self.0.remove(&(topic.digest(), route.key.clone(), route.kind));
        }
    }

    pub fn get(&self, topic: &Topic<'_>) -> impl Iterator<Item = &Arc<Route>> + use<'_> {
        let digest = topic.digest();
        let from_first = self.0.range((digest, Key::default(), Kind::ROUTES[0])..);
        from_first.take_while(move |((found, ..), _)| *found == digest).map(|(_, route)| route)
    }
}

impl<'a> Topic<'a> {
    /// The topic of a parent or a backend.
    pub fn of((kind, key): (Kind, &'a Key)) -> Self {
        match kind {
            Kind::Gateway => Self::Gateway(key),
            Kind::ListenerSet => Self::ListenerSet(key),
            Kind::ExternalBackend => Self::ExternalBackend(key),
            Kind::ServiceImport => Self::ServiceImport(key),
            _ => Self::Service(key),
        }
    }

    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

fn topics(route: &Route) -> impl Iterator<Item = Topic<'_>> {
    let hostnames = route.hostnames.iter().map(Some).chain(route.hostnames.is_empty().then_some(None));
    let matches = hostnames.clone().flat_map(|hostname| route.paths().map(move |path| Topic::Match(hostname, path)));
    let references = route.parent_keys().chain(route.backend_keys()).map(Topic::of);
    let references = references.chain(route.parent_keys().map(|parent| Topic::ParentOf(route.kind, parent)));
    references
        .chain(route.required_application().map(Topic::RequiredApplication))
        .chain(matches)
        .chain(hostnames.map(Topic::Hostname))
}
