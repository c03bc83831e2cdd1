//! Pausing, adopting by id, rotating and moving between clusters, and what their scenarios share.

mod clusters;
mod pause;
mod tunnels;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_tests::cloudflare::Tunnel;
use flaregate_tests::sandbox::{Manifest, condition, fixture};
use flaregate_tests::simulation::{Simulation, simulate};
use serde_json::{Value, json};

use crate::{apply, delete, planned};

const TUNNEL: &str = "CloudflareTunnel";
const DNS: &str = "CloudflareDNS";
const POLICY: &str = "CloudflareAccessPolicy";
const APPLICATION: &str = "CloudflareAccessApplication";
const HOST: &str = "app.example.com";
const WEB: &str = "http://web.default.svc.cluster.local:80";
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// A null removes the annotation.
fn annotate(simulation: &Simulation, (kind, name): (&str, &str), key: &str, value: impl Into<Value>) {
    let annotations = json!({format!("cfgate.io/{key}"): value.into()});
    simulation.cluster.patch(kind, name, json!({"metadata": {"annotations": annotations}}));
}

fn tunnel(simulation: &Simulation) -> Tunnel {
    simulation.account.tunnel_named("t").unwrap()
}

fn service(tunnel: &Tunnel, host: &str) -> String {
    tunnel.ingress().unwrap().route(host, "/").service.clone()
}

/// The token that new connector pods would start with.
fn pods_token(simulation: &Simulation) -> String {
    let secret = simulation.cluster.get("Secret", "t-tunnel-token");
    String::from_utf8(STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap()).unwrap()
}

#[track_caller]
fn assert_condition(simulation: &Simulation, (kind, name): (&str, &str), [type_, reason, part]: [&str; 3]) {
    let object = simulation.cluster.get(kind, name);
    let found = condition(&object, type_).filter(|found| found["reason"] == reason);
    assert!(found.is_some_and(|it| it["message"].to_string().contains(part)), "{type_}: {:#}", object["status"]);
}
