//! Rules for our Gateways.

use super::Rule;
use crate::finding::quoted;
use crate::model::gateway::{AllowedNamespaces, Gateway};
use crate::routing::tunnel_of;
use crate::{Finding, Snapshot};

pub(super) fn check(gateway: &Gateway, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    findings.extend(tunnel_of(gateway, snapshot).err().map(|rejection| rejection.finding));
    if gateway.requests_addresses {
        findings.push(Finding::new(
            Rule::NoEffect,
            "spec.addresses",
            "it is ignored: the address is the tunnel's name",
            "remove it",
        ));
    }
    for (index, listener) in gateway.listeners.iter().enumerate() {
        findings.extend(listener.hostname.clone().err());
        let (name, problem, fix) = if !listener.speaks_http() {
            ("protocol", format!("a tunnel does not serve {}", quoted(&listener.protocol)), "use HTTP or HTTPS")
        } else if !listener.takes_http_routes() {
            (
                "allowedRoutes.kinds",
                "it lacks HTTPRoute, the only kind that is served".to_owned(),
                "list HTTPRoute, or remove kinds",
            )
        } else if matches!(listener.namespaces, AllowedNamespaces::None) {
            (
                "allowedRoutes.namespaces",
                "its selector is missing or invalid".to_owned(),
                "give a valid selector, or use Same or All",
            )
        } else {
            continue;
        };
        findings.push(Finding::new(Rule::IdleListener, format!("spec.listeners[{index}].{name}"), problem, fix));
    }
}
