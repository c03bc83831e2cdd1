//! GatewayConfig.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConfigStatus, given};

pub const TUNNEL_TOKEN_KEY: &str = "tunnel-token";
pub const AUTH_TOKEN_KEY: &str = "auth-token";
pub const DEFAULT_PLANE_REPLICAS: i32 = 2;
pub const REPLICAS_MESSAGE: &str = "replicas and autoscaling exclude each other";
pub const BOUNDS_MESSAGE: &str = "maxReplicas must be at least minReplicas, which defaults to 2";

/// The proxy's pods, and the tunnel that they connect.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cf.k8s.lex.la",
    version = "v1alpha1",
    kind = "GatewayConfig",
    doc = "A dedicated data plane. A Gateway in the same namespace names it in spec.infrastructure.parametersRef.",
    namespaced,
    status = "ConfigStatus",
    shortname = "gwconfig",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Tunnel Token Secret","type":"string","jsonPath":".spec.tunnelTokenSecretRef.name"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.replicas) && has(self.autoscaling))",
    "message": REPLICAS_MESSAGE,
}]))]
pub struct GatewayConfigSpec {
    /// The Secret with the tunnel's connector token, by default at the key tunnel-token. The token names the tunnel.
    pub tunnel_token_secret_ref: PlaneSecretRef,
    /// A Secret with an API token for that tunnel, by default at the key api-token. Omitted, the class's is used.
    pub cloudflare_credentials_secret_ref: Option<PlaneSecretRef>,
    /// A Secret with the bearer token of the proxy's config API, by default at the key auth-token. Omitted, one is
    /// generated.
    pub auth_token_secret_ref: Option<PlaneSecretRef>,
    /// How many pods to run: 2 if omitted. Excludes autoscaling.
    #[schemars(range(min = 1, max = 100))]
    pub replicas: Option<i32>,
    /// Scales the pods by their requests in flight. The cluster needs an adapter for custom metrics.
    pub autoscaling: Option<ProxyAutoscaling>,
    /// Requests and limits of the proxy container. An empty object means none.
    pub resources: Option<ResourceRequirements>,
    /// An image that holds flaregate-proxy. Defaults to the operator's --proxy-image.
    #[schemars(length(min = 1), pattern(r"^[a-zA-Z0-9][a-zA-Z0-9._/:@-]*$"))]
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct PlaneSecretRef {
    /// Name of a Secret in this namespace.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The key to read.
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.maxReplicas >= (has(self.minReplicas) ? self.minReplicas : 2)",
    "message": BOUNDS_MESSAGE,
}]))]
pub struct ProxyAutoscaling {
    /// The fewest pods: 2 if omitted.
    #[schemars(range(min = 1, max = 100))]
    pub min_replicas: Option<i32>,
    /// The most pods.
    #[schemars(range(min = 1, max = 100))]
    pub max_replicas: i32,
    /// The average number of requests in flight to aim for in each pod.
    #[schemars(range(min = 1))]
    pub target_inflight_per_pod: i32,
    /// The pod metric to scale on. Defaults to cftunnel_proxy_requests_in_flight.
    pub metric_name: Option<String>,
}

impl GatewayConfigSpec {
    /// Whether `image` names cloudflare-tunnel-gateway-controller's proxy, which speaks another config protocol.
    pub fn names_foreign_image(&self) -> bool {
        let name = given(&self.image).and_then(|image| image.split('@').next()?.rsplit('/').next()?.split(':').next());
        matches!(name, Some("cloudflare-tunnel-gateway-controller-proxy" | "cloudflare-tunnel-gateway-proxy"))
    }

    /// The image to run in place of the default.
    pub fn usable_image(&self) -> Option<&str> {
        given(&self.image).filter(|_| !self.names_foreign_image())
    }
}
