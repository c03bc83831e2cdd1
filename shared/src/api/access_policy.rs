//! CloudflareAccessPolicy.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CloudflareRef, SecretKeys, SecretRef};

/// Who matches and what happens to them.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cfgate.io",
    version = "v1alpha1",
    kind = "CloudflareAccessPolicy",
    plural = "cloudflareaccesspolicies",
    doc = "A reusable Cloudflare Access policy, with its service tokens. It protects nothing until a CloudflareAccessApplication links it.",
    namespaced,
    status = "CloudflareAccessPolicyStatus",
    shortname = "cfap",
    shortname = "cfaccess",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Policy","type":"string","jsonPath":".status.policyId"}"#,
    printcolumn = r#"{"name":"Apps","type":"integer","jsonPath":".status.appCount"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CloudflareAccessPolicySpec {
    /// The account and its API token, which needs Access: Apps and Policies Edit, and for serviceTokens also
    /// Access: Service Tokens Edit.
    pub cloudflare_ref: CloudflareRef,
    /// The start of the policy's name at Cloudflare. An ownership marker follows it.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// What happens to a match: allow after login, deny, bypass Access, or admit a service token (non_identity).
    #[serde(default)]
    pub decision: Decision,
    /// A request must match one of these rules.
    #[schemars(length(min = 1, max = 25))]
    pub include: Vec<AccessRule>,
    /// A request must match none of these rules.
    #[serde(default)]
    #[schemars(length(max = 25))]
    pub exclude: Vec<AccessRule>,
    /// A request must match all of these rules.
    #[serde(default)]
    #[schemars(length(max = 25))]
    pub require: Vec<AccessRule>,
    /// How long a login lasts, such as 2h45m. Defaults to the application's.
    #[schemars(length(max = 32), pattern(r"^([0-9]+(ns|us|ms|s|m|h))+$"))]
    pub session_duration: Option<String>,
    /// Ask users why they want access.
    #[serde(default)]
    pub purpose_justification_required: bool,
    /// The question that they are asked.
    #[schemars(length(max = 1024))]
    pub purpose_justification_prompt: Option<String>,
    /// Hold each request for approval.
    #[serde(default)]
    pub approval_required: bool,
    /// Who may approve.
    #[serde(default)]
    #[schemars(length(max = 10))]
    pub approval_groups: Vec<ApprovalGroup>,
    /// Service tokens to create, renew and store in Secrets.
    #[serde(default)]
    #[schemars(length(max = 10))]
    pub service_tokens: Vec<ServiceToken>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    #[default]
    Allow,
    Deny,
    Bypass,
    NonIdentity,
}

/// One rule. Set exactly one key.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessRule {
    /// Requests from these networks.
    pub ip: Option<IpRule>,
    /// Requests from the addresses of a Zero Trust list.
    pub ip_list: Option<ListRule>,
    /// Requests from these countries.
    pub country: Option<CountryRule>,
    /// Every request. Only true is valid.
    pub everyone: Option<bool>,
    /// Requests with any service token of the account. Only true is valid.
    pub any_valid_service_token: Option<bool>,
    /// Requests with one service token.
    pub service_token: Option<ServiceTokenRule>,
    /// Users with these addresses.
    pub email: Option<EmailRule>,
    /// Users whose address is in a Zero Trust list.
    pub email_list: Option<ListRule>,
    /// Users whose address is in this domain.
    pub email_domain: Option<EmailDomainRule>,
    /// Users with this OIDC claim.
    pub oidc_claim: Option<OidcClaimRule>,
    /// Members of a Google Workspace group.
    pub gsuite_group: Option<GsuiteGroupRule>,
    /// Members of an Access group.
    pub group: Option<GroupRule>,
    /// Members of a GitHub organisation, or of one of its teams. An addition of flaregate's.
    pub github_organization: Option<GithubOrganizationRule>,
    /// Members of an Okta group. An addition of flaregate's.
    pub okta_group: Option<OktaGroupRule>,
    /// Members of a Microsoft Entra ID group. An addition of flaregate's.
    pub entra_group: Option<EntraGroupRule>,
    /// Users who logged in with this identity provider. An addition of flaregate's.
    pub login_method: Option<LoginMethodRule>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct IpRule {
    /// IPv4 or IPv6 ranges in CIDR form.
    #[schemars(length(min = 1, max = 50))]
    pub ranges: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ListRule {
    /// Id of the list. It is required.
    #[schemars(length(max = 36))]
    pub id: Option<String>,
    /// A note for readers. Lists are never looked up by name.
    #[schemars(length(max = 255))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct CountryRule {
    /// ISO 3166-1 alpha-2 codes, such as DE.
    #[schemars(length(min = 1, max = 50))]
    pub codes: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceTokenRule {
    /// Id of an existing token (not its client id). It wins over name.
    #[schemars(length(max = 36))]
    pub token_id: Option<String>,
    /// Name of an entry of this policy's serviceTokens.
    #[schemars(length(max = 255))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct EmailRule {
    /// Email addresses.
    #[schemars(length(min = 1, max = 50))]
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct EmailDomainRule {
    /// What follows the @, such as example.com.
    #[schemars(length(min = 1, max = 253))]
    pub domain: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OidcClaimRule {
    /// Id of the identity provider in Zero Trust.
    #[schemars(length(min = 1, max = 36))]
    pub identity_provider_id: String,
    /// Name of the claim.
    #[schemars(length(min = 1, max = 255))]
    pub claim_name: String,
    /// The value that it must have.
    #[schemars(length(min = 1, max = 255))]
    pub claim_value: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GsuiteGroupRule {
    /// Id of the identity provider in Zero Trust.
    #[schemars(length(min = 1, max = 36))]
    pub identity_provider_id: String,
    /// Address of the group.
    #[schemars(length(min = 1, max = 320))]
    pub email: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct GroupRule {
    /// Id of the Access group.
    #[schemars(length(min = 1, max = 36))]
    pub id: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GithubOrganizationRule {
    /// Id of the identity provider in Zero Trust.
    #[schemars(length(min = 1, max = 36))]
    pub identity_provider_id: String,
    /// Name of the organisation.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// Name of a team. Without it, the whole organisation matches.
    #[schemars(length(min = 1, max = 255))]
    pub team: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OktaGroupRule {
    /// Id of the identity provider in Zero Trust.
    #[schemars(length(min = 1, max = 36))]
    pub identity_provider_id: String,
    /// Name of the group.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EntraGroupRule {
    /// Id of the identity provider in Zero Trust.
    #[schemars(length(min = 1, max = 36))]
    pub identity_provider_id: String,
    /// Object id of the group in Entra ID.
    #[schemars(length(min = 1, max = 255))]
    pub id: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoginMethodRule {
    /// Id of the identity provider in Zero Trust.
    #[schemars(length(min = 1, max = 36))]
    pub identity_provider_id: String,
}

/// People who may approve a request. Give emails or emailListUuid.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct ApprovalGroup {
    /// Addresses of the approvers.
    #[schemars(length(max = 50))]
    pub emails: Vec<String>,
    /// Id of a Zero Trust list of approvers.
    #[schemars(length(max = 36))]
    pub email_list_uuid: Option<String>,
    /// How many of them must approve.
    #[schemars(range(min = 1))]
    #[default(1)]
    pub approvals_needed: i32,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceToken {
    /// The name that rules use, and the start of the token's name at Cloudflare.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// Lifetime in whole hours. The token is renewed before it ends, and keeps its secret.
    #[serde(default = "default_token_duration")]
    #[schemars(pattern(r"^[0-9]+h$"))]
    pub duration: String,
    /// How long the old secret still works after a rotation: 0h to 720h.
    #[serde(default = "default_rotation_overlap")]
    #[schemars(pattern(r"^[0-9]+h$"))]
    pub rotation_overlap: String,
    /// The Secret, in this namespace, that receives CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET. Delete it to
    /// rotate the token.
    pub secret_ref: LocalSecretRef,
}

fn default_token_duration() -> String {
    "8760h".to_owned()
}

fn default_rotation_overlap() -> String {
    "0h".to_owned()
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct LocalSecretRef {
    /// Name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudflareAccessPolicyStatus {
    /// Cloudflare's id for the policy.
    pub policy_id: Option<String>,
    /// The identity in the names of the policy and its tokens.
    pub owner_id: Option<String>,
    /// The cfgate.io/adopt-from that has been carried out, and so takes nothing back. A flaregate addition.
    pub adopted_from: Option<String>,
    /// Id of the account that holds the policy.
    pub account_id: Option<String>,
    /// Whether Cloudflare reports the policy as reusable.
    pub reusable: Option<bool>,
    /// How many applications link the policy. Deletion waits for none.
    pub app_count: Option<i64>,
    /// Cloudflare's id for each service token, by name.
    pub service_token_ids: BTreeMap<String, String>,
    /// The credentials Secret, remembered for cleanup.
    pub credential_secret_ref: Option<SecretRef>,
    /// Its keys, remembered for cleanup.
    pub credential_secret_keys: Option<SecretKeys>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready, CredentialsValid, PolicySynced and, while tokens are declared, ServiceTokensReady.
    pub conditions: Vec<Condition>,
}
