//! The records that a CloudflareDNS asks for.

mod adoption;
mod confirmation;
mod content;
mod discovery;
pub mod moves;
mod publication;
mod unpublished;

use std::collections::BTreeSet;

pub use adoption::Adoption;
pub use confirmation::{Unconfirmed, unconfirmed};
pub use content::Content;
pub use discovery::discovers;
pub(crate) use discovery::{routes_of, split_filter};
pub use publication::{Publication, Record, Wanted, Zone, txt_prefix, zone_of, zones};
pub(crate) use unpublished::outside_zones;
pub use unpublished::{Unpublished, publisher, reported_fault, unpublished, why_unpublished};

use crate::api::CloudflareDns;
use crate::model::annotations::{ADOPT_FROM, ALLOW_DEEP_SUBDOMAINS};
use crate::routing::Binding;
use crate::{Finding, Hostname, Key, Kind, Reference, Rule, Snapshot};

/// The most records that one CloudflareDNS keeps track of.
pub const MOST_RECORDS: usize = 1000;

/// The reference to the tunnel, if the records point at one.
pub fn tunnel_reference(dns: &CloudflareDns) -> Option<Reference> {
    let key = Key::of(&dns.metadata);
    let tunnel = dns.spec.tunnel_ref.as_ref()?;
    let target = key.resolve(tunnel.namespace.as_deref(), &tunnel.name);
    Some(Reference::new("spec.tunnelRef", (Kind::Dns, &key), (Kind::Tunnel, &target)))
}

/// Every hostname that the object lists or discovers, whether or not it can be published.
pub fn hostnames(dns: &CloudflareDns, snapshot: &Snapshot) -> BTreeSet<Hostname> {
    let tunnel = tunnel_reference(dns).map(|reference| reference.target);
    let mut names: BTreeSet<Hostname> =
        dns.spec.explicit().iter().filter_map(|entry| entry.hostname.parse().ok()).collect();
    for route in routes_of(dns, snapshot) {
        names.extend(Binding::of(route, snapshot).accepted_hostnames(tunnel.as_ref()).into_iter().cloned());
    }
    names
}

/// Whether the object has an explicit entry for the hostname.
pub(crate) fn lists(dns: &CloudflareDns, hostname: &Hostname) -> bool {
    dns.spec.explicit().iter().any(|entry| entry.hostname.parse().as_ref() == Ok(hostname))
}

fn has_zone(dns: &CloudflareDns, hostname: &Hostname) -> bool {
    zone_of(&zones(&dns.spec, &mut Vec::new()), hostname).is_some()
}

/// The owner whose records `cfgate.io/adopt-from` takes over. Owner ids are public, so a living owner's is refused.
pub fn adopts_from(dns: &CloudflareDns, snapshot: &Snapshot) -> Result<Option<String>, Finding> {
    let expected = "the owner id that this object's status reports for the records: two UIDs with a slash between";
    let parsed = ADOPT_FROM.read(&dns.metadata, expected, |value| {
        let (installation, object) = value.split_once('/')?;
        (is_uid(installation) && is_uid(object))
            .then(|| (installation.to_ascii_lowercase(), object.to_ascii_lowercase()))
    })?;
    let Some((installation, object)) = parsed else { return Ok(None) };
    // An object keeps its UID when the installation's namespace is recreated, and may then succeed itself.
    let is_former_self = dns.metadata.uid.as_ref() == Some(&object)
        && snapshot.installation_uid().is_some_and(|current| current != installation);
    let holder = snapshot.all_dns().find(|(_, other)| other.metadata.uid.as_ref() == Some(&object));
    match holder.filter(|_| !is_former_self) {
        Some((holder, _)) => Err(Finding::new(
            Rule::AdoptFromLivingOwner,
            ADOPT_FROM.field(),
            format!("{installation}/{object} is the id of CloudflareDNS {holder}, which still exists"),
            "delete that object first, with cfgate.io/deletion-policy: orphan to keep its records, or remove the annotation",
        ).dependent()),
        None => Ok(Some(format!("{installation}/{object}"))),
    }
}

pub(crate) fn is_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// Universal SSL covers one label below a zone, so HTTPS to a deeper name needs a certificate of its own.
pub fn deep_subdomain(dns: &CloudflareDns, hostname: &Hostname, record: &Record, field: &str) -> Option<Finding> {
    let deep = hostname.depth_in(&record.zone)? > 1 && ALLOW_DEEP_SUBDOMAINS.opted_in(&dns.metadata) != Ok(true);
    deep.then(|| {
        let problem =
            format!("{hostname} is more than one label below {}, so Universal SSL does not cover it", record.zone);
        let fix = format!(
            "get an advanced certificate for it, then set {}: \"true\" on CloudflareDNS {}",
            ALLOW_DEEP_SUBDOMAINS.key,
            Key::of(&dns.metadata)
        );
        Finding::new(Rule::DeepSubdomain, field, problem, fix)
    })
}
