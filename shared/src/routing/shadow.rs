//! Routes that ask for the very same hostname and match, of which only one gets the traffic.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{Binding, Entry, ListenerOwner, Plane};
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::snapshot::Mention;
use crate::{Finding, Hostname, Rule, Snapshot};

/// The finding for the first of one route's entries that gets no traffic.
pub fn first_loss(entries: &[Entry<'_>], plane: Plane<'_>, snapshot: &Snapshot) -> Option<Finding> {
    entries.iter().zip(strongest_rivals(entries, plane, snapshot)).find_map(|(entry, rival)| loss_to(entry, &rival?))
}

/// For the entries of a route under review: another route wins, or loses because of this change.
pub(crate) fn warnings<'a>(
    entries: &'a [Entry<'a>],
    plane: Plane<'_>,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = Finding> + use<'a> {
    let rivals = strongest_rivals(entries, plane, snapshot);
    let contested = entries.first().filter(|_| rivals.iter().any(Option::is_some));
    let stored = contested.and_then(|entry| snapshot.route_of(entry.route.kind, &entry.route.key));
    let earlier = strongest_twins(entries, stored.into_iter(), plane, snapshot);
    entries.iter().zip(rivals).zip(earlier).filter_map(|((entry, rival), earlier)| {
        let rival = rival?;
        let takes_over = || earlier.is_none().then(|| finding(entry, &rival, ", and loses its traffic to this route"));
        loss_to(entry, &rival).or_else(takes_over)
    })
}

fn strongest_rivals<'a>(entries: &[Entry<'_>], plane: Plane<'_>, snapshot: &'a Snapshot) -> Vec<Option<Entry<'a>>> {
    let mut contested = Contested::default();
    for entry in entries {
        contested.0.entry(entry.path.clone()).or_default().insert(entry.hostname.clone());
    }
    let mut others = BTreeMap::new();
    others.extend(contested.rivals(snapshot).map(|other| ((other.kind, &other.key), other)));
    others.retain(|other, _| entries.first().is_some_and(|entry| *other != (entry.route.kind, &entry.route.key)));
    strongest_twins(entries, others.into_values(), plane, snapshot)
}

/// For each entry, the oldest of `routes` with the same match. Each of those is expanded once, and then dropped.
fn strongest_twins<'a>(
    entries: &[Entry<'_>],
    routes: impl Iterator<Item = &'a Arc<Route>>,
    plane: Plane<'_>,
    snapshot: &'a Snapshot,
) -> Vec<Option<Entry<'a>>> {
    let mut strongest: Vec<Option<Entry<'a>>> = vec![None; entries.len()];
    for route in routes {
        let theirs = Binding::of(route, snapshot).entries_on(plane);
        let mut by_match: HashMap<_, Vec<_>> = HashMap::new();
        theirs.iter().for_each(|other| by_match.entry((&other.hostname, other.path)).or_default().push(other));
        for (entry, strongest) in entries.iter().zip(&mut strongest) {
            let twin = by_match.get(&(&entry.hostname, entry.path)).into_iter().flatten().find(|other| {
                // With the proxy, the listeners of one Gateway are told apart.
                let apart = plane.is_proxied()
                    && other.gateway.key == entry.gateway.key
                    && (other.listener.port, &other.listener.hostname)
                        != (entry.listener.port, &entry.listener.hostname);
                !apart && other.matched.has_conditions_of(entry.matched)
            });
            if let Some(twin) = twin.filter(|twin| strongest.as_ref().is_none_or(|it| twin.by_seniority(it).is_lt())) {
                *strongest = Some((*twin).clone());
            }
        }
    }
    strongest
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
        let section = parent.reference.section_name.as_deref();
        let listeners = ListenerOwner::of((*kind, key), snapshot)?.listeners().iter();
        Some(listeners.filter(move |listener| section.is_none_or(|name| name == listener.name)))
    });
    let scopes = parents.flatten().filter_map(|listener| listener.scope());
    route.hostnames.iter().cloned().chain(scopes.filter(|scope| route.hostnames.is_empty() || !scope.is_any()))
}

fn finding(entry: &Entry<'_>, rival: &Entry<'_>, outcome: &str) -> Finding {
    let (Route { kind, key, .. }, Entry { hostname, path, .. }) = (rival.route, entry);
    let problem = format!("{kind} {key} also matches {hostname} with {path}{outcome}");
    Finding::new(Rule::RouteShadowed, entry.field(), problem, "change one of the two matches, or delete one route")
}
