//! A hostname on its way to another tunnel: who gets its record, and how far that has come.

use std::collections::BTreeMap;

use super::{Content, Publication, discovers, has_zone, lists, tunnel_reference};
use crate::api::{CloudflareDns, CloudflareTunnel, DnsPolicy, DnsRecordStatus, RecordState, RecordType};
use crate::model::annotations::PAUSED;
use crate::routing::{Binding, Entry, PlaneId};
use crate::{Hostname, Key, Snapshot};

/// The less advanced is the greater.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Progress {
    Moved,
    Waiting,
}

/// Where the record stands of a hostname that the route has taken away `from` a tunnel. None if no record will follow.
pub fn progress(
    binding: &Binding<'_>,
    hostname: &Hostname,
    from: &CloudflareTunnel,
    snapshot: &Snapshot,
) -> Option<Progress> {
    let tunnels = binding.tunnels_accepting(hostname);
    let domains = Vec::from_iter(tunnels.iter().filter_map(|key| snapshot.tunnel(key)?.tunnel_domain()));
    let entries = snapshot.dns_entries(hostname);
    let held = || entries.iter().map(|(_, entry)| entry).filter(|entry| entry.record_id.is_some());
    if held().any(|entry| entry.status == RecordState::Synced && domains.contains(&&*entry.target)) {
        return Some(Progress::Moved);
    }
    let heirs = Vec::from_iter(snapshot.all_dns().map(|(_, dns)| &**dns).filter(|dns| {
        tunnel_reference(dns).is_some_and(|named| tunnels.contains(&named.target))
            && may_publish(dns, snapshot)
            && has_zone(dns, hostname)
            && (discovers(dns, binding.route, snapshot) || lists(dns, hostname))
    }));
    // Something else may keep the record at the old tunnel for good, and that must not keep the route there.
    let is_behind = !heirs.is_empty() && held().any(|entry| Some(&*entry.target) == from.tunnel_domain());
    // Once a write is announced, the status no longer shows what the record pointed at.
    let mut announced = heirs.iter().flat_map(|dns| &dns.status).flat_map(|status| &status.pending_writes);
    let is_waiting =
        is_behind || announced.any(|write| write.hostname == hostname.as_str() && write.previous_record_id.is_some());
    is_waiting.then_some(Progress::Waiting)
}

/// For each CNAME record of `dns` that is no longer wanted, the object that should take it over in place.
///
/// Waiting for a successor keeps a record alive, which a stranger must not be able to bring about. So one in another
/// namespace counts only if a route has gone from this object's tunnel to its own, and only if the record `is_doomed`.
pub fn successors<'a>(
    dns: &CloudflareDns,
    is_wanted: impl Fn(&Hostname) -> bool,
    is_doomed: bool,
    snapshot: &'a Snapshot,
) -> BTreeMap<Hostname, &'a CloudflareDns> {
    let held = dns.records().iter().filter(|it| it.record_id.is_some() && it.record_type == RecordType::Cname.as_str());
    let unwanted = held.filter_map(|entry| Some((entry.hostname.parse().ok().filter(|name| !is_wanted(name))?, entry)));
    let unwanted: Vec<(Hostname, &DnsRecordStatus)> = unwanted.collect();
    let mut successors = BTreeMap::new();
    if unwanted.is_empty() || dns.spec.policy == DnsPolicy::CreateOnly {
        return successors;
    }
    let (own, own_tunnel) = (Key::of(&dns.metadata), tunnel_reference(dns).map(|named| named.target));
    let was_here = |binding: &Binding<'_>, hostname: &Hostname| {
        let has_it = |it: &Binding<'_>| own_tunnel.as_ref().is_some_and(|key| it.hostnames_on(key).contains(hostname));
        has_it(binding) || has_it(&Binding::departures(binding.route, snapshot))
    };
    for (key, other) in snapshot.all_dns().filter(|(key, other)| **key != own && can_succeed(other, snapshot)) {
        let (Some(tunnel), Ok(publication)) = (tunnel_reference(other), Publication::new(other, None)) else {
            continue;
        };
        let explicit = publication.explicit(&mut Vec::new()).records;
        for (hostname, entry) in &unwanted {
            let mut discovered =
                accepted(hostname, &tunnel.target, snapshot).filter(|it| discovers(other, it.route, snapshot));
            let record = explicit.get(hostname).cloned();
            let record = record.or_else(|| publication.route_record(discovered.next()?.route, hostname));
            let wants_it = record.is_some_and(|it| it.is_ok_and(|record| matches!(record.content, Content::Cname(_))));
            let has_its_own = || {
                let mut entries = snapshot.dns_entries(hostname).into_iter();
                entries.any(|(holder, it)| holder == key && it.record_id.is_some() && it.zone_id != entry.zone_id)
            };
            let follows_route = || accepted(hostname, &tunnel.target, snapshot).any(|it| was_here(&it, hostname));
            if wants_it && !has_its_own() && (key.namespace == own.namespace || is_doomed && follows_route()) {
                successors.entry(hostname.clone()).or_insert(&**other);
            }
        }
    }
    successors
}

fn can_succeed(dns: &CloudflareDns, snapshot: &Snapshot) -> bool {
    dns.spec.policy != DnsPolicy::CreateOnly && may_publish(dns, snapshot)
}

fn may_publish(dns: &CloudflareDns, snapshot: &Snapshot) -> bool {
    dns.metadata.deletion_timestamp.is_none()
        && tunnel_reference(dns).is_some_and(|named| named.authorize(snapshot).is_ok())
}

/// The hostnames whose records other objects have offered to this owner, each with the id of the one that has it.
pub fn offers(owner_id: &str, snapshot: &Snapshot) -> BTreeMap<String, String> {
    let holders = snapshot.all_dns().filter(|(_, dns)| !PAUSED.holds_back(&dns.metadata));
    let entries = holders.flat_map(|(_, dns)| dns.records().iter().map(move |entry| (dns, entry)));
    let offered = entries.filter(|(_, entry)| entry.successor.as_deref() == Some(owner_id));
    offered.filter_map(|(dns, it)| Some((it.hostname.clone(), dns.status.as_ref()?.owner_id.clone()?))).collect()
}

/// What a tunnel has for the requests that a record of this name brings, once its routes are published.
pub fn entries_for<'a>(hostname: &Hostname, tunnel: &Key, snapshot: &'a Snapshot) -> Vec<Entry<'a>> {
    let is_proxied = snapshot.tunnel(tunnel).is_some_and(|it| it.is_proxy_in_use());
    let bindings = snapshot.routes_for(hostname, false).into_iter().map(|route| Binding::of(route, snapshot));
    let entries = bindings.flat_map(|binding| {
        let accepted = binding.accepted_hostnames(Some(tunnel));
        let mut entries = if is_proxied {
            binding.proxy_entries(&[PlaneId::Tunnel(tunnel.clone())])
        } else {
            binding.entries(tunnel)
        };
        entries.retain(|entry| entry.hostname.covers(hostname) && accepted.contains(&entry.hostname));
        entries
    });
    entries.collect()
}

fn accepted<'a>(hostname: &'a Hostname, tunnel: &'a Key, snapshot: &'a Snapshot) -> impl Iterator<Item = Binding<'a>> {
    let bindings = snapshot.routes_for(hostname, false).into_iter().map(|route| Binding::of(route, snapshot));
    bindings.filter(move |binding| binding.tunnels_accepting(hostname).contains(tunnel))
}
