//! Finds the few routes that concern an object without looking at the rest.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::{Hostname, Key, Kind};

/// Something that a route mentions.
#[derive(Hash)]
pub enum Mention<'a> {
    /// A parent, a backend, or the Access application that the route requires.
    Object(Kind, &'a Key),
    /// A Gateway or ListenerSet, as routes of one kind name it.
    ParentOf(Kind, (Kind, &'a Key)),
    /// A Gateway or ListenerSet that only the route's status still names.
    FormerParent(Kind, &'a Key),
    /// A hostname as the route declares it, before any listener narrows it.
    Hostname(Option<&'a Hostname>),
    /// Such a hostname, of a route that requires Access.
    ProtectedHostname(Option<&'a Hostname>),
    /// The hostname of a TCPRoute.
    TcpHostname(&'a Hostname),
    /// A path with such a hostname.
    Match(Option<&'a Hostname>, &'a PathMatch),
    /// A default backend, or a rule without a host.
    CatchAll,
}

/// Mentions are stored as hashes, which keeps the index small. A collision only adds a candidate.
///
/// It holds the routes themselves, since finding each again by its key would cost more as the cluster grows.
#[derive(Clone, Debug, Default)]
pub(super) struct RouteIndex(BTreeSet<(u64, Option<ByName>)>);

#[derive(Clone, Debug)]
struct ByName(Arc<Route>);

impl RouteIndex {
    /// Also replaces a version that has the same mentions.
    pub fn insert(&mut self, route: &Arc<Route>) {
        for mention in mentions(route) {
            self.0.replace((mention.digest(), Some(ByName(route.clone()))));
        }
    }

    pub fn remove(&mut self, route: &Arc<Route>) {
        for mention in mentions(route) {
            self.0.remove(&(mention.digest(), Some(ByName(route.clone()))));
        }
    }

    pub fn get(&self, mention: &Mention<'_>) -> impl Iterator<Item = &Arc<Route>> + use<'_> {
        let digest = mention.digest();
        // None sorts before every route.
        let found = self.0.range((digest, None)..).take_while(move |(found, _)| *found == digest);
        found.filter_map(|(_, route)| Some(&route.as_ref()?.0))
    }
}

impl Ord for ByName {
    fn cmp(&self, other: &Self) -> Ordering {
        (&self.0.key, self.0.kind).cmp(&(&other.0.key, other.0.kind))
    }
}

impl PartialOrd for ByName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByName {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByName {}

impl Mention<'_> {
    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

fn mentions(route: &Route) -> impl Iterator<Item = Mention<'_>> {
    let hostnames = route.hostnames.iter().map(Some).chain(route.hostnames.is_empty().then_some(None));
    let matches =
        hostnames.clone().flat_map(|hostname| route.paths_on(hostname).map(move |path| Mention::Match(hostname, path)));
    let application = route.required_application().map(|key| (Kind::AccessApplication, key));
    let objects = route.parent_keys().chain(route.backend_keys()).chain(application);
    let parents = route.parent_keys().map(|parent| Mention::ParentOf(route.kind, parent));
    let former = route.former_parents.iter().flat_map(|parent| &parent.target);
    objects
        .map(|(kind, key)| Mention::Object(kind, key))
        .chain(parents)
        .chain(former.map(|(kind, key)| Mention::FormerParent(*kind, key)))
        .chain(matches)
        .chain(route.hostnames.iter().filter(|_| route.protocol.is_tcp()).map(Mention::TcpHostname))
        .chain(route.catch_alls().next().map(|_| Mention::CatchAll))
        .chain(hostnames.clone().filter(|_| route.required_application().is_some()).map(Mention::ProtectedHostname))
        .chain(hostnames.map(Mention::Hostname))
}
