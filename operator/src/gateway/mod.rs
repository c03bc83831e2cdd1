//! The status of our GatewayClasses, Gateways and routes. Each is a pure function of the snapshot.

mod class;
mod listeners;
mod route;

use flaregate_shared::{Key, Kind, Object};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::EventType;
use crate::control::conditions::{self, Verdict};
use crate::control::{Context, Failure, Next};

/// What a pass has to say about an object.
#[derive(Default)]
struct Report {
    /// The whole new status, if it differs from the stored one.
    status: Option<Value>,
    events: Vec<(EventType, &'static str, String)>,
}

pub async fn reconcile(context: &Context, kind: Kind, key: &Key) -> Result<Next, Failure> {
    let (object, report) = {
        let (snapshot, now) = (context.cache.read(), context.now());
        let Some(object) = snapshot.get(kind, key) else { return Ok(Next::OnChange) };
        let report = match object {
            Object::GatewayClass(class) if class.is_ours() => class::report(class, now),
            Object::Gateway(gateway) if snapshot.manages(gateway) => listeners::report(gateway, &snapshot, now),
            Object::Route(route) => route::report(route, &snapshot, &context.access.verdicts, now),
            _ => Report::default(),
        };
        (object.clone(), report)
    };
    if let Some(status) = report.status {
        context.cluster.share_status(kind, object.metadata(), status).await?;
    }
    for (event_type, reason, note) in report.events {
        context.events.emit((kind, object.metadata()), event_type, reason, &note).await;
    }
    Ok(Next::OnChange)
}

/// The conditions of `holder`, a part of a stored status, with ours set and any other controller's left alone.
fn merged_conditions(
    holder: &Value,
    verdicts: Vec<Verdict>,
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    let mut merged =
        holder.get("conditions").and_then(|stored| Vec::<Condition>::deserialize(stored).ok()).unwrap_or_default();
    verdicts.into_iter().for_each(|verdict| conditions::set(&mut merged, verdict, generation, now));
    merged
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
