//! What stands beside a Deployment: a CloudflareTunnel's disruption budget, and the Service, NetworkPolicy and
//! autoscaler of a shared or a dedicated plane.

use flaregate_shared::Key;
use flaregate_shared::api::{DEFAULT_PLANE_REPLICAS, given};
use flaregate_shared::proxy::{ADMIN_PORT, IN_FLIGHT_METRIC};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Pods, pod};
use crate::base::Failure;
use crate::cluster::Typed;
use crate::control::Pass;
use crate::plane::{ADMIN_PORT_NAME, Layout, Options};

#[derive(Default)]
pub struct Budgets {
    pub own: Option<PodDisruptionBudget>,
    /// A budget that is not ours has our name or selects our pods.
    pub has_other: bool,
}

impl Budgets {
    pub async fn observe(pass: &Pass, pods: &Pods) -> Result<Self, Failure> {
        if !pods.layout.is_cfgate() {
            return Ok(Self::default());
        }
        let all: Vec<PodDisruptionBudget> = pass.read_all(&pass.key.namespace, "").await?;
        let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|budget| pass.controls(budget));
        let labels = pod::labels(pods);
        let has_other = others.into_iter().any(|budget| {
            let selector = budget.spec.and_then(|spec| Selector::try_from(spec.selector?).ok());
            Key::of(&budget.metadata) == pods.layout.deployment || selector.is_some_and(|it| it.matches(&labels))
        });
        Ok(Self { own: own.into_iter().next(), has_other })
    }

    pub async fn apply(&mut self, pass: &Pass, layout: &Layout) -> Result<(), Failure> {
        let key = &layout.deployment;
        // A pod under two budgets cannot be evicted at all, so ours gives way to one that the user made.
        if let Some(own) = self.own.take_if(|_| self.has_other) {
            pass.context.cluster.delete(&own).await?;
        } else if layout.is_cfgate() && !self.has_other {
            // A connector that cannot reach Cloudflare serves nobody, and must not block a node's drain.
            let spec = json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": layout.selector}});
            let rendered = layout.render::<PodDisruptionBudget>(key, json!({"spec": spec}));
            self.own = Some(pass.update(key, self.own.clone(), rendered).await?);
        }
        Ok(())
    }
}

/// What has to be settled before a plane's Deployment is written.
pub async fn prepare_plane(pass: &Pass, pods: &Pods, options: &Options) -> Result<(), Failure> {
    let layout = &pods.layout;
    let namespace = options.namespace(pass.context.cache.read().settings());
    let policy = options.render_network_policy.then(|| network_policy(pods, options, &namespace));
    keep::<NetworkPolicy>(pass, layout, &layout.network_policy(), policy).await?;
    let service = json!({
        "clusterIP": "None",
        "publishNotReadyAddresses": true,
        "selector": layout.selector,
        "ports": [{"name": ADMIN_PORT_NAME, "port": ADMIN_PORT, "protocol": "TCP"}],
    });
    keep::<Service>(pass, layout, &layout.service(), Some(service)).await?;
    if pods.autoscaling.is_none() {
        pass.delete_own::<HorizontalPodAutoscaler>(&layout.deployment).await?;
    }
    Ok(())
}

pub async fn ensure_autoscaler(pass: &Pass, Pods { layout, autoscaling, .. }: &Pods) -> Result<(), Failure> {
    let Some(autoscaling) = autoscaling else { return Ok(()) };
    let metric = json!({
        "metric": {"name": given(&autoscaling.metric_name).unwrap_or(IN_FLIGHT_METRIC)},
        "target": {"type": "AverageValue", "averageValue": canonical(autoscaling.target_inflight_per_pod)},
    });
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": layout.deployment.name},
        "minReplicas": autoscaling.min_replicas.unwrap_or(DEFAULT_PLANE_REPLICAS),
        "maxReplicas": autoscaling.max_replicas,
        "metrics": [{"type": "Pods", "pods": metric}],
    });
    keep::<HorizontalPodAutoscaler>(pass, layout, &layout.deployment, Some(spec)).await
}

/// Without a `spec`, the object goes.
async fn keep<K: Typed + Serialize>(
    pass: &Pass,
    layout: &Layout,
    key: &Key,
    spec: Option<Value>,
) -> Result<(), Failure> {
    match spec {
        Some(spec) => pass.ensure::<K>(key, layout.render::<K>(key, json!({"spec": spec}))).await.map(drop),
        None => pass.delete_own::<K>(key).await,
    }
}

/// Traffic comes over loopback, so only tables and scrapes need a way in.
fn network_policy(pods: &Pods, options: &Options, operator_namespace: &str) -> Value {
    let rule = |namespaces: Value, ports: &[i32]| {
        let ports: Vec<Value> = ports.iter().map(|port| json!({"port": port, "protocol": "TCP"})).collect();
        json!({"from": [{"namespaceSelector": namespaces}], "ports": ports})
    };
    let operator =
        rule(json!({"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}}), &[ADMIN_PORT.into()]);
    let scraped = [ADMIN_PORT.into(), pods.cloudflared.metrics.unwrap_or_default().port];
    let monitoring = options.monitoring_namespace_selector.clone().map(LabelSelector::from);
    json!({
        "podSelector": {"matchLabels": pods.layout.selector},
        "policyTypes": ["Ingress"],
        "ingress": Vec::from_iter([operator].into_iter().chain(monitoring.map(|it| rule(json!(it), &scraped)))),
    })
}

/// A count as the API server spells a quantity, so that the stored one compares equal.
fn canonical(count: i32) -> String {
    let units = [(1_000_000_000, "G"), (1_000_000, "M"), (1000, "k")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| count % unit == 0).unwrap_or((1, ""));
    format!("{}{suffix}", count / unit)
}
