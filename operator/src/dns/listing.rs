//! One read of a zone, indexed so that an object's share of the work does not grow with the rest of the zone.

use std::collections::HashMap;

use flaregate_shared::api::RecordType;

use super::ownership::{Marker, TXT};
use crate::cloudflare::DnsRecord;

#[derive(Debug, Default)]
pub struct Listing {
    /// The A, AAAA, CNAME and TXT records, by name and id.
    records: Vec<DnsRecord>,
    /// Positions in `records`, by owner id.
    marked: HashMap<String, Vec<usize>>,
}

impl Listing {
    pub fn new(mut records: Vec<DnsRecord>) -> Self {
        records.retain(|record| record.kind == TXT || RecordType::from_name(&record.kind).is_some());
        for record in &mut records {
            record.name.make_ascii_lowercase();
            record.name.truncate(record.name.trim_end_matches('.').len());
        }
        records.sort_unstable_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        records.shrink_to_fit();

        let mut marked: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, record) in records.iter().enumerate() {
            if let Some(id) = Marker::of(record).owner() {
                marked.entry(id.to_owned()).or_default().push(position);
            }
        }
        Self { records, marked }
    }

    pub fn record_count(&self) -> usize {
        self.records.len()
    }

    pub fn named(&self, name: &str) -> &[DnsRecord] {
        let rest = self.records.get(self.records.partition_point(|record| record.name.as_str() < name)..);
        let rest = rest.unwrap_or_default();
        rest.get(..rest.iter().take_while(|record| record.name == name).count()).unwrap_or_default()
    }

    pub fn marked_by(&self, owner_id: &str) -> impl Iterator<Item = &DnsRecord> {
        self.marked.get(owner_id).into_iter().flatten().filter_map(|position| self.records.get(*position))
    }
}
