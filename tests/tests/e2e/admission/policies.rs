//! Administrators' policies, from chart values to kubectl.

use anyhow::ensure;
use flaregate_tests::sandbox::{Sandbox, eventually, fixture, repository};
use serde_json::{Value, json};

use super::{apply_standard_objects, wait_for_refusal};

#[tokio::test]
async fn policies_come_from_chart_values_and_change_without_a_restart() {
    let examples = std::fs::read_to_string(repository("examples/values/policies.yaml")).unwrap();
    let sandbox =
        Sandbox::builder().without_operator().values(serde_saphyr::from_str(&examples).unwrap()).start().await;
    apply_standard_objects(&sandbox).await;

    only_the_listed_connector_images_are_admitted(&sandbox).await;
    access_is_required_for_the_effective_hostnames(&sandbox).await;
    a_new_set_sees_the_request_and_the_namespace(&sandbox).await;
    a_broken_set_is_reported_and_the_last_good_one_stays(&sandbox).await;
}

async fn only_the_listed_connector_images_are_admitted(sandbox: &Sandbox) {
    let with_image = |image: &str| fixture::tunnel_named("other").spec(&format!("cloudflared: {{image: '{image}'}}"));
    sandbox.dry_run(with_image("cloudflare/cloudflared:2026.9.3")).await.ok();
    sandbox.dry_run(fixture::tunnel_named("other").spec("cloudflared: {replicas: 3}")).await.ok();
    sandbox.dry_run(with_image("cloudflare/cloudflared-fork:1")).await.refused_with(&["[policy/connector-images]"]);
}

async fn access_is_required_for_the_effective_hostnames(sandbox: &Sandbox) {
    let listener = "listeners: [{name: http, protocol: HTTP, port: 80, hostname: wiki.internal.example.com}]";
    sandbox.apply(fixture::gateway().name("wiki").spec(listener)).await.ok();
    let route = fixture::route_for("internal", "public.example.com");
    for unprotected in [
        route.clone().spec("hostnames: [a.internal.example.com]"),
        route.clone().spec("hostnames: ['*.example.com']"),
        route.clone().annotation("cfgate.io/hostname", "A.Internal.Example.com."),
        route.clone().annotation("cfgate.io/access-required", " ").spec("hostnames: [a.internal.example.com]"),
        route.clone().spec("{hostnames: null, parentRefs: [{name: wiki}]}"),
    ] {
        assert!(wait_for_refusal(sandbox, &unprotected).await.contains("[policy/internal-hosts-need-access]"));
    }
    sandbox.dry_run(&route).await.ok();
    let protected = route.spec("hostnames: [a.internal.example.com]").annotation("cfgate.io/access-required", "a/b");
    sandbox.dry_run(protected.label("cfgate.io/missing-grant", "warn")).await.ok();
}

fn values(expression: &str) -> Value {
    let policy =
        json!({"name": "p", "kinds": ["HTTPRoute"], "expression": expression, "message": "m", "action": "warn"});
    json!({"webhook": {"policies": [policy]}})
}

async fn a_new_set_sees_the_request_and_the_namespace(sandbox: &Sandbox) {
    let is_this_edit = "request.operation == 'UPDATE' && request.userInfo.username == 'admin' \
        && namespaceObject.metadata.labels['kubernetes.io/metadata.name'] == 'default' \
        && object.spec.hostnames != oldObject.spec.hostnames";
    sandbox.upgrade(values(&format!("!({is_this_edit})"))).await.ok();
    eventually("the new policy", async || {
        let warnings = sandbox.dry_run(fixture::route_for("web", "new.example.com")).await.warnings;
        ensure!(warnings == ["m [policy/p]"], "{warnings:?}");
        Ok(())
    })
    .await;
    assert_eq!(sandbox.dry_run(fixture::route_for("new", "new.example.com")).await.ok().warnings, [""; 0]);
}

async fn a_broken_set_is_reported_and_the_last_good_one_stays(sandbox: &Sandbox) {
    assert!(sandbox.webhook().metrics().await.contains("\nflaregate_webhook_policy_file_broken 0"));
    sandbox.upgrade(values("1 +")).await.ok();
    eventually("the metric", async || {
        ensure!(sandbox.webhook().metrics().await.contains("\nflaregate_webhook_policy_file_broken 1"));
        Ok(())
    })
    .await;
    assert!(sandbox.webhook().log().contains("expression: line 1, column 4"));
    sandbox.dry_run(fixture::route_for("web", "new.example.com")).await.warned_with(&["m [policy/p]"]);
}
