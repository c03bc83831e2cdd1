//! The kinds of object that the rules read.

use std::fmt;

use gateway_api::apis::standard::{
    backendtlspolicies::BackendTlsPolicy, gatewayclasses::GatewayClass, gateways::Gateway, grpcroutes::GrpcRoute,
    httproutes::HttpRoute, listenersets::ListenerSet, referencegrants::ReferenceGrant,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, GroupVersionKind};

pub use crate::api::GATEWAY_GROUP;
use crate::api::{
    CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel, ExternalBackend,
    GatewayClassConfig, GatewayConfig,
};

pub const CFGATE_GROUP: &str = "cfgate.io";
pub const TUNNEL_GATEWAY_GROUP: &str = "cf.k8s.lex.la";
const MULTICLUSTER_GROUP: &str = "multicluster.x-k8s.io";

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Tunnel,
    Dns,
    AccessPolicy,
    AccessApplication,
    ClassConfig,
    GatewayConfig,
    ExternalBackend,
    GatewayClass,
    Gateway,
    ListenerSet,
    HttpRoute,
    GrpcRoute,
    BackendTlsPolicy,
    ReferenceGrant,
    Namespace,
    Service,
    ServiceImport,
    EndpointSlice,
    ConfigMap,
    /// Only ever referred to: no snapshot holds Secrets.
    Secret,
}

impl Kind {
    /// The kinds that a snapshot holds.
    pub const WATCHED: [Self; 19] = [
        Self::Tunnel,
        Self::Dns,
        Self::AccessPolicy,
        Self::AccessApplication,
        Self::ClassConfig,
        Self::GatewayConfig,
        Self::ExternalBackend,
        Self::GatewayClass,
        Self::Gateway,
        Self::ListenerSet,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::BackendTlsPolicy,
        Self::ReferenceGrant,
        Self::Namespace,
        Self::Service,
        Self::ServiceImport,
        Self::EndpointSlice,
        Self::ConfigMap,
    ];
    pub const ROUTES: [Self; 2] = [Self::HttpRoute, Self::GrpcRoute];

    /// The kind of snapshot object with this group and name, if it is one.
    pub fn from_group_kind(group: &str, name: &str) -> Option<Self> {
        Self::WATCHED.into_iter().find(|kind| kind.name() == name && kind.group() == group)
    }

    /// Passes if a reference with this group and kind means this kind. Otherwise gives the kind that it does mean.
    pub fn expect(self, group: &str, name: &str) -> Result<(), String> {
        match (group, name) {
            named if named == (self.group(), self.name()) => Ok(()),
            ("", _) => Err(name.to_owned()),
            _ => Err(format!("{name}.{group}")),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tunnel => "CloudflareTunnel",
            Self::Dns => "CloudflareDNS",
            Self::AccessPolicy => "CloudflareAccessPolicy",
            Self::AccessApplication => "CloudflareAccessApplication",
            Self::GatewayClass => "GatewayClass",
            Self::Gateway => "Gateway",
            Self::HttpRoute => "HTTPRoute",
            Self::ReferenceGrant => "ReferenceGrant",
            Self::Namespace => "Namespace",
            Self::Service => "Service",
            Self::ServiceImport => "ServiceImport",
            Self::Secret => "Secret",
            Self::ClassConfig => "GatewayClassConfig",
            Self::GatewayConfig => "GatewayConfig",
            Self::ExternalBackend => "ExternalBackend",
            Self::ListenerSet => "ListenerSet",
            Self::GrpcRoute => "GRPCRoute",
            Self::BackendTlsPolicy => "BackendTLSPolicy",
            Self::EndpointSlice => "EndpointSlice",
            Self::ConfigMap => "ConfigMap",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Tunnel | Self::Dns | Self::AccessPolicy | Self::AccessApplication => CFGATE_GROUP,
            Self::ClassConfig | Self::GatewayConfig | Self::ExternalBackend => TUNNEL_GATEWAY_GROUP,
            Self::GatewayClass
            | Self::Gateway
            | Self::ListenerSet
            | Self::HttpRoute
            | Self::GrpcRoute
            | Self::BackendTlsPolicy
            | Self::ReferenceGrant => GATEWAY_GROUP,
            Self::EndpointSlice => "discovery.k8s.io",
            Self::ServiceImport => MULTICLUSTER_GROUP,
            Self::Namespace | Self::Service | Self::ConfigMap | Self::Secret => "",
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::ClassConfig | Self::GatewayClass | Self::Namespace)
    }

    /// Whether flaregate defines the kind.
    pub fn is_custom(self) -> bool {
        matches!(self.group(), CFGATE_GROUP | TUNNEL_GATEWAY_GROUP)
    }

    /// Whether a cluster may lack the kind's CRD, and then simply has no such objects.
    pub fn is_optional(self) -> bool {
        self == Self::ServiceImport
    }

    /// Whether any rule reads the kind. The others only go into the proxy's table.
    pub fn is_read_by_rules(self) -> bool {
        !matches!(self, Self::EndpointSlice | Self::ConfigMap | Self::Secret)
    }

    /// The finalizer that holds an object of this kind until Cloudflare is cleaned up.
    pub fn finalizer(self) -> Option<&'static str> {
        match self {
            Self::Tunnel => Some("cfgate.io/tunnel-cleanup"),
            Self::Dns => Some("cfgate.io/dns-cleanup"),
            Self::AccessPolicy => Some("cfgate.io/access-policy-cleanup"),
            Self::AccessApplication => Some("cfgate.io/access-application-cleanup"),
            _ => None,
        }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Tunnel => ApiResource::erase::<CloudflareTunnel>(&()),
            Self::Dns => ApiResource::erase::<CloudflareDns>(&()),
            Self::AccessPolicy => ApiResource::erase::<CloudflareAccessPolicy>(&()),
            Self::AccessApplication => ApiResource::erase::<CloudflareAccessApplication>(&()),
            Self::GatewayClass => ApiResource::erase::<GatewayClass>(&()),
            Self::Gateway => ApiResource::erase::<Gateway>(&()),
            Self::HttpRoute => ApiResource::erase::<HttpRoute>(&()),
            Self::ReferenceGrant => ApiResource::erase::<ReferenceGrant>(&()),
            Self::Namespace => ApiResource::erase::<Namespace>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::ServiceImport => ApiResource::from_gvk(&GroupVersionKind::gvk(self.group(), "v1alpha1", self.name())),
            Self::ClassConfig => ApiResource::erase::<GatewayClassConfig>(&()),
            Self::GatewayConfig => ApiResource::erase::<GatewayConfig>(&()),
            Self::ExternalBackend => ApiResource::erase::<ExternalBackend>(&()),
            Self::ListenerSet => ApiResource::erase::<ListenerSet>(&()),
            Self::GrpcRoute => ApiResource::erase::<GrpcRoute>(&()),
            Self::BackendTlsPolicy => ApiResource::erase::<BackendTlsPolicy>(&()),
            Self::EndpointSlice => ApiResource::erase::<EndpointSlice>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
