//! GatewayClasses, Gateways and ListenerSets, with Gateway API's defaults applied.
//!
//! They are decoded leniently, so that a value from a newer Gateway API affects one listener and not the Gateway.

use std::collections::BTreeMap;

use gateway_api::apis::standard::gatewayclasses::GatewayClassSpec;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::annotations::TUNNEL_REF;
pub use super::listener::{AllowedNamespaces, Listener};
use super::listener::{AllowedSpec, ListenerSpec, ObjectRef};
use crate::{Finding, Key, Kind};

pub const CONTROLLER_NAME: &str = "cfgate.io/cloudflare-tunnel-controller";
pub const TUNNEL_DOMAIN_SUFFIX: &str = ".cfargotunnel.com";
pub const TUNNEL_CONFIRMED: &str = "cf.k8s.lex.la/TunnelConfirmed";
pub const CONFIG_STORED: &str = "cf.k8s.lex.la/ProxyConfigStored";

/// The reason of [`TUNNEL_CONFIRMED`] on a dedicated plane's Gateway. The tunnel's id follows it.
const CONFIRMED_BY_TOKEN: &str = "ConnectorToken";

/// How firmly a dedicated plane holds a tunnel. The weaker comes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Hold {
    /// Another controller left the address, and we have not looked at the Gateway yet.
    Inherited,
    Confirmed,
}

/// The reason that records a hold on one tunnel. A Gateway's status has no other place for data of ours, and its
/// address alone may be another controller's word. A reason cannot have a dash.
pub fn hold_reason(tunnel_id: &str) -> String {
    format!("{CONFIRMED_BY_TOKEN}:{}", tunnel_id.replace('-', "_"))
}

/// The name that a tunnel's CNAME records point at.
pub fn tunnel_domain(tunnel_id: &str) -> String {
    format!("{tunnel_id}{TUNNEL_DOMAIN_SUFFIX}")
}

#[derive(Debug)]
pub struct GatewayClass {
    pub metadata: ObjectMeta,
    pub controller_name: String,
    /// The GatewayClassConfig of `parametersRef`, or the kind that was named in its place.
    pub parameters: Option<Result<Key, String>>,
    pub status: Value,
}

#[derive(Debug)]
pub struct Gateway {
    pub metadata: ObjectMeta,
    pub key: Key,
    pub class: Key,
    pub tunnel: Result<Option<Key>, Finding>,
    pub listeners: Vec<Listener>,
    /// Where its ListenerSets may be.
    pub listener_sets: AllowedNamespaces,
    /// The GatewayConfig of `infrastructure.parametersRef`, or the kind that was named in its place.
    pub parameters: Option<Result<Key, String>>,
    /// For the objects that are made for it.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The Secret to present to backends with a BackendTLSPolicy, or the kind that was named in its place.
    pub client_certificate: Option<Result<Key, String>>,
    /// Whether `spec.addresses` asks for an address, which a tunnel cannot give.
    pub requests_addresses: bool,
    pub status: Value,
}

#[derive(Debug)]
pub struct ListenerSet {
    pub metadata: ObjectMeta,
    pub key: Key,
    /// None if the parent is not a Gateway.
    pub gateway: Option<Key>,
    pub listeners: Vec<Listener>,
    pub status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GatewaySpec {
    gateway_class_name: String,
    listeners: Option<Vec<ListenerSpec>>,
    addresses: Option<Vec<Value>>,
    allowed_listeners: Option<AllowedSpec>,
    infrastructure: Option<InfrastructureSpec>,
    tls: Option<GatewayTlsSpec>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct InfrastructureSpec {
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    parameters_ref: Option<ObjectRef>,
}

#[derive(Deserialize)]
struct GatewayTlsSpec {
    backend: Option<BackendTlsSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BackendTlsSpec {
    client_certificate_ref: Option<ObjectRef>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerSetSpec {
    parent_ref: ObjectRef,
    listeners: Option<Vec<ListenerSpec>>,
}

impl GatewayClass {
    pub(crate) fn new(metadata: ObjectMeta, spec: GatewayClassSpec, status: Value) -> Self {
        let parameters = spec
            .parameters_ref
            .map(|named| Kind::ClassConfig.expect(&named.group, &named.kind).map(|()| Key::cluster(&named.name)));
        Self { metadata, controller_name: spec.controller_name, parameters, status }
    }
}

impl Gateway {
    pub(crate) fn new(metadata: ObjectMeta, spec: GatewaySpec, status: Value) -> Self {
        let key = Key::of(&metadata);
        let InfrastructureSpec { labels, annotations, parameters_ref } = spec.infrastructure.unwrap_or_default();
        let client_certificate = spec.tls.and_then(|tls| tls.backend?.client_certificate_ref);
        Self {
            class: Key::cluster(&spec.gateway_class_name),
            tunnel: TUNNEL_REF.reference(&metadata),
            listeners: Listener::list(&key, spec.listeners),
            listener_sets: spec.allowed_listeners.unwrap_or_default().namespaces(AllowedNamespaces::None),
            parameters: parameters_ref.map(|named| named.resolve_locally(Kind::GatewayConfig, &key)),
            labels: labels.unwrap_or_default(),
            annotations: annotations.unwrap_or_default(),
            client_certificate: client_certificate.map(|named| named.resolve(Kind::Secret, &key)),
            requests_addresses: spec.addresses.iter().flatten().any(|address| address.get("value").is_some()),
            key,
            metadata,
            status,
        }
    }

    /// The tunnel that the annotation names, whether or not it exists or may be used.
    pub fn named_tunnel(&self) -> Option<&Key> {
        self.tunnel.as_ref().ok()?.as_ref()
    }

    /// The id of the tunnel in its address, whoever wrote that.
    pub fn held_tunnel(&self) -> Option<&str> {
        self.status.pointer("/addresses/0/value")?.as_str()?.strip_suffix(TUNNEL_DOMAIN_SUFFIX)
    }

    /// The ids of the tunnels in all of its addresses. It has several while its hostnames move to the first.
    pub fn addressed_tunnels(&self) -> impl Iterator<Item = &str> {
        let addresses = self.status.get("addresses").and_then(Value::as_array).into_iter().flatten();
        addresses.filter_map(|address| address.get("value")?.as_str()?.strip_suffix(TUNNEL_DOMAIN_SUFFIX))
    }

    pub fn condition(&self, name: &str) -> Option<&Value> {
        self.status.get("conditions")?.as_array()?.iter().find(|found| found.get("type").is_some_and(|own| own == name))
    }

    /// How firmly its dedicated plane holds the tunnel in its address. None if it does not.
    pub(crate) fn hold(&self, tunnel_id: &str) -> Option<Hold> {
        self.parameters.as_ref().filter(|_| self.held_tunnel() == Some(tunnel_id))?;
        match self.condition(TUNNEL_CONFIRMED) {
            Some(found) => {
                let text = |field: &str| found.get(field).and_then(Value::as_str).unwrap_or_default();
                // Format 1 had the id only at the end of the message. The Gateway's first pass rewrites that.
                let is_of_format_1 = text("reason") == CONFIRMED_BY_TOKEN && text("message").ends_with(tunnel_id);
                (text("reason") == hold_reason(tunnel_id) || is_of_format_1).then_some(Hold::Confirmed)
            }
            // A status of ours without that condition has the address only if Cloudflare confirmed it.
            None if self.condition(CONFIG_STORED).is_some() => Some(Hold::Confirmed),
            None => Some(Hold::Inherited),
        }
    }

    /// The tunnel whose token its dedicated plane is known to have.
    pub fn confirmed_tunnel(&self) -> Option<&str> {
        self.held_tunnel().filter(|id| self.hold(id) == Some(Hold::Confirmed))
    }
}

impl ListenerSet {
    pub(crate) fn new(metadata: ObjectMeta, spec: ListenerSetSpec, status: Value) -> Self {
        let key = Key::of(&metadata);
        let gateway = spec.parent_ref.resolve(Kind::Gateway, &key).ok();
        Self { gateway, listeners: Listener::list(&key, spec.listeners), key, metadata, status }
    }
}
