//! BackendTLSPolicies, and the ConfigMaps that hold their certificates.

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::http::SubjectAltName;
use super::listener::ObjectRef;
use crate::api::given;
use crate::{Key, Kind};

pub(crate) const CA_KEY: &str = "ca.crt";

#[derive(Debug)]
pub struct BackendTlsPolicy {
    pub metadata: ObjectMeta,
    pub key: Key,
    /// The Services, each with the name of one port or with none for all.
    pub targets: Vec<(Key, Option<String>)>,
    /// The ConfigMaps, or the kinds that were named in their place.
    pub authorities: Vec<Result<Key, String>>,
    pub well_known: Option<String>,
    pub hostname: String,
    pub subject_alt_names: Vec<SubjectAltName>,
    pub status: Value,
}

/// A ConfigMap, of which nothing else is kept.
#[derive(Debug)]
pub struct CaBundle {
    pub metadata: ObjectMeta,
    pub pem: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PolicySpec {
    target_refs: Vec<ObjectRef>,
    validation: ValidationSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ValidationSpec {
    ca_certificate_refs: Option<Vec<ObjectRef>>,
    #[serde(rename = "wellKnownCACertificates")]
    well_known: Option<String>,
    hostname: String,
    subject_alt_names: Option<Vec<AltNameSpec>>,
}

#[derive(Deserialize)]
struct AltNameSpec {
    hostname: Option<String>,
    uri: Option<String>,
}

impl BackendTlsPolicy {
    pub(crate) fn new(metadata: ObjectMeta, spec: PolicySpec, status: Value) -> Self {
        let key = Key::of(&metadata);
        let ValidationSpec { ca_certificate_refs, well_known, hostname, subject_alt_names } = spec.validation;
        let targets = spec.target_refs.iter().filter_map(|entry| {
            Some((entry.resolve_locally(Kind::Service, &key).ok()?, given(&entry.section_name).map(str::to_owned)))
        });
        let authorities = ca_certificate_refs.iter().flatten().map(|it| it.resolve_locally(Kind::ConfigMap, &key));
        let alt_names = subject_alt_names.into_iter().flatten();
        Self {
            targets: targets.collect(),
            authorities: authorities.collect(),
            well_known: well_known.filter(|name| !name.is_empty()),
            hostname,
            subject_alt_names: alt_names
                .filter_map(|name| name.hostname.map(SubjectAltName::Hostname).or(name.uri.map(SubjectAltName::Uri)))
                .collect(),
            status,
            key,
            metadata,
        }
    }
}

impl CaBundle {
    pub(crate) fn new(metadata: ObjectMeta, body: &Value) -> Self {
        let pem = body.get("data").and_then(|data| data.get(CA_KEY)?.as_str()).map(str::to_owned);
        Self { metadata: super::object::identity(metadata), pem }
    }
}
