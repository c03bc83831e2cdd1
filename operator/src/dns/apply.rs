//! Carries a plan out: removals first, then publications once their intents are saved.
//!
//! A batch that gets no answer ends the pass, and the next one finds out from a new read whether it landed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tokio::time::Instant;

use super::observe::ZoneRead;
use super::plan::{Edit, Item, Plan};
use super::search::Search;
use super::{DnsPass, status};
use crate::base::Failure;
use crate::cloudflare::{Api, Batch, Deletion, DnsRecord, Error, Priority, SMALL_BATCH};
use crate::cluster::LONGEST_NOTE;

/// How many hostnames a pass has changed.
#[derive(Default)]
struct Tally {
    removed: usize,
    published: usize,
}

/// Updates the plan's items with what became of them, and the status with the plan, even if this fails.
pub async fn apply(
    pass: &mut DnsPass,
    api: &Api,
    zone_reads: &BTreeMap<String, ZoneRead>,
    plan: &mut Plan,
) -> Result<(), Failure> {
    let mut tally = Tally::default();
    let outcome = async {
        let withdrawals = api.with_priority(Priority::Withdrawal);
        let removed = write_phase(pass, &withdrawals, zone_reads, plan, true, &mut tally.removed).await;
        plan.items.iter_mut().filter(|item| item.is_obsolete).for_each(|item| item.change = None);
        plan.hold_back();
        removed?;
        if plan.changes().next().is_some() {
            status::note_inventory(pass, plan);
            pass.checkpoint().await?;
            report_adoptions(pass, plan).await;
            write_phase(pass, api, zone_reads, plan, false, &mut tally.published).await?;
        }
        Ok(())
    }
    .await;

    status::note_inventory(pass, plan);
    let Tally { removed, published } = tally;
    if removed + published > 0 {
        pass.status.last_sync_time = Some(pass.time());
        pass.inform("RecordsChanged", &format!("hostnames written: {published}, removed: {removed}")).await;
    }
    outcome
}

/// The old values are told before they are overwritten, since a crash just after would lose them.
async fn report_adoptions(pass: &DnsPass, plan: &Plan) {
    let mut notes: Vec<String> = Vec::new();
    for item in plan.changes().filter(|item| item.intents.iter().any(|intent| intent.previous_owned == Some(false))) {
        for old in item.edits().iter().filter_map(Edit::before).filter(|record| record.name == item.hostname) {
            let DnsRecord { kind, name, content, proxied, ttl, .. } = old;
            let comment = old.comment.as_deref().unwrap_or_default();
            let line = format!(
                "taking over {name}, which was {kind} {content} (proxied: {proxied}, TTL: {ttl}, comment: {comment:?})"
            );
            match notes.last_mut().filter(|note| note.len() + "; ".len() + line.len() <= LONGEST_NOTE) {
                Some(note) => note.extend(["; ", &line]),
                None => notes.push(line),
            }
        }
    }
    for note in notes {
        pass.inform("RecordAdopted", &note).await;
    }
}

async fn write_phase(
    pass: &DnsPass,
    api: &Api,
    zone_reads: &BTreeMap<String, ZoneRead>,
    plan: &mut Plan,
    is_removal: bool,
    done: &mut usize,
) -> Result<(), Failure> {
    for (zone_id, read) in zone_reads {
        let is_due =
            |item: &&mut Item| item.change.is_some() && item.is_obsolete == is_removal && item.zone_id == *zone_id;
        let mut due: Vec<&mut Item> = plan.items.iter_mut().filter(is_due).collect();
        if due.is_empty() {
            continue;
        }
        let mut writes = pass.memory.turn_to_write(zone_id).await;
        // Our read does not show what another object has published since. Cloudflare would let both have an A record.
        due.retain(|item| writes.published.get(&item.hostname).is_none_or(|ended| *ended < read.read_at));
        let published: Vec<String> = due.iter().filter(|_| !is_removal).map(|item| item.hostname.clone()).collect();

        let (mut retried, new): (VecDeque<_>, VecDeque<_>) = due.into_iter().partition(|item| item.error().is_some());
        // Few of those that failed before are tried in one pass, so each pass starts somewhere else.
        let start = BuildHasherDefault::<DefaultHasher>::default().hash_one(writes.passes) as usize;
        retried.rotate_left(start.checked_rem(retried.len()).unwrap_or_default());

        let mut writer = Writer { api, zone_id, batch_limit: read.batch_limit.unwrap_or(SMALL_BATCH), done };
        let mut outcome = writer.write(new, Search::hopeful()).await;
        if outcome.is_ok() {
            outcome = writer.write(retried, Search::wary()).await;
        }
        pass.memory.note_write(&pass.key, outcome.is_ok());
        writes.published.extend(published.into_iter().map(|hostname| (hostname, Instant::now())));
        outcome?;
    }
    Ok(())
}

struct Writer<'a> {
    api: &'a Api,
    zone_id: &'a str,
    batch_limit: usize,
    done: &'a mut usize,
}

impl Writer<'_> {
    async fn write(&mut self, mut queue: VecDeque<&mut Item>, mut search: Search) -> Result<(), Failure> {
        while let Some(count) = search.next(self.fitting(&queue)) {
            let batch = batch(queue.iter().take(count).flat_map(|item| item.edits()));
            match self.api.write_dns_records(self.zone_id, &batch).await {
                Ok(created) => {
                    search.accepted(count);
                    *self.done += count;
                    confirm(queue.drain(..count), &created)?;
                }
                Err(error) if error.is_denied() => {
                    let message = format!("{error}. Fix: give the token DNS Edit on that zone");
                    queue.drain(..).for_each(|item| item.fail(&message));
                }
                Err(error @ Error::Refused { .. }) => {
                    search.refused(count);
                    if count == 1 {
                        blame_first(&mut queue, &error);
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// How many items at the front of the queue fit into one batch.
    fn fitting(&self, queue: &VecDeque<&mut Item>) -> usize {
        let totals = queue.iter().scan(0, |total, item| {
            *total += item.edits().len();
            Some(*total)
        });
        totals.take_while(|total| *total <= self.batch_limit).count().max(queue.len().min(1))
    }
}

fn batch<'a>(edits: impl Iterator<Item = &'a Edit>) -> Batch<'a> {
    let mut batch = Batch::default();
    for edit in edits {
        match edit {
            Edit::Create { after } => batch.posts.push(after),
            Edit::Update { after, .. } => batch.patches.push(after),
            Edit::Delete { before } => batch.deletes.push(Deletion { id: &before.id }),
        }
    }
    batch
}

/// An item whose new record is not in the answer keeps its intent, by which the next pass finds that record.
fn confirm<'a>(items: impl Iterator<Item = &'a mut Item>, created: &[DnsRecord]) -> Result<(), Failure> {
    let key = |name: &str, kind: &str| format!("{kind} {}", name.trim_end_matches('.').to_ascii_lowercase());
    let ids: HashMap<String, &String> = created.iter().map(|new| (key(&new.name, &new.kind), &new.id)).collect();
    let mut outcome = Ok(());
    for item in items {
        let mut entries = item.change.take().map(|change| change.outcome).unwrap_or_default();
        for entry in entries.iter_mut().filter(|entry| entry.record_id.is_none()) {
            entry.record_id = ids.get(&key(&entry.hostname, &entry.record_type)).copied().cloned();
        }
        if entries.iter().all(|entry| entry.record_id.is_some()) {
            (item.entries, item.intents) = (entries, Vec::new());
        } else {
            outcome = Err(Failure::new(format!("Cloudflare's answer lacks the record for {}", item.hostname)));
        }
    }
    outcome
}

/// Fails the item that was refused alone. If the zone is full, it is as full for all that need as much room.
fn blame_first(queue: &mut VecDeque<&mut Item>, error: &Error) {
    let Some(culprit) = queue.pop_front() else { return };
    if !error.is_record_quota() {
        return culprit.fail(&error.to_string());
    }
    let message = format!(
        "the zone's record quota is used up, and ownership records count toward it: {error}. Fix: delete records, or have \
         the quota raised"
    );
    let growth = culprit.growth().max(1);
    culprit.fail(&message);
    queue.retain_mut(|item| {
        let could_fit = item.growth() < growth;
        if !could_fit {
            item.fail(&message);
        }
        could_fit
    });
}
