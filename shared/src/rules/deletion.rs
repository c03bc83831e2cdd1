//! What there is to say about deleting an object.

use std::collections::BTreeSet;

use crate::model::annotations::DELETION_PROTECTION;
use crate::model::gateway::Gateway;
use crate::routing::{Attachment, Binding};
use crate::{Finding, Hostname, Key, Kind, Object, Rule, Snapshot};

/// No manifest can break these.
pub const DELETION_RULES: [Rule; 2] = [Rule::DeletionProtected, Rule::DeletionUnpublishes];
const MOST_NAMED: usize = 3;

/// Judges the deletion of a stored object. One that is under way has been judged already.
pub fn review_deletion(object: &Object, snapshot: &Snapshot) -> Vec<Finding> {
    if !(snapshot.is_ours(object) || is_stranded(object, snapshot)) || object.metadata().deletion_timestamp.is_some() {
        return Vec::new();
    }
    protection(object).or_else(|| loss(object, snapshot)).into_iter().collect()
}

/// Whether what made it ours may have gone just before it, in the same prune.
fn is_stranded(object: &Object, snapshot: &Snapshot) -> bool {
    let has_lost_class = |it: &Gateway| snapshot.class(&it.class).is_none() && it.held_tunnel().is_some();
    match object {
        Object::Gateway(gateway) => has_lost_class(gateway),
        Object::ListenerSet(set) => snapshot.parent_of(set).is_none_or(|gateway| has_lost_class(gateway)),
        Object::Route(route) => route.parent_keys().any(|parent| {
            parent.0 != Kind::IngressClass && snapshot.gateway_behind(parent).is_none_or(|it| has_lost_class(it))
        }),
        _ => false,
    }
}

fn protection(object: &Object) -> Option<Finding> {
    let kind = object.kind();
    (DELETION_PROTECTION.kinds.contains(&kind) && DELETION_PROTECTION.holds_back(object.metadata())).then(|| {
        let problem = format!("{kind} {} is protected from deletion", object.key());
        Finding::new(Rule::DeletionProtected, DELETION_PROTECTION.field(), problem, "remove the annotation first")
    })
}

fn loss(object: &Object, snapshot: &Snapshot) -> Option<Finding> {
    let (kind, key) = (object.kind(), object.key());
    let routes: Vec<_> = match kind {
        Kind::Tunnel => snapshot.routes_through(&key).collect(),
        Kind::Gateway => snapshot.routes_on([&key]).collect(),
        Kind::IngressClass => {
            let ingresses = snapshot.all(Kind::Ingress).filter_map(|(_, object)| object.as_route());
            ingresses.filter(|it| snapshot.class_of(it).is_some_and(|class| Key::of(&class.metadata) == key)).collect()
        }
        _ => return None,
    };
    let is_through_it = |attachment: &&Attachment<'_>| match kind {
        Kind::Tunnel => attachment.admitting_tunnel() == Some(&key),
        _ => (kind == Kind::IngressClass || attachment.gateway.key == key) && attachment.plane.is_ok(),
    };
    let (mut served, mut hostnames) = (0, BTreeSet::<Hostname>::new());
    for route in routes {
        let binding = Binding::of(route, snapshot);
        let admitted: Vec<_> = binding.attachments.iter().filter(is_through_it).flat_map(|it| &it.listeners).collect();
        served += usize::from(!admitted.is_empty());
        hostnames.extend(admitted.iter().flat_map(|admitted| admitted.hostnames.iter().cloned()));
    }
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let named = Vec::from_iter(hostnames.iter().take(MOST_NAMED).map(Hostname::as_str)).join(", ");
    let what = match hostnames.len() {
        // Behind the proxy, a route without hostnames takes them all.
        0 => counted(served, "route"),
        count @ 1..=MOST_NAMED => format!("{} ({named})", counted(count, "hostname")),
        count => format!("{count} hostnames ({named}, ...)"),
    };
    let fix = format!("if that is a mistake, apply it again, and set {}: \"true\"", DELETION_PROTECTION.key);
    (served > 0).then(|| Finding::new(Rule::DeletionUnpublishes, "", format!("{kind} {key} stops serving {what}"), fix))
}
