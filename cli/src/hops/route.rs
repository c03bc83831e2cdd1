//! Which hostnames a route asks for, and whether a listener has taken each.

use std::collections::{BTreeMap, BTreeSet};

use flaregate_operator::control::conditions::find;
use flaregate_operator::inspect::{Outcome, State};
use flaregate_operator::plane::LEFT_OUT;
use flaregate_shared::model::gateway::{Gateway, TUNNEL_DOMAIN_SUFFIX};
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::{Attachment, Binding, Guard, Ranking, Reason, RouteId};
use flaregate_shared::{Finding, Hostname, Kind, Rule, Snapshot, rules};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::Value;

use super::conditions::{self, ACCEPTED, failing, mentions, text, unreported};
use super::{Ask, Hop, Stage, Survey};

/// Those that listeners take, and those that the route names in vain.
pub fn hostnames(survey: &Survey<'_>, route: &Route) -> BTreeSet<Hostname> {
    let binding = Binding::of(route, survey.snapshot);
    let admitted = binding.attachments.iter().flat_map(|it| &it.listeners).flat_map(|it| &it.hostnames);
    let mut names = BTreeSet::from_iter(admitted.filter(|_| survey.listing.is_whole()).cloned());
    let in_vain = Vec::from_iter(route.hostnames.iter().filter(|own| !names.iter().any(|name| own.covers(name))));
    names.extend(in_vain.into_iter().cloned());
    if names.is_empty() { [Hostname::any()].into() } else { names }
}

/// None if the route is another controller's, or has nothing to do with `host`.
pub fn ask<'a>(survey: &Survey<'a>, route: &'a Route, host: &Hostname) -> Option<Ask<'a>> {
    let named = route.hostnames.iter().filter(|name| name.covers(host)).max_by_key(|name| name.specificity());
    let unplaced = Ask {
        route,
        hostname: named.cloned().unwrap_or_else(Hostname::any),
        is_admitted: false,
        verdict: verdict(route, Outcome::ok(format!("{} {} is accepted", route.kind, route.key))),
        gateway: route.parent_keys().find_map(|parent| survey.snapshot.gateway_behind(parent)).map(|it| &**it),
        conditions: Vec::new(),
    };
    match (survey.listing.is_whole(), route.kind) {
        (true, _) => worked_out(survey, unplaced, host),
        (false, Kind::Ingress) => as_addressed(survey, unplaced),
        (false, _) => as_reported(survey, unplaced),
    }
}

fn verdict(route: &Route, outcome: Outcome) -> Hop {
    Hop::new(Stage::Route, format!("{}/{}", route.kind, route.key.name), outcome)
}

fn refusal(route: &Route, why: impl ToString) -> Hop {
    verdict(route, Outcome::failed(why).about(format!("{} {} is not accepted", route.kind, route.key)))
}

fn pending(route: &Route) -> Hop {
    verdict(route, unreported(format!("{} {}", route.kind, route.key))).headed("route pending")
}

fn worked_out<'a>(survey: &Survey<'a>, ask: Ask<'a>, host: &Hostname) -> Option<Ask<'a>> {
    let (route, snapshot) = (ask.route, survey.snapshot);
    let binding = Binding::of(route, snapshot);
    let Some(first) = binding.attachments.first() else {
        return Some(Ask { verdict: refusal(route, missing_parent(&binding, snapshot)?), ..ask });
    };
    let name_on = |attachment: &Attachment<'a>| {
        let names = &attachment.listeners.as_ref().ok()?.hostnames;
        let is_proxied = attachment.is_proxied(snapshot);
        let is_as_deep = |name: &&Hostname| !is_proxied || route.labels_of(name).is_none_or(|it| it == host.labels());
        let covering = names.iter().filter(|name| name.covers(host)).filter(is_as_deep);
        let any = (names.is_empty() && (is_proxied || host.is_any())).then(Hostname::any);
        covering.max_by_key(|name| name.specificity()).cloned().or(any)
    };
    let taking = binding.attachments.iter().filter_map(|it| Some((it, name_on(it)?, binding.accepted(it).err())));
    let Some((attachment, hostname, rejection)) = taking.min_by_key(|(.., rejection)| rejection.is_some()) else {
        let mut withheld = binding.attachments.iter().flat_map(|it| &it.listeners).flat_map(|it| &it.withheld);
        let why = match (withheld.find(|it| mentions(&it.problem, host)), binding.accepted(first)) {
            (Some(finding), _) => finding.clone(),
            (None, Err(rejection)) if rejection.reason == Reason::NotAllowedByListeners => {
                naming_listeners(rejection.finding, first, host)
            }
            (None, Err(rejection)) => rejection.finding,
            (None, Ok(_)) if route.hostnames.is_empty() => return None,
            (None, Ok(_)) => binding.why_untaken(first, host),
        };
        return Some(Ask { verdict: refusal(route, why), ..ask });
    };
    if let Some(rejection) = rejection {
        return Some(Ask { verdict: refusal(route, rejection.finding), hostname, ..ask });
    }

    let reference = serde_json::json!(attachment.parent.reference);
    let own = entries(route, snapshot).into_iter().find(|entry| entry.get("parentRef") == Some(&reference));
    let conditions = own.as_ref().map(conditions::of).unwrap_or_default();
    let verdict = if hostname.is_any() && !attachment.is_proxied(snapshot) {
        let found =
            format!("neither {} {} nor its listener has a hostname, so nothing is published", route.kind, route.key);
        return Some(Ask {
            verdict: verdict(route, Outcome::failed(found).or_fix("add one")).headed("no hostname"),
            ..ask
        });
    } else if let Some(why) = left_out(survey, route, &conditions) {
        refusal(route, why).headed("route left out")
    } else if is_pending(route, attachment.gateway, &conditions) {
        pending(route)
    } else {
        let listeners = attachment.listeners.iter().flat_map(|it| &it.listeners);
        let listener = listeners.filter(|it| it.scope().is_some_and(|scope| scope.covers(&hostname)));
        let listener = listener.map(|it| format!("listener {:?} of ", it.name)).next().unwrap_or_default();
        let (kind, key) = (attachment.holder.kind(), attachment.holder.key());
        verdict(route, Outcome::ok(format!("{} {} is accepted by {listener}{kind} {key}", route.kind, route.key)))
    };
    Some(Ask { route, hostname, is_admitted: true, verdict, gateway: Some(attachment.gateway), conditions })
}

/// Adds the listeners that would have served `host`, had they admitted the route.
fn naming_listeners(finding: Finding, attachment: &Attachment<'_>, host: &Hostname) -> Finding {
    let selected = attachment.holder.listeners().iter().filter(|listener| attachment.parent.selects(listener));
    let serving = selected.filter(|listener| listener.scope().is_some_and(|scope| scope.covers(host)));
    let names = Vec::from_iter(serving.map(|listener| format!("listener {:?}", listener.name))).join(" and ");
    if names.is_empty() {
        finding
    } else {
        Finding { problem: format!("{}; {names} refused it", finding.problem), ..finding }
    }
}

/// An Ingress has no conditions. It gets its address once its Gateway has a tunnel, unless a bad annotation closes it.
fn is_pending(route: &Route, gateway: &Gateway, conditions: &[Condition]) -> bool {
    match route.kind {
        Kind::Ingress => {
            gateway.held_tunnel().is_some()
                && !matches!(route.options.access_required, Some(Err(_)))
                && addresses(route).is_empty()
        }
        _ => find(conditions, ACCEPTED).is_none_or(|it| it.observed_generation != route.metadata.generation),
    }
}

/// Why a route has no parent of ours. None if it has another controller's.
fn missing_parent(binding: &Binding<'_>, snapshot: &Snapshot) -> Option<String> {
    let route = binding.route;
    if snapshot.class_of(route).is_some() {
        let mut findings = rules::check_ingress(binding, snapshot).into_iter();
        return findings.find(|finding| finding.rule == Rule::RouteNotAttached).map(|finding| finding.to_string());
    }
    // Some controllers serve an Ingress without any IngressClass.
    if !addresses(route).iter().all(|address| address.ends_with(TUNNEL_DOMAIN_SUFFIX)) {
        return None;
    }
    let missing = route.parents.iter().map(|parent| {
        let (kind, key) = parent.target.as_ref()?;
        match snapshot.gateway_behind((*kind, key)) {
            Some(gateway) => snapshot.class(&gateway.class).is_none().then(|| {
                format!(
                    "GatewayClass {} of Gateway {} does not exist. Fix: create it, or correct the name",
                    gateway.class, gateway.key
                )
            }),
            None if *kind == Kind::IngressClass && snapshot.ingress_class_meant_by(key).is_some() => None,
            None if key.name.is_empty() => {
                Some("it has no class, and none is the default. Fix: set spec.ingressClassName".to_owned())
            }
            None if snapshot.get(*kind, key).is_some() => {
                Some(format!("{kind} {key} has no Gateway. Fix: correct its parentRef"))
            }
            None if !kind.is_namespaced() => {
                Some(format!("{kind} {key} does not exist. Fix: create it, or correct the name"))
            }
            None => Some(format!("{kind} {key} does not exist. Fix: create it, or correct the name and namespace")),
        }
    });
    missing.collect::<Option<Vec<_>>>()?.into_iter().next()
}

fn left_out(survey: &Survey<'_>, route: &Route, conditions: &[Condition]) -> Option<String> {
    match route.kind {
        Kind::Ingress => {
            survey.left_out.get_or_init(|| shed(survey.snapshot)).get(&(route.kind, route.key.clone())).cloned()
        }
        _ => failing(conditions, ACCEPTED).filter(|it| it.reason == LEFT_OUT).map(|it| it.message.clone()),
    }
}

/// The routes that the tunnels' limits have no room for, if every login is in place.
fn shed(snapshot: &Snapshot) -> BTreeMap<RouteId, String> {
    let of_tunnels = snapshot.tunnels().flat_map(|(key, tunnel)| {
        let mut ranking =
            Ranking::of_tunnel(key, tunnel.spec.is_proxied(), snapshot, |_| Guard::Protected(Box::default()));
        ranking.document_within(&tunnel.spec, snapshot.settings());
        Vec::from_iter(ranking.left_out.iter().map(|(route, why)| (route.clone(), why.to_string())))
    });
    of_tunnels.collect()
}

/// Our entries in a route's status.
fn entries(route: &Route, snapshot: &Snapshot) -> Vec<Value> {
    let is_ours = |entry: &Value| snapshot.settings().controllers().any(|(_, name)| entry["controllerName"] == name);
    parents(route).into_iter().filter(is_ours).collect()
}

fn parents(route: &Route) -> Vec<Value> {
    route.status().get("parents").and_then(Value::as_array).cloned().unwrap_or_default()
}

/// What an Ingress's controller has given it.
fn addresses(route: &Route) -> Vec<String> {
    let status = route.status();
    let listed = status.pointer("/loadBalancer/ingress").and_then(Value::as_array).into_iter().flatten();
    listed.map(|entry| entry.get("hostname").and_then(Value::as_str).unwrap_or_default().to_owned()).collect()
}

fn as_reported<'a>(survey: &Survey<'a>, ask: Ask<'a>) -> Option<Ask<'a>> {
    let route = ask.route;
    let reported = entries(route, survey.snapshot).into_iter().map(|entry| conditions::of(&entry));
    let Some(conditions) = reported.min_by_key(|conditions| failing(conditions, ACCEPTED).is_some()) else {
        let found = format!("no controller has reported on {} {}", route.kind, route.key);
        let fix = "check the name and namespace in its parentRefs; if they are right, have the operator looked at";
        let verdict = verdict(route, Outcome::failed(found).or_fix(fix)).headed("route pending");
        return (parents(route).is_empty() && route.parent_keys().next().is_some()).then_some(Ask { verdict, ..ask });
    };
    let accepted = find(&conditions, ACCEPTED).filter(|it| it.observed_generation == route.metadata.generation);
    let (is_admitted, verdict) = match accepted {
        None => (true, pending(route)),
        Some(accepted) if accepted.status != "True" => (false, refusal(route, text(accepted))),
        // Of an accepted route, the message lists the hostnames that are withheld, or says how to connect.
        Some(it) if !route.protocol.is_tcp() && mentions(&it.message, &ask.hostname) => {
            (false, refusal(route, &it.message))
        }
        Some(_) => (true, ask.verdict),
    };
    Some(Ask { is_admitted, verdict, conditions, ..ask })
}

fn as_addressed<'a>(survey: &Survey<'a>, ask: Ask<'a>) -> Option<Ask<'a>> {
    let (route, snapshot) = (ask.route, survey.snapshot);
    if let Some(address) = addresses(route).first() {
        return address.ends_with(TUNNEL_DOMAIN_SUFFIX).then_some(Ask { is_admitted: true, ..ask });
    }
    let class = route.parent_keys().find_map(|(_, key)| snapshot.ingress_class_meant_by(key));
    let subject = format!("Ingress {} has no address", route.key);
    let outcome = match (survey.warning(route, |_, _| true), class) {
        (_, Some(class)) if !snapshot.answers_to(class) => return None,
        (Some(warning), _) => Outcome { state: State::Failed, ..warning }.about(subject),
        (None, _) => {
            Outcome::failed(subject).or_fix("check spec.ingressClassName; if it is right, ask an administrator")
        }
    };
    Some(Ask { verdict: verdict(route, outcome), ..ask })
}
