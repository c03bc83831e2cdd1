//! Tunnels, their connectors and their documents, as a test sees and changes them.

mod endpoints;

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(super) use self::endpoints::route;
use super::{Account, cloudflared::Ingress};

const REPLICA_LIMIT: usize = 25;
/// How long the connections of a connector that vanished stay listed.
const LINGER: Duration = Duration::from_secs(300);

/// A tunnel as it was when it was looked up.
#[derive(Clone, Debug)]
pub struct Tunnel {
    pub id: String,
    pub account_id: String,
    pub name: String,
    /// `cloudflare` or `local`.
    pub config_src: String,
    pub created_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
    secret: String,
    connectors: Vec<Connector>,
    conns_active_at: Option<Timestamp>,
    conns_inactive_at: Option<Timestamp>,
    versions: Vec<Arc<Version>>,
}

#[derive(Debug)]
struct Version {
    document: Value,
    ingress: Arc<Ingress>,
    created_at: Timestamp,
}

#[derive(Clone, Debug)]
struct Connector {
    id: String,
    run_at: Timestamp,
    /// Set once its connections have closed.
    listed_until: Option<Timestamp>,
    /// The version that it has applied. One that never reports follows the document.
    applied: Option<usize>,
}

impl Connector {
    fn config_version(&self, tunnel: &Tunnel) -> usize {
        self.applied.unwrap_or(tunnel.version())
    }
}

impl Tunnel {
    /// The target of a CNAME to this tunnel.
    pub fn domain(&self) -> String {
        format!("{}.cfargotunnel.com", self.id)
    }

    /// The token that a connector runs with.
    pub fn token(&self) -> String {
        BASE64_STANDARD.encode(json!({"a": self.account_id, "t": self.id, "s": self.secret}).to_string())
    }

    /// The number of documents that have been accepted.
    pub fn version(&self) -> usize {
        self.versions.len()
    }

    /// The current `config`, as stored.
    pub fn document(&self) -> Option<&Value> {
        self.history().last()
    }

    /// Every `config` that was accepted, from version 1 on.
    pub fn history(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.versions.iter().map(|version| &version.document)
    }

    /// The current document as cloudflared reads it, already compiled.
    pub fn ingress(&self) -> Option<Arc<Ingress>> {
        self.versions.last().map(|version| version.ingress.clone())
    }

    /// The ids of the running connectors.
    pub fn connectors(&self) -> Vec<&str> {
        self.connectors.iter().filter(|it| it.listed_until.is_none()).map(|it| it.id.as_str()).collect()
    }

    /// The connectors that the API lists, each of which blocks deletion.
    fn listed(&self, now: Timestamp) -> impl Iterator<Item = &Connector> {
        self.connectors.iter().filter(move |connector| connector.listed_until.is_none_or(|until| now < until))
    }

    /// Closes one connector's connections, or all. They stay listed for `linger`.
    fn close(&mut self, connector_id: Option<&str>, now: Timestamp, linger: Duration) {
        for connector in self.connectors.iter_mut().filter(|it| connector_id.is_none_or(|id| id == it.id)) {
            connector.listed_until = Some(connector.listed_until.unwrap_or(Timestamp::MAX).min(now + linger));
        }
        if self.connectors().is_empty() && self.conns_active_at.take().is_some() {
            self.conns_inactive_at = Some(now);
        }
    }
}

impl Account {
    /// The tunnels that are not deleted, oldest first.
    pub fn tunnels(&self) -> Vec<Tunnel> {
        self.with(|account| account.tunnels.iter().filter(|tunnel| tunnel.deleted_at.is_none()).cloned().collect())
    }

    /// The tunnel of this name that is not deleted.
    pub fn tunnel_named(&self, name: &str) -> Option<Tunnel> {
        self.with(|account| account.tunnels.iter().find(|it| it.name == name && it.deleted_at.is_none()).cloned())
    }

    /// The tunnel with this id, deleted or not.
    pub fn tunnel(&self, id: &str) -> Option<Tunnel> {
        self.with(|account| account.tunnels.iter().find(|tunnel| tunnel.id == id).cloned())
    }

    /// Adds a remotely configured tunnel with no document.
    #[track_caller]
    pub fn add_tunnel(&self, name: &str) -> Tunnel {
        self.create_tunnel(json!({"name": name, "config_src": "cloudflare"}))
    }

    /// Adds a tunnel from the body of a `POST`.
    #[track_caller]
    pub fn create_tunnel(&self, body: Value) -> Tunnel {
        self.tunnel(&self.cloudflare.create(&self.path("cfd_tunnel"), body)).expect("the tunnel was just created")
    }

    /// Replaces a tunnel's document: `{"ingress": […]}`.
    #[track_caller]
    pub fn set_tunnel_document(&self, id: &str, config: Value) {
        let path = self.path(&format!("cfd_tunnel/{id}/configurations"));
        self.cloudflare.arrange(Method::PUT, &path, json!({"config": config}));
    }

    /// Gives the tunnel a new secret, and so a new token.
    pub fn rotate_tunnel_secret(&self, id: &str) {
        let secret = BASE64_STANDARD.encode(self.cloudflare.world().ids.hex(32));
        self.with_tunnel(id, |tunnel| tunnel.secret = secret);
    }

    /// Deletes a tunnel with its connections.
    #[track_caller]
    pub fn delete_tunnel(&self, id: &str) {
        self.cloudflare.arrange(Method::DELETE, &self.path(&format!("cfd_tunnel/{id}?cascade=true")), Value::Null);
    }

    /// Registers an imaginary connector, which applies every document, and returns its id.
    pub fn connect(&self, tunnel_id: &str) -> String {
        let id = self.cloudflare.world().ids.uuid();
        self.admit(tunnel_id, &id, None).expect("the tunnel takes a connector");
        id
    }

    /// Registers a real connector, which has applied no document yet, if `secret` is the tunnel's.
    pub fn register(&self, tunnel_id: &str, connector_id: &str, secret: &str) -> Result<(), &'static str> {
        if self.tunnel(tunnel_id).ok_or("Tunnel not found")?.secret != secret {
            return Err("Invalid tunnel secret");
        }
        self.admit(tunnel_id, connector_id, Some(0))
    }

    fn admit(&self, tunnel_id: &str, id: &str, applied: Option<usize>) -> Result<(), &'static str> {
        let now = self.cloudflare.now();
        self.with_tunnel(tunnel_id, |tunnel| {
            if tunnel.deleted_at.is_some() {
                return Err("Tunnel not found");
            }
            // One that reconnects keeps its id.
            tunnel.connectors.retain(|connector| connector.id != id);
            if tunnel.connectors().len() >= REPLICA_LIMIT {
                return Err("Too many connectors");
            }
            tunnel.connectors.push(Connector { id: id.to_owned(), run_at: now, listed_until: None, applied });
            tunnel.conns_active_at.get_or_insert(now);
            tunnel.conns_inactive_at = None;
            Ok(())
        })
    }

    /// Sets a connector's `config_version`, which from then on no longer follows the document.
    pub fn report_config_version(&self, tunnel_id: &str, connector_id: &str, version: usize) {
        self.with_tunnel(tunnel_id, |tunnel| {
            if let Some(connector) = tunnel.connectors.iter_mut().find(|it| it.id == connector_id) {
                connector.applied = Some(version);
            }
        });
    }

    /// A connector shuts down in good order, and leaves the list at once.
    pub(crate) fn disconnect(&self, tunnel_id: &str, connector_id: &str) {
        let now = self.cloudflare.now();
        self.with_tunnel(tunnel_id, |tunnel| tunnel.close(Some(connector_id), now, Duration::ZERO));
    }

    /// A connector vanishes. Its connections stay listed, and block deletion, for five minutes or until cleaned up.
    pub fn lose_connector(&self, tunnel_id: &str, connector_id: &str) {
        let now = self.cloudflare.now();
        self.with_tunnel(tunnel_id, |tunnel| tunnel.close(Some(connector_id), now, LINGER));
    }

    fn with_tunnel<T>(&self, id: &str, action: impl FnOnce(&mut Tunnel) -> T) -> T {
        self.with(|account| action(account.tunnels.iter_mut().find(|it| it.id == id).expect("the tunnel exists")))
    }
}
