//! What one route contributes to a plane, and which of two entries takes a request.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::attach::common_hostnames;
use super::{Attachment, Backend, Binding, Plane, PlaneId, ProxyBackend, catch_all, rule_backend};
use crate::api::CloudflareTunnel;
use crate::model::filter::Effect;
use crate::model::gateway::{Gateway, Listener};
use crate::model::object::by_seniority;
use crate::model::path::PathMatch;
use crate::model::route::{HostScope, Match, Route, RouteRule};
use crate::{Finding, Hostname, Key, Rule, proxy};

/// The most matches of one route, counted for each of its hostnames on each listener.
const MOST_ENTRIES: usize = 20_000;

/// A denial must cover all that an invalid path was meant to, and outrank every prefix.
static EVERY_PATH: PathMatch = PathMatch::Regex(String::new());
static CLOSURE: Match = Match::CLOSURE;
static ANY_PATH: PathMatch = PathMatch::ANY;
static REMAINDER: Match = Match::REMAINDER;

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub route: &'a Route,
    pub gateway: &'a Gateway,
    pub listener: &'a Listener,
    /// With the proxy, it may be [`Hostname::any`].
    pub hostname: Hostname,
    pub path: &'a PathMatch,
    pub matched: &'a Match,
    /// The positions of the rule in the route, and of the match in the rule.
    pub position: (usize, usize),
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Forward(Box<Backend>),
    /// The proxy applies the rule. For an Access-required route, `grpc` names a Service whose port is marked as gRPC.
    Proxy {
        grpc: Option<Key>,
    },
    /// The rule has no backend that works, or a filter that cannot be applied: 500.
    NoBackend,
    /// The route cannot be served, but its requests must not fall to a broader rule: 503.
    Unavailable,
}

/// A hostname under which a listener admits the route.
type ListenerHost<'a> = (&'a Gateway, &'a Listener, Hostname);

impl<'a> Binding<'a> {
    /// The route's entries in the table of `tunnel`, when cloudflared does the routing.
    pub fn entries(&self, tunnel: &Key) -> Vec<Entry<'a>> {
        let route = self.route;
        let on_tunnel = self.attachments.iter().filter(|attachment| attachment.admitting_tunnel() == Some(tunnel));
        let mut seen = BTreeSet::new();
        let hosts = on_tunnel.flat_map(|attachment| self.hosts(attachment));
        let hosts: Vec<_> =
            hosts.filter(|(.., hostname)| !hostname.is_any() && seen.insert(hostname.clone())).collect();
        let supported = route.fits_cloudflared();
        // A match that we cannot express is left out and never widened, unless it is widened into a denial.
        if hosts.is_empty() || (!supported && route.options.access_required.is_none()) {
            return Vec::new();
        }
        let servable = supported && self.origin_faults(self.snapshot.tunnel(tunnel).map(|found| &**found)).is_empty();
        self.expand(&hosts, |rule| {
            let forward =
                || rule_backend(route, rule, self.snapshot).0.map(Box::new).map_or(Action::NoBackend, Action::Forward);
            Some(if servable { forward() } else { Action::Unavailable })
        })
    }

    /// The route's entries in the table that the proxies of `planes` share.
    pub fn proxy_entries(&self, planes: &[PlaneId]) -> Vec<Entry<'a>> {
        let route = self.route;
        if route.protocol.is_tcp() {
            let tunnels = self.tunnels().into_iter().filter(|key| planes.contains(&PlaneId::Tunnel((*key).clone())));
            return tunnels.flat_map(|tunnel| self.entries(tunnel)).collect();
        }
        let mut entries = Vec::new();
        for attachment in &self.attachments {
            let Some(plane) = attachment.plane.as_ref().ok().filter(|plane| planes.contains(&plane.id())) else {
                continue;
            };
            let admissible = route.hostname_faults.is_empty()
                && self.transport_fault(*plane).is_none()
                && self.rival(attachment).is_none();
            let servable = self.origin_faults(plane.tunnel()).is_empty();
            entries.extend(self.expand(&self.hosts(attachment), |(index, rule)| {
                if !admissible || !rule.matchable || !route.fits_proxy(index) {
                    return route.options.access_required.as_ref().map(|_| Action::Unavailable);
                }
                Some(match (servable, rule.usable) {
                    (false, _) => Action::Unavailable,
                    (true, false) => Action::NoBackend,
                    (true, true) => Action::Proxy { grpc: self.unguarded_service(rule, plane.tunnel()) },
                })
            }));
        }
        entries
    }

    /// The route's entries on a plane, as it is meant to run.
    pub fn entries_on(&self, plane: Plane<'_>) -> Vec<Entry<'a>> {
        match plane {
            Plane::Tunnel(key, _) if !plane.is_proxied() => self.entries(key),
            _ => self.proxy_entries(&[plane.id()]),
        }
    }

    fn unguarded_service(&self, rule: &RouteRule, tunnel: Option<&CloudflareTunnel>) -> Option<Key> {
        self.route.options.access_required.as_ref()?;
        rule.references().find_map(|backend| {
            ProxyBackend::of(self.route, backend, tunnel, self.snapshot).ok()?.grpc_service.cloned()
        })
    }

    fn hosts(&self, attachment: &Attachment<'a>) -> Vec<ListenerHost<'a>> {
        let Ok(admitted) = &attachment.listeners else { return Vec::new() };
        let hosts = admitted.listeners.iter().flat_map(|&listener| {
            let named = common_hostnames(self.route, listener).unwrap_or_default();
            let any = named.is_empty().then(Hostname::any);
            let named = named.into_iter().filter(|hostname| admitted.hostnames.contains(*hostname)).cloned();
            named.chain(any).map(move |hostname| (attachment.gateway, listener, hostname))
        });
        hosts.collect()
    }

    /// The fault of a route that is too large to expand. It is served nowhere, and closes its hosts if it needs a login.
    pub(crate) fn excess(&self) -> Option<Finding> {
        let count = |is_of_one_host| {
            let rules =
                self.route.rules.iter().filter(|rule| matches!(rule.scope, HostScope::Host(_)) == is_of_one_host);
            rules.map(|rule| rule.matches.len()).sum::<usize>()
        };
        let (matches, of_one_host) = (count(false), count(true));
        let listeners = self.attachments.iter().flat_map(|it| &it.listeners).map(|admitted| admitted.listeners.len());
        let listeners: usize = listeners.sum();
        if listeners * (self.route.hostnames.len().max(1) * matches + of_one_host) <= MOST_ENTRIES {
            return None;
        }
        let hosts: usize = self.attachments.iter().map(|attachment| self.hosts(attachment).len()).sum();
        let entries = hosts * matches + listeners * of_one_host;
        (entries > MOST_ENTRIES).then(|| {
            let problem = format!(
                "on all its hostnames and listeners it has {entries} matches, over the limit of {MOST_ENTRIES}"
            );
            Finding::new(Rule::TooLarge, "spec.rules", problem, "name a listener with sectionName, or split the route")
        })
    }

    /// An entry for each of `hosts` and each match of the rules that `action` keeps.
    fn expand(
        &self,
        hosts: &[ListenerHost<'a>],
        action: impl Fn((usize, &'a RouteRule)) -> Option<Action>,
    ) -> Vec<Entry<'a>> {
        let route = self.route;
        if self.excess().is_some() {
            let closure = |(gateway, listener, hostname): &ListenerHost<'a>| {
                let (path, matched, action) = (&EVERY_PATH, &CLOSURE, Action::Unavailable);
                Entry { route, gateway, listener, hostname: hostname.clone(), path, matched, position: (0, 0), action }
            };
            return hosts.iter().filter(|_| route.options.access_required.is_some()).map(closure).collect();
        }
        let may_catch =
            |(gateway, _, name): &&ListenerHost<'a>| catch_all::may_catch(route, name, gateway, self.snapshot);
        let caught = Vec::from_iter(route.catch_alls().take(1).flat_map(|_| hosts).filter(may_catch));
        let mut entries = Vec::new();
        for (rule_index, rule) in route.rules.iter().enumerate() {
            let Some(action) = action((rule_index, rule)) else { continue };
            let hosts = match &rule.scope {
                HostScope::All => hosts.iter().collect(),
                HostScope::CatchAll => caught.clone(),
                HostScope::Host(own) => Vec::from_iter(hosts.iter().filter(|(_, listener, hostname)| {
                    let narrowed = || listener.valid_hostname().filter(|name| *name == hostname);
                    own == hostname || narrowed().is_some_and(|name| route.narrow(own, name) == Some(name))
                })),
            };
            for (match_index, matched) in rule.matches.iter().enumerate() {
                entries.extend(hosts.iter().map(|(gateway, listener, hostname)| Entry {
                    route,
                    gateway,
                    listener,
                    hostname: hostname.clone(),
                    path: matched.path.as_ref().unwrap_or(&EVERY_PATH),
                    matched,
                    position: (rule_index, match_index),
                    action: action.clone(),
                }));
            }
        }
        entries
    }
}

impl Action {
    /// The Service behind it whose port is marked as gRPC.
    pub fn grpc_service(&self) -> Option<&Key> {
        match self {
            Self::Forward(backend) => backend.grpc.then_some(&backend.service),
            Self::Proxy { grpc } => grpc.as_ref(),
            Self::NoBackend | Self::Unavailable => None,
        }
    }
}

impl Entry<'_> {
    /// A 503 for all of its hostname.
    pub(super) fn into_closure(self) -> Self {
        Self { path: &EVERY_PATH, matched: &CLOSURE, position: (0, 0), action: Action::Unavailable, ..self }
    }

    /// A 503 for what the other entries of its hostname leave.
    pub(super) fn into_remainder(self) -> Self {
        Self { path: &ANY_PATH, matched: &REMAINDER, ..self.into_closure() }
    }

    pub(super) fn takes_remainder(&self) -> bool {
        self.matched.takes_remainder()
    }

    /// Whether its rule sends the visitor to another listener.
    pub(super) fn redirects(&self) -> bool {
        let mut filters = self.route.rules.get(self.position.0).into_iter().flat_map(|rule| &rule.filters);
        filters.any(|filter| match &filter.effect {
            Some(Effect::Ready(proxy::Filter::Redirect(to))) => to.scheme.is_some() || to.port.is_some(),
            _ => false,
        })
    }

    /// Orders by hostname and match alone. Less means tried first.
    pub(crate) fn by_match(&self, other: &Self) -> Ordering {
        let by_host =
            (other.hostname.specificity(), &self.hostname).cmp(&(self.hostname.specificity(), &other.hostname));
        by_host.then_with(|| self.matched.by_precedence(other.matched))
    }

    /// Breaks a tie: the older route, then `namespace/name` in alphabetical order, then the order within the route.
    pub fn by_seniority(&self, other: &Self) -> Ordering {
        by_seniority(&self.route.metadata, &other.route.metadata)
            .then(self.route.kind.cmp(&other.route.kind))
            .then(self.position.cmp(&other.position))
    }

    pub fn field(&self) -> String {
        let (rule, position) = self.position;
        let written = self.route.rules.get(rule).and_then(|rule| rule.field.as_deref());
        written.map_or_else(|| format!("spec.rules[{rule}].matches[{position}]"), str::to_owned)
    }
}

impl Route {
    /// The rules, with their positions, that are written for a hostname of the route.
    pub fn rules_on<'a>(&'a self, hostname: &'a Hostname) -> impl Iterator<Item = (usize, &'a RouteRule)> {
        let is_for = |rule: &RouteRule| !matches!(&rule.scope, HostScope::Host(own) if !own.covers(hostname));
        self.rules.iter().enumerate().filter(move |(_, rule)| is_for(rule))
    }
}
