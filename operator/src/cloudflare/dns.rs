//! Zones and their DNS records. Records are read a zone at a time and written only in batches.

use flaregate_shared::Hostname;
use http::Method;
use serde::{Deserialize, Serialize};

use super::{Api, Call, Error, Identified};

/// The operations in one batch that a zone of any plan accepts.
pub const SMALL_BATCH: usize = 200;
const LARGE_BATCH: usize = 3500;
/// Pages are no snapshot, so nearly every zone should fit on one.
const RECORDS_PER_PAGE: usize = 50_000;
const QUOTA_REACHED: i64 = 81045;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RemoteZone {
    pub id: String,
    /// In Unicode.
    name: String,
    status: String,
    account: Option<ZoneAccount>,
    plan: Option<ZonePlan>,
}

#[derive(Clone, Debug, Deserialize)]
struct ZoneAccount {
    id: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct ZonePlan {
    legacy_id: Option<String>,
}

impl RemoteZone {
    pub fn name(&self) -> Option<Hostname> {
        self.name.parse().ok()
    }

    pub fn is_active(&self) -> bool {
        self.status == "active"
    }

    pub fn is_in(&self, account_id: &str) -> bool {
        self.account.as_ref().and_then(|account| account.id.as_deref()) == Some(account_id)
    }

    /// The most operations that the zone is known to take in one batch.
    pub fn batch_limit(&self) -> usize {
        match self.plan.as_ref().and_then(|plan| plan.legacy_id.as_deref()) {
            Some("pro" | "business" | "enterprise") => LARGE_BATCH,
            _ => SMALL_BATCH,
        }
    }
}

impl Identified for RemoteZone {
    fn id(&self) -> &str {
        &self.id
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct DnsRecord {
    /// Empty until the record is created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub content: String,
    #[serde(default)]
    pub ttl: i32,
    #[serde(default)]
    pub proxied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Identified for DnsRecord {
    fn id(&self) -> &str {
        &self.id
    }
}

/// Applied wholly or not at all, in the order of these fields.
#[derive(Debug, Default, Serialize)]
pub struct Batch<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deletes: Vec<Deletion<'a>>,
    /// Not `puts`, which would reset the tags and settings that others gave a record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<&'a DnsRecord>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub posts: Vec<&'a DnsRecord>,
}

#[derive(Debug, Serialize)]
pub struct Deletion<'a> {
    pub id: &'a str,
}

#[derive(Deserialize)]
struct BatchResult {
    posts: Option<Vec<DnsRecord>>,
}

impl Error {
    /// Cloudflare itself says that the zone has no room for another record.
    pub fn is_record_quota(&self) -> bool {
        self.has_code(QUOTA_REACHED)
    }
}

impl Api {
    /// The zones of this name that the token sees. Several accounts may each have one.
    pub async fn zones_named(&self, name: &Hostname) -> Result<Vec<RemoteZone>, Error> {
        let mut zones: Vec<RemoteZone> = self.list(Call::get("zones", &["zones"]).query("name", name), 50).await?;
        zones.retain(|zone| zone.name().as_ref() == Some(name));
        Ok(zones)
    }

    pub async fn zone(&self, id: &str) -> Result<RemoteZone, Error> {
        self.call(Call::get("zones", &["zones", id])).await
    }

    /// How many records a zone has, and may have. Where the quota is the account's, the zone has none.
    pub async fn record_usage(&self, zone_id: &str) -> Result<(usize, Option<usize>), Error> {
        #[derive(Deserialize)]
        struct Usage {
            record_usage: usize,
            record_quota: Option<usize>,
        }
        let usage: Usage = self.call(Call::get("dns_records", &["zones", zone_id, "dns_records", "usage"])).await?;
        Ok((usage.record_usage, usage.record_quota))
    }

    /// Every record of the zone. A filter would hide the foreign records that an ownership check is looking for.
    pub async fn dns_records(&self, zone_id: &str) -> Result<Vec<DnsRecord>, Error> {
        self.list(Call::get("dns_records", &["zones", zone_id, "dns_records"]), RECORDS_PER_PAGE).await
    }

    /// Returns the records that were created, in no particular order.
    pub async fn write_dns_records(&self, zone_id: &str, batch: &Batch<'_>) -> Result<Vec<DnsRecord>, Error> {
        let call = Call::new(Method::POST, "dns_records", &["zones", zone_id, "dns_records", "batch"]);
        Ok(self.call::<BatchResult>(call.json(batch)).await?.posts.unwrap_or_default())
    }
}
