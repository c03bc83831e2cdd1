//! Decides whether what we have at a hostname that is no longer wanted may be deleted, or offers it to its successor.

use flaregate_shared::api::RecordState;
use flaregate_shared::snug;

use super::record_set::{Ownership, RecordSet};
use super::{ChangeSet, Edit, Item};
use crate::dns::desired::Successor;

/// Leaves the record for the successor to take over in place, which it may once the status says so.
pub fn offer(set: &RecordSet<'_>, successor: &Successor) -> Option<Item> {
    set.own_data().next().filter(|_| objection(set).is_none())?;
    let mut item =
        set.untouched().waiting(format!("waiting for CloudflareDNS {} to take the record over", successor.key));
    item.entries.iter_mut().for_each(|entry| entry.successor = Some(successor.id.clone()));
    Some(item)
}

/// The record set must bear our marker.
pub fn plan(set: &RecordSet<'_>) -> Item {
    let mut item = Item { is_obsolete: true, ..set.untouched() };
    if let Some(objection) = objection(set) {
        item.fail(&objection);
        return Item { is_contested: true, ..item };
    }
    match set.recorded.entries.iter().find_map(|entry| entry.error.as_deref()) {
        Some(earlier) => item.fail(earlier),
        None => item.set_state(RecordState::Pending, None),
    }
    let doomed = set.own_data().chain(set.txt_records.iter().map(|txt_record| txt_record.record));
    let edits = snug(doomed.map(|record| Edit::Delete { before: record.clone() }));
    Item { change: Some(ChangeSet { edits, outcome: Vec::new() }), ..item }
}

fn objection(set: &RecordSet<'_>) -> Option<String> {
    let blocked = |problem: String, fix: &str| Some(format!("it is no longer wanted, but {problem}. Fix: {fix}"));
    if let Some(txt_record) = set.txt_records.iter().find(|txt_record| txt_record.ownership != Ownership::Ours) {
        let owner = match &txt_record.ownership {
            Ownership::Foreign { id, .. } => format!("the owner {id}"),
            _ => "an unknown owner".to_owned(),
        };
        let problem = format!("its ownership record {} is that of {owner}", txt_record.record.id);
        return blocked(problem, "delete that ownership record, or the records that bear this object's marker");
    }
    if let Some(copy) = set.data.iter().find(|found| found.ownership == Ownership::Replacement) {
        return Some(copy.objection());
    }
    if let Some(usurper) = set.usurper() {
        let problem = format!("someone else's {} record {} is in its place", usurper.record.kind, usurper.record.id);
        return blocked(problem, "delete that record or, to leave the name to it, this object's ownership record");
    }
    set.txt_record(|_| true).err()
}
