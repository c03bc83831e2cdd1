//! GatewayClassConfig.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const API_TOKEN_KEY: &str = "api-token";
pub const ACCOUNT_ID_KEY: &str = "account-id";

/// The tunnel that the class's Gateways share, and what their authors may ask for.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cf.k8s.lex.la",
    version = "v1alpha1",
    kind = "GatewayClassConfig",
    doc = "The parameters of a GatewayClass: Cloudflare credentials and an existing tunnel. A GatewayClass names it in spec.parametersRef.",
    status = "ConfigStatus",
    shortname = "gcconfig",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Tunnel ID","type":"string","jsonPath":".spec.tunnelID"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GatewayClassConfigSpec {
    /// The Secret with a Cloudflare API token that has the Cloudflare Tunnel Edit permission.
    pub cloudflare_credentials_secret_ref: ClassSecretRef,
    /// Id of the account. Without it, the Secret's account-id key is read, or else the token's only account is used.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == '' || self.matches('^[a-f0-9]{32}$')",
        "message": ACCOUNT_ID_MESSAGE,
    }]))]
    pub account_id: Option<String>,
    /// Id of the tunnel that serves every Gateway without a data plane of its own. It is never created or deleted.
    #[serde(rename = "tunnelID")]
    #[schemars(pattern(r"^[a-f0-9]{8}-[a-f0-9]{4}-[a-f0-9]{4}-[a-f0-9]{4}-[a-f0-9]{12}$"))]
    pub tunnel_id: String,
    /// Lets a dedicated data plane use the tunnel of this class, or one that another namespace uses. Every party on
    /// such a tunnel then receives the routes of all the others.
    pub allow_shared_tunnels: Option<bool>,
    /// How many Gateways of one namespace may have a dedicated data plane. The oldest get them. Omitted, any number.
    #[schemars(range(min = 1))]
    pub max_data_planes_per_namespace: Option<i32>,
}

pub const ACCOUNT_ID_MESSAGE: &str = "accountId must be 32 lower-case hexadecimal digits, or be omitted";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ClassSecretRef {
    /// Name of the Secret.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Namespace of the Secret. Defaults to the operator's.
    pub namespace: Option<String>,
    /// The key that holds the token. Defaults to api-token.
    pub key: Option<String>,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct ConfigStatus {
    /// SecretsResolved and Valid on a GatewayClassConfig. The faults of a GatewayConfig show on its Gateway.
    pub conditions: Vec<Condition>,
}
