//! An Ingress has no conditions. Its status holds the tunnel's name, and what a route's conditions say goes into events.

use std::borrow::Cow;

use flaregate_shared::model::gateway::{TUNNEL_DOMAIN_SUFFIX, tunnel_domain};
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::Binding;
use flaregate_shared::{Rule, Snapshot, rules};
use serde_json::{Value, json};

use super::route::{ACCESS_PROTECTED, PARTIALLY_INVALID, TUNNEL_PAUSED};
use super::{ACCEPTED, ParentStatus, RESOLVED_REFS, changed};
use crate::cluster::EventType;
use crate::control::conditions::Verdict;
use crate::plane::LEFT_OUT;

type Event = (EventType, &'static str, String);

/// The whole new status, if it differs from the stored one.
pub(super) fn status(binding: &Binding<'_>, parents: &[ParentStatus<'_>], snapshot: &Snapshot) -> Option<Value> {
    let route = binding.route;
    let is_ours = snapshot.class_of(route).is_some();
    if !is_ours && !route.has_our_status {
        return None;
    }
    let stored = route.status();
    let listed = stored.pointer("/loadBalancer/ingress").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let wanted: Vec<Value> = match is_ours {
        true => address(binding, parents, snapshot).into_iter().map(|name| json!({"hostname": name})).collect(),
        // It has left our class. Only what we wrote is taken back, or DNS could go on following it.
        false => listed.iter().filter(|entry| !is_our_address(entry, snapshot)).cloned().collect(),
    };
    if wanted == listed {
        return None;
    }
    changed(&stored, json!({"loadBalancer": {"ingress": (!wanted.is_empty()).then_some(wanted)}}))
}

/// DNS controllers follow the address, so it stays through what passes: a missing backend, a login that is not ready, or
/// a tunnel that is full.
fn address(binding: &Binding<'_>, parents: &[ParentStatus<'_>], snapshot: &Snapshot) -> Option<String> {
    let attachment = binding.attachments.first().filter(|_| !is_closed(binding.route))?;
    let is_accepted = verdicts(parents).any(|it| it.name == ACCEPTED && (it.holds || it.reason == LEFT_OUT));
    let has_names = !attachment.listeners.as_ref().ok()?.hostnames.is_empty() || attachment.is_proxied(snapshot);
    let id = attachment.tunnel().map_or(attachment.gateway.held_tunnel(), |tunnel| tunnel.tunnel_id());
    id.filter(|_| is_accepted && has_names).map(tunnel_domain)
}

/// Whether it answers 503 until its annotations are edited.
fn is_closed(route: &Route) -> bool {
    matches!(route.options.access_required, Some(Err(_)))
}

/// Another installation writes under the same name, and has Gateways of other classes.
fn is_our_address(entry: &Value, snapshot: &Snapshot) -> bool {
    let id = entry.get("hostname").and_then(Value::as_str).and_then(|name| name.strip_suffix(TUNNEL_DOMAIN_SUFFIX));
    let mut foreign = snapshot.gateways().filter(|(_, gateway)| snapshot.api_of(gateway).is_none());
    id.is_some() && foreign.all(|(_, gateway)| gateway.held_tunnel() != id)
}

/// What is to be said beyond `events`, which any route gets.
pub(super) fn add_events(
    events: &mut Vec<Event>,
    binding: &Binding<'_>,
    parents: &[ParentStatus<'_>],
    snapshot: &Snapshot,
) {
    let of_conditions = verdicts(parents).filter(|it| !it.message.is_empty()).filter_map(|verdict| {
        let reason = match (verdict.name, &verdict.reason) {
            (ACCEPTED, _) if verdict.holds => "HostnameNotServed",
            (
                ACCEPTED | RESOLVED_REFS | PARTIALLY_INVALID | ACCESS_PROTECTED | TUNNEL_PAUSED,
                Cow::Borrowed(reason),
            ) => reason,
            _ => return None,
        };
        Some((reason, verdict.message.clone()))
    });
    let of_rules = rules::check_ingress(binding, snapshot).into_iter().map(|finding| {
        let reason = match finding.rule {
            Rule::NginxRestriction => "InvalidAnnotation",
            Rule::NginxBehaviour => "AnnotationIgnored",
            Rule::RouteNotAttached => "InvalidIngressClass",
            _ => "MatchesDiffer",
        };
        (reason, finding.to_string())
    });
    for (reason, note) in of_conditions.chain(of_rules) {
        if events.iter().all(|(.., said)| *said != note) {
            events.push((EventType::Warning, reason, note));
        }
    }
}

fn verdicts<'a>(parents: &'a [ParentStatus<'_>]) -> impl Iterator<Item = &'a Verdict> {
    parents.iter().flat_map(|parent| &parent.verdicts)
}
