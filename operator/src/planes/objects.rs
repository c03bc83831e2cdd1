//! The objects of a plane: pods with a stock cloudflared, and the proxy as its sidecar.

use flaregate_shared::Key;
use flaregate_shared::api::{Cloudflared, DEFAULT_PLANE_REPLICAS, ProxyAutoscaling, TunnelProtocol, given};
use flaregate_shared::proxy::{ACCESS_PORT, ADMIN_PORT, AUTH_TOKEN_VARIABLE, IN_FLIGHT_METRIC, STORED_TABLE_KEY};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::Options;
use super::secrets::SecretKey;
use super::site::{Labels, Site};
use crate::cluster::owned::drop_nulls;
use crate::tunnel::connector::desired as connector;

pub const CONTAINER: &str = "proxy";
pub const ADMIN_PORT_NAME: &str = "config-api";
const TABLE_VOLUME: &str = "stored-table";
const TABLE_DIRECTORY: &str = "/etc/flaregate/table";
const AUTH_DIGEST: &str = "cf.k8s.lex.la/auth-token-hash";
const TOKEN_DIGEST: &str = "cf.k8s.lex.la/tunnel-token-hash";
const USER: i64 = 65534;

/// The proxy's container.
pub struct Sidecar<'a> {
    pub site: &'a Site,
    pub options: &'a Options,
    pub image: Option<&'a str>,
    pub resources: Option<&'a ResourceRequirements>,
    pub auth_digest: &'a str,
    /// Whether it has the port for requests that passed cloudflared's JWT check.
    pub serves_access: bool,
}

impl Sidecar<'_> {
    /// Adds the proxy to a rendered Deployment of connectors.
    pub fn add_to(&self, deployment: &mut Value) {
        let existing =
            |pointer: &str| deployment.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default();
        // The connector's only mount is the origin CA pool, which is now the proxy's to use.
        let mut mounts = existing("/spec/template/spec/containers/0/volumeMounts");
        let mut volumes = existing("/spec/template/spec/volumes");
        let mut pull_secrets = existing("/spec/template/spec/imagePullSecrets");
        mounts.push(json!({"name": TABLE_VOLUME, "mountPath": TABLE_DIRECTORY, "readOnly": true}));
        volumes.push(
            json!({"name": TABLE_VOLUME, "secret": {"secretName": self.site.stored_table().name, "optional": true}}),
        );
        for secret in self.options.proxy_image_pull_secrets.iter().map(|name| json!({"name": name})) {
            if !pull_secrets.contains(&secret) {
                pull_secrets.push(secret);
            }
        }
        let template = json!({
            "metadata": {"labels": Labels::from([self.site.plane_label()]), "annotations": {AUTH_DIGEST: self.auth_digest}},
            "spec": {
                "initContainers": [self.container(mounts)],
                "volumes": volumes,
                "imagePullSecrets": (!pull_secrets.is_empty()).then_some(pull_secrets),
            },
        });
        json_patch::merge(deployment, &json!({"spec": {"template": template}}));
    }

    fn container(&self, mounts: Vec<Value>) -> Value {
        let auth = self.site.auth();
        let stored = format!("--stored-table={TABLE_DIRECTORY}/{STORED_TABLE_KEY}");
        let access = self.serves_access.then(|| format!("--access-bind-address=127.0.0.1:{ACCESS_PORT}"));
        let probe = |path: &str, seconds: u32, failures: u32| json!({"httpGet": {"path": path, "port": ADMIN_PORT}, "periodSeconds": seconds, "timeoutSeconds": 5, "failureThreshold": failures});
        let usual = || json!({"requests": {"cpu": "100m", "memory": "32Mi"}, "limits": {"memory": "512Mi"}});
        json!({
            "name": CONTAINER,
            "image": self.image.unwrap_or(&self.options.proxy_image),
            "imagePullPolicy": "IfNotPresent",
            "command": ["/flaregate-proxy"],
            "args": Vec::from_iter([stored].into_iter().chain(access)),
            // The edge sends requests as soon as cloudflared connects. As a sidecar with a startup probe, the proxy has
            // its table before that, and is stopped only once cloudflared has drained.
            "restartPolicy": "Always",
            "startupProbe": probe("/readyz", 1, 600),
            "livenessProbe": probe("/healthz", 20, 3),
            "env": [{"name": AUTH_TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": auth.secret.name, "key": auth.key}}}],
            "ports": [{"name": ADMIN_PORT_NAME, "containerPort": ADMIN_PORT, "protocol": "TCP"}],
            "resources": self.resources.map_or_else(usual, |given| json!(given)),
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": mounts,
        })
    }
}

/// The digest of the token that the pod's template named.
pub fn auth_digest(pod: &Pod) -> Option<&String> {
    pod.metadata.annotations.as_ref()?.get(AUTH_DIGEST)
}

/// The Deployment of a shared or a dedicated plane. Without `replicas`, an autoscaler sets them.
pub fn deployment(sidecar: &Sidecar<'_>, replicas: Option<i32>, token: &SecretKey, token_digest: &str) -> Value {
    let Sidecar { site, options, .. } = sidecar;
    // Over QUIC, cloudflared drops the trailers that gRPC needs.
    let settings = Cloudflared { protocol: TunnelProtocol::Http2, ..Cloudflared::default() };
    let mut annotations = site.annotations.clone();
    annotations.insert(TOKEN_DIGEST.to_owned(), token_digest.to_owned());
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": site.metadata(&site.deployment()),
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": site.selector},
            "template": {
                "metadata": {"labels": site.labels, "annotations": annotations},
                "spec": {
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}},
                    "terminationGracePeriodSeconds": connector::GRACE_SECONDS,
                    "containers": [connector::container(&options.connector_image, &settings, (&token.secret.name, &token.key), false)],
                    "topologySpreadConstraints": connector::spreading(&settings, &site.selector),
                },
            },
        },
    });
    drop_nulls(&mut deployment);
    sidecar.add_to(&mut deployment);
    deployment
}

pub fn service(site: &Site) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": site.metadata(&site.service()),
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": site.selector,
            "ports": [{"name": ADMIN_PORT_NAME, "port": ADMIN_PORT, "protocol": "TCP"}],
        },
    })
}

/// Traffic comes over loopback, so only tables and scrapes need a way in.
pub fn network_policy(site: &Site, options: &Options, operator_namespace: &str) -> Value {
    let rule = |namespaces: Value, ports: &[i32]| {
        let ports: Vec<Value> = ports.iter().map(|port| json!({"port": port, "protocol": "TCP"})).collect();
        json!({"from": [{"namespaceSelector": namespaces}], "ports": ports})
    };
    let operator =
        rule(json!({"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}}), &[ADMIN_PORT.into()]);
    let monitoring = options.monitoring_namespace_selector.clone().map(|selector| {
        rule(
            json!(LabelSelector::from(selector)),
            &[ADMIN_PORT.into(), Cloudflared::default().metrics.unwrap_or_default().port],
        )
    });
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": site.metadata(&site.network_policy()),
        "spec": {
            "podSelector": {"matchLabels": site.selector},
            "policyTypes": ["Ingress"],
            "ingress": Vec::from_iter([operator].into_iter().chain(monitoring)),
        },
    })
}

pub fn autoscaler(site: &Site, autoscaling: &ProxyAutoscaling) -> Value {
    let key = site.deployment();
    let metric = json!({
        "metric": {"name": given(&autoscaling.metric_name).unwrap_or(IN_FLIGHT_METRIC)},
        "target": {"type": "AverageValue", "averageValue": canonical(autoscaling.target_inflight_per_pod)},
    });
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": site.metadata(&key),
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": key.name},
            "minReplicas": autoscaling.min_replicas.unwrap_or(DEFAULT_PLANE_REPLICAS),
            "maxReplicas": autoscaling.max_replicas,
            "metrics": [{"type": "Pods", "pods": metric}],
        },
    })
}

/// A count as the API server spells a quantity, so that the stored one compares equal.
fn canonical(count: i32) -> String {
    let units = [(1_000_000_000, "G"), (1_000_000, "M"), (1000, "k")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| count % unit == 0).unwrap_or((1, ""));
    format!("{}{suffix}", count / unit)
}

/// Without a `value`, the Secret is empty.
pub fn secret(site: &Site, key: &Key, name: &str, value: Option<&[u8]>) -> Value {
    let data = value.map(|value| json!({name: ByteString(value.to_vec())}));
    let mut secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": site.metadata(key), "type": "Opaque", "data": data});
    drop_nulls(&mut secret);
    secret
}
