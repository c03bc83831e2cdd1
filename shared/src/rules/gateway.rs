//! Rules for our Gateways and their ListenerSets.

use super::Rule;
use crate::finding::quoted;
use crate::model::annotations::TUNNEL_REF;
use crate::model::gateway::{AllowedNamespaces, Gateway, ListenerSet};
use crate::routing::plane::GATEWAY_PARAMETERS;
use crate::routing::{ListenerOwner, Plane, client_certificate};
use crate::{ApiGroup, Finding, Kind, Snapshot};

pub(super) fn check(gateway: &Gateway, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    findings.extend(Plane::of(gateway, snapshot).err().map(|rejection| rejection.finding));
    let mut ignored = |field: &str, why: &str| {
        findings.push(Finding::new(Rule::NoEffect, field, format!("it is ignored: {why}"), "remove it"));
    };
    if gateway.requests_addresses {
        ignored("spec.addresses", "the address is the tunnel's name");
    }
    match snapshot.api_of(gateway) {
        Some(ApiGroup::Cfgate) if gateway.parameters.is_some() => {
            ignored(GATEWAY_PARAMETERS, "the CloudflareTunnel describes the pods of this class");
        }
        Some(ApiGroup::TunnelGateway) if gateway.tunnel != Ok(None) => {
            ignored(&TUNNEL_REF.field(), "this class takes its tunnel from its parameters");
        }
        _ => {}
    }
    findings.extend(client_certificate(gateway, snapshot).and_then(Result::err).map(|rejection| rejection.finding));
    check_listeners(ListenerOwner { gateway, set: None }, snapshot, findings);
}

pub(super) fn check_set(set: &ListenerSet, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let Some(gateway) = snapshot.parent_of(set) else { return };
    let holder = ListenerOwner { gateway, set: Some(set) };
    findings.extend(holder.check_allowed(snapshot).err());
    check_listeners(holder, snapshot, findings);
}

fn check_listeners(holder: ListenerOwner<'_>, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let served = Plane::of(holder.gateway, snapshot).map_or(&Kind::ROUTES[..], Plane::route_kinds);
    for (index, listener) in holder.listeners().iter().enumerate() {
        findings.extend(listener.hostname.clone().err());
        let (name, problem, fix) = if !holder.serves(listener, snapshot) {
            let problem = format!("this Gateway does not serve {}", quoted(&listener.protocol));
            ("protocol", problem, "use HTTP or HTTPS, or TCP on the Gateway of a CloudflareTunnel")
        } else if listener.speaks_tcp() && !listener.takes(Kind::TcpRoute) {
            ("allowedRoutes.kinds", "it lacks TCPRoute".to_owned(), "list TCPRoute, or remove kinds")
        } else if !served.iter().any(|kind| listener.takes(*kind)) {
            (
                "allowedRoutes.kinds",
                "it lacks HTTPRoute, and only the proxy serves GRPCRoute too".to_owned(),
                "list HTTPRoute, or remove kinds",
            )
        } else if matches!(listener.namespaces, AllowedNamespaces::None) {
            (
                "allowedRoutes.namespaces",
                "its selector is missing or invalid".to_owned(),
                "give a valid selector, or use Same or All",
            )
        } else if let Some(conflict) = holder.conflict(listener, snapshot) {
            let problem = format!("another listener of the Gateway has this port ({})", conflict.as_str());
            ("port", problem, "give the listener a port or hostname of its own")
        } else {
            continue;
        };
        findings.push(Finding::new(Rule::IdleListener, format!("spec.listeners[{index}].{name}"), problem, fix));
    }
}
