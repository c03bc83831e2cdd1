//! The ways in which our kinds name a Cloudflare account and the Secret with its token.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const DEFAULT_TOKEN_KEY: &str = "CLOUDFLARE_API_TOKEN";

/// A Secret. One in another namespace needs a ReferenceGrant there.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretRef {
    /// Name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Namespace of the Secret. Defaults to this object's.
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
}

/// Which keys of the Secret to read.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretKeys {
    /// The key that holds the API token.
    #[serde(default = "default_token_key")]
    #[schemars(length(max = 253))]
    pub api_token: String,
}

fn default_token_key() -> String {
    DEFAULT_TOKEN_KEY.to_owned()
}

/// A Cloudflare account and the API token to use for it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CloudflareConfig {
    /// Id of the account. It wins over accountName.
    #[schemars(length(max = 32))]
    pub account_id: Option<String>,
    /// Name of the account. Looking it up takes the Account Settings Read permission.
    #[schemars(length(max = 255))]
    pub account_name: Option<String>,
    /// The Secret that holds a Cloudflare API token (not a tunnel token).
    pub secret_ref: SecretRef,
    /// Which keys of the Secret to read.
    pub secret_keys: Option<SecretKeys>,
}

/// The Secret with a Cloudflare API token, and the account to use it for.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CloudflareRef {
    /// Name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Namespace of the Secret. Defaults to this object's; another one needs a ReferenceGrant there.
    pub namespace: Option<String>,
    /// Id of the account. It wins over accountName, and cannot change once it has been used.
    #[schemars(length(max = 32))]
    pub account_id: Option<String>,
    /// Name of the account. Looking it up takes the Account Settings Read permission.
    #[schemars(length(max = 255))]
    pub account_name: Option<String>,
    /// Which keys of the Secret to read.
    pub secret_keys: Option<SecretKeys>,
}
