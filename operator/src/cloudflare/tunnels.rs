//! Tunnels, their tokens and their configuration.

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

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RemoteTunnel {
    pub id: String,
    pub name: String,
    deleted_at: Option<String>,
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

#[derive(Deserialize, Serialize)]
struct Configuration<T> {
    #[serde(default)]
    config: T,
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

    /// The tunnel's document, or null if it has none. That proves nothing about whether the tunnel exists.
    pub async fn tunnel_document(&self, account: &str, id: &str) -> Result<Value, Error> {
        let call = tunnel_call(Method::GET, "tunnel_configuration", account, &[id, "configurations"]);
        match self.call::<Configuration<Value>>(call).await {
            Err(error) if error.has_code(NO_CONFIGURATION) => Ok(Value::Null),
            answer => answer.map(|configuration| configuration.config),
        }
    }

    pub async fn put_tunnel_document(&self, account: &str, id: &str, document: &Document) -> Result<(), Error> {
        let call = tunnel_call(Method::PUT, "tunnel_configuration", account, &[id, "configurations"]);
        self.call::<IgnoredAny>(call.json(&Configuration { config: document })).await.map(drop)
    }
}
