//! Routes that ask for the very same hostname and match, of which only one gets the traffic.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Binding, Entry, ListenerOwner, Plane};
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::snapshot::Mention;
use crate::{Finding, Hostname, Key, Kind, Rule, Snapshot};

/// Finds the rivals of one route's entries on a plane. Each other route is expanded once, however many entries ask.
pub struct Rivals<'a> {
    plane: Plane<'a>,
    snapshot: &'a Snapshot,
    entries: HashMap<(Kind, &'a Key), HashMap<&'a PathMatch, Vec<Entry<'a>>>>,
}

impl<'a> Rivals<'a> {
    pub fn new(plane: Plane<'a>, snapshot: &'a Snapshot) -> Self {
        Self { plane, snapshot, entries: HashMap::new() }
    }

    /// The finding for an entry that gets no traffic.
    pub fn loss(&mut self, entry: &Entry<'_>) -> Option<Finding> {
        loss_to(entry, &self.strongest(entry)?)
    }

    /// For an entry under review: another route wins, or loses because of this change.
    pub(crate) fn warning(&mut self, entry: &Entry<'_>) -> Option<Finding> {
        let rival = self.strongest(entry)?;
        if let Some(loss) = loss_to(entry, &rival) {
            return Some(loss);
        }
        let stored = self.snapshot.route_of(entry.route.kind, &entry.route.key);
        let is_new = stored.and_then(|stored| self.twin_in(stored, entry)).is_none();
        is_new.then(|| finding(entry, &rival, ", and loses its traffic to this route"))
    }

    fn strongest(&mut self, entry: &Entry<'_>) -> Option<Entry<'a>> {
        let names = BTreeSet::from([entry.hostname.clone()]);
        let others = asking_for(&names, entry.path, self.snapshot)
            .filter(|other| (other.kind, &other.key) != (entry.route.kind, &entry.route.key));
        others.filter_map(|other| self.twin_in(other, entry)).min_by(Entry::by_seniority)
    }

    fn twin_in(&mut self, route: &'a Route, entry: &Entry<'_>) -> Option<Entry<'a>> {
        let by_path = self.entries.entry((route.kind, &route.key)).or_insert_with(|| {
            let mut by_path: HashMap<_, Vec<_>> = HashMap::new();
            for other in Binding::of(route, self.snapshot).entries_on(self.plane) {
                by_path.entry(other.path).or_default().push(other);
            }
            by_path
        });
        let is_twin = |other: &&Entry<'_>| {
            // With the proxy, the listeners of one Gateway are told apart.
            let apart = self.plane.is_proxied()
                && other.gateway.key == entry.gateway.key
                && (other.listener.port, &other.listener.hostname) != (entry.listener.port, &entry.listener.hostname);
            other.hostname == entry.hostname && other.matched.has_conditions_of(entry.matched) && !apart
        };
        by_path.get(entry.path)?.iter().find(is_twin).cloned()
    }
}

fn loss_to(entry: &Entry<'_>, rival: &Entry<'_>) -> Option<Finding> {
    let loses = rival.by_seniority(entry) == Ordering::Less;
    loses.then(|| finding(entry, rival, " and takes precedence, so this match gets no traffic"))
}

/// The hostnames and paths on which some routes may take traffic from others or give it back, admitted or not.
#[derive(Default)]
pub struct Contested(HashMap<PathMatch, BTreeSet<Hostname>>);

impl Contested {
    pub fn add(&mut self, route: &Route, snapshot: &Snapshot) {
        for path in route.paths() {
            self.0.entry(path.clone()).or_default().extend(possible_names(route, snapshot));
        }
    }

    pub fn rivals<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Route>> {
        self.0.iter().flat_map(|(path, names)| asking_for(names, path, snapshot))
    }
}

/// The routes with this path that a listener may admit under one of these very names.
fn asking_for<'a>(
    names: &BTreeSet<Hostname>,
    path: &PathMatch,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a Arc<Route>> {
    let covering = names.iter().flat_map(|name| name.wildcards().chain([name.clone()]));
    let declared: BTreeSet<Option<Hostname>> = covering.map(Some).chain([None]).collect();
    let candidates =
        declared.into_iter().flat_map(move |name| snapshot.routes_about(&Mention::Match(name.as_ref(), path)));
    candidates.filter(move |route| possible_names(route, snapshot).any(|possible| names.contains(&possible)))
}

/// Its own hostnames, and those to which listeners may narrow them.
fn possible_names(route: &Route, snapshot: &Snapshot) -> impl Iterator<Item = Hostname> {
    let is_broad = route.hostnames.is_empty() || route.hostnames.iter().any(Hostname::is_wildcard);
    let parents = route.parents.iter().filter(move |_| is_broad).filter_map(move |parent| {
        let (kind, key) = parent.target.as_ref()?;
        let section = parent.reference.section_name.as_ref();
        let listeners = ListenerOwner::of((*kind, key), snapshot)?.listeners().iter();
        Some(listeners.filter(move |listener| section.is_none_or(|name| *name == listener.name)))
    });
    let scopes = parents.flatten().filter_map(|listener| listener.scope());
    route.hostnames.iter().cloned().chain(scopes.filter(|scope| route.hostnames.is_empty() || !scope.is_any()))
}

fn finding(entry: &Entry<'_>, rival: &Entry<'_>, outcome: &str) -> Finding {
    let (Route { kind, key, .. }, Entry { hostname, path, .. }) = (rival.route, entry);
    let problem = format!("{kind} {key} also matches {hostname} with {path}{outcome}");
    Finding::new(Rule::RouteShadowed, entry.field(), problem, "change one of the two matches, or delete one route")
}
