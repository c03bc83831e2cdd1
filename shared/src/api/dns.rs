//! CloudflareDNS.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CloudflareConfig, SecretKeys, SecretRef, enabled};

pub const DEFAULT_TXT_PREFIX: &str = "_cfgate";
/// The TTL that lets Cloudflare choose.
pub const AUTO_TTL: i32 = 1;

/// The records to publish and where.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cfgate.io",
    version = "v1alpha1",
    kind = "CloudflareDNS",
    root = "CloudflareDns",
    plural = "cloudflarednses",
    doc = "DNS records at Cloudflare for the hostnames of routes or of a list, pointing at a tunnel or at another target.",
    namespaced,
    status = "CloudflareDnsStatus",
    shortname = "cfdns",
    shortname = "dns",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Synced","type":"integer","jsonPath":".status.syncedRecords"}"#,
    printcolumn = r#"{"name":"Pending","type":"integer","jsonPath":".status.pendingRecords"}"#,
    printcolumn = r#"{"name":"Failed","type":"integer","jsonPath":".status.failedRecords"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CloudflareDnsSpec {
    /// The CloudflareTunnel that records point at, and whose credentials are used. Set this or externalTarget.
    pub tunnel_ref: Option<TunnelRef>,
    /// A name or address that records point at. Set this or tunnelRef. It needs `cloudflare`.
    pub external_target: Option<ExternalTarget>,
    /// The zones to write in. A hostname goes into the most specific zone that contains it.
    #[schemars(length(min = 1, max = 10))]
    pub zones: Vec<DnsZone>,
    /// What may happen to records: sync creates, updates and deletes; upsert-only never deletes; create-only neither
    /// updates nor deletes.
    #[serde(default)]
    pub policy: DnsPolicy,
    /// Where hostnames come from.
    pub source: Option<DnsSource>,
    /// Settings for records whose entry, route and zone give none.
    pub defaults: Option<DnsDefaults>,
    /// How records are marked as this object's.
    pub ownership: Option<DnsOwnership>,
    /// When records are deleted.
    pub cleanup_policy: Option<DnsCleanupPolicy>,
    /// The API token, which needs the DNS Edit permission. With tunnelRef the tunnel's is used, and this one only for
    /// cleanup once that is unavailable.
    pub cloudflare: Option<CloudflareConfig>,
    /// A Secret for cleanup after the other credentials are gone. Its token is at the same key as theirs, or else at
    /// CLOUDFLARE_API_TOKEN.
    pub fallback_credentials_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct TunnelRef {
    /// Name of the CloudflareTunnel.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Its namespace. Defaults to this object's; another one needs a ReferenceGrant there.
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ExternalTarget {
    /// Type of the records.
    #[serde(rename = "type")]
    pub record_type: RecordType,
    /// A DNS name for CNAME, an IPv4 address for A, an IPv6 address for AAAA.
    #[schemars(length(min = 1, max = 253))]
    pub value: String,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Deserialize,
    Eq,
    Hash,
    JsonSchema,
    Ord,
    PartialEq,
    PartialOrd,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum RecordType {
    Cname,
    A,
    Aaaa,
}

impl RecordType {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Cname, Self::A, Self::Aaaa].into_iter().find(|known| known.as_str() == name)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct DnsZone {
    /// Name of the zone, such as example.com.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Id of the zone. With it the zone is not looked up, so the token need not list zones.
    #[schemars(length(max = 32))]
    pub id: Option<String>,
    /// Whether Cloudflare proxies this zone's records. Defaults to defaults.proxied.
    pub proxied: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DnsPolicy {
    #[default]
    Sync,
    UpsertOnly,
    CreateOnly,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsSource {
    /// Publishes the hostnames of admitted routes and Ingresses. Without this block, no route is read.
    pub gateway_routes: Option<GatewayRoutesSource>,
    /// Hostnames to publish whatever the routes say. An entry wins over a route with the same hostname.
    #[schemars(length(max = 100))]
    pub explicit: Vec<ExplicitHostname>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayRoutesSource {
    /// Set to false to stop reading routes.
    #[serde(default = "enabled")]
    pub enabled: bool,
    /// Only routes with this annotation: key=value, or a bare key for any value.
    #[schemars(length(max = 255))]
    pub annotation_filter: Option<String>,
    /// Only routes in namespaces that match either filter. An empty selector matches every namespace.
    pub namespace_selector: Option<DnsNamespaceSelector>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsNamespaceSelector {
    /// Namespaces that have all of these labels.
    #[schemars(extend("maxProperties" = 10))]
    pub match_labels: BTreeMap<String, String>,
    /// Namespaces with one of these names.
    #[schemars(length(max = 50))]
    pub match_names: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ExplicitHostname {
    /// The name to publish. Letter case and a final dot are ignored.
    #[schemars(length(min = 1, max = 253))]
    pub hostname: String,
    /// What this name points at, in place of the object's target. With tunnelRef, the template variable
    /// .TunnelDomain, in double braces, stands for the tunnel's name.
    #[schemars(length(max = 253))]
    pub target: Option<String>,
    /// Whether Cloudflare proxies this name. Defaults to the zone's setting, then to defaults.proxied.
    pub proxied: Option<bool>,
    /// TTL in seconds: 1 for automatic, or 60 to 86400. Defaults to defaults.ttl.
    #[schemars(range(min = 1, max = 86400))]
    pub ttl: Option<i32>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default)]
pub struct DnsDefaults {
    /// Whether Cloudflare proxies records. A tunnel is reachable only through proxied records.
    #[default(true)]
    pub proxied: bool,
    /// TTL in seconds: 1 for automatic, or 60 to 86400. Proxied records are always automatic.
    #[schemars(range(min = 1, max = 86400))]
    #[default(AUTO_TTL)]
    pub ttl: i32,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DnsOwnership {
    /// Deprecated and ignored: the owner is status.ownerId.
    pub owner_id: Option<String>,
    /// The TXT record that names the owner of each hostname.
    pub txt_record: Option<TxtRecordOwnership>,
    /// Deprecated and ignored: every record's comment names its owner.
    pub comment: Option<CommentOwnership>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default)]
pub struct TxtRecordOwnership {
    /// Whether ownership records are created. Existing ownership records are honoured and cleaned up either way.
    #[default(true)]
    pub enabled: bool,
    /// An ownership record is named PREFIX.HOSTNAME. The prefix cannot change.
    #[schemars(length(max = 63))]
    #[default(DEFAULT_TXT_PREFIX.to_owned())]
    pub prefix: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default)]
pub struct CommentOwnership {
    /// Deprecated and ignored.
    pub enabled: bool,
    /// Deprecated and ignored.
    #[default("managed by cfgate")]
    pub template: String,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsCleanupPolicy {
    /// Delete a record when its hostname, type or zone is no longer wanted.
    #[default(true)]
    pub delete_on_route_removal: bool,
    /// Delete the records when this object is deleted.
    #[default(true)]
    pub delete_on_resource_removal: bool,
    /// Has no effect: only records that this object owns are ever deleted.
    #[default(true)]
    pub only_managed: bool,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudflareDnsStatus {
    /// Records that are as wanted.
    pub synced_records: Option<i32>,
    /// Records that are waiting or were skipped.
    pub pending_records: Option<i32>,
    /// Records that failed; each entry of `records` says why.
    pub failed_records: Option<i32>,
    /// The identity in ownership markers: the UID of the installation's namespace, a slash, and this object's UID.
    pub owner_id: Option<String>,
    /// The TXT prefix that ownership records were written with.
    pub ownership_prefix: Option<String>,
    /// Every record that is wanted, retained or still to be cleaned up.
    #[schemars(length(max = 1000))]
    pub records: Vec<DnsRecordStatus>,
    /// Writes that were announced and are not yet confirmed. Recovery after a crash relies on them.
    #[schemars(length(max = 1000))]
    pub pending_writes: Vec<PendingWrite>,
    /// The Secret that the records were last read with, for cleanup once the tunnel is gone. A flaregate addition.
    pub credential_secret_ref: Option<SecretRef>,
    /// The keys of that Secret. A flaregate addition.
    pub credential_secret_keys: Option<SecretKeys>,
    /// The tunnel's name or the external target.
    pub resolved_target: Option<String>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// When records were last changed or first confirmed.
    pub last_sync_time: Option<Time>,
    /// Ready, CredentialsValid, ZonesResolved, RecordsSynced and OwnershipVerified.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DnsRecordStatus {
    /// Name of the record.
    pub hostname: String,
    /// CNAME, A or AAAA.
    #[serde(rename = "type")]
    pub record_type: String,
    /// Content of the record.
    pub target: String,
    /// Whether Cloudflare proxies it.
    pub proxied: bool,
    /// TTL in seconds; 1 is automatic.
    pub ttl: Option<i32>,
    /// Where the record stands.
    pub status: RecordState,
    /// Cloudflare's id for the record.
    pub record_id: Option<String>,
    /// Id of the zone that holds it.
    pub zone_id: Option<String>,
    /// Why it failed, and what to do.
    pub error: Option<String>,
    /// True if it failed because of someone else's record. A flaregate addition.
    pub conflict: Option<bool>,
    /// The owner id of the CloudflareDNS that may take the record over in place. A flaregate addition.
    pub successor: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum RecordState {
    Synced,
    Pending,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingWrite {
    /// Id of the zone that is written.
    pub zone_id: String,
    /// Name of the record.
    pub hostname: String,
    /// CNAME, A or AAAA.
    #[serde(rename = "type")]
    pub record_type: String,
    /// The token that a record created by this write carries in its comment.
    #[schemars(pattern(r"^[A-Za-z0-9_-]{10}$"))]
    pub operation_id: String,
    /// Id of the record that was there before.
    pub previous_record_id: Option<String>,
    /// Whether that record was this object's.
    pub previous_owned: Option<bool>,
}

impl CloudflareDns {
    /// The entries of its status.
    pub fn records(&self) -> &[DnsRecordStatus] {
        self.status.as_ref().map_or(&[], |status| &status.records)
    }
}

impl CloudflareDnsSpec {
    /// The TXT prefix in force, as written.
    pub fn txt_prefix(&self) -> &str {
        let written = self.txt_record().map(|txt| txt.prefix.as_str());
        written.filter(|prefix| !prefix.is_empty()).unwrap_or(DEFAULT_TXT_PREFIX)
    }

    pub fn creates_txt_records(&self) -> bool {
        self.txt_record().is_none_or(|txt| txt.enabled)
    }

    pub fn explicit(&self) -> &[ExplicitHostname] {
        self.source.as_ref().map_or(&[], |source| &source.explicit)
    }

    /// The route source, if discovery is on.
    pub fn discovery(&self) -> Option<&GatewayRoutesSource> {
        self.source.as_ref()?.gateway_routes.as_ref().filter(|routes| routes.enabled)
    }

    fn txt_record(&self) -> Option<&TxtRecordOwnership> {
        self.ownership.as_ref()?.txt_record.as_ref()
    }
}

pub(crate) fn is_usable_ttl(ttl: i32) -> bool {
    ttl == AUTO_TTL || (60..=86400).contains(&ttl)
}
