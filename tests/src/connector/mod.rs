//! Stand-ins for cloudflared and for the part of Cloudflare's edge that it connects to.
//!
//! ```text
//! visitor ─► edge ── DNS record ─► tunnel ─► connector ── ingress rule ─► origin
//! ```
//!
//! A connector polls the [`Edge`] for its document, and takes requests on a port of its own, in HTTP/1.1 or cleartext
//! HTTP/2. A test that needs no DNS record can call that port directly.

pub mod access;
mod cli;
pub mod echo;
mod edge;
mod origin;
mod relay;
mod rules;
#[cfg(test)]
mod tests;
mod visitor;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::cli::Cloudflared;
pub use self::edge::Edge;
use self::edge::{Heartbeat, Welcome};
use self::rules::Rules;
pub use self::visitor::{Conversation, Visitor};

/// Where the edge listens for connectors, and a connector for requests.
pub const TUNNEL_PORT: u16 = 7844;
const HEARTBEAT: Duration = Duration::from_millis(200);

/// A connector whose ports are open.
pub struct Connector {
    state: Arc<State>,
    requests: TcpListener,
    probes: TcpListener,
    grace_period: Duration,
}

struct State {
    token: String,
    edge_url: String,
    port: u16,
    keeps_trailers: bool,
    http: reqwest::Client,
    /// The connector's id, while the edge accepts it.
    connection: Mutex<Option<String>>,
    rules: Mutex<Option<Arc<Rules>>>,
}

impl Connector {
    pub async fn bind(command: Cloudflared) -> Result<Self> {
        let settings = command.settings()?;
        let requests = TcpListener::bind(settings.listen).await.context("binding --listen")?;
        let probes = TcpListener::bind(settings.metrics).await.context("binding --metrics")?;
        let state = State {
            token: settings.token,
            edge_url: format!("http://{}/connection", settings.edge),
            port: requests.local_addr()?.port(),
            keeps_trailers: settings.keeps_trailers,
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(5)).build()?,
            connection: Mutex::default(),
            rules: Mutex::default(),
        };
        Ok(Self { state: Arc::new(state), requests, probes, grace_period: settings.grace_period })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.requests.local_addr()?)
    }

    pub fn metrics_address(&self) -> Result<SocketAddr> {
        Ok(self.probes.local_addr()?)
    }

    /// Serves until `stop`. Then it leaves the edge, and gives the requests in flight the grace period.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { state, requests, probes, grace_period } = self;
        let _probes = AbortOnDropHandle::new(tokio::spawn(axum::serve(probes, probe_routes(&state)).into_future()));
        let tasks = TaskTracker::new();
        let connected = async {
            state.stay_connected(stop).await;
            state.disconnect().await;
            // For requests that the edge had sent on their way.
            sleep(HEARTBEAT).await;
        };
        let (serving, pipes) = (Arc::clone(&state), tasks.clone());
        let answer = move |request, _| {
            let (state, pipes) = (Arc::clone(&serving), pipes.clone());
            async move {
                let rules = state.rules.lock().clone();
                match rules {
                    Some(rules) => rules.answer(request, state.keeps_trailers, &pipes).await,
                    None => relay::empty(StatusCode::SERVICE_UNAVAILABLE),
                }
            }
        };
        relay::serve(requests, &tasks, answer, connected).await;
        tasks.close();
        if timeout(grace_period, tasks.wait()).await.is_err() {
            eprintln!("the grace period is over, and cuts off {} connections", tasks.len());
        }
    }
}

impl State {
    /// A heartbeat is never abandoned halfway, which could leave a registration that we know nothing of.
    async fn stay_connected(&self, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let (mut id, mut seen) = (None, 0);
        loop {
            match self.beat(id.clone(), seen).await {
                Ok(welcome) => {
                    id = Some(welcome.id);
                    self.connection.lock().clone_from(&id);
                    if let Some(config) = welcome.config {
                        seen = welcome.version;
                        self.take(seen, config, id.as_deref().unwrap_or_default());
                    }
                }
                Err(error) => {
                    eprintln!("not connected: {error:#}");
                    *self.connection.lock() = None;
                }
            }
            if timeout(HEARTBEAT, &mut stop).await.is_ok() {
                return;
            }
        }
    }

    async fn beat(&self, id: Option<String>, version: usize) -> Result<Welcome> {
        let heartbeat = Heartbeat { token: self.token.clone(), id, port: self.port, version };
        let response = self.http.put(&self.edge_url).json(&heartbeat).send().await?;
        ensure!(response.status().is_success(), "the edge refuses: {}", response.text().await?);
        Ok(response.json().await?)
    }

    fn take(&self, version: usize, config: Value, connector_id: &str) {
        match Rules::start(version, config, connector_id) {
            Ok(rules) => *self.rules.lock() = Some(Arc::new(rules)),
            Err(error) => eprintln!("version {version} does not start, so the previous one stays: {error:#}"),
        }
    }

    async fn disconnect(&self) {
        let Some(id) = self.connection.lock().take() else { return };
        if let Err(error) = self.http.delete(format!("{}/{id}", self.edge_url)).send().await {
            eprintln!("could not leave the edge: {error}");
        }
    }
}

fn probe_routes(state: &Arc<State>) -> Router {
    type Shared = axum::extract::State<Arc<State>>;
    let ready = async |state: Shared| {
        let id = state.connection.lock().clone();
        let (status, count) = if id.is_some() { (StatusCode::OK, 4) } else { (StatusCode::SERVICE_UNAVAILABLE, 0) };
        (status, Json(json!({"status": status.as_u16(), "readyConnections": count, "connectorId": id})))
    };
    let config = async |state: Shared| match state.rules.lock().as_deref() {
        Some(rules) => Json(json!({"version": rules.version, "config": rules.config})),
        None => Json(json!({"version": -1, "config": null})),
    };
    Router::new()
        .route("/healthcheck", get(async || "OK\n"))
        .route("/ready", get(ready))
        .route("/config", get(config))
        .with_state(Arc::clone(state))
}
