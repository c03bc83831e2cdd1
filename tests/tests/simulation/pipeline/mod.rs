//! What holds for the tunnel of every kind of owner, and for the passes that keep it.

mod slow_pods;

use std::time::Duration;

use flaregate_tests::cloudflare::Tunnel;
use flaregate_tests::sandbox::{Authority, Manifest, condition, fixture};
use flaregate_tests::simulation::{Simulation, simulate};
use http::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{apply, delete, planned};

const TUNNEL: &str = "CloudflareTunnel";
const SECOND: Duration = Duration::from_secs(1);

fn own(simulation: &Simulation) -> Tunnel {
    simulation.account.tunnel_named("t").unwrap()
}

fn is_served(simulation: &Simulation) -> bool {
    own(simulation).ingress().unwrap().route("app.example.com", "/").service != "http_status:404"
}

fn found(simulation: &Simulation, (kind, name): (&str, &str), type_: &str) -> Value {
    condition(&simulation.cluster.get(kind, name), type_).cloned().unwrap_or_default()
}

fn with_ca_pool() -> [Manifest; 2] {
    let pem = ByteString(Authority::new().unwrap().pem().into_bytes());
    let secret = fixture::secret().name("ca").merge(json!({"stringData": null, "data": {"ca.crt": pem}}));
    [secret, fixture::tunnel().spec("{originDefaults: {caPoolSecretRef: {name: ca}}}")]
}

/// A CloudflareTunnel, a shared and a dedicated plane: each one's owner, Deployment and tunnel.
async fn all_owners(simulation: &mut Simulation) -> [((&'static str, &'static str), &'static str, Tunnel); 3] {
    let [class, team] = ["class", "team"].map(|name| simulation.account.add_tunnel(name));
    simulation.cluster.apply([fixture::secret(), fixture::tunnel(), fixture::namespace("team")]);
    apply(simulation, [fixture::plane_class(&class.id), fixture::dedicated_gateway("team", &team.token())].concat())
        .await;
    [
        ((TUNNEL, "t"), "t-cloudflared", own(simulation)),
        (("GatewayClassConfig", "main"), "flaregate-system/flaregate-proxy-main", class),
        (("Gateway", "team/gw"), "team/cf-proxy-gw", team),
    ]
}

#[test]
fn a_pass_that_panics_is_tried_again_however_often_and_costs_no_worker() {
    simulate(async |mut simulation| {
        simulation.survives_panics = true;
        let mut left = simulation.workers + 2;
        simulation.after_each_call(move |_, path| {
            if path.ends_with("cfd_tunnel") && left > 0 {
                left -= 1;
                panic!("a bug in a pass");
            }
        });
        apply(&mut simulation, fixture::published()).await;
        assert!(is_served(&simulation));
        let errors = r#"flaregate_reconciles_total{controller="cloudflaretunnel",result="error"} 4"#;
        assert!(simulation.metrics().contains(errors), "{}", simulation.metrics());
    });
}

#[test]
fn drift_is_repaired_within_one_interval_however_other_passes_fall() {
    simulate(async |mut simulation| {
        let owners = all_owners(&mut simulation).await;
        simulation.crash();
        simulation.run_for(10 * SECOND).await;
        for (.., tunnel) in &owners {
            simulation.account.set_tunnel_document(&tunnel.id, json!({"ingress": [{"service": "http_status:418"}]}));
        }
        simulation.account.rotate_tunnel_secret(&owners[2].2.id);
        simulation
            .account
            .set_tunnel_document(&owners[2].2.id, json!({"ingress": [{"service": "http://127.0.0.1:8080"}]}));
        simulation.run_for(270 * SECOND).await;
        for ((kind, name), ..) in &owners {
            simulation.cluster.patch(kind, name, json!({"metadata": {"annotations": {"poked": "now"}}}));
        }
        simulation.run_for(30 * SECOND).await;
        for (owner, _, tunnel) in &owners {
            let document = simulation.account.tunnel(&tunnel.id).unwrap().document().unwrap().to_string();
            assert!(!document.contains("418"), "{owner:?}");
        }
        assert_eq!(found(&simulation, owners[2].0, "cf.k8s.lex.la/TunnelConfirmed")["status"], "False");
    });
}

#[test]
fn the_printed_document_is_the_one_that_is_written_with_or_without_the_ca_secret() {
    for has_secret in [true, false] {
        simulate(async |mut simulation| {
            simulation.cluster.apply(fixture::published());
            simulation.cluster.apply(with_ca_pool().into_iter().skip(usize::from(!has_secret)));
            let changes = planned(&simulation, TUNNEL).await;
            assert_eq!(Vec::from_iter(changes.iter().map(|change| &change["kind"])), ["tunnel", "configuration"]);
            assert_eq!(changes[1]["after"].to_string().contains("caPool"), has_secret);
            simulation.settle().await;
            let written = simulation.cloudflare.writes_to("configurations").into_iter().map(|call| call.json());
            assert_eq!(Vec::from_iter(written), [json!({"config": changes[1]["after"]})]);
            assert_eq!(planned(&simulation, TUNNEL).await, Vec::<Value>::new());
        });
    }
}

#[test]
fn a_connector_that_keeps_an_old_document_is_reported_until_it_has_the_new_one() {
    simulate(async |mut simulation| {
        for (owner, deployment, tunnel) in all_owners(&mut simulation).await {
            let name = if owner.0 == "Gateway" { "cf.k8s.lex.la/ConfigurationApplied" } else { "ConfigurationApplied" };
            let stale = |simulation: &mut Simulation| {
                let metrics = simulation.metrics();
                let mut lines = metrics.lines().filter(|line| line.starts_with("flaregate_tunnel_stale_connectors"));
                lines.find(|line| line.contains(&format!("kind=\"{}\"", owner.0))).unwrap().ends_with(" 1")
            };
            let [lagging, _] = [(); 2].map(|()| simulation.account.connect(&tunnel.id));
            simulation.account.report_config_version(&tunnel.id, &lagging, 0);
            simulation.cluster.patch_status("Deployment", deployment, json!({"readyReplicas": 2}));
            simulation.run_for(10 * SECOND).await;
            assert_eq!((found(&simulation, owner, name), stale(&mut simulation)), (Value::Null, false));
            simulation.run_for(10 * SECOND).await;
            let behind = found(&simulation, owner, name);
            assert_eq!([&behind["status"], &behind["reason"]], ["False", "ConnectorsBehind"], "{owner:?}");
            assert!(behind["message"].as_str().unwrap().starts_with("1 of 2 connectors") && stale(&mut simulation));

            let version = simulation.account.tunnel(&tunnel.id).unwrap().version();
            simulation.account.report_config_version(&tunnel.id, &lagging, version);
            simulation.run_for(60 * SECOND).await;
            assert_eq!((found(&simulation, owner, name), stale(&mut simulation)), (Value::Null, false));
        }
        simulation.cloudflare.clear_calls();
        simulation.run_for(3600 * SECOND).await;
        assert!(simulation.cloudflare.calls().iter().all(|call| !call.path.ends_with("connections")));
    });
}

#[test]
fn every_pod_bounds_its_heap_outlasts_its_grace_period_and_gets_a_token_without_spaces() {
    simulate(async |mut simulation| {
        let owners = all_owners(&mut simulation).await;
        let tuned =
            "{cloudflared: {resources: {limits: {memory: 1G}}, extraArgs: [--features, a, --grace-period, 2m]}}";
        let padded = fixture::dedicated_gateway("team", &format!("{} ", owners[2].2.token()));
        apply(&mut simulation, padded.into_iter().chain([fixture::tunnel().spec(tuned)])).await;
        for ((owner, deployment, tunnel), (heap, seconds)) in
            owners.iter().zip([(800_000_000, 135), (214_748_320, 45), (214_748_320, 45)])
        {
            let live = simulation.cluster.get("Deployment", deployment);
            let pod = &live["spec"]["template"]["spec"];
            let [token, limit] = [0, 1].map(|index| &pod["containers"][0]["env"][index]);
            let raw_paths = json!({"name": "TUNNEL_DISABLE_PATH_NORMALIZATION", "value": "true"});
            assert_eq!(pod["containers"][0]["env"][2] == raw_paths, owner.0 == TUNNEL);
            assert_eq!(*limit, json!({"name": "GOMEMLIMIT", "value": heap.to_string()}), "{owner:?}");
            assert_eq!(
                [&pod["terminationGracePeriodSeconds"], &pod["enableServiceLinks"]],
                [&json!(seconds), &json!(false)]
            );
            let [name, key] = ["name", "key"].map(|field| token["valueFrom"]["secretKeyRef"][field].as_str().unwrap());
            let secret = simulation
                .cluster
                .get("Secret", &format!("{}/{name}", live["metadata"]["namespace"].as_str().unwrap()));
            assert_eq!(secret["data"][key], json!(ByteString(tunnel.token().into_bytes())));
        }
        let arguments = simulation.cluster.get("Deployment", "t-cloudflared")["spec"]["template"]["spec"]["containers"]
            [0]["args"]
            .take();
        assert_eq!(arguments.as_array().unwrap()[4..], ["--grace-period", "2m", "run", "--features", "a"]);
    });
}

#[test]
fn private_routes_are_named_before_any_connector_is_stopped_and_withdrawals_go_on_meanwhile() {
    for destination in ["10.1.0.0/16", "db.internal"] {
        simulate(async |mut simulation| {
            apply(&mut simulation, fixture::published()).await;
            let route = simulation.account.add_private_route(&own(&simulation).id, destination);
            simulation.cloudflare.clear_calls();
            simulation.cluster.delete(TUNNEL, "t");
            simulation.run_for(5 * SECOND).await;
            assert!(found(&simulation, (TUNNEL, "t"), "Ready")["message"].as_str().unwrap().contains(destination));
            assert!(simulation.plan().await[0]["problems"][0].as_str().unwrap().contains(destination));
            simulation.cluster.delete("HTTPRoute", "web");
            simulation.run_for(5 * SECOND).await;
            assert!(!is_served(&simulation));
            assert_eq!(simulation.cluster.get("Deployment", "t-cloudflared")["spec"]["replicas"], 2);
            assert!(simulation.cloudflare.calls().iter().all(|call| call.method != Method::DELETE));

            simulation.account.delete_private_route(&route);
            simulation.settle().await;
            assert!(simulation.account.tunnels().is_empty() && simulation.cluster.find(TUNNEL, "t").is_none());
        });
    }
}

#[test]
fn a_locally_managed_tunnel_is_not_adopted_and_a_plane_on_one_is_warned() {
    simulate(async |mut simulation| {
        let [_, class] =
            ["t", "class"].map(|name| simulation.account.create_tunnel(json!({"name": name, "config_src": "local"})));
        simulation.cluster.apply([fixture::secret(), fixture::tunnel().annotation("cfgate.io/adopt-existing", "true")]);
        apply(&mut simulation, fixture::plane_class(&class.id)).await;
        assert!(found(&simulation, (TUNNEL, "t"), "TunnelReady")["message"].as_str().unwrap().contains("local file"));
        assert!(simulation.cluster.list("Event").iter().any(|event| event["reason"] == "LocallyManaged"));
        delete(&mut simulation, TUNNEL, "t").await;
        assert!(own(&simulation).document().is_none() && simulation.cluster.list("ConfigMap").is_empty());
    });
}
