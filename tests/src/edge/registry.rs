//! What the edge asks of the stand-in's account, and tells it. Its client is `tests/edge/registry.go`.

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cloudflare::{Account, Zone};

/// The stand-in announces no changes.
const DOCUMENT_POLL: Duration = Duration::from_millis(20);

type Refusal = (StatusCode, String);

#[derive(Deserialize)]
struct ConnectorKey {
    tunnel: String,
    id: String,
}

#[derive(Deserialize)]
struct Registration {
    connector: ConnectorKey,
    account: String,
    /// In base64.
    secret: String,
}

#[derive(Deserialize)]
struct Progress {
    connector: ConnectorKey,
    version: i64,
}

#[derive(Deserialize)]
struct Departure {
    connector: ConnectorKey,
    unregistered: bool,
}

pub fn router(account: Account, zone: Zone) -> Router {
    let resolve = async move |State(account): State<Account>, Json(hostname): Json<String>| {
        tunnel_of(&account, &zone, &hostname).map(Json).map_err(refuse)
    };
    Router::new()
        .route("/register", post(register))
        .route("/document", post(next_document))
        .route("/applied", post(applied))
        .route("/leave", post(leave))
        .route("/resolve", post(resolve))
        .route("/route", post(route))
        .with_state(account)
}

async fn register(State(account): State<Account>, Json(asked): Json<Registration>) -> Result<(), Refusal> {
    if asked.account != account.id {
        return Err(refuse("Tunnel not found"));
    }
    account.register(&asked.connector.tunnel, &asked.connector.id, &asked.secret).map_err(refuse)
}

/// Waits for a version above the given one. A new secret leaves open connections alone; a clean-up closes them.
async fn next_document(State(account): State<Account>, Json(asked): Json<Progress>) -> Result<Json<Value>, Refusal> {
    let ConnectorKey { tunnel, id } = &asked.connector;
    loop {
        let tunnel = account.tunnel(tunnel).filter(|tunnel| tunnel.connectors().contains(&id.as_str()));
        let tunnel = tunnel.ok_or_else(|| refuse("the API no longer lists it"))?;
        if usize::try_from(asked.version).ok() < Some(tunnel.version()) {
            return Ok(Json(json!({"version": tunnel.version(), "config": tunnel.document()})));
        }
        tokio::time::sleep(DOCUMENT_POLL).await;
    }
}

async fn applied(State(account): State<Account>, Json(Progress { connector, version }): Json<Progress>) {
    account.report_config_version(&connector.tunnel, &connector.id, version.try_into().unwrap_or_default());
}

async fn leave(State(account): State<Account>, Json(Departure { connector, unregistered }): Json<Departure>) {
    if unregistered {
        account.disconnect(&connector.tunnel, &connector.id);
    } else {
        account.lose_connector(&connector.tunnel, &connector.id);
    }
}

async fn route(State(account): State<Account>, Json(address): Json<SocketAddr>) -> Result<Json<String>, Refusal> {
    account.tunnel_for_address(address.ip()).map(Json).ok_or_else(|| refuse(format!("{address} has no private route")))
}

/// The closest name that has records decides, as in DNS.
fn tunnel_of(account: &Account, zone: &Zone, hostname: &str) -> Result<String, String> {
    let wildcards = hostname.match_indices('.').map(|(dot, _)| format!("*{}", &hostname[dot..]));
    let mut candidates = std::iter::once(hostname.to_owned()).chain(wildcards).map(|name| zone.records_named(&name));
    let records = candidates.find(|records| !records.is_empty()).unwrap_or_default();
    let record = records.iter().find(|record| record.kind == "CNAME" && record.proxied);
    let target = &record.ok_or_else(|| format!("{hostname} has no proxied CNAME"))?.content;
    let tunnel = target.strip_suffix(".cfargotunnel.com").and_then(|id| account.tunnel(id));
    tunnel.map(|tunnel| tunnel.id).ok_or_else(|| format!("{target} is no tunnel of this account"))
}

fn refuse(reason: impl Into<String>) -> Refusal {
    (StatusCode::CONFLICT, reason.into())
}
