//! The status of a Gateway and its listeners.

use std::collections::{BTreeSet, HashMap};

use flaregate_shared::model::gateway::{Gateway, Listener};
use flaregate_shared::routing::{Binding, tunnel_of};
use flaregate_shared::snapshot::Topic;
use flaregate_shared::{Kind, Rule, Snapshot};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Report, changed, items, merged_conditions};
use crate::control::conditions::Verdict;

const ACCEPTED: &str = "Accepted";
const PROGRAMMED: &str = "Programmed";
const RESOLVED_REFS: &str = "ResolvedRefs";

pub(super) fn report(gateway: &Gateway, snapshot: &Snapshot, now: Timestamp) -> Report {
    let generation = gateway.metadata.generation;
    let (accepted, programmed, address) = gateway_verdicts(gateway, snapshot);
    let attached = attached_routes(gateway, snapshot);
    let listeners = gateway.listeners.iter().map(|listener| {
        let stored = items(&gateway.status, "listeners").find(|stored| stored.get("name").is_some_and(|name| *name == listener.name));
        let kinds = listener.takes_http_routes().then(|| json!({"group": Kind::HttpRoute.group(), "kind": Kind::HttpRoute.name()}));
        json!({
            "name": listener.name,
            "supportedKinds": Vec::from_iter(kinds),
            "attachedRoutes": attached.get(listener.name.as_str()).unwrap_or(&0),
            "conditions": merged_conditions(stored.unwrap_or(&Value::Null), listener_verdicts(listener, &programmed), generation, now),
        })
    });
    let fields = json!({
        "listeners": listeners.collect::<Vec<_>>(),
        "addresses": address.map(|name| [json!({"type": "Hostname", "value": name})]),
        "conditions": merged_conditions(&gateway.status, vec![accepted, programmed], generation, now),
    });
    Report { status: changed(&gateway.status, fields), ..Report::default() }
}

/// `Accepted`, `Programmed`, and the address.
fn gateway_verdicts<'a>(gateway: &'a Gateway, snapshot: &'a Snapshot) -> (Verdict, Verdict, Option<&'a str>) {
    let refused = |reason, message: String| {
        (Verdict::fails(ACCEPTED, reason, &message), Verdict::fails(PROGRAMMED, "Invalid", message), None)
    };
    let (key, tunnel) = match tunnel_of(gateway, snapshot).map_err(|rejection| rejection.finding) {
        Ok(found) => found,
        Err(fault) if fault.rule == Rule::GatewayWithoutTunnel => {
            return refused("MissingTunnelRef", fault.to_string());
        }
        Err(fault) => return refused("TunnelNotFound", fault.to_string()),
    };
    let invalid: Vec<&str> = gateway
        .listeners
        .iter()
        .filter(|listener| fault_of(listener).is_some())
        .map(|listener| listener.name.as_str())
        .collect();
    if invalid.len() == gateway.listeners.len() {
        return refused("ListenersNotValid", "no listener can be served; use the protocol HTTP or HTTPS".to_owned());
    }
    let (accepted, programmed) = match tunnel.tunnel_domain() {
        Some(_) => (Verdict::holds(ACCEPTED, "TunnelReady"), Verdict::holds(PROGRAMMED, "Programmed")),
        None => {
            let message = format!("CloudflareTunnel {key} has no tunnel at Cloudflare yet; its conditions say why");
            (
                Verdict::holds(ACCEPTED, "TunnelPending").saying(&message),
                Verdict::fails(PROGRAMMED, "TunnelNotReady", message),
            )
        }
    };
    let partly = || {
        Verdict::holds(ACCEPTED, "ListenersNotValid")
            .saying(format!("these listeners are not served: {}", invalid.join(", ")))
    };
    (if invalid.is_empty() { accepted } else { partly() }, programmed, tunnel.tunnel_domain())
}

fn fault_of(listener: &Listener) -> Option<Verdict> {
    if !listener.speaks_http() {
        return Some(Verdict::fails(ACCEPTED, "UnsupportedProtocol", "a tunnel serves HTTP and HTTPS only"));
    }
    listener.hostname.as_ref().err().map(|fault| Verdict::fails(ACCEPTED, "UnsupportedValue", fault.to_string()))
}

fn listener_verdicts(listener: &Listener, gateway_programmed: &Verdict) -> Vec<Verdict> {
    let accepted = fault_of(listener).unwrap_or_else(|| Verdict::holds(ACCEPTED, "Accepted"));
    let programmed = match (accepted.holds, gateway_programmed.holds) {
        (true, true) => Verdict::holds(PROGRAMMED, "Programmed"),
        (true, false) => Verdict::fails(PROGRAMMED, "Pending", &gateway_programmed.message),
        (false, _) => Verdict::fails(PROGRAMMED, "Invalid", &accepted.message),
    };
    let resolved = match listener.unsupported_kinds.as_slice() {
        [] => Verdict::holds(RESOLVED_REFS, "ResolvedRefs"),
        kinds => Verdict::fails(
            RESOLVED_REFS,
            "InvalidRouteKinds",
            format!("only HTTPRoute is served, not {}", kinds.join(", ")),
        ),
    };
    vec![accepted, programmed, resolved]
}

/// How many accepted routes each listener has. A route counts once, however many of its parentRefs lead there.
fn attached_routes<'a>(gateway: &Gateway, snapshot: &'a Snapshot) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    for route in snapshot.routes_about(&Topic::Gateway(&gateway.key)) {
        let binding = Binding::of(route, snapshot);
        let here = binding.attachments.iter().filter(|attachment| attachment.gateway.key == gateway.key);
        let admitted = here.filter_map(|attachment| binding.accepted(attachment).ok());
        let names: BTreeSet<&str> =
            admitted.flat_map(|admitted| &admitted.listeners).map(|listener| listener.name.as_str()).collect();
        names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    }
    counts
}
