//! The objects that run a tunnel's connectors. Names, labels and the selector are cfgate's.

use std::collections::BTreeMap;

use flaregate_shared::api::{CloudflareTunnel, Cloudflared, TunnelProtocol, given};
use flaregate_shared::model::labels::{CONNECTOR_LABEL_KEYS, LONGEST_LABEL};
use flaregate_shared::model::origin::CA_POOL_DIRECTORY;
use flaregate_shared::{Key, Kind};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use crate::cluster::owned::owner_reference;
use crate::short_hash;

pub const CONTAINER: &str = "cloudflared";
pub const TOKEN_KEY: &str = "token";
pub const CA_VOLUME: &str = "origin-ca-pool";
pub const TOKEN_REVISION: &str = "cfgate.io/tunnel-token-revision";
const CA_REVISION: &str = "cfgate.io/origin-ca-revision";
const TOKEN_VARIABLE: &str = "TUNNEL_TOKEN";
/// cloudflared drains for up to 30 seconds.
pub const GRACE_SECONDS: i64 = 45;

type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Names {
    /// Of the Deployment, and of its disruption budget.
    pub deployment: Key,
    pub secret: Key,
    pub selector: Labels,
}

/// What makes the pods restart although the spec is the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Revisions {
    pub token: String,
    pub ca_pool: Option<String>,
}

impl Names {
    pub fn of(tunnel: &Key) -> Self {
        let name = &*tunnel.name;
        let instance = match name.get(..LONGEST_LABEL - 9).filter(|_| name.len() > LONGEST_LABEL) {
            Some(start) => format!("{}-{}", start.trim_end_matches(['-', '.']), short_hash(name, 8)),
            None => name.to_owned(),
        };
        let [name_key, instance_key, ..] = CONNECTOR_LABEL_KEYS.map(str::to_owned);
        Self {
            deployment: tunnel.resolve(None, &format!("{instance}-cloudflared")),
            secret: tunnel.resolve(None, &format!("{instance}-tunnel-token")),
            selector: [(name_key, CONTAINER.to_owned()), (instance_key, instance)].into(),
        }
    }

    /// The names that an existing Deployment uses, since cfgate may have shortened a long one otherwise than we do.
    pub fn of_existing(deployment: &Deployment) -> Option<Self> {
        let key = Key::of(&deployment.metadata);
        let spec = deployment.spec.as_ref()?;
        let mut variables =
            spec.template.spec.as_ref()?.containers.iter().flat_map(|container| container.env.iter().flatten());
        let token =
            variables.find(|variable| variable.name == TOKEN_VARIABLE)?.value_from.as_ref()?.secret_key_ref.as_ref()?;
        Some(Self {
            secret: key.resolve(None, &token.name),
            selector: spec.selector.match_labels.clone()?,
            deployment: key,
        })
    }

    pub fn labels(&self) -> Labels {
        let [.., component, managed_by] = CONNECTOR_LABEL_KEYS.map(str::to_owned);
        self.selector
            .clone()
            .into_iter()
            .chain([(component, "tunnel".to_owned()), (managed_by, "cfgate".to_owned())])
            .collect()
    }

    pub fn selector_text(&self) -> String {
        self.selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    fn metadata(&self, key: &Key, tunnel: &CloudflareTunnel) -> Value {
        json!({
            "name": key.name,
            "namespace": key.namespace,
            "labels": self.labels(),
            "ownerReferences": [owner_reference(Kind::Tunnel, &tunnel.metadata)],
        })
    }
}

pub fn token_secret(tunnel: &CloudflareTunnel, names: &Names, token: &[u8]) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": names.metadata(&names.secret, tunnel),
        "type": "Opaque",
        "data": {TOKEN_KEY: k8s_openapi::ByteString(token.to_vec())},
    })
}

pub fn disruption_budget(tunnel: &CloudflareTunnel, names: &Names) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": names.metadata(&names.deployment, tunnel),
        // A connector that cannot reach Cloudflare serves nobody, and must not block a node's drain.
        "spec": {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": names.selector}},
    })
}

pub fn pod_labels(tunnel: &CloudflareTunnel, names: &Names) -> Labels {
    let own = tunnel.spec.cloudflared.iter().flat_map(|settings| settings.pod_labels.clone());
    own.chain(names.labels()).collect()
}

pub fn deployment(tunnel: &CloudflareTunnel, names: &Names, revisions: &Revisions) -> Value {
    let mut settings = tunnel.spec.cloudflared.clone().unwrap_or_default();
    // Left to choose, cloudflared takes QUIC, over which it drops the trailers that gRPC needs.
    if tunnel.spec.is_proxied() && settings.protocol == TunnelProtocol::Auto {
        settings.protocol = TunnelProtocol::Http2;
    }
    let mut annotations = settings.pod_annotations.clone();
    annotations.insert(TOKEN_REVISION.to_owned(), revisions.token.clone());
    annotations.extend(revisions.ca_pool.clone().map(|revision| (CA_REVISION.to_owned(), revision)));
    let ca_volume = tunnel.spec.ca_pool().map(|ca| {
        json!([{"name": CA_VOLUME, "secret": {"secretName": ca.name, "items": [{"key": ca.key(), "path": "ca.pem"}]}}])
    });
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": names.metadata(&names.deployment, tunnel),
        "spec": {
            "replicas": settings.replicas,
            "selector": {"matchLabels": names.selector},
            "template": {
                "metadata": {"labels": pod_labels(tunnel, names), "annotations": annotations},
                "spec": {
                    "automountServiceAccountToken": false,
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "terminationGracePeriodSeconds": GRACE_SECONDS,
                    "containers": [container(tunnel.spec.image(), &settings, (&names.secret.name, TOKEN_KEY), ca_volume.is_some())],
                    "volumes": ca_volume,
                    "nodeSelector": (!settings.node_selector.is_empty()).then_some(&settings.node_selector),
                    "tolerations": non_empty(&settings.tolerations),
                    "affinity": settings.affinity,
                    "topologySpreadConstraints": spreading(&settings, &names.selector),
                    "priorityClassName": given(&settings.priority_class_name),
                    "imagePullSecrets": non_empty(&settings.image_pull_secrets),
                },
            },
        },
    });
    crate::cluster::owned::drop_nulls(&mut deployment);
    deployment
}

/// `token` is the name and key of the Secret with the connector token.
pub fn container(image: &str, settings: &Cloudflared, token: (&str, &str), has_ca_pool: bool) -> Value {
    let metrics = settings.metrics.unwrap_or_default();
    let protocol = match settings.protocol {
        TunnelProtocol::Auto => &[][..],
        TunnelProtocol::Quic => &["--protocol", "quic"],
        TunnelProtocol::Http2 => &["--protocol", "http2"],
    };
    let listener = format!("0.0.0.0:{}", metrics.port);
    let extra: Vec<&str> = settings.extra_args.iter().map(String::as_str).collect();
    let probe = |path: &str, seconds: u32| {
        json!({
            "httpGet": {"path": path, "port": metrics.port},
            "initialDelaySeconds": seconds,
            "periodSeconds": seconds,
            "timeoutSeconds": 5,
            "failureThreshold": 3,
        })
    };
    let resources = settings
        .resources
        .as_ref()
        .filter(|given| given.requests.iter().chain(&given.limits).any(|map| !map.is_empty()));
    json!({
        "name": CONTAINER,
        "image": image,
        "imagePullPolicy": settings.image_pull_policy,
        // No --token: cloudflared reads it from the environment, and arguments are visible to the whole node.
        "args": ([&["tunnel", "--no-autoupdate", "--metrics", &listener], protocol, &extra, &["run"]].concat()),
        "env": [{"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": token.0, "key": token.1}}}],
        "ports": metrics.enabled.then(|| json!([{"name": "metrics", "containerPort": metrics.port, "protocol": "TCP"}])),
        "livenessProbe": probe("/healthcheck", 10),
        "readinessProbe": probe("/ready", 5),
        "resources": resources.map_or_else(
            || json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}}),
            |given| json!(given),
        ),
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": has_ca_pool.then(|| json!([{"name": CA_VOLUME, "mountPath": CA_POOL_DIRECTORY, "readOnly": true}])),
    })
}

/// Without a placement of the user's own, connectors prefer separate nodes, and still fit on a single one.
pub fn spreading(settings: &Cloudflared, selector: &Labels) -> Value {
    if settings.affinity.is_some() || !settings.topology_spread_constraints.is_empty() {
        return json!(non_empty(&settings.topology_spread_constraints));
    }
    json!([{
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": selector},
    }])
}

fn non_empty<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

#[cfg(test)]
mod tests {
    use flaregate_shared::model::labels::{is_label_value, is_object_name};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_name_gives_valid_objects_of_its_own(name in "[a-z]([.-]?[a-z]){0,110}") {
            let names = |name: &str| Names::of(&Key::new("ns", name));
            let own = names(&name);
            prop_assert!(is_object_name(&own.deployment.name) && is_object_name(&own.secret.name));
            prop_assert!(own.labels().values().all(|value| is_label_value(value)));
            prop_assert_ne!(&own.selector, &names(&format!("{name}x")).selector);
            prop_assert_eq!(name.len() <= 63, *own.deployment.name == format!("{name}-cloudflared"));
        }
    }
}
