//! The rules: from an object, its previous version and a snapshot to findings.
//!
//! Most faults are found by the very code that the operator uses to work out what should exist. The modules here
//! gather those findings for each kind, and add the ones that are only advice.

mod account;
mod adoption;
mod annotations;
mod application;
mod deletion;
mod dns;
mod gateway;
mod ingress;
mod login;
mod overload;
mod plane;
mod pod;
mod policy;
mod records;
mod route;
mod tcp;
mod tunnel;

use std::collections::BTreeSet;

pub use adoption::{living_owner, predecessor};
pub use deletion::{DELETION_RULES, review_deletion};
pub use ingress::check_ingress;

use crate::access::resolve_targets;
use crate::model::gateway::Listener;
use crate::routing::backend_tls::policy_faults;
use crate::routing::{Binding, external_address};
use crate::{Finding, Hostname, Object, Rule, Snapshot};

/// Limits of Cloudflare's that a stored object may be beyond and still work, as an autoscaler does until it gets there.
/// They refuse at admission, and are warnings to the operator, which would otherwise stop what is serving.
const ADMISSION_ONLY: [Rule; 2] = [Rule::RefusedByAccess, Rule::TooManyConnectors];

/// The version that an update replaces.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub object: &'a Object,
    /// The objects that it stood among.
    pub snapshot: &'a Snapshot,
    /// A file has no status to say what was done at Cloudflare, so what it asks for counts as done.
    pub is_file: bool,
}

/// Judges a create or an update in a cluster.
pub fn review(object: &Object, old: Option<&Object>, snapshot: &Snapshot) -> Vec<Finding> {
    review_after(object, old.map(|object| Previous { object, snapshot, is_file: false }), snapshot)
}

/// An update is refused only for what it introduces; older faults become warnings.
pub fn review_after(object: &Object, previous: Option<Previous<'_>>, snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = faults(object, snapshot);
    if matches!(object, Object::AccessApplication(it) if application::precedes_its_target(it, snapshot)) {
        findings.iter_mut().filter(|it| it.grant.is_some()).for_each(|it| *it = it.clone().into_warning());
    }
    findings.extend(overload::by_change(object, previous.map(|previous| previous.object), snapshot));
    let Some(previous) = previous else { return findings };
    let old = previous.object;

    if findings.iter().any(Finding::refuses) {
        let mut inherited: Vec<_> =
            faults(old, previous.snapshot).iter().filter(|old| old.refuses()).map(identity).collect();
        for finding in findings.iter_mut().filter(|finding| finding.refuses()) {
            let own = identity(finding);
            if let Some(position) = inherited.iter().position(|earlier| *earlier == own) {
                inherited.swap_remove(position);
                *finding = finding.clone().into_warning();
            }
        }
    }
    match (object, old) {
        (Object::Dns(new), Object::Dns(old)) => findings.extend(dns::check_update(new, old)),
        (Object::Tunnel(new), Object::Tunnel(old)) => findings.extend(tunnel::check_update(new, old)),
        (Object::Route(new), Object::Route(old)) if snapshot.is_ours(object) => {
            findings.extend(application::broken_by(new, old, snapshot));
            findings.extend(login::removed(new, old, snapshot));
        }
        _ => {}
    }
    findings.extend(account::check_renamed(object, old));
    if !findings.iter().any(|finding| finding.rule == Rule::AccountChanged) {
        findings.extend(account::check_moved(object, previous, snapshot));
    }
    findings
}

/// Everything that is wrong with an object as it stands. Nothing, unless the object is known to be ours.
pub fn check(object: &Object, snapshot: &Snapshot) -> Vec<Finding> {
    let soften =
        |finding: Finding| if ADMISSION_ONLY.contains(&finding.rule) { finding.into_warning() } else { finding };
    faults(object, snapshot).into_iter().map(soften).collect()
}

fn faults(object: &Object, snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !snapshot.is_ours(object) {
        return findings;
    }
    match object {
        Object::Tunnel(found) => tunnel::check(found, snapshot, &mut findings),
        Object::Dns(found) => dns::check(found, snapshot, &mut findings),
        Object::AccessPolicy(found) => policy::check(found, snapshot, &mut findings),
        Object::AccessApplication(found) => application::check(found, snapshot, &mut findings),
        Object::Gateway(found) => gateway::check(found, snapshot, &mut findings),
        Object::ListenerSet(found) => gateway::check_set(found, snapshot, &mut findings),
        Object::GatewayClass(found) => findings.extend(plane::check_class(found, snapshot)),
        Object::IngressClass(found) => findings.extend(ingress::check_class(found, snapshot).err()),
        Object::ClassConfig(found) => plane::check_class_config(found, snapshot, &mut findings),
        Object::GatewayConfig(found) => plane::check_gateway_config(&found.spec, &mut findings),
        Object::ExternalBackend(found) => findings.extend(external_address(&found.spec, snapshot).err()),
        Object::BackendTlsPolicy(found) => {
            findings.extend(policy_faults(found, snapshot).into_iter().map(|fault| fault.finding))
        }
        Object::Route(found) => route::check(found, snapshot, &mut findings),
        _ => {}
    }
    findings.extend(predecessor(object, snapshot).err());
    annotations::check(object.kind(), object.metadata(), snapshot, &mut findings);
    distinct(findings)
}

/// The findings of [`check`] that keep the operator from acting on an object.
pub fn refusals(object: &Object, snapshot: &Snapshot) -> Vec<Finding> {
    check(object, snapshot).into_iter().filter(Finding::refuses).collect()
}

/// The hostnames that an object serves, publishes or protects, once annotations, listeners and targets have had
/// their say. A route that is not attached yet has those that it asks for.
pub fn hostnames(object: &Object, snapshot: &Snapshot) -> BTreeSet<Hostname> {
    match object {
        Object::Route(route) => {
            let binding = Binding::of(route, snapshot);
            let admitted = binding.attachments.iter().filter_map(|attachment| attachment.listeners.as_ref().ok());
            let served: BTreeSet<Hostname> = admitted.flat_map(|admitted| admitted.hostnames.iter().cloned()).collect();
            if served.is_empty() { route.hostnames.iter().cloned().collect() } else { served }
        }
        Object::Gateway(gateway) => gateway.listeners.iter().filter_map(Listener::valid_hostname).cloned().collect(),
        Object::ListenerSet(set) => set.listeners.iter().filter_map(Listener::valid_hostname).cloned().collect(),
        Object::Dns(dns) => crate::dns::hostnames(dns, snapshot),
        Object::AccessApplication(application) => {
            resolve_targets(application, None, snapshot).targets.into_iter().map(|target| target.hostname).collect()
        }
        _ => BTreeSet::new(),
    }
}

/// Drops repeats, and keeps one finding for each grant or object that several fields miss.
fn distinct(mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| {
        let anywhere = matches!(finding.rule, Rule::MissingGrant | Rule::MissingObject);
        seen.insert((finding.rule, (!anywhere).then(|| finding.field.clone()), finding.problem.clone()))
    });
    findings
}

/// What makes two findings the same fault. List positions do not: an edit elsewhere in a list moves them.
fn identity(finding: &Finding) -> (Rule, String, String) {
    fn without_positions(text: &str) -> String {
        let parts = text.split('[').map(|part| match part.split_once(']') {
            Some((inside, rest)) if inside.bytes().all(|byte| byte.is_ascii_digit()) => rest,
            _ => part,
        });
        parts.collect()
    }
    let field = if finding.grant.is_some() { String::new() } else { without_positions(&finding.field) };
    (finding.rule, field, without_positions(finding.subject.as_deref().unwrap_or(&finding.problem)))
}
