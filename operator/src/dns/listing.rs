//! One read of a zone, indexed so that an object's share of the work does not grow with the rest of the zone.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use flaregate_shared::Hostname;
use flaregate_shared::api::RecordType;

use super::ownership::{Marker, TXT};
use crate::cloudflare::DnsRecord;

#[derive(Debug, Default)]
pub struct Listing {
    /// The A, AAAA, CNAME and TXT records.
    records: Vec<DnsRecord>,
    /// Positions in `records`, by the hash of the name and then by id. Comparing the names themselves would reach
    /// all over the memory of a large zone.
    by_name: Vec<(u64, usize)>,
    hasher: RandomState,
    /// Positions in `records`, by owner id.
    marked: HashMap<String, Vec<usize>>,
}

impl Listing {
    pub fn new(mut records: Vec<DnsRecord>) -> Self {
        records.retain(|record| record.kind == TXT || RecordType::from_name(&record.kind).is_some());
        records.shrink_to_fit();
        let mut listing = Self::default();
        for (position, record) in records.iter_mut().enumerate() {
            record.name.make_ascii_lowercase();
            record.name.truncate(record.name.trim_end_matches('.').len());
            listing.by_name.push((listing.hasher.hash_one(&record.name), position));
            if let Marker::Owner { id, .. } = Marker::of(record) {
                listing.marked.entry(id).or_default().push(position);
            }
        }
        listing
            .by_name
            .sort_unstable_by_key(|(hash, position)| (*hash, records.get(*position).map(|record| &record.id)));
        Self { records, ..listing }
    }

    pub fn record_count(&self) -> usize {
        self.records.len()
    }

    pub fn any_name(&self) -> Option<Hostname> {
        self.records.iter().find_map(|record| record.name.parse().ok())
    }

    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a DnsRecord> {
        let wanted = self.hasher.hash_one(name);
        let from_first = self.by_name.iter().skip(self.by_name.partition_point(|(hash, _)| *hash < wanted));
        let candidates = from_first.take_while(move |(hash, _)| *hash == wanted);
        candidates.filter_map(|(_, position)| self.records.get(*position)).filter(move |record| record.name == name)
    }

    pub fn marked_by(&self, owner_id: &str) -> impl Iterator<Item = &DnsRecord> {
        self.marked.get(owner_id).into_iter().flatten().filter_map(|position| self.records.get(*position))
    }
}
