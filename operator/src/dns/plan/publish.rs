//! Decides how a wanted hostname gets its record and its ownership record, or why it cannot.

use flaregate_shared::api::{DnsRecordStatus, PendingWrite, RecordState};
use flaregate_shared::dns::{Content, Record};
use flaregate_shared::snug;

use super::record_set::{Found, Ownership, RecordSet};
use super::{ChangeSet, Edit, Item};
use crate::cloudflare::DnsRecord;
use crate::dns::desired::{Desired, Permits};

/// What is there, once it is clear that all of it may be touched.
struct Existing<'a> {
    current: Option<&'a Found<'a>>,
    txt_record: Option<&'a Found<'a>>,
}

/// With a `wait`, a record that could be written is left as it is for now.
pub fn plan(set: &RecordSet<'_>, wanted: &Record, desired: &Desired, wait: Option<&String>) -> Item {
    let draft = DnsRecord {
        id: String::new(),
        name: set.hostname.to_owned(),
        kind: wanted.content.record_type().to_string(),
        content: wanted.content.to_string(),
        ttl: wanted.ttl,
        proxied: wanted.proxied,
        comment: None,
    };
    let (message, is_contested) = match clear_ground(set, &draft.kind, &desired.permits) {
        Err(objection) => (objection, true),
        Ok(existing) => match set.rivals(&draft.kind).find(|rival| rival.record.kind != draft.kind) {
            Some(old) if !desired.permits.deletions => {
                let problem = format!("its {} record cannot become one of type {}", old.record.kind, draft.kind);
                (format!("{problem} while deletions are off. Fix: delete it, or allow deletions"), false)
            }
            _ => {
                return match wait {
                    Some(cause) => as_it_is(set, &draft).waiting(cause.clone()),
                    None => converge(set, &existing, wanted, &draft, desired),
                };
            }
        },
    };
    let mut item = Item { is_contested, ..as_it_is(set, &draft) };
    item.fail(&message);
    item
}

fn as_it_is(set: &RecordSet<'_>, draft: &DnsRecord) -> Item {
    let mut item = set.untouched();
    if item.entries.is_empty() {
        item.entries.push(DnsRecordStatus { zone_id: None, ..set.entry(draft) });
    }
    item
}

fn clear_ground<'a>(set: &'a RecordSet<'a>, kind: &'a str, permits: &Permits) -> Result<Existing<'a>, String> {
    let is_inherited = |ownership: &Ownership| matches!(ownership, Ownership::Foreign { id, .. } if permits.inherits(set.hostname, id));
    let txt_record = set.txt_record(|ownership| *ownership == Ownership::Ours || is_inherited(ownership))?;
    let copies = set.data.iter().filter(|found| found.ownership == Ownership::Replacement);
    for other in set.rivals(kind).filter(|found| found.ownership != Ownership::Ours).chain(copies) {
        let is_adopted = other.ownership == Ownership::Unmarked && permits.adoption_of_unmarked.permits(set.hostname);
        if !is_inherited(&other.ownership) && !is_adopted {
            return Err(other.objection());
        }
        if other.record.kind != kind {
            let DnsRecord { kind: found, id, .. } = other.record;
            return Err(format!(
                "its record {id} is of type {found}, not {kind}, and adoption deletes nothing. Fix: delete it"
            ));
        }
    }
    let mut same_type = set.data.iter().filter(|found| found.record.kind == kind);
    let current = same_type.next();
    if same_type.next().is_some() {
        return Err(format!("it has several {kind} records. Fix: delete all but one"));
    }
    if !permits.updates && current.iter().chain(&txt_record).any(|found| found.ownership != Ownership::Ours) {
        return Err("adopting its record is an update, which create-only forbids. Fix: use another policy".to_owned());
    }
    Ok(Existing { current, txt_record })
}

fn converge(
    set: &RecordSet<'_>,
    existing: &Existing<'_>,
    wanted: &Record,
    draft: &DnsRecord,
    desired: &Desired,
) -> Item {
    let Desired { owner, permits, .. } = desired;
    let previous = existing.current.map(|found| found.record);
    let previous_id = previous.map(|record| record.id.as_str());
    let operation = || owner.operation(set.zone_id, set.hostname, wanted.content.record_type(), previous_id);
    // Usually a record and its ownership record, and a plan may hold thousands of these.
    let (mut edits, mut outcome) = (Vec::with_capacity(2), Vec::with_capacity(1));

    // Cloudflare cannot change a type in place. In one batch the name is never without a record.
    for old in set.own_data().filter(|record| record.kind != draft.kind) {
        match permits.deletions {
            true => edits.push(Edit::Delete { before: old.clone() }),
            false => outcome.push(DnsRecordStatus { status: RecordState::Skipped, ..set.entry(old) }),
        }
    }
    let mut entry = DnsRecordStatus { record_id: previous_id.map(str::to_owned), ..set.entry(draft) };
    let update = |before: &DnsRecord, comment| Edit::Update {
        before: before.clone(),
        after: DnsRecord { id: before.id.clone(), comment, ..draft.clone() },
    };
    match existing.current {
        None => {
            let comment = Some(owner.comment(Some(&operation())));
            edits.push(Edit::Create { after: DnsRecord { comment, ..draft.clone() } });
        }
        Some(found) if found.ownership != Ownership::Ours => {
            edits.push(update(found.record, Some(owner.comment(None))))
        }
        Some(found) if is_as_wanted(found.record, wanted, draft) => {}
        Some(found) if permits.updates => edits.push(update(found.record, found.record.comment.clone())),
        Some(found) => entry = DnsRecordStatus { status: RecordState::Skipped, ..set.entry(found.record) },
    }
    match existing.txt_record {
        None if permits.txt_records => edits.push(Edit::Create { after: owner.txt_record(set.hostname) }),
        Some(Found { record, ownership }) if *ownership != Ownership::Ours => {
            let after = DnsRecord { id: record.id.clone(), ..owner.txt_record(set.hostname) };
            edits.push(Edit::Update { before: (*record).clone(), after });
        }
        _ => {}
    }
    outcome.push(entry);
    if edits.is_empty() {
        return Item { entries: outcome, ..set.item() };
    }

    let intent = PendingWrite {
        zone_id: set.zone_id.to_owned(),
        hostname: set.hostname.to_owned(),
        record_type: draft.kind.clone(),
        operation_id: operation(),
        previous_record_id: previous_id.map(str::to_owned),
        previous_owned: existing.current.map(|found| found.ownership == Ownership::Ours),
    };
    let mut item = Item { entries: meanwhile(set, draft), intents: vec![intent], ..set.item() };
    // A write that was refused, and is the same now, goes on saying why until it is tried again.
    let is_same = |entry: &DnsRecordStatus| {
        item.entries.iter().any(|now| (&now.target, now.proxied, now.ttl) == (&entry.target, entry.proxied, entry.ttl))
    };
    let refusal = set.recorded.entries.iter().filter(|entry| is_same(entry)).find_map(|entry| entry.error.as_deref());
    match refusal.filter(|_| set.recorded.intents.iter().copied().eq(&item.intents)) {
        Some(refusal) => item.fail(refusal),
        None => item.set_state(RecordState::Pending, None),
    }
    Item { change: Some(ChangeSet { edits, outcome }), ..item }
}

/// The entries until the write is confirmed. They name every record that is ours now, and no other.
fn meanwhile(set: &RecordSet<'_>, draft: &DnsRecord) -> Vec<DnsRecordStatus> {
    let shown = |record: &DnsRecord| match record.kind == draft.kind {
        true => DnsRecordStatus { record_id: Some(record.id.clone()), ..set.entry(draft) },
        false => set.entry(record),
    };
    let entries = snug(set.own_data().map(shown));
    if entries.is_empty() {
        let zone_id = set.bears_our_marker().then(|| set.zone_id.to_owned());
        return vec![DnsRecordStatus { zone_id, ..set.entry(draft) }];
    }
    entries
}

/// Cloudflare respells names and addresses, so contents that differ as text are compared as values.
fn is_as_wanted(record: &DnsRecord, wanted: &Record, draft: &DnsRecord) -> bool {
    let has_content = record.content == draft.content
        || Content::parse(wanted.content.record_type(), &record.content).as_ref() == Ok(&wanted.content);
    has_content && record.proxied == wanted.proxied && (record.proxied || record.ttl == wanted.ttl)
}
