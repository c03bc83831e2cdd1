//! Tunnels under faults, crashes and the rate limit.

use std::time::Duration;

use flaregate_shared::Kind;
use flaregate_tests::cloudflare::Fault;
use flaregate_tests::sandbox::{ACCOUNT_NAME, API_TOKEN, Manifest, condition, fixture};
use flaregate_tests::simulation::{Chaos, Simulation, for_each_seed, simulate};
use http::Method;
use rand::Rng;
use serde_json::{Value, json};

const TUNNEL: &str = "CloudflareTunnel";
const WEB: &str = "http://web.default.svc.cluster.local:80";
const NOT_FOUND: &str = "http_status:404";
const SECOND: Duration = Duration::from_secs(1);

async fn publish(simulation: &mut Simulation, extra: Vec<Manifest>) {
    simulation.controllers = vec![Kind::Tunnel];
    simulation.cluster.apply(fixture::published().into_iter().chain(extra));
    simulation.run_for(5 * SECOND).await;
}

fn service(simulation: &Simulation, name: &str) -> String {
    let ingress = simulation.account.tunnel_named("t").unwrap().ingress().unwrap();
    ingress.route(&format!("{name}.example.com"), "/").service.clone()
}

fn route(name: &str) -> Manifest {
    fixture::route_for(name, &format!("{name}.example.com"))
}

fn status(simulation: &Simulation) -> Value {
    simulation.cluster.get(TUNNEL, "t")["status"].clone()
}

pub fn pod(name: &str, spec: &Value) -> Manifest {
    let labels = json!({"app.kubernetes.io/name": "cloudflared", "app.kubernetes.io/instance": "t"});
    Manifest(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default", "labels": labels}, "spec": spec}),
    )
}

#[test]
fn whatever_goes_wrong_there_is_one_tunnel_with_the_right_document_and_then_none() {
    for_each_seed(0..150, async |mut simulation| {
        let chaos = Chaos {
            crash: 0.03,
            cloudflare_fault: 0.15,
            late_write: 0.0,
            kubernetes_fault: 0.03,
            watch_lag: 0.1,
            slow_pods: 0.1,
        };
        simulation.set_chaos(chaos);
        publish(&mut simulation, Vec::new()).await;
        let mut exists = [false; 3];
        for _ in 0..6 {
            let index = simulation.rng.random_range(0..exists.len());
            exists[index] = !exists[index];
            let name = format!("r{index}");
            if exists[index] {
                simulation.cluster.apply([route(&name)])
            } else {
                simulation.cluster.delete("HTTPRoute", &name)
            }
            let pause = Duration::from_millis(simulation.rng.random_range(0..2000));
            simulation.run_for(pause).await;
        }
        if simulation.rng.random_bool(0.7) {
            simulation.calm_down();
            simulation.settle().await;
            assert_eq!(simulation.account.tunnels().len(), 1);
            for (index, exists) in exists.into_iter().enumerate() {
                assert_eq!(service(&simulation, &format!("r{index}")), if exists { WEB } else { NOT_FOUND });
            }
            simulation.set_chaos(chaos);
        }
        simulation.cluster.delete(TUNNEL, "t");
        simulation.run_for(20 * SECOND).await;
        simulation.calm_down();
        simulation.settle().await;
        assert!(simulation.cluster.find(TUNNEL, "t").is_none());
        assert!(simulation.account.tunnels().is_empty() && simulation.cluster.list("ConfigMap").is_empty());
    });
}

#[test]
fn a_withdrawal_gets_through_when_routine_work_has_to_wait() {
    simulate(async |mut simulation| {
        publish(&mut simulation, Vec::new()).await;
        simulation.cloudflare.spend_rate_limit(API_TOKEN, 1000);
        for name in ["learns-the-quota", "waits"] {
            simulation.cluster.apply([route(name)]);
            simulation.run_for(3 * SECOND).await;
        }
        assert_eq!(service(&simulation, "waits"), NOT_FOUND);

        // The edit calls for a full pass, whose first read is routine.
        simulation.cluster.patch(TUNNEL, "t", json!({"spec": {"cloudflared": {"replicas": 3}}}));
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.run_for(3 * SECOND).await;
        assert_eq!(service(&simulation, "app"), NOT_FOUND);
        assert_eq!(simulation.cloudflare.rate_limited_calls(), 0);
    });
}

#[test]
fn d9_a_failed_write_is_retried_and_one_that_lands_late_is_undone() {
    simulate(async |mut simulation| {
        simulation.intervals.resync = None;
        publish(&mut simulation, Vec::new()).await;
        simulation.cloudflare.when(Method::PUT, "configurations").once(Fault::Status(500));
        simulation.cluster.apply([route("retried")]);
        simulation.run_for(3 * SECOND).await;
        assert_eq!(service(&simulation, "retried"), WEB);

        let late = simulation.cloudflare.when(Method::PUT, "configurations").once(Fault::HoldRequest);
        simulation.cluster.apply([route("revoked")]);
        simulation.run_for(SECOND).await;
        simulation.cluster.delete("HTTPRoute", "revoked");
        simulation.run_for(40 * SECOND).await;
        late.release();
        assert_eq!(service(&simulation, "revoked"), WEB);
        simulation.run_for(30 * SECOND).await;
        assert_eq!(service(&simulation, "revoked"), NOT_FOUND);
    });
}

#[test]
fn only_a_full_pass_moves_its_timestamp_and_it_comes_on_time() {
    simulate(async |mut simulation| {
        publish(&mut simulation, Vec::new()).await;
        let first = status(&simulation);
        simulation.run_for(1000 * SECOND).await;
        assert_eq!(status(&simulation), first);
        simulation.cluster.apply([route("later")]);
        simulation.run_for(790 * SECOND).await;
        assert_ne!(status(&simulation)["lastSyncTime"], first["lastSyncTime"]);
        assert_eq!(status(&simulation)["lastFullReconcileTime"], first["lastFullReconcileTime"]);
        simulation.run_for(10 * SECOND).await;
        assert_ne!(status(&simulation)["lastFullReconcileTime"], first["lastFullReconcileTime"]);
    });
}

#[test]
fn broken_connectors_neither_hold_routes_back_nor_cost_a_full_pass_for_each() {
    let foreign =
        Manifest::parse("{apiVersion: apps/v1, kind: Deployment, metadata: {name: t-cloudflared, namespace: default}}");
    for trouble in [foreign, fixture::tunnel().spec("{originDefaults: {caPoolSecretRef: {name: certs/ca}}}")] {
        simulate(async |mut simulation| {
            publish(&mut simulation, vec![trouble]).await;
            let deployments = simulation.cluster.list("Deployment");
            assert_eq!(
                condition(&simulation.cluster.get(TUNNEL, "t"), "CloudflaredDeployed").unwrap()["reason"],
                "DeploymentError"
            );
            simulation.cloudflare.clear_calls();
            for round in 0..20 {
                simulation.cluster.apply([fixture::route().annotation("round", &round.to_string())]);
                simulation.run_for(SECOND / 5).await;
            }
            assert!(simulation.cloudflare.calls().len() <= 3, "{:?}", simulation.cloudflare.calls());
            assert_eq!(service(&simulation, "app"), WEB);

            simulation.cluster.delete(TUNNEL, "t");
            simulation.run_for(5 * SECOND).await;
            assert!(simulation.account.tunnels().is_empty());
            assert_eq!(simulation.cluster.list("Deployment"), deployments);
        });
    }
}

#[test]
fn the_ca_file_is_named_only_once_every_pod_has_it() {
    simulate(async |mut simulation| {
        let pem = k8s_openapi::ByteString(flaregate_tests::sandbox::Authority::new().unwrap().pem().into_bytes());
        let ca = fixture::secret().name("ca").merge(json!({"stringData": null, "data": {"ca.crt": pem}}));
        let tunnel = fixture::tunnel().spec("{originDefaults: {caPoolSecretRef: {name: ca}}}");
        let route = fixture::route().annotation("cfgate.io/origin-ca-pool", "/etc/cfgate/origin-ca-pool/ca.pem");
        publish(&mut simulation, vec![ca, tunnel, route, pod("old", &json!({"containers": []}))]).await;
        let mentions = |simulation: &Simulation| {
            simulation.account.tunnel_named("t").unwrap().document().unwrap().to_string().matches("caPool").count()
        };
        assert_eq!(mentions(&simulation), 0);

        let template = simulation.cluster.get("Deployment", "t-cloudflared")["spec"]["template"]["spec"].clone();
        simulation.cluster.apply([pod("new", &template)]);
        simulation.cluster.delete("Pod", "old");
        simulation.cluster.patch_status("Deployment", "t-cloudflared", json!({"updatedReplicas": 1}));
        simulation.run_for(2 * SECOND).await;
        assert_eq!(mentions(&simulation), 2);
    });
}

#[test]
fn our_disruption_budget_gives_way_to_a_later_one_and_comes_back() {
    simulate(async |mut simulation| {
        publish(&mut simulation, Vec::new()).await;
        let theirs = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all, namespace: default}, spec: {selector: {}}}";
        simulation.cluster.apply([Manifest::parse(theirs)]);
        simulation.run_for(SECOND).await;
        assert!(simulation.cluster.find("PodDisruptionBudget", "t-cloudflared").is_none());
        simulation.cluster.delete("PodDisruptionBudget", "all");
        simulation.run_for(SECOND).await;
        assert!(simulation.cluster.find("PodDisruptionBudget", "t-cloudflared").is_some());
    });
}

#[test]
fn losing_the_grant_or_the_class_withdraws_a_gateways_routes() {
    for (kind, name) in [("ReferenceGrant", "edge/default-gateway-to-cloudflaretunnel"), ("GatewayClass", "cfgate")] {
        simulate(async |mut simulation| {
            simulation.controllers = vec![Kind::Tunnel];
            simulation.cluster.apply([
                fixture::secret().namespace("edge"),
                fixture::tunnel().namespace("edge"),
                fixture::gateway().annotation("cfgate.io/tunnel-ref", "edge/t"),
                fixture::grant(("Gateway", "default"), (TUNNEL, "edge")),
                fixture::class(),
                fixture::service(),
                fixture::route(),
            ]);
            simulation.run_for(3 * SECOND).await;
            assert_eq!(service(&simulation, "app"), WEB);
            simulation.cluster.delete(kind, name);
            simulation.run_for(SECOND).await;
            assert_eq!(service(&simulation, "app"), NOT_FOUND);
        });
    }
}

#[test]
fn a_document_over_the_size_limit_becomes_one_503_on_request() {
    simulate(async |mut simulation| {
        simulation.settings.overload = flaregate_shared::snapshot::Overload::Close;
        simulation.settings.max_configuration_bytes = 150;
        publish(&mut simulation, Vec::new()).await;
        assert_eq!(service(&simulation, "app"), WEB);
        simulation.cluster.apply([route("second")]);
        simulation.run_for(SECOND).await;
        assert_eq!([service(&simulation, "app"), service(&simulation, "unknown")], ["http_status:503"; 2]);
    });
}

#[test]
fn a_cleanup_that_keeps_failing_counts_as_blocked_and_routes_still_follow() {
    simulate(async |mut simulation| {
        publish(&mut simulation, vec![fixture::tunnel().annotation("cfgate.io/deletion-policy", "Orphan")]).await;
        simulation.cluster.delete(TUNNEL, "t");
        simulation.cluster.delete("HTTPRoute", "web");
        for (wait, reason) in [(100, "CleanupFailed"), (40, "CleanupBlocked")] {
            simulation.run_for(wait * SECOND).await;
            assert!(status(&simulation).to_string().contains(reason), "{}", status(&simulation));
        }
        assert_eq!(service(&simulation, "app"), NOT_FOUND);
    });
}

#[test]
fn a_pass_ends_at_its_deadline() {
    simulate(async |mut simulation| {
        // Each read is answered at its third attempt, after a minute.
        for fragment in ["tokens/verify", "cfd_tunnel"] {
            simulation.cloudflare.when(Method::GET, fragment).times(2, Fault::HoldAnswer);
        }
        publish(&mut simulation, Vec::new()).await;
        simulation.run_for(120 * SECOND).await;
        let events = json!(simulation.cluster.events(TUNNEL, "t")).to_string();
        assert!(events.contains("did not finish within 120s"), "{events}");
        assert_eq!(service(&simulation, "app"), WEB);
    });
}

#[test]
fn a_renamed_account_is_remembered_until_the_spec_changes() {
    simulate(async |mut simulation| {
        let named =
            |name: &str| fixture::tunnel().spec(&format!("{{cloudflare: {{accountId: null, accountName: {name}}}}}"));
        publish(&mut simulation, vec![named(ACCOUNT_NAME)]).await;
        simulation.account.rename("renamed");
        simulation.crash();
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.run_for(5 * SECOND).await;
        assert_eq!(simulation.account.tunnel_named("t").unwrap().ingress().unwrap().rules().len(), 1);

        simulation.cluster.apply([named("mistyped")]);
        simulation.run_for(60 * SECOND).await;
        assert_eq!(condition(&simulation.cluster.get(TUNNEL, "t"), "CredentialsValid").unwrap()["status"], "False");
    });
}
