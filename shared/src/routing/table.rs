//! All the entries of one tunnel, in the order in which cloudflared or the proxy must try them.

use std::collections::BTreeMap;

use super::{Action, Binding, Document, Entry, IngressRule, PlaneId};
use crate::api::CloudflareTunnelSpec;
use crate::model::gateway::Gateway;
use crate::model::origin::JwtCheck;
use crate::{Hostname, Key, Snapshot};

/// What is known of the protection of an Access-required entry.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    /// Access is in place. Without a JWT check, only Cloudflare's edge enforces it.
    Protected(Option<JwtCheck>),
    Denied,
}

pub struct Table<'a> {
    /// Each entry with its guard, which is none for a public route.
    pub entries: Vec<(Entry<'a>, Option<Guard>)>,
    /// The Gateways of a proxied table.
    pub(super) gateways: Vec<&'a Gateway>,
    pub(super) is_proxied: bool,
}

impl<'a> Table<'a> {
    /// Builds the table of `tunnel`. `guard` is asked about each entry of an Access-required route that can be served.
    pub fn build(tunnel: &Key, snapshot: &'a Snapshot, guard: impl FnMut(&Entry<'a>) -> Guard) -> Self {
        let entries = snapshot.routes_through(tunnel).flat_map(|route| Binding::of(route, snapshot).entries(tunnel));
        Self::rank(entries, guard)
    }

    /// Builds the table that the proxies of `planes` share.
    pub fn proxied(planes: &[PlaneId], snapshot: &'a Snapshot, guard: impl FnMut(&Entry<'a>) -> Guard) -> Self {
        let gateways: Vec<&Gateway> = planes.iter().flat_map(|plane| plane.gateways(snapshot)).collect();
        let routes = snapshot.routes_on(gateways.iter().map(|gateway| &gateway.key));
        let entries = routes.flat_map(|route| Binding::of(route, snapshot).proxy_entries(planes));
        Self { gateways, is_proxied: true, ..Self::rank(entries, guard) }
    }

    /// The table of a CloudflareTunnel. During a switch, `is_proxied` differs from what its spec asks for.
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

    fn rank(entries: impl Iterator<Item = Entry<'a>>, mut guard: impl FnMut(&Entry<'a>) -> Guard) -> Self {
        let entries = entries
            .map(|mut entry| {
                let verdict = entry.route.access_required.as_ref().map(|application| {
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
        let mut table = Self { entries, gateways: Vec::new(), is_proxied: false };
        table.sort();
        table
    }

    pub(super) fn sort(&mut self) {
        // A denial wins a tie, or an older public route would serve what was meant to be protected.
        let is_open = |guard: &Option<Guard>| *guard != Some(Guard::Denied);
        self.entries.sort_by(|(a, a_guard), (b, b_guard)| {
            a.by_match(b).then(is_open(a_guard).cmp(&is_open(b_guard))).then_with(|| a.by_seniority(b))
        });
    }

    /// Without the proxy, one rule for each entry, in the same order, and then the fallback. The caller checks the limits.
    pub fn document(&self, tunnel: &CloudflareTunnelSpec) -> Document {
        if self.is_proxied {
            return Document::proxied(self.access_hosts());
        }
        let rules = self.entries.iter().map(|(entry, guard)| match guard {
            Some(Guard::Protected(jwt_check)) => IngressRule::new(entry, jwt_check.clone()),
            _ => IngressRule::new(entry, None),
        });
        let empty = Document::empty(tunnel);
        Document { ingress: rules.chain(empty.ingress).collect(), ..empty }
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
