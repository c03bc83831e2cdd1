//! Whether the connectors' Deployment needs a write, and how far its rollout is.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::desired::TOKEN_REVISION;
use crate::cluster::FIELD_MANAGER;
use crate::cluster::owned::contains;
use crate::control::Failure;
use crate::sha256_hex;

/// On the Deployment itself, where a change restarts nothing.
const TOKEN_DIGEST: &str = "cfgate.io/tunnel-token-digest";
pub const SPEC_DIGEST: &str = "cfgate.io/spec-digest";
/// The Deployment's watch reports progress; this is only a safety net.
const ROLLOUT_POLL: Duration = Duration::from_secs(300);

/// The revision moves on only with the token itself, and not with a label on its Secret.
pub fn token_revision(live: Option<&Deployment>, secret: &ObjectMeta, token_digest: &str) -> String {
    let unchanged = live.filter(|live| annotation(&live.metadata, TOKEN_DIGEST) == Some(token_digest));
    let current =
        unchanged.and_then(|live| annotation(live.spec.as_ref()?.template.metadata.as_ref()?, TOKEN_REVISION));
    current.map_or_else(
        || {
            format!(
                "{}/{}",
                secret.uid.as_deref().unwrap_or_default(),
                secret.resource_version.as_deref().unwrap_or_default()
            )
        },
        str::to_owned,
    )
}

/// What to apply, if anything.
pub fn deployment_to_apply(mut rendered: Value, live: Option<&Deployment>, token_digest: &str) -> Option<Value> {
    // The digest shows what comparing cannot: that a field which we used to set is no longer wanted.
    let spec_digest = sha256_hex(rendered.to_string());
    let annotations = json!({TOKEN_DIGEST: token_digest, SPEC_DIGEST: spec_digest});
    json_patch::merge(&mut rendered, &json!({"metadata": {"annotations": annotations}}));

    let Some(live) = live.filter(|live| annotation(&live.metadata, SPEC_DIGEST) == Some(&spec_digest)) else {
        return Some(rendered);
    };
    // Platforms tune resources, and the API server respells quantities. Neither is drift to repair.
    let pod = live.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    for (list, containers) in [
        ("containers", pod.map(|pod| &pod.containers)),
        ("initContainers", pod.and_then(|pod| pod.init_containers.as_ref())),
    ] {
        if let Some(Value::Object(own)) = rendered.pointer_mut(&format!("/spec/template/spec/{list}/0"))
            && let Some(tuned) =
                containers.into_iter().flatten().find(|live| own.get("name").is_some_and(|name| *name == live.name))
            && let Some(resources) = &tuned.resources
        {
            own.insert("resources".to_owned(), json!(resources));
        }
    }
    (!contains(&json!(live), &rendered)).then_some(rendered)
}

/// The Deployment's field managers with the fields of the controller that made it turned into ours. Otherwise a field
/// that it once set would stay for ever, whatever the spec says.
pub fn managers_after_takeover(live: &Deployment) -> Option<Vec<ManagedFieldsEntry>> {
    let mut managers =
        live.metadata.managed_fields.clone().filter(|_| annotation(&live.metadata, SPEC_DIGEST).is_none())?;
    let set_selector = |entry: &ManagedFieldsEntry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:selector").is_some())
    };
    let maker = managers.iter_mut().find(|entry| set_selector(entry))?;
    (maker.manager, maker.operation) = (Some(FIELD_MANAGER.to_owned()), Some("Apply".to_owned()));
    Some(managers)
}

#[derive(Debug)]
pub struct Rollout {
    pub existing: i32,
    pub ready: i32,
    pub completion: Result<(), Failure>,
}

/// Old pods that are healthy, or extra ones during a surge, do not make a rollout complete.
pub fn rollout(live: Option<&Deployment>) -> Rollout {
    let status = live.and_then(|live| live.status.clone()).unwrap_or_default();
    let wanted = live.and_then(|live| live.spec.as_ref()?.replicas).unwrap_or(1);
    let counts = [status.replicas, status.updated_replicas, status.ready_replicas, status.available_replicas]
        .map(Option::unwrap_or_default);
    let [existing, updated, ready, available] = counts;
    let is_seen = live.is_some_and(|live| status.observed_generation >= live.metadata.generation);
    let completion = (is_seen && counts == [wanted; 4]).then_some(()).ok_or_else(|| {
        let message = format!(
            "waiting for {wanted} connectors: {existing} exist, {updated} are up to date, {available} are available"
        );
        Failure::waiting(message, ROLLOUT_POLL).with_reason("DeploymentNotReady")
    });
    Rollout { existing, ready, completion }
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_is_complete_only_with_exactly_the_wanted_pods_of_this_generation() {
        let is_complete = |seen: i64, [existing, updated, ready]: [i32; 3]| {
            let status = json!({"observedGeneration": seen, "replicas": existing, "updatedReplicas": updated, "readyReplicas": ready, "availableReplicas": ready});
            let live = json!({"metadata": {"generation": 5}, "spec": {"replicas": 2}, "status": status});
            rollout(Some(&serde_json::from_value(live).unwrap())).completion.is_ok()
        };
        assert!(is_complete(5, [2, 2, 2]));
        assert!(
            !is_complete(4, [2, 2, 2])
                && !is_complete(5, [3, 2, 2])
                && !is_complete(5, [2, 1, 2])
                && !is_complete(5, [2, 2, 1])
        );
        assert!(rollout(None).completion.is_err());
    }
}
