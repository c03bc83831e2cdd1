//! The kinds of object that the rules read.

use std::fmt;

use gateway_api::apis::standard::{
    gatewayclasses::GatewayClass, gateways::Gateway, httproutes::HttpRoute, referencegrants::ReferenceGrant,
};
use k8s_openapi::api::core::v1::{Namespace, Secret, Service};
use kube::api::ApiResource;

use crate::api::{CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel};

pub const CFGATE_GROUP: &str = "cfgate.io";
pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Tunnel,
    Dns,
    AccessPolicy,
    AccessApplication,
    GatewayClass,
    Gateway,
    HttpRoute,
    ReferenceGrant,
    Namespace,
    Service,
    /// Only ever referred to: no snapshot holds Secrets.
    Secret,
}

impl Kind {
    /// The kinds that a snapshot holds.
    pub const WATCHED: [Self; 10] = [
        Self::Tunnel,
        Self::Dns,
        Self::AccessPolicy,
        Self::AccessApplication,
        Self::GatewayClass,
        Self::Gateway,
        Self::HttpRoute,
        Self::ReferenceGrant,
        Self::Namespace,
        Self::Service,
    ];

    /// The kind of snapshot object with this group and name, if it is one.
    pub fn from_group_kind(group: &str, name: &str) -> Option<Self> {
        Self::WATCHED.into_iter().find(|kind| kind.name() == name && kind.group() == group)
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
            Self::Secret => "Secret",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Tunnel | Self::Dns | Self::AccessPolicy | Self::AccessApplication => CFGATE_GROUP,
            Self::GatewayClass | Self::Gateway | Self::HttpRoute | Self::ReferenceGrant => GATEWAY_GROUP,
            Self::Namespace | Self::Service | Self::Secret => "",
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::GatewayClass | Self::Namespace)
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
            Self::Secret => ApiResource::erase::<Secret>(&()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
