//! Whether a hostname that a listener admits is free to lead to the tunnel. It may be in use somewhere else.

use super::{Adoption, MOST_RECORDS, discovers, has_zone, lists, tunnel_reference, why_unpublished};
use crate::api::{DnsRecordStatus, RecordState};
use crate::model::gateway::TUNNEL_DOMAIN_SUFFIX;
use crate::routing::Binding;
use crate::{Hostname, Key, Snapshot};

#[derive(Clone, Debug, PartialEq)]
pub struct Unconfirmed {
    /// The CloudflareDNS that is to publish the hostname.
    pub dns: Key,
    /// Nothing is known to be in the way, so that object's next pass should confirm it.
    pub is_imminent: bool,
}

/// None if a CloudflareDNS of the route's tunnel has found the name free or lists it for adoption, and also if no
/// CloudflareDNS is to publish it.
pub fn unconfirmed(binding: &Binding<'_>, hostname: &Hostname, snapshot: &Snapshot) -> Option<Unconfirmed> {
    // Admitted, not accepted: a route's author can keep it from being accepted.
    let mut tunnels = binding.tunnels();
    tunnels.retain(|tunnel| binding.hostnames_on(tunnel).contains(hostname));
    let of_tunnels = Vec::from_iter(snapshot.all_dns().filter(|(_, dns)| {
        tunnel_reference(dns).is_some_and(|named| tunnels.contains(&named.target) && named.authorize(snapshot).is_ok())
            && has_zone(dns, hostname)
    }));

    let domains = Vec::from_iter(tunnels.iter().filter_map(|key| snapshot.tunnel(key)?.tunnel_domain()));
    let leads_here = |entry: &DnsRecordStatus| match entry.status {
        // One that waits to move still shows the tunnel that it leaves.
        RecordState::Pending => entry.target.ends_with(TUNNEL_DOMAIN_SUFFIX),
        _ => entry.record_id.is_some() && domains.contains(&&*entry.target),
    };
    let entries = snapshot.dns_entries(hostname);
    let is_free = entries.iter().any(|&(key, entry)| {
        of_tunnels.iter().any(|(own, _)| *own == key) && entry.conflict != Some(true) && leads_here(entry)
    });
    let is_named = |dns| matches!(Adoption::of(dns), Adoption::Named(names) if names.contains(hostname));
    if is_free || of_tunnels.iter().any(|(_, dns)| is_named(dns)) {
        return None;
    }

    let (key, dns) =
        of_tunnels.iter().find(|(_, dns)| discovers(dns, binding.route, snapshot) || lists(dns, hostname))?;
    let tunnel = tunnel_reference(dns)?.target;
    let is_imminent = snapshot.tunnel(&tunnel).is_some_and(|tunnel| tunnel.tunnel_domain().is_some())
        && binding.accepted_hostnames(Some(&tunnel)).contains(hostname)
        && dns.metadata.deletion_timestamp.is_none()
        && dns.records().len() < MOST_RECORDS
        && entries.is_empty()
        && why_unpublished(binding, hostname, snapshot).is_none();
    Some(Unconfirmed { dns: (*key).clone(), is_imminent })
}
