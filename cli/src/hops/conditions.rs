//! Reads what the operator has written into a status.

use flaregate_operator::control::conditions::{READY, find};
use flaregate_operator::control::pause::is_paused;
use flaregate_operator::inspect::Outcome;
use flaregate_shared::{Hostname, Object};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::Value;

pub const ACCEPTED: &str = "Accepted";

/// The conditions in a status, or in one of its entries for a parent.
pub fn of(holder: &Value) -> Vec<Condition> {
    holder.get("conditions").and_then(|stored| Vec::deserialize(stored).ok()).unwrap_or_default()
}

/// The condition of this type, if it is false.
pub fn failing<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    find(conditions, name).filter(|condition| condition.status == "False")
}

/// What it says, which is at least its reason.
pub fn text(condition: &Condition) -> &str {
    if condition.message.is_empty() { &condition.reason } else { &condition.message }
}

/// For an object on whose present version there is no verdict.
pub fn unreported(subject: impl std::fmt::Display) -> Outcome {
    Outcome::failed(format!("the operator has not reported on this version of {subject}"))
        .or_fix("wait a moment; if it stays so, run kubectl flaregate doctor")
}

/// Why an object of `cfgate.io` is not Ready. None if it is, or is of another kind.
pub fn unready(object: &Object) -> Option<Outcome> {
    let conditions = match object {
        Object::Tunnel(it) => it.status.as_ref().map(|status| &status.conditions),
        Object::Dns(it) => it.status.as_ref().map(|status| &status.conditions),
        Object::AccessPolicy(it) => it.status.as_ref().map(|status| &status.conditions),
        Object::AccessApplication(it) => it.status.as_ref().map(|status| &status.conditions),
        _ => return None,
    };
    let (metadata, subject) = (object.metadata(), format!("{} {}", object.kind(), object.key()));
    if is_paused(metadata) {
        let paused = Outcome::warning(format!("{subject} is paused, so no change reaches Cloudflare"));
        return Some(paused.or_fix("remove its annotation cfgate.io/paused"));
    }
    match conditions.and_then(|all| find(all, READY)).filter(|it| it.observed_generation == metadata.generation) {
        None => Some(unreported(subject)),
        Some(ready) => (ready.status != "True").then(|| Outcome::failed(text(ready)).about(subject)),
    }
}

/// Whether a message names this very hostname, and not merely a longer one.
pub fn mentions(message: &str, hostname: &Hostname) -> bool {
    let mut words = message.split(|c: char| !c.is_ascii_alphanumeric() && !"*.-_".contains(c));
    words.any(|word| word.trim_end_matches('.') == hostname.as_str())
}
