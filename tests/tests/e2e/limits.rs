//! What one tenant, other people's objects or a restart of the API server cost everyone else.

use std::time::Duration;

use anyhow::ensure;
use flaregate_shared::watch::Cache;
use flaregate_shared::{Kind, Settings};
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, fixture};
use serde_json::json;

use crate::tunnel::{WEB, published, serves};

const NOT_FOUND: &str = "http_status:404";

#[tokio::test]
async fn routes_that_pass_the_limit_together_cost_only_their_namespace_and_others_are_still_admitted() {
    let sandbox = Sandbox::builder().values(json!({"controller": {"maxIngressRules": 8}})).start().await;
    sandbox
        .apply([published(), vec![fixture::namespace("noisy"), fixture::service().namespace("noisy")]].concat())
        .await
        .ok();
    let noisy =
        |index: usize| fixture::route_for(&format!("r{index}"), &format!("r{index}.example.com")).namespace("noisy");
    sandbox.webhook().kill().await;
    sandbox.apply(Vec::from_iter((0..9).map(noisy))).await.ok();
    sandbox.webhook().start().await;

    let left_out = sandbox.wait_for_reason("HTTPRoute", "noisy/r6", "Accepted", "LeftOut").await;
    assert!(left_out["message"].as_str().unwrap().contains("8 ingress rules (chart value"), "{left_out}");
    serves(&sandbox, "app.example.com/", WEB).await;
    sandbox.apply(noisy(9)).await.refused_with(&["over the limit of 8", "[tunnel-overload]"]);
    sandbox.apply(fixture::route_for("new", "new.example.com")).await.warned_with(&["a namespace that takes more"]);
    serves(&sandbox, "new.example.com/", WEB).await;
    serves(&sandbox, "r5.example.com/", NOT_FOUND).await;

    let explained = crate::inspect::run(&sandbox, &["explain", "r5.example.com", "--max-ingress-rules=8"], "").await;
    assert!(explained.stdout.contains("noisy/r5 asks for r5.example.com, but it is left out"), "{explained}");
}

#[tokio::test]
async fn a_route_that_is_deleted_after_a_restart_of_the_api_server_is_withdrawn_by_the_same_leader() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    sandbox.apply(published()).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;
    // Long enough for the leader's term to lapse.
    sandbox.restart_api_server(Duration::from_secs(12)).await;
    sandbox.delete("HTTPRoute", "web").await;
    serves(&sandbox, "app.example.com/", NOT_FOUND).await;
}

#[tokio::test]
async fn only_the_config_maps_that_a_policy_names_are_read_and_each_before_its_policy() {
    let sandbox = Sandbox::builder().without_webhook().without_operator().start().await;
    let map = |name: &str, pem: &str| {
        Manifest(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"ca.crt": pem}}))
    };
    let policy = |name: &str| {
        let named = |kind: &str, name: &str| json!([{"group": "", "kind": kind, "name": name}]);
        let validation = json!({"hostname": "web", "caCertificateRefs": named("ConfigMap", name)});
        let spec = json!({"targetRefs": named("Service", "web"), "validation": validation});
        let metadata = json!({"name": "web"});
        Manifest(
            json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "BackendTLSPolicy", "metadata": metadata, "spec": spec}),
        )
    };
    sandbox.apply(vec![map("a", "1"), map("b", "2"), map("dashboard", "3"), policy("a")]).await.ok();
    let (report, mut changes) = tokio::sync::mpsc::unbounded_channel();
    let kinds = [Kind::BackendTlsPolicy, Kind::ConfigMap];
    let cache = Cache::start(sandbox.client(), &kinds, Settings::default(), move |_, change| {
        _ = report.send((change.kind, change.key.name.to_string(), change.new.is_some()));
    });
    let holds = async |expected: &[&str]| {
        eventually("the ConfigMaps", async || {
            let snapshot = cache.read();
            let held = snapshot.all(Kind::ConfigMap).filter_map(|(key, _)| snapshot.ca_bundle(key)?.pem.as_deref());
            let held = Vec::from_iter(held);
            ensure!(held == expected, "it holds {held:?}");
            Ok(())
        })
        .await;
    };
    cache.synced().await;
    holds(&["1"]).await;

    while changes.try_recv().is_ok() {}
    sandbox.apply(policy("b")).await.ok();
    for (kind, name, exists) in
        [(Kind::ConfigMap, "b", true), (Kind::BackendTlsPolicy, "web", true), (Kind::ConfigMap, "a", false)]
    {
        assert_eq!(changes.recv().await, Some((kind, name.to_owned(), exists)));
    }
    sandbox.apply(vec![map("dashboard", "4"), map("b", "5")]).await.ok();
    holds(&["5"]).await;
    sandbox.delete("ConfigMap", "b").await;
    holds(&[]).await;
    sandbox.apply(map("b", "6")).await.ok();
    holds(&["6"]).await;
    sandbox.delete("BackendTLSPolicy", "web").await;
    holds(&[]).await;
}
