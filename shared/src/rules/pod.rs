//! Settings of a tunnel's pods that Kubernetes would reject, or could never start a pod with.

use k8s_openapi::api::core::v1::{Toleration, TopologySpreadConstraint};

use super::Rule;
use crate::Finding;
use crate::api::{CloudflareTunnelSpec, given};
use crate::finding::quoted;
use crate::model::labels::{is_label_key, is_object_name};

const AS_SHOWN: &str = "give the name as kubectl shows it: lower-case letters, digits and hyphens";

/// A field's name, the problem and the fix.
type FieldFault = (&'static str, String, &'static str);

pub(super) fn check(spec: &CloudflareTunnelSpec, findings: &mut Vec<Finding>) {
    let mut refuse = |parent: &str, faults: Vec<Option<FieldFault>>| {
        findings.extend(faults.into_iter().flatten().map(|(name, problem, fix)| {
            Finding::new(Rule::ConnectorSetting, format!("spec.{parent}.{name}"), problem, fix)
        }));
    };
    if let Some(pool) = spec.ca_pool() {
        let key_fix = "use letters, digits, \"-\", \"_\" and \".\"";
        refuse(
            "originDefaults.caPoolSecretRef",
            vec![
                unless(is_object_name, "name", &pool.name, "name of a Secret", AS_SHOWN),
                unless(is_secret_key, "key", pool.key(), "key of a Secret", key_fix),
            ],
        );
    }
    refuse("proxy", vec![spec.proxy.as_ref().and_then(|proxy| image(given(&proxy.image)?))]);
    let Some(cloudflared) = &spec.cloudflared else { return };
    let class = given(&cloudflared.priority_class_name)
        .and_then(|name| unless(is_object_name, "priorityClassName", name, "name of a PriorityClass", AS_SHOWN));
    refuse("cloudflared", vec![image(&cloudflared.image), class]);
    for (index, entry) in cloudflared.tolerations.iter().enumerate() {
        refuse(&format!("cloudflared.tolerations[{index}]"), toleration(entry));
    }
    for (index, entry) in cloudflared.topology_spread_constraints.iter().enumerate() {
        refuse(&format!("cloudflared.topologySpreadConstraints[{index}]"), spread(entry));
    }
}

pub(super) fn is_resource_name(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
        || (is_label_key(name) && (name.contains('/') || name.starts_with("hugepages-")))
}

fn is_secret_key(key: &str) -> bool {
    key != "." && !key.starts_with("..") && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn unless(
    is_valid: fn(&str) -> bool,
    name: &'static str,
    value: &str,
    what: &str,
    fix: &'static str,
) -> Option<FieldFault> {
    (!is_valid(value)).then(|| (name, format!("{} is no {what}", quoted(value)), fix))
}

fn image(written: &str) -> Option<FieldFault> {
    unless(|text| !text.contains(char::is_whitespace), "image", written, "image name", "remove the white space")
}

fn toleration(entry: &Toleration) -> Vec<Option<FieldFault>> {
    let (operator, effect) = (given(&entry.operator).unwrap_or("Equal"), given(&entry.effect).unwrap_or_default());
    let is_operator = |text: &str| matches!(text, "Equal" | "Exists" | "Lt" | "Gt");
    let is_effect = |text: &str| matches!(text, "" | "NoSchedule" | "PreferNoSchedule" | "NoExecute");
    let when = |broken: bool, name, problem: &str, fix| broken.then(|| (name, problem.to_owned(), fix));
    vec![
        given(&entry.key).and_then(|key| unless(is_label_key, "key", key, "key of a taint", "copy it from the node")),
        unless(is_operator, "operator", operator, "operator", "write Equal or Exists"),
        unless(is_effect, "effect", effect, "effect", "write NoSchedule, PreferNoSchedule or NoExecute"),
        when(
            operator == "Equal" && given(&entry.key).is_none(),
            "operator",
            "Equal needs a key",
            "set key, or use Exists to tolerate every taint",
        ),
        when(
            operator == "Exists" && given(&entry.value).is_some(),
            "value",
            "Exists takes no value",
            "remove it, or use Equal",
        ),
        when(
            entry.toleration_seconds.is_some() && is_effect(effect) && effect != "NoExecute",
            "tolerationSeconds",
            "it needs effect: NoExecute",
            "set that effect, or remove it",
        ),
    ]
}

fn spread(entry: &TopologySpreadConstraint) -> Vec<Option<FieldFault>> {
    let is_action = |text: &str| matches!(text, "DoNotSchedule" | "ScheduleAnyway");
    vec![
        (entry.max_skew < 1).then(|| ("maxSkew", format!("{} is not above zero", entry.max_skew), "use 1 or more")),
        unless(is_label_key, "topologyKey", &entry.topology_key, "key of a label", "name a label of the nodes"),
        unless(
            is_action,
            "whenUnsatisfiable",
            &entry.when_unsatisfiable,
            "action",
            "write DoNotSchedule or ScheduleAnyway",
        ),
    ]
}
