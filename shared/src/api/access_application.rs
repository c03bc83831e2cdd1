//! CloudflareAccessApplication.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CloudflareRef, GATEWAY_GROUP, NETWORKING_GROUP, SecretKeys, SecretRef};

/// What to protect and with which policies.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cfgate.io",
    version = "v1alpha1",
    kind = "CloudflareAccessApplication",
    doc = "Cloudflare Access in front of a Gateway or HTTPRoute: one self-hosted application for each of its hostnames and paths.",
    namespaced,
    status = "CloudflareAccessApplicationStatus",
    shortname = "cfaa",
    shortname = "cfaccessapp",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Targets","type":"integer","jsonPath":".status.attachedTargets"}"#,
    printcolumn = r#"{"name":"Application","type":"string","jsonPath":".status.applications[0].id"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CloudflareAccessApplicationSpec {
    /// The Gateway or HTTPRoute to protect. Set this or targetRefs.
    pub target_ref: Option<TargetRef>,
    /// Several Gateways or HTTPRoutes to protect. Set this or targetRef.
    #[serde(default)]
    #[schemars(length(min = 1, max = 16))]
    pub target_refs: Vec<TargetRef>,
    /// The account and its API token. Without it, those of the targets' tunnel are used.
    pub cloudflare_ref: Option<CloudflareRef>,
    /// Settings for every application that this object creates.
    pub application: Option<ApplicationSettings>,
    /// The policies to link. They are evaluated in list order, unless every entry gives a precedence.
    // Atomic, and not a map by name and namespace: order decides precedence, and server-side apply may reorder a map
    // that has several managers. A repeated entry thus reaches the webhook, which reports it with every other fault.
    #[schemars(length(min = 1, max = 16))]
    pub policy_refs: Vec<PolicyRef>,
    /// Paths that skip the login on each hostname that is protected whole, such as /hooks, with everything below them.
    /// An addition of flaregate's.
    #[serde(default)]
    #[schemars(length(max = 16), inner(length(max = 255)))]
    pub public_paths: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// API group of the target.
    #[serde(default = "gateway_group")]
    #[schemars(extend("enum" = [GATEWAY_GROUP, NETWORKING_GROUP]))]
    pub group: String,
    /// Kind of the target. TCPRoute, and Ingress of the group networking.k8s.io, are flaregate additions.
    pub kind: TargetKind,
    /// Name of the target.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its namespace. Defaults to this object's; another one needs a ReferenceGrant there.
    #[schemars(length(max = 253))]
    pub namespace: Option<String>,
    /// One listener of a Gateway, or one named rule of an HTTPRoute, whose paths are then protected.
    #[schemars(length(max = 253))]
    pub section_name: Option<String>,
}

pub(crate) fn gateway_group() -> String {
    GATEWAY_GROUP.to_owned()
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum TargetKind {
    Gateway,
    #[serde(rename = "HTTPRoute")]
    HttpRoute,
    Ingress,
    #[serde(rename = "TCPRoute")]
    TcpRoute,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct PolicyRef {
    /// Name of the CloudflareAccessPolicy.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its namespace. Empty means this object's; another one needs a ReferenceGrant there.
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub namespace: String,
    /// Place in the order of evaluation, lowest first. Give it on every entry or on none.
    #[schemars(range(min = 1, max = 9999))]
    pub precedence: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationSettings {
    /// Name at Cloudflare. Defaults to this object's. With several targets, each gets its domain as a suffix.
    #[schemars(length(max = 255))]
    pub name: Option<String>,
    /// Ignored: domains come from the targets.
    #[schemars(length(max = 253))]
    pub domain: Option<String>,
    /// The path to protect, with everything below it, in place of the targets' paths. It starts with a slash and has
    /// no query or fragment.
    #[schemars(length(max = 1024))]
    pub path: Option<String>,
    /// Kind of application. With ssh, an addition of flaregate's for TCPRoutes, Cloudflare shows a terminal in the browser.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = [SELF_HOSTED, BROWSER_SSH]))]
    #[default(SELF_HOSTED.to_owned())]
    pub application_type: String,
    /// How long a login lasts, such as 2h45m.
    #[schemars(length(max = 32), pattern(r"^([0-9]+(ns|us|ms|s|m|h))+$"))]
    #[default("24h")]
    pub session_duration: String,
    /// Ids of the identity providers to offer. Defaults to all.
    #[schemars(length(max = 25))]
    pub allowed_idps: Vec<String>,
    /// Show the application in the App Launcher.
    #[default(true)]
    pub app_launcher_visible: bool,
    /// Hide the Access cookie from scripts.
    #[default(true)]
    pub http_only_cookie_attribute: bool,
    /// Bind the Access cookie to the browser with a second cookie.
    pub enable_binding_cookie: bool,
    /// Skip the confirmation page when cloudflared logs in.
    pub skip_interstitial: bool,
    /// Skip the choice of provider. It needs exactly one entry in allowedIdps.
    pub auto_redirect_to_identity: Option<bool>,
    /// Scope the Access cookie to the application's path.
    pub path_cookie_attribute: Option<bool>,
    /// Answer 401 when a service token is refused. It needs a linked policy with decision non_identity.
    pub service_auth401_redirect: Option<bool>,
    /// Let OPTIONS requests through unchecked. Excludes corsHeaders.
    pub options_preflight_bypass: Option<bool>,
    /// SameSite attribute of the Access cookie.
    #[default(SameSite::Lax)]
    pub same_site_cookie_attribute: SameSite,
    /// Image for the App Launcher.
    #[schemars(length(max = 1024))]
    pub logo_url: Option<String>,
    /// Text shown on denial. Cloudflare takes 75 characters.
    #[schemars(length(max = 1024))]
    pub custom_deny_message: Option<String>,
    /// Where to send users whom an identity rule denies.
    pub custom_deny_url: Option<String>,
    /// Where to send requests that another rule denies.
    #[schemars(length(max = 1024))]
    pub custom_non_identity_deny_url: Option<String>,
    /// A single header that may carry a service token's id and secret.
    #[schemars(length(max = 256))]
    pub read_service_tokens_from_header: Option<String>,
    /// How Access answers CORS preflight requests. Origins need methods, and methods need origins.
    pub cors_headers: Option<CorsHeaders>,
}

impl CloudflareAccessApplication {
    /// What its status says it has at Cloudflare, the newest first.
    pub fn held(&self) -> impl Iterator<Item = &ObservedApplication> {
        self.status.iter().flat_map(|status| status.pending_applications.iter().chain(&status.applications))
    }
}

pub const SELF_HOSTED: &str = "self_hosted";
pub const BROWSER_SSH: &str = "ssh";

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SameSite {
    Strict,
    Lax,
    None,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CorsHeaders {
    /// Allow every request header.
    pub allow_all_headers: Option<bool>,
    /// Allow every method.
    pub allow_all_methods: Option<bool>,
    /// Allow every origin.
    pub allow_all_origins: Option<bool>,
    /// Allow cookies and other credentials, which needs named origins.
    pub allow_credentials: Option<bool>,
    /// Request headers to allow.
    #[schemars(length(max = 50))]
    pub allowed_headers: Vec<String>,
    /// Methods to allow.
    #[schemars(length(max = 9))]
    pub allowed_methods: Vec<CorsMethod>,
    /// Origins to allow.
    #[schemars(length(max = 50))]
    pub allowed_origins: Vec<String>,
    /// Seconds for which a preflight answer may be cached.
    #[schemars(range(min = 0, max = 86400))]
    pub max_age: Option<i32>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum CorsMethod {
    Get,
    Post,
    Head,
    Put,
    Delete,
    Connect,
    Options,
    Trace,
    Patch,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudflareAccessApplicationStatus {
    /// The applications at Cloudflare, as of the last complete pass, sorted by domain.
    #[schemars(length(max = 64))]
    pub applications: Vec<ObservedApplication>,
    /// Applications written by a pass that is not complete yet.
    #[schemars(length(max = 64))]
    pub pending_applications: Vec<ObservedApplication>,
    /// The identity in the applications' owner tag.
    pub owner_id: Option<String>,
    /// The cfgate.io/adopt-from that has been carried out, and so takes nothing back. A flaregate addition.
    pub adopted_from: Option<String>,
    /// Id of the account that holds the applications.
    pub account_id: Option<String>,
    /// The credentials Secret, remembered for cleanup.
    pub credential_secret_ref: Option<SecretRef>,
    /// Its keys, remembered for cleanup.
    pub credential_secret_keys: Option<SecretKeys>,
    /// How many hostname and path pairs are protected.
    pub attached_targets: Option<i32>,
    /// One entry for each of those pairs, or for each target while something fails.
    #[schemars(length(max = 64))]
    pub ancestors: Vec<Ancestor>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready, CredentialsValid, TargetsResolved, ReferenceGrantValid, PoliciesResolved, ApplicationSynced and
    /// PoliciesLinked.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObservedApplication {
    /// Cloudflare's id for the application.
    #[schemars(length(max = 36))]
    pub id: Option<String>,
    /// The audience of its JWTs.
    #[schemars(length(max = 255))]
    pub aud: Option<String>,
    /// The hostname, or hostname and path, that it covers.
    #[schemars(length(max = 1024))]
    pub domain: Option<String>,
    /// The target that it came from, if that is known.
    pub target_ref: Option<TargetRef>,
    /// The namespaces that served the hostname first, up to the one that protects it. Others need a ReferenceGrant to
    /// this object. An addition of flaregate's.
    #[serde(default)]
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ancestor {
    /// The target.
    pub ancestor_ref: TargetRef,
    /// The controller that wrote this entry.
    pub controller_name: String,
    /// Accepted.
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub conditions: Vec<Condition>,
}
