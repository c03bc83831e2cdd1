//! The proxy beside a CloudflareTunnel's connectors, and the order in which it is switched on and off.
//!
//! Every connector obeys the one document, so that may name the proxy only while every pod has it. Switching on, the
//! pods go first. Switching off, the document does. `status.proxyInUse` is true for as long as the document may name it.

use std::time::Duration;

use flaregate_shared::Kind;
use flaregate_shared::api::given;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, PodSpec, Secret};
use serde_json::Value;

use super::Reader;
use super::objects::{CONTAINER, Sidecar};
use super::site::Site;
use crate::control::{Failure, Pass};
use crate::tunnel::Remote;
use crate::tunnel::connector::has_ended;

type TunnelPass<'a> = Pass<'a, flaregate_shared::api::CloudflareTunnel>;

/// Pods without the proxy are not watched.
const SWITCH_POLL: Duration = Duration::from_secs(2);

/// Whether the connectors' pods must have the proxy.
pub fn is_needed(pass: &TunnelPass<'_>) -> bool {
    pass.object.spec.is_proxied() || pass.status.proxy_in_use == Some(true)
}

fn reader<'a>(pass: &'a TunnelPass<'_>) -> Reader<'a> {
    Reader { context: pass.context, owner: (Kind::Tunnel, &pass.key) }
}

/// The Secret with the proxy's token, if the pods need one.
pub async fn auth_secret(pass: &TunnelPass<'_>) -> Result<Option<Secret>, Failure> {
    if is_needed(pass) { pass.read(&Site::beside(&pass.object).generated_auth()).await } else { Ok(None) }
}

/// Adds the proxy to the rendered Deployment, if it is needed.
pub async fn add(pass: &TunnelPass<'_>, deployment: &mut Value) -> Result<(), Failure> {
    if !is_needed(pass) {
        return Ok(());
    }
    let (site, settings) = (Site::beside(&pass.object), pass.object.spec.proxy.as_ref());
    let sidecar = Sidecar {
        site: &site,
        options: &pass.context.planes.options,
        image: settings.and_then(|proxy| given(&proxy.image)),
        resources: settings.and_then(|proxy| proxy.resources.as_ref()),
        auth_digest: &site.ensure_auth(reader(pass)).await?,
        serves_access: true,
    };
    sidecar.add_to(deployment);
    Ok(())
}

/// Whether the document is to name the proxy. A tunnel that is yet to be created has no pods without it.
pub fn is_routing(pass: &TunnelPass<'_>, remote: &Remote) -> bool {
    pass.object.spec.is_proxied() && (pass.status.proxy_in_use == Some(true) || remote.id.is_empty())
}

/// Notes in the stored status that the document may name the proxy, once every pod has it.
pub async fn switch_on(
    pass: &mut TunnelPass<'_>,
    deployment: Option<&Deployment>,
    selector: &str,
) -> Result<(), Failure> {
    if pass.object.spec.is_proxied() && pass.status.proxy_in_use != Some(true) {
        let pods: Vec<Pod> = pass.context.cluster.list(&pass.key.namespace, selector).await?;
        if deployment.is_some_and(|deployment| is_everywhere(deployment, &pods)) {
            pass.status.proxy_in_use = Some(true);
            pass.checkpoint().await?;
        }
    }
    Ok(())
}

/// Call it once the document is written. It fails, as a wait, while a switch has steps left.
pub async fn settle(pass: &mut TunnelPass<'_>) -> Result<(), Failure> {
    let waiting = |message: &str, poll| Err(Failure::waiting(message, poll).with_reason("ProxySwitching"));
    match (pass.object.spec.is_proxied(), pass.status.proxy_in_use == Some(true)) {
        (true, false) => waiting("cloudflared goes on routing until every connector pod has the proxy", SWITCH_POLL),
        (false, true) => {
            let site = Site::beside(&pass.object);
            site.remove::<Secret>(reader(pass), &site.stored_table()).await?;
            pass.status.proxy_in_use = None;
            waiting("cloudflared routes again, so the proxy is leaving the pods", Duration::ZERO)
        }
        _ => Ok(()),
    }
}

/// Whether no pod lacks the proxy, draining ones included, and none without it can still be made.
fn is_everywhere(deployment: &Deployment, pods: &[Pod]) -> bool {
    let has_proxy = |pod: Option<&PodSpec>| {
        pod.into_iter()
            .flat_map(|pod| pod.init_containers.iter().flatten())
            .any(|container| container.name == CONTAINER)
    };
    let status = deployment.status.clone().unwrap_or_default();
    let generation = deployment.metadata.generation;
    let old_ones_are_gone = status.observed_generation >= generation
        && status.replicas.unwrap_or(0) == status.updated_replicas.unwrap_or(0);
    has_proxy(deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()))
        && (generation == Some(1) || old_ones_are_gone)
        && pods.iter().all(|pod| has_ended(pod) || has_proxy(pod.spec.as_ref()))
}
