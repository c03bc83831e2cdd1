//! The kinds of object that the rules read.

use std::fmt;

use kube::api::{ApiResource, GroupVersionKind};

pub use crate::api::{GATEWAY_GROUP, NETWORKING_GROUP};

pub const CFGATE_GROUP: &str = "cfgate.io";
pub(crate) const TUNNEL_GATEWAY_GROUP: &str = "cf.k8s.lex.la";

macro_rules! kinds {
    ($($kind:ident = $names:tt $(routes $protocol:ident)?;)*) => {
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum Kind {
            $($kind,)*
            /// Only ever referred to: no snapshot holds Secrets.
            Secret,
        }

        impl Kind {
            /// The kinds that a snapshot holds.
            pub const WATCHED: [Self; [$(Self::$kind),*].len()] = [$(Self::$kind),*];
            pub const ROUTES: [Self; [$($(RouteProtocol::$protocol,)?)*].len()] =
                [$($((Self::$kind, RouteProtocol::$protocol).0,)?)*];

            /// Group, version and name.
            fn names(self) -> (&'static str, &'static str, &'static str) {
                match self { $(Self::$kind => $names,)* Self::Secret => ("", "v1", "Secret") }
            }

            /// What a route of this kind carries. None if it is no route.
            pub fn route_protocol(self) -> Option<RouteProtocol> {
                match self { $($(Self::$kind => Some(RouteProtocol::$protocol),)?)* _ => None }
            }
        }
    };
}

// A new kind of route takes a line here and its conversion in `Object::from_parts`. If it carries something new, it also
// takes a `RouteProtocol`, and the compiler then lists each decision that depends on that.
kinds! {
    Tunnel = (CFGATE_GROUP, "v1alpha1", "CloudflareTunnel");
    Dns = (CFGATE_GROUP, "v1alpha1", "CloudflareDNS");
    AccessPolicy = (CFGATE_GROUP, "v1alpha1", "CloudflareAccessPolicy");
    AccessApplication = (CFGATE_GROUP, "v1alpha1", "CloudflareAccessApplication");
    ClassConfig = (TUNNEL_GATEWAY_GROUP, "v1alpha1", "GatewayClassConfig");
    GatewayConfig = (TUNNEL_GATEWAY_GROUP, "v1alpha1", "GatewayConfig");
    ExternalBackend = (TUNNEL_GATEWAY_GROUP, "v1alpha1", "ExternalBackend");
    GatewayClass = (GATEWAY_GROUP, "v1", "GatewayClass");
    Gateway = (GATEWAY_GROUP, "v1", "Gateway");
    ListenerSet = (GATEWAY_GROUP, "v1", "ListenerSet");
    HttpRoute = (GATEWAY_GROUP, "v1", "HTTPRoute") routes Http;
    GrpcRoute = (GATEWAY_GROUP, "v1", "GRPCRoute") routes Grpc;
    BackendTlsPolicy = (GATEWAY_GROUP, "v1", "BackendTLSPolicy");
    ReferenceGrant = (GATEWAY_GROUP, "v1", "ReferenceGrant");
    IngressClass = (NETWORKING_GROUP, "v1", "IngressClass");
    Ingress = (NETWORKING_GROUP, "v1", "Ingress") routes Http;
    TcpRoute = (GATEWAY_GROUP, "v1", "TCPRoute") routes Tcp;
    Namespace = ("", "v1", "Namespace");
    Service = ("", "v1", "Service");
    ServiceImport = ("multicluster.x-k8s.io", "v1alpha1", "ServiceImport");
    EndpointSlice = ("discovery.k8s.io", "v1", "EndpointSlice");
    ConfigMap = ("", "v1", "ConfigMap");
}

/// All that is left of a route's kind after its conversion, but for its name in references and messages.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum RouteProtocol {
    Http,
    Grpc,
    Tcp,
}

impl RouteProtocol {
    /// Whether cloudflared's own rules cannot serve it.
    pub(crate) fn needs_proxy(self) -> bool {
        match self {
            Self::Http | Self::Tcp => false,
            Self::Grpc => true,
        }
    }

    /// Whether it is a stream of bytes, which takes a whole hostname and which cloudflared hands to the backend itself.
    pub fn is_tcp(self) -> bool {
        self == Self::Tcp
    }

    /// Whether its calls need HTTP/2 to the backend and trailers on the way back, and pass Access unchecked.
    pub fn is_grpc(self) -> bool {
        match self {
            Self::Http | Self::Tcp => false,
            Self::Grpc => true,
        }
    }
}

impl Kind {
    /// The kind of snapshot object with this group and name, if it is one.
    pub fn from_group_kind(group: &str, name: &str) -> Option<Self> {
        Self::WATCHED.into_iter().find(|kind| kind.name() == name && kind.group() == group)
    }

    /// Passes if a reference with this group and kind means this kind. Otherwise gives the kind that it does mean.
    pub(crate) fn expect(self, group: &str, name: &str) -> Result<(), String> {
        match (group, name) {
            named if named == (self.group(), self.name()) => Ok(()),
            ("", _) => Err(name.to_owned()),
            _ => Err(format!("{name}.{group}")),
        }
    }

    pub fn name(self) -> &'static str {
        self.names().2
    }

    pub fn plural(self) -> String {
        format!("{self}{}", if self.name().ends_with('s') { "es" } else { "s" })
    }

    pub fn group(self) -> &'static str {
        self.names().0
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::ClassConfig | Self::GatewayClass | Self::IngressClass | Self::Namespace)
    }

    /// Whether flaregate defines the kind.
    pub fn is_custom(self) -> bool {
        matches!(self.group(), CFGATE_GROUP | TUNNEL_GATEWAY_GROUP)
    }

    /// Whether a cluster may lack the kind's CRD, and then simply has no such objects.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::ListenerSet | Self::GrpcRoute | Self::TcpRoute | Self::BackendTlsPolicy | Self::ServiceImport
        )
    }

    /// The versions that we can read, the best first. The later ones are what older releases of Gateway API serve.
    pub fn versions(self) -> impl Iterator<Item = &'static str> {
        let older = match self {
            Self::ReferenceGrant => Some("v1beta1"),
            Self::TcpRoute => Some("v1alpha2"),
            Self::BackendTlsPolicy => Some("v1alpha3"),
            _ => None,
        };
        [self.names().1].into_iter().chain(older)
    }

    /// None for a kind that is built into Kubernetes.
    pub fn crd_name(self) -> Option<String> {
        let has_crd = self.is_custom() || self.group() == GATEWAY_GROUP || self == Self::ServiceImport;
        has_crd.then(|| format!("{}.{}", self.resource().plural, self.group()))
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

    /// At its best version. A snapshot knows the one that its cluster serves.
    pub fn resource(self) -> ApiResource {
        self.resource_at(self.names().1)
    }

    pub(crate) fn resource_at(self, version: &str) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group(), version, self.name()))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use gateway_api::apis::standard::{backendtlspolicies, gatewayclasses, grpcroutes, listenersets, referencegrants};
    use kube::CustomResourceExt;

    use super::*;

    #[test]
    fn each_resource_is_the_one_that_its_crd_serves() {
        let upstream = [
            backendtlspolicies::BackendTlsPolicy::crd(),
            gatewayclasses::GatewayClass::crd(),
            grpcroutes::GrpcRoute::crd(),
            listenersets::ListenerSet::crd(),
            referencegrants::ReferenceGrant::crd(),
        ];
        for spec in crate::api::crds().into_iter().chain(upstream).map(|crd| crd.spec) {
            let resource = Kind::from_group_kind(&spec.group, &spec.names.kind).unwrap().resource();
            assert_eq!((&resource.plural, &resource.version), (&spec.names.plural, &spec.versions[0].name));
        }
    }
}
