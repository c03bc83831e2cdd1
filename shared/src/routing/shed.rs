//! Keeps a table within what a proxy takes, so that one tenant's routes cannot freeze everyone's.

use std::collections::{BTreeMap, BTreeSet};

use super::{Entry, Guard, Table};
use crate::{Key, Kind, proxy};

type Guarded<'a> = (Entry<'a>, Option<Guard>);
type RouteId = (Kind, Key);

impl<'a> Table<'a> {
    /// Compiles the table in at most `limit` bytes of JSON, and names the routes that had to go for that: each time
    /// the largest one of the namespace that takes the most. An Access-required one leaves a 503 for its hostnames.
    pub fn compile_within(
        &mut self,
        limit: usize,
        compile: impl Fn(&Self) -> proxy::Table,
    ) -> (proxy::Table, BTreeSet<RouteId>) {
        let mut shed = BTreeSet::new();
        loop {
            let compiled = compile(self);
            let excess = compiled.json_length().saturating_sub(limit);
            let doomed = if excess > 0 { heaviest(self.weights(&shed, &compile), excess) } else { Vec::new() };
            if doomed.is_empty() {
                return (compiled, shed);
            }
            shed.extend(doomed);
            let remains = std::mem::take(&mut self.entries).into_iter().filter_map(|(entry, guard)| {
                match shed.contains(&(entry.route.kind, entry.route.key.clone())) {
                    true => guard.map(|_| (entry.into_denial(), Some(Guard::Denied))),
                    false => Some((entry, guard)),
                }
            });
            self.entries = remains.collect();
            self.sort();
        }
    }

    /// What each route that is not `shed` yet adds to an empty table.
    fn weights(&self, shed: &BTreeSet<RouteId>, compile: impl Fn(&Self) -> proxy::Table) -> Vec<(usize, RouteId)> {
        let mut by_route: BTreeMap<RouteId, Vec<Guarded<'a>>> = BTreeMap::new();
        for guarded @ (entry, _) in &self.entries {
            by_route.entry((entry.route.kind, entry.route.key.clone())).or_default().push(guarded.clone());
        }
        let weight = |entries: Vec<Guarded<'a>>| {
            let gateways: BTreeMap<_, _> =
                entries.iter().map(|(entry, _)| (&entry.gateway.key, entry.gateway)).collect();
            let [with, without] = [entries, Vec::new()].map(|entries| {
                let table = Self { gateways: gateways.values().copied().collect(), entries, is_proxied: true };
                // Routes share the endpoints of a Service.
                proxy::Table { endpoints: BTreeMap::new(), ..compile(&table) }.json_length()
            });
            with.saturating_sub(without)
        };
        let remaining = by_route.into_iter().filter(|(route, _)| !shed.contains(route));
        remaining.map(|(route, entries)| (weight(entries), route)).collect()
    }
}

/// Routes whose weights add up to `excess`, or else all.
fn heaviest(mut routes: Vec<(usize, RouteId)>, mut excess: usize) -> Vec<RouteId> {
    routes.sort();
    let mut namespaces: BTreeMap<_, (usize, Vec<_>)> = BTreeMap::new();
    for (weight, route) in routes {
        let (total, own) = namespaces.entry(route.1.namespace.clone()).or_default();
        *total += weight;
        own.push((weight, route));
    }
    let mut doomed = Vec::new();
    while excess > 0
        && let Some((total, own)) = namespaces.values_mut().max_by_key(|(total, _)| *total)
        && let Some((weight, route)) = own.pop()
    {
        (*total, excess) = (*total - weight, excess.saturating_sub(weight));
        doomed.push(route);
    }
    doomed
}
