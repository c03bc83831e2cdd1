//! How long a status goes on naming the parent or the tunnel that hostnames are leaving, which keeps them served there.

use std::time::Duration;

use flaregate_shared::dns::moves::{Progress, progress};
use flaregate_shared::routing::{Attachment, Binding};
use flaregate_shared::{Hostname, Snapshot};
use jiff::Timestamp;
use serde_json::Value;

use super::stored_conditions;
use crate::control::conditions::{self, Verdict};

pub(super) const MOVED: &str = "RecordsMoved";
/// How long the old tunnel serves on, while Cloudflare's edge learns of the new records.
const DRAIN: Duration = Duration::from_secs(15);
/// A record that moves brings its own pass, but a change to a former parent does not.
const POLL: Duration = Duration::from_secs(30);
const MOST_NAMED: usize = 3;

/// The hostnames of a departure whose records follow the route, and how far each has come.
pub(super) fn records(
    binding: &Binding<'_>,
    departure: &Attachment<'_>,
    snapshot: &Snapshot,
) -> Vec<(Hostname, Progress)> {
    let hostnames = departure.listeners.iter().flat_map(|admitted| &admitted.hostnames);
    hostnames.filter_map(|name| Some((name.clone(), progress(binding, name, departure.tunnel()?, snapshot)?))).collect()
}

/// The condition to show and when to look again. None once the move is over. `holder` has the stored conditions.
pub(super) fn stay(records: &[(Hostname, Progress)], holder: &Value, now: Timestamp) -> Option<(Verdict, Duration)> {
    if records.iter().map(|(_, progress)| *progress).max()? == Progress::Waiting {
        let waiting = records.iter().filter(|(_, progress)| *progress == Progress::Waiting);
        let names = Vec::from_iter(waiting.map(|(name, _)| name.as_str()).take(MOST_NAMED)).join(", ");
        let message = format!("the old tunnel serves on, since records still point at it, such as those of {names}");
        return Some((Verdict::fails(MOVED, "WaitingForDNS", message), POLL));
    }
    let stored = stored_conditions(holder);
    let moved = conditions::find(&stored, MOVED).filter(|condition| condition.status == "True");
    let age = moved.and_then(|condition| now.duration_since(condition.last_transition_time.0).try_into().ok());
    let left = DRAIN.checked_sub(age.unwrap_or_default()).filter(|left| !left.is_zero())?;
    Some((Verdict::holds(MOVED, "Draining").saying("the old tunnel serves on for a few seconds"), left))
}
