//! The pod template: a stock cloudflared, and the proxy as its sidecar.

use flaregate_shared::api::{Cloudflared, TunnelProtocol, given};
use flaregate_shared::model::extra_args::{Placement, place};
use flaregate_shared::model::origin::CA_POOL_DIRECTORY;
use flaregate_shared::model::pod_extras::{RAW_PATHS_VARIABLE, TABLE_VOLUME};
use flaregate_shared::model::quantity;
use flaregate_shared::proxy::{ACCESS_PORT, ADMIN_PORT, AUTH_TOKEN_VARIABLE, STORED_TABLE_KEY};
use k8s_openapi::api::core::v1::PodSpec;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Pods, Proxy};
use crate::control::secrets::SecretKey;
use crate::plane::{ADMIN_PORT_NAME, CA_VOLUME, Labels, Options, PROXY_CONTAINER};

const TOKEN_VARIABLE: &str = "TUNNEL_TOKEN";
const HEAP_VARIABLE: &str = "GOMEMLIMIT";
const TABLE_DIRECTORY: &str = "/etc/flaregate/table";
const PLANE_USER: i64 = 65534;
/// How long a pod gets beyond cloudflared's own grace period: for that to end, and then for the proxy to.
const SECONDS_TO_EXIT: u64 = 15;
/// The share of its memory limit at which cloudflared collects garbage in earnest. The rest is not on Go's heap.
const HEAP_PERCENT: usize = 80;

pub fn labels(pods: &Pods) -> Labels {
    let own = pods.cloudflared.pod_labels.clone().into_iter().chain(pods.layout.labels.clone());
    own.chain(pods.proxy.as_ref().map(|_| pods.layout.plane_label())).collect()
}

/// `revisions` become annotations.
pub fn template(pods: &Pods, options: &Options, revisions: Labels) -> Value {
    let Pods { layout, cloudflared: settings, proxy, .. } = pods;
    let annotations = settings.pod_annotations.clone().into_iter().chain(layout.annotations.clone()).chain(revisions);
    let placement = place(&settings.extra_args, proxy.is_some());
    let ca_volume = pods.ca_pool.as_ref().map(|ca| {
        json!({"name": CA_VOLUME, "secret": {"secretName": ca.secret.name, "items": [{"key": ca.key, "path": "ca.pem"}]}})
    });
    let table_volume =
        json!({"name": TABLE_VOLUME, "secret": {"secretName": layout.stored_table().name, "optional": true}});
    let mut pull_secrets: Vec<&String> = settings.image_pull_secrets.iter().map(|secret| &secret.name).collect();
    for name in options.proxy_image_pull_secrets.iter().filter(|_| proxy.is_some()) {
        if !pull_secrets.contains(&name) {
            pull_secrets.push(name);
        }
    }
    let user = (!layout.is_cfgate() && !options.assigns_user_ids).then_some(PLANE_USER);
    let context = json!({"runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}});
    let volumes = ca_volume.into_iter().chain(proxy.as_ref().map(|_| table_volume));
    json!({
        "metadata": {"labels": labels(pods), "annotations": Labels::from_iter(annotations)},
        "spec": {
            "automountServiceAccountToken": false,
            // A Service named `tunnel` would set TUNNEL_PORT and more, and cloudflared takes those for its flags.
            "enableServiceLinks": false,
            "securityContext": overlaid(context, settings.pod_security_context.as_ref()),
            "terminationGracePeriodSeconds": placement.grace_period.as_secs() + SECONDS_TO_EXIT,
            "containers": [cloudflared(pods, &placement)],
            "initContainers": proxy.as_ref().map(|proxy| [sidecar(pods, proxy, options)]),
            "volumes": listed(volumes.chain(values(&settings.extra_volumes))),
            "dnsPolicy": settings.dns_policy,
            "dnsConfig": settings.dns_config,
            "hostAliases": listed(&settings.host_aliases),
            "nodeSelector": (!settings.node_selector.is_empty()).then_some(&settings.node_selector),
            "tolerations": listed(&settings.tolerations),
            "affinity": settings.affinity,
            "topologySpreadConstraints": spreading(settings, &layout.selector),
            "priorityClassName": given(&settings.priority_class_name),
            "imagePullSecrets": listed(pull_secrets.into_iter().map(|name| json!({"name": name}))),
        },
    })
}

/// The name of the Secret from which an existing pod takes its connector token.
pub fn token_secret(pod: &PodSpec) -> Option<String> {
    let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
    let token = variables.find(|variable| variable.name == TOKEN_VARIABLE)?;
    Some(token.value_from.as_ref()?.secret_key_ref.as_ref()?.name.clone())
}

fn cloudflared(pods: &Pods, placement: &Placement<'_>) -> Value {
    let settings = &pods.cloudflared;
    let metrics = settings.metrics.unwrap_or_default();
    let listener = format!("0.0.0.0:{}", metrics.port);
    let protocol = match settings.protocol {
        // Left to choose, cloudflared takes QUIC, over which it drops the trailers that gRPC needs.
        TunnelProtocol::Auto if pods.proxy.is_none() => &[][..],
        TunnelProtocol::Quic => &["--protocol", "quic"],
        TunnelProtocol::Auto | TunnelProtocol::Http2 => &["--protocol", "http2"],
    };
    // No --token: cloudflared reads it from the environment, and arguments are visible to the whole node.
    let ours = ["tunnel", "--no-autoupdate", "--metrics", &listener];
    let probe = |path: &str, seconds: u32| {
        json!({
            "httpGet": {"path": path, "port": metrics.port},
            "initialDelaySeconds": seconds,
            "periodSeconds": seconds,
            "timeoutSeconds": 5,
            "failureThreshold": 3,
        })
    };
    let resources = settings.effective_resources();
    let heap = quantity::memory_limit(&resources).map(|bytes| (bytes / 100 * HEAP_PERCENT).to_string());
    let heap = heap.filter(|_| settings.extra_env.iter().all(|variable| variable.name != HEAP_VARIABLE));
    let heap = heap.map(|bytes| json!({"name": HEAP_VARIABLE, "value": bytes}));
    // Public paths rely on it, so it is not left to the default of whichever release runs. Older ones would refuse the flag.
    let raw_paths = pods.layout.is_cfgate().then(|| json!({"name": RAW_PATHS_VARIABLE, "value": "true"}));
    let extra = values(&settings.extra_env).filter(|variable| variable["name"] != RAW_PATHS_VARIABLE);
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({
        "name": "cloudflared",
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "args": ([&ours, protocol, &placement.before_run, &["run"], &placement.after_run].concat()),
        "env": listed([variable(TOKEN_VARIABLE, &pods.layout.connector_token)].into_iter().chain(heap).chain(raw_paths).chain(extra)),
        "ports": metrics.enabled.then(|| json!([{"name": "metrics", "containerPort": metrics.port, "protocol": "TCP"}])),
        "livenessProbe": probe("/healthcheck", 10),
        "readinessProbe": probe("/ready", 5),
        "resources": resources,
        "securityContext": overlaid(context, settings.security_context.as_ref()),
        "volumeMounts": listed(ca_mount(pods).into_iter().chain(values(&settings.extra_volume_mounts))),
    })
}

fn sidecar(pods: &Pods, proxy: &Proxy, options: &Options) -> Value {
    let stored = format!("--stored-table={TABLE_DIRECTORY}/{STORED_TABLE_KEY}");
    // The port for requests that passed cloudflared's JWT check, which only a CloudflareTunnel can ask for.
    let access = pods.layout.is_cfgate().then(|| format!("--access-bind-address=127.0.0.1:{ACCESS_PORT}"));
    let probe = |path: &str, seconds: u32, failures: u32| json!({"httpGet": {"path": path, "port": ADMIN_PORT}, "periodSeconds": seconds, "timeoutSeconds": 5, "failureThreshold": failures});
    let usual = || json!({"requests": {"cpu": "100m", "memory": "32Mi"}, "limits": {"memory": "512Mi"}});
    let table_mount = json!({"name": TABLE_VOLUME, "mountPath": TABLE_DIRECTORY, "readOnly": true});
    json!({
        "name": PROXY_CONTAINER,
        "image": proxy.image.as_ref().unwrap_or(&options.proxy_image),
        "imagePullPolicy": "IfNotPresent",
        "command": ["/flaregate-proxy"],
        "args": listed([stored].into_iter().chain(access)),
        // The edge sends requests as soon as cloudflared connects. As a sidecar with a startup probe, the proxy has
        // its table before that, and is stopped only once cloudflared has drained.
        "restartPolicy": "Always",
        "startupProbe": probe("/readyz", 1, 600),
        "livenessProbe": probe("/healthz", 20, 3),
        "env": [variable(AUTH_TOKEN_VARIABLE, &pods.layout.auth())],
        "ports": [{"name": ADMIN_PORT_NAME, "containerPort": ADMIN_PORT, "protocol": "TCP"}],
        "resources": proxy.resources.as_ref().map_or_else(usual, |given| json!(given)),
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": listed(ca_mount(pods).into_iter().chain([table_mount])),
    })
}

fn variable(name: &str, source: &SecretKey) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": source.secret.name, "key": source.key}}})
}

fn ca_mount(pods: &Pods) -> Option<Value> {
    pods.ca_pool.as_ref().map(|_| json!({"name": CA_VOLUME, "mountPath": CA_POOL_DIRECTORY, "readOnly": true}))
}

/// Without a placement of the user's own, connectors prefer separate nodes, and still fit on a single one.
fn spreading(settings: &Cloudflared, selector: &Labels) -> Value {
    if settings.affinity.is_some() || !settings.topology_spread_constraints.is_empty() {
        return json!(listed(&settings.topology_spread_constraints));
    }
    json!([{
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": selector},
    }])
}

fn overlaid(mut ours: Value, theirs: Option<impl Serialize>) -> Value {
    if let Some(theirs) = theirs {
        json_patch::merge(&mut ours, &json!(theirs));
    }
    ours
}

fn values(items: &[impl Serialize]) -> impl Iterator<Item = Value> {
    items.iter().map(|item| json!(item))
}

/// None in place of an empty list.
fn listed<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}
