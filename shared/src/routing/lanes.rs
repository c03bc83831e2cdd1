//! Tells a Gateway's listeners apart, although a tunnel has no ports.
//!
//! Most Gateways have an HTTP listener alone while visitors use HTTPS, so a listener's scheme and port become
//! conditions only where another listener of the Gateway has routes for the same names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Entry, Holder, Ownership};
use crate::model::gateway::{Gateway, Listener};
use crate::proxy::{self, Scheme};
use crate::{Hostname, Key, Snapshot};

type Lane = proxy::Listener;

/// What a visitor's request must have for an entry to take it.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Condition {
    pub scheme: Option<Scheme>,
    pub port: Option<u16>,
    pub except_ports: Vec<u16>,
}

impl Condition {
    pub fn onto(self, matches: proxy::Match) -> proxy::Match {
        proxy::Match { scheme: self.scheme, port: self.port, except_ports: self.except_ports, ..matches }
    }
}

/// The listeners of one Gateway and its ListenerSets.
#[derive(Default)]
pub(super) struct Lanes {
    /// The hostnames that listeners keep for themselves on each port.
    scopes: BTreeMap<Hostname, BTreeSet<Lane>>,
    /// The lanes with routes for exactly this name, and for names that it covers.
    at: HashMap<Hostname, BTreeSet<Lane>>,
    below: HashMap<Hostname, BTreeSet<Lane>>,
    /// Like `at`, without the redirects to other listeners.
    answering: HashMap<Hostname, BTreeSet<Lane>>,
}

pub(super) fn lane(listener: &Listener) -> Lane {
    let scheme = if listener.protocol == "HTTPS" { Scheme::Https } else { Scheme::Http };
    Lane { scheme, port: listener.port.try_into().unwrap_or(scheme.port()) }
}

/// The patterns that cover a name, narrowest first, itself excepted.
fn broader(hostname: &Hostname) -> impl Iterator<Item = Hostname> {
    hostname.wildcards().chain((!hostname.is_any()).then(Hostname::any))
}

impl Lanes {
    pub fn of(gateway: &Gateway, snapshot: &Snapshot) -> Self {
        let mut lanes = Self::default();
        for holder in Holder::all(gateway, snapshot) {
            // A listener must not be a way to shut other namespaces' routes out of names that are theirs.
            let ownership = Ownership::of(&holder.key().namespace, snapshot);
            let serving = holder
                .listeners()
                .iter()
                .filter(|listener| listener.speaks_http() && holder.conflict(listener, snapshot).is_none());
            for listener in serving {
                if let Some(scope) = listener.scope().filter(|scope| scope.is_any() || ownership.includes(scope)) {
                    lanes.scopes.entry(scope).or_default().insert(lane(listener));
                }
            }
        }
        lanes
    }

    /// Whether a narrower listener on the same port takes every request that the entry could match.
    pub fn hide(&self, entry: &Entry<'_>) -> bool {
        let own = entry.listener.scope();
        let mut narrower = std::iter::once(entry.hostname.clone())
            .chain(broader(&entry.hostname))
            .take_while(|scope| Some(scope) != own.as_ref());
        narrower.any(|scope| self.scopes.get(&scope).is_some_and(|lanes| lanes.contains(&lane(entry.listener))))
    }

    pub fn occupy(&mut self, entry: &Entry<'_>) {
        let lane = lane(entry.listener);
        if !entry.redirects() {
            self.answering.entry(entry.hostname.clone()).or_default().insert(lane);
        }
        if self.at.entry(entry.hostname.clone()).or_default().insert(lane) {
            broader(&entry.hostname).for_each(|pattern| _ = self.below.entry(pattern).or_default().insert(lane));
        }
    }

    /// A route for a narrower name takes nothing else from a wildcard, unless that is a redirect: in front of
    /// applications on another listener, it would send their visitors round in circles.
    pub fn condition(&self, entry: &Entry<'_>) -> Condition {
        let below = self.below.get(&entry.hostname).filter(|_| entry.redirects());
        self.condition_in(&entry.hostname, lane(entry.listener), below)
    }

    fn condition_in(
        &self,
        hostname: &Hostname,
        Lane { scheme, port }: Lane,
        below: Option<&BTreeSet<Lane>>,
    ) -> Condition {
        let busy: BTreeSet<&Lane> =
            self.at.get(hostname).into_iter().chain(below).flatten().chain(self.above(hostname)).collect();
        // One port of each scheme takes the visitors who name no listener's: the usual one, or else the lowest.
        let ports = busy.iter().filter(|other| other.scheme == scheme).map(|other| other.port);
        let is_usual =
            ports.clone().min_by_key(|port| (*port != scheme.port(), *port)).is_none_or(|usual| usual == port);
        Condition {
            scheme: busy.iter().any(|other| other.scheme != scheme).then_some(scheme),
            port: (!is_usual).then_some(port),
            except_ports: ports.filter(|other| is_usual && *other != port).collect(),
        }
    }

    fn above(&self, hostname: &Hostname) -> impl Iterator<Item = &Lane> {
        broader(hostname).filter_map(|pattern| self.at.get(&pattern)).flatten()
    }

    /// Whether all that the entry's visitors could meet under broader names, by way of other listeners, is a redirect.
    pub fn only_redirects_above(all: &BTreeMap<&Key, Self>, entry: &Entry<'_>) -> bool {
        let own = (&entry.gateway.key, lane(entry.listener));
        let is_busy = |kind: fn(&Self) -> &HashMap<Hostname, BTreeSet<Lane>>| {
            all.iter().any(|(gateway, lanes)| {
                let mut above = broader(&entry.hostname).filter_map(|pattern| kind(lanes).get(&pattern)).flatten();
                above.any(|lane| (*gateway, *lane) != own)
            })
        };
        is_busy(|lanes| &lanes.at) && !is_busy(|lanes| &lanes.answering)
    }

    /// Where a listener has routes for a name and none for anything broader, its visitors must not go on to the
    /// broader routes of another listener.
    pub fn dead_ends(&self) -> BTreeSet<(&Hostname, Condition)> {
        let covered =
            self.at.iter().filter(|(name, _)| broader(name).any(|pattern| self.answering.contains_key(&pattern)));
        let places = covered.flat_map(|(name, lanes)| lanes.iter().map(move |lane| (name, *lane)));
        let last = places.filter(|(name, lane)| self.above(name).all(|other| other != lane));
        last.map(|(name, lane)| (name, self.condition_in(name, lane, None))).collect()
    }

    /// The hostnames with routes that a listener also takes on an unusual port, where they have none. A visitor who
    /// names that port means that listener.
    pub fn vacant(&self) -> BTreeSet<(&Hostname, Condition)> {
        let mut vacant = BTreeSet::new();
        for hostname in self.at.keys() {
            let patterns = || std::iter::once(hostname.clone()).chain(broader(hostname));
            let busy = patterns().filter_map(|pattern| self.at.get(&pattern)).flatten().map(|lane| lane.port);
            let served: BTreeSet<u16> = busy.chain([Scheme::Http.port(), Scheme::Https.port()]).collect();
            let listening = patterns().filter_map(|pattern| self.scopes.get(&pattern)).flatten().map(|lane| lane.port);
            let ports = listening.filter(|port| !served.contains(port));
            vacant.extend(ports.map(|port| (hostname, Condition { port: Some(port), ..Condition::default() })));
        }
        vacant
    }

    /// The hostnames whose requests must not go on to the routes of a broader listener.
    pub fn isolated(&self) -> impl Iterator<Item = (&Hostname, Condition)> {
        let pairs = self.scopes.iter().flat_map(|(scope, lanes)| lanes.iter().map(move |lane| (scope, *lane)));
        pairs
            .filter(|(scope, lane)| {
                broader(scope).any(|pattern| self.scopes.get(&pattern).is_some_and(|lanes| lanes.contains(lane)))
            })
            .map(|(scope, lane)| (scope, self.condition_in(scope, lane, None)))
    }
}
