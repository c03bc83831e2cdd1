//! The connectors' Deployment: whether it needs a write, and how far its rollout is.

use std::time::Duration;

use flaregate_shared::api::DEFAULT_PLANE_REPLICAS;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PodSpec, Secret};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::Pods;
use crate::base::Failure;
use crate::base::json::contains;
use crate::cluster::FIELD_MANAGER;
use crate::control::owned::{SPEC_DIGEST, stamp};
use crate::plane::Layout;

pub const TOKEN_REVISION: &str = "cfgate.io/tunnel-token-revision";
/// On a plane's Deployment. Two installations can share a cluster if their controllers have different names.
pub const CONTROLLER: &str = "cf.k8s.lex.la/controller-name";
/// On the Deployment itself, where a change restarts nothing.
const TOKEN_DIGEST: &str = "cfgate.io/tunnel-token-digest";
/// The Deployment's watch reports progress; this is only a safety net.
const ROLLOUT_POLL: Duration = Duration::from_secs(300);

pub fn render(layout: &Layout, replicas: Option<i32>, template: Value) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": layout.selector}, "template": template});
    layout.render::<Deployment>(&layout.deployment, json!({"spec": spec}))
}

pub fn template(live: &Deployment) -> Option<&PodSpec> {
    live.spec.as_ref()?.template.spec.as_ref()
}

/// Whether no pod of an earlier template exists, or can still be made.
pub fn has_one_template(live: &Deployment) -> bool {
    let (status, generation) = (live.status.clone().unwrap_or_default(), live.metadata.generation);
    let is_updated = status.replicas.unwrap_or(0) == status.updated_replicas.unwrap_or(0);
    generation == Some(1) || (status.observed_generation >= generation && is_updated)
}

/// None leaves them to the autoscaler. A field that its only manager stops applying is reset, here to one pod, so the
/// count is kept until the autoscaler has written its own.
pub fn replicas(pods: &Pods, live: Option<&Deployment>) -> Option<i32> {
    let Some(autoscaling) = &pods.autoscaling else { return Some(pods.cloudflared.replicas) };
    let Some(live) = live else { return Some(autoscaling.min_replicas.unwrap_or(DEFAULT_PLANE_REPLICAS)) };
    let is_scaled = live.managed_fields().iter().any(|entry| entry.subresource.as_deref() == Some("scale"));
    live.spec.as_ref()?.replicas.filter(|_| !is_scaled)
}

/// The revision moves on only with the token itself, and not with a label on its Secret.
pub fn token_revision(live: Option<&Deployment>, secret: &Secret, token_digest: &str) -> String {
    let unchanged = live.filter(|live| live.annotations().get(TOKEN_DIGEST).is_some_and(|it| it == token_digest));
    let pod = unchanged.and_then(|live| live.spec.as_ref()?.template.metadata.as_ref());
    pod.and_then(|pod| pod.annotations.as_ref()?.get(TOKEN_REVISION).cloned()).unwrap_or_else(|| {
        format!("{}/{}", secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default())
    })
}

/// What to apply, if anything.
pub fn to_apply(mut rendered: Value, live: Option<&Deployment>, token_digest: &str) -> Option<Value> {
    let spec_digest = stamp(&mut rendered);
    json_patch::merge(&mut rendered, &json!({"metadata": {"annotations": {TOKEN_DIGEST: token_digest}}}));
    let Some(live) = live.filter(|live| live.annotations().get(SPEC_DIGEST) == Some(&spec_digest)) else {
        return Some(rendered);
    };
    // Platforms tune resources, and the API server respells quantities. Neither is drift to repair.
    let running =
        template(live).into_iter().flat_map(|pod| pod.containers.iter().chain(pod.init_containers.iter().flatten()));
    for list in ["containers", "initContainers"] {
        if let Some(Value::Object(own)) = rendered.pointer_mut(&format!("/spec/template/spec/{list}/0"))
            && let Some(tuned) = running.clone().find(|live| own.get("name").is_some_and(|name| *name == live.name))
            && let Some(resources) = &tuned.resources
        {
            own.insert("resources".to_owned(), json!(resources));
        }
    }
    (!contains(&json!(live), &rendered)).then_some(rendered)
}

/// The patch that turns the fields of the controller that made the Deployment into ours, if that was another.
/// Otherwise a field that it once set would stay for ever, whatever the spec says.
pub fn takeover(live: &Deployment) -> Option<Value> {
    let mut managers =
        live.metadata.managed_fields.clone().filter(|_| !live.annotations().contains_key(SPEC_DIGEST))?;
    let maker = managers.iter_mut().find(|entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:selector").is_some())
    })?;
    (maker.manager, maker.operation) = (Some(FIELD_MANAGER.to_owned()), Some("Apply".to_owned()));
    Some(json!({"metadata": {"resourceVersion": live.metadata.resource_version, "managedFields": managers}}))
}

pub struct Rollout {
    pub existing: i32,
    pub ready: i32,
    pub generation: Option<i64>,
    pub completion: Result<(), Failure>,
}

impl Rollout {
    /// Old pods that are healthy, or extra ones during a surge, do not make a rollout complete.
    pub fn of(live: Option<&Deployment>) -> Self {
        let status = live.and_then(|live| live.status.clone()).unwrap_or_default();
        let wanted = live.and_then(|live| live.spec.as_ref()?.replicas).unwrap_or(1);
        let counts = [status.replicas, status.updated_replicas, status.ready_replicas, status.available_replicas]
            .map(Option::unwrap_or_default);
        let [existing, updated, ready, available] = counts;
        let generation = live.and_then(|live| live.metadata.generation);
        let is_seen = live.is_some() && status.observed_generation >= generation;
        let completion = (is_seen && counts == [wanted; 4]).then_some(()).ok_or_else(|| {
            let message = format!(
                "waiting for {wanted} connectors: {existing} exist, {updated} are up to date, {available} are available"
            );
            Failure::waiting(message, ROLLOUT_POLL).with_reason("DeploymentNotReady")
        });
        Self { existing, ready, generation, completion }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_is_complete_only_with_exactly_the_wanted_pods_of_this_generation() {
        let is_complete = |seen: i64, [existing, updated, ready]: [i32; 3]| {
            let status = json!({"observedGeneration": seen, "replicas": existing, "updatedReplicas": updated, "readyReplicas": ready, "availableReplicas": ready});
            let live = json!({"metadata": {"generation": 5}, "spec": {"replicas": 2}, "status": status});
            Rollout::of(Some(&serde_json::from_value(live).unwrap())).completion.is_ok()
        };
        assert!(is_complete(5, [2, 2, 2]));
        assert!(
            !is_complete(4, [2, 2, 2])
                && !is_complete(5, [3, 2, 2])
                && !is_complete(5, [2, 1, 2])
                && !is_complete(5, [2, 2, 1])
        );
        assert!(Rollout::of(None).completion.is_err());
    }
}
