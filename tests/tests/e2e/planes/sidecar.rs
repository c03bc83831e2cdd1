use flaregate_tests::cloudflare::Fault;

use super::*;
use crate::tunnel::{WEB, published};

const TUNNEL: &str = "CloudflareTunnel";
const CONNECTORS: &str = "t-cloudflared";
const DIRECT: [&str; 2] = [WEB, "http_status:404"];

async fn tunnel_id(sandbox: &Sandbox) -> String {
    eventually("the tunnel", async || sandbox.account.tunnel_named("t").context("there is none")).await.id
}

fn has_proxy(deployment: &Value) -> bool {
    deployment["spec"]["template"]["spec"]["initContainers"].is_array()
}

#[tokio::test]
async fn the_document_names_the_proxy_only_while_every_pod_has_it() {
    let sandbox = builder().start().await;
    sandbox.apply(published()).await.ok();
    let id = tunnel_id(&sandbox).await;
    has_services(&sandbox, &id, &DIRECT).await;
    let template = sandbox.wait_for("Deployment", CONNECTORS, |_| true).await["spec"]["template"].clone();
    sandbox
        .apply(Manifest(template).merge(json!({"apiVersion": "v1", "kind": "Pod"})).name("old").namespace("default"))
        .await
        .ok();

    sandbox.patch(TUNNEL, "t", json!({"spec": {"proxy": {}}})).await;
    sandbox.wait_for("Deployment", CONNECTORS, has_proxy).await;
    sandbox.roll_out(CONNECTORS).await;
    // The pass that saw the rollout end has also seen the pod which is still draining.
    sandbox.wait_for_condition(TUNNEL, "t", "CloudflaredDeployed", "True").await;
    sandbox.wait_for_reason(TUNNEL, "t", "Ready", "ProxySwitching").await;
    has_services(&sandbox, &id, &DIRECT).await;
    sandbox.delete("Pod", "old").await;
    has_services(&sandbox, &id, &[TO_PROXY]).await;
    sandbox.wait_until_ready(TUNNEL, "t").await;

    let outage = sandbox.cloudflare.when_writing("configurations").always(Fault::Status(500));
    sandbox.patch(TUNNEL, "t", json!({"spec": {"proxy": null}})).await;
    sandbox.wait_for_condition(TUNNEL, "t", "ConfigurationSynced", "False").await;
    assert!(has_proxy(&sandbox.get("Deployment", CONNECTORS).await));
    outage.clear();
    sandbox.wait_for("Deployment", CONNECTORS, |found| !has_proxy(found)).await;
    has_services(&sandbox, &id, &DIRECT).await;
}

#[tokio::test]
async fn an_access_required_host_is_served_behind_the_jwt_check_alone() {
    let sandbox = builder().start().await;
    let protected = route_to_origin("web", "app.example.com").annotation("cfgate.io/access-required", "default/app");
    let platform =
        fixture::platform().into_iter().map(|it| if it.0["kind"] == TUNNEL { it.spec("{proxy: {}}") } else { it });
    sandbox
        .apply(Vec::from_iter(platform.chain([origin().await, protected, route_to_origin("open", "*.example.com")])))
        .await
        .ok();
    let (id, pod) = (tunnel_id(&sandbox).await, ProxyPod::start(&sandbox, CONNECTORS, "only").await);
    has_services(&sandbox, &id, &["http_status:503", TO_PROXY]).await;
    pod.answers("other.example.com/a", "/base/a").await;
    answers(pod.access.address(), "app.example.com/a", "503").await;

    sandbox.apply(vec![fixture::access_policy(), fixture::access_application()]).await.ok();
    has_services(&sandbox, &id, &["http://127.0.0.1:8082", TO_PROXY]).await;
    let tunnel = sandbox.account.tunnel(&id).unwrap();
    assert_eq!(tunnel.document().unwrap()["ingress"][0]["originRequest"]["access"]["required"], true);
    answers(pod.access.address(), "app.example.com/a", "/base/a").await;
    answers(pod.access.address(), "other.example.com/a", "503").await;
    pod.answers("app.example.com/a", "503").await;
    eventually("the record", async || sandbox.zone.record("CNAME", "app.example.com").context("there is none")).await;

    sandbox.delete("CloudflareAccessApplication", "app").await;
    sandbox.wait_until_gone("CloudflareAccessApplication", "app").await;
    has_services(&sandbox, &id, &["http_status:503", TO_PROXY]).await;
    answers(pod.access.address(), "app.example.com/a", "503").await;
}
