//! Tunnels, their tokens, their connectors and their configuration.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_shared::routing::Document;
use http::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Api, Call, Error, Identified, OptionalResult};

/// Stands for "never configured" and for "deleted" alike.
const NO_CONFIGURATION: i64 = 1055;

/// A tunnel, and the means to reach it.
#[derive(Clone)]
pub struct TunnelApi {
    pub api: Api,
    pub account: String,
    /// Empty while the tunnel is yet to be created.
    pub id: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemoteTunnel {
    pub id: String,
    pub name: String,
    deleted_at: Option<String>,
    config_src: Option<String>,
    /// The older way to tell the same.
    remote_config: Option<bool>,
}

impl RemoteTunnel {
    /// Whether the tunnel is configured by a file beside its connectors, and not by the document at Cloudflare.
    pub fn is_local(&self) -> bool {
        self.config_src.as_deref().map_or(self.remote_config == Some(false), |source| source == "local")
    }
}

impl Identified for RemoteTunnel {
    fn id(&self) -> &str {
        &self.id
    }
}

/// What a connector token holds.
#[derive(Deserialize)]
pub struct ConnectorToken {
    #[serde(rename = "a")]
    pub account: String,
    #[serde(rename = "t")]
    pub tunnel_id: String,
    #[serde(rename = "s")]
    pub secret: SecretString,
}

impl ConnectorToken {
    pub fn parse(token: &SecretString) -> Option<Self> {
        let parsed: Self = serde_json::from_slice(&STANDARD.decode(token.expose_secret()).ok()?).ok()?;
        let is_id = |id: &str| {
            (1..=36).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        // Ids are compared as text, so a second spelling of one must not pass for another tunnel.
        let [account, tunnel_id] = [&parsed.account, &parsed.tunnel_id].map(|id| id.to_ascii_lowercase());
        (is_id(&account) && is_id(&tunnel_id)).then_some(Self { account, tunnel_id, ..parsed })
    }
}

/// A tunnel's document as Cloudflare holds it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct StoredDocument {
    /// Every write raises it.
    pub version: Option<i64>,
    /// Null if the tunnel has none.
    pub config: Value,
}

#[derive(Deserialize)]
struct Written {
    version: Option<i64>,
}

#[derive(Serialize)]
struct Configuration<'a> {
    config: &'a Document,
}

/// One cloudflared process, as the edge knows it.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemoteConnector {
    pub id: String,
    /// The version of the document that it has applied, if it has reported one.
    pub config_version: Option<i64>,
    conns: Option<Vec<Connection>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
struct Connection {
    is_pending_reconnect: Option<bool>,
}

fn tunnel_call(method: Method, resource: &'static str, account: &str, rest: &[&str]) -> Call {
    Call::new(method, resource, &[&["accounts", account, "cfd_tunnel"], rest].concat())
}

impl Api {
    /// The tunnel, unless Cloudflare confirms that it is deleted or never existed.
    pub async fn tunnel(&self, account: &str, id: &str) -> Result<Option<RemoteTunnel>, Error> {
        let found: Option<RemoteTunnel> =
            self.call(tunnel_call(Method::GET, "tunnels", account, &[id])).await.optional()?;
        Ok(found.filter(|tunnel| tunnel.deleted_at.is_none()))
    }

    pub async fn tunnel_named(&self, account: &str, name: &str) -> Result<Option<RemoteTunnel>, Error> {
        let call = tunnel_call(Method::GET, "tunnels", account, &[]).query("name", name).query("is_deleted", false);
        let listed: Vec<RemoteTunnel> = self.list(call, 1000).await?;
        Ok(listed.into_iter().find(|tunnel| tunnel.name == name && tunnel.deleted_at.is_none()))
    }

    pub async fn create_tunnel(&self, account: &str, name: &str, secret: &SecretString) -> Result<RemoteTunnel, Error> {
        let body = json!({"name": name, "config_src": "cloudflare", "tunnel_secret": secret.expose_secret()});
        self.call(tunnel_call(Method::POST, "tunnels", account, &[]).json(&body)).await
    }

    /// From here on only the new token opens connections. Those that are open stay.
    pub async fn set_tunnel_secret(&self, account: &str, id: &str, secret: &SecretString) -> Result<(), Error> {
        let body = json!({"tunnel_secret": secret.expose_secret()});
        self.call::<IgnoredAny>(tunnel_call(Method::PATCH, "tunnels", account, &[id]).json(&body)).await.map(drop)
    }

    /// Drops the connections that stopped connectors left behind, which would block the deletion, and deletes.
    pub async fn delete_tunnel(&self, account: &str, id: &str) -> Result<(), Error> {
        for (resource, path) in [("tunnel_connections", [id, "connections"].as_slice()), ("tunnels", &[id])] {
            self.call::<IgnoredAny>(tunnel_call(Method::DELETE, resource, account, path)).await.optional()?;
        }
        Ok(())
    }

    pub async fn connector_token(&self, account: &str, id: &str) -> Result<SecretString, Error> {
        self.call(tunnel_call(Method::GET, "tunnel_token", account, &[id, "token"])).await
    }

    /// The connectors with an open connection. Cloudflare goes on listing stopped ones for some minutes.
    pub async fn connectors(&self, account: &str, id: &str) -> Result<Vec<RemoteConnector>, Error> {
        let call = tunnel_call(Method::GET, "tunnel_connections", account, &[id, "connections"]);
        let mut listed = self.call::<Option<Vec<RemoteConnector>>>(call).await?.unwrap_or_default();
        listed.retain(|connector| connector.conns.iter().flatten().any(|it| it.is_pending_reconnect != Some(true)));
        Ok(listed)
    }

    /// The tunnel's document and its version. Having none proves nothing about whether the tunnel exists.
    pub async fn stored_document(&self, account: &str, id: &str) -> Result<StoredDocument, Error> {
        match self.call(tunnel_call(Method::GET, "tunnel_configuration", account, &[id, "configurations"])).await {
            Err(error) if error.has_code(NO_CONFIGURATION) => Ok(StoredDocument::default()),
            answer => answer,
        }
    }

    /// The tunnel's document, or null if it has none.
    pub async fn tunnel_document(&self, account: &str, id: &str) -> Result<Value, Error> {
        Ok(self.stored_document(account, id).await?.config)
    }

    /// Returns the version that Cloudflare gave the document.
    pub async fn put_tunnel_document(
        &self,
        account: &str,
        id: &str,
        document: &Document,
    ) -> Result<Option<i64>, Error> {
        let call = tunnel_call(Method::PUT, "tunnel_configuration", account, &[id, "configurations"]);
        let written: Option<Written> = self.call(call.json(&Configuration { config: document })).await?;
        Ok(written.and_then(|written| written.version))
    }
}

/// The rules of a document as Cloudflare returns it.
pub fn ingress_rules(document: &Value) -> impl Iterator<Item = &Value> {
    document.get("ingress").and_then(Value::as_array).into_iter().flatten()
}
