//! Keeps a document or a proxy's table within its limits by leaving routes out, so that one tenant cannot stop the rest.
//!
//! An Access-required route that is left out leaves a 503 wherever its requests would fall to something public. If one
//! namespace needs more of those than there is room for, what they would fall to is left out in their place.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use super::fairness::{Cut, Share, cuts};
use super::ranking::Guarded;
use super::{Action, Binding, Document, Entry, Fallback, Guard, Limit, Ranking};
use crate::api::{CloudflareTunnel, CloudflareTunnelSpec};
use crate::model::object::by_seniority;
use crate::model::re2::TABLE_BUDGET;
use crate::model::route::Route;
use crate::proxy::{self, ClientCertificate, LARGEST_TABLE};
use crate::{Hostname, Key, Kind, Settings, Snapshot, json_length};

/// Leaves room for client certificates.
const LARGEST_ROUTES: usize = LARGEST_TABLE / 4 * 3;
const LEAST_ENTRY_BYTES: usize = r#"{"match":{"path":{"exact":""}},"rule":0}"#.len();
/// Past every other limit, and low enough that the entries of one namespace fit in memory while those are applied.
const MOST_ENTRIES: usize = 100_000;
const HEAVIEST: &str = "its namespace takes the most, and loses its newest routes first";
const SHRINK: &str = "use fewer hostnames and matches, move routes to another tunnel, or have the limit raised";

pub type RouteId = (Kind, Key);
/// Why each of these routes is left out, for its owner.
pub type LeftOut = BTreeMap<RouteId, String>;

/// What gets a request that no entry takes.
#[derive(Clone, Copy, PartialEq)]
enum Beyond {
    Status,
    Origin,
    /// It answers 503 for every Access-required match by itself.
    Proxy,
}

impl Beyond {
    fn of(tunnel: Option<&CloudflareTunnelSpec>) -> Self {
        let forwards = tunnel.and_then(Fallback::usable).is_some_and(|fallback| fallback.status().is_none());
        if forwards { Self::Origin } else { Self::Status }
    }
}

impl<'a> Ranking<'a> {
    /// The document, with as few routes left out as its limits allow. The caller checks that it fits: under
    /// `--overload=close` it may not, nor if a limit has no room for the fallback.
    pub fn document_within(&mut self, tunnel: &CloudflareTunnelSpec, settings: &Settings) -> Document {
        let beyond = if self.is_proxied { Beyond::Proxy } else { Beyond::of(Some(tunnel)) };
        let hosts = self
            .entries
            .iter()
            .filter(|(it, guard)| self.is_proxied && (guard.is_some() || it.route.protocol.is_tcp()));
        let hosts = Vec::from_iter(hosts.map(|(entry, _)| (id(entry), entry.hostname.clone())));

        let [rules, bytes] = Limit::set_by(settings);
        if settings.sheds() {
            // Each entry is at least one rule. Counting those first spares rendering what could never fit.
            if !self.is_proxied {
                self.shed(rules.most(), &rules, beyond, |ranking| ranking.entries.len() + 1);
            }
            self.shed(rules.most(), &rules, beyond, |ranking| ranking.document(tunnel).ingress.len());
            self.shed(bytes.most(), &bytes, beyond, |ranking| json_length(&ranking.document(tunnel)));
        }
        let count = rules.most().min(self.entries.len() + 1);
        if let Some(limit) = Limit::on_expressions(tunnel, count).filter(|_| !self.is_proxied) {
            let measure = |ranking: &Self| ranking.entries.iter().map(|(entry, _)| entry.matched.bytes_in_go).sum();
            self.shed(limit.most(), &limit, beyond, measure);
        }

        if self.is_proxied && !self.left_out.is_empty() {
            // The proxy goes on serving a route whose hostnames all have another route's rule.
            let kept = self.access_hosts();
            let unserved = hosts
                .into_iter()
                .filter(|(_, hostname)| kept.get(hostname).is_none_or(|guard| **guard == Guard::Denied));
            let unserved = BTreeSet::from_iter(unserved.map(|(route, _)| route));
            self.left_out.retain(|route, _| unserved.contains(route));
        }
        self.document(tunnel)
    }

    /// [`Self::compile`], with as few routes left out as a proxy's limits allow.
    pub fn compile_within(
        &mut self,
        tunnel: Option<&CloudflareTunnel>,
        certificates: &BTreeMap<Key, ClientCertificate>,
        snapshot: &Snapshot,
    ) -> proxy::Table {
        let beyond = Beyond::of(tunnel.map(|tunnel| &tunnel.spec));
        let limit = format!("the proxy's limit of {} MiB for regular expressions", TABLE_BUDGET >> 20);
        let measure = |ranking: &Self| ranking.patterns().values().sum();
        if measure(self) > TABLE_BUDGET {
            // The routes of a namespace that have a pattern in common split its cost.
            let mut users: HashMap<(&str, &str), BTreeSet<RouteId>> = HashMap::new();
            for (entry, _) in &self.entries {
                for pattern in entry.matched.patterns() {
                    users.entry((&entry.route.key.namespace, pattern)).or_default().insert(id(entry));
                }
            }
            self.shed_by(TABLE_BUDGET, &limit, beyond, measure, |ranking| {
                let namespace = ranking.entries.first().map_or("", |(entry, _)| &entry.route.key.namespace);
                let part = |(pattern, cost): (&str, usize)| {
                    cost.div_ceil(users.get(&(namespace, pattern)).map_or(1, BTreeSet::len))
                };
                ranking.patterns().into_iter().map(part).sum()
            });
        }
        let limit = format!("the proxy's limit of {} MiB for its table", LARGEST_ROUTES >> 20);
        // Compiling copies a match for each hostname, so what could never fit goes before that.
        self.shed(LARGEST_ROUTES, &limit, beyond, Self::bulk);
        let compile = |ranking: &Self| ranking.compile(tunnel, certificates, snapshot);
        let whole = compile(self);
        if whole.json_length() <= LARGEST_ROUTES {
            return whole;
        }
        drop(whole);
        self.shed(LARGEST_ROUTES, &limit, beyond, |ranking| compile(ranking).json_length());
        compile(self)
    }

    /// Each regular expression once, with what it costs the proxy.
    fn patterns(&self) -> HashMap<&'a str, usize> {
        self.entries.iter().flat_map(|(entry, _)| entry.matched.costs()).collect()
    }

    /// The least that its matches take in the proxy's table.
    pub fn bulk(&self) -> usize {
        let mut entries = Vec::from_iter(self.entries.iter().map(|(entry, _)| entry));
        // A route comes once for each listener, and may be compiled once for all.
        entries.dedup_by(|a, b| std::ptr::eq(a.matched, b.matched) && a.hostname == b.hostname);
        entries.iter().map(|entry| LEAST_ENTRY_BYTES + entry.matched.text_bytes()).sum()
    }

    /// Makes the fewest cuts that bring `measure` down to `most`. No cut raises any measure, so limits can take turns.
    fn shed(&mut self, most: usize, limit: &dyn Display, beyond: Beyond, measure: impl Fn(&Self) -> usize) {
        self.shed_by(most, limit, beyond, &measure, &measure);
    }

    /// `weigh` is for a single route, where routes share what `measure` counts.
    fn shed_by(
        &mut self,
        most: usize,
        limit: &dyn Display,
        beyond: Beyond,
        measure: impl Fn(&Self) -> usize,
        weigh: impl Fn(&Self) -> usize,
    ) {
        while measure(self) > most {
            let beyond = if self.is_fallback_closed { Beyond::Status } else { beyond };
            let protected = self.entries.iter().filter(|(_, guard)| guard.is_some()).map(|(entry, _)| (id(entry), ()));
            let residues = self.with(self.remains(&protected.collect(), beyond)).weights(&weigh);
            let shares = self.weights(&weigh).into_iter().map(|(id, share)| Share {
                residue: residues.get(&id).filter(|_| share.residue > 0).map_or(0, |remains| remains.weight),
                ..share
            });
            let mut cuts = cuts(shares.collect(), most);
            // What such a cut frees is not known beforehand, so the order is worked out anew after it.
            cuts.truncate(
                cuts.iter().position(|cut| matches!(cut, Cut::Residue(_))).map_or(usize::MAX, |first| first + 1),
            );
            let after = |count: usize| self.after(cuts.iter().take(count), &limit.to_string(), beyond);
            let next = after(Vec::from_iter(1..cuts.len()).partition_point(|count| measure(&after(*count)) > most) + 1);
            let is_stuck =
                (next.left_out.len(), next.is_fallback_closed) == (self.left_out.len(), self.is_fallback_closed);
            *self = next;
            if is_stuck {
                return;
            }
        }
    }

    /// What each route adds to an empty ranking. That of an Access-required one may all be residue.
    fn weights(&self, measure: impl Fn(&Self) -> usize) -> BTreeMap<RouteId, Share<'a, RouteId>> {
        let mut by_route = BTreeMap::new();
        for guarded @ (entry, _) in &self.entries {
            by_route.entry(id(entry)).or_insert((entry.route, Vec::new())).1.push(guarded.clone());
        }
        let shares = by_route.into_iter().map(|(id, (route, entries))| {
            let gateways = BTreeMap::from_iter(entries.iter().map(|(entry, _)| (&entry.gateway.key, entry.gateway)));
            let [with, without] = [entries, Vec::new()].map(|entries| {
                measure(&Self {
                    entries,
                    gateways: gateways.values().copied().collect(),
                    is_proxied: self.is_proxied,
                    ..Self::default()
                })
            });
            let weight = with.saturating_sub(without);
            let residue = if route.options.access_required.is_some() { weight } else { 0 };
            (id.clone(), Share { id, metadata: &route.metadata, weight, residue })
        });
        shares.collect()
    }

    fn after<'c>(&self, cuts: impl Iterator<Item = &'c Cut<'c, RouteId>>, limit: &str, beyond: Beyond) -> Self {
        let (mut left_out, mut closes_fallback) = (self.left_out.clone(), false);
        for cut in cuts {
            let (routes, why, fix) = match cut {
                Cut::Object(route) => (vec![route.clone()], HEAVIEST, SHRINK),
                Cut::Residue(namespace) => {
                    // The routes on the very same hostnames go first, as that may spare the wildcards.
                    let mut routes = self.public_beside(namespace, &left_out, |name| vec![name.clone()]);
                    if routes.is_empty() {
                        routes = self.public_beside(namespace, &left_out, |name| broader(name).collect());
                        closes_fallback = beyond == Beyond::Origin;
                    }
                    let why = "it would get the requests of more Access-required routes than there is room to close";
                    (routes, why, "give it exact hostnames of its own, or have the limit raised")
                }
            };
            routes.into_iter().for_each(|route| _ = left_out.entry(route).or_insert_with(|| explain(limit, why, fix)));
        }
        let entries = self.remains(&left_out, if closes_fallback { Beyond::Status } else { beyond });
        Self { left_out, is_fallback_closed: self.is_fallback_closed || closes_fallback, ..self.with(entries) }
    }

    /// The public routes that stay on the `names` of the hostnames of a namespace's Access-required routes.
    fn public_beside(
        &self,
        namespace: &str,
        gone: &LeftOut,
        names: impl Fn(&Hostname) -> Vec<Hostname>,
    ) -> Vec<RouteId> {
        let closed = self.entries.iter().filter(|(it, guard)| guard.is_some() && *it.route.key.namespace == *namespace);
        let names = BTreeSet::from_iter(closed.flat_map(|(entry, _)| names(&entry.hostname)));
        let public = self.entries.iter().filter(|(entry, guard)| guard.is_none() && names.contains(&entry.hostname));
        public.map(|(entry, _)| id(entry)).filter(|route| !gone.contains_key(route)).collect()
    }

    fn with(&self, entries: Vec<Guarded<'a>>) -> Self {
        Self { entries, gateways: self.gateways.clone(), is_proxied: self.is_proxied, ..Self::default() }
    }

    /// The entries of the routes that stay and the denials that the others need, in order. There are never more.
    fn remains<T>(&self, gone: &BTreeMap<RouteId, T>, beyond: Beyond) -> Vec<Guarded<'a>> {
        let stays = |entry: &Entry<'_>| !gone.contains_key(&id(entry));
        let is_public = |(entry, guard): &Guarded<'_>| guard.is_none() && stays(entry);
        let public = BTreeSet::from_iter(self.entries.iter().filter(|it| is_public(it)).map(|(it, _)| &it.hostname));
        let mut remains = Vec::new();
        for of_host in self.entries.chunk_by(|(a, _), (b, _)| a.hostname == b.hostname) {
            let last_public = of_host.iter().rposition(is_public);
            let is_whole = !self.is_proxied && of_host.iter().any(|(entry, _)| stays(entry) && entry.takes_remainder());
            let mut remainders = BTreeMap::new();
            for (position, guarded @ (entry, guard)) in of_host.iter().enumerate() {
                if stays(entry) {
                    remains.push(guarded.clone());
                } else if guard.is_none() {
                    continue;
                } else if Some(position) < last_public {
                    remains.push((Entry { action: Action::Unavailable, ..entry.clone() }, Some(Guard::Denied)));
                } else if !is_whole {
                    let listener =
                        self.is_proxied.then_some((&entry.gateway.key, &entry.listener.name, entry.listener.port));
                    remainders.entry(listener).or_insert(entry);
                }
            }
            // With the proxy, a public route of the hostname would lose its JWT check, or get another listener's requests.
            let is_exposed = |entry: &&Entry<'_>| match beyond {
                _ if self.is_proxied && last_public.is_some() => true,
                Beyond::Status => broader(&entry.hostname).any(|name| public.contains(&name)),
                Beyond::Origin => true,
                Beyond::Proxy => false,
            };
            let closing = remainders.into_values().filter(is_exposed);
            remains.extend(closing.map(|entry| (entry.clone().into_remainder(), Some(Guard::Denied))));
        }
        remains
    }
}

/// The entries of `routes`, but for the newest of a namespace that has too many to hold.
pub(super) fn gather<'a>(
    routes: impl Iterator<Item = &'a Arc<Route>>,
    leaving: impl IntoIterator<Item = Binding<'a>>,
    snapshot: &'a Snapshot,
    entries_of: impl Fn(&Binding<'a>) -> Vec<Entry<'a>>,
) -> (Vec<Entry<'a>>, LeftOut) {
    // A binding is as large as its route, so each is made only when its turn comes.
    let leaving = leaving.into_iter().map(|binding| (binding.route, Some(binding)));
    let mut routes = Vec::from_iter(routes.map(|route| (&**route, None)).chain(leaving));
    routes.sort_by(|(a, _), (b, _)| by_seniority(&a.metadata, &b.metadata));
    let (mut entries, mut left_out, mut counts) =
        (Vec::with_capacity(routes.len()), LeftOut::new(), HashMap::<&str, usize>::new());
    for (route, binding) in routes {
        let binding = binding.unwrap_or_else(|| Binding::of(route, snapshot));
        let (own, count) = (entries_of(&binding), counts.entry(&route.key.namespace).or_default());
        *count += own.len();
        if *count <= MOST_ENTRIES || own.is_empty() {
            entries.extend(own);
            continue;
        }
        let limit = format!("the limit of {MOST_ENTRIES} matches for one namespace, on all hostnames and listeners");
        left_out.insert((route.kind, route.key.clone()), explain(&limit, HEAVIEST, SHRINK));
        let first = own.first().map(|entry| entry.position).filter(|_| route.options.access_required.is_some());
        entries.extend(own.into_iter().filter(|entry| Some(entry.position) == first).map(Entry::into_closure));
    }
    (entries, left_out)
}

fn explain(limit: &str, why: &str, fix: &str) -> String {
    format!("it is left out to stay within {limit}, as {why}. Fix: {fix}")
}

fn id(entry: &Entry<'_>) -> RouteId {
    (entry.route.kind, entry.route.key.clone())
}

/// The names whose entries get what those of `hostname` leave.
fn broader(hostname: &Hostname) -> impl Iterator<Item = Hostname> {
    hostname.wildcards().chain((!hostname.is_any()).then(Hostname::any))
}
