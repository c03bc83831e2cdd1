//! Admission stays out of the way of whatever is not a new mistake.

use flaregate_tests::sandbox::{Sandbox, Yaml, fixture};
use serde_json::json;

use super::{apply_standard_objects, wait_for_refusal};

#[tokio::test]
async fn only_a_new_mistake_in_an_object_of_ours_is_refused() {
    let sandbox = Sandbox::builder().without_operator().start().await;
    a3_a_whole_set_passes_a_dry_run_against_an_empty_cluster(&sandbox).await;
    apply_standard_objects(&sandbox).await;

    creation_adds_the_finalizer_and_omitted_defaults_and_nothing_else(&sandbox).await;
    a1_another_controllers_route_is_left_alone(&sandbox).await;
    a2_a_route_can_be_renamed_by_copying_it(&sandbox).await;
    an_object_with_an_old_fault_can_be_edited_and_deleted(&sandbox).await;
}

async fn a3_a_whole_set_passes_a_dry_run_against_an_empty_cluster(sandbox: &Sandbox) {
    sandbox.apply(fixture::namespace("vault")).await.ok();
    let mut set = fixture::platform();
    set.extend([
        fixture::access_policy().spec("cloudflareRef: {namespace: vault}"),
        fixture::access_application(),
        fixture::grant(("CloudflareAccessPolicy", "default"), ("Secret", "vault")),
        fixture::route().annotation("cfgate.io/access-required", "default/app"),
    ]);
    let set: Vec<_> = set.into_iter().map(|object| object.label("kustomize.toolkit.fluxcd.io/name", "apps")).collect();
    sandbox.kubectl_with(&["apply", "--server-side", "--dry-run=server", "-f", "-"], set.yaml()).await.ok();
    assert!(sandbox.list("CloudflareTunnel").await.is_empty());
}

async fn creation_adds_the_finalizer_and_omitted_defaults_and_nothing_else(sandbox: &Sandbox) {
    let written = fixture::dns().name("spelt").spec("{zones: [{name: Example.NET.}], source: null}");
    sandbox.apply([&written, &fixture::access_policy(), &fixture::access_application()]).await.ok();

    let dns = sandbox.get("CloudflareDNS", "spelt").await;
    assert_eq!(dns["metadata"]["finalizers"], json!(["cfgate.io/dns-cleanup"]));
    assert_eq!(dns["spec"]["defaults"], json!({"proxied": true, "ttl": 1}));
    assert_eq!(dns["spec"]["ownership"], json!({"txtRecord": {"enabled": true, "prefix": "_cfgate"}}));
    assert_eq!(dns["spec"]["cleanupPolicy"]["deleteOnResourceRemoval"], true);
    assert_eq!(dns["spec"]["zones"], json!([{"name": "Example.NET."}]));
    assert_eq!(dns["spec"].pointer("/source/gatewayRoutes"), None);
    assert_eq!(sandbox.get("CloudflareTunnel", "t").await["spec"].get("cloudflared"), None);
    let application = sandbox.get("CloudflareAccessApplication", "app").await;
    assert_eq!(application["spec"]["application"]["httpOnlyCookieAttribute"], true);

    assert!(sandbox.apply(&written).await.ok().stdout.contains("unchanged"));
    let edited = sandbox.patch("CloudflareDNS", "spelt", json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(edited["metadata"].get("finalizers"), None);
}

async fn a1_another_controllers_route_is_left_alone(sandbox: &Sandbox) {
    let class = fixture::class().name("other").spec("controllerName: example.net/other");
    sandbox.apply([class, fixture::gateway().name("other").spec("gatewayClassName: other")]).await.ok();
    let route = fixture::route_for("theirs", "app.example.com").spec(
        "parentRefs: [{name: other}]
rules:
  - filters: [{type: URLRewrite, urlRewrite: {hostname: example.net}}]
    backendRefs: [{name: a, port: 80, weight: 9}, {name: b, namespace: vault, port: 80, weight: 1}]",
    );
    for hostname in ["a.example.com", "b.example.com"] {
        assert_eq!(sandbox.apply(route.clone().set("/spec/hostnames/0", hostname)).await.ok().warnings, [""; 0]);
    }
    sandbox.delete("GatewayClass", "other").await;
    assert_eq!(sandbox.apply(&route).await.ok().warnings, [""; 0]);
    assert_eq!(sandbox.get("HTTPRoute", "theirs").await["metadata"].get("finalizers"), None);
    assert_eq!(sandbox.kubectl(&["delete", "httproute", "theirs"]).await.ok().warnings, [""; 0]);
}

async fn a2_a_route_can_be_renamed_by_copying_it(sandbox: &Sandbox) {
    sandbox.apply(fixture::route().name("web-v2")).await.warned_with(&["default/web"]);
    sandbox.kubectl(&["delete", "httproute", "web"]).await.ok();
}

async fn an_object_with_an_old_fault_can_be_edited_and_deleted(sandbox: &Sandbox) {
    let grant = fixture::grant(("CloudflareTunnel", "default"), ("Secret", "vault"));
    let tunnel = fixture::tunnel_named("old").spec("cloudflare: {secretRef: {namespace: vault}}");
    sandbox.apply([&grant, &tunnel]).await.ok();
    sandbox.kubectl_with(&["delete", "-f", "-"], &grant).await.ok();
    wait_for_refusal(sandbox, &tunnel.clone().name("new")).await;

    sandbox.apply(tunnel.clone().spec("cloudflared: {replicas: 3}")).await.warned_with(&["[missing-grant]"]);
    sandbox.apply(tunnel.spec("fallbackTarget: nowhere")).await.refused_with(&["1 fault\n- spec.fallbackTarget"]);

    sandbox.webhook().kill().await;
    sandbox.delete("CloudflareTunnel", "old").await;
    sandbox.kubectl(&["annotate", "cloudflaretunnel", "old", "cfgate.io/deletion-policy=orphan"]).await.ok();
    sandbox.patch("CloudflareTunnel", "old", json!({"metadata": {"finalizers": null}})).await;
    sandbox.wait_until_gone("CloudflareTunnel", "old").await;
}
