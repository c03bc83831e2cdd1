//! What cannot be judged because of a `${var}` that Flux or envsubst will fill in later.

use std::collections::BTreeSet;

use flaregate_shared::access::target_references;
use flaregate_shared::manifest::YamlDocument;
use flaregate_shared::model::annotations::HOSTNAME;
use flaregate_shared::{Key, Kind, Object, Rule, Severity, Snapshot};
use serde_json::Value;

use super::input::Defaulted;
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

/// Rules that compare the hostnames of routes and listeners, and may blame any object for the result.
const ON_HOSTNAMES: [Rule; 19] = [
    Rule::AccessRequiredUnmet,
    Rule::AccessRequiredWildcard,
    Rule::EmptyTarget,
    Rule::HostnameNotAdmitted,
    Rule::HostnameNotOwned,
    Rule::HostnameNotServed,
    Rule::IdleListener,
    Rule::LoginBorrowed,
    Rule::LoginRemoved,
    Rule::NothingToInherit,
    Rule::RouteKindConflict,
    Rule::RouteNotAttached,
    Rule::RouteOutsideZones,
    Rule::RouteShadowed,
    Rule::RouteWithoutHostname,
    Rule::RoutesDisagree,
    Rule::SharedDomain,
    Rule::TargetBroken,
    Rule::WildcardDepth,
];

/// The routes, Gateways and ListenerSets that have a placeholder in a hostname.
pub(crate) struct UnknownHostnames(BTreeSet<(Kind, Key)>);

impl UnknownHostnames {
    pub(super) fn among<'a>(objects: impl Iterator<Item = &'a Defaulted>) -> Self {
        let fields = ["spec.hostnames.*", "spec.rules.*.host", "spec.listeners.*.hostname"];
        let unknown = objects.filter(|Defaulted { object, manifest }| {
            fields.iter().any(|field| hides(manifest, field)) || HOSTNAME.get(object.metadata()).is_some_and(in_text)
        });
        Self(unknown.map(|it| (it.object.kind(), it.object.key())).collect())
    }

    /// Whether a fault of `object` may come from one of them.
    pub(super) fn may_cause(&self, fault: &Fault, object: &Object, snapshot: &Snapshot) -> bool {
        let is_named =
            |(_, key): &(Kind, Key)| fault.problem.split([' ', ',', '\'']).any(|word| word == key.to_string());
        let has_other_cause = fault.rule == Rule::RouteNotAttached.id() && !fault.is_hostname_mismatch;
        !has_other_cause
            && ON_HOSTNAMES.iter().any(|rule| fault.rule == rule.id())
            && (self.concern((object.kind(), object.key()), snapshot) || self.0.iter().any(is_named))
    }

    /// Whether it is one of them, or gets its hostnames from one.
    fn concern(&self, id: (Kind, Key), snapshot: &Snapshot) -> bool {
        let sources: Vec<(Kind, Key)> = match snapshot.get(id.0, &id.1) {
            Some(Object::Route(route)) => {
                let gateways = snapshot.gateways_of(route).map(|gateway| (Kind::Gateway, &gateway.key));
                gateways.chain(route.parent_keys()).map(|(kind, key)| (kind, key.clone())).collect()
            }
            Some(Object::AccessApplication(application)) => {
                target_references(application).into_iter().map(|(_, it)| (it.to, it.target)).collect()
            }
            _ => Vec::new(),
        };
        self.0.contains(&id) || sources.into_iter().any(|source| self.concern(source, snapshot))
    }
}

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
