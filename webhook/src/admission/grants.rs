//! Whether a fault that rests on another object, such as a ReferenceGrant that the cache lacks, is a reason to refuse.

use std::collections::BTreeSet;

use flaregate_shared::{Object, Severity};
use futures::future::{join, join_all};
use kube::api::ObjectMeta;

use super::live::LiveReader;
use crate::fault::Fault;

const LENIENCY_LABEL: &str = "cfgate.io/missing-grant";

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum MissingGrant {
    Deny,
    Warn,
}

/// Drops the faults whose grant exists after all, and makes warnings of those to which an exception applies.
pub(crate) async fn settle(faults: &mut Vec<Fault>, object: &ObjectMeta, mode: MissingGrant, live: &LiveReader) {
    if is_applied_as_a_set(object) {
        faults.iter_mut().filter(|fault| fault.is_dependent).for_each(|fault| fault.severity = Severity::Warn);
    }
    let references = faults.iter().filter_map(|fault| Some(&fault.grant.as_ref()?.reference));
    let homes: BTreeSet<_> = references.map(|reference| reference.target.namespace.clone()).collect();
    if homes.is_empty() {
        return;
    }
    // The grant, or the namespace's label, may be part of the same apply and a millisecond old.
    let grants = join_all(homes.iter().map(|namespace| live.grants(namespace)));
    let (grants, namespace) = join(grants, live.namespace(object.namespace.as_deref().unwrap_or_default())).await;

    faults.retain(|fault| {
        let Some(reference) = fault.grant.as_ref().map(|grant| &grant.reference) else { return true };
        !grants.iter().flatten().any(|found| matches!(found, Object::Grant(grant) if grant.permits(reference)))
    });
    if mode == MissingGrant::Warn || is_applied_as_a_set(object) || [object, &namespace].into_iter().any(is_lenient) {
        faults.iter_mut().filter(|fault| fault.grant.is_some()).for_each(|fault| fault.severity = Severity::Warn);
    }
}

fn is_lenient(metadata: &ObjectMeta) -> bool {
    label(metadata, LENIENCY_LABEL) == Some("warn")
}

/// Flux, Helm and Argo CD may send an object before the one that cures its fault. They stop at a refusal, which would
/// keep the cure out for ever.
fn is_applied_as_a_set(metadata: &ObjectMeta) -> bool {
    label(metadata, "kustomize.toolkit.fluxcd.io/name").is_some()
        || label(metadata, "app.kubernetes.io/managed-by") == Some("Helm")
        || metadata.annotations.as_ref().is_some_and(|all| all.contains_key("argocd.argoproj.io/tracking-id"))
}

fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}
