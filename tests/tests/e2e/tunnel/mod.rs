//! CloudflareTunnel and Gateway API, through the built operator.

mod connector;
mod lifecycle;
mod routes;
mod status;

use anyhow::{Context, ensure};
use flaregate_tests::cloudflare::Tunnel;
pub use flaregate_tests::sandbox::fixture::published;
use flaregate_tests::sandbox::{Sandbox, eventually};

const TUNNEL: &str = "CloudflareTunnel";
const CONNECTORS: &str = "t-cloudflared";
pub const WEB: &str = "http://web.default.svc.cluster.local:80";

/// With no webhook, to show that the operator trusts nothing; with no resync, to show that changes wake it.
async fn start() -> Sandbox {
    Sandbox::builder().without_webhook().operator_flag("--resync-interval=0s").start().await
}

async fn remote(sandbox: &Sandbox, name: &str) -> Tunnel {
    eventually("the tunnel", async || sandbox.account.tunnel_named(name).context("there is none")).await
}

/// Waits until a connector of the tunnel `t` would send `address`, a host and a path, to `service`.
pub async fn serves(sandbox: &Sandbox, address: &str, service: &str) {
    serves_on(sandbox, "t", address, service).await;
}

async fn serves_on(sandbox: &Sandbox, tunnel: &str, address: &str, service: &str) {
    let (host, path) = address.split_at(address.find('/').unwrap());
    eventually(&format!("{address} to lead to {service}"), async || {
        let tunnel = sandbox.account.tunnel_named(tunnel).context("there is no tunnel")?;
        let ingress = tunnel.ingress().context("the tunnel has no document")?;
        ensure!(ingress.route(host, path).service == service, "the document is {:?}", tunnel.document());
        Ok(())
    })
    .await;
}

/// Waits for a full pass that starts after this call, by changing the credentials' Secret.
async fn full_pass(sandbox: &Sandbox) {
    let hash = async || sandbox.get(TUNNEL, "t").await["status"]["lifecycleDependencyHash"].clone();
    let before = hash().await;
    let version = sandbox.get("Secret", "cloudflare").await["metadata"]["resourceVersion"].clone();
    sandbox.patch("Secret", "cloudflare", serde_json::json!({"metadata": {"labels": {"touched": version}}})).await;
    eventually("a full pass", async || {
        let now = hash().await;
        ensure!(now.is_string() && now != before, "the hash is {now}");
        Ok(())
    })
    .await;
}
