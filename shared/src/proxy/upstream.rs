//! Where a backend is, and how the proxy speaks to it.

use serde::{Deserialize, Serialize};

use super::{PrivateKey, SubjectAltName, is_default};

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Upstream {
    /// A DNS name, such as a Service's, or an address. An IPv6 address is in brackets.
    pub host: String,
    /// The port to dial at `host`: for a headless Service, the target port.
    pub port: u16,
    /// A tenant chose the destination, so what it resolves to must be public or in
    /// [`Table::allowed_ranges`](super::Table::allowed_ranges). Otherwise the answer is 502.
    #[serde(skip_serializing_if = "is_default")]
    pub restricted: bool,
    /// A tenant may have chosen its address, which can be private but must not be a loopback or link-local one.
    #[serde(skip_serializing_if = "is_default")]
    pub remote: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Protocol,
    #[serde(skip_serializing_if = "is_default")]
    pub tls: Option<Tls>,
    /// Whether a visitor's address decides the endpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub client_affinity: bool,
    /// For TCP and TLS together. None is 30 seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_timeout_ms: Option<u64>,
    /// Replaces the visitor's Host, unless a filter does.
    #[serde(skip_serializing_if = "is_default")]
    pub host_header: Option<String>,
    /// An ExternalBackend's `path` as written: a base path, and perhaps a query to merge.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<String>,
}

impl Upstream {
    /// Its key in [`Table::endpoints`](super::Table::endpoints).
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

/// A WebSocket handshake is always sent as HTTP/1.1.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    #[default]
    Http1,
    /// h2c with prior knowledge, or h2 over TLS.
    Http2,
    /// Whichever the TLS handshake settles on. Without TLS, HTTP/1.1.
    Negotiated,
}

/// If any of this is unusable the answer is 502, and never a request in clear.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    /// The SNI, and the name to verify unless `subject_alt_names` has any. None is the upstream's host.
    pub server_name: Option<String>,
    pub roots: Roots,
    /// The certificate must hold one of these.
    pub subject_alt_names: Vec<SubjectAltName>,
    /// A position in [`Table::client_certificates`](super::Table::client_certificates).
    pub client_certificate: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Roots {
    #[default]
    System,
    /// These certificates alone.
    Pem(String),
    /// The system's, and those in [`CA_POOL_FILE`](crate::model::origin::CA_POOL_FILE), which the proxy's container
    /// must mount.
    OriginPool,
    /// Any certificate passes.
    Unverified,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct ClientCertificate {
    /// PEM, the leaf first.
    pub chain: String,
    pub key: PrivateKey,
}
