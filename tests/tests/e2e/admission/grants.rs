//! When a missing ReferenceGrant refuses, and when it only warns.

use anyhow::Context;
use flaregate_shared::Snapshot;
use flaregate_shared::watch::Cache;
use flaregate_tests::sandbox::{Manifest, Sandbox, Yaml, eventually, fixture};
use flaregate_webhook::admission::{MissingGrant, Reviewer};
use flaregate_webhook::metrics::Metrics;
use serde_json::Value;
use tokio::net::TcpListener;

use super::{apply_standard_objects, creation_review, wait_for_refusal};

#[tokio::test]
async fn a_missing_grant_refuses_unless_that_could_keep_the_grant_out() {
    let sandbox = Sandbox::builder().without_operator().start().await;
    apply_standard_objects(&sandbox).await;

    the_grant_in_a_refusal_cures_it_within_the_same_apply(&sandbox).await;
    the_grant_in_a_warning_can_be_applied(&sandbox).await;
    a_grant_that_the_cache_lacks_is_found_by_a_live_read(&sandbox).await;
    release_tools_and_labels_get_a_warning(&sandbox).await;
    release_tools_are_excused_only_what_another_object_can_cure(&sandbox).await;
    a9_a_helm_release_may_hold_a_route_and_its_grant(&sandbox).await;
    the_flag_makes_it_a_warning_for_all(&sandbox).await;
}

/// A route to a Service in a new namespace of the same name.
async fn route_into(sandbox: &Sandbox, namespace: &str) -> Manifest {
    sandbox.apply([fixture::namespace(namespace), fixture::service().namespace(namespace)]).await.ok();
    let route = fixture::route_for(namespace, &format!("{namespace}.example.com"));
    route.spec(&format!("rules: [{{backendRefs: [{{name: web, namespace: {namespace}, port: 80}}]}}]"))
}

async fn the_grant_in_a_refusal_cures_it_within_the_same_apply(sandbox: &Sandbox) {
    let route = route_into(sandbox, "refused").await;
    let refusal = sandbox.apply(&route).await;
    let (_, grant) = refusal.refused().split_once("\n---\n").unwrap();
    sandbox.apply((grant, &route)).await.ok();
}

async fn the_grant_in_a_warning_can_be_applied(sandbox: &Sandbox) {
    let route = route_into(sandbox, "warned").await;
    let warnings = sandbox.dry_run(route.clone().label("cfgate.io/missing-grant", "warn")).await.warnings;
    let (_, grant) = warnings.iter().find_map(|warning| warning.split_once("[missing-grant]: ")).unwrap();
    sandbox.apply((grant, &route)).await.ok();
}

/// A real cache catches up too fast to show this, so the webhook's router runs here on one that stays empty.
async fn a_grant_that_the_cache_lacks_is_found_by_a_live_read(sandbox: &Sandbox) {
    let (cache, metrics) = (Cache::detached(Snapshot::default()), Metrics::register(&mut Default::default()));
    let no_policies = tokio::sync::watch::Sender::default().subscribe();
    let router =
        Reviewer::new(sandbox.client(), cache, MissingGrant::Deny, no_policies, metrics).unwrap().into_router();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/validate", listener.local_addr().unwrap());
    let server = tokio::spawn(axum::serve(listener, router).into_future());

    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let review = creation_review(&fixture::tunnel().spec("cloudflare: {secretRef: {namespace: live}}"));
    let is_allowed = async || {
        let answer: Value = client.post(&url).json(&review).send().await.unwrap().json().await.unwrap();
        answer["response"]["allowed"] == true
    };
    assert!(!is_allowed().await);
    let grant = fixture::grant(("CloudflareTunnel", "default"), ("Secret", "live"));
    sandbox.apply([fixture::namespace("live"), grant]).await.ok();
    // On a loaded machine the read may miss its own deadline.
    eventually("the grant to count", async || is_allowed().await.then_some(()).context("refused")).await;
    server.abort();
}

async fn release_tools_and_labels_get_a_warning(sandbox: &Sandbox) {
    let route = route_into(sandbox, "tools").await;
    let lenient = fixture::namespace("lenient").label("cfgate.io/missing-grant", "warn");
    sandbox.apply(lenient).await.ok();
    for excused in [
        route.clone().label("kustomize.toolkit.fluxcd.io/name", "apps"),
        route.clone().label("app.kubernetes.io/managed-by", "Helm"),
        route
            .clone()
            .annotation("argocd.argoproj.io/tracking-id", "apps:gateway.networking.k8s.io/HTTPRoute:default/x"),
        route.clone().namespace("lenient"),
    ] {
        sandbox.dry_run(&excused).await.warned_with(&["kind: ReferenceGrant"]);
    }
    let by_helm = route.clone().label("app.kubernetes.io/managed-by", "Helm");
    sandbox.dry_run(by_helm.annotation("cfgate.io/ttl", "5")).await.refused_with(&["cfgate.io/ttl"]);
    sandbox.dry_run(route.label("app.kubernetes.io/managed-by", "kustomize")).await.refused_with(&["[missing-grant]"]);
}

async fn release_tools_are_excused_only_what_another_object_can_cure(sandbox: &Sandbox) {
    let by_flux = |route: Manifest| route.label("kustomize.toolkit.fluxcd.io/name", "apps");
    let route = fixture::route_for("set", "set.example.com");
    let needs_pool = route.clone().annotation("cfgate.io/origin-ca-pool", "/etc/cfgate/origin-ca-pool/ca.pem");
    sandbox
        .dry_run(needs_pool.clone().label("cfgate.io/missing-grant", "warn"))
        .await
        .refused_with(&["[origin-clash]"]);
    sandbox.dry_run(by_flux(needs_pool)).await.warned_with(&["[origin-clash]"]);

    let clashes =
        route.clone().annotation("cfgate.io/origin-h2c", "true").annotation("cfgate.io/origin-protocol", "https");
    sandbox.dry_run(by_flux(clashes)).await.refused_with(&["[origin-clash]"]);
    let by_header = route.spec("rules: [{matches: [{headers: [{name: a, value: b}]}]}]");
    sandbox.dry_run(by_flux(by_header)).await.refused_with(&["[route-feature]"]);
}

async fn a9_a_helm_release_may_hold_a_route_and_its_grant(sandbox: &Sandbox) {
    let chart = sandbox.write_file("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let chart = chart.parent().unwrap().to_str().unwrap();
    for (verb, namespace) in [("install", "installed"), ("upgrade", "upgraded")] {
        let route = route_into(sandbox, namespace).await.name("released");
        let grant = fixture::grant(("HTTPRoute", "default"), ("Service", namespace));
        sandbox.write_file("app/templates/all.yaml", [grant, route].yaml());
        let output = sandbox.helm(&[verb, "app", chart, "--disable-openapi-validation"]).await;
        assert!(output.ok().stderr.contains(&format!("namespace: {namespace}}}, spec: {{from:")), "{output}");
    }
}

async fn the_flag_makes_it_a_warning_for_all(sandbox: &Sandbox) {
    let route = route_into(sandbox, "flag").await;
    sandbox.webhook().set_flag("--missing-grant=warn");
    sandbox.webhook().kill().await;
    sandbox.webhook().start().await;
    wait_for_refusal(sandbox, &fixture::dns().spec("tunnelRef: null")).await;
    sandbox.apply(route).await.warned_with(&["kind: ReferenceGrant"]);
}
