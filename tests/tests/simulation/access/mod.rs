//! The Access kinds and Access-required routes, and what their scenarios share.

mod applications;
mod budget;
mod chaos;
mod elsewhere;
mod guard;
mod ingress;
mod leaks;
mod limits;
mod login;
mod ordering;
mod overload;
mod policies;
mod takeover;
mod tcp;
mod tenants;
mod uptime;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_shared::snapshot::AccessChanges;
use flaregate_tests::cloudflare::Account;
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
const POLICIES: &str = "cfgate.io/access-policies";
const PUBLIC_PATHS: &str = "cfgate.io/public-paths";
const UNAVAILABLE: &str = "AccessRequiredUnavailable";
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

/// The application `app`, for several routes.
fn targeting(routes: &[&str]) -> Manifest {
    let target = |name| json!({"group": "gateway.networking.k8s.io", "kind": ROUTE, "name": name});
    let targets = Vec::from_iter(routes.iter().map(target));
    fixture::access_application().merge(json!({"spec": {"targetRef": null, "targetRefs": targets}}))
}

/// A namespace with a Service `web`, whose routes may use the policies of `default`.
fn tenant(name: &str) -> [Manifest; 3] {
    [fixture::namespace(name), fixture::service().namespace(name), fixture::grant((ROUTE, name), (POLICY, "default"))]
}

/// A route of the namespace `team`, with a login in one line.
fn login(name: &str, hostname: &str) -> Manifest {
    fixture::route_for(name, hostname).namespace("team").annotation(POLICIES, "default/staff")
}

fn at_path(route: Manifest, prefix: &str) -> Manifest {
    route.set("/spec/rules/0/matches", json!([{"path": {"type": "PathPrefix", "value": prefix}}]))
}

/// The platform, the policy `staff` and the namespace `team`, with `more`.
async fn with_login(simulation: &mut Simulation, more: impl IntoIterator<Item = Manifest>) {
    simulation.cluster.apply(platform().into_iter().chain(tenant("team")).chain([fixture::access_policy()]));
    apply(simulation, more).await;
}

fn withdrawing(simulation: &mut Simulation) {
    simulation.settings.access_changes = AccessChanges::Withdraw;
}

/// What a visitor without a JWT meets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Gate {
    Open,
    Login,
    Closed,
}

impl Gate {
    fn at(account: &Account, host: &str, path: &str) -> Self {
        let Some(ingress) = account.tunnel_named("t").and_then(|tunnel| tunnel.ingress()) else { return Self::Closed };
        let rule = ingress.route(host, path);
        let is_bypass = |id: &str| account.policy(id).is_none_or(|policy| policy.decision == "bypass");
        let edge_asks =
            account.app_covering(host, path).is_some_and(|app| !app.policy_ids().into_iter().any(is_bypass));
        match rule.forwards() {
            true if rule.access.is_some() || edge_asks => Self::Login,
            true => Self::Open,
            false => Self::Closed,
        }
    }
}

fn gate(simulation: &Simulation, host: &str, path: &str) -> Gate {
    Gate::at(&simulation.account, host, path)
}

/// Checks this after every call to Cloudflare from now on.
fn never_open(simulation: &Simulation, host: &'static str, path: &'static str) {
    let account = simulation.account.clone();
    simulation.after_each_call(move |method, call| {
        assert_ne!(Gate::at(&account, host, path), Gate::Open, "{host}{path} after {method} {call}");
    });
}

/// Checks this after every call to Cloudflare from now on.
fn never_closed(simulation: &Simulation, hosts: &[impl ToString]) {
    let (account, hosts) = (simulation.account.clone(), Vec::from_iter(hosts.iter().map(ToString::to_string)));
    simulation.after_each_call(move |method, call| {
        let ingress = account.tunnel_named("t").unwrap().ingress().unwrap();
        assert_eq!(hosts.iter().find(|host| !ingress.route(host, "/").forwards()), None, "after {method} {call}");
    });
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
    assert_condition(simulation, (ROUTE, "web"), "AccessProtected", UNAVAILABLE, why);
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
