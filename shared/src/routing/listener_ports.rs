//! Tells a Gateway's listeners apart, although a tunnel has no ports.
//!
//! Most Gateways have an HTTP listener alone while visitors use HTTPS, so a listener's scheme and port become
//! conditions only where another listener of the Gateway has routes for the same names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Entry, HostnameOwnership, ListenerOwner};
use crate::model::gateway::{Gateway, Listener};
use crate::proxy::{self, ListenerPort, Scheme};
use crate::{Hostname, Key, Snapshot};

/// What a visitor's request must have for an entry to take it.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct PortMatch {
    pub scheme: Option<Scheme>,
    pub port: Option<u16>,
    pub except_ports: Vec<u16>,
}

impl PortMatch {
    pub(crate) fn onto(self, matches: proxy::Match) -> proxy::Match {
        proxy::Match { scheme: self.scheme, port: self.port, except_ports: self.except_ports, ..matches }
    }
}

/// Each port once. Most names have one, for which a set would take ten times the room.
type PortsByName = HashMap<Hostname, Vec<ListenerPort>>;

/// Gives whether the port is new.
fn add(ports: &mut PortsByName, name: Hostname, port: ListenerPort) -> bool {
    let known = ports.entry(name).or_insert_with(|| Vec::with_capacity(1));
    let is_new = !known.contains(&port);
    known.extend(is_new.then_some(port));
    is_new
}

/// The listeners of one Gateway and its ListenerSets.
#[derive(Default)]
pub(super) struct PortMap {
    /// The hostnames that listeners keep for themselves on each port.
    scopes: BTreeMap<Hostname, BTreeSet<ListenerPort>>,
    /// The ports with routes for exactly this name, and for names that it covers.
    at: PortsByName,
    below: PortsByName,
    /// Like `at`, for patterns alone, and without the redirects to other listeners.
    answering: PortsByName,
}

pub(super) fn port_of(listener: &Listener) -> ListenerPort {
    let scheme = if listener.protocol == "HTTPS" { Scheme::Https } else { Scheme::Http };
    ListenerPort { scheme, port: listener.port.try_into().unwrap_or(scheme.port()) }
}

/// The patterns that cover a name, narrowest first, itself excepted.
fn broader(hostname: &Hostname) -> impl Iterator<Item = Hostname> {
    hostname.wildcards().chain((!hostname.is_any()).then(Hostname::any))
}

impl PortMap {
    pub fn of(gateway: &Gateway, snapshot: &Snapshot) -> Self {
        let mut ports = Self::default();
        for holder in ListenerOwner::all(gateway, snapshot) {
            // A listener must not be a way to shut other namespaces' routes out of names that are theirs.
            let ownership = HostnameOwnership::of(&holder.key().namespace, snapshot);
            let serving = holder
                .listeners()
                .iter()
                .filter(|listener| listener.speaks_http() && holder.conflict(listener, snapshot).is_none());
            for listener in serving {
                if let Some(scope) = listener.scope().filter(|scope| scope.is_any() || ownership.includes(scope)) {
                    ports.scopes.entry(scope).or_default().insert(port_of(listener));
                }
            }
        }
        ports
    }

    /// Whether a narrower listener on the same port takes every request that the entry could match.
    pub(crate) fn hide(&self, entry: &Entry<'_>) -> bool {
        let own = entry.listener.scope();
        let mut narrower = std::iter::once(entry.hostname.clone())
            .chain(broader(&entry.hostname))
            .take_while(|scope| Some(scope) != own.as_ref());
        narrower.any(|scope| self.scopes.get(&scope).is_some_and(|ports| ports.contains(&port_of(entry.listener))))
    }

    pub(crate) fn occupy(&mut self, entry: &Entry<'_>) {
        let port = port_of(entry.listener);
        if (entry.hostname.is_wildcard() || entry.hostname.is_any()) && !entry.redirects() {
            add(&mut self.answering, entry.hostname.clone(), port);
        }
        if add(&mut self.at, entry.hostname.clone(), port) {
            broader(&entry.hostname).for_each(|pattern| _ = add(&mut self.below, pattern, port));
        }
    }

    /// A route for a narrower name takes nothing else from a wildcard, unless that is a redirect: in front of
    /// applications on another listener, it would send their visitors round in circles.
    pub(crate) fn condition(&self, entry: &Entry<'_>) -> PortMatch {
        let below = self.below.get(&entry.hostname).filter(|_| entry.redirects());
        self.condition_in(&entry.hostname, port_of(entry.listener), below)
    }

    fn condition_in(
        &self,
        hostname: &Hostname,
        ListenerPort { scheme, port }: ListenerPort,
        below: Option<&Vec<ListenerPort>>,
    ) -> PortMatch {
        let busy: BTreeSet<&ListenerPort> =
            self.at.get(hostname).into_iter().chain(below).flatten().chain(self.above(hostname)).collect();
        // One port of each scheme takes the visitors who name no listener's: the usual one, or else the lowest.
        let ports = busy.iter().filter(|other| other.scheme == scheme).map(|other| other.port);
        let is_usual =
            ports.clone().min_by_key(|port| (*port != scheme.port(), *port)).is_none_or(|usual| usual == port);
        PortMatch {
            scheme: busy.iter().any(|other| other.scheme != scheme).then_some(scheme),
            port: (!is_usual).then_some(port),
            except_ports: ports.filter(|other| is_usual && *other != port).collect(),
        }
    }

    fn above(&self, hostname: &Hostname) -> impl Iterator<Item = &ListenerPort> {
        broader(hostname).filter_map(|pattern| self.at.get(&pattern)).flatten()
    }

    /// Whether all that the entry's visitors could meet under broader names, by way of other listeners, is a redirect.
    pub(crate) fn only_redirects_above(all: &BTreeMap<&Key, Self>, entry: &Entry<'_>) -> bool {
        let own = (&entry.gateway.key, port_of(entry.listener));
        let is_busy = |kind: fn(&Self) -> &PortsByName| {
            all.iter().any(|(gateway, ports)| {
                let mut above = broader(&entry.hostname).filter_map(|pattern| kind(ports).get(&pattern)).flatten();
                above.any(|port| (*gateway, *port) != own)
            })
        };
        is_busy(|ports| &ports.at) && !is_busy(|ports| &ports.answering)
    }

    /// Where a listener has routes for a name and none for anything broader, its visitors must not go on to the
    /// broader routes of another listener.
    pub(crate) fn dead_ends(&self) -> BTreeSet<(&Hostname, PortMatch)> {
        let covered =
            self.at.iter().filter(|(name, _)| broader(name).any(|pattern| self.answering.contains_key(&pattern)));
        let pairs = covered.flat_map(|(name, ports)| ports.iter().map(move |port| (name, *port)));
        let last = pairs.filter(|(name, port)| self.above(name).all(|other| other != port));
        last.map(|(name, port)| (name, self.condition_in(name, port, None))).collect()
    }

    /// The hostnames with routes that a listener also takes on an unusual port, where they have none. A visitor who
    /// names that port means that listener.
    pub(crate) fn vacant(&self) -> BTreeSet<(&Hostname, PortMatch)> {
        let mut vacant = BTreeSet::new();
        for hostname in self.at.keys() {
            let patterns = || std::iter::once(hostname.clone()).chain(broader(hostname));
            let busy = patterns().filter_map(|pattern| self.at.get(&pattern)).flatten().map(|at| at.port);
            let served: BTreeSet<u16> = busy.chain([Scheme::Http.port(), Scheme::Https.port()]).collect();
            let listening = patterns().filter_map(|pattern| self.scopes.get(&pattern)).flatten().map(|at| at.port);
            let ports = listening.filter(|port| !served.contains(port));
            vacant.extend(ports.map(|port| (hostname, PortMatch { port: Some(port), ..PortMatch::default() })));
        }
        vacant
    }

    /// The hostnames whose requests must not go on to the routes of a broader listener.
    pub(crate) fn isolated(&self) -> impl Iterator<Item = (&Hostname, PortMatch)> {
        let pairs = self.scopes.iter().flat_map(|(scope, ports)| ports.iter().map(move |port| (scope, *port)));
        pairs
            .filter(|(scope, port)| {
                broader(scope).any(|pattern| self.scopes.get(&pattern).is_some_and(|ports| ports.contains(port)))
            })
            .map(|(scope, port)| (scope, self.condition_in(scope, port, None)))
    }
}
