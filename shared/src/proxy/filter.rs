//! What a rule or a backend does to a request and its response, with Gateway API's meaning.

use serde::{Deserialize, Serialize};

use super::Scheme;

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
    /// A position in [`Table::upstreams`](super::Table::upstreams).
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
