//! `cfgate.io/paused`: nothing is written for the object, so that people can edit Cloudflare by hand.

use flaregate_shared::model::annotations;
use kube::api::ObjectMeta;

use super::conditions::Verdict;

/// The condition. It is there only while it is true.
pub const PAUSED: &str = "Paused";

pub fn is_paused(metadata: &ObjectMeta) -> bool {
    annotations::PAUSED.holds_back(metadata)
}

pub fn verdict(metadata: &ObjectMeta) -> Verdict {
    let held = match metadata.deletion_timestamp {
        Some(_) => "the deletion waits",
        None => "nothing is published, withdrawn or repaired",
    };
    let message =
        format!("{held} until {} is removed. The other conditions may be out of date", annotations::PAUSED.key);
    Verdict::holds(PAUSED, PAUSED).saying(message)
}
