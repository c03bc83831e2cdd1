//! Decides whether what we have at a hostname that is no longer wanted may be deleted.

use flaregate_shared::api::RecordState;

use super::site::{Site, Standing};
use super::{Change, Edit, Item};

/// The site must bear our marker.
pub fn plan(site: &Site<'_>) -> Item {
    let mut item = Item { is_obsolete: true, ..site.untouched() };
    if let Some(objection) = objection(site) {
        item.fail(&objection);
        return Item { is_contested: true, ..item };
    }
    match site.recorded.entries.iter().find_map(|entry| entry.error.as_deref()) {
        Some(earlier) => item.fail(earlier),
        None => item.set_state(RecordState::Pending, None),
    }
    let doomed = site.own_data().chain(site.claims.iter().map(|claim| claim.record));
    let edits = doomed.map(|record| Edit::Delete { before: record.clone() }).collect();
    Item { change: Some(Change { edits, outcome: Vec::new() }), ..item }
}

fn objection(site: &Site<'_>) -> Option<String> {
    let blocked = |problem: String, fix: &str| Some(format!("it is no longer wanted, but {problem}. Fix: {fix}"));
    if let Some(claim) = site.claims.iter().find(|claim| claim.standing != Standing::Ours) {
        let owner = match &claim.standing {
            Standing::Foreign { id, .. } => format!("the owner {id}"),
            _ => "an unknown owner".to_owned(),
        };
        let problem = format!("its TXT claim {} is that of {owner}", claim.record.id);
        return blocked(problem, "delete that claim, or the records that bear this object's marker");
    }
    if let Some(copy) = site.data.iter().find(|found| found.standing == Standing::Replacement) {
        return Some(copy.objection());
    }
    if let Some(usurper) = site.usurper() {
        let problem = format!("someone else's {} record {} is in its place", usurper.record.kind, usurper.record.id);
        return blocked(problem, "delete that record or, to leave the name to it, this object's TXT claim");
    }
    site.claim(|_| true).err()
}
