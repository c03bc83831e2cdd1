//! Advice about the DNS records that a route will get.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::api::CloudflareDns;
use crate::dns::{Publication, Record, discovers, tunnel_reference, zone_of};
use crate::model::route::Route;
use crate::routing::Binding;
use crate::snapshot::Mention;
use crate::{Finding, Hostname, Key, Snapshot};

/// The stored routes of a hostname agree with each other or were warned already, so a few can stand for them all.
const MOST_PEERS: usize = 16;

pub(super) fn check(binding: &Binding<'_>, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let route = binding.route;
    let tunnels = binding.tunnels();
    let field = route.hostnames_field();
    let (mut outside, mut inside) = (BTreeMap::new(), BTreeSet::new());
    for (key, dns) in snapshot.all_dns().filter(|(_, dns)| discovers(dns, route, snapshot)) {
        let tunnel = tunnel_reference(dns).map(|reference| reference.target);
        if tunnel.as_ref().is_some_and(|tunnel| !tunnels.contains(tunnel)) {
            continue;
        }
        let hostnames = binding.accepted_hostnames(tunnel.as_ref());
        let Ok(publication) = Publication::new(dns, None) else {
            // Its zones may well hold them once it is repaired.
            inside.extend(hostnames);
            continue;
        };
        let publisher = Publisher { dns, publication, tunnel };
        for hostname in hostnames {
            if zone_of(&publisher.publication.zones, hostname).is_none() {
                outside.entry(hostname).or_insert(key);
                continue;
            }
            inside.insert(hostname);
            if let Some(record) = publisher.record(route, hostname).filter(|_| !lists(dns, hostname)) {
                findings.extend(super::dns::record_advice(dns, hostname, &record, &field));
                findings.extend(publisher.disagreement(route, hostname, &record, &field, snapshot));
            }
        }
    }
    outside.retain(|name, _| !inside.contains(name) && !snapshot.all_dns().any(|(_, dns)| lists(dns, name)));
    findings.extend(outside.into_iter().map(|(hostname, dns)| {
        let problem =
            format!("{hostname} is in no zone of a CloudflareDNS that discovers this route, so it gets no record");
        let fix = format!("correct the name, or add its zone to CloudflareDNS {dns}");
        Finding::new(Rule::RouteOutsideZones, &field, problem, fix)
    }));
}

fn lists(dns: &CloudflareDns, hostname: &Hostname) -> bool {
    dns.spec.explicit().iter().any(|entry| entry.hostname.parse().as_ref() == Ok(hostname))
}

/// A CloudflareDNS that discovers the route.
struct Publisher<'a> {
    dns: &'a CloudflareDns,
    publication: Publication<'a>,
    tunnel: Option<Key>,
}

impl Publisher<'_> {
    fn record(&self, route: &Route, hostname: &Hostname) -> Option<Record> {
        self.publication.route_record(route, hostname)?.ok()
    }

    fn disagreement(
        &self,
        route: &Route,
        hostname: &Hostname,
        record: &Record,
        field: &str,
        snapshot: &Snapshot,
    ) -> Option<Finding> {
        let declared = [Some(hostname.clone()), None].into_iter().chain(hostname.wildcards().map(Some));
        let peers = declared.flat_map(|name| snapshot.routes_about(&Mention::Hostname(name.as_ref())).take(MOST_PEERS));
        peers.filter(|other| (other.kind, &other.key) != (route.kind, &route.key)).find_map(|other| {
            let theirs = self.record(other, hostname).filter(|theirs| theirs != record)?;
            let is_published = discovers(self.dns, other, snapshot)
                && Binding::of(other, snapshot).accepted_hostnames(self.tunnel.as_ref()).contains(hostname);
            is_published.then(|| {
                let problem = format!(
                    "this route wants {hostname} {}, but {} {} wants it {}, so its record is left as it is",
                    record.settings(),
                    other.kind,
                    other.key,
                    theirs.settings()
                );
                let fix = "give both routes the same cfgate.io/ttl and cfgate.io/cloudflare-proxied";
                Finding::new(Rule::RoutesDisagree, field, problem, fix)
            })
        })
    }
}
