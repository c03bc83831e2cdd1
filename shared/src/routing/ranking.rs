//! All the entries of one tunnel, in the order in which cloudflared or the proxy must try them.

use std::collections::BTreeMap;

use super::shed::gather;
use super::tenancy::Protector;
use super::{Action, Binding, Document, Entry, IngressRule, LeftOut, PlaneId, public_paths};
use crate::api::CloudflareTunnelSpec;
use crate::model::gateway::Gateway;
use crate::model::origin::{JwtCheck, OriginRequest};
use crate::model::tcp::with_dial_settings;
use crate::{Hostname, Key, Snapshot};

/// What is known of the protection of an Access-required entry.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    Protected(Box<Gate>),
    Denied,
}

/// How a hostname is closed, where Access is in place.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate {
    /// Without it, only Cloudflare's edge enforces the login.
    pub jwt_check: Option<JwtCheck>,
    /// The prefixes that skip it.
    pub public_paths: Vec<String>,
}

/// An entry with its guard, which is none for a public route.
pub(super) type Guarded<'a> = (Entry<'a>, Option<Guard>);

#[derive(Default)]
pub struct Ranking<'a> {
    pub entries: Vec<Guarded<'a>>,
    /// The routes that a limit has no room for. Of their entries, only denials stay.
    pub left_out: LeftOut,
    /// The fallback answers 503, as there is no room to keep Access-required routes from it one by one.
    pub(super) is_fallback_closed: bool,
    /// The Gateways of a proxied ranking.
    pub(super) gateways: Vec<&'a Gateway>,
    pub(super) is_proxied: bool,
}

impl<'a> Ranking<'a> {
    /// Builds the ranking of `tunnel`. `guard` is asked about each entry of an Access-required route that can be served.
    pub fn build(tunnel: &Key, snapshot: &'a Snapshot, guard: impl FnMut(&Entry<'a>) -> Guard) -> Self {
        let (routes, leaving) = (snapshot.routes_through(tunnel), Binding::leaving(tunnel, snapshot));
        let entries = gather(routes, leaving, snapshot, |binding| binding.entries(tunnel));
        Self::rank(entries, snapshot, guard)
    }

    /// Builds the ranking that the proxies of `planes` share.
    pub fn proxied(planes: &[PlaneId], snapshot: &'a Snapshot, guard: impl FnMut(&Entry<'a>) -> Guard) -> Self {
        let mut gateways: Vec<&Gateway> = planes.iter().flat_map(|plane| plane.gateways(snapshot)).collect();
        let routes = snapshot.routes_on(gateways.iter().map(|gateway| &gateway.key));
        let tunnels = planes.iter().filter_map(|plane| if let PlaneId::Tunnel(key) = plane { Some(key) } else { None });
        let leaving = Vec::from_iter(tunnels.flat_map(|tunnel| Binding::leaving(tunnel, snapshot)));
        let left = leaving.iter().flat_map(|binding| &binding.attachments);
        let on_planes = left.filter(|it| it.plane.as_ref().is_ok_and(|plane| planes.contains(&plane.id())));
        gateways.extend(on_planes.map(|attachment| attachment.gateway));
        gateways.sort_by_key(|gateway| &gateway.key);
        gateways.dedup_by_key(|gateway| &gateway.key);
        let entries = gather(routes, leaving, snapshot, |binding| binding.proxy_entries(planes));
        Self { gateways, is_proxied: true, ..Self::rank(entries, snapshot, guard) }
    }

    /// The ranking of a CloudflareTunnel. During a switch, `is_proxied` differs from what its spec asks for.
    pub fn of_tunnel(
        tunnel: &Key,
        is_proxied: bool,
        snapshot: &'a Snapshot,
        guard: impl FnMut(&Entry<'a>) -> Guard,
    ) -> Self {
        if is_proxied {
            Self::proxied(&[PlaneId::Tunnel(tunnel.clone())], snapshot, guard)
        } else {
            Self::build(tunnel, snapshot, guard)
        }
    }

    fn rank(
        (entries, left_out): (Vec<Entry<'a>>, LeftOut),
        snapshot: &Snapshot,
        mut guard: impl FnMut(&Entry<'a>) -> Guard,
    ) -> Self {
        let entries = entries
            .into_iter()
            .map(|mut entry| {
                let verdict = entry.route.options.access_required.as_ref().map(|application| {
                    if application.is_err() || entry.action == Action::Unavailable {
                        Guard::Denied
                    } else {
                        guard(&entry)
                    }
                });
                if verdict == Some(Guard::Denied) {
                    entry.action = Action::Unavailable;
                }
                (entry, verdict)
            })
            .collect();
        let mut ranking = Self { entries, left_out, ..Self::default() };
        ranking.close_remainders(snapshot);
        ranking.sort();
        ranking
    }

    /// Keeps the paths that a protected hostname leaves unmatched from a wildcard that may not have that hostname.
    fn close_remainders(&mut self, snapshot: &Snapshot) {
        let mut open = BTreeMap::new();
        open.extend(
            self.entries.iter().filter(|(_, guard)| guard.is_some()).map(|(entry, _)| (&entry.hostname, entry)),
        );
        for (entry, _) in self.entries.iter().filter(|(entry, _)| entry.takes_remainder()) {
            open.remove(&entry.hostname);
        }
        let wildcards =
            Vec::from_iter(self.entries.iter().map(|(entry, _)| entry).filter(|it| it.hostname.is_wildcard()));
        let exposed = open.into_iter().filter(|(hostname, _)| {
            let mut covering = wildcards.iter().filter(|entry| entry.hostname.covers(hostname)).peekable();
            let protector = covering.peek().and_then(|_| Protector::of(hostname, snapshot));
            protector.is_some_and(|it| covering.any(|entry| it.admit(entry.route, hostname, "", snapshot).is_err()))
        });
        let closing = Vec::from_iter(exposed.map(|(_, entry)| (entry.clone().into_remainder(), Some(Guard::Denied))));
        self.entries.extend(closing);
    }

    fn sort(&mut self) {
        // A denial wins a tie, or an older public route would serve what was meant to be protected.
        let is_open = |guard: &Option<Guard>| *guard != Some(Guard::Denied);
        self.entries.sort_by(|(a, a_guard), (b, b_guard)| {
            a.by_match(b).then(is_open(a_guard).cmp(&is_open(b_guard))).then_with(|| a.by_seniority(b))
        });
    }

    /// Without the proxy, one rule for each entry, in the same order, and then the fallback. The public part of an entry
    /// comes just before it. It may be over the limits.
    pub fn document(&self, tunnel: &CloudflareTunnelSpec) -> Document {
        if self.is_proxied {
            return self.proxied_document(tunnel);
        }
        let (mut unopened, hosts, mut rules) = (self.access_hosts(), self.access_hosts(), Vec::new());
        for (entry, guard) in &self.entries {
            // A route that asks for no login gets the check too, or it would be a way around that of its hostname.
            let gate = match guard.as_ref().or(hosts.get(&entry.hostname).copied()) {
                Some(Guard::Protected(gate)) => gate,
                _ => &Gate::default(),
            };
            if entry.route.protocol.is_tcp() {
                rules.push(tcp_rule(entry, guard.as_ref().or(hosts.get(&entry.hostname).copied())));
                continue;
            }
            if let Some(Guard::Protected(first)) = unopened.remove(&entry.hostname) {
                rules.extend(public_paths::dot_segment_rule(&entry.hostname, &first.public_paths));
            }
            let rule = IngressRule::new(entry, gate.jwt_check.clone());
            if rule.origin_request.access.is_some() {
                let open = public_paths::within(entry.path, &gate.public_paths);
                rules.extend(open.map(|path| IngressRule { path: path.pattern(), ..IngressRule::new(entry, None) }));
            }
            rules.push(rule);
        }
        let empty = Document::empty(tunnel);
        let fallback = if self.is_fallback_closed { Document::overloaded().ingress } else { empty.ingress };
        rules.extend(fallback);
        Document { ingress: rules, ..empty }
    }

    /// TCP does not pass through the proxy, and so has its rules in front of those that lead there.
    fn proxied_document(&self, tunnel: &CloudflareTunnelSpec) -> Document {
        let (mut hosts, mut rules, defaults) = (self.access_hosts(), Vec::new(), OriginRequest::defaults_of(tunnel));
        for (entry, guard) in self.entries.iter().filter(|(entry, _)| entry.route.protocol.is_tcp()) {
            let mut rule = tcp_rule(entry, guard.as_ref().or(hosts.get(&entry.hostname).copied()));
            hosts.remove(&entry.hostname);
            if rule.forwards() {
                rule.origin_request = with_dial_settings(rule.origin_request, &defaults);
            }
            rules.push(rule);
        }
        let mut document = Document::proxied(hosts);
        document.ingress.splice(..0, rules);
        document
    }

    /// The guard of each exact hostname with an Access-required entry. One protected entry is enough to serve the
    /// host: the denied ones answer 503 in the proxy.
    pub fn access_hosts(&self) -> BTreeMap<&Hostname, &Guard> {
        let mut hosts = BTreeMap::new();
        for (entry, guard) in self.entries.iter().filter(|(entry, _)| !entry.hostname.is_wildcard()) {
            if let Some(guard) = guard {
                let known = hosts.entry(&entry.hostname).or_insert(guard);
                if **known == Guard::Denied {
                    *known = guard;
                }
            }
        }
        hosts
    }
}

/// It has no public paths, since a client reaches the same backend by any path.
fn tcp_rule(entry: &Entry<'_>, guard: Option<&Guard>) -> IngressRule {
    IngressRule::new(entry, if let Some(Guard::Protected(gate)) = guard { gate.jwt_check.clone() } else { None })
}
