//! From what is wanted, what the zones hold and what the status recorded, to the changes and the next status.
//!
//! Each hostname is decided alone: [`record_set`] says which records are ours, [`publish`] and [`withdraw`] what to do.

mod change;
mod publish;
mod record_set;
#[cfg(test)]
mod tests;
mod withdraw;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub use change::{ChangeSet, Edit, Item};
use flaregate_shared::api::{CloudflareDnsStatus, DnsRecordStatus, RecordState, RecordType, given};
use flaregate_shared::dns::{MOST_RECORDS, Record, zone_of};
use flaregate_shared::{Hostname, Rule};

use self::record_set::{RecordSet, Recorded, blank_entry};
use super::desired::Desired;
use super::listing::Listing;
use super::ownership::TXT;
use crate::control::Summary;

/// Each error is a message for the status.
#[derive(Debug, Default)]
pub struct Observed {
    /// The zones of the spec. One with an id has a listing.
    pub zone_ids: BTreeMap<Hostname, Result<String, String>>,
    /// By zone id.
    pub listings: BTreeMap<String, Result<Arc<Listing>, String>>,
    /// A write that got no answer may land after these were read.
    pub may_lack_writes: bool,
    /// By hostname: why the tunnel that its record is to move to cannot take the requests yet.
    pub unserved: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The changes of obsolete items are made first.
    pub items: Vec<Item>,
    /// Hostnames that the status forgets, because others' records have replaced all that we had there.
    pub ceded: Vec<String>,
}

/// A zone's id, which is empty if it is not known, and a hostname.
type ZonedName = (String, String);

/// Why a wanted hostname cannot be published.
struct Fault {
    message: String,
    is_invalid: bool,
    /// True, unless the hostname's zone has left the spec.
    keeps_record: bool,
}

pub fn plan(desired: &Desired, observed: &Observed, status: &CloudflareDnsStatus) -> Plan {
    let mut names = known_names(desired, observed, status);
    let mut plan = Plan::default();
    let mut faults: BTreeMap<&str, Fault> = BTreeMap::new();

    // A zone that cannot be found may be a misspelling of one that holds records, whose names then seem to move.
    let zone_failure = observed.zone_failure();
    let is_listed = |id: &str| observed.zone_ids.values().flatten().any(|listed| listed == id);
    let left_behind = names.iter().filter(|((id, _), recorded)| recorded.is_obligation() && !is_listed(id));
    let left_behind: HashSet<String> = left_behind.map(|((_, hostname), _)| hostname.clone()).collect();

    for (hostname, wanted) in &desired.wanted.records {
        let hostname = hostname.as_str();
        match destination(wanted, observed) {
            Ok(_) if zone_failure.is_some() && left_behind.contains(hostname) => {
                let message = zone_failure.clone().unwrap_or_default();
                faults.insert(hostname, Fault { message, is_invalid: false, keeps_record: true });
            }
            Ok((record, zone_id, listing)) => {
                let recorded = names.remove(&(zone_id.to_owned(), hostname.to_owned())).unwrap_or_default();
                let set = RecordSet::new(&desired.owner, listing, (zone_id, hostname), &recorded);
                let item = publish::plan(&set, record, desired, observed.unserved.get(hostname));
                if let Some(message) = item.error().filter(|_| item.change.is_none()) {
                    faults
                        .insert(hostname, Fault { message: message.to_owned(), is_invalid: false, keeps_record: true });
                }
                plan.items.push(item);
            }
            Err(fault) => _ = faults.insert(hostname, fault),
        }
    }
    for (name, recorded) in &names {
        let keeper = faults.get(name.1.as_str()).filter(|fault| fault.keeps_record);
        plan.add_unwanted(name, recorded, keeper, desired, observed);
    }
    plan.add_faults(&faults, desired);
    plan.hold_back();
    plan
}

fn destination<'a>(
    wanted: &'a Result<Record, flaregate_shared::Finding>,
    observed: &'a Observed,
) -> Result<(&'a Record, &'a str, &'a Listing), Fault> {
    let record = wanted.as_ref().map_err(|finding| Fault {
        message: finding.to_string(),
        is_invalid: true,
        // While a zone cannot be found, its name may be a misspelling of the one that seems to have left.
        keeps_record: finding.rule != Rule::HostnameOutsideZones || observed.zone_failure().is_some(),
    })?;
    let zone_id = observed.zone_ids.get(&record.zone);
    let listed =
        zone_id.and_then(|id| id.as_ref().ok()).and_then(|id| Some((id, observed.listings.get(id)?.as_ref().ok()?)));
    listed.map(|(id, listing)| (record, id.as_str(), &**listing)).ok_or_else(|| Fault {
        message: zone_id.and_then(|id| id.clone().err()).unwrap_or_default(),
        is_invalid: false,
        keeps_record: true,
    })
}

/// Every hostname and zone that the status mentions, or where a record bears our marker.
fn known_names<'a>(
    desired: &Desired,
    observed: &Observed,
    status: &'a CloudflareDnsStatus,
) -> BTreeMap<ZonedName, Recorded<'a>> {
    let mut names: BTreeMap<ZonedName, Recorded<'a>> = BTreeMap::new();
    let name = |zone_id: Option<&str>, written: &str| {
        let hostname = written.parse::<Hostname>().ok();
        // Older statuses name no zone.
        let configured = || observed.zone_ids.get(&zone_of(&desired.zones, hostname.as_ref()?)?.name)?.as_deref().ok();
        let zone_id = zone_id.or_else(configured).unwrap_or_default().to_owned();
        (zone_id, hostname.as_ref().map_or(written, Hostname::as_str).to_owned())
    };
    for intent in &status.pending_writes {
        names.entry(name(Some(&intent.zone_id), &intent.hostname)).or_default().intents.push(intent);
    }
    for entry in &status.records {
        names.entry(name(given(&entry.zone_id), &entry.hostname)).or_default().entries.push(entry);
    }
    for (zone_id, listing) in &observed.listings {
        for record in listing.iter().flat_map(|listing| listing.marked_by(&desired.owner.id)) {
            let hostname =
                if record.kind == TXT { desired.owner.hostname_of_txt(&record.name) } else { Some(&*record.name) };
            if let Some(hostname) = hostname {
                names.entry((zone_id.clone(), hostname.to_owned())).or_default();
            }
        }
    }
    names
}

impl Observed {
    /// Why some zones of the spec cannot be used.
    pub fn zone_failure(&self) -> Option<String> {
        let failures: Vec<&str> =
            self.zone_ids.values().filter_map(|id| id.as_ref().err().map(String::as_str)).collect();
        (!failures.is_empty()).then(|| failures.join("; "))
    }
}

impl Plan {
    pub fn summary(&self) -> Summary {
        let stuck = self.items.iter().filter(|item| item.change.is_none());
        let problems =
            stuck.filter_map(|item| Some(format!("{}: {}", item.hostname, item.error().or(item.wait.as_deref())?)));
        Summary::new(self.items.iter().flat_map(Item::edits).map(Edit::summary), problems)
    }

    /// The items that have edits, in the order in which they are made.
    pub fn changes(&self) -> impl Iterator<Item = &Item> {
        let phase = |is_obsolete| {
            self.items.iter().filter(move |item| item.change.is_some() && item.is_obsolete == is_obsolete)
        };
        phase(true).chain(phase(false))
    }

    /// `keeper` is the fault of a hostname that is still wanted, and keeps this record for want of a better one.
    fn add_unwanted(
        &mut self,
        (zone_id, hostname): &ZonedName,
        recorded: &Recorded<'_>,
        keeper: Option<&Fault>,
        desired: &Desired,
        observed: &Observed,
    ) {
        let is_obsolete = keeper.is_none() && desired.permits.deletions;
        let mut item = match observed.listings.get(zone_id) {
            Some(Ok(listing)) => {
                let set = RecordSet::new(&desired.owner, listing, (zone_id, hostname), recorded);
                if !set.bears_our_marker() {
                    // Without its intent, nothing would lead to the record if it came after all.
                    if observed.may_lack_writes && !recorded.intents.is_empty() {
                        let mut item = Item { is_awaited: true, ..recorded.unchanged(zone_id, hostname) };
                        item.set_state(RecordState::Pending, None);
                        return self.items.push(item);
                    }
                    let had_record = recorded.entries.iter().any(|entry| given(&entry.record_id).is_some());
                    self.ceded.extend(set.usurper().filter(|_| had_record).map(|_| hostname.clone()));
                    return;
                }
                if let Some(item) = desired.successors.get(hostname).and_then(|it| withdraw::offer(&set, it)) {
                    return self.items.push(item);
                }
                if is_obsolete { withdraw::plan(&set) } else { set.untouched() }
            }
            _ if !recorded.is_obligation() => return,
            unreadable => {
                let mut item = Item { is_obsolete, ..recorded.unchanged(zone_id, hostname) };
                item.fail(&match unreadable {
                    Some(Err(cause)) => format!("its old record cannot be deleted: {cause}"),
                    _ => "its old record is in none of the zones. Fix: list that zone in spec.zones again".to_owned(),
                });
                item
            }
        };
        match keeper {
            Some(fault) => {
                item.fail(&fault.message);
                item.is_invalid = fault.is_invalid;
            }
            None if !is_obsolete => item.set_state(RecordState::Skipped, None),
            None => {}
        }
        self.items.push(item);
    }

    /// Gives each failed hostname an entry, unless one that keeps its record says so already.
    fn add_faults(&mut self, faults: &BTreeMap<&str, Fault>, desired: &Desired) {
        let is_shown = |item: &&Item| !item.is_obsolete && item.error().is_some();
        let shown: HashSet<String> = self.items.iter().filter(is_shown).map(|item| item.hostname.clone()).collect();
        let hidden = faults.iter().filter(|(hostname, _)| !shown.contains(**hostname));
        let named = hidden.map(|(hostname, fault)| (*hostname, fault.message.clone(), fault.is_invalid));
        let unnamed = desired.wanted.unnamed.iter().map(|(written, fault)| (written.as_str(), fault.to_string(), true));

        let kind = desired.target.as_ref().map_or(RecordType::Cname, |target| target.record_type());
        let target = desired.target.as_ref().map(ToString::to_string).unwrap_or_default();
        for (hostname, message, is_invalid) in named.chain(unnamed) {
            let entries = vec![DnsRecordStatus { target: target.clone(), ..blank_entry(hostname, kind.as_str()) }];
            let mut item = Item { hostname: hostname.to_owned(), entries, is_invalid, ..Item::default() };
            item.fail(&message);
            self.items.push(item);
        }
    }

    /// Cancels the first publication of a hostname whose old record stays, or that the status has no room for.
    /// A removal that still has its change counts as done, so this is called again once removals have been tried.
    pub(super) fn hold_back(&mut self) {
        let stays = |item: &&Item| !(item.is_obsolete && item.change.is_some());
        let stuck = self.items.iter().filter(stays).filter(|item| item.is_obsolete && item.is_obligation());
        let stuck: HashSet<String> = stuck.map(|item| item.hostname.clone()).collect();
        let is_addition = |item: &Item| item.change.is_some() && !item.is_obsolete && !item.holds_records();
        let size = |item: &Item| {
            item.entries
                .len()
                .max(item.intents.len())
                .max(item.change.as_ref().map_or(0, |change| change.outcome.len()))
        };
        let kept = self.items.iter().filter(stays).filter(|item| item.is_obligation() && !is_addition(item));
        let mut room = MOST_RECORDS.saturating_sub(kept.map(size).sum());

        // What was announced before goes first, as it may be on its way.
        let mut additions: Vec<&mut Item> = self.items.iter_mut().filter(|item| is_addition(item)).collect();
        additions.sort_by_key(|item| !item.is_recorded);
        for item in additions {
            if stuck.contains(&item.hostname) {
                item.set_state(RecordState::Pending, None);
            } else if room == 0 {
                item.fail(&format!(
                    "one CloudflareDNS keeps track of at most {MOST_RECORDS} records. Fix: move some hostnames to another"
                ));
                item.is_invalid = true;
            } else {
                room -= 1;
                continue;
            }
            (item.change, item.intents) = (None, Vec::new());
        }
    }
}
