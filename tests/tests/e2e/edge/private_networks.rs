//! A device's flows, by a private route to the real cloudflared.

use std::net::SocketAddr;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

async fn a_range_leads_devices_to_its_addresses(mode: Mode) {
    let RunningTunnel { sandbox, edge, connector: _running, .. } = &RunningTunnel::start(mode).await;
    let slice = sandbox.get("EndpointSlice", "web").await;
    let origin = SocketAddr::new(slice["endpoints"][0]["addresses"][0].as_str().unwrap().parse().unwrap(), 80);
    assert!(edge.dial_private(origin).await.is_err());

    sandbox.apply(mode.tunnel().spec("{privateNetworks: [{cidr: 10.244.0.0/16}]}")).await.ok();
    let mut flow = eventually("the range to be routed", async || edge.dial_private(origin).await).await;
    flow.write_all(b"GET / HTTP/1.1\r\nHost: web\r\n\r\n").await.unwrap();
    let mut answer = [0; 12];
    flow.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 200");

    sandbox.patch("CloudflareTunnel", "t", json!({"spec": {"privateNetworks": null}})).await;
    eventually("the route to go", async || {
        ensure!(edge.dial_private(origin).await.is_err());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn over_quic_a_range_leads_devices_to_its_addresses() {
    a_range_leads_devices_to_its_addresses(Mode::Quic).await;
}

#[tokio::test]
async fn beside_the_proxy_a_range_leads_devices_to_its_addresses() {
    a_range_leads_devices_to_its_addresses(Mode::Proxied).await;
}

#[tokio::test]
async fn the_charts_bounds_reach_admission() {
    let bounds = json!({"ranges": ["10.0.0.0/8"], "domains": ["internal"], "namespaces": ["default"]});
    let values = json!({"controller": {"privateNetworks": bounds}});
    let sandbox = Sandbox::builder().without_operator().values(values).start().await;
    let tunnel = |entry: &str| fixture::tunnel().spec(&format!("{{privateNetworks: [{entry}]}}"));
    sandbox.dry_run(tunnel("{cidr: 10.1.0.0/16}, {hostname: db.internal}")).await.ok();
    sandbox.dry_run(tunnel("{cidr: 192.168.0.0/16}")).await.refused_with(&["stay within 10.0.0.0/8"]);
    sandbox.dry_run(tunnel("{hostname: db.local}")).await.refused_with(&["stay within internal"]);
    let elsewhere = tunnel("{cidr: 10.1.0.0/16}").namespace("kube-public");
    sandbox.dry_run(elsewhere).await.refused_with(&["namespace kube-public may not route"]);
}
