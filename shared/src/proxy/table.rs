//! Which rule takes a request, and what the rule does with it. Precedence is already decided: the proxy takes the
//! first entry that matches.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{ClientCertificate, Filter, Retry, Scheme, Timeouts, Upstream, ValueMatch, is_default};
use crate::model::path::PathMatch;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Table {
    pub version: u64,
    /// In any order. A request tries its exact name, the wildcards from the narrowest, then the host without a name.
    /// If no entry matches, the answer is 404.
    pub hosts: Vec<Host>,
    pub rules: Vec<Rule>,
    pub upstreams: Vec<Upstream>,
    pub client_certificates: Vec<ClientCertificate>,
    /// Ready endpoints by [`Upstream::authority`]. An empty list answers 503; an upstream with no list is dialled by name.
    pub endpoints: BTreeMap<String, Vec<SocketAddr>>,
    /// The exact hosts whose rule with the JWT check has been read back from the tunnel's document. On the Access port,
    /// any other host answers 503.
    pub access_hosts: BTreeSet<String>,
    /// The loopback, link-local and private ranges that a [restricted](Upstream::restricted) upstream may be in.
    #[serde(with = "ranges")]
    pub allowed_ranges: Vec<IpNet>,
}

impl Table {
    /// The copy to store, which stays true while pods come and go.
    pub fn without_endpoints(&self) -> Self {
        Self { endpoints: BTreeMap::new(), ..self.clone() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Host {
    /// As [`Hostname`](crate::Hostname) spells it, and once in a table. None takes every name.
    pub hostname: Option<String>,
    /// A listener has this hostname, so a request that gets this far never goes on to a broader host.
    #[serde(skip_serializing_if = "is_default")]
    pub isolated: bool,
    /// The strongest first.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    #[serde(rename = "match")]
    pub matches: Match,
    /// A position in [`Table::rules`].
    pub rule: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub listener: ListenerPort,
    /// Served on the Access port alone. On the other, it takes its requests and answers 503.
    #[serde(skip_serializing_if = "is_default")]
    pub access_required: bool,
}

/// What a redirect falls back on.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, SmartDefault)]
pub struct ListenerPort {
    #[default(Scheme::Http)]
    pub scheme: Scheme,
    #[default(Scheme::Http.port())]
    pub port: u16,
}

/// Conditions that must all hold. Regular expressions are in Go's syntax and are searched for, as cloudflared does:
/// one that must span the whole value carries its own anchors. A gRPC method is a path.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Match {
    /// Compared with the percent-decoded path, after dot segments are resolved.
    #[default(PathMatch::ANY)]
    pub path: PathMatch,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    /// Names in any case. A repeated header is compared as its values joined by commas.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Vec<(String, ValueMatch)>,
    /// Compared decoded. Of a repeated parameter, the first value counts.
    #[serde(skip_serializing_if = "is_default")]
    pub query: Vec<(String, ValueMatch)>,
    /// The visitor's scheme, from `X-Forwarded-Proto`, or else http. It tells apart listeners that share a hostname.
    #[serde(skip_serializing_if = "is_default")]
    pub scheme: Option<Scheme>,
    /// The port in the request's host, or else that of the visitor's scheme. It serves the same end.
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// Ports that other listeners take, where this one takes the rest.
    #[serde(skip_serializing_if = "is_default")]
    pub except_ports: Vec<u16>,
    /// How many labels the request's host has, for a wildcard that stands for one alone.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    /// For logs and faults, such as `HTTPRoute shop/web rules[0]`.
    pub name: String,
    /// Applied in order, before a backend's own.
    #[serde(skip_serializing_if = "is_default")]
    pub filters: Vec<Filter>,
    /// If none has weight and no filter answers, the answer is 500.
    pub backends: Vec<Backend>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeouts: Timeouts,
    /// The timeouts end when the response begins.
    #[serde(skip_serializing_if = "is_default")]
    pub spares_body: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Option<Retry>,
}

impl Rule {
    /// A rule that answers every request with `status`.
    pub fn answering(name: String, status: u16) -> Self {
        Self { name, backends: vec![Backend::new(BackendTarget::Status(status))], ..Self::default() }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backend {
    pub weight: u32,
    pub target: BackendTarget,
    #[serde(default, skip_serializing_if = "is_default")]
    pub filters: Vec<Filter>,
}

impl Backend {
    pub fn new(target: BackendTarget) -> Self {
        Self { weight: 1, target, filters: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum BackendTarget {
    /// A position in [`Table::upstreams`].
    Upstream(usize),
    /// The share is answered with this status: 500 for an invalid reference. gRPC gets the status that corresponds.
    Status(u16),
}

mod ranges {
    use ipnet::IpNet;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(ranges: &[IpNet], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ranges.iter().map(IpNet::to_string))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
        Vec::<String>::deserialize(deserializer)?.iter().map(|range| range.parse().map_err(D::Error::custom)).collect()
    }
}
