//! Rules for CloudflareDNS.

use std::collections::HashMap;

use super::{Rule, account};
use crate::api::{CloudflareDns, CommentOwnership, DnsNamespaceSelector, given};
use crate::credentials::Credentials;
use crate::dns::{self, Adoption, Publication, Record, txt_prefix};
use crate::finding::{OrReport, quoted};
use crate::model::annotations::ALLOW_DEEP_SUBDOMAINS;
use crate::model::labels::{is_label_key, is_label_value, is_namespace_name};
use crate::{Finding, Hostname, Key, Kind, Snapshot};

pub(super) fn check(dns: &CloudflareDns, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let spec = &dns.spec;
    let publication = Publication::lenient(dns, None, findings);
    let wanted = publication.explicit(findings);
    // A hostname may be meant for the very zone that is misspelt.
    if spec.zones.iter().any(|zone| Hostname::exact(&zone.name).is_err()) {
        findings.retain(|finding| finding.rule != Rule::HostnameOutsideZones);
    }
    for (index, entry) in spec.explicit().iter().enumerate() {
        let Ok(hostname) = entry.hostname.parse() else { continue };
        if let Some(Ok(record)) = wanted.records.get(&hostname) {
            findings.extend(record_advice(dns, &hostname, record, &format!("spec.source.explicit[{index}]")));
        }
    }
    check_shared_hostnames(dns, snapshot, findings);
    check_credentials(dns, snapshot, findings);
    check_sources(dns, &publication, findings);
    for (index, zone) in spec.zones.iter().enumerate() {
        findings.extend(given(&zone.id).and_then(|id| account::unusual_id(id, format!("spec.zones[{index}].id"))));
    }
    check_deprecated(dns, findings);
    findings.extend(ALLOW_DEEP_SUBDOMAINS.opted_in(&dns.metadata).err());
    findings.extend(dns::adopts_from(dns, snapshot).err());
    findings.extend(Adoption::check(dns));
}

/// Ownership records are found by their prefix, so a new one would leave the old ownership records behind for ever.
pub(super) fn check_update(new: &CloudflareDns, old: &CloudflareDns) -> Option<Finding> {
    let wanted = txt_prefix(new.spec.txt_prefix()).ok();
    let before = txt_prefix(old.spec.txt_prefix()).ok();
    // After an edit that bypassed admission, the way back to the prefix in the status must stay open.
    let retained = old.status.as_ref().and_then(|status| txt_prefix(given(&status.ownership_prefix)?).ok());
    let established = retained.or(before.clone())?;
    (wanted != before && wanted.as_ref() != Some(&established)).then(|| {
        Finding::new(
            Rule::TxtPrefixChanged,
            "spec.ownership.txtRecord.prefix",
            format!("it is immutable, and would change from {} to {}", quoted(&established), quoted(new.spec.txt_prefix())),
            format!("keep prefix: {established}; to change it, delete this object, let its cleanup finish, and create it again"),
        )
    })
}

/// What is legal about a record but likely a mistake.
pub(super) fn record_advice(dns: &CloudflareDns, hostname: &Hostname, record: &Record, field: &str) -> Vec<Finding> {
    let mut advice = Vec::from_iter(dns::deep_subdomain(dns, hostname, record, field));
    if record.content.is_tunnel() && !record.proxied {
        let problem =
            format!("{hostname} would not be proxied, and a tunnel is reachable only through Cloudflare's proxy");
        advice.push(Finding::new(Rule::UnproxiedTunnel, field, problem, "turn proxying on for it"));
    }
    if record.content.is_private() && record.proxied {
        let problem =
            format!("{hostname} would be proxied to {}, a private address that Cloudflare refuses", record.content);
        advice.push(Finding::new(Rule::ProxiedPrivateAddress, field, problem, "turn proxying off for it"));
    }
    advice
}

fn check_shared_hostnames(dns: &CloudflareDns, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let entries = dns.spec.explicit().iter().enumerate();
    let mut own: HashMap<Hostname, usize> =
        entries.filter_map(|(index, entry)| Some((entry.hostname.parse().ok()?, index))).collect();
    if own.is_empty() {
        return;
    }
    let key = Key::of(&dns.metadata);
    for (other_key, other) in snapshot.all_dns().filter(|(other, _)| **other != key) {
        let listed = other.spec.explicit().iter().filter_map(|entry| entry.hostname.parse::<Hostname>().ok());
        findings.extend(listed.filter_map(|hostname| own.remove_entry(&hostname)).map(|(hostname, index)| {
            Finding::new(
                Rule::SharedHostname,
                format!("spec.source.explicit[{index}].hostname"),
                format!("CloudflareDNS {other_key} lists {hostname} too, and only the first can hold its record"),
                "list it in one of the two",
            )
        }));
    }
}

fn check_selector(selector: &DnsNamespaceSelector, findings: &mut Vec<Finding>) {
    let mut report = |field: String, problem: String| {
        let field = format!("spec.source.gatewayRoutes.namespaceSelector.{field}");
        findings.push(Finding::new(Rule::NamespaceSelector, field, problem, "write it as kubectl shows it"));
    };
    for (index, name) in selector.match_names.iter().enumerate().filter(|(_, name)| !is_namespace_name(name)) {
        report(format!("matchNames[{index}]"), format!("no namespace can be named {}", quoted(name)));
    }
    for (key, value) in selector.match_labels.iter().filter(|(key, value)| !is_label_key(key) || !is_label_value(value))
    {
        let problem = format!("no namespace can have the label {}: {}", quoted(key), quoted(value));
        report(format!("matchLabels[{}]", key.escape_debug()), problem);
    }
}

fn check_credentials(dns: &CloudflareDns, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    if let Some(reference) = dns::tunnel_reference(dns) {
        let allowed = reference.authorize(snapshot).or_report(findings).is_some();
        match snapshot.tunnel(&reference.target) {
            Some(tunnel) => {
                let inherited = Credentials::inherited((Kind::Dns, &Key::of(&dns.metadata)), &reference.field, tunnel);
                inherited.authorize(snapshot).or_report(findings);
            }
            None => findings.extend(allowed.then(|| reference.not_found())),
        }
    }
    for credentials in Credentials::of_dns(dns).iter().chain(Credentials::dns_fallbacks(dns, None).first()) {
        account::check_optional(credentials, snapshot, findings);
    }
}

fn check_sources(dns: &CloudflareDns, publication: &Publication<'_>, findings: &mut Vec<Finding>) {
    let Some(source) = dns.spec.discovery() else {
        findings.extend(dns.spec.explicit().is_empty().then(|| {
            let fix = "add gatewayRoutes: {} to publish routes, or list hostnames under explicit";
            Finding::new(Rule::NoHostnameSource, "spec.source", "it yields no hostname", fix)
        }));
        return;
    };
    if let Some(filter) = given(&source.annotation_filter)
        && !is_label_key(&dns::split_filter(filter).0.to_ascii_lowercase())
    {
        let problem = format!("{} matches no annotation, so no route would be published", quoted(filter));
        findings.push(Finding::new(
            Rule::AnnotationFilter,
            "spec.source.gatewayRoutes.annotationFilter",
            problem,
            "write key=value",
        ));
    }
    if let Some(selector) = &source.namespace_selector {
        check_selector(selector, findings);
    }
    let default_proxied = dns.spec.defaults.unwrap_or_default().proxied;
    let unproxied = publication.zones.iter().find(|zone| !zone.proxied.unwrap_or(default_proxied));
    if let Some(zone) = unproxied.filter(|_| dns.spec.tunnel_ref.is_some()) {
        let field = if zone.proxied.is_some() { "spec.zones" } else { "spec.defaults.proxied" };
        let problem = format!(
            "routes in {} would not be proxied, and a tunnel is reachable only through Cloudflare's proxy",
            zone.name
        );
        findings.push(Finding::new(Rule::UnproxiedTunnel, field, problem, "set proxied: true"));
    }
}

fn check_deprecated(dns: &CloudflareDns, findings: &mut Vec<Finding>) {
    let ownership = dns.spec.ownership.as_ref();
    let comment = ownership.and_then(|ownership| ownership.comment.as_ref());
    for (present, field, problem) in [
        (
            ownership.is_some_and(|ownership| given(&ownership.owner_id).is_some()),
            "spec.ownership.ownerId",
            "it is deprecated and ignored: the owner is status.ownerId",
        ),
        (
            comment.is_some_and(|comment| *comment != CommentOwnership::default()),
            "spec.ownership.comment",
            "it is deprecated and ignored: every record's comment names its owner",
        ),
        (
            !dns.spec.cleanup_policy.unwrap_or_default().only_managed,
            "spec.cleanupPolicy.onlyManaged",
            "false is ignored: only records that this object owns are ever deleted",
        ),
    ] {
        findings.extend(present.then(|| Finding::new(Rule::NoEffect, field, problem, "remove it")));
    }
}
