//! Any object that a snapshot holds, and how it is decoded.

use std::cmp::Ordering;
use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::backend_tls::{BackendTlsPolicy, CaBundle};
use super::endpoints::EndpointSlice;
use super::gateway::{Gateway, GatewayClass, ListenerSet};
use super::ingress::{self, IngressClass};
use super::kind::{GATEWAY_GROUP, RouteProtocol};
use super::route::Route;
use super::service::Service;
use super::size::Size;
use crate::api::{
    CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel, ExternalBackend,
    GatewayClassConfig, GatewayConfig,
};
use crate::{Grant, Key, Kind};

/// The name under which the operator writes.
pub const FIELD_MANAGER: &str = "flaregate";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

macro_rules! objects {
    ($($variant:ident($type:ty) is $kind:ident,)*) => {
        #[derive(Clone, Debug)]
        pub enum Object {
            $($variant(Arc<$type>),)*
            /// Of any kind.
            Route(Arc<Route>),
            Namespace(Arc<ObjectMeta>),
        }

        impl Object {
            fn head(&self) -> (Kind, &ObjectMeta) {
                match self {
                    $(Self::$variant(object) => (Kind::$kind, &object.metadata),)*
                    Self::Route(route) => (route.kind, &route.metadata),
                    Self::Namespace(metadata) => (Kind::Namespace, metadata),
                }
            }

            /// Whether both are copies of one decoded object.
            pub(crate) fn is(&self, other: &Self) -> bool {
                std::ptr::eq(self.metadata(), other.metadata())
            }
        }
    };
}

objects! {
    Tunnel(CloudflareTunnel) is Tunnel,
    Dns(CloudflareDns) is Dns,
    AccessPolicy(CloudflareAccessPolicy) is AccessPolicy,
    AccessApplication(CloudflareAccessApplication) is AccessApplication,
    GatewayClass(GatewayClass) is GatewayClass,
    Gateway(Gateway) is Gateway,
    IngressClass(IngressClass) is IngressClass,
    Grant(Grant) is ReferenceGrant,
    Service(Service) is Service,
    // Its ports have the form of a Service's.
    ServiceImport(Service) is ServiceImport,
    ClassConfig(GatewayClassConfig) is ClassConfig,
    GatewayConfig(GatewayConfig) is GatewayConfig,
    ExternalBackend(ExternalBackend) is ExternalBackend,
    ListenerSet(ListenerSet) is ListenerSet,
    BackendTlsPolicy(BackendTlsPolicy) is BackendTlsPolicy,
    EndpointSlice(EndpointSlice) is EndpointSlice,
    ConfigMap(CaBundle) is ConfigMap,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct DecodeError {
    pub field: String,
    pub problem: String,
}

impl Object {
    /// Decodes a whole manifest.
    pub fn decode(kind: Kind, manifest: &Value) -> Result<Self, DecodeError> {
        Self::from_parts(kind, section::<Option<_>>(manifest, "metadata")?.unwrap_or_default(), manifest)
    }

    /// Decodes an object whose metadata is already parsed. `body` holds its other fields.
    pub fn from_parts(kind: Kind, mut metadata: ObjectMeta, body: &Value) -> Result<Self, DecodeError> {
        // These two are most of an object's size, and are not kept.
        let mut managers = metadata.managed_fields.take().into_iter().flatten();
        let has_our_status =
            managers.any(|it| it.manager.as_deref() == Some(FIELD_MANAGER) && it.subresource.is_some());
        metadata.annotations.take_if(|annotations| {
            annotations.remove(LAST_APPLIED);
            annotations.is_empty()
        });
        let status = body.get("status").unwrap_or(&Value::Null);
        let spec = body.get("spec").filter(|_| kind.is_custom() || kind.group() == GATEWAY_GROUP);
        if let Some((spec, fault)) = spec.and_then(|spec| Some((spec, Size::deserialize(spec).ok()?.fault("spec")?))) {
            let Some(protocol) = kind.route_protocol() else {
                return Err(DecodeError {
                    field: fault.field,
                    problem: format!("{}. Fix: {}", fault.problem, fault.fix),
                });
            };
            // Were it absent, the requests for a host that it protects could fall to a broader route.
            let outline = json!({"spec": {"parentRefs": spec.get("parentRefs"), "hostnames": spec.get("hostnames")}});
            let route = Route::new(kind, protocol, metadata, section(&outline, "spec")?, status);
            return Ok(Self::Route(Arc::new(route.without_rules(fault))));
        }
        macro_rules! custom {
            ($resource:ident) => {
                Arc::new($resource { metadata, spec: section(body, "spec")?, status: section(body, "status")? })
            };
        }
        macro_rules! converted {
            ($model:ident) => {
                Arc::new($model::new(metadata, section(body, "spec")?, status.clone()))
            };
        }
        let service =
            |metadata| Ok(Arc::new(Service::new(metadata, section::<Option<_>>(body, "spec")?.unwrap_or_default())));
        let route =
            |metadata, protocol| Ok(Arc::new(Route::new(kind, protocol, metadata, section(body, "spec")?, status)));
        Ok(match kind {
            Kind::Tunnel => Self::Tunnel(custom!(CloudflareTunnel)),
            Kind::Dns => Self::Dns(custom!(CloudflareDns)),
            Kind::AccessPolicy => Self::AccessPolicy(custom!(CloudflareAccessPolicy)),
            Kind::AccessApplication => Self::AccessApplication(custom!(CloudflareAccessApplication)),
            Kind::ClassConfig => Self::ClassConfig(custom!(GatewayClassConfig)),
            Kind::GatewayConfig => Self::GatewayConfig(custom!(GatewayConfig)),
            Kind::GatewayClass => Self::GatewayClass(converted!(GatewayClass)),
            Kind::Gateway => Self::Gateway(converted!(Gateway)),
            Kind::ListenerSet => Self::ListenerSet(converted!(ListenerSet)),
            Kind::BackendTlsPolicy => Self::BackendTlsPolicy(converted!(BackendTlsPolicy)),
            Kind::HttpRoute => Self::Route(route(metadata, RouteProtocol::Http)?),
            Kind::GrpcRoute => Self::Route(route(metadata, RouteProtocol::Grpc)?),
            Kind::TcpRoute => Self::Route(route(metadata, RouteProtocol::Tcp)?),
            Kind::ReferenceGrant => Self::Grant(Arc::new(Grant { metadata, spec: section(body, "spec")? })),
            Kind::IngressClass => Self::IngressClass(Arc::new(IngressClass::new(metadata, body))),
            Kind::Ingress => Self::Route(Arc::new(ingress::route(metadata, body, has_our_status))),
            Kind::Namespace => Self::Namespace(Arc::new(metadata)),
            Kind::Service => Self::Service(service(metadata)?),
            Kind::ServiceImport => Self::ServiceImport(service(metadata)?),
            Kind::ExternalBackend => {
                Self::ExternalBackend(Arc::new(ExternalBackend { metadata, spec: section(body, "spec")? }))
            }
            Kind::EndpointSlice => Self::EndpointSlice(Arc::new(EndpointSlice::new(
                metadata,
                section(body, "ports")?,
                // The API server does not keep an FQDN slice from naming a loopback address.
                section::<Option<_>>(body, "endpoints")?
                    .filter(|_| body.get("addressType").is_none_or(|kind| kind != "FQDN")),
            ))),
            Kind::ConfigMap => Self::ConfigMap(Arc::new(CaBundle::new(metadata, body))),
            Kind::Secret => {
                return Err(DecodeError { field: "kind".to_owned(), problem: "Secrets are never decoded".to_owned() });
            }
        })
    }

    pub fn kind(&self) -> Kind {
        self.head().0
    }

    pub fn metadata(&self) -> &ObjectMeta {
        self.head().1
    }

    pub(crate) fn as_route(&self) -> Option<&Arc<Route>> {
        if let Self::Route(route) = self { Some(route) } else { None }
    }

    pub fn key(&self) -> Key {
        self.as_route().map_or_else(|| Key::of(self.metadata()), |route| route.key.clone())
    }

    /// Whether a stored object still asks for what its earlier version did, so that only its status or bookkeeping moved.
    pub fn has_intent_of(&self, earlier: &Self) -> bool {
        let (now, before) = (self.metadata(), earlier.metadata());
        match (self, earlier) {
            // These kinds have no generation, or one that misses changes.
            (Self::Service(now), Self::Service(before)) | (Self::ServiceImport(now), Self::ServiceImport(before)) => {
                (&now.addressing, &now.ports, now.client_affinity)
                    == (&before.addressing, &before.ports, before.client_affinity)
            }
            (Self::EndpointSlice(now), Self::EndpointSlice(before)) => {
                (&now.service, &now.ports, &now.endpoints) == (&before.service, &before.ports, &before.endpoints)
            }
            (Self::ConfigMap(now), Self::ConfigMap(before)) => now.pem == before.pem,
            // A label can ask for a login, and does not raise the generation.
            (Self::Route(now), Self::Route(before)) if now.options != before.options => false,
            (Self::Namespace(_), _) => now.uid == before.uid && now.labels == before.labels,
            _ => {
                now.generation.is_some()
                    && (&now.uid, now.generation, &now.annotations, &now.deletion_timestamp)
                        == (&before.uid, before.generation, &before.annotations, &before.deletion_timestamp)
            }
        }
    }
}

/// For the kinds of which a cluster has many, and whose labels and annotations nothing reads.
pub(super) fn identity(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta { labels: None, annotations: None, owner_references: None, ..metadata }
}

/// Sorts the older object first, then by `namespace/name`. One that is not stored yet is the youngest.
pub fn by_seniority(a: &ObjectMeta, b: &ObjectMeta) -> Ordering {
    fn full_name(metadata: &ObjectMeta) -> impl Iterator<Item = u8> {
        let [namespace, name] = [&metadata.namespace, &metadata.name].map(|part| part.as_deref().unwrap_or_default());
        namespace.bytes().chain(*b"/").chain(name.bytes())
    }
    created(a).cmp(&created(b)).then_with(|| full_name(a).cmp(full_name(b)))
}

pub fn created(metadata: &ObjectMeta) -> jiff::Timestamp {
    metadata.creation_timestamp.as_ref().map_or(jiff::Timestamp::MAX, |time| time.0)
}

pub(super) fn section<T: DeserializeOwned>(body: &Value, name: &str) -> Result<T, DecodeError> {
    serde_path_to_error::deserialize(body.get(name).unwrap_or(&Value::Null)).map_err(|error| {
        let field = if error.path().iter().len() == 0 { name.to_owned() } else { format!("{name}.{}", error.path()) };
        DecodeError { field, problem: error.into_inner().to_string() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_routes_labels_only_one_that_asks_for_a_login_changes_its_intent() {
        let route = |label: &str| {
            let metadata = json!({"name": "web", "generation": 1, "labels": {label: "staff"}});
            Object::decode(Kind::HttpRoute, &json!({"metadata": metadata, "spec": {}})).unwrap()
        };
        assert!(route("team").has_intent_of(&route("app")));
        assert!(!route("cfgate.io/access-policies").has_intent_of(&route("app")));
    }
}
