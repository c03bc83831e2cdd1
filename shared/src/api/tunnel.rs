//! CloudflareTunnel.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, ConfigMapVolumeSource, EmptyDirVolumeSource, EnvVar, HostAlias, LocalObjectReference, PodDNSConfig,
    PodSecurityContext, ResourceRequirements, SecretVolumeSource, SecurityContext, Toleration,
    TopologySpreadConstraint, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CloudflareConfig, SecretRef, enabled};

pub const DEFAULT_CONNECTOR_IMAGE: &str = "ghcr.io/inherent-design/cloudflared:2026.9.3-h2c.1@sha256:6c46ca006f9d6af5e973e59f2d71f5d6d3dc138c8a5484380d5797092171e3ad";
pub const DEFAULT_FALLBACK_TARGET: &str = "http_status:404";
pub const DEFAULT_CA_KEY: &str = "ca.crt";

/// The tunnel to run and how to run it.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cfgate.io",
    version = "v1alpha1",
    kind = "CloudflareTunnel",
    doc = "A Cloudflare Tunnel and the cloudflared pods that connect it. Gateways attach to it with the annotation cfgate.io/tunnel-ref.",
    namespaced,
    status = "CloudflareTunnelStatus",
    shortname = "cft",
    shortname = "cftunnel",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Tunnel ID","type":"string","jsonPath":".status.tunnelId"}"#,
    printcolumn = r#"{"name":"Replicas","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CloudflareTunnelSpec {
    /// The tunnel's identity at Cloudflare.
    pub tunnel: TunnelIdentity,
    /// The account and its API token, which needs the Cloudflare Tunnel Edit permission.
    pub cloudflare: CloudflareConfig,
    /// The Deployment of connectors.
    pub cloudflared: Option<Cloudflared>,
    /// How connectors reach backends, unless a route's annotations say otherwise.
    pub origin_defaults: Option<OriginDefaults>,
    /// What answers requests that no route matches: http_status:CODE, or an origin such as http://host:8080.
    #[serde(default = "default_fallback_target")]
    #[schemars(length(max = 255))]
    pub fallback_target: String,
    /// A second Secret with the same keys, for deleting the tunnel after the first one is gone.
    pub fallback_credentials_ref: Option<SecretRef>,
    /// Runs flaregate-proxy beside each connector, which brings all of HTTPRoute and GRPCRoute. A flaregate addition.
    pub proxy: Option<TunnelProxy>,
    /// Ranges and names that devices enrolled in Cloudflare One reach through the connectors. A flaregate addition.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub private_networks: Vec<PrivateNetwork>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PrivateNetwork {
    /// An IPv4 or IPv6 range, such as 10.96.0.0/12, or one address. Set this or hostname.
    #[schemars(length(max = 64))]
    pub cidr: Option<String>,
    /// A name that the connectors resolve, such as db.shop.svc.cluster.local. One label may be an asterisk.
    #[schemars(length(max = 255))]
    pub hostname: Option<String>,
    /// Name of an existing virtual network, for a cidr. Defaults to the account's default one.
    #[schemars(length(max = 256))]
    pub virtual_network: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PrivateRouteType {
    Cidr,
    Hostname,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct TunnelProxy {
    /// Whether requests go through the proxy.
    #[serde(default = "enabled")]
    pub enabled: bool,
    /// An image that holds flaregate-proxy. Defaults to the operator's --proxy-image.
    #[schemars(length(max = 255))]
    pub image: Option<String>,
    /// Requests and limits of the proxy container. An empty object means none.
    pub resources: Option<ResourceRequirements>,
}

fn default_fallback_target() -> String {
    DEFAULT_FALLBACK_TARGET.to_owned()
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct TunnelIdentity {
    /// Name at Cloudflare. The tunnel is created if it is absent; taking over an existing one needs the annotation
    /// cfgate.io/adopt-existing. Editing the name later neither renames nor replaces the tunnel. Required without id.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// Id of an existing tunnel to adopt, whatever its name. None is ever created in its place. A flaregate addition.
    #[schemars(pattern(r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"))]
    pub id: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Cloudflared {
    /// How many connectors to run. Each holds its own connections to Cloudflare.
    #[schemars(range(min = 1, max = 10))]
    #[default(2)]
    pub replicas: i32,
    /// The connector image. The default is a cloudflared fork that adds h2c; cloudflare/cloudflared serves all else.
    #[schemars(length(max = 255))]
    #[default(DEFAULT_CONNECTOR_IMAGE.to_owned())]
    pub image: String,
    /// When to pull the image.
    #[default(ImagePullPolicy::IfNotPresent)]
    pub image_pull_policy: ImagePullPolicy,
    /// Transport to Cloudflare. Choose http2 where UDP is blocked.
    #[default(TunnelProtocol::Auto)]
    pub protocol: TunnelProtocol,
    /// Requests and limits. With neither, a connector requests 100m and 128Mi and is limited to 500m and 256Mi.
    pub resources: Option<ResourceRequirements>,
    /// Labels that a connector's node must have.
    #[schemars(extend("maxProperties" = 50))]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that connectors tolerate.
    #[schemars(length(max = 20))]
    pub tolerations: Vec<Toleration>,
    /// Annotations for the connector pods.
    #[schemars(extend("maxProperties" = 50))]
    pub pod_annotations: BTreeMap<String, String>,
    /// More arguments for cloudflared. Each goes before or after `run`, wherever cloudflared takes it.
    #[schemars(length(max = 20))]
    pub extra_args: Vec<String>,
    /// The listener for metrics and probes.
    pub metrics: Option<ConnectorMetrics>,
    /// Affinity of the connector pods. A flaregate addition.
    pub affinity: Option<Affinity>,
    /// How to spread the connectors. Unless this or affinity is set, they prefer separate nodes. A flaregate addition.
    #[schemars(length(max = 10))]
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    /// Priority class of the connector pods. A flaregate addition.
    #[schemars(length(max = 253))]
    pub priority_class_name: Option<String>,
    /// Labels for the connector pods. A flaregate addition.
    #[schemars(extend("maxProperties" = 50))]
    pub pod_labels: BTreeMap<String, String>,
    /// Secrets for pulling the image. A flaregate addition.
    #[schemars(length(max = 10))]
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// More environment variables for cloudflared, such as HTTPS_PROXY. A flaregate addition.
    #[schemars(length(max = 50))]
    pub extra_env: Vec<EnvVar>,
    /// More volumes for the connector pods. A flaregate addition.
    #[schemars(length(max = 10))]
    pub extra_volumes: Vec<ConnectorVolume>,
    /// Where cloudflared mounts extraVolumes. A flaregate addition.
    #[schemars(length(max = 20))]
    pub extra_volume_mounts: Vec<VolumeMount>,
    /// Merged into the pods' security context, which must stay restricted. A flaregate addition.
    pub pod_security_context: Option<PodSecurityContext>,
    /// Merged into cloudflared's security context, which must stay restricted. A flaregate addition.
    pub security_context: Option<SecurityContext>,
    /// Where the pods look names up. Without the proxy they must resolve those of Services. A flaregate addition.
    pub dns_policy: Option<PodDnsPolicy>,
    /// Name servers, search domains and resolver options of the pods. A flaregate addition.
    pub dns_config: Option<PodDNSConfig>,
    /// More entries for the pods' /etc/hosts. A flaregate addition.
    #[schemars(length(max = 20))]
    pub host_aliases: Vec<HostAlias>,
}

// Not Kubernetes' own type, which also reaches the node's files and ServiceAccount tokens.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectorVolume {
    /// The name by which extraVolumeMounts refer to it. Exactly one source goes with it.
    pub name: String,
    /// A ConfigMap in the pods' namespace.
    pub config_map: Option<ConfigMapVolumeSource>,
    /// A Secret in the pods' namespace.
    pub secret: Option<SecretVolumeSource>,
    /// An empty folder that lasts as long as the pod.
    pub empty_dir: Option<EmptyDirVolumeSource>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum PodDnsPolicy {
    ClusterFirst,
    Default,
    None,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum ImagePullPolicy {
    Always,
    Never,
    IfNotPresent,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TunnelProtocol {
    Auto,
    Quic,
    Http2,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default)]
pub struct ConnectorMetrics {
    /// Whether the pod declares the port for scraping. The listener stays up either way, because probes use it.
    #[default(true)]
    pub enabled: bool,
    /// Port of the listener.
    #[schemars(range(min = 1, max = 65535))]
    #[default(44483)]
    pub port: i32,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct OriginDefaults {
    /// How long to wait for a connection to a backend, such as 10s.
    #[schemars(pattern(r"^[0-9]+(s|m|h)$"))]
    #[default("30s")]
    pub connect_timeout: String,
    /// Accept any certificate from https backends.
    #[serde(rename = "noTLSVerify")]
    pub no_tls_verify: bool,
    /// Speak HTTP/2 to https backends. Excludes h2cOrigin.
    pub http2_origin: bool,
    /// Speak HTTP/2 without TLS to backends. Excludes http2Origin, and the stock cloudflared image lacks it.
    pub h2c_origin: bool,
    /// A Secret in this namespace with the PEM certificates that https backends are checked against.
    pub ca_pool_secret_ref: Option<CaPoolSecretRef>,
    /// How long to wait for a backend's TLS handshake. cloudflared's default is 10s. A flaregate addition.
    #[schemars(pattern(r"^[0-9]+(s|m|h)$"))]
    pub tls_timeout: Option<String>,
    /// The time between TCP keepalive packets. cloudflared's default is 30s. A flaregate addition.
    #[schemars(pattern(r"^[0-9]+(s|m|h)$"))]
    pub tcp_keep_alive: Option<String>,
    /// How long an idle connection to a backend is kept. cloudflared's default is 90s. A flaregate addition.
    #[schemars(pattern(r"^[0-9]+(s|m|h)$"))]
    pub keep_alive_timeout: Option<String>,
    /// How many idle connections each rule keeps. cloudflared's default is 100. A flaregate addition.
    #[schemars(range(min = 1, max = 10000))]
    pub keep_alive_connections: Option<i32>,
    /// Ask https backends for a certificate of the request's hostname. A flaregate addition.
    #[serde(rename = "matchSNItoHost")]
    pub match_sni_to_host: Option<bool>,
    /// Send request bodies with a length and not in chunks, as WSGI servers need. A flaregate addition.
    pub disable_chunked_encoding: Option<bool>,
    /// Do not race IPv4 against IPv6 when dialling a backend. A flaregate addition.
    pub no_happy_eyeballs: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct CaPoolSecretRef {
    /// Name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the certificates.
    #[serde(default = "default_ca_key")]
    #[schemars(length(max = 253))]
    pub key: String,
}

fn default_ca_key() -> String {
    DEFAULT_CA_KEY.to_owned()
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudflareTunnelStatus {
    /// Cloudflare's id for the tunnel.
    pub tunnel_id: Option<String>,
    /// The tunnel's name at Cloudflare.
    pub tunnel_name: Option<String>,
    /// The name that CNAME records point at: TUNNEL_ID.cfargotunnel.com.
    pub tunnel_domain: Option<String>,
    /// Id of the account that holds the tunnel.
    pub account_id: Option<String>,
    /// Connector pods that exist.
    pub replicas: Option<i32>,
    /// Connector pods that are ready.
    pub ready_replicas: Option<i32>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// When the tunnel's configuration was last written or first confirmed.
    pub last_sync_time: Option<Time>,
    /// When credentials, tunnel, connectors and configuration were last all checked.
    pub last_full_reconcile_time: Option<Time>,
    /// Digest of the versions of the Secrets and the Deployment at that check. It holds no Secret data.
    pub lifecycle_dependency_hash: Option<String>,
    /// Routes and Ingresses that have a rule in the tunnel.
    pub connected_route_count: Option<i32>,
    /// Access applications that published rules rely on. An entry goes only after its rules are confirmed withdrawn.
    #[schemars(length(max = 256))]
    pub access_dependencies: Vec<AccessDependency>,
    /// A tunnel that is being created, noted first so that it is recognised after a crash. A flaregate addition.
    pub pending_creation: Option<PendingTunnel>,
    /// True from before the configuration first names the proxy until it is confirmed not to. A flaregate addition.
    pub proxy_in_use: Option<bool>,
    /// What another cluster's cfgate.io/adopt-from names to take the tunnel over. A flaregate addition.
    pub owner_id: Option<String>,
    /// The cfgate.io/adopt-from that has been carried out, and so takes nothing back. A flaregate addition.
    pub adopted_from: Option<String>,
    /// True once the tunnel has changed owners, from when on its configuration names its owner. A flaregate addition.
    pub names_owner: Option<bool>,
    /// The last value of cfgate.io/rotate-token that was acted on. A flaregate addition.
    pub token_rotation: Option<String>,
    /// The types of private route that the tunnel may have, noted before one is created. A flaregate addition.
    #[schemars(length(max = 2))]
    pub private_route_types: Vec<PrivateRouteType>,
    /// Ready, CredentialsValid, TunnelReady, ConfigurationSynced, CloudflaredDeployed and PrivateNetworksSynced.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingTunnel {
    /// Id of the account.
    pub account_id: String,
    /// Name of the tunnel.
    pub name: String,
    /// SHA-256 of each random secret that the tunnel may have been created with.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub secret_digests: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessDependency {
    /// Namespace of the CloudflareAccessApplication.
    pub namespace: String,
    /// Name of the CloudflareAccessApplication.
    pub name: String,
    /// UID of the CloudflareAccessApplication.
    pub uid: Option<String>,
    /// Id of the tunnel's account.
    pub account_id: String,
    /// Id of the tunnel that holds the rules.
    pub tunnel_id: String,
    /// Hostnames that are forwarded on the strength of the application.
    #[schemars(length(max = 64))]
    pub hostnames: Vec<String>,
    /// True while a write of the configuration is unconfirmed.
    pub pending: Option<bool>,
    /// The Zero Trust team whose JWTs those rules check. Without it, some do not. An addition of flaregate's.
    pub team_name: Option<String>,
    /// Policies that the application linked.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub policies: Vec<AccessPolicyDependency>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessPolicyDependency {
    /// Namespace of the CloudflareAccessPolicy.
    pub namespace: String,
    /// Name of the CloudflareAccessPolicy.
    pub name: String,
    /// UID of the CloudflareAccessPolicy.
    pub uid: Option<String>,
    /// Cloudflare's id for the policy.
    pub policy_id: Option<String>,
}

impl CloudflareTunnel {
    pub fn tunnel_id(&self) -> Option<&str> {
        super::given(&self.status.as_ref()?.tunnel_id)
    }

    pub fn tunnel_domain(&self) -> Option<&str> {
        super::given(&self.status.as_ref()?.tunnel_domain)
    }

    /// Whether its document may name the proxy, which its pods must then keep.
    pub fn is_proxy_in_use(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.proxy_in_use == Some(true))
    }

    /// The account's id, as resolved by the operator or else as written.
    pub fn account_id(&self) -> Option<&str> {
        let resolved = self.status.as_ref().and_then(|status| super::given(&status.account_id));
        resolved.or(super::given(&self.spec.cloudflare.account_id))
    }
}

impl TunnelIdentity {
    /// The field that finds the tunnel, and its value.
    pub fn locator(&self) -> (&'static str, &str) {
        super::given(&self.id).map_or(("spec.tunnel.name", &self.name), |id| ("spec.tunnel.id", id))
    }
}

impl Cloudflared {
    /// Those that are given, or else the defaults.
    pub fn effective_resources(&self) -> ResourceRequirements {
        let amounts = |cpu: &str, memory: &str| {
            Some([("cpu", cpu), ("memory", memory)].map(|(name, it)| (name.to_owned(), Quantity(it.to_owned()))).into())
        };
        let given = self.resources.clone().filter(|it| it.requests.iter().chain(&it.limits).any(|map| !map.is_empty()));
        given.unwrap_or(ResourceRequirements {
            requests: amounts("100m", "128Mi"),
            limits: amounts("500m", "256Mi"),
            claims: None,
        })
    }
}

impl CloudflareTunnelSpec {
    pub fn image(&self) -> &str {
        let written = self.cloudflared.as_ref().map(|cloudflared| cloudflared.image.as_str());
        written.filter(|image| !image.is_empty()).unwrap_or(DEFAULT_CONNECTOR_IMAGE)
    }

    pub fn is_proxied(&self) -> bool {
        self.proxy.as_ref().is_some_and(|proxy| proxy.enabled)
    }

    pub fn ca_pool(&self) -> Option<&CaPoolSecretRef> {
        self.origin_defaults.as_ref()?.ca_pool_secret_ref.as_ref()
    }
}

impl CaPoolSecretRef {
    pub fn key(&self) -> &str {
        if self.key.is_empty() { DEFAULT_CA_KEY } else { &self.key }
    }
}
