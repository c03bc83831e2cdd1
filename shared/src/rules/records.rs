//! Advice about the DNS records that a route will get.

use super::Rule;
use crate::api::CloudflareDns;
use crate::dns::{Publication, Record, discovers, lists, outside_zones, tunnel_reference};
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
    for (_, dns) in snapshot.all_dns().filter(|(_, dns)| discovers(dns, route, snapshot)) {
        let tunnel = tunnel_reference(dns).map(|reference| reference.target);
        if tunnel.as_ref().is_some_and(|tunnel| !tunnels.contains(tunnel)) {
            continue;
        }
        let Ok(publication) = Publication::new(dns, None) else { continue };
        let hostnames = binding.accepted_hostnames(tunnel.as_ref());
        let publisher = Publisher { dns, publication, tunnel };
        for hostname in hostnames {
            if let Some(record) = publisher.record(route, hostname).filter(|_| !lists(dns, hostname)) {
                findings.extend(super::dns::record_advice(dns, hostname, &record, &field));
                findings.extend(publisher.disagreement(route, hostname, &record, &field, snapshot));
            }
        }
    }
    findings.extend(outside_zones(binding, snapshot));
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
