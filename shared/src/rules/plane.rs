//! Rules for the classes and configs of `cf.k8s.lex.la`.

use super::Rule;
use crate::api::{
    ACCOUNT_ID_MESSAGE, BOUNDS_MESSAGE, DEFAULT_PLANE_REPLICAS, GatewayClassConfig, GatewayConfigSpec,
    REPLICAS_MESSAGE, given,
};
use crate::finding::quoted;
use crate::model::gateway::GatewayClass;
use crate::model::labels::{is_namespace_name, is_object_name};
use crate::routing::plane::{check_unmanaged, class_config};
use crate::{ApiGroup, Finding, Snapshot};

const MOST_CONNECTORS: i32 = 25;

pub(super) fn check_class(class: &GatewayClass, snapshot: &Snapshot) -> Option<Finding> {
    class_config(class, snapshot).err().filter(|_| snapshot.settings().api_of(class) == Some(ApiGroup::TunnelGateway))
}

// The API server applies the CRDs' CEL rules before the webhook is asked. They are repeated here for files.
pub(super) fn check_class_config(config: &GatewayClassConfig, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let is_id = |id: &str| id.len() == 32 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if !given(&config.spec.account_id).is_none_or(is_id) {
        let fix = "copy the id from the Cloudflare dashboard";
        findings.push(Finding::new(Rule::PlaneSetting, "spec.accountId", ACCOUNT_ID_MESSAGE, fix));
    }
    let secret = &config.spec.cloudflare_credentials_secret_ref;
    findings.extend(secret_name("cloudflareCredentialsSecretRef", &secret.name, given(&secret.namespace)));
    findings.extend(check_unmanaged(&config.spec.tunnel_id, "spec.tunnelID", snapshot).err());
}

pub(super) fn check_gateway_config(spec: &GatewayConfigSpec, findings: &mut Vec<Finding>) {
    for (field, secret) in [
        ("tunnelTokenSecretRef", Some(&spec.tunnel_token_secret_ref)),
        ("cloudflareCredentialsSecretRef", spec.cloudflare_credentials_secret_ref.as_ref()),
        ("authTokenSecretRef", spec.auth_token_secret_ref.as_ref()),
    ] {
        findings.extend(secret.and_then(|secret| secret_name(field, &secret.name, None)));
    }
    if let Some(autoscaling) = &spec.autoscaling {
        if spec.replicas.is_some() {
            findings.push(Finding::new(Rule::PlaneSetting, "spec.replicas", REPLICAS_MESSAGE, "keep one of the two"));
        }
        if autoscaling.max_replicas < autoscaling.min_replicas.unwrap_or(DEFAULT_PLANE_REPLICAS) {
            let fix = "raise maxReplicas, or lower minReplicas";
            findings.push(Finding::new(Rule::PlaneSetting, "spec.autoscaling.maxReplicas", BOUNDS_MESSAGE, fix));
        }
    }
    let most = spec.autoscaling.as_ref().map(|autoscaling| autoscaling.max_replicas);
    for (field, count) in [("spec.replicas", spec.replicas), ("spec.autoscaling.maxReplicas", most)] {
        if count.is_some_and(|count| count > MOST_CONNECTORS) {
            let problem = format!("each pod is a connector, and Cloudflare lets a tunnel have {MOST_CONNECTORS}");
            let fix = format!("give at most {MOST_CONNECTORS}, and fewer to leave room for the new pods of a rollout");
            findings.push(Finding::new(Rule::TooManyConnectors, field, problem, fix));
        }
    }
    super::tunnel::check_resources("spec", spec.resources.as_ref(), findings);
    if spec.names_foreign_image() {
        let problem = "it names another controller's proxy, which cannot read flaregate's table, so the default runs";
        findings.push(Finding::new(Rule::ForeignImage, "spec.image", problem, "remove it"));
    }
}

fn secret_name(field: &str, name: &str, namespace: Option<&str>) -> Option<Finding> {
    (!is_object_name(name) || !namespace.is_none_or(is_namespace_name)).then(|| {
        let written = namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"));
        let (problem, fix) =
            (format!("no Secret can be named {}", quoted(&written)), "give the name as kubectl shows it");
        Finding::new(Rule::ReferenceSyntax, format!("spec.{field}"), problem, fix)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::rules::{refusals, review};
    use crate::{Finding, Kind, Object, Snapshot};

    #[test]
    fn too_high_a_maximum_is_refused_but_stops_no_stored_plane() {
        let config = json!({
            "metadata": {"name": "c", "namespace": "default"},
            "spec": {"tunnelTokenSecretRef": {"name": "t"}, "autoscaling": {"maxReplicas": 50, "targetInflightPerPod": 9}},
        });
        let (config, snapshot) =
            (Object::decode(Kind::GatewayConfig, &config).unwrap(), Snapshot::new(Default::default()));
        assert!(review(&config, None, &snapshot).iter().any(Finding::refuses));
        assert!(!review(&config, Some(&config), &snapshot).iter().any(Finding::refuses));
        assert_eq!(refusals(&config, &snapshot), []);
    }
}
