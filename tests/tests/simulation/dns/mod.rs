//! CloudflareDNS, and what its scenarios share.

mod adoption;
mod budget;
mod cleanup;
mod moves;
mod ownership;
mod records;
mod routes;
mod schedules;

use flaregate_shared::Kind;
use flaregate_tests::cloudflare::Zone;
use flaregate_tests::sandbox::{Manifest, condition, fixture};
use flaregate_tests::simulation::Simulation;
use serde_json::{Value, json};

use crate::{apply, delete};

const DNS: &str = "CloudflareDNS";
const APP: &str = "app.example.com";
const APP_OWNERSHIP: &str = "_cfgate.app.example.com";
const TUNNEL: &str = "33333333-3333-3333-3333-333333333333.cfargotunnel.com";

/// Runs the DNS controller alone, with the tunnel `t` established and a Gateway on it.
fn prepare(simulation: &mut Simulation) {
    simulation.controllers = vec![Kind::Dns];
    simulation.cluster.apply([fixture::secret(), fixture::tunnel(), fixture::class(), fixture::gateway()]);
    let status = json!({"tunnelId": TUNNEL.split('.').next(), "tunnelDomain": TUNNEL});
    simulation.cluster.patch_status("CloudflareTunnel", "t", status);
}

/// [`prepare`], with `dns` and the route `web` settled.
async fn publish_app(simulation: &mut Simulation, dns: Manifest) {
    prepare(simulation);
    apply(simulation, [dns, fixture::route()]).await;
}

/// `d` with a target and credentials of its own.
fn external(kind: &str, value: &str) -> Manifest {
    let cloudflare = json!({"secretRef": {"name": "cloudflare"}});
    let spec = json!({"tunnelRef": null, "externalTarget": {"type": kind, "value": value}, "cloudflare": cloudflare});
    fixture::dns().merge(json!({"spec": spec}))
}

/// Routes for `h0.example.com` and so on, a hundred hostnames each.
fn many_routes(hostnames: std::ops::Range<usize>) -> Vec<Manifest> {
    let names: Vec<String> = hostnames.map(|index| format!("h{index}.example.com")).collect();
    let route = |names: &[String]| fixture::route_for(&names[0], APP).set("/spec/hostnames", names);
    names.chunks(100).map(route).collect()
}

/// The synced, pending and failed records of `d`.
fn counts(simulation: &Simulation) -> [i64; 3] {
    let status = status(simulation, "d");
    ["syncedRecords", "pendingRecords", "failedRecords"].map(|field| status[field].as_i64().unwrap())
}

fn status(simulation: &Simulation, name: &str) -> Value {
    simulation.cluster.get(DNS, name)["status"].take()
}

/// The reason and the message of a condition of `d`.
fn verdict(simulation: &Simulation, type_: &str) -> (String, String) {
    let object = simulation.cluster.get(DNS, "d");
    let text = |field: &str| condition(&object, type_).unwrap()[field].as_str().unwrap_or_default().to_owned();
    (text("reason"), text("message"))
}

/// The reason and the message of a condition that some parent has on a route.
fn route_verdict(simulation: &Simulation, route: &str, type_: &str) -> Option<(String, String)> {
    let route = simulation.cluster.get("HTTPRoute", route);
    let mut conditions =
        route["status"]["parents"].as_array()?.iter().flat_map(|it| it["conditions"].as_array()).flatten();
    let found = conditions.find(|condition| condition["type"] == type_)?;
    Some((found["reason"].as_str()?.to_owned(), found["message"].as_str()?.to_owned()))
}

#[track_caller]
fn assert_ready(simulation: &Simulation) {
    assert_eq!(verdict(simulation, "Ready"), ("ReconcileSuccess".to_owned(), String::new()));
}

#[track_caller]
fn assert_not_ready(simulation: &Simulation, reason: &str, parts: &[&str]) {
    let (found, message) = verdict(simulation, "Ready");
    assert!(found == reason && parts.iter().all(|part| message.contains(part)), "{found}: {message}");
}

/// The type and name of each record.
fn names(zone: &Zone) -> Vec<String> {
    zone.records().iter().map(|record| format!("{} {}", record.kind, record.name)).collect()
}
