//! Visitors' requests through the DNS record, the mock edge and the real cloudflared, as the operator rendered it.

mod access;
mod connectors;
mod day_two;
mod demo;
mod differential;
mod documents;
mod grpc;
mod ingress;
mod moves;
mod private_networks;
mod tcp;
mod traffic;
mod uptime;

use anyhow::ensure;
use flaregate_tests::edge::{Connector, Edge, Visitor};
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, fixture};

const APP: &str = "https://app.example.com";
const CONNECTORS: &str = "t-cloudflared";

/// How a request gets from the edge to the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// What the default, `auto`, picks.
    Quic,
    Http2,
    /// Always over http2.
    Proxied,
}

impl Mode {
    fn tunnel(self) -> Manifest {
        match self {
            Self::Quic => fixture::tunnel(),
            Self::Http2 => fixture::tunnel().spec("{cloudflared: {protocol: http2}}"),
            Self::Proxied => fixture::tunnel().spec("{proxy: {}}"),
        }
    }
}

/// [`fixture::standard`] with one running pod, and an echo origin behind the Service `web`.
struct RunningTunnel {
    connector: Connector,
    edge: Edge,
    visitor: Visitor,
    sandbox: Sandbox,
}

impl RunningTunnel {
    async fn start(mode: Mode) -> Self {
        let site = Self::with(mode.tunnel(), vec![fixture::route()]).await;
        assert_eq!(site.connector.protocol().await, if mode == Mode::Quic { "quic" } else { "http2" });
        answers(&site.visitor, APP, 200).await;
        site
    }

    async fn with(tunnel: Manifest, more: Vec<Manifest>) -> Self {
        let sandbox = Sandbox::start().await;
        let others = fixture::platform().into_iter().filter(|object| object.0["kind"] != "CloudflareTunnel");
        sandbox.apply(Vec::from_iter(others.chain([tunnel, fixture::service()]).chain(more))).await.ok();
        let edge = Edge::beside(&sandbox).await;
        edge.echo(&sandbox, "web").await;
        let connector = edge.run_pod(&sandbox, CONNECTORS).await;
        sandbox.roll_out(CONNECTORS).await;
        Self { connector, visitor: edge.visitor(), edge, sandbox }
    }
}

/// Waits until a `GET` has this status.
pub async fn answers(visitor: &Visitor, url: &str, expected: u16) {
    eventually(&format!("{url} to answer {expected}"), async || {
        let (status, body) = visitor.fetch(url).await?;
        ensure!(status == expected, "it answers {status} {body}");
        Ok(())
    })
    .await;
}
