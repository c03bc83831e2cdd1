//! Why a hostname that a tunnel serves has no record that leads there, in words for the route's owner.

use super::{Publication, discovers, has_zone, lists, tunnel_reference, zone_of};
use crate::api::{CloudflareDns, RecordState};
use crate::model::annotations::PAUSED;
use crate::routing::Binding;
use crate::{Finding, Hostname, Key, Rule, Snapshot};

#[derive(Debug, PartialEq)]
pub struct Unpublished {
    /// For the route's condition.
    pub reason: &'static str,
    pub message: String,
}

/// A hostname that no CloudflareDNS is concerned with is not among these: something else may publish it.
pub fn unpublished(binding: &Binding<'_>, snapshot: &Snapshot) -> Vec<Unpublished> {
    let outside = outside_zones(binding, snapshot).into_iter();
    let outside = outside.map(|finding| Unpublished { reason: "NoManagedZone", message: finding.to_string() });
    let hostnames = binding.accepted_hostnames(None).into_iter();
    hostnames.filter_map(|hostname| obstacle(binding, hostname, snapshot)).chain(outside).collect()
}

/// The same for one accepted hostname.
pub fn why_unpublished(binding: &Binding<'_>, hostname: &Hostname, snapshot: &Snapshot) -> Option<String> {
    let outside = || outside_zone(binding, hostname, snapshot).map(|finding| finding.to_string());
    obstacle(binding, hostname, snapshot).map(|found| found.message).or_else(outside)
}

/// The first CloudflareDNS that is to publish an accepted hostname.
pub fn publisher<'a>(binding: &Binding<'a>, hostname: &Hostname, snapshot: &'a Snapshot) -> Option<&'a CloudflareDns> {
    let mut with_zone =
        concerned(binding, hostname, snapshot).map(|(_, dns)| dns).filter(|dns| has_zone(dns, hostname));
    with_zone.find(|dns| discovers(dns, binding.route, snapshot) || lists(dns, hostname))
}

/// A finding for each hostname outside the zones of every CloudflareDNS that discovers the route.
pub(crate) fn outside_zones(binding: &Binding<'_>, snapshot: &Snapshot) -> Vec<Finding> {
    let hostnames = binding.accepted_hostnames(None).into_iter();
    hostnames.filter_map(|hostname| outside_zone(binding, hostname, snapshot)).collect()
}

fn outside_zone(binding: &Binding<'_>, hostname: &Hostname, snapshot: &Snapshot) -> Option<Finding> {
    let mut discovering =
        concerned(binding, hostname, snapshot).filter(|(_, dns)| discovers(dns, binding.route, snapshot)).peekable();
    let (first, _) = *discovering.peek()?;
    // The zones of one that is invalid may well hold the name once it is repaired.
    let may_hold = |dns| Publication::new(dns, None).map_or(true, |it| zone_of(&it.zones, hostname).is_some());
    if discovering.any(|(_, dns)| may_hold(dns)) || snapshot.all_dns().any(|(_, dns)| lists(dns, hostname)) {
        return None;
    }
    let problem =
        format!("{hostname} is in no zone of a CloudflareDNS that discovers this route, so it gets no record");
    let fix = format!("correct the name, or add its zone to CloudflareDNS {first}");
    Some(Finding::new(Rule::RouteOutsideZones, binding.route.hostnames_field(), problem, fix))
}

/// The objects whose records point at a tunnel that has accepted the hostname, or at no tunnel.
fn concerned<'a>(
    binding: &Binding<'a>,
    hostname: &Hostname,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a Key, &'a CloudflareDns)> + use<'a> {
    let tunnels = binding.tunnels_accepting(hostname);
    let all = snapshot.all_dns().map(|(key, dns)| (key, &**dns));
    all.filter(move |(_, dns)| tunnel_reference(dns).is_none_or(|named| tunnels.contains(&named.target)))
}

fn obstacle(binding: &Binding<'_>, hostname: &Hostname, snapshot: &Snapshot) -> Option<Unpublished> {
    let departures = Binding::departures(binding.route, snapshot);
    let serving = binding.tunnels_accepting(hostname).into_iter().chain(departures.tunnels());
    let domains = Vec::from_iter(serving.filter_map(|key| snapshot.tunnel(key)?.tunnel_domain()));
    let entries = snapshot.dns_entries(hostname);
    let entries_of = |key: &Key| Vec::from_iter(entries.iter().filter(|it| it.0 == key).map(|it| it.1));
    let mut held = entries.iter().map(|(_, entry)| entry).filter(|it| it.record_id.is_some());
    if held.any(|entry| entry.status != RecordState::Failed && domains.contains(&&*entry.target)) {
        return None;
    }

    let (publishers, others): (Vec<_>, Vec<_>) = concerned(binding, hostname, snapshot)
        .filter(|(_, dns)| has_zone(dns, hostname))
        .partition(|(_, dns)| discovers(dns, binding.route, snapshot) || lists(dns, hostname));
    if !publishers.is_empty() {
        let refusal = publishers.iter().find_map(|(key, _)| {
            let (entry, error) = entries_of(key).into_iter().find_map(|entry| Some((entry, entry.error.as_ref()?)))?;
            let reason = if entry.conflict == Some(true) { "DNSConflict" } else { "DNSFailed" };
            Some(Unpublished { reason, message: format!("CloudflareDNS {key} cannot publish {hostname}: {error}") })
        });
        return refusal.or_else(|| {
            let stalls = publishers.iter().map(|(key, dns)| {
                let has_record = entries_of(key).iter().any(|entry| entry.record_id.is_some());
                let cause = standstill(dns, snapshot).filter(|_| !has_record)?;
                let message = format!(
                    "CloudflareDNS {key} publishes nothing, so {hostname} gets no record: {cause}. Fix: tell the owner \
                     of that object"
                );
                Some(Unpublished { reason: "DNSUnavailable", message })
            });
            stalls.collect::<Option<Vec<_>>>()?.into_iter().next()
        });
    }
    let (key, _) = others.iter().find(|(_, dns)| dns.spec.tunnel_ref.is_some() && dns.spec.discovery().is_some())?;
    let is_covered = |name: &Hostname| !snapshot.dns_entries(name).is_empty();
    (!is_covered(hostname) && !hostname.wildcards().any(|name| is_covered(&name))).then(|| Unpublished {
        reason: "NotDiscovered",
        message: format!(
            "the filters of CloudflareDNS {key} leave this route out, so {hostname} gets no record. Fix: match its \
             annotationFilter and namespaceSelector, unless the record is made elsewhere"
        ),
    })
}

/// Why the object makes no new record at all. Its own messages name Secrets and other tenants' hosts, and stay with it.
fn standstill(dns: &CloudflareDns, snapshot: &Snapshot) -> Option<&'static str> {
    if PAUSED.holds_back(&dns.metadata) {
        Some("it is paused")
    } else if tunnel_reference(dns).is_some_and(|named| named.authorize(snapshot).is_err()) {
        Some("no ReferenceGrant lets it use its tunnel")
    } else if Publication::new(dns, None).is_err() {
        Some("its spec is invalid")
    } else {
        reported_fault(dns)
    }
}

/// What stops the object as a whole, and only its own pass can find out.
pub fn reported_fault(dns: &CloudflareDns) -> Option<&'static str> {
    let mut failed = dns.status.iter().flat_map(|status| &status.conditions).filter(|it| it.status == "False");
    failed.find_map(|condition| match (&*condition.type_, &*condition.reason) {
        ("CredentialsValid", _) => Some("its credentials do not work"),
        ("Ready", "OwnershipFailed") => Some("its status is that of another owner"),
        _ => None,
    })
}
