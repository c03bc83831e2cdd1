//! Random edits under crashes, lost calls and lagging watches, with the guarantees checked after every call.

use std::collections::{HashMap, HashSet};

use flaregate_tests::cloudflare::{Account, App, Policy, ServiceToken};
use flaregate_tests::simulation::{Chaos, Cluster, for_each_seed};
use http::Method;
use parking_lot::Mutex;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::*;

/// Each is a route, the application that it requires, and the stem of the route's hosts.
const SITES: [&str; 2] = ["one", "two"];
const POLICY_NAMES: [&str; 2] = ["staff", "robots"];
/// Only Access-required routes lead here.
const VAULT: &str = "http://vault.default.svc.cluster.local:80";
pub const STORM: Chaos = Chaos {
    crash: 0.003,
    cloudflare_fault: 0.08,
    late_write: 0.0,
    kubernetes_fault: 0.02,
    watch_lag: 0.15,
    slow_pods: 0.0,
};

/// Sees the world after each call of the operator.
struct Witness {
    account: Account,
    cluster: Cluster,
    foreign: (App, Policy, ServiceToken),
    /// A write that lands after its caller gave up can break any order. Then the JWT check must hold alone.
    has_late_writes: bool,
    /// Whether a host must be withdrawn before its protection is edited, and not only before it is removed.
    withdraws: bool,
    /// The audiences of applications that were deleted in the dashboard, for which the same goes.
    sabotaged: HashSet<String>,
    /// All that ever existed, by id.
    apps: HashMap<String, App>,
    tokens: HashMap<String, ServiceToken>,
    secrets: HashSet<String>,
    forwarding_seen: usize,
}

impl Witness {
    fn check(&mut self, method: &Method, path: &str) {
        let (app, policy, token) = &self.foreign;
        let now = (self.account.app(&app.id), self.account.policy(&policy.id), self.account.service_token(&token.id));
        assert_eq!(now, (Some(app.clone()), Some(policy.clone()), Some(token.clone())));

        let disturbed = self.disturbed_audiences(method, path);
        self.apps.extend(self.account.apps().into_iter().map(|app| (app.id.clone(), app)));
        for token in self.account.service_tokens() {
            self.secrets.insert(token.client_secret.clone());
            self.tokens.insert(token.id.clone(), token);
        }
        for tunnel in self.account.tunnels() {
            let Some(ingress) = tunnel.ingress() else { continue };
            for rule in ingress.rules().iter().filter(|rule| rule.service == VAULT) {
                self.forwarding_seen += 1;
                let (host, audience) = (&rule.hostname, &rule.access.as_ref().unwrap().aud_tags[0]);
                assert!(self.apps.values().any(|app| app.aud == *audience && app.uris() == [host]));
                if self.has_late_writes {
                    continue;
                }
                assert!(!(self.withdraws && disturbed.contains(audience)), "{method} {path} while {host} is forwarded");
                let deciding = self.account.app_covering(host, "/").filter(|app| !app.policies.is_empty());
                let is_protected = deciding.is_some_and(|app| app.aud == *audience);
                assert!(
                    is_protected || self.sabotaged.contains(audience),
                    "{host} is unprotected after {method} {path}"
                );
                let receipts = &self.cluster.get(TUNNEL, &tunnel.name)["status"]["accessDependencies"];
                assert!(receipts.to_string().contains(&format!("\"{host}\"")), "{host} has no receipt in {receipts}");
            }
        }
    }

    /// The applications whose protection a call sets out to change.
    fn disturbed_audiences(&self, method: &Method, path: &str) -> Vec<String> {
        let Some((_, rest)) = path.split_once("/access/").filter(|_| method != Method::GET) else { return vec![] };
        let segments: Vec<&str> = rest.split('/').collect();
        let policies: Vec<String> = match (method.as_str(), segments.as_slice()) {
            (_, ["apps", id]) => return self.apps.get(*id).map(|app| app.aud.clone()).into_iter().collect(),
            (_, ["policies", id]) => vec![(*id).to_owned()],
            ("DELETE", ["service_tokens", id]) | (_, ["service_tokens", id, "rotate"]) => {
                let marker = self.tokens[*id].name.rsplit_once(' ').unwrap().1;
                self.account.policies().into_iter().filter(|it| it.name.ends_with(marker)).map(|it| it.id).collect()
            }
            _ => vec![],
        };
        let links = |app: &App| policies.iter().any(|id| app.policy_ids().contains(&id.as_str()));
        self.account.apps().into_iter().filter(links).map(|app| app.aud).collect()
    }
}

fn route(site: &str, rng: &mut impl Rng) -> Manifest {
    let hosts: Vec<String> =
        ["a", "b"].choose_multiple(rng, 2).map(|end| format!("{site}-{end}.example.com")).collect();
    let gateways: Vec<Value> = ["gw", "gw2"].choose_multiple(rng, 2).map(|name| json!({"name": name})).collect();
    let spec =
        json!({"hostnames": hosts[..rng.random_range(1..=2)], "parentRefs": gateways[..rng.random_range(1..=2)]});
    let route = fixture::route().name(site).annotation(REQUIRED, &format!("default/{site}"));
    route.merge(json!({"spec": spec})).set("/spec/rules/0/backendRefs/0/name", "vault")
}

fn application(site: &str, rng: &mut impl Rng) -> Manifest {
    let policies: Vec<Value> = POLICY_NAMES.choose_multiple(rng, 2).map(|name| json!({"name": name})).collect();
    let settings = json!({"sessionDuration": format!("{}h", rng.random_range(1..=2))});
    application_for(site)
        .merge(json!({"spec": {"policyRefs": policies[..rng.random_range(1..=2)], "application": settings}}))
}

fn policy(name: &str, rng: &mut impl Rng) -> Manifest {
    let policy = if name == "robots" && rng.random_bool(0.7) { token_policy() } else { fixture::access_policy() };
    policy.name(name).set("/spec/sessionDuration", format!("{}h", rng.random_range(1..=2)))
}

fn declare_everything(Simulation { cluster, rng, .. }: &mut Simulation) {
    cluster.apply(platform());
    let second_gateway = fixture::gateway().name("gw2").annotation("cfgate.io/tunnel-ref", "t2");
    cluster.apply([fixture::tunnel_named("t2"), second_gateway, fixture::service().name("vault")]);
    cluster.apply(POLICY_NAMES.map(|name| policy(name, rng)));
    cluster.apply(SITES.into_iter().flat_map(|site| [route(site, rng), application(site, rng)]));
}

fn meddle(Simulation { cluster, account, rng, .. }: &mut Simulation, witness: &Mutex<Witness>) {
    let (site, policy_name) = (*SITES.choose(rng).unwrap(), *POLICY_NAMES.choose(rng).unwrap());
    let own_app = account.apps().into_iter().find(|app| app.name.starts_with(site));
    match (rng.random_range(0..16), own_app) {
        (0..=2, _) => cluster.apply([route(site, rng)]),
        (3..=5, _) => cluster.apply([application(site, rng)]),
        (6..=7, _) => cluster.apply([policy(policy_name, rng)]),
        (8, _) => cluster.delete(ROUTE, site),
        (9, _) => cluster.delete(APPLICATION, site),
        (10, _) => cluster.delete(POLICY, policy_name),
        (11, _) => cluster.delete(TUNNEL, "t2"),
        (12, _) => cluster.delete("Secret", "ci"),
        (13, Some(app)) => account.edit_app(&app.id, json!({"session_duration": "5m"})),
        (14, Some(app)) => {
            account.delete_app(&app.id);
            witness.lock().sabotaged.insert(app.aud);
        }
        _ => cluster.apply([fixture::tunnel_named("t2")]),
    }
}

/// A policy that is being deleted holds its applications back, and they it, until they name another.
async fn finish_deletions(simulation: &mut Simulation) {
    let is_deleted = |object: &Value| object["metadata"]["deletionTimestamp"].is_string();
    if simulation.cluster.list(POLICY).iter().any(is_deleted) {
        SITES.iter().for_each(|site| simulation.cluster.delete(APPLICATION, site));
    }
    simulation.settle().await;
    for kind in [POLICY, APPLICATION, TUNNEL] {
        assert_eq!(simulation.cluster.list(kind).into_iter().find(is_deleted), None);
    }
}

async fn weather(mut simulation: Simulation, chaos: Chaos) {
    let account = simulation.account.clone();
    let witness = Arc::new(Mutex::new(Witness {
        foreign: (
            account.add_app("theirs", "theirs.example.com"),
            account.add_policy("staff", "allow"),
            account.add_service_token("ci"),
        ),
        account,
        cluster: simulation.cluster.clone(),
        has_late_writes: chaos.late_write > 0.0,
        withdraws: !simulation.settings.keeps_serving(),
        sabotaged: HashSet::new(),
        apps: HashMap::new(),
        tokens: HashMap::new(),
        secrets: HashSet::new(),
        forwarding_seen: 0,
    }));
    let hook = witness.clone();
    simulation.after_each_call(move |method, path| hook.lock().check(method, path));

    declare_everything(&mut simulation);
    simulation.set_chaos(chaos);
    for _ in 0..12 {
        let pause = Duration::from_millis(simulation.rng.random_range(20..6000));
        simulation.run_for(pause).await;
        meddle(&mut simulation, &witness);
    }
    simulation.calm_down();
    finish_deletions(&mut simulation).await;
    declare_everything(&mut simulation);
    resync(&mut simulation).await;
    for site in SITES {
        assert_condition(&simulation, (ROUTE, site), "AccessProtected", "Protected", &[]);
    }
    let has_token = simulation.cluster.get(POLICY, "robots")["spec"]["serviceTokens"].is_array();
    assert_eq!(
        [simulation.account.policies().len(), simulation.account.service_tokens().len()],
        [3, 1 + usize::from(has_token)]
    );
    assert!(!has_token || chaos.late_write > 0.0 || works(&simulation, &stored_token(&simulation, "ci")));
    let said =
        json!([POLICY, APPLICATION, TUNNEL, ROUTE, "Event", "ConfigMap"].map(|kind| simulation.cluster.list(kind)))
            .to_string();
    assert!(witness.lock().secrets.iter().all(|secret| !said.contains(secret)));
    assert!(witness.lock().forwarding_seen > 0);

    simulation.set_chaos(chaos);
    for kind in [TUNNEL, POLICY, APPLICATION, ROUTE] {
        // Without their tunnels or without their routes, the others must finish as well.
        if [POLICY, APPLICATION].contains(&kind) || simulation.rng.random() {
            let objects = simulation.cluster.list(kind);
            objects
                .iter()
                .for_each(|object| simulation.cluster.delete(kind, object["metadata"]["name"].as_str().unwrap()));
        }
    }
    simulation.run_for(Duration::from_secs(20)).await;
    simulation.calm_down();
    simulation.settle().await;
    assert_cleaned_up(&simulation, 1);
}

#[test]
fn no_host_is_forwarded_without_its_protection_and_nothing_leaks_or_deadlocks() {
    for_each_seed(0..30, async |simulation| weather(simulation, STORM).await);
}

#[test]
fn nor_is_one_forwarded_during_a_change_where_changes_withdraw_it() {
    for_each_seed(0..40, async |mut simulation| {
        withdrawing(&mut simulation);
        weather(simulation, STORM).await;
    });
}

#[test]
fn with_writes_that_land_late_every_rule_still_checks_the_jwt_and_all_converges() {
    for_each_seed(1000..1010, async |simulation| weather(simulation, Chaos { late_write: 0.05, ..STORM }).await);
}

#[test]
fn nor_while_the_document_is_written_beside_slow_calls_about_pods() {
    for_each_seed(2000..2016, async |mut simulation| {
        if simulation.rng.random() {
            withdrawing(&mut simulation);
        }
        weather(simulation, Chaos { slow_pods: 0.7, ..STORM }).await;
    });
}
