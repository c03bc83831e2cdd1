//! What cannot be judged because of a `${var}` that Flux or envsubst will fill in later.

use flaregate_shared::manifest::Document;
use flaregate_shared::{Rule, Severity};
use serde_json::Value;

use crate::fault::Fault;

pub fn in_text(text: &str) -> bool {
    text.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))
}

pub fn anywhere(value: &Value) -> bool {
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) => items.iter().any(anywhere),
        Value::Object(fields) => fields.values().any(anywhere),
        _ => false,
    }
}

/// Drops a fault that is about a placeholder, and makes a warning of one that filling them in may cure.
pub fn excuse(mut fault: Fault, document: &Document, grants_have_placeholders: bool) -> Option<Fault> {
    let written = |field| document.locate(field).1;
    if written(&fault.field).as_str().is_some_and(in_text)
        || (!fault.refuses() && !fault.field.is_empty() && anywhere(written(&fault.field)))
        || in_text(&fault.problem)
        || (fault.rule == Rule::HostnameOutsideZones.id() && anywhere(written("spec.zones")))
    {
        return None;
    }
    if (fault.grant.is_some() && grants_have_placeholders) || (fault.field.is_empty() && anywhere(&document.value)) {
        fault.severity = Severity::Warn;
    }
    Some(fault)
}
