//! Keeps the applications that a tunnel relies on within what its status holds, so that one more closes only itself.

use std::collections::BTreeMap;
use std::time::Duration;

use flaregate_shared::Key;
use flaregate_shared::api::AccessDependency;
use flaregate_shared::model::object::by_seniority;
use flaregate_shared::routing::fairness::{Cut, Share, cuts};
use kube::api::ObjectMeta;

use crate::base::Failure;
use crate::document::receipts::{MOST_APPLICATIONS, covers, during_write, excess};

/// By application and host, those that are left out. `wanted` has a receipt for each host, with its application.
pub fn refusals(
    mut wanted: Vec<(&ObjectMeta, &AccessDependency)>,
    stored: &[AccessDependency],
) -> BTreeMap<(Key, String), Failure> {
    let mut refusals = BTreeMap::new();
    let with = |receipts: &[(&ObjectMeta, &AccessDependency)]| {
        during_write(stored, &Vec::from_iter(receipts.iter().map(|(_, receipt)| (*receipt).clone())))
    };
    if excess(&with(&wanted)).is_none() {
        return refusals;
    }
    wanted.sort_by(|(a, _), (b, _)| by_seniority(a, b));
    let applications = BTreeMap::from_iter(wanted.iter().map(|(application, _)| (Key::of(application), *application)));
    let surplus = applications.len().saturating_sub(MOST_APPLICATIONS);
    let shares = applications.into_iter().map(|(id, metadata)| Share { id, metadata, weight: 1, residue: 0 });
    let left_out = Vec::from_iter(cuts(shares.collect(), MOST_APPLICATIONS).into_iter().take(surplus));

    // The old receipts stay until the write is confirmed, so a new one may have to wait for the next.
    let mut saved = stored.to_vec();
    for (application, receipt) in wanted {
        let key = Key::of(application);
        let failure = if left_out.contains(&Cut::Object(key.clone())) {
            Failure::new(format!(
                "the tunnel can rely on {MOST_APPLICATIONS} Access applications, and this is among the newest of the \
                 namespace that has the most. Fix: move routes to another tunnel"
            ))
        } else if covers(&saved, receipt) {
            continue;
        } else {
            let next = during_write(&saved, std::slice::from_ref(receipt));
            let Some(excess) = excess(&next) else {
                saved = next;
                continue;
            };
            Failure::waiting(format!("it waits for room, as the tunnel would have {excess}"), Duration::ZERO)
        };
        refusals.extend(receipt.hostnames.iter().map(|host| ((key.clone(), host.clone()), failure.clone())));
    }
    refusals
}
