//! Our entries in a route's status. Those of other controllers stay as and where they are.

use flaregate_shared::finding::summarize;
use flaregate_shared::model::annotations::ACCESS_POLICY;
use flaregate_shared::model::gateway::CONTROLLER_NAME;
use flaregate_shared::model::path::PathMatch;
use flaregate_shared::model::route::{ParentRef, Route};
use flaregate_shared::routing::{Attachment, Binding, rule_backend};
use flaregate_shared::{Finding, Rule, Snapshot};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Report, changed, items, merged_conditions};
use crate::access::guard::{Protection, Published, UNAVAILABLE};
use crate::cluster::EventType;
use crate::control::conditions::Verdict;

const ACCESS_POLICY_RESOLVED: &str = "AccessPolicyResolved";
const ACCESS_PROTECTED: &str = "AccessProtected";
/// Conditions that we set only on some routes, and so must take away again.
const OCCASIONAL_CONDITIONS: [&str; 2] = [ACCESS_POLICY_RESOLVED, ACCESS_PROTECTED];

pub(super) fn report(route: &Route, snapshot: &Snapshot, published: &Published, now: Timestamp) -> Report {
    let binding = Binding::of(route, snapshot);
    let stored = route.status();
    let is_ours = |entry: &Value| entry.get("controllerName").is_some_and(|name| name == CONTROLLER_NAME);
    if binding.attachments.is_empty() && !items(&stored, "parents").any(is_ours) {
        return Report::default();
    }

    let entry = |attachment: &Attachment<'_>, earlier: &Value| {
        let mut verdicts = verdicts(&binding, attachment, snapshot);
        verdicts.extend(protection(route, attachment, published));
        // After a restart, what was said about protection stands until the tunnel has had its first pass.
        let is_awaited = route.access_required.is_some() && attachment.admitting_tunnel().is_some();
        let is_stale = |name: &str| {
            OCCASIONAL_CONDITIONS.contains(&name)
                && !verdicts.iter().any(|verdict| verdict.name == name)
                && !(name == ACCESS_PROTECTED && is_awaited)
        };
        let mut conditions = merged_conditions(earlier, verdicts.clone(), route.metadata.generation, now);
        conditions.retain(|condition| !is_stale(&condition.type_));
        json!({"parentRef": attachment.parent.reference, "controllerName": CONTROLLER_NAME, "conditions": conditions})
    };
    let mut unlisted: Vec<&Attachment<'_>> = binding.attachments.iter().collect();
    let mut parents = Vec::new();
    for earlier in items(&stored, "parents") {
        let reference = earlier.get("parentRef").and_then(|reference| ParentRef::deserialize(reference).ok());
        if !is_ours(earlier) {
            parents.push(earlier.clone());
        } else if let Some(index) =
            unlisted.iter().position(|attachment| Some(&attachment.parent.reference) == reference.as_ref())
        {
            parents.push(entry(unlisted.remove(index), earlier));
        }
    }
    parents.extend(unlisted.into_iter().map(|attachment| entry(attachment, &Value::Null)));
    let denials = binding.attachments.iter().filter_map(|attachment| protection(route, attachment, published));
    let denials =
        denials.filter(|verdict| !verdict.holds).map(|denial| (EventType::Warning, UNAVAILABLE, denial.message));
    let events = events(&binding).into_iter().chain(denials).collect();
    Report { status: changed(&stored, json!({"parents": parents})), events }
}

/// What the parent's tunnel has published for an Access-required route, once it has.
fn protection(route: &Route, attachment: &Attachment<'_>, published: &Published) -> Option<Verdict> {
    route.access_required.as_ref()?;
    let (verdicts, admitted) = (published.of(attachment.admitting_tunnel()?)?, attachment.listeners.as_ref().ok()?);
    let (mut denials, mut has_jwt_check) = (Vec::new(), None);
    for host in &admitted.hostnames {
        match verdicts.0.get(&(route.key.clone(), host.clone()))? {
            Protection::Denied(why) => denials.push(format!("{host} answers 503: {why}")),
            Protection::Protected { jwt_check, .. } => has_jwt_check = Some(jwt_check.is_some()),
        }
    }
    Some(if !denials.is_empty() {
        Verdict::fails(ACCESS_PROTECTED, UNAVAILABLE, denials.join("; "))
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
    let accepted = match binding.accepted(attachment) {
        Ok(admitted) if admitted.hostnames.is_empty() => Verdict::holds("Accepted", "Accepted")
            .saying("neither the route nor its listener has a hostname, so nothing is published"),
        Ok(_) => Verdict::holds("Accepted", "Accepted"),
        Err(rejection) if attachment.tunnel.is_err() => Verdict::fails(
            "Accepted",
            rejection.reason.as_str(),
            format!("Gateway {} {}", attachment.gateway.key, rejection.finding),
        ),
        Err(rejection) => Verdict::fails("Accepted", rejection.reason.as_str(), rejection.finding.to_string()),
    };
    let faults: Vec<_> =
        route.rules.iter().enumerate().flat_map(|rule| rule_backend(route, rule, snapshot).1).collect();
    let resolved = match faults.first() {
        None => Verdict::holds("ResolvedRefs", "ResolvedRefs"),
        Some(first) => {
            Verdict::fails("ResolvedRefs", first.reason.as_str(), summarize(faults.iter().map(|fault| &fault.finding)))
        }
    };
    [accepted, resolved].into_iter().chain(deprecated_policy(route, snapshot)).collect()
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
    let tunnels = binding.attachments.iter().filter_map(|attachment| attachment.tunnel.as_ref().ok());
    let origin_faults = tunnels.flat_map(|(_, tunnel)| binding.origin_faults(Some(tunnel)));
    let annotation_faults =
        [route.ttl.clone().err(), route.proxied.clone().err(), route.access_required.clone().and_then(Result::err)];
    let hostname_faults = route.unsupported.iter().filter(|fault| fault.rule == Rule::AnnotationValue).cloned();
    let warning = |fault: Finding| {
        let reason = if fault.rule == Rule::AnnotationValue { "InvalidAnnotation" } else { "InvalidOriginTransport" };
        (EventType::Warning, reason, fault.to_string())
    };
    let notice = route.paths().any(|path| matches!(path, PathMatch::Regex(_))).then(|| {
        let note = "a RegularExpression path is searched for anywhere in the decoded path, unless ^ and $ anchor it";
        (EventType::Normal, "PathTypeNotice", note.to_owned())
    });
    origin_faults
        .chain(annotation_faults.into_iter().flatten())
        .chain(hostname_faults)
        .map(warning)
        .chain(notice)
        .collect()
}
