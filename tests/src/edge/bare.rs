//! cloudflared with no cluster and no operator.

use std::ops::Deref;

use anyhow::Result;

use super::connector::{Container, Pod};
use super::{Connector, Edge};
use crate::sandbox::{OrPanic, example_cloudflare};

impl Edge {
    /// Starts `cloudflared tunnel run` with a token and more variables. It may yet fail to
    /// [register](Connector::registered).
    pub async fn spawn_cloudflared(&self, token: &str, env: &[(&str, &str)]) -> Result<Connector> {
        let env = env.iter().copied().chain([("TUNNEL_TOKEN", token)]);
        let container = Container {
            args: ["tunnel", "run"].map(str::to_owned).into(),
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        };
        Connector::spawn(Pod::create(self, "bare").await?, container)
    }
}

/// A [`Connector`] with a Cloudflare and an edge of its own, to learn what the real cloudflared makes of a document.
///
/// ```text
/// let cloudflared = BareConnector::start(&[("GOMEMLIMIT", "200MiB")]).await;
/// let verdict: Result<(), String> = cloudflared.offer(&document.to_string()).await;
/// let memory = resident(cloudflared.pid());
/// ```
///
/// It serves `*.example.com`. Its tokio runtime must outlive it.
pub struct BareConnector {
    connector: Connector,
    pub edge: Edge,
}

impl BareConnector {
    /// Unless `env` sets `TUNNEL_TRANSPORT_PROTOCOL`, it connects over QUIC, where a refusal comes with its reason.
    pub async fn start(env: &[(&str, &str)]) -> Self {
        let (_, account, zone) = example_cloudflare();
        let tunnel = account.add_tunnel("bare");
        let name = format!("*.{}", zone.name);
        zone.create_record(
            serde_json::json!({"type": "CNAME", "name": name, "content": tunnel.domain(), "proxied": true}),
        );
        let edge = Edge::start(&account, &zone).await.or_panic();
        let connector = edge.spawn_cloudflared(&tunnel.token(), env).await.or_panic();
        connector.registered().await.or_panic();
        Self { connector, edge }
    }
}

impl Deref for BareConnector {
    type Target = Connector;

    fn deref(&self) -> &Connector {
        &self.connector
    }
}
