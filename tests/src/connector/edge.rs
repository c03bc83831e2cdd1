//! Cloudflare's edge for one account: it registers connectors, and takes a visitor through DNS to one of them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::routing::{delete, put};
use axum::{Json, Router};
use http::uri::Authority;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::TaskTracker;

use super::cli::Credentials;
use super::relay::{self, Wire};
use crate::cloudflare::{Account, Zone};

/// A connector that is silent for this long has vanished.
const PATIENCE: Duration = Duration::from_secs(20);
/// Cloudflare's status for a hostname that leads to no running connector.
const UNREACHABLE: u16 = 530;

#[derive(Clone)]
pub struct Edge {
    account: Account,
    zone: Zone,
    /// By connector id.
    connections: Arc<Mutex<BTreeMap<String, Connection>>>,
}

struct Connection {
    tunnel_id: String,
    address: SocketAddr,
    last_heard: Instant,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Heartbeat {
    pub token: String,
    pub id: Option<String>,
    pub port: u16,
    /// Of the last document that it was sent.
    pub version: usize,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Welcome {
    pub id: String,
    pub version: usize,
    /// Only if its version is higher than the connector's.
    pub config: Option<Value>,
}

impl Edge {
    pub fn new(account: Account, zone: Zone) -> Self {
        Self { account, zone, connections: Arc::default() }
    }

    /// Serves connectors on one port and visitors on the other, until it is dropped.
    pub async fn serve(self, connectors: TcpListener, visitors: TcpListener) -> Result<()> {
        let routes = Router::new().route("/connection", put(heartbeat)).route("/connection/{id}", delete(goodbye));
        let routes = routes.with_state(self.clone()).into_make_service_with_connect_info::<SocketAddr>();
        let (edge, tasks) = (self.clone(), TaskTracker::new());
        let visit = move |request, peer| edge.clone().visit(request, peer);
        tokio::select! {
            ended = axum::serve(connectors, routes) => Ok(ended?),
            () = relay::serve(visitors, &tasks, visit, self.drop_the_silent()) => Ok(()),
        }
    }

    async fn drop_the_silent(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut connections = self.connections.lock();
            for (id, lost) in connections.extract_if(.., |_, connection| connection.last_heard.elapsed() > PATIENCE) {
                self.account.lose_connector(&lost.tunnel_id, &id);
            }
        }
    }

    fn welcome(&self, heartbeat: Heartbeat, peer: SocketAddr) -> Result<Welcome> {
        let credentials = Credentials::of(&heartbeat.token).context("the token is malformed")?;
        let tunnel = self.account.tunnel(&credentials.tunnel_id).filter(|tunnel| tunnel.deleted_at.is_none());
        let tunnel = tunnel.context("the tunnel does not exist")?;
        // A new secret keeps out new connections only.
        let id = match heartbeat.id.filter(|id| tunnel.connectors().contains(&id.as_str())) {
            Some(id) => id,
            None if Credentials::of(&tunnel.token()) == Some(credentials) => self.account.connect(&tunnel.id),
            None => anyhow::bail!("the tunnel's secret is another"),
        };
        let address = SocketAddr::new(peer.ip(), heartbeat.port);
        let connection = Connection { tunnel_id: tunnel.id.clone(), address, last_heard: Instant::now() };
        self.connections.lock().insert(id.clone(), connection);
        let config = tunnel.document().filter(|_| tunnel.version() > heartbeat.version).cloned();
        Ok(Welcome { id, version: tunnel.version(), config })
    }

    async fn visit(self, request: Request<Body>, peer: SocketAddr) -> Response<Body> {
        self.forward(request, peer).await.unwrap_or_else(|error| {
            let mut response = Response::new(Body::from(format!("{error:#}\n")));
            *response.status_mut() = StatusCode::from_u16(UNREACHABLE).unwrap_or_default();
            response
        })
    }

    async fn forward(&self, mut request: Request<Body>, peer: SocketAddr) -> Result<Response<Body>> {
        let host: Authority = relay::host(&request).parse()?;
        let addresses = self.connectors_of(host.host())?;
        let stream = TcpStream::connect(addresses.as_slice()).await.context("the tunnel has no connector")?;
        stream.set_nodelay(true)?;

        let (visitor, headers) = (peer.ip().to_string(), request.headers_mut());
        let earlier = headers.get_all("x-forwarded-for").iter().filter_map(|value| value.to_str().ok());
        let chain = earlier.chain([visitor.as_str()]).collect::<Vec<_>>().join(",");
        headers.insert("x-forwarded-for", chain.parse()?);
        headers.insert("cf-connecting-ip", visitor.parse()?);
        headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));
        let wire = if request.version() == Version::HTTP_2 { Wire::Http2 { scheme: "http" } } else { Wire::Http1 };
        relay::send(stream, wire, request, &TaskTracker::new()).await
    }

    /// In random order.
    fn connectors_of(&self, host: &str) -> Result<Vec<SocketAddr>> {
        let wildcards = host.match_indices('.').map(|(dot, _)| format!("*{}", &host[dot..]));
        let record =
            std::iter::once(host.to_owned()).chain(wildcards).find_map(|name| self.zone.record("CNAME", &name));
        let record = record.filter(|record| record.proxied).with_context(|| format!("{host} has no proxied CNAME"))?;
        let tunnel = self.account.tunnels().into_iter().find(|tunnel| tunnel.domain() == record.content);
        let tunnel = tunnel.with_context(|| format!("{} is no tunnel of this account", record.content))?;
        let connections = self.connections.lock();
        let mut addresses: Vec<_> =
            tunnel.connectors().into_iter().filter_map(|id| Some(connections.get(id)?.address)).collect();
        addresses.shuffle(&mut rand::rng());
        Ok(addresses)
    }
}

async fn heartbeat(
    State(edge): State<Edge>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Json(heartbeat): Json<Heartbeat>,
) -> Result<Json<Welcome>, (StatusCode, String)> {
    edge.welcome(heartbeat, peer).map(Json).map_err(|error| (StatusCode::UNAUTHORIZED, error.to_string()))
}

async fn goodbye(State(edge): State<Edge>, Path(id): Path<String>) {
    if let Some(connection) = edge.connections.lock().remove(&id) {
        edge.account.disconnect(&connection.tunnel_id, &id);
    }
}
