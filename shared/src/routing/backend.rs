//! The address that a connector dials for a rule.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Reason, Rejection};
use crate::finding::quoted;
use crate::model::route::{BackendRef, Route, RouteRule, beyond_cloudflared};
use crate::model::service::{Addressing, Service};
use crate::{Finding, Hostname, Key, Kind, Reference, Rule, Snapshot};

const DEFAULT_PORT: i64 = 80;

#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub service: Key,
    /// `host:port`.
    pub address: String,
    /// The port is marked as gRPC, which Access does not check.
    pub grpc: bool,
}

/// The backend that takes a rule's traffic, if there is one that can, and every fault in the rule's references.
pub fn rule_backend(
    route: &Route,
    (index, rule): (usize, &RouteRule),
    snapshot: &Snapshot,
) -> (Option<Backend>, Vec<Rejection>) {
    let mut faults = Vec::new();
    let mut weighted = Vec::new();
    for (position, reference) in rule.backends.iter().enumerate() {
        let field = format!("spec.rules[{index}].backendRefs[{position}]");
        let backend = resolve(route, reference, field, snapshot).map_err(|fault| faults.push(fault)).ok();
        if reference.weight > 0 {
            weighted.push(backend);
        }
    }
    if weighted.len() > 1 {
        let feature = format!("split traffic by weight between {} backends", weighted.len());
        let finding = Finding {
            fix: "keep one backend, or give the others weight: 0".to_owned(),
            ..beyond_cloudflared(format!("spec.rules[{index}].backendRefs"), &feature)
        };
        faults.insert(0, Reason::UnsupportedValue.because(finding));
        return (None, faults);
    }
    (weighted.pop().flatten(), faults)
}

fn resolve(route: &Route, backend: &BackendRef, field: String, snapshot: &Snapshot) -> Result<Backend, Rejection> {
    let key = backend.service.as_ref().map_err(|kind| {
        let problem = format!("a tunnel cannot forward to the kind {}", quoted(kind));
        let fix = "name a Service, and leave group empty";
        Reason::InvalidKind.because(Finding::new(Rule::BackendKind, &field, problem, fix))
    })?;
    let reference = Reference::new(field, (Kind::HttpRoute, &route.key), (Kind::Service, key));
    reference.authorize(snapshot).map_err(|finding| {
        if finding.grant.is_some() { Reason::RefNotPermitted } else { Reason::BackendNotFound }.because(finding)
    })?;
    let service = snapshot.service(key).ok_or_else(|| Reason::BackendNotFound.because(reference.not_found()))?;
    dial(&reference, service, backend.port.unwrap_or(DEFAULT_PORT), snapshot)
}

fn dial(reference: &Reference, service: &Service, number: i64, snapshot: &Snapshot) -> Result<Backend, Rejection> {
    let key = &reference.target;
    let fault = |reason: Reason, rule: Rule, problem: String, fix: &str| {
        reason.because(Finding::new(rule, &reference.field, format!("Service {key} {problem}"), fix))
    };
    let numbered = || service.ports.iter().filter(|port| i64::from(port.number) == number);
    let backend = |address: String| Backend { service: key.clone(), address, grpc: numbered().any(|port| port.grpc) };

    if let Addressing::ExternalName(name) = &service.addressing {
        if !snapshot.settings().allow_external_name_services {
            let problem = "is an ExternalName, which could aim the tunnel at any address".to_owned();
            let fix = "use another Service, or have an administrator set --allow-external-name-services";
            return Err(fault(Reason::UnsupportedValue, Rule::ExternalNameService, problem, fix));
        }
        let address = name.parse::<std::net::Ipv4Addr>().map(|address| address.to_string());
        let host = address.or_else(|_| Hostname::exact(name).map(|name| name.to_string())).ok();
        return host.zip(u16::try_from(number).ok()).map(|(host, port)| backend(format!("{host}:{port}"))).ok_or_else(
            || {
                let problem = format!("leads to {} port {number}, which is no address", quoted(name));
                fault(Reason::UnsupportedValue, Rule::BackendPort, problem, "correct externalName or the port")
            },
        );
    }

    let Some(port) = numbered().find(|port| port.tcp) else {
        let (reason, problem) = match numbered().next() {
            Some(_) => (Reason::UnsupportedProtocol, format!("does not serve port {number} over TCP")),
            None => (Reason::BackendNotFound, format!("has no port {number}")),
        };
        return Err(fault(reason, Rule::BackendPort, problem, "name one of the Service's TCP ports"));
    };
    let dialled = match (&service.addressing, &port.target) {
        (Addressing::Headless, IntOrString::Int(target)) => *target,
        (Addressing::Headless, IntOrString::String(name)) => {
            let problem = format!("is headless, so nothing resolves its targetPort {}", quoted(name));
            let fix = "give targetPort as a number, or give the Service a cluster IP";
            return Err(fault(Reason::UnsupportedValue, Rule::BackendPort, problem, fix));
        }
        _ => port.number,
    };
    Ok(backend(format!("{}.{}.svc.{}:{dialled}", key.name, key.namespace, snapshot.settings().cluster_domain)))
}
