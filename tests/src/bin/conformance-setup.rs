//! Prepares a disposable cluster for the runner in `tests/conformance`: the chart, a GatewayClass with its shared plane,
//! and the GatewayConfigs of dedicated ones.

use anyhow::{Context, Result};
use flaregate_tests::pods::{self, ENTRANCE_PORT, Installation, STAND_IN_NAMESPACE};
use flaregate_tests::sandbox::{API_TOKEN, Manifest, NAMESPACE};
use serde_json::{Value, json};

/// The name of the GatewayClass and of its config.
const NAME: &str = "conformance";
/// Where the suite puts its Gateways.
const SUITE_NAMESPACE: &str = "gateway-conformance-infra";
/// The suite tells these from `same-namespace` by address alone, and the Gateways of a shared plane have one address.
/// The runner gives each the GatewayConfig of its name.
const DEDICATED: [&str; 3] =
    ["all-namespaces", "same-namespace-with-https-listener", "same-namespace-with-http-listener-on-8080"];
const GROUP: &str = "cf.k8s.lex.la";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let installation = Installation::with_values(json!({
        "replicaCount": 1,
        "webhook": {"missingGrant": "warn"},
        "proxy": {"replicas": 1},
    }))
    .await;
    installation.apply(entrance()).await.into_result()?;
    installation.apply(shared_plane(&installation).await?).await.into_result()?;
    installation.apply(pods::namespace(SUITE_NAMESPACE)).await.into_result()?;
    for gateway in DEDICATED {
        installation.apply(dedicated_plane(&installation, gateway).await?).await.into_result()?;
    }
    installation.wait_for_condition("GatewayClass", NAME, "Accepted", "True").await;
    Ok(())
}

async fn shared_plane(installation: &Installation) -> Result<Vec<Manifest>> {
    let id = create_tunnel(installation, "shared").await?;
    let config = json!({"tunnelID": id, "cloudflareCredentialsSecretRef": {"name": NAME}});
    let class = json!({
        "controllerName": format!("{GROUP}/tunnel-controller"),
        "parametersRef": {"group": GROUP, "kind": "GatewayClassConfig", "name": NAME},
    });
    Ok(vec![
        secret(json!({"api-token": API_TOKEN})).namespace(NAMESPACE),
        object(&format!("{GROUP}/v1alpha1"), "GatewayClassConfig", config),
        object("gateway.networking.k8s.io/v1", "GatewayClass", class),
    ])
}

async fn dedicated_plane(installation: &Installation, gateway: &str) -> Result<Vec<Manifest>> {
    let id = create_tunnel(installation, gateway).await?;
    let token = installation.cloudflare(&format!("/accounts/{{account}}/cfd_tunnel/{id}/token")).await?;
    let config = json!({"tunnelTokenSecretRef": {"name": gateway}, "replicas": 1});
    let objects =
        [secret(json!({"tunnel-token": token})), object(&format!("{GROUP}/v1alpha1"), "GatewayConfig", config)];
    Ok(objects.map(|object| object.name(gateway).namespace(SUITE_NAMESPACE)).into())
}

async fn create_tunnel(installation: &Installation, name: &str) -> Result<String> {
    let request = json!({"name": name, "config_src": "cloudflare"});
    let tunnel = installation.create_at_cloudflare("/accounts/{account}/cfd_tunnel", request).await?;
    Ok(tunnel["id"].as_str().context("the tunnel has no id")?.to_owned())
}

/// The node port through which the runner's clients reach the edge.
fn entrance() -> Manifest {
    let spec = json!({"type": "NodePort", "selector": {"app": "cloudflare"}, "ports": [{"port": ENTRANCE_PORT}]});
    object("v1", "Service", spec).name("entrance").namespace(STAND_IN_NAMESPACE)
}

fn secret(data: Value) -> Manifest {
    Manifest(json!({"apiVersion": "v1", "kind": "Secret", "stringData": data})).name(NAME)
}

fn object(api_version: &str, kind: &str, spec: Value) -> Manifest {
    Manifest(json!({"apiVersion": api_version, "kind": kind, "spec": spec})).name(NAME)
}
