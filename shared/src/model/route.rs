//! Routes, with Gateway API's defaults applied and their annotations parsed.
//!
//! They are decoded leniently: a filter or field from a newer Gateway API must make the route unsupported, where typed
//! decoding would either fail on it or drop it and so widen the match.

use kube::api::ObjectMeta;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::annotations::{ACCESS_REQUIRED, HOSTNAME, PROXIED, TTL};
use super::origin::Origin;
use super::path::{InvalidPath, PathMatch};
use crate::dns::is_usable_ttl;
use crate::finding::{OrReport, quoted};
use crate::{Finding, Hostname, Key, Kind, Rule};

#[derive(Debug)]
pub struct Route {
    pub metadata: ObjectMeta,
    pub key: Key,
    pub parents: Vec<Parent>,
    /// From the hostname annotation, or else from the spec. Empty means "those of the listeners".
    pub hostnames: Vec<Hostname>,
    pub rules: Vec<RouteRule>,
    pub origin: Result<Origin, Vec<Finding>>,
    pub ttl: Result<Option<i32>, Finding>,
    pub proxied: Result<Option<bool>, Finding>,
    /// The Access application that must protect the route. An invalid value still demands protection.
    pub access_required: Option<Result<Key, Finding>>,
    /// Why no tunnel can serve the route as it is written.
    pub unsupported: Vec<Finding>,
    /// The status as JSON text, which is a fraction of the size of a parsed one.
    status: String,
}

#[derive(Debug)]
pub struct Parent {
    /// As written, for the route's status to echo.
    pub reference: ParentRef,
    /// None if the parent is not a Gateway.
    pub gateway: Option<Key>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    #[serde(default = "gateway_group")]
    pub group: String,
    #[serde(default = "gateway_kind")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i64>,
}

fn gateway_group() -> String {
    Kind::Gateway.group().to_owned()
}

fn gateway_kind() -> String {
    Kind::Gateway.name().to_owned()
}

#[derive(Debug)]
pub struct RouteRule {
    pub name: Option<String>,
    /// Never empty.
    pub matches: Vec<Match>,
    pub backends: Vec<BackendRef>,
}

#[derive(Debug)]
pub struct Match {
    /// None if the path is invalid, which makes the route unsupported.
    pub path: Option<PathMatch>,
    /// The path's value as it was written.
    pub written: String,
}

#[derive(Debug)]
pub struct BackendRef {
    /// The Service, or the kind that was named in its place.
    pub service: Result<Key, String>,
    pub port: Option<i64>,
    pub weight: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RouteSpec {
    parent_refs: Option<Vec<ParentRef>>,
    hostnames: Option<Vec<String>>,
    rules: Option<Vec<RuleSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleSpec {
    name: Option<String>,
    matches: Option<Vec<MatchSpec>>,
    filters: Option<Vec<FilterSpec>>,
    backend_refs: Option<Vec<BackendSpec>>,
    timeouts: Option<serde_json::Map<String, Value>>,
    retry: Option<IgnoredAny>,
    session_persistence: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MatchSpec {
    path: Option<PathSpec>,
    method: Option<String>,
    headers: Option<Vec<IgnoredAny>>,
    query_params: Option<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
struct PathSpec {
    r#type: Option<String>,
    value: Option<String>,
}

#[derive(Deserialize)]
struct FilterSpec {
    r#type: Option<String>,
}

#[derive(Deserialize)]
struct BackendSpec {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    port: Option<i64>,
    weight: Option<i64>,
    filters: Option<Vec<FilterSpec>>,
}

impl Route {
    pub(crate) fn new(metadata: ObjectMeta, spec: RouteSpec, status: &Value) -> Self {
        let key = Key::of(&metadata);
        let mut unsupported = Vec::new();
        let parents = spec.parent_refs.into_iter().flatten().map(|reference| Parent {
            gateway: (reference.group == Kind::Gateway.group() && reference.kind == Kind::Gateway.name())
                .then(|| key.resolve(reference.namespace.as_deref(), &reference.name)),
            reference,
        });
        let hostnames = hostnames(&metadata, &spec.hostnames.unwrap_or_default(), &mut unsupported);
        let rules = spec.rules.unwrap_or_else(|| vec![RuleSpec::default()]).into_iter().enumerate();
        Self {
            parents: parents.collect(),
            hostnames,
            rules: rules.map(|(index, rule)| RouteRule::new(&key, index, rule, &mut unsupported)).collect(),
            origin: Origin::from_annotations(&metadata),
            ttl: TTL.read(&metadata, "\"1\" for automatic, or seconds from \"60\" to \"86400\"", |value| {
                value.parse().ok().filter(|ttl| is_usable_ttl(*ttl))
            }),
            proxied: PROXIED.boolean(&metadata),
            access_required: ACCESS_REQUIRED.qualified_reference(&metadata).transpose(),
            unsupported,
            status: status.to_string(),
            key,
            metadata,
        }
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    pub fn gateways(&self) -> impl Iterator<Item = &Key> {
        self.parents.iter().filter_map(|parent| parent.gateway.as_ref())
    }

    pub fn services(&self) -> impl Iterator<Item = &Key> {
        self.rules.iter().flat_map(|rule| &rule.backends).filter_map(|backend| backend.service.as_ref().ok())
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathMatch> {
        self.rules.iter().flat_map(|rule| &rule.matches).filter_map(|entry| entry.path.as_ref())
    }

    pub fn required_application(&self) -> Option<&Key> {
        self.access_required.as_ref()?.as_ref().ok()
    }
}

pub(crate) fn parse_hostname(text: &str, field: impl FnOnce() -> String) -> Result<Hostname, Finding> {
    text.parse().map_err(|error| {
        let problem = format!("{} is no DNS name: {error}", quoted(text));
        Finding::new(Rule::DnsName, field(), problem, "write a name such as app.example.com or *.example.com")
    })
}

fn hostnames(metadata: &ObjectMeta, written: &[String], faults: &mut Vec<Finding>) -> Vec<Hostname> {
    let replacement = HOSTNAME.read(metadata, "one DNS name, such as app.example.com", |value| value.parse().ok());
    if let Some(hostname) = replacement.or_report(faults).flatten() {
        return vec![hostname];
    }
    let parsed =
        written.iter().enumerate().map(|(index, name)| parse_hostname(name, || format!("spec.hostnames[{index}]")));
    parsed.filter_map(|name| name.or_report(faults)).collect()
}

impl RouteRule {
    fn new(route: &Key, index: usize, spec: RuleSpec, faults: &mut Vec<Finding>) -> Self {
        let field = format!("spec.rules[{index}]");
        let matches = spec.matches.filter(|matches| !matches.is_empty()).unwrap_or_else(|| vec![MatchSpec::default()]);
        let matches = matches.into_iter().enumerate();
        let matches = matches.map(|(index, entry)| Match::new(&field, index, entry, faults)).collect();
        faults.extend(filter_faults(&field, spec.filters));
        for (present, name, feature) in [
            (spec.timeouts.is_some_and(|timeouts| !timeouts.is_empty()), "timeouts", "time requests out"),
            (spec.retry.is_some(), "retry", "retry requests"),
            (spec.session_persistence.is_some(), "sessionPersistence", "keep sessions on one backend"),
        ] {
            faults.extend(present.then(|| beyond_cloudflared(format!("{field}.{name}"), feature)));
        }
        let backends = spec.backend_refs.into_iter().flatten().enumerate().map(|(index, backend)| {
            if backend.filters.is_some() {
                faults.extend(filter_faults(&format!("{field}.backendRefs[{index}]"), backend.filters));
            }
            let service = match (backend.group.as_deref().unwrap_or(""), backend.kind.as_deref().unwrap_or("Service")) {
                ("", "Service") => Ok(route.resolve(backend.namespace.as_deref(), &backend.name)),
                ("", kind) => Err(kind.to_owned()),
                (group, kind) => Err(format!("{kind}.{group}")),
            };
            BackendRef { service, port: backend.port, weight: backend.weight.unwrap_or(1) }
        });
        Self { name: spec.name, matches, backends: backends.collect() }
    }
}

impl Match {
    fn new(rule: &str, index: usize, spec: MatchSpec, faults: &mut Vec<Finding>) -> Self {
        let field = |name: &str| format!("{rule}.matches[{index}].{name}");
        if let Some(method) = &spec.method {
            faults.push(beyond_cloudflared(field("method"), &format!("match on method {}", quoted(method))));
        }
        for (conditions, name, feature) in
            [(spec.headers, "headers", "match on headers"), (spec.query_params, "queryParams", "match on the query")]
        {
            let present = conditions.is_some_and(|conditions| !conditions.is_empty());
            faults.extend(present.then(|| beyond_cloudflared(field(name), feature)));
        }
        let path = spec.path.unwrap_or_default();
        let written = path.value.unwrap_or_else(|| "/".to_owned());
        let parsed = PathMatch::parse(path.r#type.as_deref().unwrap_or("PathPrefix"), &written).map_err(|error| {
            let (rule, fix) = match error {
                InvalidPath::Regex(_) => (Rule::RouteRegex, "correct the pattern, or use PathPrefix or Exact"),
                _ => (Rule::RoutePath, "write a plain path such as /api"),
            };
            Finding::new(rule, field("path.value"), format!("{} {error}", quoted(&written)), fix)
        });
        Self { path: parsed.or_report(faults), written }
    }
}

fn filter_faults(parent: &str, filters: Option<Vec<FilterSpec>>) -> impl Iterator<Item = Finding> {
    filters.into_iter().flatten().enumerate().map(move |(index, filter)| {
        let feature = format!("apply the filter {}", quoted(filter.r#type.as_deref().unwrap_or_default()));
        beyond_cloudflared(format!("{parent}.filters[{index}]"), &feature)
    })
}

pub(crate) fn beyond_cloudflared(field: String, feature: &str) -> Finding {
    Finding::new(
        Rule::RouteFeature,
        field,
        format!("cloudflared routes by host and path alone and cannot {feature}"),
        "remove it, or send the traffic to a backend that does this itself",
    )
}
