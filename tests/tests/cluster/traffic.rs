//! Requests through the record, the connectors and a Service, while the tunnel lives and while it goes.

use std::time::Duration;

use anyhow::{Context, ensure};
use flaregate_tests::pods::{self, Installation};
use flaregate_tests::sandbox::{consistently, eventually};
use http::Version;
use serde_json::{Value, json};

use crate::{publish, wait_for_origin};

async fn connectors(installation: &Installation, namespace: &str) -> Vec<Value> {
    installation.pods(namespace, "app.kubernetes.io/name", "cloudflared").await
}

#[tokio::test]
async fn a_request_reaches_the_pod_that_its_route_names() {
    let installation = Installation::start().await;
    let url = publish(&installation, "routed").await;
    assert_eq!(connectors(&installation, "routed").await.len(), 2);

    installation.apply(pods::origin("api").map(|object| object.namespace("routed"))).await.ok();
    let rules = json!([
        {"backendRefs": [{"name": "web", "port": 80}]},
        {"matches": [{"path": {"type": "PathPrefix", "value": "/api"}}], "backendRefs": [{"name": "api", "port": 80}]},
    ]);
    installation.patch("HTTPRoute", "routed/web", json!({"spec": {"rules": rules}})).await;
    let seen = wait_for_origin(&installation, &format!("{url}/api/items?page=2"), "api").await;
    assert_eq!([&seen["host"], &seen["target"]], ["routed.example.com", "/api/items?page=2"]);
    assert_eq!(installation.visitor().get(&format!("{url}/apiary")).await.unwrap()["name"], "web");
}

#[tokio::test]
async fn a_deleted_tunnel_stays_at_cloudflare_until_its_connectors_have_drained() {
    let installation = Installation::start().await;
    let url = publish(&installation, "drained").await;
    let id = installation.get("CloudflareTunnel", "drained/t").await["status"]["tunnelId"].take();
    let path = format!("/accounts/{{account}}/cfd_tunnel/{}", id.as_str().unwrap());
    let mut call = installation.visitor().converse(&url, Version::HTTP_11).await.unwrap();

    installation.delete("CloudflareTunnel", "drained/t").await;
    eventually("the connectors to leave the edge", async || {
        let left = installation.cloudflare(&format!("{path}/connections")).await?;
        ensure!(left == json!([]), "{left}");
        Ok(())
    })
    .await;
    consistently(Duration::from_secs(4), "the request and the tunnel to last", async || {
        call.say("still here").await?;
        ensure!(installation.cloudflare(&path).await?["deleted_at"].is_null(), "the tunnel is deleted");
        installation.find("CloudflareTunnel", "drained/t").await.map(drop).context("the object is gone")
    })
    .await;
    call.finish().await.unwrap();

    installation.wait_until_gone("CloudflareTunnel", "drained/t").await;
    assert!(installation.cloudflare(&path).await.unwrap()["deleted_at"].is_string());
    // A pod's object outlasts its containers for a moment.
    for pod in connectors(&installation, "drained").await {
        assert_eq!(pod["status"]["phase"], "Succeeded");
    }
    for (kind, name) in
        [("Deployment", "t-cloudflared"), ("PodDisruptionBudget", "t-cloudflared"), ("Secret", "t-tunnel-token")]
    {
        installation.wait_until_gone(kind, &format!("drained/{name}")).await;
    }
    installation.get("Secret", "drained/cloudflare").await;
}
