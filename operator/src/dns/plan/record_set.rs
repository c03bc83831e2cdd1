//! One hostname in one zone: what stands there, what the status knows of it, and so which records are ours.

use flaregate_shared::api::{DnsRecordStatus, PendingWrite, RecordState, RecordType, given};
use flaregate_shared::model::annotations::{ADOPT_FROM, ADOPT_HOSTNAMES};
use flaregate_shared::snug;

use super::Item;
use crate::cloudflare::DnsRecord;
use crate::dns::listing::Listing;
use crate::dns::ownership::{Marker, Owner, TXT};

/// What the stored status holds for a record set.
#[derive(Debug, Default)]
pub struct Recorded<'a> {
    pub entries: Vec<&'a DnsRecordStatus>,
    pub intents: Vec<&'a PendingWrite>,
}

pub struct RecordSet<'a> {
    pub zone_id: &'a str,
    pub hostname: &'a str,
    pub recorded: &'a Recorded<'a>,
    /// The A, AAAA and CNAME records.
    pub data: Vec<Found<'a>>,
    /// Every TXT record at the ownership record's name.
    pub txt_records: Vec<Found<'a>>,
}

pub struct Found<'a> {
    pub record: &'a DnsRecord,
    pub ownership: Ownership,
}

#[derive(Debug, PartialEq)]
pub enum Ownership {
    Ours,
    /// It bears our marker, but the status knows another record here and no write of ours explains this one.
    Replacement,
    Foreign {
        id: String,
        resource: Option<String>,
    },
    Ambiguous,
    Unmarked,
}

impl Recorded<'_> {
    /// The types of the records that we have, or were writing.
    pub fn types(&self) -> impl Iterator<Item = &str> {
        let identified = self.entries.iter().filter(|entry| given(&entry.record_id).is_some());
        identified.map(|entry| &*entry.record_type).chain(self.intents.iter().map(|intent| &*intent.record_type))
    }

    pub fn is_obligation(&self) -> bool {
        self.types().next().is_some() || self.entries.iter().any(|entry| given(&entry.zone_id).is_some())
    }

    /// Whether a record with our marker is the one that we know or were writing. Where we know of none, the marker is
    /// enough: that is how a write is recovered which the status never heard of.
    fn explains(&self, record: &DnsRecord, operation: Option<&str>) -> bool {
        let is_it = |id: &Option<String>| id.as_ref() == Some(&record.id);
        self.entries.iter().any(|entry| is_it(&entry.record_id))
            || self
                .intents
                .iter()
                .any(|intent| is_it(&intent.previous_record_id) || operation == Some(&intent.operation_id))
            || self.types().all(|known| known != record.kind)
    }

    /// The record set as the status has it, for when the zone cannot be read.
    pub fn unchanged(&self, zone_id: &str, hostname: &str) -> Item {
        let mut entries: Vec<DnsRecordStatus> = self.entries.iter().copied().cloned().collect();
        if entries.is_empty() {
            entries.extend(self.intents.first().map(|intent| blank_entry(hostname, &intent.record_type)));
        }
        Item {
            hostname: hostname.to_owned(),
            zone_id: zone_id.to_owned(),
            entries,
            intents: self.intents.iter().copied().cloned().collect(),
            is_recorded: self.is_obligation(),
            ..Item::default()
        }
    }
}

impl<'a> RecordSet<'a> {
    pub fn new(
        owner: &Owner,
        listing: &'a Listing,
        (zone_id, hostname): (&'a str, &'a str),
        recorded: &'a Recorded<'a>,
    ) -> Self {
        let judge = |record: &'a DnsRecord| {
            let marker = Marker::of(record);
            let is_explained = record.kind == TXT || recorded.explains(record, marker.operation());
            let ownership = match marker {
                Marker::Owner { id, resource, .. } if id != owner.id => Ownership::Foreign { id, resource },
                Marker::Owner { .. } if is_explained => Ownership::Ours,
                Marker::Owner { .. } => Ownership::Replacement,
                Marker::Ambiguous => Ownership::Ambiguous,
                Marker::None => Ownership::Unmarked,
            };
            Found { record, ownership }
        };
        let data = listing.named(hostname).filter(|record| record.kind != TXT).map(judge).collect();
        let txt_name = owner.txt_name(hostname);
        let txt_records = listing.named(&txt_name).filter(|record| record.kind == TXT);
        Self { zone_id, hostname, recorded, data, txt_records: txt_records.map(judge).collect() }
    }

    pub fn bears_our_marker(&self) -> bool {
        self.data
            .iter()
            .chain(&self.txt_records)
            .any(|found| matches!(found.ownership, Ownership::Ours | Ownership::Replacement))
    }

    pub fn own_data(&self) -> impl Iterator<Item = &'a DnsRecord> {
        self.data.iter().filter(|found| found.ownership == Ownership::Ours).map(|found| found.record)
    }

    /// The records that stand where one of this type would. An A and an AAAA record do not compete.
    pub fn rivals(&self, kind: &str) -> impl Iterator<Item = &Found<'a>> {
        let cname = RecordType::Cname.as_str();
        self.data.iter().filter(move |found| found.record.kind == kind || found.record.kind == cname || kind == cname)
    }

    /// A record that has taken the place of one that the status knows, unless that was offered to its owner.
    pub fn usurper(&self) -> Option<&Found<'a>> {
        let mut lost = self.recorded.types().filter(|kind| self.own_data().all(|own| own.kind != *kind));
        let is_welcome = |found: &Found<'_>| match &found.ownership {
            Ownership::Foreign { id, .. } => self.recorded.entries.iter().any(|it| it.successor.as_ref() == Some(id)),
            other => *other == Ownership::Ours,
        };
        lost.find_map(|kind| self.rivals(kind).find(|found| !is_welcome(found)))
    }

    /// The only ownership record, if it passes `is_acceptable`, or why the ownership records stand in the way.
    pub fn txt_record(&self, is_acceptable: impl Fn(&Ownership) -> bool) -> Result<Option<&Found<'a>>, String> {
        match (
            self.txt_records.iter().find(|txt_record| !is_acceptable(&txt_record.ownership)),
            self.txt_records.as_slice(),
        ) {
            (Some(obstacle), _) => Err(obstacle.objection()),
            (None, [] | [_]) => Ok(self.txt_records.first()),
            (None, _) => Err("it has several ownership records. Fix: delete all but one".to_owned()),
        }
    }

    /// An item with no entries yet.
    pub fn item(&self) -> Item {
        let (hostname, zone_id) = (self.hostname.to_owned(), self.zone_id.to_owned());
        Item { hostname, zone_id, is_recorded: self.recorded.is_obligation(), ..Item::default() }
    }

    /// The item for a record set that stays as it is. It has entries only if something here bears our marker, and keeps
    /// the ids and intents that a replacement is told by.
    pub fn untouched(&self) -> Item {
        let mut item = self.item();
        if !self.bears_our_marker() {
            return item;
        }
        item.entries = snug(self.own_data().map(|record| self.entry(record)));
        let lost = self.recorded.entries.iter().filter(|entry| {
            given(&entry.record_id).is_some() && self.own_data().all(|own| own.kind != entry.record_type)
        });
        item.entries.extend(lost.copied().cloned());
        if item.entries.is_empty() {
            let known = self.recorded.entries.first().copied().cloned();
            item.entries.push(known.unwrap_or_else(|| blank_entry(self.hostname, TXT)));
        }
        item.entries.iter_mut().for_each(|entry| entry.zone_id = Some(self.zone_id.to_owned()));
        let unresolved =
            self.recorded.intents.iter().filter(|intent| self.own_data().all(|own| own.kind != intent.record_type));
        item.intents = unresolved.copied().cloned().collect();
        item
    }

    /// The entry for a record of ours, or for one that is about to be.
    pub fn entry(&self, record: &DnsRecord) -> DnsRecordStatus {
        DnsRecordStatus {
            target: record.content.trim_end_matches('.').to_ascii_lowercase(),
            proxied: record.proxied,
            ttl: Some(record.ttl),
            status: RecordState::Synced,
            record_id: Some(record.id.clone()).filter(|id| !id.is_empty()),
            zone_id: Some(self.zone_id.to_owned()),
            ..blank_entry(self.hostname, &record.kind)
        }
    }
}

impl Found<'_> {
    /// Why we may not touch this record, and the way out.
    pub fn objection(&self) -> String {
        let DnsRecord { kind, id, .. } = self.record;
        let what = if kind == TXT { "its ownership record".to_owned() } else { format!("its {kind} record") };
        match &self.ownership {
            Ownership::Foreign { id, resource } => format!(
                "{what} belongs to {}. Fix: publish it from one place only or, if that owner is gone for good, set {}: {id}",
                resource.as_ref().map_or("another owner".to_owned(), |resource| format!("CloudflareDNS {resource}")),
                ADOPT_FROM.key,
            ),
            Ownership::Unmarked if kind != TXT => format!(
                "{what} {id} has no owner's marker. Fix: delete it, or list the name in {} to take it over",
                ADOPT_HOSTNAMES.key
            ),
            Ownership::Unmarked | Ownership::Ambiguous => {
                format!("{what} {id} names no single owner in a known form. Fix: find out whose it is, and delete it")
            }
            Ownership::Ours | Ownership::Replacement => format!(
                "{what} {id} bears this object's marker, but is not the record that it wrote. Fix: find out whose it \
                 is, and delete it"
            ),
        }
    }
}

/// An entry that stands for nothing at Cloudflare.
pub fn blank_entry(hostname: &str, kind: &str) -> DnsRecordStatus {
    DnsRecordStatus {
        hostname: hostname.to_owned(),
        record_type: kind.to_owned(),
        target: String::new(),
        proxied: false,
        ttl: None,
        status: RecordState::Pending,
        record_id: None,
        zone_id: None,
        error: None,
        conflict: None,
        successor: None,
    }
}
