//! The status of our GatewayClasses, Gateways, ListenerSets, routes, Ingresses and BackendTLSPolicies.
//!
//! Each is a pure function of the snapshot and of the few [`Facts`] that it does not hold.

mod backend_tls;
mod class;
mod facts;
mod ingress;
mod listeners;
mod moves;
mod parents;
mod route;

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::model::gateway::{Gateway, TUNNEL_CONFIRMED};
use flaregate_shared::model::route::ParentRef;
use flaregate_shared::{Kind, Object, Snapshot};
use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use self::facts::Facts;
pub use self::route::{ACCESS_PROTECTED, PUBLISHED, SHADOWED};
use crate::base::Failure;
use crate::cluster::EventType;
use crate::control::conditions::{self, PROGRAMMED, Verdict};
use crate::control::pause::PAUSED;
use crate::control::{Controller, Next, Pass};
use crate::delivery::Deliveries;
use crate::document::Published;
use crate::plane::{DedicatedStatus, Omissions};

const ACCEPTED: &str = "Accepted";
const RESOLVED_REFS: &str = "ResolvedRefs";
/// Conditions that we set only on some objects, and so must take away again.
const OCCASIONAL_CONDITIONS: &[&str] = &[
    route::ACCESS_POLICY_RESOLVED,
    route::PARTIALLY_INVALID,
    route::TUNNEL_PAUSED,
    PUBLISHED,
    moves::MOVED,
    SHADOWED,
    listeners::CONFLICTED,
    listeners::PERMISSIVE_HOSTNAME,
    parents::TUNNEL_SHARED,
    parents::APPLIED,
    TUNNEL_CONFIRMED,
    PAUSED,
    RESOLVED_REFS,
];

/// What a pass has to say about an object.
#[derive(Default)]
struct StatusUpdate {
    /// The whole new status, if it differs from the stored one.
    status: Option<Value>,
    events: Vec<(EventType, &'static str, String)>,
    /// For the metric, on the Gateways that stand for a plane of `cf.k8s.lex.la`.
    readiness: Option<bool>,
    /// When to report again, if no change would show that this is out of date.
    look_again: Option<Duration>,
}

pub struct Statuses {
    pub published: Arc<Published>,
    /// What the documents leave out.
    pub omissions: Arc<Omissions>,
    pub deliveries: Arc<Deliveries>,
}

impl Controller for Statuses {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async move { self.write(&pass, None).await })
    }
}

impl Statuses {
    /// `plane` is for a Gateway that asks for a dedicated one.
    pub async fn write(&self, pass: &Pass, plane: Option<DedicatedStatus>) -> Result<Next, Failure> {
        let (context, kind, key) = (&pass.context, pass.kind, &pass.key);
        let Some(object) = &pass.subject else {
            context.metrics.forget(kind, key);
            return Ok(Next::OnChange);
        };
        let facts = Facts { plane, ..Facts::gather(pass, object, &self.deliveries).await? };
        let report = self.report(object, &facts, &context.cache.read(), context.now());
        report.look_again.into_iter().for_each(|delay| pass.look_again(delay));
        match report.readiness {
            Some(is_ready) => {
                context.metrics.readiness(kind, key, is_ready);
                context.metrics.paused(kind, key, facts.plane.as_ref().is_some_and(|plane| plane.pause.is_some()));
            }
            None if kind == Kind::Gateway => context.metrics.forget(kind, key),
            None => {}
        }
        if let Some(status) = report.status {
            context.cluster.share_status(kind, object.metadata(), status).await?;
        } else if let Object::GatewayClass(class) = object {
            class::hold_while_in_use(pass, class).await?;
        }
        for (event_type, reason, note) in report.events {
            pass.emit(event_type, reason, &note).await;
        }
        // CRDs are not watched.
        let next = if facts.bundle_version.is_some() { Next::Resync } else { Next::OnChange };
        facts.plane.map_or(Ok(next), |plane| plane.outcome.map(|_| Next::Resync))
    }

    fn report(&self, object: &Object, facts: &Facts, snapshot: &Snapshot, now: Timestamp) -> StatusUpdate {
        match object {
            Object::Route(route) => route::report(route, snapshot, self, now),
            Object::BackendTlsPolicy(policy) => backend_tls::report(policy, snapshot, now),
            Object::Gateway(gateway) if snapshot.class(&gateway.class).is_none() => {
                parents::classless_report(gateway, snapshot, now)
            }
            _ if !snapshot.is_ours(object) => StatusUpdate::default(),
            Object::GatewayClass(class) => class::report(class, facts, snapshot, now),
            Object::Gateway(gateway) => parents::gateway_report(gateway, facts, snapshot, now),
            Object::ListenerSet(set) => parents::set_report(set, facts, snapshot, now),
            _ => StatusUpdate::default(),
        }
    }
}

pub fn is_programmed(gateway: &Gateway) -> bool {
    conditions::is_current(&stored_conditions(&gateway.status), PROGRAMMED, gateway.metadata.generation)
}

/// The conditions of `holder`, a part of a stored status, with ours set and any other controller's left alone.
fn merged_conditions(
    holder: &Value,
    verdicts: Vec<Verdict>,
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    let mut merged = stored_conditions(holder);
    merged.retain(|stored| {
        !OCCASIONAL_CONDITIONS.contains(&stored.type_.as_str())
            || verdicts.iter().any(|verdict| verdict.name == stored.type_)
    });
    verdicts.into_iter().for_each(|verdict| conditions::set(&mut merged, verdict, generation, now));
    merged
}

fn stored_conditions(holder: &Value) -> Vec<Condition> {
    holder.get("conditions").and_then(|stored| Vec::<Condition>::deserialize(stored).ok()).unwrap_or_default()
}

/// What we have to say to one parent of a route, or to one ancestor of a policy.
struct ParentStatus<'a> {
    reference: ParentRef,
    controller: &'a str,
    verdicts: Vec<Verdict>,
    /// A condition to take away, beside the occasional ones.
    withdrawn: Option<&'static str>,
}

/// The status with our entries in its `list` replaced, if that changes it. Those of other controllers stay as and
/// where they are. `field` holds an entry's reference.
fn with_entries(
    stored: &Value,
    (list, field): (&str, &str),
    mut entries: Vec<ParentStatus<'_>>,
    (generation, now): (Option<i64>, Timestamp),
    snapshot: &Snapshot,
) -> Option<Value> {
    let is_ours = |entry: &Value| {
        snapshot.settings().controllers().any(|(_, name)| entry.get("controllerName").is_some_and(|own| own == name))
    };
    if entries.is_empty() && !items(stored, list).any(is_ours) {
        return None;
    }
    let render = |entry: ParentStatus<'_>, earlier: &Value| {
        let mut conditions = merged_conditions(earlier, entry.verdicts, generation, now);
        conditions.retain(|condition| Some(condition.type_.as_str()) != entry.withdrawn);
        json!({field: entry.reference, "controllerName": entry.controller, "conditions": conditions})
    };
    let mut merged = Vec::new();
    for earlier in items(stored, list) {
        let reference = earlier.get(field).and_then(|reference| ParentRef::deserialize(reference).ok());
        if !is_ours(earlier) {
            merged.push(earlier.clone());
        } else if let Some(index) = entries.iter().position(|entry| Some(&entry.reference) == reference.as_ref()) {
            merged.push(render(entries.remove(index), earlier));
        }
    }
    merged.extend(entries.into_iter().map(|entry| render(entry, &Value::Null)));
    changed(stored, json!({list: merged}))
}

/// `stored` with some fields replaced, unless that changes nothing. A null removes its field.
fn changed(stored: &Value, fields: Value) -> Option<Value> {
    let mut next = stored.clone();
    json_patch::merge(&mut next, &fields);
    (next != *stored).then_some(next)
}

fn items<'a>(holder: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    holder.get(list).and_then(Value::as_array).into_iter().flatten()
}
