//! Routes that ask for the very same hostname and match, of which only one gets the traffic.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Binding, Entry, Holder, Plane};
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::snapshot::Topic;
use crate::{Finding, Hostname, Rule, Snapshot};

/// The finding for an entry that gets no traffic.
pub fn loss(entry: &Entry<'_>, plane: Plane<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let rival = strongest_rival(entry, plane, snapshot).filter(|rival| rival.by_seniority(entry) == Ordering::Less)?;
    Some(finding(entry, &rival, " and takes precedence, so this match gets no traffic"))
}

/// For an entry under review: another route wins, or loses because of this change.
pub(crate) fn warning(entry: &Entry<'_>, plane: Plane<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let rival = strongest_rival(entry, plane, snapshot)?;
    if rival.by_seniority(entry) == Ordering::Less {
        return loss(entry, plane, snapshot);
    }
    let stored = snapshot.route_of(entry.route.kind, &entry.route.key);
    let is_new = stored.and_then(|stored| twin_in(stored, entry, plane, snapshot)).is_none();
    is_new.then(|| finding(entry, &rival, ", and loses its traffic to this route"))
}

/// The routes whose traffic this one may take or give back, whether or not it is admitted.
pub fn possible_rivals<'a>(route: &Route, snapshot: &'a Snapshot) -> Vec<&'a Arc<Route>> {
    let names: BTreeSet<Hostname> = possible_names(route, snapshot).collect();
    let places = names.iter().flat_map(|name| route.paths().map(move |path| (name, path)));
    places.flat_map(|(name, path)| asking_for(name, path, snapshot)).collect()
}

fn strongest_rival<'a>(entry: &Entry<'_>, plane: Plane<'_>, snapshot: &'a Snapshot) -> Option<Entry<'a>> {
    let others = asking_for(&entry.hostname, entry.path, snapshot)
        .filter(|other| (other.kind, &other.key) != (entry.route.kind, &entry.route.key));
    others.filter_map(|other| twin_in(other, entry, plane, snapshot)).min_by(Entry::by_seniority)
}

/// The routes with this path that a listener may admit under this very name.
fn asking_for<'a>(name: &Hostname, path: &PathMatch, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Arc<Route>> {
    let declared = [Some(name.clone()), None].into_iter().chain(name.wildcards().map(Some));
    let candidates = declared.flat_map(move |declared| snapshot.routes_about(&Topic::Match(declared.as_ref(), path)));
    candidates.filter(move |route| possible_names(route, snapshot).any(|possible| possible == *name))
}

/// Its own hostnames, and those to which listeners may narrow them.
fn possible_names(route: &Route, snapshot: &Snapshot) -> impl Iterator<Item = Hostname> {
    let is_broad = route.hostnames.is_empty() || route.hostnames.iter().any(Hostname::is_wildcard);
    let parents = route.parents.iter().filter(move |_| is_broad).filter_map(move |parent| {
        let (kind, key) = parent.target.as_ref()?;
        let section = parent.reference.section_name.as_ref();
        let listeners = Holder::of((*kind, key), snapshot)?.listeners().iter();
        Some(listeners.filter(move |listener| section.is_none_or(|name| *name == listener.name)))
    });
    let scopes = parents.flatten().filter_map(|listener| listener.scope());
    route.hostnames.iter().cloned().chain(scopes.filter(|scope| route.hostnames.is_empty() || !scope.is_any()))
}

fn twin_in<'a>(route: &'a Route, entry: &Entry<'_>, plane: Plane<'_>, snapshot: &'a Snapshot) -> Option<Entry<'a>> {
    Binding::of(route, snapshot).entries_on(plane).into_iter().find(|other| {
        // With the proxy, the listeners of one Gateway are told apart.
        let apart =
            plane.is_proxied() && other.gateway.key == entry.gateway.key && other.listener.port != entry.listener.port;
        other.hostname == entry.hostname
            && other.path == entry.path
            && other.matched.has_conditions_of(entry.matched)
            && !apart
    })
}

fn finding(entry: &Entry<'_>, rival: &Entry<'_>, outcome: &str) -> Finding {
    let (Route { kind, key, .. }, Entry { hostname, path, .. }) = (rival.route, entry);
    let problem = format!("{kind} {key} also matches {hostname} with {path}{outcome}");
    Finding::new(Rule::RouteShadowed, entry.field(), problem, "change one of the two matches, or delete one route")
}
