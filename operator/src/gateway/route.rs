//! Our entries in a route's status. Those of other controllers stay as and where they are.

use std::time::Duration;

use flaregate_shared::dns::{self, Unpublished};
use flaregate_shared::finding::summarize;
use flaregate_shared::model::annotations::ACCESS_POLICY;
use flaregate_shared::model::path::PathMatch;
use flaregate_shared::model::route::{ParentRef, Route};
use flaregate_shared::routing::{Admitted, Attachment, Binding, Reason, shadow, tcp};
use flaregate_shared::{ApiGroup, Finding, Kind, Rule, Snapshot};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ACCEPTED, ParentStatus, RESOLVED_REFS, StatusUpdate, Statuses, ingress, items, moves, stored_conditions,
    with_entries,
};
use crate::cluster::EventType;
use crate::control::conditions::{self, Verdict};
use crate::control::pause::is_paused;
use crate::document::{OVERLAPPED, Protection, Published, UNAVAILABLE};
use crate::plane::LEFT_OUT;

pub(super) const ACCESS_POLICY_RESOLVED: &str = "AccessPolicyResolved";
pub(super) const PARTIALLY_INVALID: &str = "PartiallyInvalid";
pub const SHADOWED: &str = "cf.k8s.lex.la/RouteShadowed";
/// It is there only while it is false.
pub const PUBLISHED: &str = "HostnamesPublished";
/// It is there only while it is true.
pub(super) const TUNNEL_PAUSED: &str = "TunnelPaused";
pub const ACCESS_PROTECTED: &str = "AccessProtected";

pub(super) fn report(route: &Route, snapshot: &Snapshot, statuses: &Statuses, now: Timestamp) -> StatusUpdate {
    let published = &*statuses.published;
    let binding = Binding::of(route, snapshot);
    let mut events = events(&binding);
    let unpublished = unpublished(&binding, snapshot);
    events.extend(unpublished.iter().map(|it| (EventType::Warning, "HostnameNotPublished", it.message.clone())));
    let entries = binding.attachments.iter().filter_map(|attachment| {
        let mut verdicts = verdicts(&binding, attachment, snapshot);
        verdicts.extend(unpublished.clone().filter(|_| attachment.listeners.is_ok()));
        if let Some(message) = shadowing(&binding, attachment, snapshot) {
            verdicts.push(Verdict::holds(SHADOWED, "HostnameMatchShadowed").saying(&message));
            events.push((EventType::Warning, "RouteShadowed", message));
        }
        verdicts.extend(protection(route, attachment, published));
        verdicts.extend(pause(attachment, snapshot));
        if let Some(why) = left_out(route, attachment, statuses).filter(|_| binding.accepted(attachment).is_ok()) {
            for verdict in verdicts.iter_mut().filter(|it| [ACCEPTED, ACCESS_PROTECTED].contains(&it.name)) {
                *verdict = Verdict::fails(verdict.name, LEFT_OUT, &why);
            }
            events.push((EventType::Warning, LEFT_OUT, why));
        }
        // After a restart, what was said about protection stands until the tunnel has had its first pass.
        let is_awaited = route.options.access_required.is_some() && attachment.admitting_tunnel().is_some();
        Some(ParentStatus {
            reference: attachment.parent.reference.clone(),
            controller: &snapshot.class(&attachment.gateway.class)?.controller_name,
            withdrawn: (!is_awaited && verdicts.iter().all(|verdict| verdict.name != ACCESS_PROTECTED))
                .then_some(ACCESS_PROTECTED),
            verdicts,
        })
    });
    let mut entries = Vec::from_iter(entries);
    let denials = binding.attachments.iter().filter_map(|attachment| protection(route, attachment, published));
    events.extend(denials.filter_map(|verdict| match verdict.holds {
        true => (verdict.reason == OVERLAPPED).then_some((EventType::Warning, OVERLAPPED, verdict.message)),
        false => Some((EventType::Warning, UNAVAILABLE, verdict.message)),
    }));
    if route.kind == Kind::Ingress {
        ingress::add_events(&mut events, &binding, &entries, snapshot);
        return StatusUpdate {
            status: ingress::status(&binding, &entries, snapshot),
            events,
            ..StatusUpdate::default()
        };
    }
    let version = (route.metadata.generation, now);
    let stored = route.status();
    let (former, delays): (Vec<_>, Vec<_>) = former_parents(&binding, &stored, snapshot, now).into_iter().unzip();
    entries.extend(former);
    let status = with_entries(&stored, ("parents", "parentRef"), entries, version, snapshot);
    StatusUpdate { status, events, look_again: delays.into_iter().min(), ..StatusUpdate::default() }
}

/// Behind the proxy, routes come and go during a pause too.
fn pause(attachment: &Attachment<'_>, snapshot: &Snapshot) -> Option<Verdict> {
    let key = attachment.admitting_tunnel().filter(|_| !attachment.is_proxied(snapshot))?;
    let message =
        || format!("CloudflareTunnel {key} is paused, and serves the route as it was before the pause, if at all");
    is_paused(&attachment.tunnel()?.metadata).then(|| Verdict::holds(TUNNEL_PAUSED, TUNNEL_PAUSED).saying(message()))
}

/// The hostnames that no visitor can reach although the route is accepted.
fn unpublished(binding: &Binding<'_>, snapshot: &Snapshot) -> Option<Verdict> {
    let untaken = binding.untaken_hostnames().into_iter().map(|finding| Unpublished {
        reason: Reason::NoMatchingListenerHostname.as_str(),
        message: finding.to_string(),
    });
    let all = Vec::from_iter(dns::unpublished(binding, snapshot).into_iter().chain(untaken));
    let messages = Vec::from_iter(all.iter().map(|it| it.message.as_str()));
    Some(Verdict::fails(PUBLISHED, all.first()?.reason, messages.join("; ")))
}

/// The entries that stay while records still lead to a parent that the route has left, and when to look again.
fn former_parents<'a>(
    binding: &Binding<'a>,
    stored: &Value,
    snapshot: &'a Snapshot,
    now: Timestamp,
) -> Vec<(ParentStatus<'a>, Duration)> {
    let route = binding.route;
    let entries = route.former_parents.iter().filter_map(|parent| {
        let mut departures = Binding::departures(route, snapshot).attachments;
        departures.retain(|departure| departure.parent == parent);
        let records = Vec::from_iter(departures.iter().flat_map(|it| moves::records(binding, it, snapshot)));
        let earlier = entry_of(stored, &parent.reference)?;
        let (moved, delay) = moves::stay(&records, earlier, now)?;
        let accepted = Verdict::holds(ACCEPTED, "Moving").saying("the route has left this parent");
        let entry = ParentStatus {
            reference: parent.reference.clone(),
            controller: &snapshot.class(&departures.first()?.gateway.class)?.controller_name,
            verdicts: vec![accepted, moved],
            withdrawn: Some(ACCESS_PROTECTED),
        };
        Some((entry, delay))
    });
    entries.collect()
}

fn entry_of<'a>(status: &'a Value, parent: &ParentRef) -> Option<&'a Value> {
    items(status, "parents").find(|entry| ParentRef::deserialize(&entry["parentRef"]).is_ok_and(|it| it == *parent))
}

/// Why the plane has no room for the route. After a restart, what was said stands until the plane has published.
fn left_out(route: &Route, attachment: &Attachment<'_>, statuses: &Statuses) -> Option<String> {
    let plane = attachment.plane.as_ref().ok()?;
    let is_proxied = plane.is_proxied() && !route.protocol.is_tcp();
    let sources = [plane.tunnel().map(|_| &*statuses.omissions), is_proxied.then_some(&statuses.deliveries.omissions)];
    let as_stored = || {
        let status = route.status_mentions(LEFT_OUT).then(|| route.status())?;
        let own =
            items(&status, "parents").find(|it| it.get("parentRef") == Some(&json!(attachment.parent.reference)))?;
        stored_conditions(own).into_iter().find(|it| it.reason == LEFT_OUT).map(|it| it.message)
    };
    sources.into_iter().flatten().find_map(|source| source.of(&plane.id(), route).unwrap_or_else(as_stored))
}

/// The first match that another route takes from this one. The condition is `cf.k8s.lex.la`'s.
fn shadowing(binding: &Binding<'_>, attachment: &Attachment<'_>, snapshot: &Snapshot) -> Option<String> {
    let plane = *attachment.plane.as_ref().ok().filter(|plane| plane.tunnel().is_none())?;
    let mut own = binding.entries_on(plane);
    own.retain(|entry| entry.gateway.key == attachment.gateway.key);
    shadow::first_loss(&own, plane, snapshot).map(|finding| finding.to_string())
}

/// What the parent's tunnel has published for an Access-required route, once it has.
fn protection(route: &Route, attachment: &Attachment<'_>, published: &Published) -> Option<Verdict> {
    if let Err(fault) = route.options.access_required.as_ref()? {
        return Some(Verdict::fails(ACCESS_PROTECTED, UNAVAILABLE, format!("the route answers 503: {fault}")));
    }
    if attachment.plane.as_ref().is_ok_and(|plane| plane.tunnel().is_none()) {
        let why = "the route answers 503: only a CloudflareTunnel can require Access";
        return Some(Verdict::fails(ACCESS_PROTECTED, UNAVAILABLE, why));
    }
    let (protections, admitted) = (published.of(attachment.admitting_tunnel()?)?, attachment.listeners.as_ref().ok()?);
    let (mut denials, mut has_jwt_check, mut warning) = (Vec::new(), None, None);
    for host in &admitted.hostnames {
        match protections.of(route, host)? {
            Protection::Denied(why) => denials.push(format!("{host} answers 503: {why}")),
            Protection::Protected { gate, caveat, .. } => {
                (has_jwt_check, warning) = (Some(gate.jwt_check.is_some()), warning.or(caveat.as_ref()));
            }
        }
    }
    Some(if !denials.is_empty() {
        Verdict::fails(ACCESS_PROTECTED, UNAVAILABLE, denials.join("; "))
    } else if let Some((reason, message)) = warning {
        Verdict::holds(ACCESS_PROTECTED, reason).saying(message)
    } else if has_jwt_check? {
        Verdict::holds(ACCESS_PROTECTED, "Protected")
    } else {
        Verdict::holds(ACCESS_PROTECTED, "ProtectedAtEdgeOnly").saying(
            "cloudflared does not check the Access JWT, since the tunnel's token may not read the team name. Fix: give \
             it Access: Organizations, Identity Providers, and Groups Read",
        )
    })
}

fn verdicts(binding: &Binding<'_>, attachment: &Attachment<'_>, snapshot: &Snapshot) -> Vec<Verdict> {
    let route = binding.route;
    let accepted = match (binding.accepted(attachment), &attachment.plane) {
        (Err(rejection), Err(cause)) => Verdict::fails(
            ACCEPTED,
            rejection.reason.as_str(),
            format!("Gateway {} {}", attachment.gateway.key, cause.finding),
        ),
        (Err(rejection), _) => Verdict::fails(ACCEPTED, rejection.reason.as_str(), rejection.finding.to_string()),
        (Ok(_), _) if is_without_tunnel(attachment, snapshot) => {
            let message = format!("Gateway {} is not accepted; its conditions say why", attachment.gateway.key);
            Verdict::fails(ACCEPTED, Reason::ParentNotAccepted.as_str(), message)
        }
        (Ok(admitted), _) if admitted.hostnames.is_empty() && !attachment.is_proxied(snapshot) => {
            Verdict::holds(ACCEPTED, ACCEPTED)
                .saying("neither the route nor its listener has a hostname, so nothing is published")
        }
        (Ok(admitted), _) => Verdict::holds(ACCEPTED, ACCEPTED)
            .saying(how_to_connect(route, admitted).unwrap_or_else(|| summarize(&admitted.withheld))),
    };
    let faults = binding.reference_faults(attachment);
    let resolved = match faults.first() {
        None => Verdict::holds(RESOLVED_REFS, RESOLVED_REFS),
        Some(first) => {
            Verdict::fails(RESOLVED_REFS, first.reason.as_str(), summarize(faults.iter().map(|fault| &fault.finding)))
        }
    };
    let dropped = if attachment.is_proxied(snapshot) { route.faults_in_proxy().collect() } else { Vec::new() };
    let partly = (accepted.holds && !dropped.is_empty()).then(|| {
        Verdict::holds(PARTIALLY_INVALID, Reason::UnsupportedValue.as_str())
            .saying(format!("Dropped Rule: {}", summarize(dropped)))
    });
    [accepted, resolved].into_iter().chain(partly).chain(deprecated_policy(route, snapshot)).collect()
}

fn how_to_connect(route: &Route, admitted: &Admitted<'_>) -> Option<String> {
    let protocol = route.options.origin.as_ref().ok()?.tcp?;
    let command = protocol.client_command(admitted.hostnames.first()?, admitted.listeners.first()?.port);
    Some(format!("connect with: {command}"))
}

/// Whether the Gateway was refused for what only its own pass can see, such as a token that Cloudflare does not confirm.
fn is_without_tunnel(attachment: &Attachment<'_>, snapshot: &Snapshot) -> bool {
    let gateway = attachment.gateway;
    snapshot.api_of(gateway) == Some(ApiGroup::TunnelGateway)
        && if gateway.parameters.is_some() { gateway.confirmed_tunnel() } else { gateway.held_tunnel() }.is_none()
        && conditions::find(&stored_conditions(&gateway.status), ACCEPTED)
            .is_some_and(|accepted| accepted.status == "False")
}

fn deprecated_policy(route: &Route, snapshot: &Snapshot) -> Option<Verdict> {
    Some(match ACCESS_POLICY.reference(&route.metadata).transpose()? {
        Err(fault) => Verdict::fails(ACCESS_POLICY_RESOLVED, "InvalidPolicyRef", fault.to_string()),
        Ok(key) if snapshot.policy(&key).is_none() => Verdict::fails(
            ACCESS_POLICY_RESOLVED,
            "AccessPolicyNotFound",
            format!("CloudflareAccessPolicy {key} does not exist"),
        ),
        Ok(_) => Verdict::holds(ACCESS_POLICY_RESOLVED, "Resolved")
            .saying(format!("{} is deprecated and protects nothing", ACCESS_POLICY.key)),
    })
}

fn events(binding: &Binding<'_>) -> Vec<(EventType, &'static str, String)> {
    let route = binding.route;
    if binding.attachments.is_empty() {
        return Vec::new();
    }
    let tunnels = binding.attachments.iter().filter_map(|attachment| attachment.tunnel());
    let origin_faults = tunnels.flat_map(|tunnel| binding.origin_faults(Some(tunnel)));
    let public_paths = route.login.as_ref().and_then(|login| login.public_paths.clone().err());
    let requirement = route.options.access_required.clone().and_then(Result::err);
    let annotation_faults =
        [route.options.ttl.clone().err(), route.options.proxied.clone().err(), requirement, public_paths];
    let hostname_faults = route.hostname_faults.iter().filter(|fault| fault.rule == Rule::AnnotationValue).cloned();
    let warning = |fault: Finding| {
        let is_annotation = matches!(
            fault.rule,
            Rule::AnnotationValue | Rule::ProtectionMisspelt | Rule::PublicPath | Rule::NginxRestriction
        );
        let reason = if is_annotation { "InvalidAnnotation" } else { "InvalidOriginTransport" };
        (EventType::Warning, reason, fault.to_string())
    };
    let grpc_notice = route.protocol.is_grpc().then(|| {
        let note = "gRPC must be switched on in the zone's Network settings, or Cloudflare answers 403";
        (EventType::Normal, "GRPCEdgeProxyingRequired", note.to_owned())
    });
    let notice = route.paths().any(|path| matches!(path, PathMatch::Regex(_))).then(|| {
        let note = "a RegularExpression path is searched for anywhere in the decoded path, unless ^ and $ anchor it";
        (EventType::Normal, "PathTypeNotice", note.to_owned())
    });
    origin_faults
        .chain(annotation_faults.into_iter().flatten())
        .chain(hostname_faults)
        .map(warning)
        .chain(grpc_notice.or(notice))
        .chain(tcp::without_login(route).map(|open| (EventType::Warning, "OpenToAnyone", open.to_string())))
        .collect()
}
