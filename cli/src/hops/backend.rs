//! Whether a rule's backends exist, and have endpoints that are ready.

use flaregate_operator::inspect::Outcome;
use flaregate_shared::model::endpoints::serving;
use flaregate_shared::model::route::{BackendRef, RouteRule};
use flaregate_shared::routing::{Plane, ProxyBackend, endpoints_behind, rule_backend};
use flaregate_shared::{Key, Kind, Rule};
use serde_json::Value;

use super::conditions::{self, ACCEPTED, failing, text};
use super::{Ask, Hop, Stage, Survey};
use crate::terminal::count;

const RESOLVED_REFS: &str = "ResolvedRefs";

/// A hop for each backend that takes requests, and one for the endpoints of each Service among them.
pub fn hops(survey: &Survey<'_>, ask: &Ask<'_>, (index, rule): (usize, &RouteRule)) -> Vec<Hop> {
    let hop = |outcome| Hop::new(Stage::Backend, "", outcome);
    if let Some(fault) = rule.faults.first() {
        return vec![hop(fault.into()).headed("invalid rule")];
    }
    let plane = ask.gateway.filter(|_| survey.listing.is_whole()).and_then(|it| Plane::of(it, survey.snapshot).ok());
    let is_direct = plane.is_some_and(|plane| !plane.is_proxied() || ask.route.protocol.is_tcp());
    if is_direct && let (None, faults) = rule_backend(ask.route, (index, rule), survey.snapshot) {
        return vec![hop(faults.first().map_or_else(no_backend, |fault| (&fault.finding).into()))];
    }
    let mut hops = Vec::new();
    for backend in rule.backends.iter().filter(|backend| backend.weight > 0) {
        let fault = match plane {
            Some(_) if is_direct => None,
            Some(plane) => proxy_fault(survey, ask, backend, plane),
            None => reported_fault(survey, ask, backend),
        };
        match (fault, &backend.target) {
            (Some(fault), _) => hops.push(hop(fault)),
            (None, Ok((kind, key))) if survey.listing.sees(*kind, key) => {
                hops.push(hop(Outcome::ok(format!("{kind} {key}{}", port(backend)))));
                hops.extend(endpoints(survey, ask, backend, key).map(|it| Hop::new(Stage::Endpoints, "", it)));
            }
            (None, Ok((kind, key))) => hops.push(hop(Outcome::unknown(format!("you may not read {kind} {key}")))),
            (None, Err(kind)) => {
                hops.push(hop(Outcome::failed(format!("a tunnel cannot forward to the kind {kind:?}"))))
            }
        }
    }
    match (hops.is_empty(), rule.filters.is_empty()) {
        (true, true) => vec![hop(no_backend())],
        (true, false) => vec![hop(Outcome::ok("none: the rule has only filters, such as a redirect"))],
        (false, _) => hops,
    }
}

fn no_backend() -> Outcome {
    Outcome::failed("the rule has no backend with a weight, and answers 500").or_fix("add one to its backendRefs")
}

fn port(backend: &BackendRef) -> String {
    let port = backend.port_name.as_deref().map(str::to_owned).or(backend.port.map(|number| number.to_string()));
    port.map(|port| format!(", port {port}")).unwrap_or_default()
}

fn proxy_fault(survey: &Survey<'_>, ask: &Ask<'_>, backend: &BackendRef, plane: Plane<'_>) -> Option<Outcome> {
    let policy = match ProxyBackend::of(ask.route, backend, plane.tunnel(), survey.snapshot) {
        Ok(reached) => reached.policy?,
        Err(rejection) => return Some((&rejection.finding).into()),
    };
    let mut ancestors = policy.status.get("ancestors").and_then(Value::as_array)?.iter().map(conditions::of);
    ancestors.find_map(|conditions| {
        let fault = [RESOLVED_REFS, ACCEPTED].iter().find_map(|name| failing(&conditions, name))?;
        Some(Outcome::failed(text(fault)).about(format!("BackendTLSPolicy {}", policy.key)))
    })
}

/// Of the rules, only those are asked that need neither the operator's settings nor an object out of sight.
fn reported_fault(survey: &Survey<'_>, ask: &Ask<'_>, backend: &BackendRef) -> Option<Outcome> {
    let reported = failing(&ask.conditions, RESOLVED_REFS).filter(|it| it.message.contains(&backend.field));
    reported.map(|condition| Outcome::failed(&condition.message)).or_else(|| {
        backend.target.as_ref().ok().filter(|(kind, key)| survey.listing.sees(*kind, key))?;
        let finding = endpoints_behind(ask.route, backend, survey.snapshot).err()?.finding;
        matches!(finding.rule, Rule::MissingObject | Rule::BackendPort).then(|| (&finding).into())
    })
}

/// None for a backend that is reached by a name.
fn endpoints(survey: &Survey<'_>, ask: &Ask<'_>, backend: &BackendRef, key: &Key) -> Option<Outcome> {
    let unseen = || Outcome::unknown(format!("you may not read what leads to the endpoints of Service {key}"));
    let all = match endpoints_behind(ask.route, backend, survey.snapshot) {
        Ok(Some(_)) if !survey.listing.sees(Kind::EndpointSlice, key) => return Some(unseen()),
        Ok(all) => all?,
        Err(_) => return survey.snapshot.service(key).map(|_| unseen()),
    };
    Some(match (serving(&all, false).len(), all.len()) {
        (0, 0) => Outcome::failed(format!("Service {key} has no endpoints"))
            .or_fix("start its pods, or make its selector and targetPort match theirs; without a selector, add an EndpointSlice"),
        (0, all) => Outcome::failed(format!("Service {key} has {}, and none is ready", count(all, "endpoint")))
            .or_fix(format!("see why its pods are not ready: kubectl -n {} describe pods", key.namespace)),
        (ready, _) => Outcome::ok(format!("Service {key} has {}", count(ready, "ready endpoint"))),
    })
}
