//! Keeps the applications that a tunnel relies on within what its status holds, so that one more closes only itself.

use std::collections::BTreeMap;
use std::time::Duration;

use flaregate_shared::Key;
use flaregate_shared::api::AccessDependency;
use flaregate_shared::model::object::by_seniority;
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
    let mut by_namespace: BTreeMap<_, Vec<Key>> = BTreeMap::new();
    for key in wanted.iter().map(|(application, _)| Key::of(application)) {
        let own = by_namespace.entry(key.namespace.clone()).or_default();
        own.extend((own.last() != Some(&key)).then_some(key));
    }
    let count: usize = by_namespace.values().map(Vec::len).sum();
    let newest_of_heaviest = |_| by_namespace.values_mut().max_by_key(|own| own.len())?.pop();
    let left_out: Vec<Key> = (MOST_APPLICATIONS..count).filter_map(newest_of_heaviest).collect();

    // The old receipts stay until the write is confirmed, so a new one may have to wait for the next.
    let mut saved = stored.to_vec();
    for (application, receipt) in wanted {
        let key = Key::of(application);
        let failure = if left_out.contains(&key) {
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
