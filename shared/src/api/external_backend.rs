//! ExternalBackend.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where the origin is.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cf.k8s.lex.la",
    version = "v1alpha1",
    kind = "ExternalBackend",
    doc = "An origin outside the cluster, for a route's backendRefs. Its faults show in the route's ResolvedRefs condition.",
    namespaced,
    shortname = "extbackend",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Scheme","type":"string","jsonPath":".spec.scheme"}"#,
    printcolumn = r#"{"name":"Host","type":"string","jsonPath":".spec.host"}"#,
    printcolumn = r#"{"name":"Port","type":"integer","jsonPath":".spec.port"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct ExternalBackendSpec {
    /// With https, the origin's certificate must be valid for host and signed by a public authority.
    pub scheme: ExternalScheme,
    /// A DNS name or an IP address, without scheme, port or path. An IPv6 address goes in brackets.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-zA-Z0-9._:\[\]-]+$"))]
    pub host: String,
    /// The origin's TCP port. A port in the backendRef is ignored.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// Goes before each request's path. Query parameters in it are added to requests that lack them.
    #[schemars(pattern(r"^/.*$"))]
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ExternalScheme {
    Http,
    Https,
}
