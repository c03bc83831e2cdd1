//! How the proxy reaches a backend: its address, its protocol and its TLS.

use std::net::SocketAddr;

use axum::http::uri::PathAndQuery;

use super::backend::{Resolved, dialled_port, resolve, service_host};
use super::backend_tls::{policy_for, tls_of};
use super::{Reason, Rejection};
use crate::api::{CloudflareTunnel, ExternalBackendSpec, ExternalScheme, given};
use crate::finding::quoted;
use crate::model::backend_tls::BackendTlsPolicy;
use crate::model::destination::Destination;
use crate::model::endpoints;
use crate::model::origin::{Origin, OriginRequest};
use crate::model::route::{BackendRef, Route};
use crate::model::service::{Port, Service};
use crate::proxy::{Protocol, Roots, Tls, Upstream};
use crate::{Finding, Key, Kind, Rule, Snapshot};

/// Where the Multi-Cluster Services API puts the names of ServiceImports.
const CLUSTER_SET_DOMAIN: &str = "clusterset.local";

/// A backendRef that the proxy can follow.
pub struct ProxyBackend<'a> {
    pub(super) upstream: Upstream,
    pub policy: Option<&'a BackendTlsPolicy>,
    /// The Service, if its port is marked as gRPC.
    pub grpc_service: Option<&'a Key>,
    endpoints_of: Option<(&'a Key, &'a Service, &'a Port)>,
}

impl<'a> ProxyBackend<'a> {
    /// `tunnel` lends its origin defaults.
    pub fn of(
        route: &Route,
        backend: &'a BackendRef,
        tunnel: Option<&CloudflareTunnel>,
        snapshot: &'a Snapshot,
    ) -> Result<Self, Rejection> {
        let Origin { https, request, .. } = route.options.origin.clone().unwrap_or_default();
        let origin = Origin {
            tcp: None,
            https,
            request: request.or(&tunnel.map(|tunnel| OriginRequest::defaults_of(&tunnel.spec)).unwrap_or_default()),
        };
        let blame = |kind: Kind, key: &Key, fault: Finding| {
            let problem = format!("{kind} {key} cannot be used ({}: {})", fault.field, fault.problem);
            Reason::UnsupportedValue.because(Finding { field: backend.field.clone(), problem, ..fault }.dependent())
        };
        let restricted = !snapshot.settings().local;

        let resolved = resolve(route, backend, snapshot)?;
        let (is_import, is_alias) =
            (matches!(resolved, Resolved::Import(..)), matches!(resolved, Resolved::ExternalName { .. }));
        let (key, port, address, endpoints_of) = match resolved {
            Resolved::External(key, external) => {
                let spec = &external.spec;
                let (host, port) =
                    external_address(spec, snapshot).map_err(|fault| blame(Kind::ExternalBackend, key, fault))?;
                // Its scheme is explicit, and a tunnel's defaults are meant for Services, so neither weakens its TLS.
                let own = route.options.origin.clone().unwrap_or_default().request;
                let origin = Origin { https: spec.scheme == ExternalScheme::Https, tcp: None, request: own };
                let base = given(&spec.path).map(str::to_owned);
                let mut upstream = Upstream { host, port, restricted, base, ..origin_settings(&origin) };
                if route.protocol.is_grpc() {
                    upstream.protocol = Protocol::Http2;
                }
                return Ok(Self { upstream, policy: None, grpc_service: None, endpoints_of: None });
            }
            Resolved::ExternalName { key, destination, number, port } => {
                check_destination(&destination, "spec.externalName", snapshot)
                    .map_err(|fault| blame(Kind::Service, key, fault))?;
                (key, port, (destination.host(), number), None)
            }
            Resolved::Import(key, port) => {
                let host = format!("{}.{}.svc.{CLUSTER_SET_DOMAIN}", key.name, key.namespace);
                (key, Some(port), (host, port.number.try_into().unwrap_or_default()), None)
            }
            Resolved::Service(key, service, port) => {
                let of_pods = || snapshot.slices_of(key).filter_map(|slice| slice.port_named(&port.name)).min();
                let number = dialled_port(service, port).ok().or_else(|| of_pods().map(i32::from));
                let number = number.unwrap_or(port.number).try_into().unwrap_or_default();
                (key, Some(port), (service_host(key, snapshot), number), Some((key, service, port)))
            }
        };

        let policy = policy_for(key, port.map_or("", |port| &port.name), snapshot).filter(|_| !is_import);
        if port.is_some_and(|port| port.tls) && policy.is_none() && !origin.https {
            let problem = format!("the appProtocol of Service {key} asks for TLS, and nothing says how to verify it");
            let finding =
                Finding::new(Rule::BackendPort, &backend.field, problem, "give the Service a BackendTLSPolicy");
            return Err(Reason::UnsupportedProtocol.because(finding));
        }
        let settings = origin_settings(&origin);
        let protocol = if route.protocol.is_grpc() || port.is_some_and(|port| port.grpc) {
            Protocol::Http2
        } else if policy.is_some() {
            Protocol::Negotiated
        } else if port.is_some_and(|port| port.h2c) && !origin.https {
            Protocol::Http2
        } else {
            settings.protocol
        };
        let (host, number) = address;
        Ok(Self {
            upstream: Upstream {
                host,
                port: number,
                restricted: restricted && is_alias,
                remote: restricted && is_import,
                client_affinity: endpoints_of.is_some_and(|(_, service, _)| service.client_affinity),
                protocol,
                ..settings
            },
            policy,
            grpc_service: port.filter(|port| port.grpc).map(|_| key),
            endpoints_of,
        })
    }

    /// None if a BackendTLSPolicy governs it and cannot be applied.
    pub(super) fn upstream(&self, client_certificate: Option<usize>, snapshot: &Snapshot) -> Option<Upstream> {
        let Some(policy) = self.policy else { return Some(self.upstream.clone()) };
        Some(Upstream { tls: Some(Tls { client_certificate, ..tls_of(policy, snapshot)? }), ..self.upstream.clone() })
    }

    /// None if the backend is dialled by name. Local files seldom hold EndpointSlices, so there a Service may be too.
    pub(super) fn endpoints(&self, snapshot: &Snapshot) -> Option<Vec<SocketAddr>> {
        let (key, service, port) = self.endpoints_of?;
        let all: Vec<_> = snapshot.slices_of(key).flat_map(|slice| slice.at(&port.name)).collect();
        (!all.is_empty() || !snapshot.settings().local).then(|| endpoints::serving(&all, service.prefers_ipv6))
    }
}

/// What cloudflared would do with these settings, for the proxy to do in its place.
pub(super) fn origin_settings(Origin { https, request, .. }: &Origin) -> Upstream {
    let roots = match (request.no_tls_verify, request.ca_pool) {
        (Some(true), _) => Roots::Unverified,
        (_, Some(_)) => Roots::OriginPool,
        _ => Roots::System,
    };
    Upstream {
        protocol: match (https, request.http2_origin, request.h2c_origin) {
            (true, Some(true), _) => Protocol::Negotiated,
            (false, _, Some(true)) => Protocol::Http2,
            _ => Protocol::Http1,
        },
        tls: https.then(|| Tls { server_name: request.origin_server_name.clone(), roots, ..Tls::default() }),
        connect_timeout_ms: request.connect_timeout.map(|seconds| seconds.saturating_mul(1000)),
        host_header: request.http_host_header.clone(),
        ..Upstream::default()
    }
}

/// The host and port of an ExternalBackend that is well formed and within bounds.
pub(crate) fn external_address(spec: &ExternalBackendSpec, snapshot: &Snapshot) -> Result<(String, u16), Finding> {
    let malformed = |field: &str, problem: String, fix: &str| Finding::new(Rule::ExternalBackend, field, problem, fix);
    let destination = Destination::parse(&spec.host).ok_or_else(|| {
        let fix = "write a DNS name or an address, without a port, and an IPv6 address in brackets";
        malformed("spec.host", format!("{} is no host", quoted(&spec.host)), fix)
    })?;
    let port = u16::try_from(spec.port).ok().filter(|port| *port > 0);
    let port = port.ok_or_else(|| malformed("spec.port", format!("{} is no port", spec.port), "use 1 to 65535"))?;
    // The path is not repeated: its query may hold a token.
    if given(&spec.path)
        .is_some_and(|path| !path.starts_with('/') || path.contains('#') || path.parse::<PathAndQuery>().is_err())
    {
        let fix = "start it with \"/\", and percent-encode spaces and \"#\"";
        return Err(malformed("spec.path", "it is no path that a URL can hold".to_owned(), fix));
    }
    check_destination(&destination, "spec.host", snapshot)?;
    Ok((destination.host(), port))
}

fn check_destination(destination: &Destination, field: &str, snapshot: &Snapshot) -> Result<(), Finding> {
    let settings = snapshot.settings();
    let objection = destination.objection(&settings.cluster_domain, &settings.allowed_destinations);
    objection.filter(|_| !settings.local).map_or(Ok(()), |(why, fix)| {
        Err(Finding::new(Rule::Destination, field, format!("{} {why}", destination.host()), fix))
    })
}
