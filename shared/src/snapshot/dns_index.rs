//! Finds a hostname in the status of every CloudflareDNS. Each route asks, and a status may have 1,000 entries.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Snapshot;
use crate::api::{CloudflareDns, DnsRecordStatus};
use crate::{Hostname, Key};

/// For each object, the positions of its entries in the order of their hostnames.
pub(super) type DnsIndex = BTreeMap<Key, Arc<[usize]>>;

pub(super) fn positions(dns: &CloudflareDns) -> Arc<[usize]> {
    let mut entries = Vec::from_iter(dns.records().iter().enumerate());
    entries.sort_by_key(|(_, entry)| &entry.hostname);
    entries.into_iter().map(|(position, _)| position).collect()
}

impl Snapshot {
    /// The status entries for `hostname`, each with the key of its CloudflareDNS.
    pub fn dns_entries(&self, hostname: &Hostname) -> Vec<(&Key, &DnsRecordStatus)> {
        let mut found = Vec::new();
        for (key, dns) in self.all_dns() {
            let positions = self.dns_index.get(key).map_or(&[][..], |positions| positions);
            let entry = |position: &usize| dns.records().get(*position);
            let first = positions.partition_point(|it| entry(it).is_some_and(|it| *it.hostname < *hostname.as_str()));
            let entries = positions.iter().skip(first).filter_map(entry);
            found.extend(entries.take_while(|it| it.hostname == hostname.as_str()).map(|it| (key, it)));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{Kind, Object};

    #[test]
    fn it_finds_what_a_scan_would_as_objects_come_change_and_go() {
        let (mut rng, mut snapshot) = (StdRng::seed_from_u64(1), Snapshot::default());
        let hostnames: Vec<Hostname> = (0..6).map(|index| format!("h{index}.example.com").parse().unwrap()).collect();
        let mut total = 0;
        for _ in 0..300 {
            let name = format!("d{}", rng.random_range(0..3));
            let records = Vec::from_iter((0..rng.random_range(0..8)).map(|index| {
                let hostname = hostnames.choose(&mut rng).unwrap().as_str();
                json!({"hostname": hostname, "type": "CNAME", "target": index.to_string(), "proxied": true, "status": "Synced"})
            }));
            let metadata = json!({"namespace": "a", "name": name, "generation": 1});
            let dns = json!({"metadata": metadata, "spec": {"zones": []}, "status": {"records": records}});
            match rng.random_bool(0.2) {
                true => snapshot.remove(Kind::Dns, &Key::new("a", &name)),
                false => snapshot.insert(Object::decode(Kind::Dns, &dns).unwrap()),
            };
            for hostname in &hostnames {
                let all = snapshot.all_dns().flat_map(|(key, dns)| dns.records().iter().map(move |it| (key, it)));
                let scanned = Vec::from_iter(all.filter(|(_, it)| it.hostname == hostname.as_str()));
                assert_eq!(snapshot.dns_entries(hostname), scanned);
                total += scanned.len();
            }
        }
        assert!(total > 1000, "{total}");
    }
}
