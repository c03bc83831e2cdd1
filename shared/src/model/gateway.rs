//! GatewayClasses and Gateways, with Gateway API's defaults applied.
//!
//! They are decoded leniently, so that a value from a newer Gateway API affects one listener and not the Gateway.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ObjectMeta;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::annotations::TUNNEL_REF;
use super::route::parse_hostname;
use crate::{Finding, Hostname, Key, Kind};

pub const CONTROLLER_NAME: &str = "cfgate.io/cloudflare-tunnel-controller";

#[derive(Debug)]
pub struct GatewayClass {
    pub metadata: ObjectMeta,
    pub controller_name: String,
    pub status: Value,
}

impl GatewayClass {
    pub fn is_ours(&self) -> bool {
        self.controller_name == CONTROLLER_NAME
    }
}

#[derive(Debug)]
pub struct Gateway {
    pub metadata: ObjectMeta,
    pub key: Key,
    pub class: Key,
    pub tunnel: Result<Option<Key>, Finding>,
    pub listeners: Vec<Listener>,
    /// Whether `spec.addresses` asks for an address, which a tunnel cannot give.
    pub requests_addresses: bool,
    pub status: Value,
}

#[derive(Debug)]
pub struct Listener {
    pub name: String,
    pub port: i64,
    pub protocol: String,
    pub hostname: Result<Option<Hostname>, Finding>,
    pub namespaces: AllowedNamespaces,
    /// The entries of `allowedRoutes.kinds` that name something other than an HTTPRoute.
    pub unsupported_kinds: Vec<String>,
    allows_http_routes: bool,
}

#[derive(Debug)]
pub enum AllowedNamespaces {
    Same,
    All,
    Selected(Selector),
    /// The selector is missing or invalid, or `from` is unknown to us.
    None,
}

impl Listener {
    pub fn speaks_http(&self) -> bool {
        matches!(self.protocol.as_str(), "HTTP" | "HTTPS")
    }

    pub fn takes_http_routes(&self) -> bool {
        self.speaks_http() && self.allows_http_routes
    }
}

impl AllowedNamespaces {
    pub fn include(&self, same_namespace: bool, labels: impl FnOnce() -> BTreeMap<String, String>) -> bool {
        match self {
            Self::Same => same_namespace,
            Self::All => true,
            Self::Selected(selector) => selector.matches(&labels()),
            Self::None => false,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GatewaySpec {
    gateway_class_name: String,
    listeners: Option<Vec<ListenerSpec>>,
    addresses: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListenerSpec {
    name: String,
    port: i64,
    protocol: String,
    hostname: Option<String>,
    allowed_routes: Option<AllowedRoutesSpec>,
}

#[derive(Default, Deserialize)]
struct AllowedRoutesSpec {
    namespaces: Option<NamespacesSpec>,
    kinds: Option<Vec<RouteKindSpec>>,
}

#[derive(Default, Deserialize)]
struct NamespacesSpec {
    from: Option<String>,
    selector: Option<LabelSelector>,
}

#[derive(Deserialize)]
struct RouteKindSpec {
    group: Option<String>,
    kind: String,
}

impl Gateway {
    pub(crate) fn new(metadata: ObjectMeta, spec: GatewaySpec, status: Value) -> Self {
        Self {
            key: Key::of(&metadata),
            class: Key::cluster(&spec.gateway_class_name),
            tunnel: TUNNEL_REF.reference(&metadata),
            listeners: spec.listeners.into_iter().flatten().enumerate().map(Listener::new).collect(),
            requests_addresses: spec.addresses.iter().flatten().any(|address| address.get("value").is_some()),
            metadata,
            status,
        }
    }

    /// The tunnel that the annotation names, whether or not it exists or may be used.
    pub fn named_tunnel(&self) -> Option<&Key> {
        self.tunnel.as_ref().ok()?.as_ref()
    }
}

impl Listener {
    fn new((index, spec): (usize, ListenerSpec)) -> Self {
        let allowed = spec.allowed_routes.unwrap_or_default();
        let namespaces = allowed.namespaces.unwrap_or_default();
        let kinds = allowed.kinds.unwrap_or_default();
        let is_http_route = |entry: &&RouteKindSpec| {
            entry.kind == Kind::HttpRoute.name() && entry.group.as_deref().is_none_or(|g| g == Kind::HttpRoute.group())
        };
        let hostname = spec.hostname.filter(|name| !name.is_empty());
        Self {
            name: spec.name,
            port: spec.port,
            protocol: spec.protocol,
            hostname: hostname
                .map(|name| parse_hostname(&name, || format!("spec.listeners[{index}].hostname")))
                .transpose(),
            namespaces: match (namespaces.from.as_deref(), namespaces.selector.map(Selector::try_from)) {
                (None | Some("Same"), _) => AllowedNamespaces::Same,
                (Some("All"), _) => AllowedNamespaces::All,
                (Some("Selector"), Some(Ok(selector))) => AllowedNamespaces::Selected(selector),
                _ => AllowedNamespaces::None,
            },
            unsupported_kinds: kinds
                .iter()
                .filter(|entry| !is_http_route(entry))
                .map(|entry| entry.kind.clone())
                .collect(),
            allows_http_routes: kinds.is_empty() || kinds.iter().any(|entry| is_http_route(&entry)),
        }
    }
}
