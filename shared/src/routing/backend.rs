//! What a backendRef leads to, and the address that a connector dials for a rule.

use std::net::SocketAddr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Reason, Rejection};
use crate::api::ExternalBackend;
use crate::finding::quoted;
use crate::model::destination::Destination;
use crate::model::endpoints::Health;
use crate::model::route::{BackendRef, Route, RouteRule, beyond_cloudflared};
use crate::model::service::{Addressing, Port, Service};
use crate::{Finding, Key, Kind, Reference, Rule, Snapshot};

const DEFAULT_PORT: i64 = 80;

#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub service: Key,
    /// `host:port`.
    pub address: String,
    /// The port is marked as gRPC, which Access does not check.
    pub grpc: bool,
}

/// A backendRef that is allowed, and whose object exists.
pub(super) enum Resolved<'a> {
    Service(&'a Key, &'a Service, &'a Port),
    Import(&'a Key, &'a Port),
    ExternalName { key: &'a Key, destination: Destination, number: u16, port: Option<&'a Port> },
    External(&'a Key, &'a ExternalBackend),
}

/// The backend that takes a rule's traffic without the proxy, if there is one that can, and every fault in the rule's
/// references.
pub fn rule_backend(
    route: &Route,
    (index, rule): (usize, &RouteRule),
    snapshot: &Snapshot,
) -> (Option<Backend>, Vec<Rejection>) {
    let mut faults = Vec::new();
    let mut weighted = Vec::new();
    for reference in &rule.backends {
        let backend = dial(route, reference, snapshot).map_err(|fault| faults.push(fault)).ok();
        if reference.weight > 0 {
            weighted.push(backend);
        }
    }
    if weighted.len() > 1 && route.protocol.is_tcp() {
        let (field, problem) = (format!("spec.rules[{index}].backendRefs"), "a tunnel cannot split TCP by weight");
        let finding = Finding::new(Rule::RouteValue, field, problem, "keep one backend, or give the others weight: 0");
        faults.insert(0, Reason::UnsupportedValue.because(finding));
        return (None, faults);
    }
    if weighted.len() > 1 {
        let feature = format!("split traffic by weight between {} backends", weighted.len());
        let finding = Finding {
            fix: "set spec.proxy.enabled: true on the CloudflareTunnel, keep one backend, or give the others weight: 0"
                .to_owned(),
            ..beyond_cloudflared(format!("spec.rules[{index}].backendRefs"), &feature).about("weights")
        };
        faults.insert(0, Reason::UnsupportedValue.because(finding));
        return (None, faults);
    }
    (weighted.pop().flatten(), faults)
}

fn dial(route: &Route, backend: &BackendRef, snapshot: &Snapshot) -> Result<Backend, Rejection> {
    let needs_proxy = |kind: Kind| {
        let feature = format!("reach {} {kind}", if kind == Kind::ExternalBackend { "an" } else { "a" });
        Reason::InvalidKind.because(beyond_cloudflared(backend.field.clone(), &feature).dependent())
    };
    if let Ok((kind @ (Kind::ExternalBackend | Kind::ServiceImport), _)) = backend.target {
        return Err(needs_proxy(kind));
    }
    let (key, address, port) = match resolve(route, backend, snapshot)? {
        Resolved::External(..) => return Err(needs_proxy(Kind::ExternalBackend)),
        Resolved::Import(..) => return Err(needs_proxy(Kind::ServiceImport)),
        Resolved::ExternalName { key, destination, number, port } => {
            (key, format!("{}:{number}", destination.host()), port)
        }
        Resolved::Service(key, service, port) => {
            let number = dialled_port(service, port).map_err(|name| {
                let problem = format!("Service {key} is headless, so nothing resolves its targetPort {}", quoted(name));
                let fix = "give targetPort as a number, or give the Service a cluster IP";
                Reason::UnsupportedValue.because(Finding::new(Rule::BackendPort, &backend.field, problem, fix))
            })?;
            (key, format!("{}:{number}", service_host(key, snapshot)), Some(port))
        }
    };
    // TCP reaches Cloudflare inside a WebSocket, which Access checks whatever it carries.
    let grpc = !route.protocol.is_tcp() && port.is_some_and(|port| port.grpc);
    Ok(Backend { service: key.clone(), address, grpc })
}

/// The endpoints behind a backendRef. None if it is reached by a name, as all but an ordinary Service are.
pub fn endpoints_behind(
    route: &Route,
    backend: &BackendRef,
    snapshot: &Snapshot,
) -> Result<Option<Vec<(SocketAddr, Health)>>, Rejection> {
    let Resolved::Service(key, _, port) = resolve(route, backend, snapshot)? else { return Ok(None) };
    Ok(Some(snapshot.slices_of(key).flat_map(|slice| slice.at(&port.name)).collect()))
}

pub(super) fn service_host(key: &Key, snapshot: &Snapshot) -> String {
    format!("{}.{}.svc.{}", key.name, key.namespace, snapshot.settings().cluster_domain)
}

/// The port to dial at the Service's name, or the name of a target port that only its endpoints can resolve.
pub(super) fn dialled_port<'a>(service: &Service, port: &'a Port) -> Result<i32, &'a str> {
    match (&service.addressing, &port.target) {
        (Addressing::Headless, IntOrString::Int(target)) => Ok(*target),
        (Addressing::Headless, IntOrString::String(name)) => Err(name),
        _ => Ok(port.number),
    }
}

pub(super) fn resolve<'a>(
    route: &Route,
    backend: &'a BackendRef,
    snapshot: &'a Snapshot,
) -> Result<Resolved<'a>, Rejection> {
    let unknown = |kind: &str| {
        let problem = format!("a tunnel cannot forward to the kind {}", quoted(kind));
        let fix = match route.kind {
            Kind::Ingress => "name a Service under service, in place of resource",
            _ => "name a Service, and leave group empty",
        };
        Reason::InvalidKind.because(Finding::new(Rule::BackendKind, &backend.field, problem, fix))
    };
    let (kind, key) = backend.target.as_ref().map_err(|kind| unknown(kind))?;
    if !snapshot.settings().serves(*kind) {
        return Err(unknown(kind.name()));
    }
    let reference = Reference::new(&backend.field, (route.kind, &route.key), (*kind, key));
    reference.authorize(snapshot).map_err(|finding| {
        if finding.grant.is_some() { Reason::RefNotPermitted } else { Reason::BackendNotFound }.because(finding)
    })?;
    let missing = || Reason::BackendNotFound.because(reference.not_found());
    match kind {
        Kind::ExternalBackend => Ok(Resolved::External(key, snapshot.external_backend(key).ok_or_else(missing)?)),
        Kind::ServiceImport => {
            let import = snapshot.service_import(key).ok_or_else(missing)?;
            Ok(Resolved::Import(key, tcp_port(backend, (*kind, key), import)?))
        }
        _ => service_port(backend, key, snapshot.service(key).ok_or_else(missing)?, snapshot),
    }
}

fn service_port<'a>(
    backend: &BackendRef,
    key: &'a Key,
    service: &'a Service,
    snapshot: &Snapshot,
) -> Result<Resolved<'a>, Rejection> {
    let fault = |reason: Reason, rule: Rule, problem: String, fix: &str| {
        reason.because(Finding::new(rule, &backend.field, format!("Service {key} {problem}"), fix).dependent())
    };
    if let Addressing::ExternalName(name) = &service.addressing {
        let number = port_number(backend, (Kind::Service, key), service)?;
        let port = service.ports.iter().find(|port| i64::from(port.number) == number);
        if !snapshot.settings().allow_external_name_services {
            let problem = "is an ExternalName, which could aim the tunnel at any address".to_owned();
            let fix = "use another Service, or have an administrator set the chart value \
                       controller.allowExternalNameServices (--allow-external-name-services)";
            return Err(fault(Reason::UnsupportedValue, Rule::ExternalNameService, problem, fix));
        }
        let (destination, number) = Destination::parse(name).zip(u16::try_from(number).ok()).ok_or_else(|| {
            let problem = format!("leads to {} port {number}, which is no address", quoted(name));
            fault(Reason::UnsupportedValue, Rule::BackendPort, problem, "correct externalName or the port")
        })?;
        return Ok(Resolved::ExternalName { key, destination, number, port });
    }

    Ok(Resolved::Service(key, service, tcp_port(backend, (Kind::Service, key), service)?))
}

fn port_number(backend: &BackendRef, (kind, key): (Kind, &Key), service: &Service) -> Result<i64, Rejection> {
    let Some(name) = backend.port_name.as_deref() else { return Ok(backend.port.unwrap_or(DEFAULT_PORT)) };
    let named = service.ports.iter().find(|port| port.name == name && port.tcp);
    named.map(|port| port.number.into()).ok_or_else(|| {
        let problem = format!("{kind} {key} has no TCP port named {}", quoted(name));
        let fix = format!("name one of the {kind}'s TCP ports");
        Reason::BackendNotFound.because(Finding::new(Rule::BackendPort, &backend.field, problem, fix).dependent())
    })
}

fn tcp_port<'a>(backend: &BackendRef, (kind, key): (Kind, &Key), service: &'a Service) -> Result<&'a Port, Rejection> {
    let number = port_number(backend, (kind, key), service)?;
    let numbered = || service.ports.iter().filter(|port| i64::from(port.number) == number);
    numbered().find(|port| port.tcp).ok_or_else(|| {
        let (reason, problem) = match numbered().next() {
            Some(_) => (Reason::UnsupportedProtocol, format!("{kind} {key} does not serve port {number} over TCP")),
            None => (Reason::BackendNotFound, format!("{kind} {key} has no port {number}")),
        };
        let fix = format!("name one of the {kind}'s TCP ports");
        reason.because(Finding::new(Rule::BackendPort, &backend.field, problem, fix).dependent())
    })
}
