//! The status of a BackendTLSPolicy, with an entry for each of our Gateways whose routes lead to its Services.

use std::collections::BTreeMap;

use flaregate_shared::finding::summarize;
use flaregate_shared::model::backend_tls::BackendTlsPolicy;
use flaregate_shared::model::route::ParentRef;
use flaregate_shared::routing::backend_tls::{authorities, policy_faults};
use flaregate_shared::routing::{Binding, Reason};
use flaregate_shared::snapshot::Mention;
use flaregate_shared::{Kind, Snapshot};
use jiff::Timestamp;

use super::{ACCEPTED, ParentStatus, RESOLVED_REFS, StatusUpdate, with_entries};
use crate::control::conditions::Verdict;

/// The schema's limit.
const MOST_ANCESTORS: usize = 16;

pub(super) fn report(policy: &BackendTlsPolicy, snapshot: &Snapshot, now: Timestamp) -> StatusUpdate {
    let mut gateways = BTreeMap::new();
    for route in
        policy.targets.iter().flat_map(|(service, _)| snapshot.routes_about(&Mention::Object(Kind::Service, service)))
    {
        for attachment in
            Binding::of(route, snapshot).attachments.iter().filter(|attachment| attachment.listeners.is_ok())
        {
            gateways.insert(&attachment.gateway.key, (attachment.gateway, attachment.is_proxied(snapshot)));
        }
    }
    let entries = gateways.into_values().take(MOST_ANCESTORS).filter_map(|(gateway, is_proxied)| {
        let reference = ParentRef {
            group: Kind::Gateway.group().into(),
            kind: Kind::Gateway.name().into(),
            namespace: Some(gateway.key.namespace.as_ref().into()),
            name: gateway.key.name.clone(),
            section_name: None,
            port: None,
        };
        let controller = &snapshot.class(&gateway.class)?.controller_name;
        Some(ParentStatus { reference, controller, verdicts: verdicts(policy, is_proxied, snapshot), withdrawn: None })
    });
    let version = (policy.metadata.generation, now);
    StatusUpdate {
        status: with_entries(&policy.status, ("ancestors", "ancestorRef"), entries.collect(), version, snapshot),
        ..StatusUpdate::default()
    }
}

fn verdicts(policy: &BackendTlsPolicy, is_proxied: bool, snapshot: &Snapshot) -> Vec<Verdict> {
    let (usable, missing) = authorities(policy, snapshot);
    let (mut references, others): (Vec<_>, Vec<_>) =
        policy_faults(policy, snapshot).into_iter().partition(|fault| fault.reason == Reason::InvalidKind);
    references.extend(missing);
    let unresolved = summarize(references.iter().map(|fault| &fault.finding));
    let accepted = match others.first() {
        _ if !is_proxied => Verdict::fails(
            ACCEPTED,
            "Invalid",
            "cloudflared does not apply this policy. Fix: set spec.proxy on the CloudflareTunnel",
        ),
        Some(fault) => Verdict::fails(ACCEPTED, fault.reason.as_str(), fault.finding.to_string()),
        None if usable.is_empty() && policy.well_known.is_none() => {
            Verdict::fails(ACCEPTED, "NoValidCACertificate", &unresolved)
        }
        None => Verdict::holds(ACCEPTED, ACCEPTED),
    };
    let resolved = match references.first() {
        Some(first) => Verdict::fails(RESOLVED_REFS, first.reason.as_str(), unresolved),
        None => Verdict::holds(RESOLVED_REFS, RESOLVED_REFS),
    };
    vec![accepted, resolved]
}
