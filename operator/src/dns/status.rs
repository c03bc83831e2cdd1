//! What the status says of a plan. The same plan gives the same status, so a pass that finds nothing new writes nothing.

use std::time::Duration;

use flaregate_shared::api::{CloudflareDnsStatus, DnsRecordStatus, PendingWrite, RecordState, given};
use flaregate_shared::dns::MOST_RECORDS;

use super::DnsPass;
use super::plan::{Item, Plan};
use crate::base::Failure;
use crate::control::conditions::Verdict;

const OWNERSHIP_VERIFIED: &str = "OwnershipVerified";
/// With 1,000 entries and intents for the longest names, this much still fits into the 1.5 MiB that etcd takes.
const ALL_ERRORS_BYTES: usize = 380_000;
const LONGEST_ERROR: usize = 1024;
const FAILURES_IN_MESSAGE: usize = 3;
const PENDING_POLL: Duration = Duration::from_secs(1);
const LATE_WRITE_POLL: Duration = Duration::from_secs(10);
/// What a move waits for brings its own pass, so this is only a safety net.
const MOVE_POLL: Duration = Duration::from_secs(30);
/// The edit that cures an invalid hostname brings its own pass.
const INVALID_RETRY: Duration = Duration::from_secs(300);

/// `status.records` and `status.pendingWrites`. Past the limit, what stands for nothing at Cloudflare is left out.
fn inventory(plan: &Plan) -> (Vec<DnsRecordStatus>, Vec<PendingWrite>) {
    let mut items: Vec<&Item> = plan.items.iter().collect();
    items.sort_by_key(|item| (!item.is_obligation(), !item.is_recorded && item.is_obligation(), &item.hostname));
    let records = items.iter().flat_map(|item| {
        item.entries
            .iter()
            .map(|entry| DnsRecordStatus { conflict: item.is_contested.then_some(true), ..entry.clone() })
    });
    let mut records: Vec<_> = records.take(MOST_RECORDS).collect();
    let mut intents: Vec<_> = items.iter().flat_map(|item| &item.intents).take(MOST_RECORDS).cloned().collect();
    records.sort_by(|a, b| (&a.hostname, &a.zone_id, &a.record_type).cmp(&(&b.hostname, &b.zone_id, &b.record_type)));
    intents.sort_by(|a, b| (&a.hostname, &a.zone_id).cmp(&(&b.hostname, &b.zone_id)));

    let errors: Vec<&mut String> = records.iter_mut().filter_map(|entry| entry.error.as_mut()).collect();
    let longest = (ALL_ERRORS_BYTES / errors.len().max(1)).min(LONGEST_ERROR);
    errors.into_iter().for_each(|error| error.truncate(error.floor_char_boundary(longest)));
    (records, intents)
}

/// Whether the plan has no changes, and nothing to add to the status either.
pub fn is_settled(plan: &Plan, status: &CloudflareDnsStatus) -> bool {
    plan.changes().next().is_none() && {
        let (records, intents) = inventory(plan);
        records == status.records && intents == status.pending_writes
    }
}

/// The hostnames for which the status knows of something at Cloudflare, or of a write that may have landed.
pub fn obligations(status: &CloudflareDnsStatus) -> impl Iterator<Item = &str> {
    let held = status.records.iter().filter(|entry| given(&entry.record_id).or(given(&entry.zone_id)).is_some());
    held.map(|entry| &*entry.hostname).chain(status.pending_writes.iter().map(|intent| &*intent.hostname))
}

pub fn note_inventory(pass: &mut DnsPass, plan: &Plan) {
    let counts = [&[RecordState::Synced][..], &[RecordState::Pending, RecordState::Skipped], &[RecordState::Failed]]
        .map(|states| entries(plan).filter(|entry| states.contains(&entry.status)).count());
    pass.context.metrics.dns_records(&pass.key, counts);
    let status = &mut pass.status;
    [status.synced_records, status.pending_records, status.failed_records] = counts.map(|count| count.try_into().ok());
    (status.records, status.pending_writes) = inventory(plan);
}

/// Passes if nothing failed or is waiting.
pub fn completion(plan: &Plan) -> Result<(), Failure> {
    let failed: Vec<&Item> = plan.items.iter().filter(|item| item.error().is_some()).collect();
    let pending = entries(plan).filter(|entry| entry.status == RecordState::Pending).count();
    let is_pending = |item: &Item| item.entries.iter().any(|entry| entry.status == RecordState::Pending);
    match summary(&failed) {
        Some(message) if pending == 0 && failed.iter().all(|item| item.is_invalid) => {
            Err(Failure { retry_after: Some(INVALID_RETRY), ..Failure::new(message) })
        }
        Some(message) => {
            let retry_after = plan.items.iter().any(|item| item.is_awaited).then_some(LATE_WRITE_POLL);
            Err(Failure { retry_after, ..Failure::new(message) })
        }
        None if pending > 0 && plan.items.iter().all(|item| item.wait.is_some() || !is_pending(item)) => {
            let waits = plan.items.iter().filter_map(|item| Some((&*item.hostname, item.wait.as_deref()?)));
            Err(Failure::waiting(listed(waits.collect()).unwrap_or_default(), MOVE_POLL).with_reason("Moving"))
        }
        None if pending > 0 && plan.items.iter().all(|item| item.is_awaited || !is_pending(item)) => {
            Err(Failure::waiting("waiting to see whether a write that got no answer lands", LATE_WRITE_POLL))
        }
        None if pending > 0 => {
            Err(Failure::waiting(format!("records waiting for their turn: {pending}"), PENDING_POLL))
        }
        None => Ok(()),
    }
}

pub fn ownership(plan: &Plan, writes_txt: bool, has_read_all_zones: bool) -> Verdict {
    let contested: Vec<&Item> = plan.items.iter().filter(|item| item.is_contested).collect();
    let disabled = || (!writes_txt).then(|| "ownership records are off, so only comments are checked".to_owned());
    let unread = || (!has_read_all_zones).then(|| "some zones could not be read".to_owned());
    let is_unwritten = plan.items.iter().any(|item| item.holds_records() && !item.intents.is_empty());
    let unwritten = || is_unwritten.then(|| "some records or ownership records are not written yet".to_owned());
    match summary(&contested).or_else(unread).or_else(disabled).or_else(unwritten) {
        Some(message) => Verdict::fails(OWNERSHIP_VERIFIED, "OwnershipFailed", message),
        None => Verdict::holds(OWNERSHIP_VERIFIED, OWNERSHIP_VERIFIED),
    }
}

fn entries(plan: &Plan) -> impl Iterator<Item = &DnsRecordStatus> {
    plan.items.iter().flat_map(|item| &item.entries)
}

fn summary(failed: &[&Item]) -> Option<String> {
    listed(failed.iter().filter_map(|item| Some((&*item.hostname, item.error()?))).collect())
}

fn listed(mut failures: Vec<(&str, &str)>) -> Option<String> {
    failures.sort_unstable();
    failures.dedup();
    let shown = failures
        .iter()
        .take(FAILURES_IN_MESSAGE)
        .map(|(hostname, error)| format!("{}: {error}", hostname.escape_debug()));
    let rest = failures.len().checked_sub(FAILURES_IN_MESSAGE).filter(|rest| *rest > 0);
    let parts: Vec<String> = shown.chain(rest.map(|rest| format!("and {rest} more"))).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}
