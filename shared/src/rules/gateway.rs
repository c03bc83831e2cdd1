//! Rules for our Gateways and their ListenerSets.

use super::Rule;
use crate::finding::quoted;
use crate::model::annotations::TUNNEL_REF;
use crate::model::gateway::{AllowedNamespaces, Gateway, ListenerSet};
use crate::routing::plane::GATEWAY_PARAMETERS;
use crate::routing::{Document, Holder, Load, Plane, client_certificate};
use crate::{ApiGroup, Finding, Kind, Object, Snapshot};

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
    check_listeners(Holder { gateway, set: None }, snapshot, findings);
}

/// A Gateway brings its routes along when it names another tunnel, and more of them when it widens a listener.
pub(super) fn overload(object: &Object, old: Option<&Object>, snapshot: &Snapshot) -> Option<Finding> {
    let Object::Gateway(gateway) = object else { return None };
    let Ok(Plane::Tunnel(key, tunnel)) = Plane::of(gateway, snapshot) else { return None };
    if tunnel.spec.is_proxied() || old.is_some_and(|old| object.has_intent_of(old)) {
        return None;
    }
    snapshot.routes_on([&gateway.key]).next()?;

    // Every route of the Gateway has to be attached anew, beside which the copy is cheap.
    let mut trial = snapshot.clone();
    trial.remove(Kind::Gateway, &gateway.key);
    trial.insert(object.clone());
    let after = Load::on(key, &trial);
    let excess = after.plus(Document::empty(&tunnel.spec).load()).excess(snapshot.settings())?;
    trial.remove(Kind::Gateway, &gateway.key);
    if let Some(old) = old {
        trial.insert(old.clone());
    }
    let before = Load::on(key, &trial);
    let keeps_tunnel = matches!(old, Some(Object::Gateway(old)) if old.named_tunnel() == Some(key));
    (after.rules > before.rules || after.bytes > before.bytes).then(|| {
        Finding::new(
            Rule::TunnelOverload,
            if keeps_tunnel { "spec.listeners".to_owned() } else { TUNNEL_REF.field() },
            format!("with this Gateway's routes, CloudflareTunnel {key} would have {excess}, and would answer 503 for every route"),
            "admit fewer routes, use another tunnel, or have the limit raised",
        )
    })
}

pub(super) fn check_set(set: &ListenerSet, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let Some(gateway) = set.gateway.as_ref().and_then(|key| snapshot.gateway(key)) else { return };
    let holder = Holder { gateway, set: Some(set) };
    findings.extend(holder.check_allowed(snapshot).err());
    check_listeners(holder, snapshot, findings);
}

fn check_listeners(holder: Holder<'_>, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let served = Plane::of(holder.gateway, snapshot).map_or(&Kind::ROUTES[..], Plane::route_kinds);
    for (index, listener) in holder.listeners().iter().enumerate() {
        findings.extend(listener.hostname.clone().err());
        let (name, problem, fix) = if !listener.speaks_http() {
            ("protocol", format!("a tunnel does not serve {}", quoted(&listener.protocol)), "use HTTP or HTTPS")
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
