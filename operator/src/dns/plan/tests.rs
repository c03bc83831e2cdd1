//! What holds for every plan, over zones that hold any mix of records.

use flaregate_shared::dns::{Adoption, Content, Wanted, Zone};
use proptest::prelude::*;

use super::*;
use crate::cloudflare::DnsRecord;
use crate::dns::desired::Permits;
use crate::dns::ownership::{Marker, Owner};
use crate::dns::testing::{US, commented, seeded, us};

const HOSTNAMES: [&str; 2] = ["a.example.com", "b.example.com"];
const CONTENTS: [(RecordType, &str); 4] = [
    (RecordType::Cname, "one.example.net"),
    (RecordType::Cname, "two.example.net"),
    (RecordType::A, "203.0.113.1"),
    (RecordType::Aaaa, "2001:db8::1"),
];
const PREDECESSOR: &str = "former/owner";

fn records() -> impl Strategy<Value = Vec<DnsRecord>> {
    let owners = prop::sample::select(vec![US, US, US, PREDECESSOR, "some/stranger", "not an id", ""]);
    let parts =
        (prop::sample::select(&HOSTNAMES), prop::option::weighted(0.6, prop::sample::select(&CONTENTS)), owners);
    let record = parts.prop_map(|(hostname, content, id)| {
        let owner = Owner { id: id.to_owned(), ..us() };
        let Some((kind, content)) = content else { return owner.txt_record(hostname) };
        let comment = if id.is_empty() { String::new() } else { owner.comment(None) };
        DnsRecord {
            name: hostname.to_owned(),
            kind: kind.to_string(),
            content: content.to_owned(),
            ..commented(&comment)
        }
    });
    prop::collection::vec(record, 0..5).prop_map(|records| {
        records.into_iter().enumerate().map(|(id, record)| DnsRecord { id: id.to_string(), ..record }).collect()
    })
}

fn desires() -> impl Strategy<Value = Desired> {
    let wishes = prop::collection::vec((prop::sample::select(&HOSTNAMES), prop::sample::select(&CONTENTS)), 0..3);
    (wishes, any::<[bool; 7]>()).prop_map(
        |(wishes, [txt_records, updates, deletions, adopts_any, adopts_first, succeeds, is_offered])| {
            let zone: Hostname = "example.com".parse().unwrap();
            let records = wishes.into_iter().map(|(hostname, (kind, content))| {
                let content = Content::parse(kind, content).unwrap();
                (hostname.parse().unwrap(), Ok(Record { zone: zone.clone(), content, proxied: true, ttl: 1 }))
            });
            let adoption_from = succeeds.then(|| PREDECESSOR.to_owned());
            let named = adopts_first.then(|| HOSTNAMES[0].parse().unwrap());
            let adoption_of_unmarked =
                if adopts_any { Adoption::Any } else { Adoption::Named(named.into_iter().collect()) };
            let offers = BTreeMap::from_iter(is_offered.then(|| (HOSTNAMES[1].to_owned(), PREDECESSOR.to_owned())));
            Desired {
                owner: us(),
                wanted: Wanted { records: records.collect(), unnamed: Vec::new() },
                zones: vec![Zone { name: zone, id: None, proxied: None }],
                target: None,
                permits: Permits { txt_records, updates, deletions, adoption_of_unmarked, adoption_from, offers },
                successors: BTreeMap::new(),
            }
        },
    )
}

fn planned(desired: &Desired, records: &[DnsRecord]) -> Vec<Edit> {
    let observed = Observed {
        may_lack_writes: false,
        unserved: BTreeMap::new(),
        zone_ids: desired.zones.iter().map(|zone| (zone.name.clone(), Ok("zone".to_owned()))).collect(),
        listings: [("zone".to_owned(), Ok(Arc::new(Listing::new(records.to_vec()))))].into(),
    };
    plan(desired, &observed, &CloudflareDnsStatus::default()).changes().flat_map(Item::edits).cloned().collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn only_what_is_ours_or_adopted_is_touched_and_only_as_permitted(desired in desires(), records in records()) {
        let permits = &desired.permits;
        for edit in planned(&desired, &records) {
            prop_assert!(edit.after().is_none_or(|after| Marker::of(after).owner() == Some(US)));
            let is_allowed = match &edit {
                Edit::Create { after } => after.kind != TXT || permits.txt_records,
                Edit::Delete { before } => permits.deletions && Marker::of(before).owner() == Some(US),
                Edit::Update { before, after } => permits.updates && before.kind == after.kind && match Marker::of(before) {
                    Marker::Owner { id, .. } => {
                        let is_offered = id == PREDECESSOR && !permits.offers.is_empty() && before.name.ends_with(HOSTNAMES[1]);
                        id == US || is_offered || Some(id) == permits.adoption_from
                    }
                    Marker::None => permits.adoption_of_unmarked.permits(&before.name) && before.kind != TXT,
                    Marker::Ambiguous => false,
                },
            };
            prop_assert!(is_allowed, "{edit:?}");
        }
    }

    #[test]
    fn once_a_plan_is_applied_there_is_nothing_left_to_plan(desired in desires(), mut records in records()) {
        for (index, edit) in planned(&desired, &records).into_iter().enumerate() {
            records.retain(|record| Some(record) != edit.before());
            records.extend(edit.after().map(|after| DnsRecord { id: format!("new {index}"), ..after.clone() }));
        }
        prop_assert_eq!(planned(&desired, &records), []);
    }
}
