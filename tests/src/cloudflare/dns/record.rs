//! What one DNS record may hold, and the form that it is stored in.

use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::{txt, unparsable};
use crate::cloudflare::{ApiError, accounts::ZoneState};

/// Types whose content is stored unchecked.
const OTHER_TYPES: [&str; 15] = [
    "CAA",
    "CERT",
    "DNSKEY",
    "DS",
    "HTTPS",
    "LOC",
    "NAPTR",
    "OPENPGPKEY",
    "PTR",
    "SMIMEA",
    "SRV",
    "SSHFP",
    "SVCB",
    "TLSA",
    "URI",
];
const UNPROXIABLE_TARGETS: [&str; 2] = [".acm-validations.aws", ".dkim.amazonses.com"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Record {
    pub id: String,
    /// The full name, in lower-case ASCII.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub content: String,
    pub ttl: i64,
    pub proxied: bool,
    pub proxiable: bool,
    pub comment: Option<String>,
    pub tags: Vec<String>,
    pub settings: Map<String, Value>,
    meta: Map<String, Value>,
    pub created_on: Timestamp,
    pub modified_on: Timestamp,
}

impl Record {
    /// The content, with the quoted strings of a TXT record joined.
    pub fn text(&self) -> String {
        match txt::strings(&self.content) {
            Some(strings) if self.kind == "TXT" => strings.concat(),
            _ => self.content.clone(),
        }
    }
}

/// The fields of a write, any of which may be absent.
#[derive(Deserialize)]
pub(super) struct Input {
    pub id: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    name: Option<String>,
    content: Option<String>,
    ttl: Option<i64>,
    proxied: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    comment: Option<Option<String>>,
    tags: Option<Vec<String>>,
    settings: Option<Map<String, Value>>,
}

/// Tells `null`, which clears a field, from absence, which keeps it.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl Input {
    /// Takes what is absent from `old`, as a `PATCH` does.
    pub fn over(self, old: &Record) -> Self {
        let old = old.clone();
        Self {
            id: self.id,
            kind: self.kind.or(Some(old.kind)),
            name: self.name.or(Some(old.name)),
            content: self.content.or(Some(old.content)),
            ttl: self.ttl.or(Some(old.ttl)),
            proxied: self.proxied.or(Some(old.proxied)),
            comment: self.comment.or(Some(old.comment)),
            tags: self.tags.or(Some(old.tags)),
            settings: self.settings.or(Some(old.settings)),
        }
    }

    pub(crate) fn into_record(self, zone: &ZoneState, id: String, now: Timestamp) -> Result<Record, ApiError> {
        let kind = self.kind.ok_or_else(|| unparsable("type is required".to_owned()))?;
        let name = self.name.and_then(|name| full_name(&name, zone)).ok_or_else(|| invalid(9000, "DNS name"))?;
        let (content, proxiable) = content(&kind, self.content.unwrap_or_default(), &name, zone)?;
        let ttl = self.ttl.unwrap_or(1);
        if ttl != 1 && !(zone.plan.least_ttl()..=86_400).contains(&ttl) {
            return Err(invalid(9021, "TTL"));
        }
        let proxied = self.proxied.unwrap_or(false);
        if proxied && !proxiable {
            return Err(match kind.as_str() {
                "A" | "AAAA" | "CNAME" => ApiError::new(400, 9003, format!("Target {content} may not be proxied")),
                _ => ApiError::new(400, 9004, "This record type may not be proxied"),
            });
        }
        let comment = self.comment.flatten().filter(|comment| !comment.is_empty());
        let limit = zone.plan.comment_limit();
        if comment.as_ref().is_some_and(|comment| comment.chars().count() > limit || comment.contains(['\r', '\n'])) {
            return Err(ApiError::new(400, 9313, format!("A comment is one line of at most {limit} characters")));
        }
        let tags = self.tags.unwrap_or_default();
        if tags.len() > zone.plan.tag_limit() {
            return Err(ApiError::new(400, 9300, format!("A record may have {} tags", zone.plan.tag_limit())));
        }
        Ok(Record {
            id,
            name,
            kind,
            content,
            ttl: if proxied { 1 } else { ttl },
            proxied,
            proxiable,
            comment,
            tags,
            settings: self.settings.unwrap_or_default(),
            meta: Map::new(),
            created_on: now,
            modified_on: now,
        })
    }
}

/// A name outside the zone is taken as relative to it, without complaint.
fn full_name(name: &str, zone: &ZoneState) -> Option<String> {
    let name = domain(name, zone)?;
    let full = if zone.holds(&name) { name } else { format!("{name}.{}", zone.name) };
    (full.len() <= 255).then_some(full)
}

fn domain(name: &str, zone: &ZoneState) -> Option<String> {
    if name == "@" {
        return Some(zone.name.clone());
    }
    let name = name.strip_suffix('.').unwrap_or(name);
    let name = if name.is_ascii() { name.to_ascii_lowercase() } else { idna::domain_to_ascii(name).ok()? };
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'*'))
    };
    (name.len() <= 255 && name.split('.').all(is_label)).then_some(name)
}

/// The content as it is stored, and whether it may be proxied.
fn content(kind: &str, content: String, name: &str, zone: &ZoneState) -> Result<(String, bool), ApiError> {
    match kind {
        "A" => {
            let ip: Ipv4Addr = content.parse().map_err(|_| invalid(9005, "Content for A record"))?;
            Ok((content, !(ip.is_private() || ip.is_loopback() || ip.is_link_local() || ip.is_unspecified())))
        }
        "AAAA" => {
            let ip: Ipv6Addr = content.parse().map_err(|_| invalid(9006, "Content for AAAA record"))?;
            let local = ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified();
            Ok((ip.to_string(), !local))
        }
        "CNAME" => {
            let target = domain(&content, zone)
                .filter(|target| target != name && target.parse::<Ipv4Addr>().is_err())
                .ok_or_else(|| invalid(9007, "Content for CNAME record"))?;
            let proxiable = !UNPROXIABLE_TARGETS.iter().any(|suffix| target.ends_with(suffix));
            Ok((target, proxiable))
        }
        "MX" | "NS" => Ok((domain(&content, zone).ok_or_else(|| invalid(9009, "The record's target"))?, false)),
        "TXT" => Ok((txt::stored(content).ok_or_else(|| invalid(9015, "Content for TXT record"))?, false)),
        _ if OTHER_TYPES.contains(&kind) => Ok((content, false)),
        _ => Err(invalid(9020, "DNS record type")),
    }
}

fn invalid(code: u32, what: &str) -> ApiError {
    ApiError::new(400, code, format!("{what} is invalid"))
}
