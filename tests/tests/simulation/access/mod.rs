//! The Access kinds and Access-required routes, and what their scenarios share.

mod applications;
mod budget;
mod chaos;
mod guard;
mod limits;
mod ordering;
mod policies;
mod takeover;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_tests::cloudflare::cloudflared::Ingress;
use flaregate_tests::sandbox::{Manifest, condition, fixture};
use flaregate_tests::simulation::Simulation;
use serde_json::{Value, json};

use crate::{apply, delete};

const POLICY: &str = "CloudflareAccessPolicy";
const APPLICATION: &str = "CloudflareAccessApplication";
const TUNNEL: &str = "CloudflareTunnel";
const ROUTE: &str = "HTTPRoute";
const REQUIRED: &str = "cfgate.io/access-required";
const HOST: &str = "app.example.com";
const WEB: &str = "http://web.default.svc.cluster.local:80";
const DENIED: &str = "http_status:503";

fn platform() -> [Manifest; 5] {
    [fixture::secret(), fixture::tunnel(), fixture::class(), fixture::gateway(), fixture::service()]
}

fn guarded_route() -> Manifest {
    fixture::route().annotation(REQUIRED, "default/app")
}

/// An application for the route of the same name.
fn application_for(name: &str) -> Manifest {
    fixture::access_application().name(name).set("/spec/targetRef/name", name)
}

/// The policy `staff` as one that admits its service token `ci`.
fn token_policy() -> Manifest {
    fixture::access_policy().spec(
        "{decision: non_identity, include: [{serviceToken: {name: ci}}], \
          serviceTokens: [{name: ci, duration: 10h, secretRef: {name: ci}}]}",
    )
}

/// The route `web`, forwarded on the strength of the application `app` and the policy `staff`.
async fn protect(simulation: &mut Simulation) {
    simulation.cluster.apply(platform());
    apply(simulation, [fixture::access_policy(), fixture::access_application(), guarded_route()]).await;
    assert_protected(simulation);
}

/// Brings a pass over one object, as people do, with an annotation.
async fn poke(simulation: &mut Simulation, kind: &str, name: &str) {
    let annotations = json!({"poked": simulation.cluster.version().to_string()});
    simulation.cluster.patch(kind, name, json!({"metadata": {"annotations": annotations}}));
    simulation.settle().await;
}

async fn resync(simulation: &mut Simulation) {
    simulation.run_for(Duration::from_secs(300)).await;
    simulation.settle().await;
}

fn ingress(simulation: &Simulation) -> Arc<Ingress> {
    simulation.account.tunnel_named("t").unwrap().ingress().unwrap()
}

/// Where the tunnel `t` sends a request.
fn service(simulation: &Simulation, host: &str, path: &str) -> String {
    ingress(simulation).route(host, path).service.clone()
}

fn status(simulation: &Simulation, kind: &str, name: &str) -> Value {
    simulation.cluster.get(kind, name)["status"].take()
}

fn receipts(simulation: &Simulation) -> Value {
    status(simulation, TUNNEL, "t")["accessDependencies"].take()
}

/// The client id and the secret in a service token's Secret.
fn stored_token(simulation: &Simulation, name: &str) -> (String, String) {
    let secret = simulation.cluster.get("Secret", name);
    let text = |key: &str| String::from_utf8(STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap();
    (text("CF_ACCESS_CLIENT_ID"), text("CF_ACCESS_CLIENT_SECRET"))
}

fn works(simulation: &Simulation, (client_id, secret): &(String, String)) -> bool {
    simulation.account.accepts_service_token(client_id, secret)
}

#[track_caller]
fn assert_condition(simulation: &Simulation, (kind, name): (&str, &str), type_: &str, reason: &str, parts: &[&str]) {
    let object = simulation.cluster.get(kind, name);
    let is_as_expected = condition(&object, type_).is_some_and(|found| {
        found["reason"] == reason
            && parts.iter().all(|part| found["message"].as_str().unwrap_or_default().contains(part))
    });
    assert!(is_as_expected, "{type_} is not {reason} with {parts:?}: {:#}", object["status"]);
}

#[track_caller]
fn assert_ready(simulation: &Simulation, kind: &str, name: &str) {
    assert_condition(simulation, (kind, name), "Ready", "ReconcileSuccess", &[]);
}

#[track_caller]
fn assert_protected(simulation: &Simulation) {
    assert_condition(simulation, (ROUTE, "web"), "AccessProtected", "Protected", &[]);
    let ingress = ingress(simulation);
    let rule = ingress.route(HOST, "/");
    assert_eq!(rule.service, WEB);
    let check = rule.access.as_ref().unwrap();
    assert_eq!(check.team_name, simulation.account.team_name());
    assert_eq!(check.aud_tags, [simulation.account.app_covering(HOST, "/").unwrap().aud]);
}

#[track_caller]
fn assert_denied(simulation: &Simulation, why: &[&str]) {
    assert_condition(simulation, (ROUTE, "web"), "AccessProtected", "AccessRequiredUnavailable", why);
    assert_eq!(service(simulation, HOST, "/"), DENIED);
    assert_eq!(receipts(simulation), Value::Null);
}

/// Nothing of Access is left, at Cloudflare or in the cluster, but the shared tag and `foreign` objects of each kind.
#[track_caller]
fn assert_cleaned_up(simulation: &Simulation, foreign: usize) {
    let Simulation { account, cluster, .. } = simulation;
    for kind in [POLICY, APPLICATION] {
        assert_eq!(cluster.list(kind), Vec::<Value>::new());
    }
    assert_eq!([account.apps().len(), account.policies().len(), account.service_tokens().len()], [foreign; 3]);
    assert!(account.tags().iter().all(|tag| tag == "cfgate"), "{:?}", account.tags());
    assert_eq!(cluster.list("ConfigMap").iter().find(|claim| claim["data"]["remoteID"].is_string()), None);
}
