//! Decides how a wanted hostname gets its record and its claim, or why it cannot.

use flaregate_shared::api::{DnsRecordStatus, PendingWrite, RecordState};
use flaregate_shared::dns::{Content, Record};

use super::site::{Found, Site, Standing};
use super::{Change, Edit, Item};
use crate::cloudflare::DnsRecord;
use crate::dns::desired::{Desired, Permits};

/// What is there, once it is clear that all of it may be touched.
struct Ground<'a> {
    current: Option<&'a Found<'a>>,
    claim: Option<&'a Found<'a>>,
}

pub fn plan(site: &Site<'_>, wanted: &Record, desired: &Desired) -> Item {
    let draft = DnsRecord {
        id: String::new(),
        name: site.hostname.to_owned(),
        kind: wanted.content.record_type().to_string(),
        content: wanted.content.to_string(),
        ttl: wanted.ttl,
        proxied: wanted.proxied,
        comment: None,
    };
    let (message, is_contested) = match clear_ground(site, &draft.kind, &desired.permits) {
        Err(objection) => (objection, true),
        Ok(ground) => match site.rivals(&draft.kind).find(|rival| rival.record.kind != draft.kind) {
            Some(old) if !desired.permits.deletions => {
                let problem = format!("its {} record cannot become one of type {}", old.record.kind, draft.kind);
                (format!("{problem} while deletions are off. Fix: delete it, or allow deletions"), false)
            }
            _ => return converge(site, &ground, wanted, &draft, desired),
        },
    };
    let mut item = Item { is_contested, ..site.untouched() };
    if item.entries.is_empty() {
        item.entries.push(DnsRecordStatus { zone_id: None, ..site.entry(&draft) });
    }
    item.fail(&message);
    item
}

fn clear_ground<'a>(site: &'a Site<'a>, kind: &'a str, permits: &Permits) -> Result<Ground<'a>, String> {
    let is_inherited = |standing: &Standing| matches!(standing, Standing::Foreign { id, .. } if Some(id) == permits.adoption_from.as_ref());
    let claim = site.claim(|standing| *standing == Standing::Ours || is_inherited(standing))?;
    let copies = site.data.iter().filter(|found| found.standing == Standing::Replacement);
    for other in site.rivals(kind).filter(|found| found.standing != Standing::Ours).chain(copies) {
        if !(is_inherited(&other.standing) || other.standing == Standing::Unmarked && permits.adoption_of_unmarked) {
            return Err(other.objection());
        }
        if other.record.kind != kind {
            let DnsRecord { kind: found, id, .. } = other.record;
            return Err(format!(
                "its record {id} is of type {found}, not {kind}, and adoption deletes nothing. Fix: delete it"
            ));
        }
    }
    let mut same_type = site.data.iter().filter(|found| found.record.kind == kind);
    let current = same_type.next();
    if same_type.next().is_some() {
        return Err(format!("it has several {kind} records. Fix: delete all but one"));
    }
    if !permits.updates && current.iter().chain(&claim).any(|found| found.standing != Standing::Ours) {
        return Err("adopting its record is an update, which create-only forbids. Fix: use another policy".to_owned());
    }
    Ok(Ground { current, claim })
}

fn converge(site: &Site<'_>, ground: &Ground<'_>, wanted: &Record, draft: &DnsRecord, desired: &Desired) -> Item {
    let Desired { owner, permits, .. } = desired;
    let previous = ground.current.map(|found| found.record);
    let previous_id = previous.map(|record| record.id.as_str());
    let operation = || owner.operation(site.zone_id, site.hostname, wanted.content.record_type(), previous_id);
    let (mut edits, mut outcome) = (Vec::new(), Vec::new());

    // Cloudflare cannot change a type in place. In one batch the name is never without a record.
    for old in site.own_data().filter(|record| record.kind != draft.kind) {
        match permits.deletions {
            true => edits.push(Edit::Delete { before: old.clone() }),
            false => outcome.push(DnsRecordStatus { status: RecordState::Skipped, ..site.entry(old) }),
        }
    }
    let mut entry = DnsRecordStatus { record_id: previous_id.map(str::to_owned), ..site.entry(draft) };
    let update = |before: &DnsRecord, comment| Edit::Update {
        before: before.clone(),
        after: DnsRecord { id: before.id.clone(), comment, ..draft.clone() },
    };
    match ground.current {
        None => {
            let comment = Some(owner.comment(Some(&operation())));
            edits.push(Edit::Create { after: DnsRecord { comment, ..draft.clone() } });
        }
        Some(found) if found.standing != Standing::Ours => edits.push(update(found.record, Some(owner.comment(None)))),
        Some(found) if is_as_wanted(found.record, wanted, draft) => {}
        Some(found) if permits.updates => edits.push(update(found.record, found.record.comment.clone())),
        Some(found) => entry = DnsRecordStatus { status: RecordState::Skipped, ..site.entry(found.record) },
    }
    match ground.claim {
        None if permits.claims => edits.push(Edit::Create { after: owner.claim(site.hostname) }),
        Some(Found { record, standing }) if *standing != Standing::Ours => {
            let after = DnsRecord { id: record.id.clone(), ..owner.claim(site.hostname) };
            edits.push(Edit::Update { before: (*record).clone(), after });
        }
        _ => {}
    }
    outcome.push(entry);
    if edits.is_empty() {
        return Item { entries: outcome, ..site.item() };
    }

    let intent = PendingWrite {
        zone_id: site.zone_id.to_owned(),
        hostname: site.hostname.to_owned(),
        record_type: draft.kind.clone(),
        operation_id: operation(),
        previous_record_id: previous_id.map(str::to_owned),
        previous_owned: ground.current.map(|found| found.standing == Standing::Ours),
    };
    let mut item = Item { entries: meanwhile(site, draft), intents: vec![intent], ..site.item() };
    // A write that was refused, and is the same now, goes on saying why until it is tried again.
    let is_same = |entry: &DnsRecordStatus| {
        item.entries.iter().any(|now| (&now.target, now.proxied, now.ttl) == (&entry.target, entry.proxied, entry.ttl))
    };
    let refusal = site.recorded.entries.iter().filter(|entry| is_same(entry)).find_map(|entry| entry.error.as_deref());
    match refusal.filter(|_| site.recorded.intents.iter().copied().eq(&item.intents)) {
        Some(refusal) => item.fail(refusal),
        None => item.set_state(RecordState::Pending, None),
    }
    Item { change: Some(Change { edits, outcome }), ..item }
}

/// The entries until the write is confirmed. They name every record that is ours now, and no other.
fn meanwhile(site: &Site<'_>, draft: &DnsRecord) -> Vec<DnsRecordStatus> {
    let shown = |record: &DnsRecord| match record.kind == draft.kind {
        true => DnsRecordStatus { record_id: Some(record.id.clone()), ..site.entry(draft) },
        false => site.entry(record),
    };
    let mut entries: Vec<DnsRecordStatus> = site.own_data().map(shown).collect();
    if entries.is_empty() {
        let zone_id = site.bears_our_marker().then(|| site.zone_id.to_owned());
        entries.push(DnsRecordStatus { zone_id, ..site.entry(draft) });
    }
    entries
}

/// Cloudflare respells names and addresses, so contents that differ as text are compared as values.
fn is_as_wanted(record: &DnsRecord, wanted: &Record, draft: &DnsRecord) -> bool {
    let has_content = record.content == draft.content
        || Content::parse(wanted.content.record_type(), &record.content).as_ref() == Ok(&wanted.content);
    has_content && record.proxied == wanted.proxied && (record.proxied || record.ttl == wanted.ttl)
}
