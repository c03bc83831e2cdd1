//! Listeners, whether a Gateway or a ListenerSet holds them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::kind::{GATEWAY_GROUP, RouteProtocol};
use super::route::parse_hostname;
use crate::{Finding, Hostname, Key, Kind};

#[derive(Debug)]
pub struct Listener {
    pub name: String,
    pub port: i64,
    pub protocol: String,
    pub hostname: Result<Option<Hostname>, Finding>,
    pub namespaces: AllowedNamespaces,
    /// The Secrets of `tls.certificateRefs`, or the kinds that were named in their place. The edge terminates TLS, so
    /// they only show in the status.
    pub certificates: Vec<Result<Key, String>>,
    /// The entries of `allowedRoutes.kinds`, or the names of those that are no route kind of ours.
    kinds: Vec<Result<Kind, String>>,
}

#[derive(Debug)]
pub enum AllowedNamespaces {
    Same,
    All,
    Selected(Selector),
    /// The selector is missing or invalid, or `from` is `None` or unknown to us.
    None,
}

/// Why a request could not be given to just one of two listeners.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Conflict {
    Protocol,
    Hostname,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListenerSpec {
    name: String,
    port: i64,
    protocol: String,
    hostname: Option<String>,
    allowed_routes: Option<AllowedSpec>,
    tls: Option<TlsSpec>,
}

#[derive(Default, Deserialize)]
pub(super) struct AllowedSpec {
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TlsSpec {
    certificate_refs: Option<Vec<ObjectRef>>,
}

/// A reference whose group and kind have a default.
#[derive(Deserialize)]
pub(super) struct ObjectRef {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    #[serde(rename = "sectionName")]
    pub section_name: Option<String>,
}

impl ObjectRef {
    /// The object, if it is of the `expected` kind, or else the kind that was named.
    pub(super) fn resolve(&self, expected: Kind, from: &Key) -> Result<Key, String> {
        let (group, kind) = (self.group.as_deref(), self.kind.as_deref());
        expected.expect(group.unwrap_or(expected.group()), kind.unwrap_or(expected.name()))?;
        Ok(from.resolve(self.namespace.as_deref(), &self.name))
    }

    /// The same, for a reference that cannot leave its namespace.
    pub(super) fn resolve_locally(&self, expected: Kind, from: &Key) -> Result<Key, String> {
        self.resolve(expected, from).map(|key| from.resolve(None, &key.name))
    }
}

impl Listener {
    pub(super) fn list(owner: &Key, specs: Option<Vec<ListenerSpec>>) -> Vec<Self> {
        specs.into_iter().flatten().enumerate().map(|(index, spec)| Self::new(owner, index, spec)).collect()
    }

    fn new(owner: &Key, index: usize, spec: ListenerSpec) -> Self {
        let mut allowed = spec.allowed_routes.unwrap_or_default();
        let kinds = allowed.kinds.take().into_iter().flatten().map(|entry| {
            let known = Kind::from_group_kind(entry.group.as_deref().unwrap_or(GATEWAY_GROUP), &entry.kind);
            known.filter(|kind| Kind::ROUTES.contains(kind)).ok_or(entry.kind)
        });
        let hostname = spec.hostname.filter(|name| !name.is_empty());
        let certificates = spec.tls.and_then(|tls| tls.certificate_refs).unwrap_or_default();
        Self {
            name: spec.name,
            port: spec.port,
            protocol: spec.protocol,
            hostname: hostname
                .map(|name| parse_hostname(&name, || format!("spec.listeners[{index}].hostname")))
                .transpose(),
            certificates: certificates.iter().map(|entry| entry.resolve(Kind::Secret, owner)).collect(),
            kinds: kinds.collect(),
            namespaces: allowed.namespaces(AllowedNamespaces::Same),
        }
    }

    pub(crate) fn speaks_http(&self) -> bool {
        matches!(self.protocol.as_str(), "HTTP" | "HTTPS")
    }

    pub(crate) fn speaks_tcp(&self) -> bool {
        self.protocol == "TCP"
    }

    pub fn takes(&self, kind: Kind) -> bool {
        let carries = kind.route_protocol().is_some_and(|protocol| match protocol {
            RouteProtocol::Http | RouteProtocol::Grpc => self.speaks_http(),
            RouteProtocol::Tcp => self.speaks_tcp(),
        });
        let is_http_route = kind == Kind::Ingress && self.lists(Kind::HttpRoute);
        carries && (self.kinds.is_empty() || self.lists(kind) || is_http_route)
    }

    /// Whether `allowedRoutes.kinds` names the kind.
    pub fn lists(&self, kind: Kind) -> bool {
        self.kinds.contains(&Ok(kind))
    }

    /// The entries of `allowedRoutes.kinds` that are not among the `served` ones.
    pub fn unsupported_kinds(&self, served: &[Kind]) -> Vec<&str> {
        let unsupported = self.kinds.iter().filter_map(|entry| match entry {
            Ok(kind) => (!served.contains(kind)).then(|| kind.name()),
            Err(name) => Some(name.as_str()),
        });
        unsupported.collect()
    }

    /// None if it has none, or an invalid one.
    pub(crate) fn valid_hostname(&self) -> Option<&Hostname> {
        self.hostname.as_ref().ok()?.as_ref()
    }

    /// The names that it takes requests for. None if its hostname is invalid.
    pub fn scope(&self) -> Option<Hostname> {
        Some(self.hostname.clone().ok()?.unwrap_or_else(Hostname::any))
    }

    /// A listener whose protocol is not served takes nothing from one that is.
    pub(crate) fn conflict_with(&self, other: &Self) -> Option<Conflict> {
        if self.port != other.port || !other.speaks_http() {
            None
        } else if self.protocol != other.protocol {
            Some(Conflict::Protocol)
        } else {
            (self.hostname == other.hostname).then_some(Conflict::Hostname)
        }
    }
}

impl AllowedSpec {
    pub(super) fn namespaces(self, omitted: AllowedNamespaces) -> AllowedNamespaces {
        let NamespacesSpec { from, selector } = self.namespaces.unwrap_or_default();
        match (from.as_deref(), selector.map(Selector::try_from)) {
            (None, _) => omitted,
            (Some("Same"), _) => AllowedNamespaces::Same,
            (Some("All"), _) => AllowedNamespaces::All,
            (Some("Selector"), Some(Ok(selector))) => AllowedNamespaces::Selected(selector),
            _ => AllowedNamespaces::None,
        }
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

impl Conflict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Protocol => "ProtocolConflict",
            Self::Hostname => "HostnameConflict",
        }
    }
}
