//! What cannot be judged because of a `${var}` that Flux or envsubst will fill in later.

use flaregate_shared::manifest::YamlDocument;
use flaregate_shared::{Rule, Severity};
use serde_json::Value;

use crate::fault::Fault;

/// Rules that blame one field and read another: the rule, how the blamed field ends, and the other field.
const READS: [(Rule, &str, &str); 14] = [
    (Rule::HostnameOutsideZones, "", "spec.zones.*.name"),
    (Rule::RecordValue, "", "spec.externalTarget.type"),
    (Rule::HostnameConflict, "", "spec.source.explicit.*.ttl"),
    (Rule::HostnameConflict, "", "spec.source.explicit.*.proxied"),
    (Rule::HostnameConflict, "", "spec.defaults.ttl"),
    (Rule::HostnameConflict, "", "spec.defaults.proxied"),
    (Rule::PolicyPrecedence, "", "spec.policyRefs.*.precedence"),
    (Rule::ApplicationSetting, "autoRedirectToIdentity", "spec.application.allowedIdps"),
    (Rule::UndeclaredToken, "", "spec.serviceTokens.*.name"),
    (Rule::ServiceAuthWithoutToken, "", "spec.include"),
    (Rule::AllowEveryone, "", "spec.decision"),
    (Rule::NeverMatches, "", "spec.decision"),
    (Rule::ApprovalGroup, "", "spec.approvalGroups.*.emails"),
    (Rule::RouteFeature, "backendRefs", "spec.rules.*.backendRefs.*.weight"),
];

pub(crate) fn in_text(text: &str) -> bool {
    text.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))
}

pub(crate) fn anywhere(value: &Value) -> bool {
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) => items.iter().any(anywhere),
        Value::Object(fields) => fields.values().any(anywhere),
        _ => false,
    }
}

/// Whether a placeholder stands for the value at `path`, or for one of its ancestors. `*` is any item of a list.
fn hides(value: &Value, path: &str) -> bool {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) if step == "*" => items.iter().any(|item| hides(item, rest)),
        _ => value.get(step).is_some_and(|child| hides(child, rest)),
    }
}

/// Drops a fault that is about a placeholder, and makes a warning of one that filling them in may cure.
pub(crate) fn excuse(mut fault: Fault, document: &YamlDocument, grants_have_placeholders: bool) -> Option<Fault> {
    let written = |field| document.locate(field).1;
    if written(&fault.field).as_str().is_some_and(in_text)
        || (!fault.refuses() && !fault.field.is_empty() && anywhere(written(&fault.field)))
        || in_text(&fault.problem)
        || READS.iter().any(|(rule, blamed, read)| {
            fault.rule == rule.id() && fault.field.ends_with(blamed) && hides(&document.value, read)
        })
    {
        return None;
    }
    if (fault.grant.is_some() && grants_have_placeholders) || (fault.field.is_empty() && anywhere(&document.value)) {
        fault.severity = Severity::Warn;
    }
    Some(fault)
}
