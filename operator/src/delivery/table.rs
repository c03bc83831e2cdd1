//! The table that a plane's pods should have.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use flaregate_shared::access::{required_application, requirement_on};
use flaregate_shared::api::AccessDependency;
use flaregate_shared::proxy::{self, ClientCertificate, Roots};
use flaregate_shared::routing::{Entry, Guard, LeftOut, PlaneId, ProxyBackend, Ranking};
use flaregate_shared::{Key, Kind, Snapshot};

use crate::base::cftunnel::Tally;

const BULKY_BYTES: usize = 1 << 20;

pub struct Inputs<'a> {
    pub plane: &'a PlaneId,
    /// The planes whose routes it serves.
    pub planes: &'a [PlaneId],
    pub certificates: &'a BTreeMap<Key, ClientCertificate>,
    /// The Access-required hosts of the last table.
    pub served: &'a HashSet<String>,
    /// Whether every pod has the file of origin CAs.
    pub has_ca_pool: bool,
}

pub struct Compiled {
    pub table: proxy::Table,
    pub left_out: LeftOut,
    /// Whether its routes take long to compile.
    pub is_bulky: bool,
    pub tally: Tally,
}

/// The tunnel's receipts say which hosts it forwards on the strength of which application. While a write is pending,
/// a host that was served before stays so, and a new one waits.
pub fn compile(inputs: &Inputs<'_>, snapshot: &Snapshot) -> Compiled {
    let Inputs { plane, planes, certificates, served, has_ca_pool } = *inputs;
    let tunnel = if let PlaneId::Tunnel(key) = plane { snapshot.tunnel(key).map(|tunnel| &**tunnel) } else { None };
    let receipts =
        tunnel.and_then(|tunnel| tunnel.status.as_ref()).map_or(&[][..], |status| &status.access_dependencies);
    let is_vouched_for = |entry: &Entry<'_>| {
        let Some(reference) = requirement_on(entry.route, &entry.hostname, snapshot) else { return false };
        let of_host = receipts.iter().filter(|it| it.hostnames.iter().any(|name| name == entry.hostname.as_str()));
        // Whichever document is in force, a request on the Access port has then passed this application's check.
        let is_checked = snapshot.settings().keeps_serving() && of_host.clone().count() == 1;
        let covers = |receipt: &AccessDependency| {
            let is_settled = receipt.pending != Some(true) || (is_checked && receipt.team_name.is_some());
            Key::new(&receipt.namespace, &receipt.name) == reference.target
                && (is_settled || served.contains(entry.hostname.as_str()))
        };
        of_host.clone().any(covers) && required_application(&reference, entry, snapshot).is_ok()
    };
    let guard =
        |entry: &Entry<'_>| if is_vouched_for(entry) { Guard::Protected(Box::default()) } else { Guard::Denied };
    let mut ranking = Ranking::proxied(planes, snapshot, guard);
    let is_bulky = ranking.bulk() > BULKY_BYTES;
    let mut table = ranking.compile_within(tunnel, certificates, snapshot);

    let protected = ranking.access_hosts().into_iter().filter(|(_, guard)| **guard != Guard::Denied);
    table.access_hosts = protected.map(|(hostname, _)| hostname.to_string()).collect();
    // A pod without the file would fail even the origins that the system's roots vouch for.
    let settings = table.upstreams.iter_mut().filter_map(|upstream| upstream.tls.as_mut());
    settings.filter(|tls| !has_ca_pool && tls.roots == Roots::OriginPool).for_each(|tls| tls.roots = Roots::System);
    let tally = if tunnel.is_none() { tally(&ranking, plane, snapshot) } else { Tally::default() };
    Compiled { table, left_out: ranking.left_out, is_bulky, tally }
}

/// Counts the plane's own routes, and not those that it serves for others on its tunnel.
fn tally(ranking: &Ranking<'_>, plane: &PlaneId, snapshot: &Snapshot) -> Tally {
    let gateways: BTreeSet<&Key> = plane.gateways(snapshot).into_iter().map(|gateway| &gateway.key).collect();
    let own = ranking.entries.iter().map(|(entry, _)| entry).filter(|entry| gateways.contains(&entry.gateway.key));
    let routes: BTreeMap<_, _> = own.map(|entry| ((entry.route.kind, &entry.route.key), entry.route)).collect();
    Kind::ROUTES.map(|kind| {
        let of_kind = || routes.values().filter(|route| route.kind == kind);
        let references = of_kind().flat_map(|route| {
            route
                .rules
                .iter()
                .flat_map(|rule| rule.references())
                .map(|backend| ProxyBackend::of(route, backend, None, snapshot))
        });
        (of_kind().count(), references.filter(Result::is_err).count())
    })
}
