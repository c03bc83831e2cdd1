//! Stops a tunnel's pods, or removes their objects.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use serde_json::json;

use super::deployment::CONTROLLER;
use super::list_pods;
use crate::base::Failure;
use crate::cluster::Verb;
use crate::control::Pass;
use crate::plane::{Layout, MANAGED_BY, has_ended};

/// Scales a Deployment to zero. Pods are never deleted: one that matches may be somebody else's.
pub async fn stop(pass: &Pass, layout: &Layout, live: &Deployment) -> Result<(), Failure> {
    let patch = json!({"metadata": {"uid": live.metadata.uid}, "spec": {"replicas": 0}});
    Ok(pass.context.cluster.typed::<Deployment>(&layout.deployment, Verb::Merge(patch)).await.map(drop)?)
}

/// The names of the pods that may still hold connections.
pub async fn running_pods(pass: &Pass, layout: &Layout) -> Result<Vec<String>, Failure> {
    Ok(list_pods(pass, layout).await?.iter().filter(|pod| !has_ended(pod)).map(ResourceExt::name_any).collect())
}

/// Whether this installation, and not another of flaregate, has rendered a plane.
pub async fn is_rendered_here(pass: &Pass, layout: &Layout) -> Result<bool, Failure> {
    let live: Option<Deployment> = pass.read_own(&layout.deployment).await?;
    let controller = live.as_ref().and_then(|live| live.annotations().get(CONTROLLER));
    Ok(controller == Some(&pass.context.cache.read().settings().controller_name))
}

/// Removes a shared or a dedicated plane. The Deployment goes last, since it shows that something is left to remove.
pub async fn dismantle(pass: &Pass, layout: &Layout) -> Result<(), Failure> {
    // Another controller's Deployment may have the same name and owner.
    let live: Option<Deployment> = pass.read_own(&layout.deployment).await?;
    if live.is_none_or(|live| live.labels().get(MANAGED_BY.0).is_none_or(|name| name != MANAGED_BY.1)) {
        return Ok(());
    }
    pass.delete_own::<HorizontalPodAutoscaler>(&layout.deployment).await?;
    pass.delete_own::<Service>(&layout.service()).await?;
    pass.delete_own::<NetworkPolicy>(&layout.network_policy()).await?;
    for secret in [&layout.generated_auth().secret, &layout.stored_table(), &layout.connector_token.secret] {
        pass.delete_own::<Secret>(secret).await?;
    }
    pass.delete_own::<Deployment>(&layout.deployment).await
}
