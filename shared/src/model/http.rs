//! What a route asks of HTTP traffic, with Gateway API's meaning. These values go into the proxy's table as they are, so
//! their JSON is part of its format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    RequestHeaders(HeaderChanges),
    ResponseHeaders(HeaderChanges),
    Redirect(Redirect),
    Rewrite(Rewrite),
    Mirror(Mirror),
    Cors(Cors),
}

/// Names in any case. Headers that frame a message or belong to one hop cannot be changed.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct HeaderChanges {
    pub set: Vec<(String, String)>,
    pub add: Vec<(String, String)>,
    pub remove: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Redirect {
    pub scheme: Option<Scheme>,
    pub hostname: Option<String>,
    pub port: Option<u16>,
    pub path: Option<PathChange>,
    /// None is 302.
    pub status: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Rewrite {
    /// The Host header, which may have a port.
    pub hostname: Option<String>,
    pub path: Option<PathChange>,
}

/// As the route writes it. The proxy escapes what a path may not hold.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PathChange {
    Full(String),
    /// Replaces the prefix of the entry that matched.
    Prefix(String),
}

/// Copies `numerator` in `denominator` requests.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Mirror {
    /// A position in [`Table::upstreams`](crate::proxy::Table::upstreams).
    pub upstream: usize,
    pub numerator: u32,
    pub denominator: u32,
}

/// The lists as the route writes them, wildcards included.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cors {
    pub allow_origins: Vec<String>,
    pub allow_methods: Vec<String>,
    pub allow_headers: Vec<String>,
    pub expose_headers: Vec<String>,
    pub allow_credentials: bool,
    /// Seconds. None is 5.
    pub max_age: Option<u32>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ValueMatch {
    Exact(String),
    Regex(String),
}

/// In milliseconds, until the response has ended. Zero is no limit. A WebSocket is bound until its handshake ends.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeouts {
    /// Over all attempts.
    pub request_ms: u64,
    /// For each attempt.
    pub backend_request_ms: u64,
}

/// A failed connection and an attempt that timed out are retried too.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    pub codes: Vec<u16>,
    /// Retries after the first attempt. None is 1.
    pub attempts: Option<u32>,
    /// The least wait between attempts. None is 25.
    pub backoff_ms: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SubjectAltName {
    Hostname(String),
    Uri(String),
}
