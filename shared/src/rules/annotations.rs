//! Annotations that are unknown, misplaced or deprecated, and those that all our kinds share.

use kube::api::ObjectMeta;

use super::Rule;
use crate::api::given;
use crate::dns::split_filter;
use crate::model::annotations::{
    self, ACCESS_POLICIES, ACCESS_POLICY, ACCESS_REQUIRED, ADOPT_EXISTING, DELETION_PROTECTION, KNOWN, PAUSED, PREFIX,
    TUNNEL_TARGET, field_of,
};
use crate::model::login;
use crate::{Finding, Kind, Snapshot};

/// A label, which people also write as an annotation.
const MISSING_GRANT_LABEL: &str = "cfgate.io/missing-grant";
/// The key that `annotationFilter` customarily uses.
const CUSTOMARY_FILTER_KEY: &str = "cfgate.io/dns-sync";

pub(super) fn check(kind: Kind, metadata: &ObjectMeta, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let keys = metadata.annotations.iter().flatten().map(|(key, _)| key);
    let ours = keys.filter(|key| key.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX)));
    let misspelt = login::near_miss(metadata);
    let others = ours.filter(|key| misspelt.as_ref().is_none_or(|finding| finding.field != field_of(key)));
    findings.extend(others.filter_map(|key| placement(kind, key, snapshot)));
    findings.extend(misspelt);

    findings.extend(annotations::orphans(metadata).err());
    let switches = [PAUSED, DELETION_PROTECTION].into_iter().filter(|switch| switch.kinds.contains(&kind));
    findings.extend(switches.filter_map(|switch| switch.boolean(metadata).err()));
    if kind.finalizer().is_some() {
        findings.extend(ADOPT_EXISTING.opted_in(metadata).err());
    }
}

fn placement(kind: Kind, key: &str, snapshot: &Snapshot) -> Option<Finding> {
    let no_effect = |problem: &str, fix: &str| Some(Finding::new(Rule::NoEffect, field_of(key), problem, fix));
    match KNOWN.iter().find(|known| known.key == key) {
        Some(&ACCESS_POLICIES | &ACCESS_REQUIRED) if !Kind::ROUTES.contains(&kind) => {
            let problem =
                format!("on {} {kind} it protects nothing", if kind == Kind::IngressClass { "an" } else { "a" });
            Some(Finding::new(Rule::ProtectionMisspelt, field_of(key), problem, "move it to each route or Ingress"))
        }
        Some(known) if !known.kinds.contains(&kind) => {
            let kinds: Vec<&str> = known.kinds.iter().map(|kind| kind.name()).collect();
            no_effect(&format!("no {kind} reads it"), &format!("move it to the {}", kinds.join(" or ")))
        }
        Some(&ACCESS_POLICY) => {
            no_effect("it is deprecated and protects nothing", "write cfgate.io/access-policies in its place")
        }
        Some(&TUNNEL_TARGET) => no_effect("it is reserved and never read", "remove it"),
        Some(_) => None,
        None if key == MISSING_GRANT_LABEL => no_effect("it is read as a label only", "move it to metadata.labels"),
        None if Kind::ROUTES.contains(&kind) && is_filter_key(key, snapshot) => None,
        None => {
            let lower = key.to_ascii_lowercase();
            let nearest = KNOWN.iter().min_by_key(|known| strsim::damerau_levenshtein(known.key, &lower))?;
            let fix = format!("correct or remove it; the nearest known one is {}", nearest.key);
            Some(Finding::new(Rule::UnknownAnnotation, field_of(key), "it is unknown and has no effect", fix))
        }
    }
}

/// A key that a CloudflareDNS filters routes by is its user's own convention, and no typo.
fn is_filter_key(key: &str, snapshot: &Snapshot) -> bool {
    let mut filters = snapshot.all_dns().filter_map(|(_, dns)| given(&dns.spec.discovery()?.annotation_filter));
    key == CUSTOMARY_FILTER_KEY || filters.any(|filter| split_filter(filter).0 == key)
}
